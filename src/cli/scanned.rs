//! The runs that `scan` has found. With a database they wait there, so memory does not grow with the logs.

use std::{collections::BTreeSet, os::unix::fs::MetadataExt, path::Path};

use rustc_hash::FxHashMap;

use crate::{
    model::{Run, Sighting, ledger::MemoryLedger},
    store::{Batch, LogFile, Result, Store},
    sys::clock,
};

/// Of many small logs, one transaction takes this many runs.
const MANY: usize = 500;
const LOADED_AT_ONCE: usize = 32;

pub struct Found<'a> {
    store: Option<&'a Store>,
    unstored: Batch,
    handles: BTreeSet<i64>,
    in_memory: MemoryLedger,
    /// Each file's name as it was given.
    names: FxHashMap<i64, String>,
}

impl<'a> Found<'a> {
    pub fn new(store: Option<&'a Store>) -> Self {
        Self {
            store,
            unstored: Batch::default(),
            handles: BTreeSet::new(),
            in_memory: MemoryLedger::default(),
            names: FxHashMap::default(),
        }
    }

    pub fn is_storing(&self) -> bool {
        self.store.is_some()
    }

    /// Opening one of its files would drop this process's locks on it.
    pub fn is_database(&self, path: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        self.store
            .iter()
            .flat_map(|store| store.files())
            .any(|own| identity(&own).is_some_and(|own| Some(own) == identity(path)))
    }

    pub fn add_file(&mut self, file: LogFile, name: &Path) {
        self.names.insert(file.id, name.to_string_lossy().into_owned());
        self.unstored.scanned.push(file);
    }

    pub fn add(&mut self, sightings: Vec<Sighting>) {
        match self.store {
            Some(_) => self.unstored.sightings.extend(sightings),
            None => sightings.into_iter().for_each(|sighting| self.in_memory.record(sighting)),
        }
    }

    pub fn store(&mut self) -> Result<()> {
        if let Some(store) = self.store {
            self.handles.extend(store.commit(&std::mem::take(&mut self.unstored), clock::now())?.written);
        }
        Ok(())
    }

    pub fn store_if_many(&mut self) -> Result<()> {
        if self.unstored.sightings.len() >= MANY { self.store() } else { Ok(()) }
    }

    /// As these logs alone show them.
    pub fn into_runs(self) -> impl Iterator<Item = Result<Run>> + 'a {
        let Self { store, handles, in_memory, names, .. } = self;
        let groups = Vec::from_iter(Vec::from_iter(handles).chunks(LOADED_AT_ONCE).map(<[i64]>::to_vec));
        let stored =
            groups.into_iter().filter_map(move |group| Some(store?.sightings(&group))).flat_map(
                |loaded| match loaded {
                    Ok(runs) => runs.into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(error)],
                },
            );
        in_memory.into_entries().map(|entry| Ok(entry.sightings)).chain(stored).filter_map(move |sightings| {
            let run = |mut sightings: Vec<Sighting>| {
                sightings.retain(|it| names.contains_key(&it.origin.file));
                (!sightings.is_empty())
                    .then(|| Run::new(sightings, &[], |file| names.get(&file).cloned().unwrap_or_default(), None))
            };
            sightings.map(run).transpose()
        })
    }
}
