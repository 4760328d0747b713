//! What all dialects have in common: a block, which is a list of counters and then each object's
//! results.

use std::ops::Range;
use std::rc::Rc;

use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{SECOND, time};

use super::element::Element;
use super::lists::{CounterList, KnownLists};
use super::results::{ResultCounter, Results};
use super::senders::Senders;
use super::tags::{KnownTags, Label};
use crate::named::rows::{GroupId, RecordKey, RowBuilder};
use crate::named::value;

/// What earlier files have taught the scanner.
#[derive(Default)]
pub struct KnownMarkup {
    lists: KnownLists,
    tags: KnownTags,
    /// The root of the documents that it was learnt from, which decides what a tag means.
    root: String,
}

pub struct Block<'a, 'r> {
    pub rows: &'a mut RowBuilder<'r>,
    pub senders: &'a mut Senders,
    pub station: String,
    /// Empty if the block has no name.
    group: String,
    /// The id of `group`, once an object has needed it.
    group_id: Option<GroupId>,
    /// The start, and the seconds covered.
    pub period: Option<(i64, u32)>,
    pub object: String,
    pub suspect: bool,
    /// The whole file.
    text: &'a str,
    known: &'a mut KnownMarkup,
    list: Rc<CounterList>,
    list_text: ListText,
    in_object: bool,
    results: Results,
    /// The last time and duration as text, with the period that they gave. Most blocks of a
    /// document repeat them.
    last_period: Option<([String; 2], (i64, u32))>,
    /// The offset of the element in which unknown children were last rejected.
    last_stray_parent: Option<usize>,
    /// A fault for the first unknown element with a numeric attribute, which may be a value. It is
    /// raised only if the file gives no values at all.
    possible_values: Option<Fault>,
}

/// Where in the file the block's list of counters lies.
enum ListText {
    NotYet,
    /// The list is in [`KnownLists`], or has been offered to it.
    Known(Range<usize>),
    /// The list is not known yet. The string is the name of the element around it.
    New(Range<usize>, String),
    /// Other markup lies within the list, so it cannot be recognised by its text.
    Broken,
}

impl<'a, 'r> Block<'a, 'r> {
    pub fn new(
        text: &'a str,
        senders: &'a mut Senders,
        known: &'a mut KnownMarkup,
        rows: &'a mut RowBuilder<'r>,
    ) -> Self {
        Self {
            rows,
            senders,
            station: String::new(),
            group: String::new(),
            group_id: None,
            period: None,
            object: String::new(),
            suspect: false,
            text,
            known,
            list: Rc::default(),
            list_text: ListText::NotYet,
            in_object: false,
            results: Results::default(),
            last_period: None,
            last_stray_parent: None,
            possible_values: None,
        }
    }

    pub fn start_document(&mut self, root: &str) {
        let known = &mut *self.known;
        if known.root != root || known.lists.is_full() || known.tags.is_full() {
            *known = KnownMarkup { root: root.into(), ..KnownMarkup::default() };
        }
        (self.station, self.object, self.suspect) = Default::default();
        (self.period, self.last_period) = (None, None);
        self.start("");
    }

    /// Starts a new block. It forgets the counters, but keeps the station and period.
    pub fn start(&mut self, group: &str) {
        self.set_group(group);
        self.list_text = ListText::NotYet;
        if self.list.len() > 0 {
            self.list = Rc::default();
        }
    }

    pub fn set_group(&mut self, name: &str) {
        if self.group != name {
            name.clone_into(&mut self.group);
            self.group_id = None;
        }
    }

    pub fn ends_at(&mut self, end: &str, seconds: &str) -> Result<(), Fault> {
        self.set_period([end, seconds], |block| {
            let length = time::seconds(seconds).map_err(|why| Reason::BadTime.because(why))?;
            Ok((block.time(end, 0)? - i64::from(length) * SECOND, length))
        })
    }

    /// Sets the period that `read` makes of `texts`, unless they are those of the last time.
    fn set_period(
        &mut self,
        texts: [&str; 2],
        read: impl FnOnce(&Self) -> Result<(i64, u32), Fault>,
    ) -> Result<(), Fault> {
        self.period = Some(match &self.last_period {
            Some((last, period)) if *last == texts => *period,
            _ => {
                let period = read(self)?;
                self.last_period.insert((texts.map(String::from), period)).1
            }
        });
        Ok(())
    }

    /// Sets the period of a whole file.
    pub fn spans(&mut self, begin: &str, end: &str) -> Result<(), Fault> {
        let (end, begin) = (self.time(end, 0)?, self.time(begin, 1)?);
        let period = u32::try_from((end - begin) / SECOND).ok().filter(|&period| period > 0);
        let period =
            period.ok_or_else(|| Reason::BadTime.because("its end is not after its start"))?;
        (self.period, self.rows.header.1) = (Some((begin, period)), Some(begin));
        Ok(())
    }

    /// Sets a period that starts at `begin`.
    pub fn starts_at(&mut self, begin: &str, minutes: &str) -> Result<(), Fault> {
        self.set_period([begin, minutes], |block| {
            let seconds = minutes.parse::<u32>().ok().and_then(|minutes| minutes.checked_mul(60));
            let period = (seconds.filter(|&seconds| seconds > 0)).ok_or_else(|| {
                Reason::BadTime.because(format!("`{minutes}` is no interval in minutes"))
            })?;
            Ok((block.time(begin, period)?, period))
        })
    }

    /// Parses a time that is at least `period` seconds before the file was written. That decides
    /// between the two readings of a repeated local time.
    pub fn time(&self, text: &str, period: u32) -> Result<i64, Fault> {
        let input = self.rows.input;
        time::parse(text, input.spec.zone(), input.latest_start(period))
            .map_err(|why| Reason::BadTime.because(why))
    }

    /// Adds the counters that `element` names, each perhaps with its position.
    pub fn counters<'n>(
        &mut self,
        element: &Element,
        counters: impl IntoIterator<Item = (Option<u32>, &'n str)>,
    ) -> Result<(), Fault> {
        let (list, own) = (Rc::make_mut(&mut self.list), element.span.clone());
        counters.into_iter().try_for_each(|(position, name)| list.push(position, name))?;
        let adjoins = |before: &Range<usize>| {
            self.text.get(before.end..own.start).is_some_and(|gap| gap.trim_ascii().is_empty())
        };
        self.list_text = match std::mem::replace(&mut self.list_text, ListText::Broken) {
            _ if element.has_children => ListText::Broken,
            ListText::NotYet => ListText::New(own, element.parent.into()),
            ListText::Known(before) | ListText::New(before, _) if adjoins(&before) => {
                ListText::New(before.start..own.end, element.parent.into())
            }
            _ => ListText::Broken,
        };
        Ok(())
    }

    /// Takes a known list of counters at offset `at`, if the block has no list yet. Returns the
    /// offset after it, or `at` if there is none.
    pub fn scan_counters(&mut self, parent: &str, at: usize) -> usize {
        let ListText::NotYet = self.list_text else { return at };
        let rest = self.text.as_bytes()[at..].trim_ascii_start();
        let Some((list, length)) = self.known.lists.find(parent, rest) else { return at };
        let start = self.text.len() - rest.len();
        (self.list, self.list_text) = (list, ListText::Known(start..start + length));
        start + length
    }

    pub fn start_object(&mut self, element: &Element, object: &str) -> Result<(), Fault> {
        if self.in_object {
            let detail = format!("<{}> starts inside the results of another object", element.name);
            return Err(Reason::BadSyntax.because(detail));
        }
        if let ListText::New(span, parent) = &self.list_text {
            self.known.lists.add(parent, &self.text.as_bytes()[span.clone()], &self.list);
            self.list_text = ListText::Known(span.clone());
        }
        object.clone_into(&mut self.object);
        (self.suspect, self.in_object) = (false, true);
        self.results.clear();
        Ok(())
    }

    pub fn is_in_object(&self) -> bool {
        self.in_object
    }

    /// Adds a result. The attribute called `position` numbers its counter. Without that attribute,
    /// it belongs to the next counter.
    pub fn result(&mut self, element: &Element, position: &str, text: &str) -> Result<(), Fault> {
        let label = element.position(position)?.map_or(Label::None, Label::Position);
        self.labelled_result(element, label, text)
    }

    /// Adds a result whose element has its counter's name.
    pub fn result_by_own_name(&mut self, element: &Element, text: &str) -> Result<(), Fault> {
        let label = self.known.tags.label_of(element.name);
        self.labelled_result(element, label, text)
    }

    /// `label` must follow from the element's start tag alone.
    fn labelled_result(
        &mut self,
        element: &Element,
        label: Label,
        text: &str,
    ) -> Result<(), Fault> {
        self.known.tags.learn(self.text.as_bytes(), element, label);
        self.results.push(&self.list, label, text, element.span.start)
    }

    /// Adds a result for each counter, from text such as `7 0 12`.
    pub fn results_in_order(&mut self, element: &Element, text: &str) -> Result<(), Fault> {
        self.results.push_words(&self.list, text, element.span.start)
    }

    pub fn named_result(&mut self, element: &Element, name: &str, text: &str) -> Result<(), Fault> {
        self.results.push(&self.list, self.known.tags.label_of(name), text, element.span.start)
    }

    /// Stores a whole object, whose one result is a histogram of the group's name, such as `7 0 12`.
    pub fn histogram(&mut self, element: &Element, text: &str, bins: usize) -> Result<(), Fault> {
        self.results.clear();
        if self.list.len() == 0 {
            Rc::make_mut(&mut self.list).push(None, &self.group)?;
        }
        let counts = self.results.push_bins(&self.list, text, element.span.start)?;
        if counts == bins {
            return self.finish_object(element, "");
        }
        let detail = format!("`{}` has {counts} counts for {bins} bins", self.object);
        let fault = Reason::BadLength.because(detail).at(element.span.start);
        let group = self.rows.group(&self.group);
        self.rows.reject(Some(group), fault.with_evidence(text.as_bytes()))
    }

    /// Takes results in known tags, from offset `at` on. Returns the offset after the last.
    pub fn scan_results(&mut self, at: usize) -> usize {
        self.results.scan(&self.list, &mut self.known.tags, self.text, at)
    }

    /// Stores the object's results. `text` is any text directly inside the object's element, and is
    /// rejected.
    pub fn finish_object(&mut self, element: &Element, text: &str) -> Result<(), Fault> {
        self.in_object = false;
        if !text.is_empty() {
            self.set_aside(element, text)?;
        }
        let (time, period) =
            self.period.ok_or_else(|| Reason::BadTime.because("these results have no period"))?;
        if self.station.is_empty() {
            return Err(Reason::BadHeader
                .because("it names no station; source.name_pattern can take one from its name"));
        }
        let group = match self.group.is_empty() {
            true => self.rows.group(class_of(&self.object)),
            false => *self.group_id.get_or_insert_with(|| self.rows.group(&self.group)),
        };
        let (results, counters) = (self.results.all.len(), self.list.len());
        if self.results.matched_by_order && results != counters {
            let detail = format!(
                "`{}` has {results} results for {counters} counters, so they cannot be matched",
                self.object
            );
            let fault = Reason::BadLength.because(detail).at(element.span.start);
            let whole = &self.text.as_bytes()[element.span.clone()];
            return self.rows.reject(Some(group), fault.with_evidence(whole));
        }
        let key = RecordKey { station: &self.station, group, object: &self.object, time, period };
        self.rows.row(&key, self.suspect, element.span.start)?;
        self.store_results(group)
    }

    fn store_results(&mut self, group: GroupId) -> Result<(), Fault> {
        let Self { rows, results, list, known, .. } = self;
        for result in &results.all {
            let (value, offset) = (results.value(result), result.offset as usize);
            let counter = match result.counter {
                ResultCounter::Listed(place) => list.id(place, group, rows),
                ResultCounter::Named(name) => known.tags.id(name, group, rows),
                ResultCounter::Unlisted => None,
            };
            let Some(counter) = counter else {
                let detail = format!("a result of `{}` belongs to no counter", self.object);
                let text = value.map(|value| value.to_string()).unwrap_or_default();
                let fault = Reason::BadLength.because(detail).at(offset);
                rows.reject(Some(group), fault.with_evidence(text.as_bytes()))?;
                continue;
            };
            match value {
                Some(value) => rows.parsed_value(counter, value, offset)?,
                None => rows.check_size()?,
            }
        }
        Ok(())
    }

    /// Handles an element that the dialect does not know. If it holds values it is rejected, so
    /// that they do not vanish in silence.
    pub fn unknown(&mut self, element: &Element, text: &str) -> Result<(), Fault> {
        let is_value = |text: &str| {
            let first = text.split([' ', '\t', '\r', '\n', ',']).next();
            first.and_then(value::number).is_some()
        };
        let has_number = element.has_attribute(is_value);
        let holds_values = match text {
            "" => self.in_object && has_number && !element.has_children,
            text => self.in_object || has_number || is_value(text),
        };
        if holds_values {
            return self.set_aside(element, text);
        }
        if has_number && self.possible_values.is_none() {
            self.possible_values = Some(stray(element, text));
        }
        Ok(())
    }

    /// Rejects an unknown element. Consecutive ones with the same parent count as one rejected
    /// record.
    fn set_aside(&mut self, element: &Element, text: &str) -> Result<(), Fault> {
        let parent = Some(element.parent_offset);
        if std::mem::replace(&mut self.last_stray_parent, parent) == parent {
            return Ok(());
        }
        self.rows.reject(None, stray(element, text))
    }

    pub fn finish(self) -> Result<(), Fault> {
        self.possible_values.filter(|_| !self.rows.has_values()).map_or(Ok(()), Err)
    }
}

fn stray(element: &Element, text: &str) -> Fault {
    let Element { name, parent, .. } = element;
    let detail = format!("it has values in <{name}> within <{parent}>, where its dialect has none");
    Reason::Unsupported.because(detail).at(element.span.start).with_evidence(text.as_bytes())
}

pub fn is_true(text: &str) -> bool {
    text == "1" || text.eq_ignore_ascii_case("true")
}

/// `UtranCell` for `RncFunction=1,UtranCell=7`. An object without a class is the station itself.
fn class_of(object: &str) -> &str {
    let class =
        object.rsplit(',').find_map(|part| part.split_once('=')).map(|(class, _)| class.trim());
    class.filter(|class| !class.is_empty()).unwrap_or("ManagedElement")
}
