//! From a path and its parameters to a page, or to the same answer as JSON.

use std::num::NonZeroUsize;

use anyhow::{Result, anyhow, bail, ensure};
use clap::{CommandFactory, Parser};
use hyper::StatusCode;
use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::{
    blocks::{Field, Form, Page, Row},
    links, pages,
};
use crate::{
    model::{DAY, Millis, Run},
    query::{Answered, Asked, FilterFlags, Found, NotFound, Query, RunView, TONIGHT, time},
    show,
    store::{self, Database, Filter, Grouping},
    sys::clock,
};

const API: &str = "/api/v1";
const MOST_RUNS: usize = 200;
const PAGE_LENGTH: usize = 50;

#[derive(Clone)]
pub struct Reply {
    pub status: StatusCode,
    pub kind: &'static str,
    pub body: Vec<u8>,
    pub location: Option<String>,
}

impl Reply {
    pub fn plain(status: StatusCode, text: &str) -> Self {
        Self { status, kind: "text/plain; charset=utf-8", body: format!("{text}\n").into(), location: None }
    }

    /// As JSON for the API.
    pub fn refusal(path: &str, status: StatusCode, why: &str) -> Self {
        if path.starts_with(API) {
            Self { status, ..Self::json(&serde_json::json!({"error": why})) }
        } else {
            Self::plain(status, why)
        }
    }

    pub fn see(location: String) -> Self {
        Self { location: Some(location), ..Self::plain(StatusCode::SEE_OTHER, "") }
    }

    fn page(page: &Page) -> Self {
        Self { status: StatusCode::OK, kind: "text/html; charset=utf-8", body: page.to_string().into(), location: None }
    }

    fn json(value: &impl Serialize) -> Self {
        Self { kind: "application/json", ..Self::lines([value]) }
    }

    fn lines(values: impl IntoIterator<Item = impl Serialize>) -> Self {
        let mut body = Vec::new();
        let _into_memory = values.into_iter().try_for_each(|value| show::json(&mut body, &value));
        Self { status: StatusCode::OK, kind: "application/x-ndjson", body, location: None }
    }
}

/// The commands' flags, by the same names.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true, args_override_self = true)]
pub struct Parameters {
    #[command(flatten)]
    filter: FilterFlags,
    #[arg(long, value_parser = time)]
    since: Option<Millis>,
    #[arg(long)]
    limit: Option<NonZeroUsize>,
    #[arg(long, default_value = "1")]
    page: NonZeroUsize,
    #[arg(long, value_enum, default_value = "job")]
    by: Grouping,
    #[arg(long, default_value = "")]
    q: String,
}

/// The parameters as they were given, for a page's form and its links.
#[derive(Clone, Copy)]
pub struct Given<'a>(pub &'a [(String, String)]);

impl Given<'_> {
    /// Chat clients add parameters of their own to a link, so a page passes over those that it does not know.
    fn parse(self, is_api: bool) -> Result<Parameters> {
        let command = Parameters::command();
        let is_known = |key: &str| command.get_arguments().any(|flag| flag.get_long() == Some(key));
        let filled = self.0.iter().filter(|(key, value)| !value.trim().is_empty() && (is_api || is_known(key)));
        Parameters::try_parse_from(filled.map(|(key, value)| format!("--{key}={}", value.trim()))).map_err(|error| {
            anyhow!(
                "{}",
                error.to_string().lines().next().unwrap_or_default().replace("error: ", "").replace("'--", "'")
            )
        })
    }

    pub fn field(self, name: &'static str, hint: &'static str, choices: &[&'static str]) -> Field {
        let value = self.0.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
        Field { name, value: value.unwrap_or_default(), hint, choices: choices.to_vec() }
    }

    pub fn on_page(self, path: &str, page: usize) -> String {
        let kept = self.0.iter().filter(|(key, value)| key != "page" && !value.is_empty()).cloned();
        links::with(path, &kept.chain([("page".to_owned(), page.to_string())]).collect::<Vec<_>>())
    }
}

pub fn locked(path: &str) -> Reply {
    if path.starts_with(API) {
        return Reply::refusal(path, StatusCode::UNAUTHORIZED, "send the token as Authorization: Bearer");
    }
    let mut page = Page::new("This page needs its token", None);
    page.has_no_menu = true;
    page.add(Row::note("Open the link that agent web printed when it started, or paste the token here."));
    page.add(Form { fields: vec![Given(&[]).field("token", "", &[])], button: "Open" });
    Reply { status: StatusCode::UNAUTHORIZED, ..Reply::page(&page) }
}

pub fn answer(database: Result<Box<dyn Database>>, path: &str, pairs: &[(String, String)]) -> Reply {
    let (is_api, path) = path.strip_prefix(API).map_or((false, path), |rest| (true, rest));
    let is_open = database.is_ok();
    database.and_then(|database| route(&*database, path, Given(pairs), is_api)).unwrap_or_else(|error| {
        let (status, title, advice) = match &error {
            _ if error.is::<NotFound>() => {
                (StatusCode::NOT_FOUND, "Not found", "Old runs are removed. The search box takes any ID, table or job.")
            }
            _ if !is_open || error.is::<store::Error>() => (
                StatusCode::SERVICE_UNAVAILABLE,
                "The database cannot be read",
                "On the host, agent doctor says what to do.",
            ),
            _ => (StatusCode::BAD_REQUEST, "That cannot be answered", "Go back, and ask in another way."),
        };
        let mut page = Page::new(title, None);
        page.code(&format!("{error:#}")).add(Row::note(advice));
        Reply {
            status,
            ..if is_api { Reply::json(&serde_json::json!({"error": format!("{error:#}")})) } else { Reply::page(&page) }
        }
    })
}

fn route(database: &dyn Database, path: &str, given: Given<'_>, is_api: bool) -> Result<Reply> {
    let (asked, now) = (given.parse(is_api)?, clock::now());
    let path = percent_decode_str(path.strip_prefix('/').unwrap_or(path)).decode_utf8()?;
    let (place, name) = path.split_once('/').unwrap_or((&path, ""));
    let since = asked.since.unwrap_or(now - if place == "report" { DAY } else { TONIGHT });
    let query = Query::since(database, since, now)?;
    let limit = asked.limit.map_or(if is_api { 20 } else { PAGE_LENGTH }, NonZeroUsize::get);
    ensure!(limit <= MOST_RUNS, "`limit` is at most {MOST_RUNS}; use `page` for the rest");
    let skip = limit.saturating_mul(asked.page.get() - 1);
    let paging = |has_more| pages::Paging { given, number: asked.page.get(), has_more };
    let one = |asked| {
        let found = query.find(asked)?;
        Ok(if is_api {
            Reply::json(&Answered { found: &found, freshness: &query.freshness })
        } else {
            Reply::page(&pages::found(&query, &found)?)
        })
    };
    match (place, name) {
        ("" | "status", "") => {
            let filter = asked.filter.filter(&query, asked.since, !is_api)?;
            let status = query.status(&filter)?;
            Ok(if is_api {
                Reply::json(&status)
            } else {
                Reply::page(&pages::tonight(&query, &status, &filter, paging(false))?)
            })
        }
        ("runs", "") => {
            let filter = asked.filter.filter(&query, asked.since, !is_api)?;
            let mut runs = database.list(&filter, skip, now)?.take(limit + 1).collect::<store::Result<Vec<Run>>>()?;
            let has_more = !runs.split_off(runs.len().min(limit)).is_empty();
            Ok(if is_api {
                Reply::lines(runs.iter().map(RunView::of))
            } else {
                Reply::page(&pages::runs(&query, &runs, paging(has_more)))
            })
        }
        ("jobs", "") if is_api => {
            let limit = if asked.limit.is_none() && skip == 0 { u32::MAX } else { limit as u32 };
            Ok(Reply::lines(query.jobs(asked.filter.text(), skip, limit)?))
        }
        ("jobs", "") => {
            let mut jobs = query.jobs(asked.filter.text(), skip, limit as u32 + 1)?;
            let has_more = !jobs.split_off(jobs.len().min(limit)).is_empty();
            Ok(Reply::page(&pages::jobs(&query, &jobs, paging(has_more))))
        }
        ("report", "") => {
            let until = asked.filter.until.unwrap_or(now);
            let filter = Filter { until: None, ..asked.filter.filter(&query, None, false)? };
            ensure!(filter == Filter::default(), "a report takes only `by`, `since` and `until`");
            ensure!(since < until, "`since` must be before `until`");
            let report = query.report(asked.by, since, until)?;
            Ok(if is_api { Reply::json(&report) } else { Reply::page(&pages::report(&report, Some(given))) })
        }
        ("search", "") if is_api => one(Asked::Any(&asked.q)),
        ("search", "") => Ok(match query.find(Asked::Any(&asked.q)) {
            Ok(Found::Application(view)) => Reply::see(links::application(view.id).href),
            Ok(Found::Run(run)) => Reply::see(links::to("runs", run.label())),
            Ok(Found::Job(view)) => Reply::see(links::to("jobs", view.summary.handle)),
            Ok(Found::Table(view)) => Reply::see(links::table(&view.name, view.system.as_deref()).href),
            Err(error) if error.is::<store::Error>() => return Err(error),
            Err(_) => Reply::page(&pages::search(&query, &asked.q)?),
        }),
        ("runs", id) => one(Asked::Run(id)),
        ("apps", id) => one(Asked::Application(id)),
        ("jobs", id) => one(Asked::Job(id)),
        ("tables", name) => one(Asked::Table(name)),
        _ => bail!(NotFound("there is no such page".to_owned())),
    }
}
