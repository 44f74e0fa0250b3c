//! What this host's database and the fleet's have in common. They share their tables' shape, and so most queries.

use std::collections::BTreeMap;

use rusqlite::types::{FromSql, Value};

use super::{Error, Result};
use crate::model::{ApplicationId, Handle, Health, Millis, Run, RunId};

pub trait Database {
    /// For a message.
    fn name(&self) -> String;

    /// Whether several hosts may each have a row for one run.
    fn is_fleet(&self) -> bool;

    /// Tables are written `jobtail.run`, and values `$1`.
    fn rows(&self, select: &str, values: &[Value]) -> Result<Vec<Row>>;

    /// In the order given, each once. Those that are gone are left out.
    fn runs(&self, ids: &[RunId], now: Millis) -> Result<Vec<Run>>;

    fn run(&self, id: &RunId, now: Millis) -> Result<Option<Run>> {
        Ok(self.runs(std::slice::from_ref(id), now)?.pop())
    }

    /// Whether it is a handle here, even of a run since removed, and so never an engine's ID.
    fn is_handle(&self, id: &RunId) -> Result<bool>;

    /// The runs that submitted it, and the latest that used it.
    fn runs_of_application(&self, id: ApplicationId, limit: u32) -> Result<Vec<RunId>>;

    /// Keeps to the runs with this text, in any case.
    fn require_text(&self, conditions: &mut Conditions, text: &str) -> Result<()>;

    /// A subquery over `run` that has one row for each run.
    fn each_run_once(&self, columns: &str, conditions: &str) -> String;

    /// The same, with what sums need, and with its part of its sessions in each run's `memory` and `vcores`.
    fn each_run_with_cost(&self, conditions: &str) -> String;

    /// One for each host.
    fn health(&self, since: Millis) -> Result<Vec<Health>>;
}

/// Its columns are taken from left to right.
pub struct Row(std::vec::IntoIter<Value>);

impl From<Vec<Value>> for Row {
    fn from(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }
}

impl Row {
    pub fn take<T: FromSql>(&mut self) -> Result<T> {
        T::column_result((&self.0.next().unwrap_or(Value::Null)).into())
            .map_err(|error| Error::Value(error.to_string()))
    }

    pub fn figure(&mut self) -> Result<Option<u64>> {
        Ok(self.take::<Option<i64>>()?.and_then(|figure| figure.try_into().ok()))
    }

    pub fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(&mut self) -> Result<T> {
        self.take::<String>()?.parse().map_err(|error: T::Err| Error::Value(error.to_string()))
    }

    /// From a host and a number.
    pub fn handle<const LETTER: char>(&mut self) -> Result<Handle<LETTER>> {
        Ok(Handle { host: self.take()?, number: self.take()? })
    }
}

/// A `WHERE` clause that is put together from parts.
#[derive(Clone)]
pub struct Conditions {
    pub text: String,
    pub values: Vec<Value>,
}

impl Default for Conditions {
    fn default() -> Self {
        Self { text: "true".to_owned(), values: Vec::new() }
    }
}

impl Conditions {
    /// Gives the value's placeholder.
    pub fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }

    pub fn and(&mut self, condition: &str) {
        self.text.extend([" AND ", condition]);
    }

    /// `comparison` is such as `engine =`. Without a value there is no condition.
    pub fn compare(&mut self, comparison: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            let place = self.bind(value);
            self.and(&format!("{comparison} {place}"));
        }
    }

    /// `column` holds the handle's number.
    pub fn one_of<const LETTER: char>(&mut self, column: &str, handles: &[Handle<LETTER>]) {
        let mut by_host = BTreeMap::<&str, Vec<String>>::new();
        handles.iter().for_each(|it| by_host.entry(&it.host).or_default().push(it.number.to_string()));
        let by_host = Vec::from_iter(by_host.into_iter().map(|(host, numbers)| (self.bind(host.to_owned()), numbers)));
        self.and(&match &by_host[..] {
            [] => "false".to_owned(),
            [(host, numbers)] => format!("{column} IN ({}) AND host = {host}", numbers.join(",")),
            // PostgreSQL takes seconds to plan one list for each of many hosts.
            several => {
                let pairs =
                    several.iter().flat_map(|(host, numbers)| numbers.iter().map(move |it| format!("({host},{it})")));
                format!("(host, {column}) IN (VALUES {})", Vec::from_iter(pairs).join(","))
            }
        });
    }
}

impl dyn Database + '_ {
    pub(super) fn read<T>(
        &self,
        select: &str,
        values: &[Value],
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows(select, values)?.iter_mut().map(read).collect()
    }
}
