//! Every question that people ask, with typed answers. This host's database and the fleet's answer alike.

mod application_view;
mod assess;
mod filter;
mod find;
mod finding_view;
mod found;
mod freshness;
mod incidents;
mod job_state;
mod jobs;
mod lineage;
mod live;
mod locate;
mod night;
mod replay;
mod report;
mod run_view;
mod stale;
mod standing;
mod status;

use std::{cell::RefCell, collections::HashMap, rc::Rc};

pub use application_view::{ApplicationView, FlinkJobView};
pub use assess::Depth;
pub use filter::{FilterFlags, time};
pub use find::{KnownApplication, application, run};
pub use finding_view::{FindingView, MuteView};
pub use found::{Answered, Asked, Found};
pub use freshness::Freshness;
pub use incidents::{Incident, Ties, incidents};
pub use job_state::{Condition, JobState};
pub use jobs::{Day, JobSummary, JobView, Trend};
pub use lineage::{Node, TableView};
pub use live::Live;
pub use locate::{Located, locate};
pub use night::{Lane, Night};
pub use replay::Replay;
pub use report::{Line, Report};
pub use run_view::RunView;
pub use status::Status;

use crate::{
    model::{ApplicationId, HOUR, Millis, Run, TableId},
    store::{self, Database, Job},
};

/// How far back "tonight" reaches.
pub const TONIGHT: Millis = 12 * HOUR;
/// A session may have served thousands of runs. So many of the latest are compared with their jobs' history.
pub const RUNS_IN_FULL: usize = 3;

/// What was asked for is not there, which is no error of the asking.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);

/// An application or a run, as a person names it.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Application(ApplicationId),
    /// A handle, or an engine's ID.
    Run(&'a str),
}

/// A database at one moment.
pub struct Query<'a> {
    pub database: &'a dyn Database,
    pub freshness: Freshness,
    pub now: Millis,
    /// Many runs read the same few tables.
    recurring_writers: RefCell<HashMap<TableId, Rc<[Job]>>>,
}

impl<'a> Query<'a> {
    pub fn new(database: &'a dyn Database, now: Millis) -> store::Result<Self> {
        Self::since(database, now - TONIGHT, now)
    }

    /// With the warnings that bear on the time since then.
    pub fn since(database: &'a dyn Database, since: Millis, now: Millis) -> store::Result<Self> {
        Ok(Self::as_of(database, Freshness::of(database.health(since)?, since, now)))
    }

    pub fn as_of(database: &'a dyn Database, freshness: Freshness) -> Self {
        Self { database, now: freshness.now, freshness, recurring_writers: RefCell::default() }
    }

    pub fn run(&self, name: &str) -> anyhow::Result<Run> {
        let mut run = run(self.database, name, self.now).map_err(|error| self.with_doubts(error))?;
        self.assess(&mut run, Depth::Full)?;
        Ok(run)
    }

    pub fn application(&self, id: ApplicationId) -> anyhow::Result<ApplicationView> {
        let missing = || self.not_found(format!("no log read into {} has started {id}", self.database.name()));
        let KnownApplication { application, mut runs } =
            application(self.database, id, self.now)?.ok_or_else(missing)?;
        runs.iter_mut().rev().take(RUNS_IN_FULL).try_for_each(|run| self.assess(run, Depth::Full))?;
        Ok(ApplicationView::new(application, runs))
    }

    /// That the daemon is down may be the very reason that nothing is found.
    pub fn not_found(&self, missing: String) -> anyhow::Error {
        NotFound(self.freshness.warnings.first().map_or(missing.clone(), |warning| format!("{missing} ({warning})")))
            .into()
    }

    fn with_doubts(&self, error: anyhow::Error) -> anyhow::Error {
        error.downcast().map_or_else(|other| other, |NotFound(missing)| self.not_found(missing))
    }
}
