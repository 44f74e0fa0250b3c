//! What needs attention.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use serde::Serialize;

use super::{Depth, FindingView, Freshness, Incident, Query, incidents, run_view::many};
use crate::{
    model::{
        Basis, Gap, Millis, Run, RunId, State, Warning,
        finding::{Assessment, Finding, FindingRecord, Subject},
        rfc3339,
    },
    store::{Counts, Filter, Result},
};

#[derive(Serialize)]
pub struct Status {
    #[serde(serialize_with = "rfc3339")]
    pub since: Option<Millis>,
    #[serde(flatten)]
    pub freshness: Freshness,
    pub gaps: Vec<Gap>,
    /// Runs started since then.
    pub counts: Counts,
    /// Worst first.
    pub findings: Vec<FindingView>,
    /// Each finding is in one. They are in the order of their worst findings.
    pub incidents: Vec<Incident>,
    /// Those with findings, worst first, and then the others that are running.
    #[serde(serialize_with = "many")]
    pub runs: Vec<Run>,
}

impl Status {
    pub fn count(&self, state: State) -> u64 {
        self.counts.values().filter_map(|states| states.get(state.as_str())).sum()
    }

    pub fn needs_attention(&self) -> bool {
        self.freshness.warnings.iter().any(Warning::needs_attention)
            || self.findings.iter().any(|finding| finding.kind.needs_attention() && !finding.muted)
    }
}

impl Query<'_> {
    /// The filter's `since` is how far back to look. What is still going counts however old it is.
    pub fn status(&self, filter: &Filter) -> Result<Status> {
        let since = filter.since.unwrap_or(self.now - super::TONIGHT);
        // In this order, a run that is being reviewed meanwhile is in one of the two at least.
        let mut pending = [self.database.unreviewed_runs(since)?, self.database.live_runs()?].concat();
        let mut stored = HashMap::<Subject, Vec<FindingRecord>>::new();
        for record in self.database.open_findings(since)?.into_iter().filter(|record| self.is_believed(record)) {
            stored.entry(record.subject.clone()).or_default().push(record);
        }
        if self.database.is_fleet() {
            pending.extend(self.readers_on_other_hosts(&stored, since)?);
        }
        let at_any_age = Filter { since: None, hides_housekeeping: false, ..filter.clone() };
        let runs = self.database.passing(self.runs_of_note(&pending, &stored, since)?, &at_any_age, self.now)?;
        let mut findings: Vec<FindingView> = runs.iter().flat_map(|run| self.findings_of(run, &stored)).collect();
        let mut others: Vec<_> =
            stored.values().flatten().filter(|it| !matches!(it.subject, Subject::Run(_))).collect();
        others.sort_by_cached_key(|record| (Reverse(record.opened_at), record.id()));
        for record in others {
            if self.concerns(&record.subject, &at_any_age)? {
                findings.push(self.view_with_run(record)?.0);
            }
        }
        findings.sort_by_key(|finding| (finding.muted, finding.kind));
        let gaps = self.freshness.hosts.iter().flat_map(|host| &host.gaps).filter(|gap| gap.at >= Some(since));
        Ok(Status {
            since: Some(since),
            freshness: self.freshness.clone(),
            gaps: gaps.cloned().collect(),
            counts: self.database.counts(&Filter { since: Some(since), ..filter.clone() }, self.now)?,
            incidents: incidents(&findings.iter().map(|it| &it.ties).collect::<Vec<_>>()),
            findings,
            runs,
        })
    }

    /// A job passes a filter if its latest run does. What is found about a host always shows.
    fn concerns(&self, subject: &Subject, filter: &Filter) -> Result<bool> {
        let Subject::Job(job) = subject else { return Ok(true) };
        let passes = || {
            let latest =
                Vec::from_iter(self.database.history(job, Millis::MAX, 1, self.now)?.into_iter().map(|run| run.id));
            self.database.passing(self.database.runs(&latest, self.now)?, filter, self.now).map(|runs| !runs.is_empty())
        };
        Ok(!self.database.is_twin(job)? && (*filter == Filter::default() || passes()?))
    }

    /// A host cannot know that what it read was stale, if the writer is on another.
    fn readers_on_other_hosts(
        &self,
        stored: &HashMap<Subject, Vec<FindingRecord>>,
        since: Millis,
    ) -> Result<Vec<RunId>> {
        let lapses = stored.values().flatten().filter(|record| record.finding.kind.spoils_tables());
        self.database.successes_downstream(&lapses.map(|record| record.subject.clone()).collect::<Vec<_>>(), since)
    }

    /// Stored findings stand, unless the run has changed since, time alone may change them, or another host may know better.
    fn runs_of_note(
        &self,
        pending: &[RunId],
        stored: &HashMap<Subject, Vec<FindingRecord>>,
        since: Millis,
    ) -> Result<Vec<Run>> {
        let with_findings =
            stored.keys().filter_map(|subject| if let Subject::Run(id) = subject { Some(id) } else { None });
        let mut runs =
            self.database.runs(&pending.iter().chain(with_findings).cloned().collect::<Vec<_>>(), self.now)?;
        runs.retain(|run| run.is_live() || run.news_at >= since);
        let pending: HashSet<&RunId> = pending.iter().collect();
        let widespread =
            self.database.families_on_several_hosts(runs.iter().filter_map(|run| Some(run.identity?.family)))?;
        for run in &mut runs {
            let may_be_rerun_elsewhere = run.is_all_in_sql
                && run.state != State::Succeeded
                && run.identity.is_some_and(|it| widespread.contains(&it.family));
            match &run.handles[..] {
                [id] if !pending.contains(id) && !may_be_rerun_elsewhere && run.state_from != Basis::Silence => {
                    let records = stored.get(&Subject::Run(id.clone())).into_iter().flatten();
                    let mut findings: Vec<Finding> = records.map(|record| record.finding.clone()).collect();
                    findings.sort_by_key(|finding| finding.kind);
                    run.assessment = Some(Assessment { findings, ..Assessment::default() });
                }
                _ => self.assess(run, Depth::Findings)?,
            }
        }
        runs.retain(|run| run.state == State::Running || !run.findings().is_empty());
        runs.sort_by_cached_key(|run| {
            let worst = run.findings().first().map(|finding| finding.kind);
            (worst.is_none(), worst, Reverse(run.started_at), run.handle().cloned())
        });
        Ok(runs)
    }

    fn findings_of(&self, run: &Run, stored: &HashMap<Subject, Vec<FindingRecord>>) -> Vec<FindingView> {
        let records = stored.get(&Subject::Run(run.handle().cloned().unwrap_or_default()));
        let view = |finding: &Finding| {
            let record = records.and_then(|records| records.iter().find(|it| it.finding.kind == finding.kind));
            let opened_at = if run.is_live() { self.now } else { run.news_at.min(self.now) };
            self.view_of_run(run, finding, record.map_or(opened_at, |record| record.opened_at))
        };
        run.findings().iter().map(view).collect()
    }
}
