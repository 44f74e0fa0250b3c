//! `agent list`

use std::{io::Write, num::NonZeroUsize};

use anyhow::Result;

use super::{render, tell};
use crate::{
    cli::flags::{FilterFlags, Global, Scope, time},
    model::Millis,
    query::{Query, RunView},
    sys::clock,
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    filter: FilterFlags,
    /// Started since then: 12h, 2d, 2026-03-11 or '2026-03-11 04:00'
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Millis>,
    /// Runs on a page
    #[arg(long, default_value = "20")]
    limit: NonZeroUsize,
    /// Which page
    #[arg(long, default_value = "1")]
    page: NonZeroUsize,
    /// Every matching run
    #[arg(long, conflicts_with_all = ["limit", "page"])]
    all: bool,
    #[command(flatten)]
    scope: Scope,
}

pub fn run(global: &Global, options: &Options) -> Result<u8> {
    let (database, now) = (options.scope.open(global)?, clock::now());
    let query = Query::new(&*database, now)?;
    let filter = options.filter.filter(&query, options.since, !global.json)?;
    let limit = if options.all { usize::MAX } else { options.limit.get() };
    let mut runs = database.list(&filter, limit.saturating_mul(options.page.get() - 1), now)?;
    let (mut out, mut table, mut count) = (render::stdout(), render::RunTable::new(), 0);
    for run in runs.by_ref().take(limit) {
        if global.json { render::json(&mut out, &RunView::of(&run?)) } else { table.row(&mut out, &run?) }?;
        count += 1;
    }
    out.flush()?;
    if !global.json && count == 0 {
        tell("no runs match");
    } else if !global.json && runs.next().is_some() {
        tell(format_args!("there are more: --page {}, or --all", options.page.get() + 1));
    }
    if !global.json {
        query.freshness.warning_lines().iter().for_each(tell);
    }
    Ok(0)
}
