//! Answering about tables and jobs from a large warehouse.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use fastrand::Rng;
use jobtail::{
    alerts::Evaluator,
    model::{ApplicationId, DAY, Engine, HOUR, METASTORE, MINUTE, Outcome, Position, Sighting, State, Table},
    store::{Batch, Store},
    sys::clock,
};

use crate::{
    measure::{median, row, usage},
    support::site::Site,
    tailing::{delay_under_load, live_host},
};

const JOBS: usize = 2000;
const DAYS: i64 = 500;
const TABLES_A_JOB: usize = 10;

/// Each job writes a table from nine that only it reads and three of earlier jobs. One in fifty reads a later job's, which makes cycles.
fn night(seed: u64) -> Vec<Sighting> {
    let mut rng = Rng::with_seed(seed);
    let table = |name| Table { system: Some(METASTORE.to_owned()), ..Table::named(name) };
    let run = |job: usize| {
        let inputs = (0..3).map(|_| format!("dw.t{}", rng.usize(..if job.is_multiple_of(50) { JOBS } else { job })));
        Sighting {
            engine: Engine::named("hive"),
            task: Some(format!("load_{job}")),
            user: Some(format!("user{}", job % 30)),
            reads: (1..TABLES_A_JOB).map(|n| format!("ods.s{job}_{n}")).chain(inputs).map(table).collect(),
            writes: vec![table(format!("dw.t{job}"))],
            ..Sighting::default()
        }
    };
    (0..JOBS).map(run).collect()
}

fn fill(store: &Store, seed: u64) -> ApplicationId {
    let (night, mut rng, now) = (night(seed), Rng::with_seed(seed), clock::now());
    let mut id = ApplicationId { cluster: 1_700_000_000_000, sequence: 0 };
    for day in (0..DAYS).rev() {
        let mut batch = Batch { sightings: night.clone(), ..Batch::default() };
        for (run, job) in batch.sightings.iter_mut().zip(0..) {
            let start = now - day * DAY - 8 * HOUR + job * 12_000;
            let (end, state) = (
                start + rng.i64(4 * MINUTE..6 * MINUTE),
                if rng.u8(..100) == 0 { State::Failed } else { State::Succeeded },
            );
            id.sequence += 1;
            (run.key, run.started_at, run.heard_at) = (format!("hive_{}", id.sequence), Some(start), end);
            run.outcome = Some(Outcome { state, at: Some(end), position: Position::default() });
            run.link(id, false, None);
        }
        store.commit(&batch, now).unwrap();
    }
    Evaluator::default().finish(store, now).unwrap();
    store.checkpoint().unwrap();
    id
}

pub fn million_runs(seed: u64) {
    let host = live_host();
    host.write("config.toml", "[retention]\nmegabytes = 8000");
    let id = fill(&Store::open_to_write(&host.path("db/jobtail.db")).unwrap(), seed).to_string();
    let _daemon = host.daemon(&[]);
    assert_eq!(host.run(&["query", "--json", "dw.t1990"]).json()[0]["is_cut"], true);
    assert_eq!(host.run(&["jobs", "--json"]).json().iter().filter(|job| job["schedule"].is_string()).count(), JOBS);
    let millis =
        |arguments: &[&str]| 1000.0 * median(31, || usage(&mut host.command(arguments), &host.path("out")).wall);
    let query = millis(&["query", "--app", &id]);
    let compare = |work: String, time: f64, limit: f64| {
        row(
            &work,
            format!("{time:.1} ms, {:.1} times `query --app`", time / query),
            &format!("{limit} times"),
            time <= limit * query,
        );
    };
    for (arguments, limit) in [
        ("query --table dw.t1990", 5.0),
        ("query --table dw.t40", 5.0),
        ("query --job j1990", 5.0),
        ("jobs", 5.0),
        ("report --since 7d", 30.0),
        ("report --since 7d --by table", 30.0),
        ("status", 10.0),
    ] {
        compare(
            format!("`{arguments}`, 1,000,000 runs and 20,000 tables"),
            millis(&arguments.split(' ').collect::<Vec<_>>()),
            limit,
        );
    }
    let site = Site::start(&host, &[]);
    for path in [
        "/",
        "/runs",
        "/runs?state=failed&page=3",
        "/runs/r999990",
        &format!("/apps/{id}"),
        "/jobs",
        "/jobs/j1990",
        "/tables/dw.t1990",
        "/tables/dw.t40",
        "/report",
        "/search?q=t199x",
    ] {
        let page = site.get(path);
        assert!(
            page.status == 200 && page.body.len() < 300_000,
            "{path}: {} with {} bytes",
            page.status,
            page.body.len()
        );
        let time = median(21, || {
            let start = std::time::Instant::now();
            site.get(path);
            start.elapsed().as_secs_f64()
        });
        compare(format!("The page `{}`, {} KB", path.replace(&id, "ID"), page.body.len() / 1000), 1000.0 * time, 10.0);
    }

    let (alone, is_done) = (delay_under_load(&host, seed, 0..150), AtomicBool::new(false));
    let watched = thread::scope(|scope| {
        // Each asks as often as an open page does.
        let watch = |offset| {
            thread::sleep(Duration::from_millis(offset));
            while !is_done.load(Relaxed) {
                assert_eq!(site.update("/").status, 200);
                thread::sleep(Duration::from_secs(3));
            }
        };
        (0..50).for_each(|page| drop(scope.spawn(move || watch(60 * page))));
        let delay = delay_under_load(&host, seed + 1, 150..300);
        is_done.store(true, Relaxed);
        delay
    });
    row(
        "From a line to `query`, with fifty pages open",
        format!("{watched:.0} ms at p99, and {alone:.0} ms with none"),
        "100 ms",
        watched <= 100.0,
    );
}
