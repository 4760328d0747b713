//! What was passed over, counted by the pattern of its name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How many names had each pattern, such as `*.log`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ignored(pub BTreeMap<String, u64>);

impl Ignored {
    pub fn add(&mut self, name: &str) {
        let ending = crate::spec::base_name(name).rsplit_once('.');
        let pattern = ending.map_or("*".into(), |(_, ending)| format!("*.{ending}"));
        *self.0.entry(pattern).or_default() += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }
}
