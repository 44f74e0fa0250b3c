//! The fleet: a PostgreSQL database that holds a copy of each host's rows.
//!
//! No statement is prepared and nothing is set for a session, so that PgBouncer may pool by transaction.

mod batch;
mod read;
mod server;
mod write;

use std::time::Duration;

pub use batch::CopyBatch;
pub use read::Fleet;
use rusqlite::types::Value;
pub use server::Server;
use tokio_postgres::{
    Client,
    types::{ToSql, Type},
};

use super::{Error, Result, database::Row};
use crate::sys::runtime::Task;

/// Installs the tables, or upgrades them.
pub const SCHEMA: &str = include_str!("schema.sql");
const FORMAT: i64 = 2;
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);

/// Dropping it closes the connection, whatever the server is doing.
pub struct Connection {
    client: Client,
    _traffic: Task,
}

fn failure(error: tokio_postgres::Error) -> Error {
    use tokio_postgres::error::SqlState;
    Error::Fleet(match error.as_db_error() {
        Some(refusal) if *refusal.code() == SqlState::UNDEFINED_TABLE => {
            "the fleet's database has no tables; run `agent fleet-schema | psql URL`".to_owned()
        }
        Some(refusal) => format!("the fleet's database: {}", refusal.message()),
        None => format!("the fleet's database: {}", crate::sys::tls::describe(&error)),
    })
}

async fn answer<T>(request: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>) -> Result<T> {
    let answer = tokio::time::timeout(STATEMENT_TIMEOUT, request).await;
    answer.map_err(|_| Error::Fleet("the fleet's database does not answer".to_owned()))?.map_err(failure)
}

impl Connection {
    async fn rows(&self, statement: &str, values: &[Value]) -> Result<Vec<Row>> {
        let typed = values.iter().map(|value| -> (&(dyn ToSql + Sync), Type) {
            match value {
                Value::Integer(number) => (number, Type::INT8),
                Value::Real(number) => (number, Type::FLOAT8),
                Value::Text(text) => (text, Type::TEXT),
                Value::Blob(_) | Value::Null => (&None::<&str>, Type::TEXT),
            }
        });
        let typed: Vec<_> = typed.collect();
        let rows = answer(self.client.query_typed(statement, &typed)).await?;
        rows.iter().map(|row| values_of(row).map_err(failure)).collect()
    }

    /// Compiling a query over a night's runs takes the server longer than running it. The three go out together.
    async fn select(&self, select: &str, values: &[Value]) -> Result<Vec<Row>> {
        let (begun, rows, ended) = tokio::join!(
            biased;
            self.run("BEGIN READ ONLY; SET LOCAL jit = off"),
            self.rows(select, values),
            self.run("COMMIT")
        );
        begun.and(rows).and_then(|rows| ended.map(|()| rows))
    }

    async fn run(&self, script: &str) -> Result<()> {
        answer(self.client.batch_execute(script)).await
    }
}

fn values_of(row: &tokio_postgres::Row) -> std::result::Result<Row, tokio_postgres::Error> {
    let value = |(at, column): (usize, &tokio_postgres::Column)| {
        Ok(match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(at)?.into(),
            Type::INT4 => row.try_get::<_, Option<i32>>(at)?.into(),
            Type::BOOL => row.try_get::<_, Option<bool>>(at)?.into(),
            _ => row.try_get::<_, Option<String>>(at)?.into(),
        })
    };
    row.columns().iter().enumerate().map(value).collect::<std::result::Result<Vec<Value>, _>>().map(Row::from)
}
