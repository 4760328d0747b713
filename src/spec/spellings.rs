//! Delimited text may spell a group or counter in any letter case and spacing. This module finds
//! the spec's own spelling, which is the one that the rule tables join on.

use foldhash::HashMap;

use super::{Item, Type, heading};

/// The declared groups and counters, each under its [`heading`].
pub struct Spellings(HashMap<String, Spelling>);

#[derive(Clone)]
pub struct Spelling {
    pub name: String,
    pub values: DeclaredValues,
}

/// What the rule tables say of a counter's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeclaredValues {
    Anything,
    Number,
    TextOrList,
}

impl Spellings {
    pub(super) fn new(items: &[Item]) -> Self {
        let entry = |source: &Option<String>, name: &String, values| {
            let name = source.as_ref().unwrap_or(name).clone();
            (key(&heading(&name)), Spelling { name, values })
        };
        let groups =
            items.iter().map(|item| entry(&item.source, &item.name, DeclaredValues::Anything));
        let mut spellings: HashMap<_, _> = groups.collect();
        for field in items.iter().flat_map(|item| &item.fields) {
            let (heading, mut spelling) = entry(&field.source, &field.name, DeclaredValues::Number);
            // If any item declares the counter as text or a list, its commas are left alone.
            let was_verbatim = spellings.get(&heading).is_some_and(Spelling::is_verbatim);
            if was_verbatim || field.ty == Type::Text || field.count.is_some() {
                spelling.values = DeclaredValues::TextOrList;
            }
            spellings.insert(heading, spelling);
        }
        Self(spellings)
    }

    /// The spec's spelling for `heading`. An undeclared name is spelled as the heading itself.
    pub fn get(&self, heading: String) -> Spelling {
        self.0
            .get(&key(&heading))
            .cloned()
            .unwrap_or(Spelling { name: heading, values: DeclaredValues::Anything })
    }
}

/// `Rate (%)` is `Rate(%)`.
fn key(heading: &str) -> String {
    heading.replace("_(", "(")
}

impl Spelling {
    /// Whether the counter's values stay as the file has them, with no comma read as a decimal
    /// mark.
    pub fn is_verbatim(&self) -> bool {
        self.values == DeclaredValues::TextOrList
    }
}
