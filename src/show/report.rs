//! A report as one sheet, whichever format it is shown in.

use super::{clock_time, count, one_line, seconds};
use crate::{
    query::{Line, Report},
    store::Grouping,
};

const COLUMNS: usize = 8;

pub struct ReportSheet {
    pub title: String,
    pub notes: Vec<String>,
    /// The heading comes first, then the total. The last cell is the name.
    pub rows: Vec<[String; COLUMNS]>,
    pub left_out: usize,
}

pub fn gigabyte_hours(memory_seconds: u64) -> String {
    if memory_seconds == 0 { "-".to_owned() } else { format!("{:.1}", memory_seconds as f64 / 1024.0 / 3600.0) }
}

fn cells(Line { totals, before, .. }: &Line, name: String) -> [String; COLUMNS] {
    let (runs, bad) =
        ([totals, before].map(|it| count(it.runs)), [totals, before].map(|it| count(it.failed + it.killed)));
    let ([runs, runs_before], [bad, bad_before]) = (runs, bad);
    [
        runs,
        runs_before,
        bad,
        bad_before,
        if totals.succeeded == 0 { "-".to_owned() } else { seconds(totals.seconds) },
        gigabyte_hours(totals.memory_seconds),
        gigabyte_hours(before.memory_seconds),
        name,
    ]
}

impl ReportSheet {
    pub fn of(report: &Report, limit: usize) -> Self {
        let by = match report.by {
            Grouping::Job => "job",
            Grouping::User => "user",
            Grouping::Queue => "queue",
            Grouping::Table => "table",
        };
        let [since, until] = [report.since, report.until].map(|time| clock_time(time.unwrap_or(0), "%Y-%m-%d %H:%M"));
        let kinds: std::collections::BTreeSet<_> =
            report.findings.keys().chain(report.findings_before.keys()).collect();
        let finding = |kind| {
            let [now, before] =
                [&report.findings, &report.findings_before].map(|counts| counts.get(kind).copied().unwrap_or(0));
            format!("{now} {kind} ({before})")
        };
        let findings: Vec<String> = kinds.into_iter().map(finding).collect();
        let findings = match findings.is_empty() {
            true => "No findings".to_owned(),
            false => format!("Findings, with the period before: {}", findings.join(", ")),
        };
        let warnings =
            report.freshness.warning_lines().into_iter().map(|warning| one_line(&format!("Warning: {warning}")));
        let heading = ["runs", "before", "failed", "before", "time", "GB-hours", "before", by].map(str::to_owned);
        let row = |line: &Line| {
            let handle = line.handle.as_ref().map(|handle| format!("{handle} ")).unwrap_or_default();
            cells(line, one_line(&(handle + line.name.as_deref().unwrap_or("(none)"))))
        };
        Self {
            title: format!("{since} to {until}, by {by}"),
            notes: [findings].into_iter().chain(warnings).collect(),
            rows: [heading, cells(&report.total, "(all)".to_owned())]
                .into_iter()
                .chain(report.rows.iter().take(limit).map(row))
                .collect(),
            left_out: report.rows.len().saturating_sub(limit),
        }
    }
}
