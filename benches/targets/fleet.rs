//! Answering from a hundred hosts' runs.

use jobtail::store::Store;

use crate::{
    asking::fill,
    measure::{median, row, usage},
    support::{Host, eventually, postgres::Postgres},
};

const RUNS_A_HOST: usize = 20_000;

/// One real daemon copies its runs, and SQL repeats them for the other hosts under other IDs.
pub fn two_million_runs(seed: u64) {
    let (server, host) = (Postgres::start(), Host::new());
    host.write("config.toml", server.config("h0", "ca"));
    let last = fill(&Store::open_to_write(&host.path("db/jobtail.db")).unwrap(), seed, RUNS_A_HOST);
    let daemon = host.daemon(&[]);
    let count = || server.sql("SELECT count(*) FROM jobtail.run").trim().parse::<usize>().unwrap();
    let store = Store::open_to_read(&host.path("db/jobtail.db")).unwrap();
    eventually("the runs are copied", || {
        (store.backlogs().unwrap()[0].waiting == 0 && count() == RUNS_A_HOST).then_some(())
    });
    daemon.stop();
    let renamed = |text: &str| {
        let cluster = &last.links[0].id.cluster.to_string()[..3];
        format!(
            "replace(replace({text}, 'hive_00', 'hive_' || n), 'application_{cluster}', 'application_2' || lpad(n::text, 2, '0'))"
        )
    };
    let mut script = "SET session_replication_role = replica; SET synchronous_commit = off;".to_owned();
    for table in ["host", "job", "job_table", "job_day", "run", "application", "finding"] {
        let select = format!(
            "SELECT attname FROM pg_attribute WHERE attrelid = 'jobtail.{table}'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        );
        let value = |column| match column {
            "host" => "'h' || n".to_owned(),
            "key" | "record" | "id" => renamed(column),
            // Each host has jobs and tables of its own.
            "family" | "work" => format!("{column} + n"),
            "lower_name" => "lower_name || '_' || n".to_owned(),
            _ => column.to_owned(),
        };
        let columns = server.sql(&select);
        let values: Vec<String> = columns.lines().map(value).collect();
        script += &format!(
            "INSERT INTO jobtail.{table} SELECT {} FROM generate_series(1, 99) AS n, jobtail.{table};",
            values.join(", ")
        );
    }
    server.sql(&(script + "ANALYZE"));
    assert_eq!(count(), 100 * RUNS_A_HOST);
    let id = format!("application_257{}", &last.links[0].id.to_string()["application_257".len()..]);
    let answer = host.run(&["query", "--fleet", "--json", "--app", &id]).json().remove(0);
    assert_eq!(answer["runs"][0]["sources"][0]["host"], "h57");
    let millis = |arguments: &[&str], runs| {
        1000.0 * median(runs, || usage(&mut host.command(arguments), &host.path("out")).wall)
    };
    let (query, list, status) = (
        millis(&["query", "--fleet", "--app", &id], 21),
        millis(&["list", "--fleet"], 21),
        millis(&["status", "--fleet"], 3),
    );
    row(
        "`query --fleet` and `list --fleet`, 100 hosts, 2,000,000 runs",
        format!("{query:.0} ms and {list:.0} ms"),
        "none",
        true,
    );
    row(
        "`status --fleet`",
        format!("{status:.0} ms, {:.0} times `query --fleet`", status / query),
        "10 times",
        status <= 10.0 * query,
    );
    let filtered = millis(&["status", "--fleet", "--user", "etl"], 3);
    row("`status --fleet --user`", format!("{:.1} times that", filtered / status), "2 times", filtered <= 2.0 * status);
}
