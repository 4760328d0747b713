//! Reads and checks one row of `fields.csv`.

use std::collections::BTreeMap;

use crate::column::declared_name;
use crate::number::{Ratio, integer, without_percent};
use crate::sheet::SheetRow;
use crate::{
    ByteOrder, Extent, Field, Item, Kind, Missing, RollUp, Scale, Type, is_key_column, suggest,
};

pub const COLUMNS: &[&str] = &[
    "type",
    "size",
    "count",
    "group",
    "byte_order",
    "versions",
    "missing",
    "valid",
    "scale",
    "offset",
    "min",
    "max",
    "labels",
    "unit",
    "key",
    "over_time",
    "over_objects",
    "source",
    "description",
];

pub fn read(row: SheetRow, item: &Item, binary: bool) -> Option<Field> {
    let ty = if binary { row.require("type", str::parse) } else { row.parse("type", str::parse) };
    let ty = match ty {
        Some(Type::Utf16) if !binary => Type::Text,
        ty => ty.unwrap_or(Type::F64),
    };
    let name = match ty {
        Type::Skip if binary => String::new(),
        _ => row.require("field", declared_name)?,
    };
    let owned = |column| row.text(column).map(String::from);
    let yes_or_no =
        [("yes", true), ("y", true), ("true", true), ("1", true), ("x", true), ("key", true)];
    let yes_or_no =
        [&yes_or_no[..], &[("no", false), ("n", false), ("false", false), ("0", false)]].concat();
    let field = Field {
        name,
        ty,
        byte_order: row
            .choice("byte_order", &[("big", ByteOrder::Big), ("little", ByteOrder::Little)]),
        size: row.number("size", extent),
        count: row.number("count", extent),
        group: row.text("group").map(str::to_lowercase),
        versions: row.parse("versions", str::parse).unwrap_or_default(),
        missing: match ty {
            Type::Text | Type::Utf16 | Type::Skip => owned("missing").map(Missing::Text),
            _ => row.number("missing", |text| missing(text, ty, binary)),
        },
        valid: row.parse("valid", validity_bit),
        scale: scale(row),
        min: row.number("min", finite_number),
        max: row.number("max", finite_number),
        labels: row.parse("labels", labels).unwrap_or_default(),
        key: row.choice("key", &yes_or_no).unwrap_or(false),
        over_time: row.parse("over_time", roll_up).unwrap_or_default(),
        over_objects: row.parse("over_objects", roll_up).unwrap_or_default(),
        unit: owned("unit"),
        source: row.text("source").map(|cell| crate::sheet::unescape_cell(cell).into()),
        description: owned("description"),
    };

    if let Err((column, message)) = check(&field, item, binary) {
        row.mark(column, &message);
    }
    Some(field)
}

fn check(field: &Field, item: &Item, binary: bool) -> Result<(), (&'static str, String)> {
    let name = &field.name;
    let namesakes = || item.fields.iter().filter(|other| other.name == *name && !name.is_empty());
    let is_text = |field: &Field| field.kind() == Kind::String;
    let has_twin = |other: &Field| other.source.is_some() && other.source == field.source;
    Err(if is_key_column(name) && !(binary && name == "suspect") {
        ("field", format!("every item has a column `{name}`; choose another name"))
    } else if namesakes().any(|other| !binary || other.versions.overlaps(&field.versions)) {
        ("versions", format!("`{name}` comes twice in one version; give each row its own versions"))
    } else if namesakes().any(|other| {
        (is_text(other), other.count.is_some()) != (is_text(field), field.count.is_some())
    }) {
        (
            "type",
            format!("`{name}` is of another kind in another version; give this one a new name"),
        )
    } else if !binary && item.fields.iter().any(has_twin) {
        ("source", "another field reads the same counter; remove one".into())
    } else if !field.labels.is_empty() && !field.ty.is_integer() {
        ("labels", "only integers have labels; use a type such as u8".into())
    } else if is_text(field) && (field.scale != Scale::NONE || field.min.or(field.max).is_some()) {
        ("type", "text has no scale, offset, min or max; leave them blank".into())
    } else if field.min.zip(field.max).is_some_and(|(min, max)| min > max) {
        ("min", "`min` is above `max`; swap them".into())
    } else if namesakes().any(|other| {
        (&other.over_time, &other.over_objects) != (&field.over_time, &field.over_objects)
    }) {
        (
            "over_time",
            format!(
                "`{name}` is rolled up differently in another version; give both the same rules"
            ),
        )
    } else if field.key && field.count.is_some() {
        ("key", "an array cannot be a key; leave this blank".into())
    } else {
        return Ok(());
    })
}

fn extent(text: &str) -> Result<Extent, String> {
    if text.starts_with(char::is_alphabetic) {
        return Ok(Extent::Field(text.to_lowercase()));
    }
    let number = usize::try_from(integer(text)?).ok().filter(|&number| number > 0);
    number
        .map(Extent::Fixed)
        .ok_or_else(|| "this must be above 0; give a number, an earlier field, or `rest`".into())
}

fn missing(text: &str, ty: Type, binary: bool) -> Result<Missing, String> {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let unfit = || format!("{text} does not fit `{ty}`; give the raw value, before any scale");
    match ty.range() {
        _ if !binary && !is_hex && text.parse::<f64>().is_err() => Ok(Missing::Text(text.into())),
        None if !is_hex => text.parse().map(Missing::Number).map_err(|_| unfit()),
        range => {
            let (number, all_bits) = (integer(text)?, (1i128 << ty.bits().unwrap_or(64)) - 1);
            let fits = if is_hex {
                (0..=all_bits).contains(&number)
            } else {
                range.is_some_and(|range| range.contains(&number))
            };
            let bits = match ty {
                Type::Bcd if binary && !is_hex => u64::from_str_radix(&number.to_string(), 16).ok(),
                _ => Some((number & all_bits) as u64),
            };
            bits.filter(|_| fits).map(Missing::Bits).ok_or_else(unfit)
        }
    }
}

fn validity_bit(text: &str) -> Result<(String, u32), String> {
    let (name, bit) = text.split_once(':').unwrap_or((text, "0"));
    let bit = bit
        .trim()
        .parse()
        .map_err(|_| "this is no bit; write a field and its bit, as in flags:3")?;
    Ok((name.trim().to_lowercase(), bit))
}

fn scale(row: SheetRow) -> Scale {
    let scale = row.number("scale", Ratio::parse).unwrap_or(Ratio(1, 1));
    let offset = row.number("offset", Ratio::parse).unwrap_or(Ratio(0, 1));
    Scale::new(scale, offset).filter(|scale| scale.times != 0).unwrap_or_else(|| {
        row.mark("scale", "this scale cannot be applied; use one that is not 0, with fewer digits");
        Scale::NONE
    })
}

/// `95%` is 95, as it is in a file.
pub fn finite_number(text: &str) -> Result<f64, String> {
    let number = without_percent(text).parse().ok().filter(|number: &f64| number.is_finite());
    number
        .or(integer(text).ok().map(|number| number as f64))
        .ok_or_else(|| format!("`{text}` is not a number; write one like -140.5"))
}

fn labels(text: &str) -> Result<BTreeMap<i128, String>, String> {
    let mut labels = BTreeMap::new();
    for pair in text.split(['|', ';', '\n']).filter(|pair| !pair.trim().is_empty()) {
        let (code, label) = (pair.split_once('=').filter(|(_, label)| !label.contains('=')))
            .ok_or("these are no labels; write them like 0=idle|1=busy")?;
        if labels.insert(integer(code.trim())?, label.trim().to_string()).is_some() {
            return Err(format!("the code {code} comes twice; remove one"));
        }
    }
    Ok(labels)
}

pub fn roll_up(text: &str) -> Result<RollUp, String> {
    Ok(match text.to_lowercase().replace(' ', "").as_str() {
        "sum" => RollUp::Sum,
        "min" => RollUp::Min,
        "max" => RollUp::Max,
        "last" => RollUp::Last,
        "avg" => RollUp::Avg,
        "avg_db" => RollUp::AvgDb,
        other => match other.strip_prefix("avg(").and_then(|rest| rest.strip_suffix(')')) {
            Some(weight) => RollUp::AvgBy(weight.into()),
            None => {
                return Err(format!(
                    "unknown roll-up `{text}`; {}",
                    suggest(text, "sum min max last avg avg(field) avg_db".split(' '))
                ));
            }
        },
    })
}
