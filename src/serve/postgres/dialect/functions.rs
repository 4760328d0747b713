//! The functions that tell of the server and of the session's settings.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};

use super::kernels::Kernel;
use crate::postgres::settings::Settings;

/// Clients choose their queries by the server's version.
const VERSION: &str = concat!("PostgreSQL 16.6 (ranlake ", env!("CARGO_PKG_VERSION"), ")");

/// Registers a function whose arguments must be constants.
fn register(
    state: &mut SessionState,
    name: &str,
    arguments: &[DataType],
    answer: impl Fn(&[String]) -> Result<String> + Send + Sync + 'static,
) -> Result<()> {
    let call = move |arguments: &[ColumnarValue]| {
        let constant = |argument: &ColumnarValue| match argument {
            ColumnarValue::Scalar(value) => Ok(value.to_string()),
            ColumnarValue::Array(_) => exec_err!("the name of a setting must be a constant"),
        };
        let arguments: Vec<_> = arguments.iter().map(constant).collect::<Result<_>>()?;
        Ok(ColumnarValue::Scalar(ScalarValue::from(answer(&arguments)?)))
    };
    let function =
        create_udf(name, arguments.into(), DataType::Utf8, Volatility::Stable, Arc::new(call));
    state.register_udf(function.into()).map(drop)
}

/// Makes one query follow `settings`.
pub fn apply_settings(state: &mut SessionState, settings: &Settings) -> Result<()> {
    use DataType::{Boolean, Utf8};
    state.config_mut().options_mut().execution.time_zone = Some(settings.zone());
    let follows_the_zone = state.scalar_functions().values();
    for function in Vec::from_iter(
        follows_the_zone.filter_map(|own| own.inner().with_updated_config(state.config_options())),
    ) {
        state.register_udf(function.into())?;
    }
    state.register_udf(Kernel::AtTimeZone(settings.zone().into()).function().into())?;

    let settings = settings.clone();
    let value = move |name: &str| {
        settings
            .get(name)
            .map(|own| own.1.to_string())
            .map_err(|_| exec_datafusion_err!("there is no setting `{name}`"))
    };
    let current = value.clone();
    register(state, "current_setting", &[Utf8], move |arguments| current(&arguments[0]))?;
    // asyncpg turns `jit` off in this way.
    register(state, "set_config", &[Utf8, Utf8, Boolean], move |arguments| {
        match value(&arguments[0])? {
            unchanged if unchanged == arguments[1] => Ok(unchanged),
            _ => exec_err!("change a setting with SET"),
        }
    })?;
    register(state, "version", &[], |_| Ok(VERSION.into()))?;
    register(state, "pg_advisory_unlock_all", &[], |_| Ok(String::new()))
}
