//! One step of the main job: read, extract, and commit cursors, parser states and facts together.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    config::ReadSettings,
    extract::Extractor,
    model::{Author, FileRecord, Gap, GapCause, Lines, MINUTE, Millis, SourceRecord, Writer},
    store::{self, Batch, Committed, SourceUpdate, Store},
    sys::{clock, globs::Glob, users},
    tail::{News, Origin, Registry, Sink, Tailer},
};

/// Over a backlog of small logs, one commit serves this many sources or runs, or this much time.
/// Each commit rewrites pages all over the indexes, however little it adds.
const GROUP_SIZE: usize = 768;
const GROUP_TIME: Millis = 250;

pub struct Ingest {
    pub store: Store,
    pub tailer: Tailer,
    settings: Vec<ReadSettings>,
    parsers: FxHashMap<i64, Extractor>,
    /// Waiting to be committed. While a commit keeps failing nothing more is read, so nothing is lost.
    pub batch: Batch,
    is_stuck: bool,
    /// The last step left nothing to read.
    is_level: bool,
}

impl Registry for Store {
    type Error = store::Error;

    fn source(&self, id: i64) -> store::Result<Option<SourceRecord>> {
        self.source(id)
    }

    fn files_with_inode(&self, inode: u64) -> store::Result<Vec<(i64, FileRecord)>> {
        self.files_with_inode(inode)
    }
}

/// The store, which does not answer for what is still in the batch.
struct Records<'a> {
    store: &'a Store,
    unsaved: &'a Unsaved,
}

#[derive(Default)]
struct Unsaved {
    sources: FxHashSet<i64>,
    inodes: FxHashSet<u64>,
}

enum Halt {
    /// The answer is in the batch, so reading goes on only after a commit.
    NeedsCommit,
    Store(store::Error),
}

impl From<store::Error> for Halt {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}

impl Registry for Records<'_> {
    type Error = Halt;

    fn source(&self, id: i64) -> Result<Option<SourceRecord>, Halt> {
        if self.unsaved.sources.contains(&id) { Err(Halt::NeedsCommit) } else { Ok(self.store.source(id)?) }
    }

    fn files_with_inode(&self, inode: u64) -> Result<Vec<(i64, FileRecord)>, Halt> {
        if self.unsaved.inodes.contains(&inode) {
            Err(Halt::NeedsCommit)
        } else {
            Ok(self.store.files_with_inode(inode)?)
        }
    }
}

struct Parsing<'a> {
    store: &'a Store,
    settings: &'a [ReadSettings],
    parsers: &'a mut FxHashMap<i64, Extractor>,
    gaps: &'a mut Vec<Gap>,
    now: Millis,
    /// There is no backlog, so text is read as it is written.
    is_live: bool,
}

impl Sink for Parsing<'_> {
    type Error = Halt;

    fn lines(&mut self, origin: &Origin<'_>, lines: &Lines<'_>) -> Result<(), Halt> {
        let Origin { source, path, glob, owner, is_spool, written_at } = *origin;
        let author = match is_spool {
            true if users::is_trusted(owner) => Author::Operator,
            true => Author::Spool(Writer { id: owner, name: users::name(owner) }),
            false => Author::Log(owner),
        };
        let name = path.to_string_lossy();
        let fresh = || Extractor::new(self.settings[glob].clone(), &name);
        let mut gap = |cause, count| {
            let line = lines.first.line - 1;
            self.gaps.push(Gap { path: name.to_string(), cause, line, bytes: None, count, at: Some(self.now) });
        };
        // A name in the spool that is used again may be another user's, who must not reach the first one's open runs.
        if is_spool && lines.first.line == 1 {
            self.parsers.insert(source, fresh());
        }
        let parser = match self.parsers.entry(source) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(place) => {
                place.insert(match self.store.parser_state(source)? {
                    None => {
                        tracing::debug!("reading {name:?} from its start");
                        fresh()
                    }
                    Some(saved) => {
                        let load = |key: &str, origin| self.store.sighting(key, origin, author.writer());
                        Extractor::resume(self.settings[glob].clone(), &name, &saved, load)?.unwrap_or_else(|| {
                            gap(GapCause::ParserReset, 1);
                            fresh()
                        })
                    }
                })
            }
        };
        parser.set_author(author);
        // Text that crashed the parser would crash it again after a restart, and stop every other source with it.
        if catch_unwind(AssertUnwindSafe(|| parser.feed(lines))).is_err() {
            gap(GapCause::ParserReset, 1);
            parser.forget_context();
        }
        if self.is_live && (self.now - written_at).abs() < MINUTE {
            parser.arrived_at(self.now);
        }
        match parser.take_dropped() {
            0 => {}
            dropped => gap(GapCause::TooManyRuns, dropped),
        }
        Ok(())
    }
}

impl Ingest {
    pub fn new(store: Store, sources: Vec<(Glob, ReadSettings)>) -> store::Result<Self> {
        let (globs, settings) = sources.into_iter().unzip();
        let tailer = Tailer::new(globs, store.stamps()?, store.caught_up_at()?.unwrap_or(0));
        Ok(Self {
            store,
            tailer,
            settings,
            parsers: FxHashMap::default(),
            batch: Batch::default(),
            is_stuck: false,
            is_level: false,
        })
    }

    pub fn step(&mut self, now: Millis) -> store::Result<Committed> {
        if !self.is_stuck {
            self.read_group(now)?;
        }
        let committed = self.commit(now)?;
        self.retire(now);
        Ok(committed)
    }

    fn read_group(&mut self, now: Millis) -> store::Result<()> {
        let (mut unsaved, deadline) = (Unsaved::default(), clock::steady() + GROUP_TIME);
        loop {
            let Self { store, settings, parsers, batch, is_level, .. } = self;
            let parsing = &mut Parsing { store, settings, parsers, gaps: &mut batch.gaps, now, is_live: *is_level };
            match self.tailer.read(&Records { store, unsaved: &unsaved }, parsing, now) {
                Ok(()) => {}
                Err(Halt::NeedsCommit) => return Ok(()),
                Err(Halt::Store(error)) => {
                    // What was retired is in the batch alone, which must be committed before anything else is read.
                    self.is_stuck = !unsaved.sources.is_empty();
                    return Err(error);
                }
            }
            self.is_level = !self.tailer.has_backlog() && (self.is_level || self.tailer.is_caught_up());
            let gathered = self.batch.sources.len();
            self.gather(now, false);
            let is_full = self.batch.sources.len().max(self.batch.sightings.len()) >= GROUP_SIZE;
            if is_full || !self.tailer.has_queue_of_small_logs() || clock::steady() >= deadline {
                return Ok(());
            }
            for SourceUpdate { source, .. } in &self.batch.sources[gathered..] {
                unsaved.sources.insert(source.id);
                unsaved.inodes.extend(source.files.iter().map(|file| file.stat.inode));
            }
            self.retire(now);
        }
    }

    fn retire(&mut self, now: Millis) {
        self.tailer.retire(now).iter().for_each(|source| drop(self.parsers.remove(source)));
    }

    /// Whether something has been read that is not stored yet.
    pub fn has_unsaved_news(&self) -> bool {
        self.parsers.values().any(Extractor::has_changes)
    }

    /// Saves every cursor, before a stop.
    pub fn save_all(&mut self, now: Millis) -> store::Result<Committed> {
        self.gather(now, true);
        self.commit(now)
    }

    fn gather(&mut self, now: Millis, everything: bool) {
        let news_of = |source| match self.parsers.get(&source) {
            Some(parser) if parser.is_undecided() => News::Undecided,
            Some(parser) if parser.has_only_progress() => News::Progress,
            Some(parser) if parser.has_changes() => News::Facts,
            _ => News::None,
        };
        for checkpoint in self.tailer.checkpoints(now, everything, news_of) {
            let state = self.parsers.get_mut(&checkpoint.source.id).map(|parser| {
                let limit = parser.clock().filter(|_| checkpoint.is_midway).unwrap_or(now).min(now);
                self.batch.sightings.extend(parser.take_changes(checkpoint.written_at.unwrap_or(now).min(limit)));
                parser.save()
            });
            self.batch.sources.push(SourceUpdate { source: checkpoint.source, parser: state });
            self.batch.gaps.extend(checkpoint.gaps);
        }
        self.batch.gaps.extend(self.tailer.take_missed());
    }

    fn commit(&mut self, now: Millis) -> store::Result<Committed> {
        if self.batch.is_empty() {
            return Ok(Committed::default());
        }
        self.is_stuck = true;
        let committed = self.store.commit(&self.batch, now).inspect_err(|_| self.is_level = false)?;
        self.is_stuck = false;
        Ok(Committed { gaps: std::mem::take(&mut self.batch).gaps, ..committed })
    }
}
