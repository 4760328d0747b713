//! The columns of a table, and the names that they may have.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::{DataType, Field, TimeUnit};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Long,
    Double,
    String,
    Boolean,
    Binary,
    Date,
    Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub array: bool,
    pub comment: Option<String>,
    pub unit: Option<String>,
    /// The vendor's own name for the counter.
    pub source: Option<String>,
}

impl Column {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.into(), kind, array: false, comment: None, unit: None, source: None }
    }

    pub fn described(name: &str, kind: Kind, comment: &str) -> Self {
        Self { comment: Some(comment.into()), ..Self::new(name, kind) }
    }

    /// The column of a counter that no rule table declares. Its name gives its type: `x_text` holds
    /// text, `x_list` arrays of doubles, and any other name doubles.
    pub fn for_found_counter(name: &str) -> Self {
        let kind = if name.ends_with("_text") { Kind::String } else { Kind::Double };
        Self { array: name.ends_with("_list"), ..Self::new(name, kind) }
    }

    pub fn find(columns: &[Self], name: &str) -> Result<Self, String> {
        columns.iter().find(|column| column.name == name).cloned().ok_or_else(|| {
            format!(
                "there is no field `{name}`; {}",
                super::suggest(name, columns.iter().map(|column| column.name.as_str()))
            )
        })
    }

    /// Whether the column holds measured numbers, unlike text or a key such as `period`.
    pub fn is_counter(&self) -> bool {
        matches!(self.kind, Kind::Long | Kind::Double) && !is_key_column(&self.name)
    }

    pub fn has_type_of(&self, other: &Self) -> bool {
        (self.kind, self.array) == (other.kind, other.array)
    }

    /// The column's type as Delta spells it, such as `long` or `array<double>`.
    pub fn type_name(&self) -> String {
        let kind = format!("{:?}", self.kind).to_lowercase();
        if self.array { format!("array<{kind}>") } else { kind }
    }

    pub fn element(&self) -> Arc<Field> {
        let data_type = match self.kind {
            Kind::Long => DataType::Int64,
            Kind::Double => DataType::Float64,
            Kind::String => DataType::Utf8,
            Kind::Boolean => DataType::Boolean,
            Kind::Binary => DataType::Binary,
            Kind::Date => DataType::Date32,
            Kind::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        };
        Arc::new(Field::new("element", data_type, true))
    }

    pub fn field(&self) -> Field {
        let element = self.element();
        let data_type =
            if self.array { DataType::List(element) } else { element.data_type().clone() };
        Field::new(&self.name, data_type, true)
    }
}

/// The columns that every item table starts with.
pub fn key_columns(named: bool) -> Vec<Column> {
    let mut columns = vec![
        Column::described("date", Kind::Date, "The day of ts in the spec's time zone"),
        Column::described("ts", Kind::Timestamp, "The start of the sample"),
        Column::described("period", Kind::Long, "The length of the sample in seconds"),
        Column::described("station", Kind::String, "The station that reported it"),
        Column::described("object", Kind::String, "What was measured, such as a cell"),
        Column::described("file_id", Kind::Long, "The file's row in the table files"),
    ];
    columns.extend(
        named.then(|| Column::described("suspect", Kind::Boolean, "The station doubts the sample")),
    );
    columns
}

pub fn is_key_column(name: &str) -> bool {
    ["date", "ts", "period", "station", "object", "file_id", "suspect"].contains(&name)
}

pub fn is_reserved_table(name: &str) -> bool {
    let tables = "items archives files quarantine runs changes raw rollups completeness alerts stations objects";
    tables.split(' ').any(|table| table == name)
}

const LONGEST_NAME: usize = 100;

/// The nearest name of the form `[a-z][a-z0-9_]*`. It is empty if `text` has no letter or digit.
pub fn safe_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_").to_lowercase();
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        name.insert_str(0, "n_");
    }
    name.truncate(LONGEST_NAME);
    name
}

/// Lowercases a name that a rule table gives, or fails if it cannot name a table or column.
pub fn declared_name(text: &str) -> Result<String, String> {
    let name = text.to_lowercase();
    let is_safe = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.len() <= 2 * LONGEST_NAME;
    is_safe.then_some(name).ok_or_else(|| {
        format!(
            "`{text}` cannot name a table or column; use letters, digits and `_`, as in `{}`",
            safe_name(text)
        )
    })
}

/// The description and the columns of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub description: Option<String>,
    /// The vendor's own name for the group of counters.
    pub source: Option<String>,
    pub columns: Vec<Column>,
    /// The vendor's names that one file has had beside another that differs only in letter case,
    /// as `MW` beside `mW`. Any other name is the same in any letter case.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub case_sensitive: BTreeSet<String>,
}

impl Schema {
    pub fn described(description: String, columns: Vec<Column>) -> Self {
        Self { description: Some(description), columns, ..Self::default() }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The columns that a Parquet file holds: all but `date`, which is in its path.
    pub fn stored_columns(&self) -> Vec<Column> {
        self.columns.iter().filter(|column| column.name != "date").cloned().collect()
    }

    /// Appends the columns of `other` that are new. A column that both have keeps its type, and
    /// takes its comment, unit and source from `other`.
    pub fn widen(&mut self, other: &Self) {
        let places: foldhash::HashMap<_, _> =
            self.columns.iter().map(|column| column.name.clone()).zip(0..).collect();
        for column in &other.columns {
            match places.get(&column.name).map(|&place: &usize| &mut self.columns[place]) {
                Some(stored) => {
                    *stored = Column { kind: stored.kind, array: stored.array, ..column.clone() }
                }
                None => self.columns.push(column.clone()),
            }
        }
        self.description = other.description.clone().or(self.description.take());
        self.case_sensitive.extend(other.case_sensitive.iter().cloned());
        self.source = other.source.clone().or(self.source.take());
    }
}
