//! Who is served, and what the API gives.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use jobtail::{model::HOUR, sys::clock};
use serde_json::Value;

use crate::support::{Host, Output, logs::hive, night::Night, site::Site};

const PATHS: [&str; 9] = [
    "/",
    "/runs",
    "/runs/r13",
    "/apps/application_1700000000000_0013",
    "/jobs",
    "/jobs/j13",
    "/tables/dw.orders",
    "/report",
    "/search?q=orde",
];

fn night() -> Host {
    let (host, mut night) = (Host::new(), Night::healthy(1, 0, clock::now() - HOUR));
    night.plant();
    night.store(&host.path("db/jobtail.db"));
    host
}

#[test]
fn nothing_is_served_without_the_token() {
    let host = night();
    let site = Site::start(&host, &[]);
    for path in PATHS
        .iter()
        .chain(&["/nothing", "/?token=", "/?token=x"])
        .flat_map(|path| [path.to_string(), format!("/api/v1{path}")])
    {
        for proof in ["", "Authorization: Bearer x\r\n", "Authorization: Bearer \r\n", "Cookie: jobtail=x\r\n"] {
            let answer = site.send(&format!("GET {path}"), proof);
            assert!(
                answer.status == 401 && !answer.body.contains("dw.") && !answer.head.contains("set-cookie"),
                "{path}: {answer:?}"
            );
        }
    }
    let exchange = site.send(&format!("GET //example.com/x?state=failed&token={}", site.token), "");
    assert!(
        exchange.status == 303 && exchange.head.contains("location: /example.com/x?state=failed\r"),
        "{exchange:?}"
    );
    let cookie = exchange.head.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap();
    assert!(!exchange.head.contains(&site.token));
    let with_cookie = |line, more: &str| site.send(line, &format!("Cookie: a=b; {cookie}\r\n{more}"));
    assert!(with_cookie("GET /", "").head.contains("content-security-policy: default-src 'none'"));
    let long = format!("X: {}\r\n", "x".repeat(20_000));
    let statuses = [("GET /", ""), ("POST /", ""), ("GET /", "Host: example.com\r\n"), ("GET /", &long)]
        .map(|(line, more)| with_cookie(line, more).status);
    assert_eq!(statuses, [200, 405, 421, 431]);
    assert_ne!(Site::start(&host, &[]).token, site.token);
}

#[test]
fn the_api_gives_what_the_commands_give_and_each_page_says_how_old_it_is() {
    let host = night();
    let site = Site::start(&host, &[]);
    let without_clock = |text: &str| -> Vec<Value> {
        let mut values: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        values.iter_mut().for_each(|value| {
            value
                .as_object_mut()
                .unwrap()
                .retain(|key, _| !["warnings", "weeks", "since", "until"].contains(&key.as_str()))
        });
        values
    };
    for (path, command) in [
        ("/?state=failed", "status --state failed"),
        ("/runs?engine=hive&limit=3&page=2", "list --engine hive --limit 3 --page 2"),
        ("/runs/r13", "query --run r13"),
        ("/apps/job_1700000000000_0013", "query --app job_1700000000000_0013"),
        ("/jobs", "jobs"),
        ("/jobs/j13", "query --job j13"),
        ("/tables/dw.%E7%94%A8%E6%88%B7%E7%94%BB%E5%83%8F", "query --table dw.用户画像"),
        ("/report?by=queue", "report --by queue"),
    ] {
        let printed = host.run(&command.split(' ').chain(["--json"]).collect::<Vec<_>>()).out;
        assert!(
            !printed.is_empty() && without_clock(&site.get(&format!("/api/v1{path}")).body) == without_clock(&printed),
            "{path}"
        );
    }
    for path in PATHS {
        let page = site.get(path);
        assert!(
            page.status == 200 && page.body.contains("as of ") && page.body.contains("the daemon is down"),
            "{path}"
        );
    }
    let found = site.get("/search?q=http%3A%2F%2Frm%3A8088%2Fproxy%2Fapplication_1700000000000_0013%2F");
    assert!(found.head.contains("location: /apps/application_1700000000000_0013"), "{found:?}");
    let statuses = ["/runs/r999", "/runs?state=odd", "/runs?limit=9999", "/apps/x", "/runs?page=99999999999999999"]
        .map(|path| site.get(path).status);
    assert_eq!(statuses, [404, 400, 400, 400, 200]);
    let statuses =
        ["/runs/r1?from=chat", "/api/v1/runs?from=chat", "/report?user=etl"].map(|path| site.get(path).status);
    assert_eq!(statuses, [200, 400, 400]);
    assert_eq!(
        site.get("/api/v1/jobs?limit=1&page=2").body,
        site.get("/api/v1/jobs").body.split_inclusive('\n').nth(1).unwrap_or_default()
    );
    assert!(
        site.get("/").body.contains("The night by job") && !site.get("/?user=nobody").body.contains("The night by job")
    );
    assert!(Site::start(&Host::new(), &[]).get("/").body.contains("start `agent daemon`"));
}

#[test]
fn of_hundreds_of_neighbours_the_one_in_trouble_is_drawn() {
    let (host, now) = (Host::new(), clock::now());
    let inputs: Vec<String> = (100..400).map(|n| format!("ods.t{n}")).collect();
    host.write(
        "a.log",
        hive(1, now - 3 * HOUR, &format!("insert into dw.wide select * from {}", inputs.join(" join ")), true),
    );
    host.write("a.log", hive(2, now - 2 * HOUR, "insert into raw.deep select 1", false));
    host.write("a.log", hive(3, now - HOUR, "insert into ods.t399 select * from raw.deep", false));
    host.run(&["scan", "a.log"]);
    let page = Site::start(&host, &[]).get("/tables/dw.wide").body;
    assert!(page.contains(r#"href="/tables/raw.deep" class="node failed""#) && page.contains("and 292 more"), "{page}");
    assert_eq!(host.run(&["query", "--json", "dw.wide"]).json()[0]["why"]["name"], "raw.deep");
}

#[test]
fn an_exposed_token_is_refused_at_the_start() {
    let host = Host::new();
    host.run(&["web", "--listen", "0.0.0.0:0"]).assert_error(2, &["unencrypted", "behind_tls_proxy"]);
    host.write("config.toml", "[web]\ntoken_file = 'token'\n");
    host.write("token", "\u{feff}short");
    let set_modes = |folder, file| {
        [("", folder), ("token", file)]
            .map(|(name, mode)| fs::set_permissions(host.path(name), PermissionsExt::from_mode(mode)).unwrap())
    };
    set_modes(0o755, 0o640);
    host.run(&["web", "--listen", "127.0.0.1:0"]).assert_error(2, &["at least 16"]);
    host.write("token", "-and-now-long-enough\r\n");
    assert_eq!(Site::start(&host, &[]).token, "short-and-now-long-enough");
    set_modes(0o755, 0o644);
    host.run(&["web", "--listen", "127.0.0.1:0"]).assert_error(2, &["chmod"]);
}

#[test]
#[ignore = "needs openssl"]
fn it_speaks_tls() {
    let host = night();
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
    assert_eq!(Output::of(Command::new("openssl").args(request.split(' ')).current_dir(host.path(""))).code, 0);
    host.write("config.toml", "[web]\ncertificate = 'cert.pem'\nkey = 'key.pem'");
    let site = Site::start(&host, &[]);
    let reply = jobtail::sys::runtime::block_on(async {
        use jobtail::sys::http;
        let (client, request) = (
            http::Client::new(true, Some(&host.path("cert.pem"))).unwrap(),
            http::request(http::Method::GET, &site.link.parse().unwrap()),
        );
        client.send(request, String::new(), std::time::Duration::from_secs(60)).await.unwrap()
    });
    assert!(site.link.starts_with("https://") && reply.headers["set-cookie"].to_str().unwrap().ends_with("; Secure"));
}

#[test]
fn an_update_is_shared_only_with_those_who_may_see_it_and_have_its_filters() {
    let host = night();
    let site = Site::start(&host, &[]);
    assert!(site.update("/").body.contains("dw.orders"));
    assert_eq!(site.send("GET /", "Cache-Control: max-age=1\r\n").status, 401);
    let filtered = site.update("/?user=nobody");
    assert!(filtered.status == 200 && !filtered.body.contains("dw.orders"));
}
