//! Mutes are files in a folder beside the database. Its group may write there and may not write the database,
//! and a mute takes effect at once, with or without a daemon.

use std::{
    ffi::OsString,
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

use super::{Error, Result, Store, to_json};
use crate::{
    model::{Millis, Mute, Muted, stable_hash},
    sys::users,
};

const MOST_MUTES: usize = 2000;
const FILE_LIMIT: u64 = 8192;

/// Whoever could put a link or a pipe there must gain nothing by it.
fn read(path: &Path) -> Option<Mute> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let plain = fs::symlink_metadata(path).ok().filter(|it| it.is_file() && it.nlink() == 1)?;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let mute = serde_json::from_reader(io::BufReader::new(file.take(FILE_LIMIT))).ok()?;
    Some(Mute { by: users::name(plain.uid()), ..mute })
}

impl Store {
    /// Scripts that copy or remove `jobtail.db*` expect only files there.
    pub(super) fn mutes_path(&self) -> PathBuf {
        let mut name = OsString::from("mutes-");
        name.push(self.real_path.file_name().unwrap_or_default());
        self.real_path.with_file_name(name)
    }

    /// Only the database's owner can make it. One that somebody else has made does not count.
    pub(super) fn mutes_folder(&self, may_make: bool) -> io::Result<PathBuf> {
        let (folder, database) = (self.mutes_path(), fs::metadata(&self.real_path)?);
        if may_make && [0, database.uid()].contains(&users::current()) && fs::create_dir(&folder).is_ok() {
            let made = fs::metadata(&folder)?;
            if (made.uid(), made.gid()) != (database.uid(), database.gid()) {
                std::os::unix::fs::lchown(&folder, Some(database.uid()), Some(database.gid()))?;
            }
            fs::set_permissions(&folder, Permissions::from_mode(0o770))?;
        }
        let is_owners = fs::symlink_metadata(&folder).map(|it| it.is_dir() && it.uid() == database.uid())?;
        if is_owners { Ok(folder) } else { Err(io::Error::other("it is not the database's owner's")) }
    }

    fn mute_files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.mutes_folder(false).and_then(fs::read_dir).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == "json"))
    }

    /// Those in force, the first to end first.
    pub fn mutes(&self, now: Millis) -> Vec<Mute> {
        let all = self.mute_files().take(MOST_MUTES).filter_map(|path| read(&path));
        let mut mutes: Vec<Mute> = all.filter(|mute| mute.until > now).collect();
        mutes.sort_by_key(|mute| mute.until);
        mutes
    }

    pub fn remove_old_mutes(&self, now: Millis) {
        for path in self.mute_files().filter(|path| read(path).is_some_and(|mute| mute.until <= now)) {
            let _tried_again_later = fs::remove_file(path);
        }
    }

    fn change_mute<T>(&self, subject: &Muted, change: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let name = format!("{:016x}.json", stable_hash(subject.to_string().as_bytes()));
        let changed = self.mutes_folder(true).and_then(|folder| change(&folder.join(name)));
        changed.map_err(|error| Error::Mutes(self.mutes_path(), error))
    }

    /// It replaces an earlier mute of the same subject.
    pub fn mute(&self, mute: &Mute) -> Result<()> {
        self.change_mute(&mute.subject, |path| {
            if self.mute_files().count() >= MOST_MUTES {
                return Err(io::Error::other(format!("there are {MOST_MUTES} already")));
            }
            let draft = path.with_extension(std::process::id().to_string());
            let mut file = File::create_new(&draft)?;
            // It has its writer's group. The folder keeps others out.
            file.set_permissions(Permissions::from_mode(0o644))?;
            file.write_all(to_json(mute).as_bytes())?;
            fs::rename(draft, path)
        })
    }

    /// Returns whether there was one.
    pub fn unmute(&self, subject: &Muted) -> Result<bool> {
        self.change_mute(subject, |path| match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        })
    }
}
