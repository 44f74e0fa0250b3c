//! `agent jobs`

use std::io::Write;

use anyhow::Result;

use super::{
    flags::{Global, Scope},
    render, tell,
};
use crate::{query::Query, sys::clock};

/// People are shown this many.
const SHOWN: u32 = 50;

#[derive(clap::Args)]
pub struct Options {
    /// Text in the name, in any case
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    grep: String,
    /// Every job, as --json gives
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    scope: Scope,
}

pub fn run(global: &Global, options: &Options) -> Result<u8> {
    let (database, mut out) = (options.scope.open(global)?, render::stdout());
    let (query, is_whole) = (Query::new(&*database, clock::now())?, options.all || global.json);
    let mut jobs = query.jobs(&options.grep, 0, if is_whole { u32::MAX } else { SHOWN + 1 })?;
    if global.json {
        jobs.iter().try_for_each(|job| render::json(&mut out, job))?;
        return Ok(out.flush().map(|()| 0)?);
    }
    let has_more = !is_whole && !jobs.split_off(jobs.len().min(SHOWN as usize)).is_empty();
    render::jobs(&mut out, &jobs)?;
    out.flush()?;
    if jobs.is_empty() {
        tell(if options.grep.is_empty() { "no job has run more than once yet" } else { "no jobs match" });
    } else if has_more {
        tell("there are more: --grep TEXT, or --all");
    }
    query.freshness.warning_lines().iter().for_each(tell);
    Ok(0)
}
