//! What a run reads or writes: a table, a topic or a folder.

use serde::{Deserialize, Serialize};

/// The most tables kept for each side of a run, and partitions for each table.
const TABLE_LIMIT: usize = 512;
const PARTITION_LIMIT: usize = 32;
/// The system of every table in the metastore, whichever engine reaches it.
pub const METASTORE: &str = "hive";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    /// `database.table`, bare while the database is not known; a topic; or a path.
    pub name: String,
    /// Such as `hive` or `mysql://db1:3306`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<String>,
}

/// Most tables are in the metastore and show no partitions. Those are stored as their names alone.
pub(super) mod stored {
    use std::borrow::Cow;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{METASTORE, Table};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Form<'a> {
        Name(Cow<'a, str>),
        Whole(Cow<'a, Table>),
    }

    pub fn serialize<S: Serializer>(tables: &[Table], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(tables.iter().map(|table| match table.system.as_deref() {
            Some(METASTORE) if table.partitions.is_empty() => Form::Name(Cow::Borrowed(&table.name)),
            _ => Form::Whole(Cow::Borrowed(table)),
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Table>, D::Error> {
        let table = |form| match form {
            Form::Name(name) => Table { system: Some(METASTORE.to_owned()), ..Table::named(name.into_owned()) },
            Form::Whole(table) => table.into_owned(),
        };
        Ok(Vec::deserialize(input)?.into_iter().map(table).collect())
    }
}

/// What makes two mentions one table. A server has many names and replicas, so only its kind counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableId {
    /// In lower case.
    pub name: String,
    pub kind: String,
}

/// A name that stands for other tables. With none, it has been dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub name: String,
    pub tables: Vec<Table>,
}

impl Table {
    pub fn named(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// A folder without its partitions, or the metastore's table that lives there. A relative path could be anywhere.
    pub fn folder(location: &str) -> Option<Self> {
        let (system, path) = match location.split_once("://") {
            Some((scheme, rest)) => {
                let (server, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (Some(format!("{scheme}://{}", server.rsplit('@').next()?)).filter(|_| !server.is_empty()), path)
            }
            None => (None, location),
        };
        let folders: Vec<&str> = path.strip_prefix('/')?.split('/').filter(|folder| !folder.is_empty()).collect();
        let is_date = |folder: &str| folder.len() >= 4 && folder.bytes().all(|it| it.is_ascii_digit() || it == b'-');
        let varies = |folder: &&&str| {
            folder.contains(['=', '*', '?', '{', '[', '$'])
                || is_date(folder)
                || super::without_dates(folder) != **folder
        };
        let (fixed, rest) = folders.split_at(folders.iter().take_while(|folder| !varies(folder)).count());
        let is_value = |folder: &&str| folder.contains('=') || is_date(folder) || folder.parse::<u8>().is_ok();
        let partition: Vec<&str> = rest.iter().copied().take_while(is_value).collect();
        let partitions = Vec::from_iter(Some(partition.join("/")).filter(|it| !it.is_empty() && !it.contains('*')));
        let in_metastore = fixed.windows(2).rev().find_map(|pair| Some((pair[0].strip_suffix(".db")?, pair[1])));
        match in_metastore {
            Some((database, table)) => Some(Self {
                name: format!("{database}.{table}").to_lowercase(),
                system: Some(METASTORE.to_owned()),
                partitions,
            }),
            None => (!fixed.is_empty()).then(|| Self { name: format!("/{}", fixed.join("/")), system, partitions }),
        }
    }

    /// The name under which a table that a person has typed or pasted is looked up.
    pub fn typed(text: &str) -> String {
        let text = text.trim().replace('`', "");
        Self::folder(&text).map_or(text, |folder| folder.name).to_lowercase()
    }

    pub fn is_folder(&self) -> bool {
        self.name.starts_with('/')
    }

    /// Its database is not known.
    pub fn is_bare(&self) -> bool {
        !self.is_folder() && !self.name.contains('.')
    }

    pub fn id(&self) -> TableId {
        let kind = self.system.as_deref().and_then(|system| system.split(':').next()).unwrap_or_default();
        // A path with no scheme is on the cluster's own file system.
        let kind = if matches!(kind, "hdfs" | "viewfs") { "" } else { kind };
        TableId { name: self.name.to_lowercase(), kind: kind.to_owned() }
    }

    /// Whether this is `bare` with its database.
    pub fn qualifies(&self, bare: &Self) -> bool {
        self.system == bare.system && self.name.split_once('.').is_some_and(|(_, name)| name == bare.name)
    }

    /// Adds it, or its partitions if it is there. A name with a variable left in it is not known.
    pub fn add_to(self, tables: &mut Vec<Self>) {
        match tables.iter_mut().position(|known| known.name == self.name && known.system == self.system) {
            Some(at) => {
                let known = &mut tables[at].partitions;
                for partition in self.partitions {
                    // One with its dynamic values says more than its static part.
                    let extends = |long: &str, short: &str| {
                        long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                    };
                    if !known.iter().any(|known| extends(known, &partition)) {
                        known.retain(|known| !extends(&partition, known));
                        known.extend(Some(partition).filter(|_| known.len() < PARTITION_LIMIT));
                    }
                }
            }
            None if tables.len() < TABLE_LIMIT && !self.name.contains("${") => tables.push(self),
            None => {}
        }
    }

    /// Joins two sources' lists for one run. Only one of them may know a table's database.
    pub fn merge(tables: &mut Vec<Self>, others: Vec<Self>) {
        let (mine, theirs) = (std::mem::take(tables), &others);
        for (list, other_list) in [(&mine, theirs), (theirs, &mine)] {
            for table in list {
                let fuller = other_list.iter().find(|other| other.qualifies(table) && !list.contains(other));
                Self { name: fuller.unwrap_or(table).name.clone(), ..table.clone() }.add_to(tables);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_named_without_its_partitions() {
        for (location, expected) in [
            ("/ods/shipments/dt=20220411/", Some("/ods/shipments dt=20220411")),
            ("hdfs://nn:8020/warehouse/ODS.db/Orders/dt=1/hr=2/*", Some("ods.orders dt=1/hr=2")),
            ("/data/clicks/2026/03/11", Some("/data/clicks 2026/03/11")),
            ("s3a://key:secret@bucket/raw/part-*", Some("/raw ")),
            ("/inbox/stock_20221102.csv", Some("/inbox ")),
            ("relative/path", None),
            ("/", None),
        ] {
            let table = Table::folder(location);
            assert!(!format!("{table:?}").contains("secret"));
            assert_eq!(table.map(|it| format!("{} {}", it.name, it.partitions.concat())).as_deref(), expected);
        }
    }
}
