//! Flink: clients that write to one log at once.
//!
//! A client names its cluster, and later its job on a line that names no cluster. If another cluster is
//! named in between, the jobs that follow may be on either, and are linked to neither.

use serde::{Deserialize, Serialize};

use crate::model::{ApplicationId, MINUTE, Millis};

/// A client that has found its cluster sends its job within this time.
const PATIENCE: Millis = 2 * MINUTE;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rivals {
    /// The cluster whose job is still to come.
    awaited: Option<ApplicationId>,
    named_at: Millis,
    /// How many job IDs cannot be placed.
    doubtful_jobs: u8,
}

impl Rivals {
    pub fn see(&mut self, cluster: ApplicationId, now: Millis, expects_job: bool) {
        if !self.is_recent(now) {
            *self = Self::default();
        }
        if self.awaited.is_some_and(|awaited| awaited != cluster) {
            self.doubtful_jobs = 2;
        }
        (self.awaited, self.named_at) = (Some(cluster).filter(|_| expects_job), now);
    }

    pub fn expect_none(&mut self) {
        self.awaited = None;
    }

    /// Whether a new job's cluster is in doubt. An old client names its job only at the end.
    pub fn take_job(&mut self, now: Millis, may_be_late: bool) -> bool {
        let is_doubtful = self.doubtful_jobs > 0 && (may_be_late || self.is_recent(now));
        (self.awaited, self.doubtful_jobs) = (None, self.doubtful_jobs.saturating_sub(1));
        is_doubtful
    }

    pub fn is_waiting(&self, now: Millis) -> bool {
        self.awaited.is_some() && self.is_recent(now)
    }

    pub fn has_doubts(&self) -> bool {
        self.doubtful_jobs > 0
    }

    pub fn is_recent(&self, now: Millis) -> bool {
        (now - self.named_at).abs() <= PATIENCE
    }
}
