//! Errors with PostgreSQL's codes, which some clients act on.

use std::fmt::Display;

use datafusion::error::DataFusionError;
use pgwire::error::{ErrorInfo, PgWireError};

pub const NOT_SUPPORTED: &str = "0A000";
pub const DATA_EXCEPTION: &str = "22000";
pub const INVALID_VALUE: &str = "22023";
pub const READ_ONLY: &str = "25006";
pub const NO_TRANSACTION: &str = "25P01";
pub const FAILED_TRANSACTION: &str = "25P02";
pub const NO_SAVEPOINT: &str = "3B001";
pub const CANNOT_PLAN: &str = "42000";
pub const SYNTAX: &str = "42601";
pub const UNDEFINED_OBJECT: &str = "42704";
pub const CANCELED: &str = "57014";
pub const IO: &str = "58030";

pub fn failure(code: &str, message: impl Display) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new(
        "ERROR".into(),
        code.into(),
        message.to_string(),
    )))
}

pub fn cannot_plan(error: DataFusionError) -> PgWireError {
    failure(CANNOT_PLAN, error.find_root().strip_backtrace())
}
