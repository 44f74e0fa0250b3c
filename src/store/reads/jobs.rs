//! Reading jobs, and the graph of their tables.

use std::collections::{HashMap, HashSet};

use crate::{
    model::{JobId, JobRef, Millis, Table, TableId, schedule::Due},
    store::{Database, Result, Timetable, database::Row},
};

/// The most jobs that are followed from one table, the newest first.
const JOBS_OF_TABLE: u32 = 256;

const COLUMNS: &str =
    "job.host, job.handle, job.name, job.engine, job.task, job.is_recurring, job.schedule, job.is_declared,
                       job.margin_ms, job.learned_ms, job.due_ms, job.overdue_ms, job.retired_ms";
/// In a fleet, a server's log shows the statement that a launch on another host runs. That is one job, and the launch's.
const IS_TWIN: &str = "job.task IS NULL AND EXISTS (
    SELECT 1 FROM jobtail.job AS twin WHERE twin.family = job.family AND twin.host <> job.host AND twin.task IS NOT NULL)";

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub engine: String,
    pub task: Option<String>,
    pub is_recurring: bool,
    pub timetable: Option<Timetable>,
}

impl Job {
    pub fn reference(&self) -> JobRef {
        JobRef { handle: Some(self.id.clone()), name: self.name.clone() }
    }
}

/// An edge of the graph.
#[derive(Clone, Debug)]
pub struct JobTable {
    pub table: Table,
    pub is_write: bool,
}

fn job(row: &mut Row) -> Result<Job> {
    let (id, name, engine, task, is_recurring) = (row.handle()?, row.take()?, row.take()?, row.take()?, row.take()?);
    let timetable = row.take::<Option<String>>()?.map(|schedule| {
        let (is_declared, margin, learned_at) = (row.take()?, row.take()?, row.take()?);
        let due = Due { at: row.take()?, overdue_at: row.take()?, retired_at: row.take()? };
        Ok(Timetable { schedule, is_declared, margin, learned_at, due })
    });
    Ok(Job { id, name, engine, task, is_recurring, timetable: timetable.transpose()? })
}

fn table(row: &mut Row) -> Result<Table> {
    Ok(Table { name: row.take()?, system: row.take()?, partitions: Vec::new() })
}

/// For `LIKE … ESCAPE '!'`.
fn literal(text: &str) -> String {
    text.replace('!', "!!").replace('%', "!%").replace('_', "!_")
}

impl dyn Database + '_ {
    fn jobs_where(&self, rest: &str, values: &[rusqlite::types::Value]) -> Result<Vec<Job>> {
        let is_shown = if self.is_fleet() { format!("NOT ({IS_TWIN})") } else { "true".to_owned() };
        self.read(&format!("SELECT {COLUMNS} FROM jobtail.job WHERE {is_shown} AND {rest}"), values, job)
    }

    pub fn job(&self, id: &JobId) -> Result<Option<Job>> {
        let select = format!("SELECT {COLUMNS} FROM jobtail.job WHERE host = $1 AND handle = $2");
        Ok(self.read(&select, &[id.host.clone().into(), id.number.into()], job)?.pop())
    }

    /// Whether another host's job stands for it.
    pub fn is_twin(&self, id: &JobId) -> Result<bool> {
        Ok(self.is_fleet()
            && self.jobs_where("host = $1 AND handle = $2", &[id.host.clone().into(), id.number.into()])?.is_empty())
    }

    pub fn families_on_several_hosts(&self, among: impl Iterator<Item = i64>) -> Result<HashSet<i64>> {
        if !self.is_fleet() {
            return Ok(HashSet::new());
        }
        let select = "SELECT family FROM jobtail.job WHERE family = ANY (ARRAY (SELECT json_array_elements_text($1::json)::bigint))
                      GROUP BY family HAVING min(host) <> max(host)";
        Ok(self
            .read(select, &[serde_json::Value::from_iter(among).to_string().into()], Row::take)?
            .into_iter()
            .collect())
    }

    /// Those with this name, or else with this launch's name, or else that write this table.
    pub fn jobs_named(&self, name: &str) -> Result<Vec<Job>> {
        let writes = "(host, handle) IN (SELECT host, job FROM jobtail.job_table WHERE lower_name = lower($1) AND is_write AND is_current)";
        for condition in ["is_recurring AND name = $1", "lower(name) = lower($1)", "lower(task) = lower($1)", writes] {
            let rest = format!("{condition} AND NOT is_housekeeping ORDER BY handle + 0 DESC LIMIT {JOBS_OF_TABLE}");
            let found = self.jobs_where(&rest, &[name.to_owned().into()])?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    /// By name.
    pub fn recurring_jobs(&self, text: &str, limit: u32) -> Result<Vec<Job>> {
        let rest = "is_recurring AND lower(name) LIKE lower($1) ESCAPE '!' ORDER BY name, handle LIMIT $2";
        self.jobs_where(rest, &[format!("%{}%", literal(text)).into(), limit.into()])
    }

    pub fn tables_of(&self, job: &JobId) -> Result<Vec<JobTable>> {
        let select = "SELECT name, system, is_write FROM jobtail.job_table WHERE host = $1 AND job = $2 AND is_current";
        let read = |row: &mut Row| Ok(JobTable { table: table(row)?, is_write: row.take()? });
        let mut edges = self.read(select, &[job.host.clone().into(), job.number.into()], read)?;
        edges.sort_by_cached_key(|edge| edge.table.id());
        Ok(edges)
    }

    pub fn written_tables(&self) -> Result<HashMap<JobId, Vec<String>>> {
        let mut written = HashMap::<JobId, Vec<String>>::new();
        for mut row in self.rows(
            "SELECT host, job, name FROM jobtail.job_table WHERE is_write AND is_current ORDER BY lower_name",
            &[],
        )? {
            let job = row.handle()?;
            written.entry(job).or_default().push(row.take()?);
        }
        Ok(written)
    }

    /// With `is_current`, only those whose latest runs do.
    pub fn writers_of(&self, table: &TableId, is_current: bool) -> Result<Vec<Job>> {
        let rest = format!(
            "(host, handle) IN (SELECT host, job FROM jobtail.job_table WHERE lower_name = $1 AND kind = $2 AND is_write {}
                                ORDER BY job DESC LIMIT {JOBS_OF_TABLE})",
            if is_current { "AND is_current" } else { "" }
        );
        // SQLite finds a job by its number alone.
        let rest = if self.is_fleet() {
            rest
        } else {
            rest.replace("(host, handle) IN (SELECT host, job", "handle IN (SELECT job")
        };
        self.jobs_where(&rest, &[table.name.clone().into(), table.kind.clone().into()])
    }

    /// The tables on the other side of the jobs that write this one, or else of those that read it.
    pub fn neighbours(&self, of: &TableId, is_upstream: bool) -> Result<Vec<Table>> {
        let (near, far) = if is_upstream { ("", "NOT") } else { ("NOT", "") };
        let select = format!(
            "SELECT min(far.name), min(far.system) FROM jobtail.job_table AS near CROSS JOIN jobtail.job_table AS far
             WHERE near.lower_name = $1 AND near.kind = $2 AND {near} near.is_write AND near.is_current
               AND far.host = near.host AND far.job = near.job AND {far} far.is_write AND far.is_current
             GROUP BY far.lower_name, far.kind ORDER BY far.lower_name, far.kind"
        );
        self.read(&select, &[of.name.clone().into(), of.kind.clone().into()], table)
    }

    /// One for each kind of system, those that are written first. A bare name is looked for in every database.
    pub fn tables_named(&self, name: &str) -> Result<Vec<Table>> {
        let select = |condition: &str| {
            format!(
                "SELECT min(name), min(system) FROM jobtail.job_table WHERE {condition} GROUP BY lower_name, kind
                 ORDER BY max(CASE WHEN is_write THEN 1 ELSE 0 END) DESC, kind <> 'hive', lower_name LIMIT 20"
            )
        };
        match self.read(&select("lower_name = $1"), &[name.to_owned().into()], table)? {
            none if none.is_empty() => {
                self.read(&select("lower_name LIKE $1 ESCAPE '!'"), &[format!("%.{}", literal(name)).into()], table)
            }
            found => Ok(found),
        }
    }

    /// Those whose name has this text in it.
    pub fn tables_like(&self, text: &str, limit: u32) -> Result<Vec<Table>> {
        let select = "SELECT min(name), min(system) FROM jobtail.job_table WHERE lower_name LIKE $1 ESCAPE '!'
                      GROUP BY lower_name, kind ORDER BY lower_name LIMIT $2";
        self.read(select, &[format!("%{}%", literal(&text.to_lowercase())).into(), limit.into()], table)
    }

    /// The first start of each day whose runs have been removed, latest first.
    pub fn removed_starts(&self, job: &JobId, limit: u32) -> Result<Vec<Millis>> {
        let select =
            "SELECT start_ms FROM jobtail.job_day WHERE host = $1 AND job = $2 ORDER BY start_ms + 0 DESC LIMIT $3";
        self.read(select, &[job.host.clone().into(), job.number.into(), limit.into()], Row::take)
    }
}
