//! A TOML document that reports every mistake, where serde stops at the first.

use std::ops::Range;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::mistakes::SpecText;

pub struct Document<'a> {
    text: &'a SpecText<'a>,
    root: Spanned<DeTable<'a>>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a SpecText) -> Option<Self> {
        let mark =
            |error: toml::de::Error| text.mark(error.span().unwrap_or(0..0), error.message());
        DeTable::parse(&text.text).map(|root| Self { text, root }).map_err(mark).ok()
    }

    /// Deserializes the document. Each wrong key is marked and removed, and the rest is tried
    /// again.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Option<T> {
        let mut root = self.root.clone();
        loop {
            let error = match T::deserialize(Deserializer::from(root.clone())) {
                Ok(value) => return Some(value),
                Err(error) => error,
            };
            let span = error.span().unwrap_or(0..0);
            self.text.mark(span.clone(), &with_suggestion(error.message()));
            if !remove_key_at(root.get_mut(), &span) {
                return None;
            }
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.follow(path).len() == path.split('.').count()
    }

    /// Marks the value at a path like `binary.header.2` or, if that is absent, its nearest parent.
    pub fn mark(&self, path: &str, message: &str) {
        self.text.mark(self.follow(path).last().map_or(0..0, |value| value.span()), message);
    }

    fn follow(&self, path: &str) -> Vec<&Spanned<DeValue<'a>>> {
        let mut values: Vec<&Spanned<DeValue>> = Vec::new();
        for step in path.split('.') {
            let next = match values.last().map(|value| value.get_ref()) {
                None => self.root.get_ref().get(step),
                Some(DeValue::Array(values)) => {
                    step.parse().ok().and_then(|index: usize| values.get(index))
                }
                Some(other) => other.get(step),
            };
            let Some(next) = next else { break };
            values.push(next);
        }
        values
    }

    /// The values of `keys`, as a text that does not depend on comments, spacing or key order.
    pub fn canonical(&self, keys: &[&str]) -> String {
        let table =
            toml::Table::deserialize(Deserializer::from(self.root.clone())).unwrap_or_default();
        let mut values =
            serde_json::json!(keys.iter().map(|key| table.get(*key)).collect::<Vec<_>>());
        values.sort_all_objects();
        values.to_string()
    }
}

/// Removes the innermost key that `span` is part of.
fn remove_key_at(table: &mut DeTable, span: &Range<usize>) -> bool {
    let covers = |outer: Range<usize>| outer.start <= span.start && span.end <= outer.end;
    let inside = |value: &mut DeValue| match value {
        DeValue::Table(table) => remove_key_at(table, span),
        _ => false,
    };
    let removed_inside = table.iter_mut().any(|(_, value)| match value.get_mut() {
        DeValue::Array(values) => values.iter_mut().any(|value| inside(value.get_mut())),
        value => inside(value),
    });
    removed_inside || {
        let key = table.iter().find(|(key, value)| covers(key.span()) || covers(value.span()));
        key.map(|(key, _)| key.clone()).is_some_and(|key| table.remove(&key).is_some())
    }
}

/// Shortens serde's message for an unknown word, which lists every known one, to a suggestion.
fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let kinds = [("unknown field", "key"), ("unknown variant", "value")];
    match (kinds.iter().find(|(start, _)| message.starts_with(start)), quoted.next()) {
        (Some((_, kind)), Some(word)) => {
            format!("unknown {kind} `{word}`; {}", crate::suggest(word, quoted))
        }
        _ => message.into(),
    }
}
