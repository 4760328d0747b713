//! A comma in a value may be a decimal mark (`4,17`), group thousands (`1,234,567`), or separate
//! the bins of a list (`3,0,12`). All values of one counter in a file are read the same way: by the
//! first of those meanings that fits them all. If the file leaves a doubt, as `1,234` alone does,
//! the spec must give `delimited.decimal`.

use std::borrow::Cow;
use std::sync::LazyLock;

use indexmap::IndexMap;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{
    DeclaredValues, Spelling, ascii_number, is_ambiguous, plain_number, without_percent,
};
use regex::Regex;

use super::super::counters::Hasher;
use super::super::value::{list, plain_prefix};
use super::line::is_numeric;
use super::table::TextTable;

pub struct NumberReader<'a> {
    table: &'a TextTable<'a>,
    /// The spec's decimal mark.
    mark: Option<char>,
    survey: Option<Survey>,
}

/// What the whole file shows.
#[derive(Default)]
struct Survey {
    counters: IndexMap<String, Evidence, Hasher>,
    /// Whether some counter has values such as `4,17`, whose commas cannot group thousands.
    has_decimal_commas: bool,
    /// An example of a number with a decimal point, from a counter that has no decimal commas.
    decimal_point: Option<String>,
}

/// What one counter's values show.
#[derive(Default)]
struct Evidence {
    /// `None` if no value has a comma.
    commas: Option<CommaMeanings>,
    decimal_point: Option<String>,
}

/// What a counter's commas may mean. They can always be the separators of a list.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct CommaMeanings {
    decimal: bool,
    grouping: bool,
}

const LIST: CommaMeanings = CommaMeanings { decimal: false, grouping: false };
const DECIMAL: CommaMeanings = CommaMeanings { decimal: true, grouping: false };
const GROUPING: CommaMeanings = CommaMeanings { decimal: false, grouping: true };

impl<'a> NumberReader<'a> {
    pub fn new(table: &'a TextTable, mark: Option<char>) -> Self {
        Self { table, mark, survey: None }
    }

    /// Rewrites a number with a decimal point alone: `1.234,5 %` becomes `1234.5`. A list
    /// or other text stays as it is.
    pub fn normalize<'t>(
        &mut self,
        text: &'t str,
        counter: &Spelling,
    ) -> Result<Cow<'t, str>, Fault> {
        if counter.values == DeclaredValues::Number && stands_for_no_value(text) {
            return Ok("".into());
        }
        let text = if counter.is_verbatim() { text } else { without_percent(text) };
        if counter.is_verbatim() || !is_numeric(text) {
            return Ok(text.into());
        }
        if let Some(ascii) = ascii_number(text) {
            return Ok(self.normalize(&ascii, counter)?.into_owned().into());
        }
        if text.contains(',') {
            self.with_commas(text, counter)
        } else if is_ambiguous(text) {
            match self.mark {
                Some(',') => Ok(text.replace('.', "").into()),
                Some(_) => Ok(text.into()),
                None => match self.survey()?.has_decimal_commas {
                    true => Err(near_one_or_a_thousand(text)),
                    false => Ok(text.into()),
                },
            }
        } else if is_simple(text, '.') || (self.mark == Some('.') && text.matches('.').count() > 1)
        {
            Ok(text.into())
        } else {
            Ok(plain_number(text, true).unwrap_or(text.into()))
        }
    }

    fn with_commas<'t>(
        &mut self,
        text: &'t str,
        counter: &Spelling,
    ) -> Result<Cow<'t, str>, Fault> {
        let mark = self.mark;
        let survey = self.survey()?;
        let commas = survey.counters.get(&counter.name).and_then(|evidence| evidence.commas);
        let has_decimal_commas = mark == Some(',') || survey.has_decimal_commas;
        match (commas.unwrap_or(LIST), &survey.decimal_point) {
            (LIST, _) => Ok(text.into()),
            (GROUPING, _) if has_decimal_commas || !is_grouped(text) => Ok(text.into()),
            (GROUPING, _) => Ok(text.replace(',', "").into()),
            _ if !has_decimal_commas => Err(near_one_or_a_thousand(text)),
            (_, Some(other)) if mark.is_none() && counter.values == DeclaredValues::Anything => {
                Err(Reason::BadSyntax.because(format!(
                    "`{text}` may be a fraction or, beside `{other}`, two bins; set delimited.decimal"
                )))
            }
            _ => Ok(as_fraction(text).map_or(text.into(), Cow::Owned)),
        }
    }

    fn survey(&mut self) -> Result<&Survey, Fault> {
        if self.survey.is_none() {
            self.survey = Some(Survey::from_table(self.table, self.mark)?);
        }
        Ok(self.survey.get_or_insert_default())
    }
}

impl Survey {
    fn from_table(table: &TextTable, mark: Option<char>) -> Result<Self, Fault> {
        let mut counters = IndexMap::<String, Evidence, Hasher>::default();
        table.walk(&mut |_, line| {
            let Ok(line) = line else { return Ok(()) };
            for column in line.columns(table.spec).unwrap_or_default().iter() {
                let (text, name) = (&line.cells[column.index], &column.counter.name);
                if text.bytes().all(|byte| byte.is_ascii_digit()) || column.counter.is_verbatim() {
                    continue;
                }
                let known = counters.get_index_of(name);
                let index = known
                    .unwrap_or_else(|| counters.insert_full(name.clone(), Evidence::default()).0);
                let text = without_percent(text.trim());
                counters[index].add(ascii_number(text).as_deref().unwrap_or(text), mark);
            }
            Ok(())
        })?;
        let has_decimal_commas = counters.values().any(|evidence| evidence.commas == Some(DECIMAL));
        let decimal_point = (counters.values_mut())
            .filter(|evidence| !evidence.commas.is_some_and(|commas| commas.decimal))
            .find_map(|evidence| evidence.decimal_point.take());
        Ok(Self { counters, has_decimal_commas, decimal_point })
    }
}

impl Evidence {
    fn add(&mut self, text: &str, mark: Option<char>) {
        if self.decimal_point.is_none()
            && text.contains('.')
            && ((is_simple(text, '.') && !is_ambiguous(text))
                || (text.contains(',') && is_grouped(text)))
        {
            self.decimal_point = Some(text.into());
        }
        if !text.contains(',') || self.commas == Some(LIST) {
            return;
        }
        let before = self.commas.unwrap_or(CommaMeanings { decimal: true, grouping: true });
        let after = CommaMeanings {
            decimal: before.decimal && mark != Some('.') && as_fraction(text).is_some(),
            grouping: before.grouping && mark != Some(',') && is_grouped(text),
        };
        // Text such as `no, barred` says nothing about the counter's numbers.
        if after != LIST || list(text).is_some() {
            self.commas = Some(after);
        }
    }
}

/// The numbers of a plain value that has only one reading, as `417` and `3,0,12` have. Nearly all
/// values are such, and need no survey.
pub fn beyond_doubt<'n>(text: &str, numbers: &'n mut Vec<f64>) -> Option<&'n [f64]> {
    numbers.clear();
    plain_prefix::<b','>(text.as_bytes(), numbers).filter(|&length| length == text.len())?;
    let has_groups = || numbers[1..].iter().all(|&group| group >= 100.0) && is_grouped(text);
    let may_be_one_number = numbers.len() == 2 || numbers.len() > 2 && has_groups();
    (!may_be_one_number).then_some(numbers)
}

/// What reports show for a rate without attempts.
fn stands_for_no_value(text: &str) -> bool {
    let marks = [
        "-", "--", "–", "N/A", "NA", "NaN", "inf", "Infinity", "∞", "None", "/0", "#N/A", "#DIV/0",
        "#DIV/0!",
    ];
    marks.iter().any(|mark| mark.eq_ignore_ascii_case(text))
}

/// Whether `text` has only digits, perhaps a minus before them, and at most one `mark` among them.
fn is_simple(text: &str, mark: char) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, "0"));
    [whole, fraction]
        .iter()
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
}

/// `text` with a decimal point, if its comma can be a decimal mark.
fn as_fraction(text: &str) -> Option<String> {
    if is_simple(text, ',') {
        return Some(text.replace(',', "."));
    }
    let (_, fraction) = text.split_once(',').filter(|(_, after)| !after.contains([',', '.']))?;
    let plain = plain_number(text, true).ok().filter(|_| !fraction.is_empty())?;
    plain.parse::<f64>().is_ok().then(|| plain.into_owned())
}

/// Whether commas group the thousands of `text`. A 64-bit counter has at most seven groups.
fn is_grouped(text: &str) -> bool {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{3}){1,6}(\.[0-9]+)?$")
            .expect("the pattern is a constant")
    });
    GROUPED.is_match(text)
}

fn near_one_or_a_thousand(text: &str) -> Fault {
    Reason::BadSyntax
        .because(format!("`{text}` may be near one or near a thousand; set delimited.decimal"))
}
