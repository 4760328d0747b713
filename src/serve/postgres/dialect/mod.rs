//! Makes DataFusion give PostgreSQL's answer to a query that both accept. Nothing here drops or
//! guesses a part of a query: what cannot be given PostgreSQL's meaning is an error.

mod kernels;
mod refusals;

mod coercions;
mod functions;
mod operands;
mod patterns;
mod syntax;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::functions_aggregate::variance::var_samp_udaf;
use datafusion::prelude::SessionContext;
pub use functions::apply_settings;
pub use refusals::check_statement;
pub use syntax::respell;

pub fn register(session: &mut SessionContext) -> Result<()> {
    datafusion_pg_functions::register_all(session);
    session.register_udaf(var_samp_udaf().as_ref().clone().with_aliases(["variance"]).into())?;
    session.add_analyzer_rule(Arc::new(coercions::Coercions));
    session.register_expr_planner(Arc::new(operands::Operands))?;
    session.register_function_rewrite(Arc::new(patterns::TimePatterns))
}
