//! Delimited text: a header that names the counters, and a line for each object and period. Or,
//! in the long form, a line for each value.

use csv::StringRecord;
use foldhash::{HashMap, HashSet};

use super::rows::{CounterId, GroupId, Key, Rows};
use crate::format::Parts;
use crate::format::parts::Value;
use crate::spec::{
    Delimited, Spec, Type, find_header, has_decimal_comma, heading, plain_number, time,
};
use crate::verdict::{Fault, Reason};

pub fn read(text: &str, parts: &Parts, rows: &mut Rows) -> Result<(), Fault> {
    let spec = rows.input.spec;
    let period = parts.period()?;
    let defaults = Defaults {
        station: parts.station(),
        start: parts.start(period.unwrap_or(0))?,
        period,
        item: item_of(spec, parts),
    };
    rows.header = (defaults.station.clone(), defaults.start);

    let required = required_columns(&spec.settings.delimited, &defaults);
    let no_header = || {
        Reason::BadHeader.because(format!(
            "no line names the columns {}; map them in [delimited]",
            required.join(", ")
        ))
    };
    let lines = || find_header(text, &required).ok_or_else(no_header);
    let (header, reader) = lines()?;
    let mut table = Table::new(&header, spec, defaults);
    table.decimal_commas = match spec.settings.delimited.decimal {
        Some(mark) => mark == ',',
        None => lines()?
            .1
            .into_records()
            .flatten()
            .any(|line| table.values(&line).any(|(_, text)| has_decimal_comma(text))),
    };

    let (mut sound, mut first_fault) = (0, None);
    for line in reader.into_records() {
        let line = line.map_err(|error| Reason::BadSyntax.because(error))?;
        if line.iter().all(|cell| cell.trim().is_empty()) || line == header {
            continue;
        }
        // A position lags behind the line ends before it.
        let offset = text
            .floor_char_boundary(line.position().map_or(0, |position| position.byte() as usize));
        let offset = text.len() - text[offset..].trim_start_matches(['\r', '\n']).len();
        match table.read(&line, offset, rows).map_err(|fault| fault.at(offset)) {
            Ok(()) => sound += 1,
            Err(fault) if matches!(fault.reason, Reason::BadSyntax | Reason::Limit) => {
                return Err(fault);
            }
            Err(fault) => {
                first_fault.get_or_insert_with(|| fault.clone());
                let reason =
                    if fault.reason == Reason::BadLength { fault.reason } else { Reason::BadValue };
                rows.reject(
                    None,
                    Fault { reason, ..fault }
                        .showing(text[offset..].lines().next().unwrap_or("").as_bytes()),
                )?;
            }
        }
    }
    // If no line is sound, it is the file that does not fit the spec.
    match first_fault.filter(|_| sound == 0) {
        Some(fault) if fault.reason == Reason::BadTime => Err(fault),
        Some(fault) => Err(Fault { reason: Reason::BadSyntax, ..fault }),
        None => Ok(()),
    }
}

/// What a line has when no column says otherwise.
struct Defaults {
    station: Option<String>,
    start: Option<i64>,
    period: Option<u32>,
    item: String,
}

fn item_of(spec: &Spec, parts: &Parts) -> String {
    match (parts.get("item"), &spec.items[..]) {
        (Some(item), _) => item.to_string(),
        (None, [only]) => only.source.as_ref().unwrap_or(&only.name).clone(),
        (None, _) => spec.settings.name.clone(),
    }
}

fn required_columns(map: &Delimited, defaults: &Defaults) -> Vec<String> {
    let station = map.station.as_deref().or(defaults.station.is_none().then_some("station"));
    let time = map.time.as_deref().or(defaults.start.is_none().then_some("time"));
    let others = [&map.object, &map.date, &map.period, &map.item, &map.counter, &map.value]
        .map(Option::as_deref);
    [station, time].into_iter().chain(others).flatten().map(heading).collect()
}

struct Table<'a> {
    spec: &'a Spec,
    defaults: Defaults,
    width: usize,
    /// Columns by their roles.
    roles: HashMap<&'static str, usize>,
    /// The other columns, with their counters' names.
    counters: Vec<(usize, String)>,
    known: HashMap<(GroupId, usize), CounterId>,
    /// The spec's own spelling of each item and counter, by its heading.
    spellings: HashMap<String, &'a str>,
    /// Counters that are declared as text or as lists, whose commas stay.
    verbatim: HashSet<&'a str>,
    decimal_commas: bool,
    /// The last time that was read, since most lines repeat it.
    last_time: Option<(String, u32, i64)>,
}

impl<'a> Table<'a> {
    fn new(header: &StringRecord, spec: &'a Spec, defaults: Defaults) -> Self {
        let map = &spec.settings.delimited;
        let headings: Vec<_> = header.iter().map(heading).collect();
        let column = |name: &str| headings.iter().position(|own| *own == heading(name));
        let usual = [
            ("station", &map.station),
            ("object", &map.object),
            ("time", &map.time),
            ("period", &map.period),
            ("item", &map.item),
        ];
        let usual = usual.map(|(role, name)| (role, Some(name.as_deref().unwrap_or(role))));
        let optional = [("date", &map.date), ("counter", &map.counter), ("value", &map.value)]
            .map(|(role, name)| (role, name.as_deref()));
        let roles: HashMap<_, _> = usual
            .into_iter()
            .chain(optional)
            .filter_map(|(role, name)| Some((role, column(name?)?)))
            .collect();

        let fields = || spec.items.iter().flat_map(|item| &item.fields);
        let spelling =
            |source: &'a Option<String>, name: &'a String| source.as_ref().unwrap_or(name).as_str();
        let items = spec.items.iter().map(|item| spelling(&item.source, &item.name));
        let names = items.chain(fields().map(|field| spelling(&field.source, &field.name)));
        let verbatim = fields().filter(|field| field.ty == Type::Text || field.count.is_some());
        let mut table = Self {
            spec,
            defaults,
            width: headings.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            roles,
            counters: Vec::new(),
            known: HashMap::default(),
            spellings: names.map(|name| (heading(name), name)).collect(),
            verbatim: verbatim.map(|field| spelling(&field.source, &field.name)).collect(),
            decimal_commas: false,
            last_time: None,
        };
        let ignored: Vec<_> = map.ignore.iter().map(|name| heading(name)).collect();
        let repeats = itertools::Itertools::counts(headings.iter());
        for (index, name) in headings.iter().enumerate() {
            if !name.is_empty()
                && !ignored.contains(name)
                && !table.roles.values().any(|&role| role == index)
            {
                // Two columns that differ only in case or spacing are two counters.
                let name =
                    if repeats[name] > 1 { header[index].trim().into() } else { table.spell(name) };
                table.counters.push((index, name));
            }
        }
        table
    }

    fn spell(&self, name: &str) -> String {
        let heading = heading(name);
        self.spellings.get(&heading).map_or(heading, |&spelling| spelling.into())
    }

    fn cell<'l>(&self, line: &'l StringRecord, role: &str) -> Option<&'l str> {
        line.get(*self.roles.get(role)?).map(str::trim)
    }

    /// The cells that hold values, each with its counter's name unless the line gives that.
    fn values<'l>(
        &'l self,
        line: &'l StringRecord,
    ) -> impl Iterator<Item = (Option<&'l (usize, String)>, &'l str)> {
        let long = self.cell(line, "value").map(|text| (None, text));
        let wide = self.counters.iter().filter(move |_| long.is_none());
        wide.filter_map(|counter| Some((Some(counter), line.get(counter.0)?.trim()))).chain(long)
    }

    fn read(&mut self, line: &StringRecord, offset: usize, rows: &mut Rows) -> Result<(), Fault> {
        if line.len() < self.width
            || line.iter().skip(self.width).any(|cell| !cell.trim().is_empty())
        {
            return Err(Reason::BadLength.because(format!(
                "the line has {} cells, and the header {}",
                line.len(),
                self.width
            )));
        }
        let period = match (self.cell(line, "period"), self.defaults.period) {
            (Some(text), _) => {
                time::seconds(text).map_err(|detail| Reason::BadValue.because(detail))?
            }
            (None, Some(period)) => period,
            (None, None) => {
                return Err(Reason::BadSyntax
                    .because("it has no period; give source.period or delimited.period"));
            }
        };
        let time = self.time(line, period, rows)?;
        let station = self
            .cell(line, "station")
            .or(self.defaults.station.as_deref())
            .filter(|name| !name.is_empty());
        let station =
            station.ok_or_else(|| Reason::BadValue.because("the line names no station"))?;
        let group = rows.group(&self.spell(self.cell(line, "item").unwrap_or(&self.defaults.item)));
        let object = self.cell(line, "object").unwrap_or_default();
        rows.row(&Key { station, group, object, time, period }, false, offset)?;

        let mut known = std::mem::take(&mut self.known);
        let own_name = self.cell(line, "counter").map(|name| self.spell(name)).unwrap_or_default();
        for (column, text) in self.values(line) {
            let (counter, name) = match column {
                Some((index, name)) => (
                    *known.entry((group, *index)).or_insert_with(|| rows.counter(group, name)),
                    name,
                ),
                None => (rows.counter(group, &own_name), &own_name),
            };
            let text = if self.verbatim.contains(name.as_str()) {
                Ok(text.into())
            } else {
                self.number(text)
            };
            rows.value(counter, &text?)?;
        }
        self.known = known;
        Ok(())
    }

    fn number<'t>(&self, text: &'t str) -> Result<std::borrow::Cow<'t, str>, Fault> {
        plain_number(text, self.decimal_commas).or_else(|_| {
            match self.spec.settings.delimited.decimal {
                Some(_) => Ok(text.replace(['.', ','], "").into()),
                None => Err(Reason::BadSyntax.because(format!(
                    "`{text}` may be near one or near a thousand; set delimited.decimal"
                ))),
            }
        })
    }

    fn time(&mut self, line: &StringRecord, period: u32, rows: &Rows) -> Result<i64, Fault> {
        let text = match (self.cell(line, "date"), self.cell(line, "time"), self.defaults.start) {
            (None, None, Some(start)) => return Ok(start),
            (date, time, _) => date.into_iter().chain(time).collect::<Vec<_>>().join(" "),
        };
        match &self.last_time {
            Some((last, last_period, time)) if (last, *last_period) == (&text, period) => Ok(*time),
            _ => {
                let format = self.spec.settings.delimited.time_format.as_deref();
                let time = Value::Text(text.clone()).time(format, rows.input, period)?;
                Ok(self.last_time.insert((text, period, time)).2)
            }
        }
    }
}
