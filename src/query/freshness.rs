//! How old an answer is, and what may be missing from it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{Health, Millis, Run, Warning, rfc3339};

/// When a whole fleet is cut off, its warnings must not push the answer off the screen.
const SHOWN_OF_A_KIND: usize = 5;

#[derive(Clone, Serialize)]
pub struct Freshness {
    #[serde(serialize_with = "rfc3339")]
    pub as_of: Option<Millis>,
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub hosts: Vec<Health>,
    #[serde(skip)]
    pub now: Millis,
}

impl Freshness {
    pub(super) fn of(hosts: Vec<Health>, since: Millis, now: Millis) -> Self {
        let warnings = hosts.iter().flat_map(|host| host.warnings(since, now)).collect();
        let as_of = hosts.iter().map(|host| host.as_of(now)).min().filter(|&time| time > 0);
        Self { as_of, warnings, hosts, now }
    }

    /// For people.
    pub fn warning_lines(&self) -> Vec<String> {
        let (mut counts, mut lines) = (BTreeMap::<&str, usize>::new(), Vec::new());
        for warning in &self.warnings {
            let count = counts.entry(warning.kind).or_default();
            *count += 1;
            lines.extend((*count <= SHOWN_OF_A_KIND).then(|| warning.to_string()));
        }
        for (kind, count) in counts.into_iter().filter(|(_, count)| *count > SHOWN_OF_A_KIND) {
            lines.push(format!("and {} more `{kind}` warnings, which `status --json` lists", count - SHOWN_OF_A_KIND));
        }
        lines
    }

    /// Empty for a host's own database.
    pub fn host(&self, name: &str) -> Option<&Health> {
        self.hosts.iter().find(|health| health.host.as_ref().map_or("", |host| &host.name) == name)
    }

    /// Up to when the logs that show the run have been read.
    pub fn of_run(&self, run: &Run) -> Millis {
        let hosts = run.handles.iter().filter_map(|id| self.host(&id.host));
        hosts.map(|host| host.as_of(self.now)).max().unwrap_or(self.now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_warnings_of_one_kind_are_counted_and_hide_no_other() {
        let warning = |kind, host| Warning { kind, host: Some(format!("h{host}")), evidence: kind.to_owned() };
        let warnings = (0..100).map(|host| warning("quiet-host", host)).chain([warning("gap", 7)]).collect();
        let lines = Freshness { as_of: None, warnings, hosts: Vec::new(), now: 0 }.warning_lines();
        assert_eq!(
            lines[4..],
            ["h4: quiet-host", "h7: gap", "and 95 more `quiet-host` warnings, which `status --json` lists"]
        );
    }
}
