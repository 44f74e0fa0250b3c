//! All SQL. Each host has one SQLite file, in WAL mode so that readers never wait for the writer. The fleet has PostgreSQL.

mod applications;
mod background;
mod costs;
mod database;
mod failures;
mod findings;
pub mod fleet;
mod jobs;
mod launches;
mod ledger;
mod local;
mod mutes;
mod open;
mod outbox;
mod reads;
mod retention;
mod row;
mod runs;
mod schedules;
mod sightings;
mod sources;
mod statements;
mod upgrade;

use std::{
    cell::RefCell,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

pub use background::Background;
pub use database::Database;
pub use findings::Verdict;
use open::{FORMAT, Link};
pub use outbox::{Backlog, Event, Item, Queued, Receiver, ReceiverTimes};
pub use reads::{Counts, Filter, Grouping, Job, Span, Totals};
pub use retention::Pruning;
pub use runs::Traced;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior};
pub use schedules::Timetable;
pub use sources::LogFile;

use crate::model::{Answer, Gap, Inquiry, Millis, Sighting, SourceRecord, Wanted};

/// Writing pauses when a reader keeps the write-ahead log from being reused and it has grown to this.
const WAL_LIMIT: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no database at {0:?}; start `agent daemon`, or name one with --db")]
    Missing(PathBuf),
    #[error("{path:?} has format {found}, from a newer jobtail; this one reads up to format {FORMAT}")]
    Newer { path: PathBuf, found: usize },
    #[error("{0:?} has an older format; start `agent daemon` once to upgrade it")]
    Older(PathBuf),
    #[error("{0:?} is some other program's database")]
    Foreign(PathBuf),
    #[error("another daemon is using {0:?}")]
    InUse(PathBuf),
    #[error("{0:?} is damaged or is not a database ({1}); it was left as it is. Move it away to start afresh")]
    Damaged(PathBuf, rusqlite::Error),
    #[error("cannot open {0:?}: {1}")]
    Open(PathBuf, io::Error),
    #[error("a reader has kept {0:?} open in one transaction for too long")]
    SlowReader(PathBuf),
    #[error("{0:?} was changed while it was being read; try again")]
    Changed(PathBuf),
    #[error("database {0:?}: {1}")]
    Sql(PathBuf, rusqlite::Error),
    #[error("cannot change the mutes in {0:?}, which is for the database's group: {1}")]
    Mutes(PathBuf, io::Error),
    #[error("the database holds a value that cannot be read: {0}")]
    Value(String),
    #[error("{0}")]
    Fleet(String),
}

pub type Result<T> = std::result::Result<T, Error>;
type Sql<T> = rusqlite::Result<T>;

pub struct SourceUpdate {
    pub source: SourceRecord,
    /// Its parser's state, if that has changed.
    pub parser: Option<Vec<u8>>,
}

/// Everything that one transaction writes.
#[derive(Default)]
pub struct Batch {
    pub sightings: Vec<Sighting>,
    pub sources: Vec<SourceUpdate>,
    /// Files that `scan` read.
    pub scanned: Vec<LogFile>,
    pub gaps: Vec<Gap>,
    pub answers: Vec<Answer>,
    /// The daemon is alive, and had read everything up to this time.
    pub caught_up_at: Option<Millis>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        let Self { sightings, sources, scanned, gaps, answers, caught_up_at } = self;
        sightings.len() + sources.len() + scanned.len() + gaps.len() + answers.len() == 0 && caught_up_at.is_none()
    }
}

/// What a commit brought that others need to hear of.
#[derive(Default)]
pub struct Committed {
    /// Applications that a run has newly named.
    pub wanted: Vec<Wanted>,
    pub inquiries: Vec<Inquiry>,
    /// The handles of the runs that are new or have changed state.
    pub changed: Vec<i64>,
    /// Those that were written or wait for a review.
    pub written: Vec<i64>,
    pub gaps: Vec<Gap>,
}

pub struct Store {
    link: RefCell<Link>,
    path: PathBuf,
    /// With links followed, which is where SQLite puts its other files.
    real_path: PathBuf,
    /// Held by the daemon for as long as it runs.
    lock: Option<File>,
}

fn classify(path: &Path, error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Error::Damaged(path.to_owned(), error),
        _ => Error::Sql(path.to_owned(), error),
    }
}

impl Error {
    /// Another process has the database locked.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Sql(_, error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }
}

impl Store {
    fn with<T>(&self, work: impl FnOnce(&Connection) -> Sql<T>) -> Result<T> {
        self.reconnect_if_outdated()?;
        let link = self.link.borrow();
        let result = work(&link.connection);
        if link.has_changed_underneath(&self.real_path) {
            return Err(Error::Changed(self.path.clone()));
        }
        result.map_err(|error| classify(&self.path, error))
    }

    /// Several reads that see one moment.
    fn snapshot<T>(&self, work: impl FnOnce(&Connection) -> Sql<T>) -> Result<T> {
        self.with(|sql| if sql.is_autocommit() { work(&*sql.unchecked_transaction()?) } else { work(sql) })
    }

    fn write<T>(&self, work: impl FnOnce(&Connection) -> Sql<T>) -> Result<T> {
        self.transaction(|| self.with(work))
    }

    /// All that `work` reads and writes through this store is one transaction, or part of the one that is open.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let link = self.link.borrow();
        if !link.connection.is_autocommit() {
            return work();
        }
        let failed = |error| classify(&self.path, error);
        let transaction =
            Transaction::new_unchecked(&link.connection, TransactionBehavior::Immediate).map_err(failed)?;
        let result = work()?;
        transaction.commit().map(|()| result).map_err(failed)
    }

    /// Writes all of the batch or none.
    pub fn commit(&self, batch: &Batch, now: Millis) -> Result<Committed> {
        let is_wal_full = || fs::metadata(self.beside("-wal")).is_ok_and(|wal| wal.len() > WAL_LIMIT);
        if is_wal_full() && !self.checkpoint()? {
            return Err(Error::SlowReader(self.path.clone()));
        }
        self.write(|sql| {
            batch.sources.iter().try_for_each(|update| sources::save(sql, &update.source, update.parser.as_deref(), now))?;
            batch.scanned.iter().try_for_each(|file| sources::save_scanned(sql, file, now))?;
            batch.gaps.iter().try_for_each(|gap| sources::save_gap(sql, gap))?;
            let mut ledger = ledger::SqlLedger::new(sql, now)?;
            batch.sightings.iter().try_for_each(|sighting| launches::record(&mut ledger, sighting))?;
            batch.answers.iter().try_for_each(|answer| applications::save(&mut ledger, answer))?;
            if let Some(time) = batch.caught_up_at {
                sql.prepare_cached("INSERT OR REPLACE INTO setting (name, value) VALUES ('caught_up_at', ?)")?.execute([time])?;
            }
            if self.lock.is_none() && !batch.sightings.is_empty() {
                sql.execute(
                    "INSERT INTO setting (name, value) VALUES ('outside_writes', 1) ON CONFLICT DO UPDATE SET value = value + 1",
                    [],
                )?;
            }
            Ok(ledger.committed)
        })
    }

    /// Moves the write-ahead log into the file and empties it. Returns `false` if a reader is in the way.
    pub fn checkpoint(&self) -> Result<bool> {
        self.with(|sql| sql.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| Ok(!row.get::<_, bool>(0)?)))
    }

    /// Reads every page.
    pub fn verify(&self) -> Result<()> {
        self.with(|sql| match sql.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
            verdict if verdict == "ok" => Ok(()),
            fault => Err(rusqlite::Error::SqliteFailure(
                rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT),
                Some(fault),
            )),
        })
    }

    pub fn caught_up_at(&self) -> Result<Option<Millis>> {
        self.with(|sql| {
            sql.query_row("SELECT value FROM setting WHERE name = 'caught_up_at'", [], |row| row.get(0)).optional()
        })
    }

    /// Lets another thread end a query that takes too long.
    pub fn interrupter(&self) -> rusqlite::InterruptHandle {
        self.link.borrow().connection.get_interrupt_handle()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored values have only plain keys")
}

/// Reads a column that holds JSON, or one word of an enum. SQL's null reads as JSON's.
fn json_column<T: serde::de::DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> Sql<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    let value = match text.starts_with(['{', '[']) || text == "null" {
        true => serde_json::from_str(text),
        false => serde_json::from_value(text.into()),
    };
    value.map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into()))
}
