//! Jobs that write to one log at once, as under cron.

use std::sync::LazyLock;

use fastrand::Rng;
use jiff::{
    SignedDuration,
    civil::{DateTime, datetime},
};
use regex::Regex;
use serde_json::{Value, json};

use crate::{
    formats::expand,
    properties::{essence, plain_logs, read},
    support::{assert_runs, case, fixture},
};

/// What one write holds: a line, with the trace or the block that a logger prints in one piece with it.
fn writes(text: &str) -> Vec<String> {
    let mut writes: Vec<String> = Vec::new();
    let mut is_in_message = false;
    for line in text.lines() {
        let is_logged =
            [" INFO ", " WARN ", " ERROR ", "INFO  : ", "ERROR : "].iter().any(|level| line.contains(level));
        let goes_on = line.starts_with(['\t', ' ']) || line.starts_with("Caused by") || line.is_empty();
        match writes.last_mut().filter(|_| !is_logged && (goes_on || is_in_message)) {
            Some(write) => write.extend([line, "\n"]),
            None => {
                is_in_message =
                    is_logged && (line.contains("ERROR") || line.contains("command(") || line.ends_with("- "));
                writes.push(format!("{line}\n"));
            }
        }
    }
    writes
}

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"20\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\d|\b\d\d/\d\d/\d\d \d\d:\d\d:\d\d|_20\d{12}_").unwrap()
});
const FORMATS: [&str; 4] = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%y/%m/%d %H:%M:%S", "_%Y%m%d%H%M%S_"];
const NIGHT: DateTime = datetime(2025, 6, 3, 2, 0, 0, 0);

fn time_of(text: &str) -> Option<(DateTime, &'static str)> {
    FORMATS.into_iter().find_map(|format| Some((DateTime::strptime(format, text).ok()?, format)))
}

/// The same log, begun so many seconds into the night.
fn moved(text: &str, delay: i64) -> String {
    let mut first = None;
    let shift = |found: &regex::Captures<'_>| match time_of(&found[0]) {
        Some((time, format)) => {
            let since = time.duration_since(*first.get_or_insert(time)) + SignedDuration::from_secs(delay);
            (NIGHT + since).strftime(format).to_string()
        }
        None => found[0].to_owned(),
    };
    TIME.replace_all(text, shift).into_owned()
}

/// In any order that their clocks allow, give or take a few seconds.
fn interleave(rng: &mut Rng, texts: [&str; 2]) -> String {
    let mut timed = Vec::new();
    for text in texts {
        let writes = writes(text);
        let stamp = |write: &String| {
            let found = TIME.find(write).filter(|found| found.start() < 60 && !write.contains("Completed "))?;
            Some(time_of(found.as_str())?.0.duration_since(NIGHT).as_secs_f64())
        };
        let stamps: Vec<_> = writes.iter().map(stamp).collect();
        let mut now = stamps.iter().flatten().next().map_or(0.0, |first| first - 5.0);
        for (index, write) in writes.into_iter().enumerate() {
            let next = stamps[index..].iter().flatten().next().map_or(now + 20.0, |next| next + 3.0);
            now = now.max(stamps[index].unwrap_or(now));
            now += (next - now).max(0.0) * rng.f64().powi(4);
            timed.push((now, write));
        }
    }
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    timed.into_iter().map(|(_, write)| write).collect()
}

fn applications(run: &Value) -> Vec<&Value> {
    run["applications"].as_array().unwrap().iter().map(|application| &application["id"]).collect()
}

/// The run that this one claims to be.
fn original<'a>(run: &Value, truth: &'a [Value]) -> Option<&'a Value> {
    let key = if run["engine"] == "datax" { "started_at" } else { "id" };
    let mut same =
        truth.iter().filter(|it| !run[key].is_null() && it[key] == run[key] && it["engine"] == run["engine"]);
    same.next().filter(|_| same.next().is_none())
}

#[test]
fn any_interleaving_of_two_cases_gives_no_run_a_wrong_outcome_or_application() {
    // A file cannot begin in the middle of one writer's job and at the start of the other's.
    let from_start =
        |(name, text): (String, String)| (name, text[text.find("DataX (DATAX-").unwrap_or(0)..].to_owned());
    // A server has a log of its own, and so has a person who presses Ctrl+C at the CLI's prompt.
    let is_unattended =
        |(name, text): &(String, String)| text.len() < 40_000 && !name.contains("hs2") && !name.contains("ctrl-c");
    let sql_client = std::fs::read_to_string(fixture("tables/flink-sql-cdc.log")).unwrap();
    let logs = plain_logs().into_iter().chain([("flink-sql-cdc".to_owned(), sql_client)]);
    let logs: Vec<_> = logs.map(from_start).filter(is_unattended).collect();
    let (mut wrong, mut checked) = (Vec::new(), 0);
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let a = rng.usize(..logs.len());
        // Mostly of one engine, since those are the hard ones.
        let is_fit = |&b: &usize| b != a && (seed % 4 == 0 || logs[a].0[..4] == logs[b].0[..4]);
        let Some(b) = rng.choice((0..logs.len()).filter(is_fit).collect::<Vec<_>>()) else { continue };
        let texts = [moved(&logs[a].1, 0), moved(&logs[b].1, *rng.choice(&[0, 4, 15, 70]).unwrap())];
        let truth = [read(texts[0].as_bytes()), read(texts[1].as_bytes())].concat();
        let mixed = interleave(&mut rng, [&texts[0], &texts[1]]);
        for run in read(mixed.as_bytes()) {
            let Some(own) = original(&run, &truth) else { continue };
            checked += 1;
            let is_wrong_outcome =
                run["state"] != own["state"] && run["state"] != "unknown" && run["state"] != "running";
            if is_wrong_outcome || applications(&run).iter().any(|id| !applications(own).contains(id)) {
                wrong.push(format!(
                    "seed {seed}, {} and {}: {} {} is {} in {:?}, not {} in {:?}",
                    logs[a].0,
                    logs[b].0,
                    run["id"],
                    run["started_at"],
                    run["state"],
                    applications(&run),
                    own["state"],
                    applications(own)
                ));
            }
        }
    }
    assert!(checked > 2000 && wrong.is_empty(), "{} of {checked} wrong:\n{}", wrong.len(), wrong.join("\n"));
}

fn at_once(log: &str) -> Vec<Value> {
    read(expand(log).lines().map(|line| format!("{}\n", line.trim_start())).collect::<String>().as_bytes())
}

#[test]
fn with_no_evidence_the_outcomes_are_unknown_and_say_why_and_the_failure_shows() {
    let runs = at_once(
        "Query ID = $Q1\nQuery ID = $Q2
         Starting Job = $J1, Tracking URL = http://rm/proxy/$A1/
         Starting Job = $J2, Tracking URL = http://rm/proxy/$A2/
         Ended Job = $J1 with errors\nFAILED: Execution Error, return code 2\nEnded Job = $J2\nOK",
    );
    let expected = json!([
        {"id": "$Q1", "state": "unknown", "applications": [], "error_contains": "Several jobs wrote to this log"},
        {"id": "$Q2", "state": "unknown", "applications": [], "error_contains": "Several jobs wrote to this log"},
        {"state": "failed", "applications": [{"id": "$A1"}]},
        {"state": "succeeded", "applications": [{"id": "$A2"}]},
    ]);
    assert_runs(&runs, &serde_json::from_str::<Vec<Value>>(&expand(&expected.to_string())).unwrap(), "a cron file");
}

#[test]
fn datax_jobs_are_told_apart_by_the_start_in_the_summary() {
    let runs = at_once(
        "2025-06-03 02:00:01.500 [main] INFO  JobContainer - DataX jobContainer starts job.
         2025-06-03 02:05:01.500 [main] INFO  JobContainer - DataX jobContainer starts job.
         2025-06-03 02:06:44.600 [job-0] INFO  JobContainer - 
         Job start at : 2025-06-03 02:00:01\nJob end at : 2025-06-03 02:06:44
         2025-06-03 02:09:00.100 [job-0] ERROR JobContainer - Exception when job run",
    );
    assert_eq!(json!(runs.iter().map(|run| &run["state"]).collect::<Vec<_>>()), json!(["succeeded", "failed"]));
}

#[test]
fn one_line_from_a_servers_thread_hides_no_other_engine() {
    let line = "2024-03-01T02:00:01,120  INFO [HiveServer2-Handler-Pool: Thread-4] thrift.ThriftCLIService: Opened\n";
    for name in [
        "datax-success-mysql-to-hdfs",
        "mapreduce-distcp-killed",
        "flink-per-job-attached-finished",
        "spark-cluster-killed",
    ] {
        let text = case(name);
        assert_eq!(essence(read(format!("{line}{text}").as_bytes())), essence(read(text.as_bytes())), "{name}");
    }
}

#[test]
fn a_failure_with_no_heading_shows_again_the_next_night() {
    let night = std::fs::read_to_string(fixture("captured/datax/embedded-five-in-turn.log")).unwrap();
    let both = moved(&night, 0) + &moved(&night, 86_400);
    assert_eq!(read(both.as_bytes()).iter().filter(|run| run["state"] == "failed").count(), 4);
}

#[test]
fn flink_cancel_neither_lends_its_cluster_to_a_job_nor_takes_one_away() {
    let logged =
        |text| format!("2024-03-01 02:00:01,120 INFO  org.apache.flink.yarn.YarnClusterDescriptor [] - {text}");
    let found = |id| logged(format!("Found Web Interface nm1:1 of application '{id}'."));
    let (old, new, deploy) = (found("$A1"), found("$A2"), logged("Submitting application master $A2".to_owned()));
    let job = "Job has been submitted with JobID $F2";
    for (lines, expected) in [
        (&["Cancelling job $F1.", &old, "Cancelled job $F1.", &deploy, &new, job][..], "$A2"),
        (&["Cancelling job $F1.", "Cancelled job $F1.", &new, job], "$A2"),
        (&["Cancelling job $F1.", &old, "Cancelled job $F1.", job], ""),
        (&["Cancelling job $F1.", &new, &old, job], ""),
        (&[&new, "Cancelling job $F1.", &old, "Cancelled job $F1.", job], ""),
    ] {
        let run = at_once(&lines.join("\n")).into_iter().find(|run| run["id"] == expand("$F2")).unwrap();
        assert_eq!(run["applications"][0]["id"].as_str().unwrap_or_default(), expand(expected), "{lines:?}");
    }
}
