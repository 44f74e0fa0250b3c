//! Jobs, findings, statements and silence, as they are stored.

use std::fs;

use jobtail::{
    alerts::Evaluator,
    model::{HOUR, MINUTE},
    store::Store,
    sys::clock,
};
use rusqlite::Connection;
use serde_json::Value;

use crate::support::{
    Host, eventually,
    logs::{hive, mapreduce},
    mock::{self, Mock},
    night::Night,
    set_modified,
};

fn kinds(host: &Host) -> Vec<String> {
    let status: Value = serde_json::from_str(&host.run(&["status", "--json"]).out).unwrap();
    status["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap().to_owned()).collect()
}

fn select<T: rusqlite::types::FromSql>(host: &Host, select: &str) -> T {
    Connection::open(host.path("db/jobtail.db")).unwrap().query_row(select, [], |row| row.get(0)).unwrap()
}

#[test]
fn the_next_step_of_a_task_recovers_nothing_and_its_retry_does() {
    let (host, now) = (Host::new(), clock::now());
    let attempt = |n| format!("dag_id=nightly/run_id=1/task_id=export/attempt={n}.log");
    host.write(&attempt(1), mapreduce(1, now - 9 * MINUTE, false) + &mapreduce(2, now - 7 * MINUTE, true));
    host.run(&["scan", &attempt(1)]);
    assert_eq!(kinds(&host), ["failed"]);
    host.write(&attempt(2), mapreduce(3, now - 4 * MINUTE, true));
    host.run(&["scan", &attempt(2)]);
    assert_eq!(kinds(&host), ["recovered"]);
    let jobs: Vec<_> = host.runs().iter().map(|run| run["job"]["name"].clone()).collect();
    assert_eq!(jobs, ["nightly.export", "nightly.export #2", "nightly.export"]);
    assert_eq!(
        select::<String>(&host, "SELECT group_concat(id) FROM findings WHERE resolved_at NOT NULL"),
        "r1/failed"
    );
}

#[test]
fn the_same_text_recovers_a_failure_only_in_the_same_database() {
    let (host, now) = (Host::new(), clock::now());
    let session = |n, ago, database: &str, succeeds| {
        let insert = "insert overwrite table x select * from y";
        hive(n, now - ago * MINUTE, &format!("use {database}"), true)
            + &hive(n, now - ago * MINUTE + 5000, insert, succeeds)
    };
    host.write("logs/hs2.log", session(1, 9, "prod", false) + &session(2, 6, "dev", true));
    let _daemon = host.daemon(&[]);
    assert_eq!(kinds(&host), ["failed"]);
    host.write("logs/hs2.log", session(3, 3, "prod", true));
    eventually("it is recovered", || {
        (select::<i64>(&host, "SELECT count(*) FROM findings WHERE kind = 'recovered'") == 1).then_some(())
    });
    assert_eq!(select::<String>(&host, "SELECT group_concat(name, ' ') FROM jobs"), "prod.x dev.x");
}

#[test]
fn a_name_that_only_yarn_knows_is_searched_and_makes_a_job() {
    let rm = Mock::start(|request| match request.path().parse::<jobtail::model::ApplicationId>() {
        Ok(id) => mock::json(
            200,
            serde_json::json!({"app": {"id": id, "state": "FINISHED", "finalStatus": "SUCCEEDED", "name": "Returns"}}),
        ),
        Err(_) => mock::json(200, r#"{"apps":null}"#),
    });
    let host = Host::new();
    host.write("logs/a.log", mapreduce(1, clock::now() - HOUR, true) + &mapreduce(2, clock::now() - MINUTE, true));
    let _daemon = host.daemon(&["--rm", &rm.url]);
    let runs = eventually("both are found", || {
        Some(host.run(&["list", "--json", "--grep", "returns"]).json()).filter(|it| it.len() == 2)
    });
    assert!(runs[0]["job"] == runs[1]["job"] && runs[0]["job"]["name"] == "Returns", "{runs:?}");
}

#[test]
fn silence_is_counted_as_it_is_listed_and_is_stored() {
    let host = Host::new();
    set_modified(&host.write("a.log", "Query ID = q1\n"), clock::duration(HOUR));
    host.write("b.log", "Query ID = q2\n");
    host.run(&["scan", "a.log", "b.log"]);
    let status: Value = serde_json::from_str(&host.run(&["status", "--json"]).out).unwrap();
    assert_eq!(status["counts"]["hive"], serde_json::json!({"running": 1, "unknown": 1}));
    assert_eq!(host.run(&["list", "--json", "--state", "unknown"]).json()[0]["id"], "q1");

    let (store, later) = (Store::open_to_write(&host.path("db/jobtail.db")).unwrap(), clock::now() + HOUR);
    let query = jobtail::query::Query::new(&store, later).unwrap();
    assert_eq!(query.status(&Default::default()).unwrap().counts["hive"]["unknown"], 2);
    Evaluator::default().finish(&store, later).unwrap();
    assert_eq!(select::<i64>(&host, "SELECT count(*) FROM run WHERE state = 'unknown'"), 2);
    assert_eq!(select::<i64>(&host, "SELECT count(*) FROM findings WHERE kind = 'lost'"), 2);
}

#[test]
fn a_job_that_is_older_than_its_webhook_and_still_restarting_is_told() {
    let (host, receiver) = (Host::new(), Mock::start(|_| mock::json(200, "{}")));
    let mut night = Night::healthy(1, 0, clock::now());
    night.flink_in_session("in_session", 7, 2);
    drop(night.store(&host.path("db/jobtail.db")));
    host.write("config.toml", format!("[[webhook]]\nurl = '{}'\non = ['restarting']", receiver.url));
    let _daemon = host.daemon(&["--rm", "127.0.0.1:1"]);
    assert!(eventually("it is posted", || receiver.requests().pop()).body.contains("in_session"));
}

#[test]
fn a_cluster_that_stays_unreachable_is_a_finding_about_the_host() {
    let (host, now) = (Host::new(), clock::now());
    let store = Night::healthy(1, 0, now - 11 * MINUTE).store(&host.path("db/jobtail.db"));
    let say = |problem: Option<&str>, at| {
        let answers = vec![jobtail::model::Answer::Cluster { name: "c".into(), problem: problem.map(Into::into) }];
        store.set_clusters(&["c".to_owned()], at).unwrap();
        store.commit(&jobtail::store::Batch { answers, caught_up_at: Some(at), ..Default::default() }, at).unwrap();
        Evaluator::default().finish(&store, at).unwrap();
        kinds(&host).contains(&"unreachable".to_owned())
    };
    assert_eq!(
        [say(Some("refused"), now - 11 * MINUTE), say(Some("timed out"), now), say(None, now)],
        [false, true, false]
    );
}

#[test]
fn a_long_statement_is_kept_once_compressed_and_goes_with_its_last_run() {
    let (host, mut rng, now) = (Host::new(), fastrand::Rng::with_seed(4), clock::now());
    let mut column = || format!("coalesce(t{}.column_{}, 0) as c{},\n", rng.u8(..4), rng.u16(..300), rng.u16(..300));
    let statements: Vec<String> = (0..200)
        .map(|n| format!("insert into t_{n} select {} 1 from s", (0..240).map(|_| column()).collect::<String>()))
        .collect();
    assert!(statements.iter().all(|sql| sql.len() > 8000));
    let log = |runs: std::ops::Range<usize>| {
        runs.map(|n| hive(n as u32, now - HOUR + n as i64, &statements[n % 200], true)).collect::<String>()
    };
    let size_after = |name, text| {
        host.write(name, text);
        host.run(&["scan", name]);
        fs::metadata(host.path("db/jobtail.db")).unwrap().len()
    };
    let (empty, distinct) = (size_after("a.log", log(0..1)), size_after("b.log", log(1..200)));
    assert!((distinct - empty) / 199 <= 4096, "{} bytes a run", (distinct - empty) / 199);
    size_after("c.log", log(200..400));
    assert_eq!(select::<i64>(&host, "SELECT count(*) FROM statement"), 200);
    assert_eq!(host.run(&["query", "--json", "--run", "r399"]).json()[0]["sql"], statements[198]);
    assert_eq!(host.run(&["list", "--json", "--grep", "INTO T_77 select"]).json().len(), 2);

    let (store, mut pass) = (Store::open_to_write(&host.path("db/jobtail.db")).unwrap(), Default::default());
    while store.prune(&mut pass, Default::default(), now + 2400 * HOUR).unwrap() {}
    assert_eq!(select::<i64>(&host, "SELECT (SELECT count(*) FROM statement) + count(*) FROM run_statement"), 0);
}

#[test]
fn the_documented_views_have_their_columns() {
    let host = Host::new();
    let mut night = Night::healthy(1, 0, clock::now());
    night.plant();
    let _store = night.store(&host.path("db/jobtail.db"));
    let views = include_str!("../../docs/database.md").lines().filter(|line| line.starts_with("| `"));
    let checked = views.map(|row| {
        let cells: Vec<&str> = row.split('|').collect();
        let columns: Vec<String> =
            cells[3].split('`').skip(1).step_by(2).map(|name| format!("count({name})")).collect();
        assert!(select::<i64>(&host, &format!("SELECT {} FROM {}", columns.join(" + "), cells[1])) > 0, "{row}");
    });
    assert_eq!(checked.count(), 5);
}

#[test]
fn a_success_that_turns_out_to_be_none_recovers_nothing() {
    let host = Host::new();
    let query = |id: &str, ago| {
        let time = jiff::Timestamp::from_millisecond(clock::now() - ago).unwrap().strftime("%Y%m%d%H%M%S");
        format!("INFO  : Executing command(queryId=hive_{time}_{id}): select * from dw.t\n")
    };
    let ids = ["6f73ad33-721d-44d2-913a-e9821ebd4c77", "7f73ad33-721d-44d2-913a-e9821ebd4c77"];
    host.write("logs/1.log", query(ids[0], HOUR + 1000) + "ERROR : FAILED: Execution Error, return code 2\n");
    set_modified(&host.path("logs/1.log"), clock::duration(HOUR));
    host.write("logs/2.log", query(ids[1], HOUR - 10_000) + "INFO  : OK\n");
    let _daemon = host.daemon(&[]);
    assert_eq!(kinds(&host), ["recovered"]);
    host.write("logs/2.log", "Error: java.io.IOException: java.io.EOFException: cut short (state=,code=0)\n");
    eventually("both have failed", || (kinds(&host) == ["failed", "failed"]).then_some(()));
}

#[test]
fn a_password_never_passes_for_a_database() {
    for url in ["jdbc:mysql://etl:a/SEKRET?b@db/shop", "jdbc:sqlserver://h;password={a;database=SEKRET;b}"] {
        let mut options = jobtail::sql::TableOptions::default();
        options.set("url", url);
        options.set("table", "orders");
        assert_eq!(options.tables()[0].name, "orders");
    }
}
