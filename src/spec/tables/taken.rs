//! Names that may be given only once.

use std::collections::HashSet;

pub struct TakenNames(HashSet<String>);

impl TakenNames {
    pub fn new(reserved: &[&str]) -> Self {
        Self(reserved.iter().map(ToString::to_string).collect())
    }

    pub fn take(&mut self, name: String) -> Result<String, String> {
        if self.0.insert(name.clone()) {
            Ok(name)
        } else {
            Err(format!("the name `{name}` is taken; choose another"))
        }
    }
}
