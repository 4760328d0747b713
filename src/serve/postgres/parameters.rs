//! Puts a prepared statement's values into its text, as typed literals. So a query is planned in
//! one way whether or not it has parameters, and against the tables as they are when it runs.

use std::error::Error;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use itertools::Itertools;
use pgwire::api::Type;
use pgwire::error::PgWireResult;
use postgres_types::{FromSql, Kind};

use super::failure::{INVALID_VALUE, failure};

type Decoded<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// One token of a query.
#[derive(Clone)]
pub struct Piece {
    pub text: String,
    /// The token in lower case. `None` for white space.
    pub word: Option<String>,
    pub is_parameter: bool,
}

#[derive(Clone)]
pub struct QueryText(pub Vec<Piece>);

/// Types and their arrays, with their names in a query. The first name is one that DataFusion knows.
const TYPES: &[(Type, Type, &[&str])] = &[
    (Type::BOOL, Type::BOOL_ARRAY, &["boolean", "bool"]),
    (Type::INT2, Type::INT2_ARRAY, &["smallint", "int2"]),
    (Type::INT4, Type::INT4_ARRAY, &["integer", "int", "int4"]),
    (Type::INT8, Type::INT8_ARRAY, &["bigint", "int8"]),
    (Type::OID, Type::OID_ARRAY, &["bigint", "oid"]),
    (Type::FLOAT4, Type::FLOAT4_ARRAY, &["real", "float4"]),
    (Type::FLOAT8, Type::FLOAT8_ARRAY, &["double", "float", "float8"]),
    (Type::NUMERIC, Type::NUMERIC_ARRAY, &["double", "numeric", "decimal"]),
    (Type::DATE, Type::DATE_ARRAY, &["date"]),
    (Type::TIME, Type::TIME_ARRAY, &["time"]),
    (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY, &["timestamp"]),
    (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY, &["timestamptz"]),
    (Type::INTERVAL, Type::INTERVAL_ARRAY, &["interval"]),
    (Type::TEXT, Type::TEXT_ARRAY, &["text", "varchar", "name"]),
];

impl Piece {
    /// The index of the parameter that the piece stands for.
    fn parameter(&self) -> Option<usize> {
        usize::from(self.text.strip_prefix('$').filter(|_| self.is_parameter)?.parse::<u16>().ok()?)
            .checked_sub(1)
    }
}

impl QueryText {
    pub fn parameters(&self) -> usize {
        self.0.iter().filter_map(Piece::parameter).max().map_or(0, |last| last + 1)
    }

    /// The text, with what `value` gives in place of each parameter.
    pub fn with(&self, value: impl Fn(usize) -> String) -> String {
        self.0
            .iter()
            .map(|piece| piece.parameter().map_or_else(|| piece.text.clone(), &value))
            .collect()
    }

    /// The words before and after the first use of a parameter.
    fn around(&self, parameter: usize) -> [Vec<&str>; 2] {
        let place =
            self.0.iter().position(|piece| piece.parameter() == Some(parameter)).unwrap_or(0);
        [&self.0[..place], &self.0[place + 1..]]
            .map(|side| side.iter().filter_map(|piece| piece.word.as_deref()).collect())
    }

    /// The type that the query casts a parameter to, or that its place demands.
    pub fn stated_type(&self, parameter: usize) -> Option<Type> {
        let [before, after] = self.around(parameter);
        if matches!(before[..], [.., "limit" | "offset"]) && after.first() != Some(&"::") {
            return Some(Type::INT8);
        }
        let is_cast = after.first() == Some(&"::") || before.ends_with(&["cast", "("]);
        let name = if after.get(2) == Some(&"with") { "timestamptz" } else { after.get(1)? };
        let (one, array, _) = TYPES.iter().find(|own| is_cast && own.2.contains(&name))?;
        Some(if after.get(2) == Some(&"[") { array } else { one }.clone())
    }

    /// Whether the parameter is the list in `x = any($1)`.
    pub fn is_list(&self, parameter: usize) -> bool {
        let [before, after] = self.around(parameter);
        matches!(before[..], [.., "any" | "all" | "some", "("]) && after.first() == Some(&")")
    }
}

pub fn array_of(element: &Type) -> Type {
    TYPES.iter().find(|own| own.0 == *element).map_or(Type::TEXT_ARRAY, |own| own.1.clone())
}

fn literal(kind: &Type, value: Option<&str>) -> String {
    let quoted = value.map_or("NULL".into(), |text| format!("'{}'", text.replace('\'', "''")));
    match TYPES.iter().find(|own| own.0 == *kind).map(|own| own.2[0]) {
        None | Some("text") if value.is_some() => quoted,
        name => format!("CAST({quoted} AS {})", name.unwrap_or("text")),
    }
}

/// A value of the type, for planning a query before its values are known.
pub fn stand_in(kind: &Type) -> String {
    match kind.kind() {
        Kind::Array(element) => format!("ARRAY[{}]", literal(element, None)),
        _ => literal(kind, None),
    }
}

/// A parameter as the client sent it, as SQL.
pub fn to_sql(kind: &Type, bytes: Option<&[u8]>, is_binary: bool) -> PgWireResult<String> {
    let Some(bytes) = bytes else { return Ok(literal(kind, None)) };
    let convert = || -> Decoded<String> {
        let Kind::Array(element) = kind.kind() else {
            let text = if is_binary {
                AsText::from_sql(kind, bytes)?.0
            } else {
                str::from_utf8(bytes)?.into()
            };
            return Ok(literal(kind, Some(&text)));
        };
        let values = match is_binary {
            true => Vec::<Option<AsText>>::from_sql(kind, bytes)?
                .into_iter()
                .map(|own| Some(own?.0))
                .collect(),
            false => elements(str::from_utf8(bytes)?).ok_or("it is no array of one dimension")?,
        };
        Ok(format!(
            "ARRAY[{}]",
            values.iter().map(|value| literal(element, value.as_deref())).join(", ")
        ))
    };
    convert().map_err(|error| {
        failure(INVALID_VALUE, format!("cannot read a parameter of the type {kind}: {error}"))
    })
}

/// The text of a value that came in the binary format.
struct AsText(String);

impl FromSql<'_> for AsText {
    fn from_sql(kind: &Type, bytes: &[u8]) -> Decoded<Self> {
        Ok(Self(match *kind {
            Type::BOOL => bool::from_sql(kind, bytes)?.to_string(),
            Type::INT2 => i16::from_sql(kind, bytes)?.to_string(),
            Type::INT4 => i32::from_sql(kind, bytes)?.to_string(),
            Type::INT8 => i64::from_sql(kind, bytes)?.to_string(),
            Type::OID => u32::from_sql(kind, bytes)?.to_string(),
            Type::FLOAT4 => f32::from_sql(kind, bytes)?.to_string(),
            Type::FLOAT8 => f64::from_sql(kind, bytes)?.to_string(),
            Type::NUMERIC => rust_decimal::Decimal::from_sql(kind, bytes)?.to_string(),
            Type::DATE => NaiveDate::from_sql(kind, bytes)?.to_string(),
            Type::TIMESTAMP => NaiveDateTime::from_sql(kind, bytes)?.to_string(),
            Type::TIMESTAMPTZ => DateTime::<Utc>::from_sql(kind, bytes)?.to_rfc3339(),
            Type::INTERVAL if bytes.len() == 16 => {
                let [days, months] =
                    [&bytes[8..12], &bytes[12..]].map(|part| i32::from_sql(kind, part));
                format!(
                    "{} months {} days {} microseconds",
                    months?,
                    days?,
                    i64::from_sql(kind, &bytes[..8])?
                )
            }
            _ if String::accepts(kind) => String::from_sql(kind, bytes)?,
            _ => return Err("send it as text".into()),
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// The elements of an array's text, such as `{a,"b,c",NULL}`.
pub fn elements(text: &str) -> Option<Vec<Option<String>>> {
    let inner = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut chars, mut found) = (inner.chars().peekable(), Vec::new());
    while chars.peek().is_some() {
        chars.peeking_take_while(|c| c.is_whitespace()).for_each(drop);
        let (is_quoted, mut element) = (chars.next_if_eq(&'"').is_some(), String::new());
        while let Some(next) = chars.next_if(|&c| c != if is_quoted { '"' } else { ',' }) {
            element.push(match next {
                '\\' => chars.next()?,
                '{' | '}' | '"' if !is_quoted => return None,
                plain => plain,
            });
        }
        let rest: String = chars.by_ref().take_while(|&c| c != ',').collect();
        found.push(match (is_quoted, rest.trim(), element.trim()) {
            (true, "\"", _) => Some(element),
            (true, ..) | (false, _, "") => return None,
            (false, _, bare) => (!bare.eq_ignore_ascii_case("null")).then(|| bare.into()),
        });
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_is_read_as_postgresql_writes_it_and_its_text_stays_text() {
        let sql = |text: &str| to_sql(&Type::TEXT_ARRAY, Some(text.as_bytes()), false).ok();
        assert_eq!(
            sql(r#"{ a b ,"c,\"d'",null,"NULL",""}"#).unwrap(),
            r#"ARRAY['a b', 'c,"d''', CAST(NULL AS text), 'NULL', '']"#
        );
        assert_eq!(sql("{}").unwrap(), "ARRAY[]");
        assert!(
            ["{{a}}", "a", r#"{"a}"#, r#"{"a"b}"#, "{a,,b}"]
                .into_iter()
                .all(|text| sql(text).is_none())
        );
    }
}
