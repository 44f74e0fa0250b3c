//! Reading whole runs from this host's database.

use rusqlite::{Connection, OptionalExtension, Row};

use super::{
    LogFile, Result, Sql, Store,
    applications::{self, Clusters},
    json_column,
    ledger::SqlLedger,
    sightings, sources, statements,
};
use crate::model::{
    Application, FilePath, JobId, JobRef, Millis, Position, Run, RunId, RunRecord, Sighting, Writer,
    ledger::{self, Ledger, RunSightings},
};

pub fn record(sql: &Connection, clusters: &Clusters, handle: i64) -> Sql<Option<RunRecord>> {
    let select =
        "SELECT run.key, sightings, job, name, notes FROM run LEFT JOIN job ON job.handle = job WHERE run.handle = ?";
    let read = |row: &Row<'_>| {
        let job = row.get::<_, Option<i64>>(2)?.zip(row.get(3)?);
        let job = job.map(|(number, name)| JobRef { handle: Some(JobId::local(number)), name });
        Ok(RunRecord {
            handle,
            key: row.get(0)?,
            sightings: sightings::from_row(row)?,
            job,
            notes: json_column(row, 4)?,
            ..RunRecord::default()
        })
    };
    let Some(mut record) = sql.prepare_cached(select)?.query_row([handle], read).optional()? else { return Ok(None) };
    record.sightings.iter_mut().try_for_each(|sighting| statements::fill_in(sql, sighting))?;
    record.applications = applications::of_sightings(sql, clusters, &record.sightings)?;
    let positions = record.sightings.iter().flat_map(|it| {
        [Some(it.origin), it.outcome.map(|end| end.position), it.launch.as_ref().map(|end| end.position)]
    });
    for Position { file, .. } in positions.flatten() {
        if record.paths.iter().all(|known| known.file != file) {
            let path = sources::path_of(sql, file)?;
            record.paths.extend(path.map(|path| FilePath { file, path: path.to_string_lossy().into_owned() }));
        }
    }
    Ok(Some(record))
}

/// A sighting, and the files that may hold its lines.
pub struct Traced {
    pub sighting: Sighting,
    pub files: Vec<LogFile>,
}

impl Store {
    /// Stores that the runs whose logs have been silent for too long are `unknown`.
    pub fn note_silence(&self, now: Millis) -> Result<()> {
        let select = "SELECT handle FROM run INDEXED BY run_live WHERE is_live AND silent_ms <= ?";
        let silent: Vec<i64> =
            self.with(|sql| sql.prepare_cached(select)?.query_map([now], |row| row.get(0))?.collect())?;
        if silent.is_empty() {
            return Ok(());
        }
        self.write(|sql| {
            let mut ledger = SqlLedger::new(sql, now)?;
            silent.into_iter().try_for_each(|handle| ledger.refresh(handle, |_| {}))
        })
    }

    /// Of each of the runs that is still there.
    pub fn sightings(&self, handles: &[i64]) -> Result<Vec<Vec<Sighting>>> {
        self.snapshot(|sql| {
            let (mut select, mut found) =
                (sql.prepare_cached("SELECT key, sightings FROM run WHERE handle = ?")?, Vec::new());
            for handle in handles {
                found.extend(select.query_row([handle], sightings::from_row).optional()?);
            }
            found.iter_mut().flatten().try_for_each(|sighting| statements::fill_in(sql, sighting))?;
            Ok(found)
        })
    }

    /// A sighting as it was last committed, for a parser that resumes.
    pub fn sighting(&self, key: &str, origin: Position, writer: Option<&Writer>) -> Result<Option<Sighting>> {
        let within =
            |entry: Option<RunSightings>| entry?.sightings.into_iter().find(|sighting| sighting.origin == origin);
        self.with(|sql| {
            let ledger = &mut SqlLedger::new(sql, 0)?;
            let mut found = match within(ledger::resolve(ledger, key)?) {
                None if writer.is_some() => within(ledger.take(&ledger::own_key(key, writer))?),
                found => found,
            };
            found.iter_mut().try_for_each(|sighting| statements::fill_in(sql, sighting))?;
            Ok(found)
        })
    }

    fn record(&self, id: &RunId) -> Result<Option<RunRecord>> {
        self.snapshot(|sql| record(sql, &Clusters::load(sql)?, id.number))
    }

    /// A stored run, with a later version of one sighting and fresher word on its applications.
    pub fn run_with(
        &self,
        id: &RunId,
        newer: Option<Sighting>,
        fresher: &[Application],
        now: Millis,
    ) -> Result<Option<Run>> {
        let Some(mut record) = self.record(id)? else { return Ok(None) };
        if let Some(newer) = newer
            && let Some(known) = record.sightings.iter_mut().find(|known| known.origin == newer.origin)
        {
            *known = newer;
        }
        let others = self.with(|sql| applications::of_sightings(sql, &Clusters::load(sql)?, &record.sightings))?;
        let freshest = |stored: Application| fresher.iter().find(|it| it.id == stored.id).cloned().unwrap_or(stored);
        record.applications = others.into_iter().map(freshest).collect();
        Ok(Some(RunRecord::join(vec![record], now)))
    }

    pub fn trace(&self, id: &RunId) -> Result<Vec<Traced>> {
        let with_files = |sighting: Sighting| {
            let last = sighting.ending().map(|end| end.position.file);
            Ok(Traced { files: self.with(|sql| sources::span(sql, sighting.origin.file, last))?, sighting })
        };
        self.record(id)?.unwrap_or_default().sightings.into_iter().map(with_files).collect()
    }
}
