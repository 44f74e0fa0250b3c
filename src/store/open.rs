//! Opening the database: its lock, its format, and the ways in for a reader.
//!
//! Only SQLite may open the database's files. Closing any other descriptor of one would drop this
//! process's POSIX locks on it, and the next outside client would then delete the live write-ahead log.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};
use rusqlite_migration::{M, Migrations};

use super::{Error, Result, Sql, Store, classify};

use crate::model::Rereading;

/// Only ever added to: the format's version is how many there are.
const MIGRATIONS: &[M<'static>] = &[M::up(include_str!("migrations/1.sql")), M::up(include_str!("migrations/2.sql"))];
pub const FORMAT: usize = MIGRATIONS.len();
/// "jobt", in the file's header.
const APPLICATION_ID: i32 = 0x6A6F_6274;

pub struct Link {
    pub connection: Connection,
    /// The file's time, if it is being read without a write-ahead log and so without locks.
    frozen_at: Option<SystemTime>,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

impl Link {
    fn to_write(path: &Path) -> Sql<Self> {
        Self::new(path, OpenFlags::SQLITE_OPEN_READ_WRITE, None)
    }

    /// An outside client that was the last to leave has taken the write-ahead log away. A reader may be unable
    /// to make it again, and one of a reader's making would shut the daemon out. The file alone is then complete.
    fn to_read(path: &Path) -> Sql<Self> {
        let frozen_at = modified(path).filter(|_| !beside(path, "-wal").exists());
        match url::Url::from_file_path(path).ok().filter(|_| frozen_at.is_some()) {
            Some(url) => {
                let access = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
                Self::new(Path::new(&format!("{url}?immutable=1")), access, frozen_at)
            }
            None => Self::new(path, OpenFlags::SQLITE_OPEN_READ_ONLY, None),
        }
    }

    fn new(path: &Path, access: OpenFlags, frozen_at: Option<SystemTime>) -> Sql<Self> {
        let sql = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        // The log's files stay, so that readers can take their locks in them.
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Otherwise a statement is compiled again whenever a value is bound that a partial index might suit.
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        sql.set_prepared_statement_cache_capacity(96);
        sql.busy_timeout(Duration::from_secs(2))?;
        Ok(Self { connection: sql, frozen_at })
    }

    pub fn has_changed_underneath(&self, path: &Path) -> bool {
        self.frozen_at.is_some_and(|time| modified(path) != Some(time))
    }
}

/// Makes the file and its folder if they are missing. SQLite gives its other files the same mode.
fn create(path: &Path) -> io::Result<File> {
    fs::DirBuilder::new().recursive(true).mode(0o750).create(path.parent().unwrap_or(Path::new("")))?;
    File::options().append(true).create(true).mode(0o640).open(path)
}

/// The daemon's lock. It is beside the real file, so that a second name for the database is no way around it.
fn lock(path: &Path) -> Result<File> {
    let name = beside(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), ".lock");
    let lock = File::open(&name).or_else(|_| create(&name)).map_err(|error| Error::Open(name, error))?;
    // A reader that asks whether the daemon runs holds the lock for an instant.
    let is_locked = |attempt| {
        std::thread::sleep(Duration::from_millis(20) * attempt);
        lock.try_lock().is_ok()
    };
    if (0..4).any(is_locked) { Ok(lock) } else { Err(Error::InUse(path.to_owned())) }
}

impl Store {
    /// Needs no right to write, whether or not the daemon is running.
    pub fn open_to_read(path: &Path) -> Result<Self> {
        let store = Self::connect(path, Link::to_read)?;
        match store.version()? {
            0 => Err(Error::Missing(path.to_owned())),
            _ if store.is_outdated()? => Err(Error::Older(path.to_owned())),
            _ => Ok(store),
        }
    }

    /// Makes the database if there is none, and leaves an older one as it is.
    pub fn open_to_write(path: &Path) -> Result<Self> {
        let store = Self::connect_to_write(path)?;
        if store.version()? == 0 {
            store.migrate()?;
        }
        if store.is_outdated()? { Err(Error::Older(path.to_owned())) } else { Ok(store) }
    }

    /// As the one daemon on this database. Only the holder of that lock upgrades it, so no older daemon is ever using it then.
    pub fn open_for_daemon(path: &Path, rereading: Rereading) -> Result<Self> {
        let lock = lock(path)?;
        let mut store = Self::connect_to_write(path)?;
        store.lock = Some(lock);
        if store.version()? < FORMAT {
            store.migrate()?;
        }
        store.derive_again(rereading)?;
        if let Err(error) = store.mutes_folder(true) {
            tracing::warn!("{}", Error::Mutes(store.mutes_path(), error));
        }
        Ok(store)
    }

    fn connect_to_write(path: &Path) -> Result<Self> {
        if !path.exists() {
            create(path).map_err(|error| Error::Open(path.to_owned(), error))?;
        }
        let store = Self::connect(path, Link::to_write)?;
        let is_new = store.version()? == 0;
        store.with(|sql| {
            if is_new {
                sql.execute_batch(&format!(
                    "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA application_id = {APPLICATION_ID}"
                ))?;
            }
            // After a power cut the last commits may be missing, offsets and facts together, so they are read again.
            sql.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 20000000",
            )
        })?;
        Ok(store)
    }

    fn connect(path: &Path, link: fn(&Path) -> Sql<Link>) -> Result<Self> {
        let unusable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Error::Missing(path.to_owned()),
            _ => Error::Open(path.to_owned(), error),
        };
        let real_path = fs::canonicalize(path).map_err(unusable)?;
        // SQLite says only that it cannot open it.
        let explain = |error| match rustix::fs::access(path, rustix::fs::Access::READ_OK) {
            Err(reason) => unusable(reason.into()),
            Ok(()) => classify(path, error),
        };
        Ok(Self { link: link(&real_path).map_err(explain)?.into(), path: path.to_owned(), real_path, lock: None })
    }

    /// A reader that had the file alone joins the writer that has come since.
    pub(super) fn reconnect_if_outdated(&self) -> Result<()> {
        let is_outdated = |link: &Link| {
            link.frozen_at.is_some() && (self.beside("-wal").exists() || link.has_changed_underneath(&self.real_path))
        };
        if is_outdated(&self.link.borrow()) {
            self.link.replace(Link::to_read(&self.real_path).map_err(|error| classify(&self.path, error))?);
        }
        Ok(())
    }

    fn migrate(&self) -> Result<()> {
        Migrations::from_slice(MIGRATIONS).to_latest(&mut self.link.borrow_mut().connection).map_err(
            |error| match error {
                rusqlite_migration::Error::RusqliteError { err, .. } => classify(&self.path, err),
                other => Error::Open(self.path.clone(), io::Error::other(other)),
            },
        )
    }

    /// The format's version, if this release can use the file at all.
    fn version(&self) -> Result<usize> {
        let pragma = |name| self.with(|sql| sql.pragma_query_value(None, name, |row| row.get::<_, i32>(0)));
        let (found, owner) = (pragma("user_version")? as usize, pragma("application_id")?);
        if owner != APPLICATION_ID && pragma("schema_version")? != 0 {
            Err(Error::Foreign(self.path.clone()))
        } else if found > FORMAT {
            Err(Error::Newer { path: self.path.clone(), found })
        } else {
            Ok(found)
        }
    }

    fn is_outdated(&self) -> Result<bool> {
        Ok(self.version()? < FORMAT || self.needs_deriving()?)
    }

    /// Whether a daemon is running on the database at `path`.
    pub fn is_held(path: &Path) -> bool {
        let lock = fs::canonicalize(path).and_then(|real| File::open(beside(&real, ".lock")));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    pub fn is_daemon_running(&self) -> bool {
        self.lock.is_some() || Self::is_held(&self.path)
    }

    /// SQLite opens a file that it may not write without saying so.
    pub fn is_read_only(&self) -> bool {
        self.link.borrow().connection.is_readonly(rusqlite::MAIN_DB).unwrap_or(true)
    }

    pub(super) fn beside(&self, suffix: &str) -> PathBuf {
        beside(&self.real_path, suffix)
    }

    /// The files that nothing else in this process may open.
    pub fn files(&self) -> [PathBuf; 3] {
        ["", "-wal", "-shm"].map(|suffix| self.beside(suffix))
    }
}
