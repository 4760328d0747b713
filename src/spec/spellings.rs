//! Delimited text may spell a group or counter in any letter case and spacing. The spec's own
//! spelling is the one that the rule tables join on.

use foldhash::HashMap;

use super::{Item, Type, heading};

/// By their headings.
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
            (heading(&name), Spelling { name, values })
        };
        let groups =
            items.iter().map(|item| entry(&item.source, &item.name, DeclaredValues::Anything));
        let mut spellings: HashMap<_, _> = groups.collect();
        for field in items.iter().flat_map(|item| &item.fields) {
            let (heading, mut spelling) = entry(&field.source, &field.name, DeclaredValues::Number);
            // Where items disagree, no comma is rewritten.
            let was_verbatim = spellings.get(&heading).is_some_and(Spelling::is_verbatim);
            if was_verbatim || field.ty == Type::Text || field.count.is_some() {
                spelling.values = DeclaredValues::TextOrList;
            }
            spellings.insert(heading, spelling);
        }
        Self(spellings)
    }

    /// What the rule tables lack goes by its heading.
    pub fn get(&self, heading: String) -> Spelling {
        self.0
            .get(&heading)
            .cloned()
            .unwrap_or(Spelling { name: heading, values: DeclaredValues::Anything })
    }
}

impl Spelling {
    /// Whether its values stay as the file has them, commas and all.
    pub fn is_verbatim(&self) -> bool {
        self.values == DeclaredValues::TextOrList
    }
}
