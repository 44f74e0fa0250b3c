//! Each statement is kept once, compressed, for as long as a run has it.

use bstr::ByteVec;
use regex::bytes::Regex;
use rusqlite::{
    Connection, params,
    types::{Value, ValueRef},
};
use zstd::bulk::{Compressor, Decompressor};

use super::Sql;
use crate::model::{Sighting, TEXT_LIMIT};

/// Shorter text does not get smaller.
const COMPRESSED_FROM: usize = 256;
/// A text that was cut has a mark after the limit.
const LONGEST: usize = TEXT_LIMIT + 64;

fn failure(error: std::io::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}

fn packed(text: &str) -> Sql<Vec<u8>> {
    thread_local!(static PACKER: std::cell::RefCell<Compressor<'static>> = Default::default());
    PACKER.with_borrow_mut(|it| it.compress(text.as_bytes())).map_err(failure)
}

fn unpacked(value: ValueRef<'_>) -> Sql<Vec<u8>> {
    thread_local!(static UNPACKER: std::cell::RefCell<Decompressor<'static>> = Default::default());
    match value {
        ValueRef::Blob(packed) => UNPACKER.with_borrow_mut(|it| it.decompress(packed, LONGEST)).map_err(failure),
        other => Ok(other.as_bytes()?.to_vec()),
    }
}

/// Gives its row. The text is compared too, since a writer could craft one with the hash of another's.
pub fn store(sql: &Connection, hash: u64, text: &str) -> Sql<i64> {
    let mut select = sql.prepare_cached("SELECT id, text FROM statement WHERE hash = ?")?;
    let mut rows = select.query([hash as i64])?;
    while let Some(row) = rows.next()? {
        if unpacked(row.get_ref(1)?)? == text.as_bytes() {
            return row.get(0);
        }
    }
    let value = match text.len() {
        ..COMPRESSED_FROM => Value::Text(text.to_owned()),
        _ => Value::Blob(packed(text)?),
    };
    sql.prepare_cached("INSERT INTO statement (hash, text) VALUES (?, ?)")?.insert(params![hash as i64, value])
}

/// Puts the text back into a sighting that was stored without it.
pub fn fill_in(sql: &Connection, sighting: &mut Sighting) -> Sql<()> {
    if let Some(row) = sighting.statement.and_then(|it| it.row).filter(|_| sighting.sql.is_none()) {
        let mut select = sql.prepare_cached("SELECT text FROM statement WHERE id = ?")?;
        let text = select.query_row([row], |row| unpacked(row.get_ref(0)?))?;
        sighting.sql = Some(text.into_string_lossy());
    }
    Ok(())
}

pub fn link(sql: &Connection, statement: i64, run: i64) -> Sql<()> {
    let insert = "INSERT OR IGNORE INTO run_statement (statement, run) VALUES (?, ?)";
    sql.prepare_cached(insert)?.execute([statement, run]).map(drop)
}

pub fn unlink(sql: &Connection, statement: i64, run: i64) -> Sql<()> {
    sql.prepare_cached("DELETE FROM run_statement WHERE statement = ? AND run = ?")?.execute([statement, run]).map(drop)
}

pub fn remove_if_unused(sql: &Connection, statement: i64) -> Sql<()> {
    let delete =
        "DELETE FROM statement WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM run_statement WHERE statement = ?1)";
    sql.prepare_cached(delete)?.execute([statement]).map(drop)
}

/// The runs whose SQL matches.
pub fn search(sql: &Connection, pattern: &Regex) -> Sql<Vec<i64>> {
    let (mut select, mut found) = (sql.prepare("SELECT id, text FROM statement")?, Vec::new());
    let mut runs_of = sql.prepare("SELECT run FROM run_statement WHERE statement = ?")?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let is_match = match row.get_ref(1)? {
            ValueRef::Text(text) => pattern.is_match(text),
            packed => pattern.is_match(&unpacked(packed)?),
        };
        if is_match {
            found.extend(runs_of.query_map([row.get::<_, i64>(0)?], |row| row.get(0))?.collect::<Sql<Vec<i64>>>()?);
        }
    }
    Ok(found)
}
