//! Writing one host's rows to the fleet's database.

use rusqlite::types::Value;

use super::{Connection, CopyBatch, batch::TABLES};
use crate::{
    model::Health,
    store::{Error, Item, Queued, Result, to_json},
};

impl Connection {
    pub async fn last_health(&self, host: &str) -> Result<Option<Health>> {
        let mut rows = self.rows("SELECT health FROM jobtail.host WHERE host = $1", &[host.to_owned().into()]).await?;
        Ok(rows.pop().and_then(|mut row| serde_json::from_str(&row.take::<String>().ok()?).ok()))
    }

    /// Returns whether the fleet knows the host. One that has no owner yet becomes this user's.
    pub async fn report(&self, host: &str, health: &Health) -> Result<bool> {
        let values = [host.to_owned().into(), to_json(health).into()];
        let update =
            "UPDATE jobtail.host SET seen_at = now(), health = $2, owner = current_user WHERE host = $1 RETURNING host";
        if !self.rows(update, &values).await?.is_empty() {
            return Ok(true);
        }
        match self.rows("SELECT owner FROM jobtail.host WHERE host = $1", &values[..1]).await?.pop() {
            None => Ok(false),
            Some(mut row) => Err(Error::Fleet(format!(
                "in the fleet, the host {host:?} belongs to the user {:?}; connect as that user, or give this host a `host` name of its own",
                row.take::<Option<String>>()?.unwrap_or_default()
            ))),
        }
    }

    pub async fn register(&self, host: &str, health: &Health) -> Result<()> {
        let insert = "INSERT INTO jobtail.host (host, seen_at, health) VALUES ($1, now(), $2)";
        self.rows(insert, &[host.to_owned().into(), to_json(health).into()]).await.map(drop)
    }

    /// After an error the connection must be dropped, which undoes the transaction.
    pub async fn send(&self, batch: &CopyBatch) -> Result<()> {
        let items: Vec<Item> = batch.queued.iter().map(Queued::item).collect();
        let list = |number: fn(&Item) -> Option<i64>| {
            items.iter().filter_map(number).map(|it| format!(", {it}")).collect::<String>()
        };
        let runs = list(|item| if let Item::Run(handle) = item { Some(*handle) } else { None });
        let jobs = list(|item| if let Item::Job(handle) = item { Some(*handle) } else { None });
        let totals = list(|item| if let Item::Totals(job) = item { Some(*job) } else { None });
        let stale = match items.contains(&Item::Everything) {
            true => ["run", "job", "job_day", "finding"].map(|table| (table, "true".to_owned())),
            false => [
                ("run", format!("handle IN (0{runs})")),
                ("job", format!("handle IN (0{jobs})")),
                ("job_day", format!("job IN (-1{totals})")),
                (
                    "finding",
                    format!("run IS NULL AND (job IN (0{jobs}) OR job IS NULL AND {})", items.contains(&Item::Host)),
                ),
            ],
        };
        self.run("BEGIN").await?;
        for (table, condition) in stale {
            let delete = format!("DELETE FROM jobtail.{table} WHERE host = $1 AND {condition}");
            self.rows(&delete, &[batch.host.clone().into()]).await?;
        }
        for (table, rows) in TABLES.iter().filter_map(|table| Some((table, batch.rows.get(table)?))) {
            let insert = format!(
                "INSERT INTO jobtail.{table} SELECT * FROM json_populate_recordset(NULL::jobtail.{table}, $1::json)"
            );
            self.rows(&insert, &[Value::Text(to_json(rows))]).await?;
        }
        self.run("COMMIT").await
    }
}
