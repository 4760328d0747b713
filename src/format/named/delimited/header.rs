//! What each column is for.

use std::hash::{DefaultHasher, Hash, Hasher};

use csv::StringRecord;
use foldhash::HashMap;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Delimited, Period, Spec, Spelling, filled_width, heading};

use super::super::value::is_blank;

/// What a column holds, if it is not one counter's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnRole {
    Station,
    Object,
    Date,
    Time,
    Minute,
    End,
    Period,
    Item,
    Suspect,
    Counter,
    Value,
}

impl ColumnRole {
    #[rustfmt::skip]
    pub const ALL: [Self; 11] = [
        Self::Station, Self::Object, Self::Date, Self::Time, Self::Minute, Self::End, Self::Period,
        Self::Item, Self::Suspect, Self::Counter, Self::Value,
    ];

    /// The column that the spec names for this role.
    pub fn in_spec(self, settings: &Delimited) -> Option<&str> {
        let name = match self {
            Self::Station => &settings.station,
            Self::Object => &settings.object,
            Self::Date => &settings.date,
            Self::Time => &settings.time,
            Self::Minute => &settings.minute,
            Self::End => &settings.end,
            Self::Period => match &settings.period {
                Some(Period::Column(name)) => return Some(name),
                _ => &None,
            },
            Self::Item => &settings.item,
            Self::Suspect => &settings.suspect,
            Self::Counter => &settings.counter,
            Self::Value => &settings.value,
        };
        name.as_deref()
    }

    pub fn heading(self, settings: &Delimited) -> Option<String> {
        let usual = match self {
            Self::Station => Some("station"),
            Self::Object => Some("object"),
            Self::Time => Some("time"),
            Self::Period if settings.period.is_none() && settings.end.is_none() => Some("period"),
            Self::Item => Some("item"),
            _ => None,
        };
        let usual = usual.filter(|usual| settings.ignore.iter().all(|own| heading(own) != *usual));
        self.in_spec(settings).or(usual).map(heading)
    }
}

pub struct Header {
    /// The offset of the first line below the header. It tells this header from the file's others.
    pub offset: usize,
    /// The headings, up to the last one that is not blank.
    pub headings: Vec<String>,
    roles: [Option<usize>; ColumnRole::ALL.len()],
    /// The columns that hold counters. The long form has none.
    pub columns: Vec<ValueColumn>,
    /// The columns without a heading, which must be blank. Those before the first heading are left
    /// out, since exports number their rows there.
    pub unnamed: Vec<usize>,
}

#[derive(Clone)]
pub struct ValueColumn {
    pub index: usize,
    pub counter: Spelling,
    pub unit: Option<String>,
}

impl Header {
    pub fn new(
        cells: &StringRecord,
        offset: usize,
        spec: &Spec,
        settings: &Delimited,
    ) -> Result<Self, Fault> {
        let width = filled_width(cells);
        // `limits.columns` counts only the counters that have values, so a header may name many
        // more.
        if width
            > spec.settings.limits.columns.saturating_add(ColumnRole::ALL.len()).saturating_mul(10)
        {
            let detail = format!("its header has {width} columns; raise limits.columns");
            return Err(Reason::Limit.because(detail));
        }
        let headings: Vec<_> = cells.iter().take(width).map(heading).collect();
        let column = |name: String| headings.iter().position(|own| *own == name);
        let roles = ColumnRole::ALL.map(|role| role.heading(settings).and_then(column));
        let mut header = Self { offset, headings, roles, columns: Vec::new(), unnamed: Vec::new() };
        if !header.is_long() {
            header.columns = header.counter_columns(cells, spec, settings);
            let named = (0..width).skip_while(|&index| header.headings[index].is_empty());
            header.unnamed = named.filter(|&index| cells[index].trim().is_empty()).collect();
        }
        Ok(header)
    }

    fn counter_columns(
        &self,
        cells: &StringRecord,
        spec: &Spec,
        settings: &Delimited,
    ) -> Vec<ValueColumn> {
        let ignored = settings.ignore.iter().chain(&settings.dimensions).map(|name| heading(name));
        let ignored: foldhash::HashSet<_> = ignored.chain([String::new()]).collect();
        let mut uses = HashMap::with_capacity_and_hasher(self.width(), Default::default());
        self.headings.iter().for_each(|name| *uses.entry(name).or_insert(0) += 1);
        let column = |(index, name): (usize, &String)| {
            let mut counter = spec.spellings.get(name.clone());
            // Two columns that differ only in case or spacing are two counters.
            if uses[name] > 1 {
                counter.name = cells[index].trim().into();
            }
            ValueColumn { index, counter, unit: None }
        };
        (self.headings.iter().enumerate())
            .filter(|&(index, name)| !ignored.contains(name) && !self.roles.contains(&Some(index)))
            .map(column)
            .collect()
    }

    pub fn width(&self) -> usize {
        self.headings.len()
    }

    pub fn column(&self, role: ColumnRole) -> Option<usize> {
        self.roles[role as usize]
    }

    pub fn is_long(&self) -> bool {
        self.column(ColumnRole::Value).is_some()
    }

    /// The heading that another header is most likely to have too.
    pub fn likeliest_heading(&self) -> &str {
        let first_role = self.roles.iter().flatten().next().copied();
        let index = first_role.or(self.columns.first().map(|column| column.index));
        index.map_or("", |index| &self.headings[index])
    }

    pub fn take_units(&mut self, cells: &StringRecord) {
        for column in &mut self.columns {
            let unit = cells.get(column.index).map(str::trim).filter(|unit| !is_blank(unit));
            column.unit = unit.map(String::from);
        }
    }

    /// A hash that is equal for headers with the same counters, in whatever order.
    pub fn digest(&self) -> u64 {
        self.columns.iter().map(|column| digest(&column.counter.name)).fold(0, u64::wrapping_add)
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
