//! What one source says about one run. This is the stored form of the log's word.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{ApplicationId, Author, Engine, Millis, State, Table, Traits, View, mask, mask_error};

/// The most SQL or diagnostics kept for a run, in bytes.
pub const TEXT_LIMIT: usize = 64 * 1024;
const ERROR_LIMIT: usize = 4 * 1024;
const NAME_LIMIT: usize = 1024;
const STAGE_LIMIT: usize = 256;
const LINK_LIMIT: usize = 1024;
const HISTORY_LIMIT: usize = 32;
pub const CUT_MARK: &str = " [cut]";

/// A line of a file. The file is a number because rotation changes its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Position {
    pub file: i64,
    pub line: u64,
}

/// Stored as a list, since the field names would take more room than the values.
impl Serialize for Position {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (self.file, self.line).serialize(out)
    }
}

/// Who, besides the log, can say how a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeSource {
    /// Nobody: a Hive query, DataX, or a job in a session.
    #[default]
    None,
    /// The run is its application, so YARN's outcome is the run's.
    Yarn,
    /// Spark in client mode: YARN's failure counts, but it reports success whatever the driver did.
    YarnUnlessSuccess,
}

/// How the log says a run ended. `Unknown` means that it ended without saying how.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Millis>,
    pub position: Position,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headline: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The last error before the failure, for when that only says that something failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<String>,
}

/// What the end of a run's launch means for it. The log's own word is kept apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchEnd {
    pub state: State,
    pub at: Option<Millis>,
    pub position: Position,
    #[serde(default, skip_serializing_if = "Failure::is_empty")]
    pub failure: Failure,
    /// The client reported an error, whatever its server made of the query.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_clients_own: bool,
}

impl Failure {
    pub fn is_empty(&self) -> bool {
        self.headline.is_none() && self.cause.is_none() && self.earlier.is_none()
    }

    pub fn make_safe(&mut self) {
        for text in [&mut self.headline, &mut self.cause, &mut self.earlier] {
            make_safe(text, mask_error, ERROR_LIMIT);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Stage {
    pub name: String,
    pub progress: Option<f64>,
    pub span: Option<Moving>,
}

/// When a stage began to move and when it last did, in seconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Moving {
    pub from: u32,
    pub to: u32,
}

/// Stored as a list too.
impl Serialize for Stage {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (&self.name, self.progress, self.span.map(|span| (span.from, span.to))).serialize(out)
    }
}

/// A run's use of an application.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub id: ApplicationId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
}

/// A moment of a run's history.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Point {
    pub at: Millis,
    pub progress: Option<f64>,
    #[serde(default)]
    pub records: Option<u64>,
}

/// Stored as a list too.
impl Serialize for Point {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.records {
            Some(records) => (self.at, self.progress, records).serialize(out),
            None => (self.at, self.progress).serialize(out),
        }
    }
}

/// What scanning a run's SQL showed. It stands for as long as the text has this hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Statement {
    pub hash: u64,
    /// Without literals and dates.
    pub shape: u64,
    /// It names a table without its database, so the session's counts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_database: bool,
    /// `USE`, `SHOW` and the like.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_housekeeping: bool,
    /// Where a database keeps the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<i64>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sighting {
    /// Sightings with one key are one run. Empty until the text proves that there is a run.
    pub key: String,
    /// The key it was first stored under, if the log named the run only later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_key: Option<String>,
    pub engine: Engine,
    #[serde(skip_serializing_if = "is_default")]
    pub traits: Traits,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its first line, which also tells it from the run's other sightings.
    pub origin: Position,
    #[serde(skip_serializing_if = "Author::is_operator")]
    pub author: Author,
    #[serde(rename = "witness", skip_serializing_if = "is_default")]
    pub outcome_source: OutcomeSource,
    /// It started a Flink cluster that no line has proved to be its alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub maybe_session: bool,
    /// It is the launch of a Flink session.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_session: bool,
    /// The scheduler's or the path's name for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// That name is from the engine's own log file, and gives way to a launch's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_named_by_file: bool,
    /// The engine's name for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<Statement>,
    /// How many runs of its engine its launch had started before it.
    #[serde(skip_serializing_if = "is_default")]
    pub step: u32,
    /// The database that its session had chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "super::table::stored")]
    pub reads: Vec<Table>,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "super::table::stored")]
    pub writes: Vec<Table>,
    /// A view that other sessions can use once this run has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defines: Option<Box<View>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// A page about a run that has no application, from a user's rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Millis>,
    /// A rough start for when its first line has no time: from its ID, or the first time seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_about: Option<Millis>,
    /// What must be added to its times to give this host's, if its log turned out to be in another zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone_error: Option<Millis>,
    /// When its last line was written, on this host's clock: a log's own zone may be wrong.
    pub heard_at: Millis,
    /// When its progress last moved, on the same clock.
    pub advanced_at: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<LaunchEnd>,
    /// A launch's success, which is shown only if it recovers a failure.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_quiet: bool,
    #[serde(skip_serializing_if = "Failure::is_empty")]
    pub failure: Failure,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Stage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Point>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<Cow<'static, str>, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
}

impl Sighting {
    pub fn state(&self) -> State {
        self.outcome.map_or(State::Running, |outcome| outcome.state)
    }

    /// The launch's word, where that is the one that counts.
    pub fn launch_ending(&self) -> Option<&LaunchEnd> {
        self.launch.as_ref().filter(|end| match self.state() {
            State::Running => true,
            State::Unknown => end.state.is_outcome(),
            // Only two sources come to this: the server went on, and the launch never had its result.
            State::Succeeded => end.is_clients_own,
            State::Failed | State::Killed => false,
        })
    }

    /// How it ended, by the log's word or else the launch's.
    pub fn ending(&self) -> Option<Outcome> {
        let by_launch =
            self.launch_ending().map(|&LaunchEnd { state, at, position, .. }| Outcome { state, at, position });
        by_launch.or(self.outcome)
    }

    pub fn own_applications(&self) -> impl Iterator<Item = ApplicationId> {
        self.links.iter().filter(|link| !link.shared).map(|link| link.id)
    }

    pub fn has_link(&self, id: ApplicationId) -> bool {
        self.links.iter().any(|link| link.id == id)
    }

    /// Adds an application, or updates its URL. The first word on sharing stands.
    pub fn link(&mut self, id: ApplicationId, shared: bool, url: Option<&str>) {
        if !self.has_link(id) && self.links.len() < LINK_LIMIT {
            self.links.push(Link { id, url: None, shared });
        }
        if let (Some(link), Some(url)) = (self.links.iter_mut().rfind(|link| link.id == id), url) {
            let scheme = if url.contains("://") { "" } else { "http://" };
            link.url = Some([scheme, url].concat());
        }
    }

    /// Returns whether anything changed. Past the limit the oldest stage makes room.
    pub fn set_stage(&mut self, name: &str, progress: Option<f64>, at: Option<Millis>) -> bool {
        let span = at.and_then(|at| u32::try_from(at / 1000).ok()).map(|at| Moving { from: at, to: at });
        if let Some(stage) = self.stages.iter_mut().rfind(|stage| stage.name == name) {
            let moved = std::mem::replace(&mut stage.progress, progress) != progress;
            if progress <= Some(0.0) {
                stage.span = span;
            } else if moved && let Some(now) = span {
                stage.span = Some(Moving { from: stage.span.unwrap_or(now).from, ..now });
            }
            return moved;
        }
        if self.stages.len() == STAGE_LIMIT {
            self.stages.remove(0);
        }
        self.stages.push(Stage { name: name.to_owned(), progress, span });
        true
    }

    /// Adds to the history. A full one loses the point closest in time to its neighbours,
    /// so the points stay spread over the whole run.
    pub fn remember(&mut self, point: Point) {
        self.history.push(point);
        if self.history.len() > HISTORY_LIMIT {
            let span = |&at: &usize| self.history[at + 1].at - self.history[at - 1].at;
            let crowded = (1..HISTORY_LIMIT).min_by_key(span).unwrap_or(1);
            self.history.remove(crowded);
        }
    }

    /// Masks and bounds every text. The SQL is masked where it is scanned.
    pub fn make_safe(&mut self) {
        let names = [&mut self.id, &mut self.task, &mut self.name, &mut self.user, &mut self.url, &mut self.database];
        let urls = self.links.iter_mut().map(|link| &mut link.url);
        names.into_iter().chain(urls).for_each(|text| make_safe(text, mask, NAME_LIMIT));
        self.failure.make_safe();
        self.launch.iter_mut().for_each(|end| end.failure.make_safe());
        for table in self.reads.iter_mut().chain(&mut self.writes) {
            for text in std::iter::once(&mut table.name).chain(&mut table.system).chain(&mut table.partitions) {
                if let Cow::Owned(masked) = mask(text) {
                    *text = masked;
                }
                cut(text, NAME_LIMIT);
            }
        }
    }
}

pub fn make_error_safe(text: &mut String) {
    *text = mask_error(text).into_owned();
    cut(text, ERROR_LIMIT);
}

pub fn make_safe(text: &mut Option<String>, mask: fn(&str) -> Cow<'_, str>, limit: usize) {
    let Some(text) = text else { return };
    // The mark of an earlier cut is no part of a value that the cut left open.
    // A text that was over the limit may lack lines, so it is marked even if masking shortens it.
    let was_cut = is_cut(text) || text.len() > limit;
    if let Cow::Owned(masked) = mask(text.strip_suffix(CUT_MARK).unwrap_or(text)) {
        *text = masked + if was_cut { CUT_MARK } else { "" };
    }
    cut(text, limit);
}

/// The start of the character that the byte `at` is in, or else the text's end.
pub fn boundary(text: &str, at: usize) -> usize {
    (0..=at.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0)
}

pub fn is_cut(text: &str) -> bool {
    text.ends_with(CUT_MARK)
}

/// Shortens a text to about `limit` bytes and says so at its end.
pub fn cut(text: &mut String, limit: usize) {
    if text.len() > limit {
        text.truncate(boundary(text, limit));
        text.push_str(CUT_MARK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_keeps_both_ends_and_stays_spread() {
        let mut sighting = Sighting::default();
        (0..10_000).for_each(|at| sighting.remember(Point { at, progress: None, records: None }));
        let times: Vec<_> = sighting.history.iter().map(|point| point.at).collect();
        assert_eq!((times.len(), times[0], times[31]), (HISTORY_LIMIT, 0, 9_999));
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] < 1_000), "{times:?}");
    }

    #[test]
    fn cutting_says_so_and_is_repeatable() {
        let mut text = "订单".repeat(10);
        cut(&mut text, 10);
        assert_eq!(text, "订单订 [cut]");
        let mut ascii = "x".repeat(20);
        cut(&mut ascii, 10);
        cut(&mut ascii, 10);
        assert_eq!(ascii, "xxxxxxxxxx [cut]");
    }
}
