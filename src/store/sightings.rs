//! The column that holds a run's sightings. A key or an ID that only repeats the run's key is left empty there.

use rusqlite::Row;

use super::{Sql, json_column, to_json};
use crate::model::Sighting;

fn names(sightings: &mut [Sighting]) -> impl Iterator<Item = &mut String> {
    sightings.iter_mut().flat_map(|sighting| std::iter::once(&mut sighting.key).chain(&mut sighting.id))
}

fn fill_in(sightings: &mut [Sighting], key: &str) {
    names(sightings).filter(|name| name.is_empty()).for_each(|name| name.push_str(key));
}

/// Leaves the sightings as they were.
pub fn to_column(sightings: &mut [Sighting], key: &str) -> String {
    names(sightings).filter(|name| *name == key).for_each(String::clear);
    let json = to_json(&sightings);
    fill_in(sightings, key);
    json
}

/// From a row that starts with the run's `key` and `sightings`.
pub fn from_row(row: &Row<'_>) -> Sql<Vec<Sighting>> {
    let mut sightings: Vec<Sighting> = json_column(row, 1)?;
    fill_in(&mut sightings, row.get_ref(0)?.as_str()?);
    Ok(sightings)
}
