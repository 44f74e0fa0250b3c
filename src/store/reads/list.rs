//! Listing and counting runs.

use std::collections::{BTreeMap, HashSet, VecDeque};

use crate::{
    model::{JobId, Millis, Run, RunId, State},
    store::{
        Database, Result,
        database::{Conditions, Row},
    },
};

/// Runs are found and loaded in short transactions, so a slow pipe never holds up the writer's log.
const FOUND_AT_ONCE: usize = 256;
const LOADED_AT_ONCE: usize = 24;

/// By engine and state.
pub type Counts = BTreeMap<String, BTreeMap<String, u64>>;

#[derive(Clone, Default, PartialEq)]
pub struct Filter {
    pub state: Option<State>,
    pub engine: Option<String>,
    pub user: Option<String>,
    pub queue: Option<String>,
    /// Both are about a run's start.
    pub since: Option<Millis>,
    pub until: Option<Millis>,
    pub text: Option<String>,
    pub jobs: Option<Vec<JobId>>,
    /// In lower case.
    pub table: Option<String>,
    pub hides_housekeeping: bool,
}

impl Filter {
    /// For a run whose row has passed. Other hosts may know more than that row, and not each run of a job has all its tables.
    fn holds_for(&self, run: &Run) -> bool {
        let has_table =
            |name: &String| run.reads.iter().chain(&run.writes).any(|table| table.name.to_lowercase() == *name);
        self.state.is_none_or(|state| state == run.state) && self.table.as_ref().is_none_or(has_table)
    }
}

/// A run's state at a time, even if no daemon has been there to store its silence.
pub fn state_at(now: &str) -> String {
    format!("CASE WHEN state = 'running' AND silent_ms <= {now} THEN 'unknown' ELSE state END")
}

impl dyn Database + '_ {
    pub(super) fn conditions(&self, filter: &Filter, now: Millis) -> Result<Conditions> {
        let mut conditions = Conditions::default();
        match filter.state {
            Some(state) if !state.is_outcome() => {
                let column = state_at(&conditions.bind(now));
                conditions.compare(&format!("{column} ="), Some(state.to_string()));
            }
            state => conditions.compare("state =", state.map(|state| state.to_string())),
        }
        if filter.state == Some(State::Running) {
            // Few are, and they have an index of their own.
            conditions.and(if self.is_fleet() {
                "is_live"
            } else {
                "handle IN (SELECT handle FROM run WHERE is_live)"
            });
        }
        conditions.compare("engine =", filter.engine.clone());
        conditions.compare("user_name =", filter.user.clone());
        conditions.compare("queue =", filter.queue.clone());
        conditions.compare("start_ms >=", filter.since);
        conditions.compare("start_ms <", filter.until);
        if filter.hides_housekeeping {
            conditions.and("NOT is_housekeeping");
        }
        filter.jobs.iter().for_each(|jobs| conditions.one_of("job", jobs));
        if let Some(table) = &filter.table {
            let name = conditions.bind(table.clone());
            let job = if self.is_fleet() { "host, job" } else { "job" };
            conditions.and(&format!("({job}) IN (SELECT {job} FROM jobtail.job_table WHERE lower_name = {name})"));
        }
        filter.text.iter().try_for_each(|text| self.require_text(&mut conditions, text))?;
        Ok(conditions)
    }

    /// The matching runs after the first `skip`, latest first. They are read as the iterator is advanced.
    pub fn list<'a>(
        &'a self,
        filter: &'a Filter,
        skip: usize,
        now: Millis,
    ) -> Result<impl Iterator<Item = Result<Run>> + 'a> {
        let mut listing = Listing {
            database: self,
            filter,
            now,
            conditions: self.conditions(filter, now)?,
            to_skip: skip,
            last: None,
            has_more: true,
            found: VecDeque::new(),
            loaded: VecDeque::new(),
            seen: HashSet::new(),
        };
        Ok(std::iter::from_fn(move || listing.next().transpose()))
    }

    /// Those of the runs that pass the filter.
    pub fn passing(&self, mut runs: Vec<Run>, filter: &Filter, now: Millis) -> Result<Vec<Run>> {
        if *filter != Filter::default() {
            let mut conditions = self.conditions(filter, now)?;
            conditions.one_of("handle", &Vec::from_iter(runs.iter().flat_map(|run| run.handles.clone())));
            let select = format!("SELECT host, handle FROM jobtail.run WHERE {}", conditions.text);
            let rows: HashSet<RunId> = self.read(&select, &conditions.values, Row::handle)?.into_iter().collect();
            runs.retain(|run| run.handles.iter().any(|id| rows.contains(id)) && filter.holds_for(run));
        }
        Ok(runs)
    }

    pub fn counts(&self, filter: &Filter, now: Millis) -> Result<Counts> {
        let mut conditions = self.conditions(filter, now)?;
        let columns = format!("engine, {} AS state", state_at(&conditions.bind(now)));
        let select = format!(
            "SELECT engine, state, count(*) FROM {} GROUP BY 1, 2",
            self.each_run_once(&columns, &conditions.text)
        );
        let mut counts = Counts::new();
        for mut row in self.rows(&select, &conditions.values)? {
            let states = counts.entry(row.take()?).or_default();
            states.insert(row.take()?, row.figure()?.unwrap_or(0));
        }
        Ok(counts)
    }
}

#[derive(Clone)]
struct Place {
    id: RunId,
    start: Millis,
}

struct Listing<'a> {
    database: &'a (dyn Database + 'a),
    filter: &'a Filter,
    now: Millis,
    conditions: Conditions,
    to_skip: usize,
    last: Option<Place>,
    has_more: bool,
    found: VecDeque<RunId>,
    loaded: VecDeque<Run>,
    seen: HashSet<RunId>,
}

impl Listing<'_> {
    fn next(&mut self) -> Result<Option<Run>> {
        loop {
            if let Some(run) = self.loaded.pop_front() {
                if self.is_wanted(&run) && self.to_skip.checked_sub(1).map(|left| self.to_skip = left).is_none() {
                    return Ok(Some(run));
                }
            } else if !self.found.is_empty() {
                let ids: Vec<RunId> = self.found.drain(..LOADED_AT_ONCE.min(self.found.len())).collect();
                self.loaded = self.database.runs(&ids, self.now)?.into();
            } else if self.has_more {
                self.find_more()?;
            } else {
                return Ok(None);
            }
        }
    }

    fn is_wanted(&mut self, run: &Run) -> bool {
        let is_new = run.handles.len() == 1 || run.handle().is_some_and(|id| self.seen.insert(id.clone()));
        is_new && self.filter.holds_for(run)
    }

    fn find_more(&mut self) -> Result<()> {
        let mut conditions = self.conditions.clone();
        // A few jobs' runs are sooner sorted than picked out of every host's.
        let order = match (self.database.is_fleet(), self.filter.jobs.is_some()) {
            (true, true) => "start_ms + 0 DESC, handle DESC, host DESC",
            (true, false) => "start_ms DESC, handle DESC, host DESC",
            (false, _) => "start_ms DESC, handle DESC",
        };
        if let Some(Place { id, start }) = self.last.clone() {
            let [start, number, host] = [conditions.bind(start), conditions.bind(id.number), conditions.bind(id.host)];
            conditions.and(&format!("start_ms <= {start} AND (start_ms, handle, host) < ({start}, {number}, {host})"));
        }
        let select = format!(
            "SELECT host, handle, start_ms FROM jobtail.run WHERE {} ORDER BY {order} LIMIT {FOUND_AT_ONCE}",
            conditions.text
        );
        let places = self
            .database
            .read(&select, &conditions.values, |row| Ok(Place { id: row.handle()?, start: row.take()? }))?;
        self.has_more = places.len() == FOUND_AT_ONCE;
        self.last = places.last().cloned();
        let are_all_wanted = !self.database.is_fleet() && self.filter.table.is_none();
        let skipped = if are_all_wanted { self.to_skip.min(places.len()) } else { 0 };
        self.to_skip -= skipped;
        self.found = places.into_iter().skip(skipped).map(|place| place.id).collect();
        Ok(())
    }
}
