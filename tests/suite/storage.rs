//! The database file: formats, damage, retention and size.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    time::Duration,
};

use jobtail::{
    config::Retention,
    model::DAY,
    store::{Batch, Error, Pruning, SourceUpdate, Store},
    sys::clock,
};
use rusqlite::Connection;

use crate::support::{Host, Signal, case, fixture, free_port, hs2, set_modified, signal};

fn database(host: &Host) -> std::path::PathBuf {
    host.path("db/jobtail.db")
}

#[test]
fn a_stored_database_of_each_format_opens_whole_and_reading_resumes() {
    let current = Host::new();
    current.daemon(&[]).stop();
    let latest: u32 = Connection::open(database(&current))
        .unwrap()
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap();
    for version in 1..=latest {
        let host = Host::new();
        host.write("db/jobtail.db", fs::read(fixture(&format!("databases/{version}.db"))).unwrap());
        let store = Store::open_for_daemon(&database(&host), jobtail::extract::REREADING).unwrap();
        let expected = fs::read_to_string(fixture(&format!("databases/{version}.jsonl"))).unwrap();
        let runs = host.run(&["list", "--all", "--json"]).json();
        assert_eq!(runs.len(), expected.lines().count());
        for (run, line) in runs.iter().zip(expected.lines()) {
            let expected: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
            // The root cause is worked out on reading, and is now cut down further.
            let cause = |run: Option<&serde_json::Value>| run.and_then(|it| it.as_str()).map(str::to_owned);
            let (then, now) = (cause(expected.get("root_cause")), cause(run.get("root_cause")));
            assert!(then.is_some() == now.is_some() && then.unwrap_or_default().ends_with(&now.unwrap_or_default()));
            expected
                .iter()
                .filter(|(key, _)| *key != "root_cause")
                // Format 1 left some runs that had ended without a time.
                .filter(|(key, value)| !(key.starts_with("state") || *key == "ended_at" && value.is_null()))
                .for_each(|(key, value)| assert_eq!(run[key], *value, "format {version}: {key}"));
        }
        let stamps = store.stamps().unwrap();
        assert!(!stamps.is_empty());
        for (source, _) in stamps {
            assert!(store.source(source).unwrap().unwrap().files[0].cursor.offset > 0);
            let saved = store.parser_state(source).unwrap().unwrap();
            let load = |key: &str, origin| store.sighting(key, origin, None).inspect(|found| assert!(found.is_some()));
            assert!(jobtail::extract::Extractor::resume(Default::default(), "", &saved, load).unwrap().is_some());
        }
    }
}

#[test]
fn a_newer_a_foreign_and_a_damaged_database_are_reported_and_left_as_they_are() {
    type Spoil = fn(&std::path::Path);
    let spoils: [(Spoil, &str); 4] = [
        (|path| Connection::open(path).unwrap().pragma_update(None, "user_version", 99).unwrap(), "newer jobtail"),
        (|path| Connection::open(path).unwrap().pragma_update(None, "application_id", 7).unwrap(), "other program"),
        (|path| fs::write(path, "these are my notes\n".repeat(100)).unwrap(), "damaged"),
        (|path| fs::write(path, [&fs::read(path).unwrap()[..100], &[0xAA; 40_000]].concat()).unwrap(), "damaged"),
    ];
    for (spoil, words) in spoils {
        let host = Host::new();
        host.write("a.log", case("mapreduce-distcp-killed"));
        host.run(&["scan", "a.log"]);
        spoil(&database(&host));
        let before = fs::read(database(&host)).unwrap();
        for command in [&["list"][..], &["scan", "a.log"], &["daemon", "--watch", "a.log"]] {
            host.run(command).assert_error(2, &["jobtail.db", words]);
        }
        assert!(fs::read(database(&host)).unwrap() == before);
    }
}

#[test]
fn no_file_of_the_database_is_readable_by_others() {
    let host = Host::new();
    let _daemon = host.daemon(&[]);
    let modes: Vec<_> = fs::read_dir(host.path("db"))
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().is_file())
        .map(|entry| entry.unwrap().metadata().unwrap().permissions().mode() & 0o027)
        .collect();
    assert_eq!(modes, [0; 4]);
    // `cp jobtail.db* backup/` must meet no folder.
    let mut entries = fs::read_dir(host.path("db")).unwrap().map(Result::unwrap);
    assert!(entries.all(|it| it.path().is_file() || !it.file_name().to_str().unwrap().starts_with("jobtail.db")));
}

fn prune(host: &Host, retention: Retention, now: i64) {
    let (store, mut pass) = (Store::open_to_write(&database(host)).unwrap(), Pruning::default());
    while store.prune(&mut pass, retention, now).unwrap() {}
    assert!(store.checkpoint().unwrap());
}

#[test]
fn old_runs_are_removed_and_do_not_come_back_but_a_running_one_stays() {
    let host = Host::new();
    host.write("logs/done.log", case("mapreduce-distcp-killed"));
    host.write("logs/streaming.log", case("flink-yarn-session-detached"));
    host.daemon(&[]).stop();
    Store::open_to_write(&database(&host)).unwrap().set_clusters(&["unanswering".into()], clock::now()).unwrap();
    prune(&host, Retention::default(), clock::now() + 89 * DAY);
    assert_eq!(host.runs().len(), 2);
    prune(&host, Retention::default(), clock::now() + 91 * DAY);
    host.write("logs/done.log", "one more line\n");
    host.daemon(&[]).stop();
    assert_eq!(host.runs().iter().map(|run| run["engine"].as_str().unwrap()).collect::<Vec<_>>(), ["flink"]);
    assert_eq!(host.application("application_1600923947410_1492"), None);
}

#[test]
fn over_the_size_limit_the_oldest_runs_go_and_the_space_is_returned() {
    let host = Host::new();
    host.write("config.toml", "[retention]\nmegabytes = 2");
    host.write("logs/hs2.log", "");
    let newest = hs2::Server::new(3, 3000, 4).write_to(&host.path("logs/hs2.log")).pop().unwrap();
    let mut daemon = host.daemon(&[]);
    daemon.expect("old runs");
    daemon.stop();
    let size = fs::metadata(database(&host)).unwrap().len();
    assert!((1 << 20..=2 << 20).contains(&size), "{size}");
    assert!(host.runs().iter().any(|run| run["id"] == newest["id"]));
}

#[test]
fn the_write_ahead_log_stays_bounded_under_a_reader_that_never_finishes() {
    let host = Host::new();
    let store = Store::open_to_write(&database(&host)).unwrap();
    let reader = Connection::open(database(&host)).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM run").unwrap();
    let source = jobtail::model::SourceRecord { id: 1, path: "a".into(), stamp: None, files: Vec::new() };
    let batch = |round| Batch {
        sources: vec![SourceUpdate { source: source.clone(), parser: Some(vec![round; 1 << 20]) }],
        ..Batch::default()
    };
    let refusal = (0..100).find_map(|round| store.commit(&batch(round), 0).err());
    assert!(matches!(refusal, Some(Error::SlowReader(_))), "{refusal:?}");
    assert!(fs::metadata(host.path("db/jobtail.db-wal")).unwrap().len() < 67 << 20);
    reader.execute_batch("COMMIT").unwrap();
    store.commit(&batch(0), 0).unwrap();
    assert!(fs::metadata(host.path("db/jobtail.db-wal")).unwrap().len() < 2 << 20);
}

#[test]
fn the_records_of_many_logs_do_not_crowd_out_the_last_days_runs() {
    let host = Host::new();
    host.write("config.toml", "[retention]\nmegabytes = 1");
    for n in 0..2500 {
        let log = host.write(&format!("logs/{}/{n}x.log", "long-name-".repeat(9)), format!("Query ID = q{n}\nOK\n"));
        set_modified(&log, Duration::from_secs(if n < 50 { 60 } else { 30 * 86_400 }));
    }
    let mut daemon = host.daemon(&[]);
    daemon.expect("the records of the logs take");
    let ids: Vec<_> = host.runs().iter().map(|run| run["id"].clone()).collect();
    assert!(
        (0..50).all(|n| ids.contains(&format!("q{n}").into())) && (100..2000).contains(&ids.len()),
        "{}",
        ids.len()
    );
}

/// An outside client that finds no lock on the file takes itself for the last user, and deletes the write-ahead log.
#[test]
fn nothing_makes_the_daemon_drop_its_lock_on_the_database() {
    let (host, port) = (Host::new(), free_port());
    host.write("config.toml", format!("watch = ['db/*']\n[metrics]\nlisten = '127.0.0.1:{port}'"));
    let mut daemon = host.daemon(&[]);
    daemon.expect("serving metrics");
    for page in ["metrics", "health"] {
        assert!(crate::support::mock::get(&format!("http://127.0.0.1:{port}/{page}")).is_some());
    }
    host.write("logs/a.log", "");
    symlink(database(&host), host.path("logs/link.log")).unwrap();
    symlink(database(&host), host.path("db/jobtail.spool/link.out")).unwrap();
    fs::hard_link(database(&host), host.path("logs/hard.log")).unwrap();
    host.write("logs/a.log", "Query ID = first\n");
    daemon.expect("first");
    signal(&daemon.child, Signal::HUP);
    daemon.expect("caught up with 2 logs");

    let outsider = Connection::open(database(&host)).unwrap();
    outsider.execute("VACUUM INTO ?", [host.path("backup").to_str().unwrap()]).unwrap();
    drop(outsider);
    assert!(host.path("db/jobtail.db-wal").exists());
    host.write("logs/a.log", "Query ID = second\n");
    daemon.expect("second");
    assert_eq!(host.runs().len(), 2);
}

#[test]
fn a_reader_that_came_before_the_write_ahead_log_sees_later_writes() {
    let host = Host::new();
    host.write("logs/a.log", "Query ID = first\n");
    host.daemon(&[]).stop();
    Connection::open(database(&host)).unwrap().execute_batch("SELECT 1 FROM run LIMIT 0").unwrap();
    let reader = Store::open_to_read(&database(&host)).unwrap();
    assert!(jobtail::query::run(&reader, "first", 0).is_ok() && !host.path("db/jobtail.db-wal").exists());
    host.write("logs/a.log", "Query ID = second\n");
    let _daemon = host.daemon(&[]);
    assert!(jobtail::query::run(&reader, "second", 0).is_ok());
}
