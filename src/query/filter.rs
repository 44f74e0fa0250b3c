//! What people narrow a list to. The command line's flags and the page's parameters are the same.

use anyhow::Result;
use clap::Args;
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::Query;
use crate::{
    config::Period,
    model::{Millis, State, Table},
    store::Filter,
    sys::clock,
};

pub fn time(text: &str) -> Result<Millis, String> {
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let time = text.parse::<Timestamp>().ok().or_else(local).map(Timestamp::as_millisecond);
    let ago = || text.parse::<Period>().ok().map(|period| clock::now() - period.0);
    time.or_else(ago).ok_or_else(|| "expected a length of time such as 12h, or a date such as 2026-03-11".to_owned())
}

/// What `list` and `status` can be narrowed to.
#[derive(Args)]
pub struct FilterFlags {
    /// running, succeeded, failed, killed or unknown
    #[arg(long)]
    state: Option<State>,
    /// Such as hive, spark, flink, datax or script
    #[arg(long)]
    engine: Option<String>,
    /// Who ran it
    #[arg(long)]
    user: Option<String>,
    /// YARN's queue
    #[arg(long)]
    queue: Option<String>,
    /// A job's handle or name
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// A table, topic or folder that it reads or writes
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Started before then
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub until: Option<Millis>,
    /// Text in the SQL, the name, its tables, the error or the log's path, in any case
    #[arg(long, value_name = "TEXT")]
    grep: Option<String>,
}

impl FilterFlags {
    pub fn text(&self) -> &str {
        self.grep.as_deref().unwrap_or_default()
    }

    /// People are not shown statements such as `USE` that succeeded.
    pub fn filter(&self, query: &Query<'_>, since: Option<Millis>, is_for_people: bool) -> Result<Filter> {
        let jobs = self.job.as_deref().map(|name| query.jobs_called(name)).transpose()?;
        Ok(Filter {
            state: self.state,
            engine: self.engine.as_deref().map(str::to_lowercase),
            user: self.user.clone(),
            queue: self.queue.clone(),
            since,
            until: self.until,
            text: self.grep.clone(),
            jobs: jobs.map(|jobs| jobs.into_iter().map(|job| job.id).collect()),
            table: self.table.as_deref().map(Table::typed),
            hides_housekeeping: is_for_people && self.grep.is_none(),
        })
    }
}
