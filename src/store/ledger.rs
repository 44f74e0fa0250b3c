//! Writing runs: their sightings, their columns, and the rows of other tables that follow from them.

use rusqlite::{Connection, OptionalExtension, Row, params};
use rustc_hash::FxHashMap;

use super::{
    Committed, Sql,
    applications::{self, Clusters},
    failures, findings, jobs, json_column,
    outbox::{Item, Receivers},
    row::RunRow,
    sightings, sources, statements, to_json,
};
use crate::model::{
    ApplicationId, HOUR, Millis, Notes, Position, Run, RunSource, Sighting, State, Statement, Table, WRITER_MARK,
    Wanted,
    diagnosis::OwnCause,
    ledger::{Ledger, RunSightings},
    rules::Case,
};

/// An older success is not compared with its job's history or its inputs.
const NEWS_FOR: Millis = 48 * HOUR;

#[derive(Clone, Copy, PartialEq)]
struct Use {
    id: ApplicationId,
    shared: bool,
}

/// What was stored for a run that has been taken, so that only a change is written.
#[derive(Default)]
struct Before {
    digest: Option<i64>,
    state: String,
    start_ms: Option<Millis>,
    changed_ms: Millis,
    job: Option<i64>,
    work: Option<i64>,
    notes: Notes,
    uses: Vec<Use>,
    statements: FxHashMap<Position, Statement>,
}

pub struct SqlLedger<'a> {
    pub sql: &'a Connection,
    pub now: Millis,
    pub receivers: Receivers,
    pub committed: Committed,
    clusters: Clusters,
    /// Loaded with the first failure.
    own_causes: Option<Vec<OwnCause>>,
    taken: FxHashMap<i64, Before>,
    paths: FxHashMap<i64, String>,
    /// Statements that a run has let go of.
    released: Vec<i64>,
}

impl Before {
    fn read(row: &Row<'_>, sightings: &[Sighting]) -> Sql<Self> {
        let links = match sightings {
            [only] => only.links.clone(),
            several => Sighting::merge(several.to_vec()).links,
        };
        Ok(Self {
            digest: row.get(3)?,
            state: row.get(4)?,
            start_ms: row.get(5)?,
            changed_ms: row.get(6)?,
            job: row.get(7)?,
            work: row.get(8)?,
            notes: json_column::<Option<Notes>>(row, 9)?.unwrap_or_default(),
            uses: links.iter().map(|link| Use { id: link.id, shared: link.shared }).collect(),
            statements: sightings.iter().filter_map(|it| Some((it.origin, it.statement?))).collect(),
        })
    }

    fn statement_rows(&self) -> impl Iterator<Item = i64> {
        self.statements.values().filter_map(|statement| statement.row)
    }
}

impl<'a> SqlLedger<'a> {
    pub fn new(sql: &'a Connection, now: Millis) -> Sql<Self> {
        Ok(Self {
            sql,
            now,
            receivers: Receivers::load(sql)?,
            committed: Committed::default(),
            clusters: Clusters::load(sql)?,
            own_causes: None,
            taken: FxHashMap::default(),
            paths: FxHashMap::default(),
            released: Vec::new(),
        })
    }

    fn take_with(&mut self, select: &str, value: impl rusqlite::ToSql) -> Sql<Option<RunSightings>> {
        let read = |row: &Row<'_>| {
            let entry = RunSightings { handle: row.get(2)?, key: row.get(0)?, sightings: sightings::from_row(row)? };
            Ok((Before::read(row, &entry.sightings)?, entry))
        };
        let Some((before, entry)) = self.sql.prepare_cached(select)?.query_row([value], read).optional()? else {
            return Ok(None);
        };
        self.taken.extend(entry.handle.map(|handle| (handle, before)));
        Ok(Some(entry))
    }

    /// Its sightings lack their SQL.
    pub fn take_by_handle(&mut self, handle: i64) -> Sql<Option<RunSightings>> {
        self.take_with(
            "SELECT key, sightings, handle, digest, state, start_ms, changed_ms, job, work, notes FROM run WHERE handle = ?",
            handle,
        )
    }

    /// Derives a run's columns again, after `change`. Retention goes by the time of its last news, which stays.
    pub fn refresh(&mut self, handle: i64, change: impl Fn(&mut Sighting)) -> Sql<()> {
        let Some(mut entry) = self.take_by_handle(handle)? else { return Ok(()) };
        for sighting in &mut entry.sightings {
            statements::fill_in(self.sql, sighting)?;
            change(sighting);
        }
        self.write(entry, self.taken[&handle].changed_ms)
    }

    /// Gives the sightings as JSON, with each statement's row in the place of its text.
    fn store_statements(&self, sightings: &mut [Sighting], key: &str, before: &Before) -> Sql<String> {
        let mut texts = Vec::with_capacity(sightings.len());
        for sighting in &mut *sightings {
            statements::fill_in(self.sql, sighting)?;
            texts.push(sighting.sql.take_if(|_| sighting.statement.is_some()));
            if let (Some(statement), Some(Some(text))) = (&mut sighting.statement, texts.last()) {
                let known = before.statements.get(&sighting.origin).filter(|known| known.hash == statement.hash);
                let row = known.and_then(|known| known.row);
                statement.row = Some(row.map_or_else(|| statements::store(self.sql, statement.hash, text), Ok)?);
            }
        }
        let json = sightings::to_column(sightings, key);
        sightings.iter_mut().zip(texts).for_each(|(sighting, text)| sighting.sql = text.or(sighting.sql.take()));
        Ok(json)
    }

    fn compose(&mut self, sightings: Vec<Sighting>) -> Sql<Run> {
        for Position { file, .. } in sightings.iter().map(|sighting| sighting.origin) {
            if !self.paths.contains_key(&file) {
                let path = sources::path_of(self.sql, file)?.unwrap_or_default();
                self.paths.insert(file, path.to_string_lossy().into_owned());
            }
        }
        let known = applications::of_sightings(self.sql, &self.clusters, &sightings)?;
        let source = |at: Position| RunSource {
            host: None,
            path: self.paths.get(&at.file).cloned().unwrap_or_default(),
            line: at.line,
        };
        Ok(Run::with_sources(sightings, known, source, Some(self.now)))
    }

    fn add_notes(&mut self, run: &mut Run, stored: &Notes) -> Sql<Notes> {
        let mut notes = Notes { own_diagnosis: None, ..stored.clone() };
        run.take_notes(notes.clone());
        if let Some(symptoms) = run.symptoms() {
            let causes = self.own_causes.take().map_or_else(|| failures::own_causes(self.sql), Ok)?;
            notes.own_diagnosis = symptoms.match_own(self.own_causes.insert(causes));
            run.take_notes(notes.clone());
        }
        Ok(notes)
    }

    fn write(&mut self, mut entry: RunSightings, changed_ms: Millis) -> Sql<()> {
        let before = entry.handle.and_then(|handle| self.taken.remove(&handle)).unwrap_or_default();
        let json = self.store_statements(&mut entry.sightings, &entry.key, &before)?;
        let statements: Vec<i64> = entry.sightings.iter().filter_map(|it| it.statement?.row).collect();
        let writer = entry.writer().map(|writer| writer.id);
        let mut run = self.compose(entry.sightings)?;
        let notes = self.add_notes(&mut run, &before.notes)?;
        let row = RunRow::of(&run, &entry.key, before.start_ms);
        let is_reshaped = before.digest != Some(row.digest);
        let job = if is_reshaped { jobs::assign(self, &run, &row)? } else { before.job };

        #[rustfmt::skip]
        let values = params![
            entry.handle, changed_ms, json, row.end_ms, row.zone_ms, row.silent_ms, row.news_ms, row.progress, row.seconds, row.records,
            row.memory_seconds, row.vcore_seconds,
            entry.key, job, row.learned_id, writer, row.engine, row.state.as_str(), row.start_ms, row.is_live,
            row.is_housekeeping, row.identity.map(|it| it.family), row.identity.map(|it| it.work), row.user_name, row.queue,
            row.digest, row.title, row.reason, row.root_cause,
        ];
        let mut statement = self.sql.prepare_cached(match entry.handle {
            None => INSERT,
            Some(_) if is_reshaped => UPDATE_ALL,
            Some(_) => UPDATE_FIGURES,
        })?;
        let wanted = statement.parameter_count();
        statement.execute(&values[..wanted])?;
        let handle = entry.handle.unwrap_or_else(|| self.sql.last_insert_rowid());

        if notes != before.notes {
            failures::save_notes(self.sql, handle, &notes)?;
        }
        if is_reshaped {
            self.committed
                .inquiries
                .extend(run.inquiry(handle).filter(|_| self.now - run.news_at < failures::INQUIRED_WITHIN));
            let insert = "INSERT OR REPLACE INTO run_text (run, text) VALUES (?, ?)";
            self.sql.prepare_cached(insert)?.execute(params![handle, row.search])?;
            before
                .job
                .filter(|&former| Some(former) != job)
                .map(|former| jobs::remove_if_empty(self, former))
                .transpose()?;
        }
        if is_reshaped && before.state == row.state.as_str() {
            self.receivers.announce_findings_of(self.sql, handle)?;
        }
        if (before.job, before.start_ms) != (job, Some(row.start_ms)) && !run.is_housekeeping {
            job.map(|job| jobs::review(self.sql, job)).transpose()?;
        }
        if before.state != row.state.as_str() {
            self.committed.changed.push(handle);
        }
        let done = row.identity.map(|it| it.work).filter(|_| row.state == State::Succeeded);
        if let Some(work) = before.work.filter(|&work| before.state == State::Succeeded.as_str() && done != Some(work))
        {
            findings::review_recoveries_of(self.sql, work)?;
        }
        if is_reshaped || !row.is_live {
            self.ask_for_review(handle, &run, before.digest.is_none())?;
        }
        self.committed.written.push(handle);
        self.relink(handle, &before, &statements, &run)?;
        self.receivers.announce(self.sql, &Item::Run(handle))
    }

    /// Most runs of a backlog succeeded long ago, and are spared a second look.
    fn ask_for_review(&self, handle: i64, run: &Run, is_new: bool) -> Sql<()> {
        let is_success = run.state == State::Succeeded;
        if let Some(job) = run.identity.filter(|_| is_success) {
            findings::review_failures_of(self.sql, job.work)?;
        }
        let is_history = run.is_housekeeping || self.now - run.news_at > NEWS_FOR;
        let is_spared = is_history
            && is_new
            && is_success
            && !run.is_live()
            && Case::alone(run, self.now).assess().findings.is_empty();
        if is_spared { Ok(()) } else { findings::review(self.sql, handle) }
    }

    fn relink(&mut self, handle: i64, before: &Before, statements: &[i64], run: &Run) -> Sql<()> {
        for &row in statements.iter().filter(|&&row| before.statement_rows().all(|known| known != row)) {
            statements::link(self.sql, row, handle)?;
        }
        self.release_statements(handle, before.statement_rows().filter(|row| !statements.contains(row)))?;
        self.released.drain(..).try_for_each(|row| statements::remove_if_unused(self.sql, row))?;
        for gone in before.uses.iter().filter(|it| run.applications.iter().all(|link| link.id != it.id)) {
            applications::unlink(self.sql, gone.id, handle)?;
            applications::remove_if_unused(self.sql, gone.id)?;
        }
        let uses = run.applications.iter().map(|link| Use { id: link.id, shared: link.shared });
        for Use { id, shared } in uses.filter(|it| !before.uses.contains(it)) {
            applications::link(self.sql, id, handle, shared)?;
            let is_recent = self.now - run.heard_at.unwrap_or(0) < HOUR;
            self.committed.wanted.push(Wanted { id, was_alive: false, is_open: !run.state.is_outcome(), is_recent });
        }
        Ok(())
    }

    fn release_statements(&mut self, handle: i64, rows: impl Iterator<Item = i64>) -> Sql<()> {
        for row in rows {
            statements::unlink(self.sql, row, handle)?;
            self.released.push(row);
        }
        Ok(())
    }

    /// Deletes a run that was taken, and what only it had.
    pub fn delete(&mut self, handle: i64) -> Sql<()> {
        let uses = self.taken.get(&handle).map(|before| before.uses.clone()).unwrap_or_default();
        self.remove(handle)?;
        self.released.drain(..).try_for_each(|row| statements::remove_if_unused(self.sql, row))?;
        uses.iter().try_for_each(|it| applications::remove_if_unused(self.sql, it.id))
    }
}

const INSERT: &str = "INSERT INTO run (
        handle, changed_ms, sightings, end_ms, zone_ms, silent_ms, news_ms, progress, seconds, records, memory_seconds, vcore_seconds,
        key, job, learned_id, writer, engine, state, start_ms, is_live, is_housekeeping, family, work, user_name, queue,
        digest, title, reason, root_cause)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
const UPDATE_ALL: &str = "UPDATE run SET (
        changed_ms, sightings, end_ms, zone_ms, silent_ms, news_ms, progress, seconds, records, memory_seconds, vcore_seconds,
        key, job, learned_id, writer, engine, state, start_ms, is_live, is_housekeeping, family, work, user_name, queue,
        digest, title, reason, root_cause)
    = (?2, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE handle = ?1";
/// SQLite rewrites the indexes of every column that is named, changed or not.
const UPDATE_FIGURES: &str = "UPDATE run SET (
        changed_ms, sightings, end_ms, zone_ms, silent_ms, news_ms, progress, seconds, records, memory_seconds, vcore_seconds)
    = (?2, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE handle = ?1";

impl Ledger for SqlLedger<'_> {
    type Error = rusqlite::Error;

    fn take(&mut self, key: &str) -> Sql<Option<RunSightings>> {
        self.take_with(
            "SELECT key, sightings, handle, digest, state, start_ms, changed_ms, job, work, notes FROM run WHERE key = ?",
            key,
        )
    }

    fn owner(&mut self, id: ApplicationId) -> Sql<Option<String>> {
        let select = "SELECT key FROM run_application JOIN run ON handle = run
                      WHERE cluster_time = ? AND sequence = ? AND NOT shared AND writer IS NULL";
        self.sql.prepare_cached(select)?.query_row(params![id.cluster, id.sequence], |row| row.get(0)).optional()
    }

    fn spooled(&mut self, key: &str) -> Sql<Vec<String>> {
        // After the mark comes a number, and `:` follows the digits.
        let select =
            "SELECT key FROM run INDEXED BY run_from_spool WHERE key > ?1 AND key < ?1 || ':' AND writer NOT NULL";
        self.sql.prepare_cached(select)?.query_map([[key, WRITER_MARK].concat()], |row| row.get(0))?.collect()
    }

    fn save(&mut self, entry: RunSightings) -> Sql<()> {
        self.write(entry, self.now)
    }

    /// Its applications and statements stay, for the run that absorbs it.
    fn remove(&mut self, handle: i64) -> Sql<()> {
        let before = self.taken.remove(&handle).unwrap_or_default();
        before.uses.iter().try_for_each(|it| applications::unlink(self.sql, it.id, handle))?;
        self.release_statements(handle, before.statement_rows())?;
        for delete in [
            "DELETE FROM run_text WHERE run = ?",
            "DELETE FROM finding WHERE run = ?",
            "DELETE FROM review WHERE run = ?",
            "DELETE FROM run WHERE handle = ?",
        ] {
            self.sql.prepare_cached(delete)?.execute([handle])?;
        }
        before.job.map(|job| jobs::remove_if_empty(self, job)).transpose()?;
        self.receivers.announce(self.sql, &Item::Run(handle))
    }

    fn view(&mut self, name: &str) -> Sql<Vec<Table>> {
        let mut select = self.sql.prepare_cached("SELECT tables FROM sql_view WHERE name = ?")?;
        Ok(select.query_row([name], |row| json_column(row, 0)).optional()?.unwrap_or_default())
    }

    fn define(&mut self, name: &str, tables: &[Table]) -> Sql<()> {
        match tables {
            [] => self.sql.execute("DELETE FROM sql_view WHERE name = ?", [name]),
            _ => self
                .sql
                .execute("INSERT OR REPLACE INTO sql_view (name, tables) VALUES (?, ?)", [name, &to_json(&tables)]),
        }
        .map(drop)
    }
}
