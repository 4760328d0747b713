//! A check is a condition on each row of an item, which is tested as the row loads.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExpr;

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub sql: String,
    /// An expression over [`ranlake_spec::Item::columns`] that is true for the rows that fail.
    pub fails: Arc<dyn PhysicalExpr>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Reject,
    Warn,
}
