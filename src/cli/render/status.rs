//! What needs attention, and how far the answer can be trusted.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};

use super::{BOLD, DIM, clock_time, count, date_time, fit, mute, one_line, pad, paint, short_time};
use crate::{
    model::{Millis, State, finding::FindingKind},
    query::{FindingView, Freshness, Status},
};

const WARNING: Style = AnsiColor::Yellow.on_default();

pub fn colour_of_finding(kind: FindingKind) -> Style {
    match kind {
        _ if kind <= FindingKind::Restarting => AnsiColor::Red.on_default().bold(),
        _ if kind.needs_attention() => WARNING,
        _ => DIM,
    }
}

/// The answer's age, and a line for each warning.
pub fn freshness(freshness: &Freshness) -> Vec<String> {
    let age = freshness.as_of.map(|time| paint(DIM, format_args!("as of {}", date_time(time))));
    age.into_iter()
        .chain(freshness.warning_lines().into_iter().map(|it| paint(WARNING, format_args!("! {}", one_line(&it)))))
        .collect()
}

/// The runs by state, and the findings by kind.
pub fn summary(status: &Status) -> [String; 2] {
    let states = State::ALL.into_iter().filter(|&state| status.count(state) > 0);
    let states: Vec<_> = states.map(|state| format!("{} {state}", count(status.count(state)))).collect();
    let since = clock_time(status.since.unwrap_or(0), "%m-%d %H:%M");
    let mut kinds = BTreeMap::<FindingKind, u64>::new();
    status.findings.iter().for_each(|finding| *kinds.entry(finding.kind).or_default() += 1);
    let mut kinds: Vec<_> = kinds.iter().map(|(kind, number)| format!("{} {kind}", count(*number))).collect();
    let muted = status.findings.iter().filter(|finding| finding.muted).count();
    kinds.extend((muted > 0).then(|| format!("{muted} of them muted")));
    [
        format!("Since {since}: {}", if states.is_empty() { "no runs started".to_owned() } else { states.join(", ") }),
        if kinds.is_empty() { "No findings".to_owned() } else { format!("Findings: {}", kinds.join(", ")) },
    ]
}

/// A run, a job or a host, with its findings.
struct Entry<'a> {
    handle: String,
    at: Option<Millis>,
    title: String,
    findings: Vec<&'a FindingView>,
    /// The rest of the incident that it is the first cause of.
    others: Vec<&'a FindingView>,
}

/// Worst first.
fn entries(status: &Status, is_whole: bool) -> Vec<Entry<'_>> {
    let runs: HashMap<_, _> = status.runs.iter().map(|run| (run.handle(), run)).collect();
    let (mut entries, mut places) = (Vec::<Entry<'_>>::new(), HashMap::new());
    let shown = status.incidents.iter().flat_map(|incident| {
        let (shown, others) = incident.places.split_at(if is_whole { incident.count } else { 1 });
        shown.iter().map(move |&at| (&status.findings[at], others))
    });
    for (finding, others) in shown {
        let (run, job) = (runs.get(&finding.run.as_ref()), finding.job.as_ref());
        let place = *places.entry(run.map_or(finding.id.clone(), |run| run.label())).or_insert(entries.len());
        if place == entries.len() {
            let (handle, at, title) = match (run, job) {
                (Some(run), _) => {
                    (run.label(), run.started_at, format!("{} {}", run.engine, one_line(run.short_title())))
                }
                (None, Some(job)) => {
                    (job.handle.clone().unwrap_or_default().to_string(), finding.opened_at, job.name.clone())
                }
                (None, None) => {
                    (finding.host.clone().unwrap_or_default(), finding.opened_at, finding.tables.join(", "))
                }
            };
            entries.push(Entry { handle, at, title, findings: Vec::new(), others: Vec::new() });
        }
        entries[place].findings.push(finding);
        entries[place].others.extend(others.iter().map(|&at| &status.findings[at]));
    }
    entries
}

pub fn status(out: &mut impl Write, status: &Status, limit: usize, width: usize) -> io::Result<()> {
    let [states, kinds] = summary(status);
    writeln!(out, "{states}")?;
    let mut line = String::new();
    for item in kinds.split_inclusive(", ") {
        if line.len() + item.len() > width {
            writeln!(out, "{}", paint(BOLD, std::mem::take(&mut line).trim_end()))?;
        }
        line.push_str(item);
    }
    writeln!(out, "{}", paint(BOLD, line))?;
    let entries = entries(status, limit == usize::MAX);
    // A hundred failures must not push the one stalled run off the screen.
    let mut places = BTreeMap::<FindingKind, usize>::new();
    let mut place = |entry: &Entry<'_>| {
        if entry.findings[0].muted {
            entries.len()
        } else {
            *places.entry(entry.findings[0].kind).and_modify(|place| *place += 1).or_default()
        }
    };
    let mut shown: Vec<(usize, usize)> = entries.iter().enumerate().map(|(at, entry)| (place(entry), at)).collect();
    shown.sort_unstable();
    shown.truncate(limit);
    shown.sort_by_key(|&(_, at)| at);

    let handles = shown.iter().map(|&(_, at)| entries[at].handle.len()).max().unwrap_or(0);
    for (row, entry) in shown.iter().map(|&(_, at)| &entries[at]).enumerate() {
        let kind = |kind: FindingKind| {
            paint(if entry.findings[0].muted { DIM } else { colour_of_finding(kind) }, pad(&kind.to_string(), 13))
        };
        let about = format!(
            "{} {} {}",
            pad(&one_line(&entry.handle), handles),
            pad(&short_time(entry.at), 11),
            one_line(&entry.title)
        );
        writeln!(
            out,
            "{}{} {}",
            if row == 0 { "\n" } else { "" },
            kind(entry.findings[0].kind),
            fit(&about, width - 14)
        )?;
        for (at, finding) in entry.findings.iter().enumerate() {
            let (own, upstream) =
                finding.evidence.split_once("; upstream, ").filter(|_| finding.upstream.is_some()).unzip();
            let label = if at == 0 { pad("", 13) } else { kind(finding.kind) };
            writeln!(out, "{label} {}", paint(DIM, fit(&one_line(own.unwrap_or(&finding.evidence)), width - 14)))?;
            let notes = [
                upstream.map(|cause| format!("upstream, {cause}")),
                finding.remedy.as_ref().map(|remedy| format!("→ {remedy}")),
                finding.mute.as_ref().map(mute),
            ];
            notes
                .iter()
                .flatten()
                .try_for_each(|note| writeln!(out, "{:13} {}", "", fit(&one_line(note), width - 14)))?;
        }
        if !entry.others.is_empty() {
            let names: Vec<String> = entry.others.iter().take(40).map(|it| it.handle()).collect();
            let line = format!("and {} more with this cause or downstream: {}", entry.others.len(), names.join(" "));
            writeln!(out, "{:13} {}", "", paint(BOLD, fit(&one_line(&line), width - 14)))?;
        }
    }
    if entries.len() > shown.len() {
        writeln!(out, "… and {} more: --all", entries.len() - shown.len())?;
    }
    writeln!(out, "\n{}", freshness(&status.freshness).join("\n"))
}
