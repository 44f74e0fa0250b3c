//! Finding runs by their IDs, and by what they have to do with another.

use super::list::state_at;
use crate::{
    model::{
        JobId, JobIdentity, Millis, PastRun, RunId, State,
        finding::{EarlierFailure, Subject},
    },
    store::{
        Database, Filter, Result,
        database::{Conditions, Row},
    },
};

/// The most runs that are looked at for one ID or one family.
const CANDIDATES: u32 = 64;

/// A run's place in time.
#[derive(Clone)]
pub struct Span {
    pub run: RunId,
    /// Number 0 if it has none.
    pub job: JobId,
    pub state: State,
    pub started_at: Millis,
    pub seconds: Option<u64>,
}

impl dyn Database + '_ {
    /// Latest first. Some keys go on after the ID, with an `@`; `A` is the next character.
    pub fn runs_with_id(&self, id: &str) -> Result<Vec<RunId>> {
        let select = format!(
            "SELECT host, handle FROM jobtail.run WHERE key = $1 OR key > $1 || '@' AND key < $1 || 'A' OR learned_id = $1
             ORDER BY handle + 0 DESC LIMIT {CANDIDATES}"
        );
        self.read(&select, &[id.to_owned().into()], Row::handle)
    }

    pub fn live_runs(&self) -> Result<Vec<RunId>> {
        self.read("SELECT host, handle FROM jobtail.run WHERE is_live", &[], Row::handle)
    }

    /// Those with news since then whose stored findings may be out of date.
    pub fn unreviewed_runs(&self, since: Millis) -> Result<Vec<RunId>> {
        let select = "SELECT run.host, handle FROM jobtail.review CROSS JOIN jobtail.run
                      WHERE run.host = review.host AND handle = review.run AND news_ms >= $1";
        self.read(select, &[since.into()], Row::handle)
    }

    /// The live runs of a family that started before this one, latest first.
    pub fn going_before(&self, run: &RunId, family: i64, start: Millis) -> Result<Vec<RunId>> {
        let select = format!(
            "SELECT host, handle FROM jobtail.run WHERE is_live AND family = $1 AND (start_ms + 0, handle) < ($2, $3)
             ORDER BY start_ms + 0 DESC LIMIT {CANDIDATES}"
        );
        self.read(&select, &[family.into(), start.into(), run.number.into()], Row::handle)
    }

    /// Of each job in the family, the first run of the same work that started from then on and succeeded.
    pub fn successes_from(&self, identity: JobIdentity, start: Millis) -> Result<Vec<RunId>> {
        let on_its_host = if self.is_fleet() { "run.host = job.host" } else { "true" };
        let select = format!(
            "SELECT host, run FROM (
                 SELECT host, (SELECT handle FROM jobtail.run WHERE {on_its_host} AND run.job = job.handle
                               AND start_ms >= $2 AND work = $3 AND state = 'succeeded' ORDER BY start_ms LIMIT 1) AS run
                 FROM jobtail.job WHERE family = $1
             ) AS first WHERE run IS NOT NULL LIMIT {CANDIDATES}"
        );
        self.read(&select, &[identity.family.into(), start.into(), identity.work.into()], Row::handle)
    }

    /// The runs that have succeeded since a time, of the jobs that read what these jobs, or these runs' jobs, write.
    pub fn successes_downstream(&self, of: &[Subject], since: Millis) -> Result<Vec<RunId>> {
        let runs: Vec<RunId> =
            of.iter().filter_map(|it| if let Subject::Run(id) = it { Some(id.clone()) } else { None }).collect();
        let mut conditions = Conditions::default();
        conditions.one_of("handle", &runs);
        let select =
            format!("SELECT DISTINCT host, job FROM jobtail.run WHERE job IS NOT NULL AND {}", conditions.text);
        let mut jobs: Vec<JobId> = self.read(&select, &conditions.values, Row::handle)?;
        jobs.extend(of.iter().filter_map(|it| if let Subject::Job(id) = it { Some(id.clone()) } else { None }));

        let mut conditions = Conditions::default();
        conditions.one_of("job", &jobs);
        let since = conditions.bind(since);
        let select = format!(
            "SELECT DISTINCT run.host, run.handle
             FROM (SELECT DISTINCT lower_name, kind FROM jobtail.job_table WHERE is_write AND is_current AND {}) AS written
             CROSS JOIN jobtail.job_table AS input CROSS JOIN jobtail.run
             WHERE input.lower_name = written.lower_name AND input.kind = written.kind AND NOT input.is_write
               AND run.host = input.host AND run.job = input.job AND start_ms >= {since} AND state = 'succeeded'",
            conditions.text
        );
        self.read(&select, &conditions.values, Row::handle)
    }

    /// The latest run of the job before a time that failed for this reason, or if there is none, with these words.
    pub fn same_failure(
        &self,
        job: &JobId,
        before: Millis,
        reason: Option<&str>,
        cause: &str,
    ) -> Result<Option<EarlierFailure>> {
        let select = format!("SELECT host, handle, start_ms FROM jobtail.run
             WHERE host = $1 AND job = $2 AND start_ms < $3 AND state = 'failed' AND {} = $4 ORDER BY start_ms DESC LIMIT 1", if reason.is_some() { "reason" } else { "root_cause" });
        let values =
            [job.host.clone().into(), job.number.into(), before.into(), reason.unwrap_or(cause).to_owned().into()];
        Ok(self.read(&select, &values, |row| Ok(EarlierFailure { run: row.handle()?, at: row.take()? }))?.pop())
    }

    /// The latest runs that pass the filter, without loading them.
    pub fn spans(&self, filter: &Filter, limit: u32, now: Millis) -> Result<Vec<Span>> {
        let conditions = self.conditions(filter, now)?;
        let select = format!(
            "SELECT host, handle, host, coalesce(job, 0), state, start_ms, seconds FROM jobtail.run
                      WHERE {} ORDER BY start_ms DESC LIMIT {limit}",
            conditions.text
        );
        self.read(&select, &conditions.values, |row| {
            Ok(Span {
                run: row.handle()?,
                job: row.handle()?,
                state: row.parse()?,
                started_at: row.take()?,
                seconds: row.figure()?,
            })
        })
    }

    /// A job's runs that started before a time, latest first.
    pub fn history(&self, job: &JobId, before: Millis, limit: u32, now: Millis) -> Result<Vec<PastRun>> {
        let memory = if self.is_fleet() {
            "memory_seconds"
        } else {
            "coalesce(memory_seconds + shared_memory, nullif(shared_memory, 0))"
        };
        let select = format!(
            "SELECT host, handle, {}, start_ms, zone_ms, end_ms, seconds, records, {memory} FROM jobtail.run
             WHERE host = $1 AND job = $2 AND start_ms < $3 ORDER BY start_ms DESC LIMIT $4",
            state_at("$5")
        );
        self.read(
            &select,
            &[job.host.clone().into(), job.number.into(), before.into(), limit.into(), now.into()],
            |row| {
                Ok(PastRun {
                    id: row.handle()?,
                    state: row.parse()?,
                    started_at: row.take()?,
                    zone_error: row.take()?,
                    ended_at: row.take()?,
                    seconds: row.figure()?,
                    records: row.figure()?,
                    memory_seconds: row.figure()?,
                })
            },
        )
    }
}
