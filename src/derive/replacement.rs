//! New data files for a derived table, and the edit that takes out the rows which they replace.

use ranlake_base::Result;
use ranlake_lake::{DataFile, Draft, Edit};
use ranlake_spec::Schema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Replacement {
    pub table: String,
    pub schema: Schema,
    pub edit: Edit,
    pub files: Vec<DataFile>,
}

/// Adds all the replacements to `draft` at once, so that the files that lose rows are rewritten in
/// parallel.
pub fn apply(replacements: Vec<Replacement>, draft: &mut Draft) -> Result<()> {
    for Replacement { table, schema, edit, .. } in &replacements {
        match edit {
            Edit::Recast => draft.define(table, schema.clone()),
            _ => draft.declare(table, schema),
        }
    }
    draft.edit(replacements.iter().map(|new| (new.table.clone(), new.edit.clone())).collect())?;
    replacements.into_iter().for_each(|new| draft.append(&new.table, new.files));
    Ok(())
}
