//! The fleet's database as a [`Database`]. Rows are chosen first, and then joined with other hosts' rows for the same runs.

use std::collections::HashMap;

use rusqlite::types::Value;
use serde_json::json;

use super::{Connection, Server};
use crate::{
    config::Config,
    model::{ApplicationId, Health, HostReport, JobId, JobRef, Millis, Rereading, Run, RunId, RunRecord, State},
    store::{
        Database, Error, Result,
        database::{Conditions, Row},
    },
    sys::runtime::block_on,
};

pub struct Fleet {
    connection: Connection,
    rereading: Rereading,
}

fn from_json<T: serde::de::DeserializeOwned>(row: &mut Row) -> Result<T> {
    serde_json::from_str(&row.take::<String>()?).map_err(|error| Error::Value(error.to_string()))
}

impl Fleet {
    pub fn connect(config: &Config, rereading: Rereading) -> anyhow::Result<Self> {
        Ok(Self { connection: block_on(Server::to_read(config)?.connect())?, rereading })
    }

    /// A run that one host knows only by its application is the run that owns that application on another.
    fn keys(&self, ids: &[RunId]) -> Result<Vec<String>> {
        let select = "SELECT coalesce((SELECT min(owner.key) FROM jobtail.application JOIN jobtail.run AS owner USING (host, handle)
                                       WHERE application.id = run.key AND NOT shared AND owner.key <> run.key), run.key)
                      FROM json_array_elements($1::json) WITH ORDINALITY AS wanted (id, place)
                      JOIN jobtail.run ON host = wanted.id ->> 0 AND handle = (wanted.id ->> 1)::bigint ORDER BY place";
        let ids: serde_json::Value = ids.iter().map(|id| json!([id.host, id.number])).collect();
        self.rows(select, &[ids.to_string().into()])?.iter_mut().map(Row::take).collect()
    }

    fn record(&self, row: &mut Row) -> Result<RunRecord> {
        let host: String = row.take()?;
        let job = row.take::<Option<i64>>()?.zip(row.take()?);
        let job = job.map(|(number, name)| JobRef { handle: Some(JobId { host: host.clone(), number }), name });
        let is_of_format_1: bool = row.take()?;
        let mut record = RunRecord { host, job, ..from_json(row)? };
        record.sightings.iter_mut().filter(|_| is_of_format_1).for_each(self.rereading.sighting);
        Ok(record)
    }
}

impl Database for Fleet {
    fn name(&self) -> String {
        "the fleet's database".to_owned()
    }

    fn is_fleet(&self) -> bool {
        true
    }

    fn rows(&self, select: &str, values: &[Value]) -> Result<Vec<Row>> {
        block_on(self.connection.select(select, values))
    }

    fn runs(&self, ids: &[RunId], now: Millis) -> Result<Vec<Run>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let keys = self.keys(ids)?;
        let select = "WITH own AS (SELECT * FROM jobtail.run WHERE key = ANY (ARRAY (SELECT json_array_elements_text($1::json))))
            SELECT wanted, found.host, job, job.name, found.digest IS NULL, record FROM (
                SELECT key AS wanted, 0 AS place, host, job, digest, record FROM own UNION ALL
                SELECT own.key, 1, other.host, other.job, other.digest, other.record
                FROM own JOIN jobtail.application USING (host, handle) JOIN jobtail.run AS other ON other.key = id
                WHERE NOT shared AND id <> own.key
            ) AS found LEFT JOIN jobtail.job ON job.host = found.host AND job.handle = found.job ORDER BY place, found.host";
        let mut records = HashMap::<String, Vec<RunRecord>>::new();
        for mut row in self.rows(select, &[json!(keys).to_string().into()])? {
            let key = row.take()?;
            records.entry(key).or_default().push(self.record(&mut row)?);
        }
        Ok(keys.iter().filter_map(|key| Some(RunRecord::join(records.remove(key)?, now))).collect())
    }

    fn is_handle(&self, id: &RunId) -> Result<bool> {
        Ok(!id.host.is_empty())
    }

    fn runs_of_application(&self, id: ApplicationId, limit: u32) -> Result<Vec<RunId>> {
        let select = "SELECT host, handle FROM (
                          SELECT host, handle, start_ms FROM jobtail.application JOIN jobtail.run USING (host, handle)
                          WHERE id = $1 ORDER BY shared, start_ms DESC LIMIT $2
                      ) AS latest ORDER BY start_ms, handle";
        self.rows(select, &[id.to_string().into(), limit.into()])?.iter_mut().map(Row::handle).collect()
    }

    fn require_text(&self, conditions: &mut Conditions, text: &str) -> Result<()> {
        let text = conditions.bind(text.to_lowercase());
        conditions.and(&format!("strpos(search, {text}) > 0"));
        Ok(())
    }

    /// The weightiest account of each, and of those the one that knows the most.
    fn each_run_once(&self, columns: &str, conditions: &str) -> String {
        let mut states = State::ALL;
        states.sort();
        let by_weight = states.map(State::as_str).join(",");
        format!(
            "(SELECT DISTINCT ON (key) {columns} FROM jobtail.run WHERE {conditions}
              AND (key NOT LIKE 'application%' OR NOT EXISTS (
                  SELECT FROM jobtail.application JOIN jobtail.run AS owner USING (host, handle)
                  WHERE id = run.key AND NOT shared AND owner.key <> run.key))
              ORDER BY key, array_position('{{{by_weight}}}', run.state) DESC, run.memory_seconds DESC NULLS LAST,
                  EXISTS (SELECT FROM jobtail.job WHERE job.host = run.host AND job.handle = run.job AND task IS NOT NULL) DESC, run.host) AS run"
        )
    }

    /// No host need have seen all the runs of a session, so its cost is shared out here, by their length.
    fn each_run_with_cost(&self, conditions: &str) -> String {
        let runs = self.each_run_once(
            "key, host, job, user_name, queue, state, start_ms, seconds, records, memory_seconds, vcore_seconds",
            conditions,
        );
        format!(
            "(SELECT run.*, coalesce(memory_seconds, 0) + coalesce(part.memory, 0) AS memory,
                     coalesce(vcore_seconds, 0) + coalesce(part.vcores, 0) AS vcores
              FROM {runs} LEFT JOIN (
                  SELECT key, sum(memory) AS memory, sum(vcores) AS vcores FROM (
                      SELECT key, max(memory) OVER one * weight::numeric / sum(weight) OVER one AS memory,
                             max(vcores) OVER one * weight::numeric / sum(weight) OVER one AS vcores, bool_and(shared) OVER one AS is_shared
                      FROM (
                          SELECT id, key, bool_and(shared) AS shared, max(application.memory_seconds) AS memory,
                                 max(application.vcore_seconds) AS vcores, 1 + max(coalesce(seconds, 0)) AS weight
                          FROM jobtail.application JOIN jobtail.run USING (host, handle)
                          WHERE id IN (SELECT id FROM jobtail.application WHERE shared
                                       AND (host, handle) IN (SELECT host, handle FROM jobtail.run WHERE {conditions}))
                          GROUP BY id, key
                      ) AS uses WINDOW one AS (PARTITION BY id)
                  ) AS parts WHERE is_shared GROUP BY key
              ) AS part USING (key)) AS run"
        )
    }

    fn health(&self, _: Millis) -> Result<Vec<Health>> {
        let select =
            "SELECT host, (extract(epoch FROM seen_at) * 1000)::bigint, health FROM jobtail.host ORDER BY host";
        let health = |row: &mut Row| {
            Ok(Health { host: Some(HostReport { name: row.take()?, at: row.take()? }), ..from_json(row)? })
        };
        self.rows(select, &[])?.iter_mut().map(health).collect()
    }
}
