//! What must hold for any log.

use std::{convert::Infallible, fs};

use bstr::ByteSlice;
use fastrand::Rng;
use jobtail::{
    config::ReadSettings,
    extract::Extractor,
    model::{Lines, Position, Run, Sighting, ledger::MemoryLedger},
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::{
    cases::{CAPTURED, logs},
    support::{case, decoded},
};

fn at(line: usize) -> Position {
    Position { file: 1, line: line as u64 }
}

pub fn view(sightings: Vec<Sighting>) -> Vec<Value> {
    let mut ledger = MemoryLedger::default();
    sightings.into_iter().for_each(|sighting| ledger.record(sighting));
    let mut runs: Vec<_> =
        ledger.into_entries().map(|entry| Run::new(entry.sightings, &[], |_| String::new(), None)).collect();
    runs.sort_by_key(|run| run.sources[0].line);
    runs.into_iter().map(|run| json!(jobtail::query::RunView::of(&Run { heard_at: None, ..run }))).collect()
}

pub fn sightings(text: &[u8], file: i64) -> Vec<Sighting> {
    let mut extractor = Extractor::new(ReadSettings::default(), "x.log");
    extractor.feed(&Lines { text, first: Position { file, line: 1 } });
    extractor.finish(Position { file, line: 0 });
    extractor.take_changes(0)
}

pub fn read(text: &[u8]) -> Vec<Value> {
    view(sightings(text, 1))
}

/// Saves and resumes before each line for which `stops` holds. Also gives every state that was saved.
pub fn read_with_stops(text: &[u8], mut stops: impl FnMut() -> bool) -> (Vec<Value>, String) {
    let mut extractor = Extractor::new(ReadSettings::default(), "x.log");
    let (mut stored, mut states): (Vec<Sighting>, _) = (Vec::new(), Vec::new());
    for (number, text) in text.lines_with_terminator().enumerate() {
        // The daemon waits for the next lines too.
        if stops() && !extractor.is_undecided() {
            stored.extend(extractor.take_changes(0));
            let saved = extractor.save();
            let load = |key: &str, origin| {
                Ok::<_, Infallible>(stored.iter().rfind(|it| it.key == key && it.origin == origin).cloned())
            };
            extractor =
                Extractor::resume(ReadSettings::default(), "x.log", &saved, load).unwrap().expect("its own state");
            states.extend(saved);
        }
        extractor.feed(&Lines { text, first: at(number + 1) });
    }
    extractor.finish(at(0));
    stored.extend(extractor.take_changes(0));
    states.extend(serde_json::to_vec(&stored).unwrap());
    (view(stored), decoded(&states))
}

#[test]
fn stopping_at_any_line_and_resuming_gives_the_same_runs_and_saves_no_secret() {
    for log in logs(&["cases", "field", "captured", "tables"])
        .into_iter()
        .filter(|log| log.metadata().unwrap().len() < 500_000)
    {
        let (text, mut rng) = (fs::read(&log).unwrap(), Rng::with_seed(1));
        let (every_line, states) = read_with_stops(&text, || true);
        assert_eq!(every_line, read(&text), "{log:?}");
        assert_eq!(read_with_stops(&text, || rng.u8(..20) == 0).0, every_line, "{log:?}");
        let case: Value = serde_json::from_slice(&fs::read(log.with_extension("json")).unwrap()).unwrap();
        for secret in case["secrets"].as_array().into_iter().flatten() {
            assert!(!states.contains(secret.as_str().unwrap()), "{log:?} saves {secret}");
        }
    }
}

/// Without what a wrapper adds: times, names, line numbers, and indentation that it may strip.
pub fn essence(mut runs: Vec<Value>) -> Vec<Value> {
    for run in &mut runs {
        let run = run.as_object_mut().unwrap();
        run.retain(|key, _| {
            !["started_at", "ended_at", "history", "sources", "ended_in", "name", "job"].contains(&key.as_str())
        });
        run["sql"] = json!(run["sql"].as_str().map(|sql| sql.split_whitespace().collect::<Vec<_>>()));
    }
    runs
}

pub type Wrapper = fn(&mut Rng, usize, &str) -> String;

fn dolphin(rng: &mut Rng, number: usize, line: &str, prefix: &str, is_on_next_line: bool) -> String {
    match (number == 0 || rng.u8(..4) == 0, is_on_next_line) {
        (true, true) => format!("{prefix} -> \n\t{line}\n"),
        (true, false) => format!("{prefix} -> {line}\n"),
        (false, _) => format!("\t{line}\n"),
    }
}

fn pieces<'a>(rng: &mut Rng, line: &'a str) -> (&'a str, &'a str) {
    line.split_at((0..=rng.usize(..=line.len())).rfind(|&at| line.is_char_boundary(at)).unwrap())
}

pub const KNOWN: [(&str, Wrapper); 14] = [
    ("DolphinScheduler 1.3", |rng, n, line| {
        dolphin(rng, n, line, "[INFO] 2021-12-09 07:45:13.111  - [taskAppId=TASK-214-88310-190442]:[127] - ", false)
    }),
    ("DolphinScheduler 2.0", |rng, n, line| {
        dolphin(
            rng,
            n,
            line,
            "[INFO] 2022-09-08 03:15:17.917 TaskLogLogger-class org.apache.x.ShellTask:[66] - ",
            false,
        )
    }),
    ("DolphinScheduler 3.0", |rng, n, line| {
        dolphin(
            rng,
            n,
            line,
            "[INFO] 2022-11-18 03:15:17.917 +0800 [taskAppId=TASK-20221118-4023_1-48-595] TaskLogLogger-class org.x.ShellTask:[63] - ",
            false,
        )
    }),
    ("DolphinScheduler 3.2", |rng, n, line| dolphin(rng, n, line, "[INFO] 2023-05-02 02:00:06.271 +0800 - ", true)),
    ("DolphinScheduler 3.3", |rng, n, line| dolphin(rng, n, line, "2025-01-09 02:00:06.271 INFO  [exec-3] - ", true)),
    ("datax-web", |_, _, line| format!("2024-03-26 00:25:11 [AnalysisStatistics.analysisStatisticsLog-53] {line}\r\n")),
    ("XXL-JOB", |_, _, line| format!("2024-03-26 00:25:11 [com.example.Handler#run]-[42]-[Thread-7] {line}\n")),
    ("Airflow 2", |_, _, line| {
        format!("[2025-03-04T03:30:13.793+0800] {{subprocess.py:106}} INFO - {}\n", line.trim_end())
    }),
    ("an Airflow hook", |_, _, line| format!("[2023-05-18, 01:30:06 UTC] {{hive.py:94}} INFO - {}\n", line.trim())),
    ("Airflow 3", |_, _, line| {
        format!("{}\n", json!({"timestamp": "2025-08-12T20:00:14.291101", "level": "info", "event": line.trim_end()}))
    }),
    ("Azkaban", |_, _, line| format!("13-04-2022 02:50:11 CST load_visit ERROR - {line}\n")),
    ("CRLF and colour", |_, number, line| {
        format!("{}\x1b[0;32m{line}\x1b[0m\r\n", if number == 0 { "\u{feff}" } else { "" })
    }),
    ("Docker", |rng, _, line| {
        let (start, end) = pieces(rng, line);
        [start, &format!("{end}\n")]
            .map(|log| {
                format!("{}\n", json!({"log": log, "stream": "stdout", "time": "2023-09-25T02:15:40.235200003Z"}))
            })
            .concat()
    }),
    ("CRI", |rng, _, line| {
        let (start, end) = pieces(rng, line);
        format!("2025-11-05T00:00:07.003480337Z stdout P {start}\n2025-11-05T08:00:07.00348+08:00 stdout F {end}\n")
    }),
];

const UNKNOWN: [(&str, Wrapper); 6] = [
    ("pipes", |_, n, line| {
        format!("2026-03-11 04:20:07:{:03}|INFO |Thread-9||com.example.Merge-214| - 进度-->{line}\n", n % 1000)
    }),
    ("a logger", |_, _, line| format!("2024-03-01 02:00:01.120 [pool-1-thread-2] INFO  c.e.ProcessRunner - {line}\n")),
    ("Python", |_, _, line| format!("2024-03-01 02:00:01,120 INFO - {line}\n")),
    ("syslog", |_, _, line| format!("Mar  1 02:00:01 etl1 nightly[8120]: {line}\n")),
    ("Compose", |_, _, line| format!("etl_1  | {line}\n")),
    ("ts", |_, _, line| format!("[2024-03-01 02:00:01] {line}\n")),
];

pub fn wrap(text: &str, wrapper: Wrapper) -> String {
    let mut rng = Rng::with_seed(text.len() as u64);
    text.lines().enumerate().map(|(number, line)| wrapper(&mut rng, number, line)).collect()
}

pub fn plain_logs() -> Vec<(String, String)> {
    let is_plain = |name: &str| {
        !["airflow", "dolphin", "docker", "datax-web", "azkaban", "wrapped", "carriage", "progress-bar"]
            .iter()
            .any(|it| name.contains(it))
    };
    let named = logs(&["cases"])
        .into_iter()
        .chain(logs(&CAPTURED))
        .map(|log| (log.file_name().unwrap().to_str().unwrap().to_owned(), log));
    named
        .filter(|(name, _)| is_plain(name))
        .map(|(name, log)| (name, fs::read(log).unwrap().to_str_lossy().into_owned()))
        .collect()
}

#[test]
fn any_wrapper_around_any_plain_log_gives_the_same_runs() {
    let mut wrong = Vec::new();
    for (name, text) in plain_logs() {
        let expected = essence(read(text.as_bytes()));
        let mut check = |wrapper: String, text: String| {
            let found = essence(read(text.as_bytes()));
            wrong.extend(
                (found != expected).then(|| format!("{name} in {wrapper}\n  {}\n  {}", json!(found), json!(expected))),
            );
        };
        for (wrapper, apply) in KNOWN.into_iter().chain(UNKNOWN) {
            check(wrapper.to_owned(), wrap(&text, apply));
        }
        for (wrapper, apply) in KNOWN.into_iter().take(11).filter(|_| text.len() < 10_000) {
            check(format!("{wrapper} in Docker"), wrap(&wrap(&text, apply), KNOWN[12].1));
        }
    }
    assert!(wrong.is_empty(), "{} wrong:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn one_script_may_run_every_engine_in_any_order() {
    let names = [
        "datax-success-mysql-to-hdfs",
        "hive-cli-second-job-fails-at-100",
        "hive-beeline-cdh6-multi-job-multiline-sql",
        "mapreduce-distcp-killed",
        "flink-job-failed-long-trace",
        "flink-per-job-attached-finished",
        "spark-second-attempt-succeeds",
        "mapreduce-local-runner",
    ];
    for seed in 0..30 {
        let mut logs = names.map(case);
        Rng::with_seed(seed).shuffle(&mut logs);
        let apart = logs.iter().flat_map(|log| essence(read(log.as_bytes()))).collect::<Vec<_>>();
        assert_eq!(essence(read(logs.concat().as_bytes())), apart, "seed {seed}");
    }
}

fn all_lines() -> &'static [Vec<u8>] {
    static LINES: std::sync::LazyLock<Vec<Vec<u8>>> = std::sync::LazyLock::new(|| {
        logs(&["cases"])
            .iter()
            .flat_map(|log| fs::read(log).unwrap().lines().map(<[u8]>::to_vec).collect::<Vec<_>>())
            .collect()
    });
    &LINES
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_log_line_quoted_in_sql_makes_no_run_or_application(start in 0..all_lines().len(), count in 1..12usize, form in 0..4usize) {
        let quoted = all_lines()[start..].iter().take(count).map(|line| line.to_str_lossy().replace('\\', "\\\\").replace('\'', "\\'"));
        let quoted = quoted.map(|line| line.replace(['\r', '\x1b'], "")).collect::<Vec<_>>();
        let sql = match form {
            0 => format!("select '{}' from t", quoted.join(" ")),
            1 => format!("select '\n{}\n' from t", quoted.join("\n")),
            2 => format!("select 1 -- don't\n-- {}\nfrom t", quoted.join("\n-- ")),
            _ => format!("select /*\n{}\n*/ 1", quoted.join("\n").replace("*/", "")),
        };
        let line = |thread: &str, text: &str| format!("2026-01-01T00:00:00,100  INFO [HiveServer2-{thread}-Pool: Thread-4] ql.Driver: {text}\n");
        let id = "hive_20260101000000_0b9d";
        let log = [
            line("Handler", &format!("Compiling command(queryId={id}): {sql}")),
            line("Handler", &format!("Completed compiling command(queryId={id}); Time taken: 0.1 seconds")),
            line("Background", &format!("Executing command(queryId={id}): {sql}")),
            line("Background", &format!("Completed executing command(queryId={id}); Time taken: 0.1 seconds")),
        ].concat();
        let runs = read(log.as_bytes());
        prop_assert_eq!(json!(runs.iter().map(|run| [&run["id"], &run["state"], &run["applications"]]).collect::<Vec<_>>()), json!([[id, "succeeded", []]]), "{}", log);
    }

    #[test]
    fn no_bytes_cause_a_panic(seed: u64, noise in prop::collection::vec(any::<u8>(), 0..200)) {
        let (mut rng, mut text) = (Rng::with_seed(seed), noise.clone());
        for _ in 0..8 {
            for line in all_lines()[rng.usize(..all_lines().len())..].iter().take(rng.usize(..25)) {
                let mut line = line.clone();
                let at = rng.usize(..=line.len());
                match rng.u8(..10) {
                    0 => line.truncate(at),
                    1 => drop(line.drain(..at)),
                    2 => drop(line.splice(at..at, noise.iter().copied().take(rng.usize(..4)))),
                    3 => drop(line.splice(at..at, "订99999999999999999999".bytes())),
                    _ => {}
                }
                text.extend(line.into_iter().chain((rng.u8(..20) > 0).then_some(b'\n')));
            }
        }
        let (runs, _) = read_with_stops(&text, || rng.u8(..30) == 0);
        prop_assert!(runs.iter().all(|run| run["progress"].as_f64().is_none_or(|progress| (0.0..=100.0).contains(&progress))));
    }
}
