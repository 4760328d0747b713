//! The operations on values in which PostgreSQL differs from Arrow.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use arrow::compute::kernels::numeric;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
    TimestampMicrosecondType,
};
use chrono::{DateTime, Offset};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::postgres::settings;

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// `timezone(zone, time)`, which is also `time AT TIME ZONE zone`. It has the session's zone.
    AtTimeZone(Arc<str>),
    /// What the clock shows in a time's own zone.
    WallClock,
    /// A double or a time as PostgreSQL spells it.
    Text,
    RoundHalfToEven,
    /// Its argument, unless that is zero.
    Divisor,
    /// An interval as whole days and a rest, where a month is 30 days. Arrow compares intervals
    /// part by part, and so takes `1 day` for more than `25 hours`.
    InDays,
    /// A sum, difference or product of integers, which fails where Arrow's would wrap.
    Checked(Operator),
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Kernel, Signature);

impl Kernel {
    pub fn function(self) -> ScalarUDF {
        let arguments = if matches!(self, Self::AtTimeZone(_) | Self::Checked(_)) { 2 } else { 1 };
        Function(self, Signature::any(arguments, Volatility::Immutable)).into()
    }

    pub fn call(self, value: Expr) -> Expr {
        self.function().call(vec![value])
    }
}

pub fn timestamp(zone: Option<&str>) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into))
}

fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn zone_of(kind: &DataType) -> Option<&str> {
    if let DataType::Timestamp(_, zone) = kind { zone.as_deref() } else { None }
}

/// Each time in `zone`.
fn local_times(times: &ArrayRef, zone: &str) -> Result<Vec<Option<DateTime<Tz>>>> {
    let (times, zone): (_, Tz) =
        (cast(times, &timestamp(zone_of(times.data_type())))?, zone.parse()?);
    let local =
        |micros: Option<i64>| Some(DateTime::from_timestamp_micros(micros?)?.with_timezone(&zone));
    Ok(times.as_primitive::<TimestampMicrosecondType>().iter().map(local).collect())
}

fn wall_clock(times: &ArrayRef, zone: &str) -> Result<ArrayRef> {
    let times = local_times(times, zone)?.into_iter();
    Ok(Arc::new(TimestampMicrosecondArray::from_iter(
        times.map(|time| Some(time?.naive_local().and_utc().timestamp_micros())),
    )))
}

fn in_days(
    IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano,
) -> IntervalMonthDayNano {
    const DAY: i128 = 86_400_000_000_000;
    let all = (30 * i128::from(months) + i128::from(days)) * DAY + i128::from(nanoseconds);
    let days = (all / DAY).clamp(i32::MIN.into(), i32::MAX.into());
    IntervalMonthDayNano::new(0, days as i32, (all % DAY) as i64)
}

fn time_as_text(time: DateTime<Tz>, has_zone: bool) -> String {
    let clock = time.format("%F %T%.6f").to_string();
    let offset = if has_zone { time.offset().fix().to_string() } else { String::new() };
    format!(
        "{}{}",
        clock.trim_end_matches('0').trim_end_matches('.'),
        offset.strip_suffix(":00").unwrap_or(&offset)
    )
}

fn double_as_text(value: f64) -> String {
    match format!("{value:e}")
        .split_once('e')
        .map(|(digits, exponent)| (digits, exponent.parse::<i32>().unwrap_or(0)))
    {
        Some((digits, exponent)) if !(-4..15).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => value.to_string().replace("inf", "Infinity"),
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.0 {
            Kernel::AtTimeZone(_) => "timezone",
            Kernel::WallClock => "wall_clock",
            Kernel::Text => "as_text",
            Kernel::RoundHalfToEven => "round_half_to_even",
            Kernel::Divisor => "divisor",
            Kernel::InDays => "in_days",
            Kernel::Checked(Operator::Plus) => "checked_sum",
            Kernel::Checked(Operator::Minus) => "checked_difference",
            Kernel::Checked(_) => "checked_product",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match (&self.0, arguments) {
            (Kernel::AtTimeZone(session), [_, DataType::Timestamp(_, None)]) => {
                timestamp(Some(session))
            }
            (Kernel::AtTimeZone(_), [_, DataType::Timestamp(..)]) | (Kernel::WallClock, _) => {
                timestamp(None)
            }
            (Kernel::AtTimeZone(_), _) => return exec_err!("AT TIME ZONE needs a timestamp"),
            (Kernel::Text, _) => DataType::Utf8,
            (Kernel::RoundHalfToEven | Kernel::Divisor, _) => DataType::Float64,
            (Kernel::InDays, _) => INTERVAL,
            (Kernel::Checked(_), _) => arguments[0].clone(),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let values = &arrays[arrays.len() - 1];
        let (own_zone, doubles) =
            (zone_of(values.data_type()), || cast(values, &DataType::Float64));
        let result: ArrayRef = match &self.0 {
            Kernel::AtTimeZone(session) => {
                let ColumnarValue::Scalar(name) = &call.args[0] else {
                    return exec_err!("the time zone must be a constant");
                };
                let zone = settings::zone(&name.to_string());
                let zone = zone.ok_or_else(|| {
                    exec_datafusion_err!("give the time zone {name} by a name such as Asia/Tokyo")
                })?;
                match own_zone {
                    Some(_) => wall_clock(values, &zone)?,
                    None => {
                        cast(&cast(values, &timestamp(Some(&zone)))?, &timestamp(Some(session)))?
                    }
                }
            }
            Kernel::WallClock => wall_clock(values, own_zone.unwrap_or("UTC"))?,
            Kernel::Text if values.data_type().is_floating() => Arc::new(StringArray::from_iter(
                doubles()?
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(|value| value.map(double_as_text)),
            )),
            Kernel::Text => {
                let times = local_times(values, own_zone.unwrap_or("UTC"))?.into_iter();
                Arc::new(StringArray::from_iter(
                    times.map(|time| Some(time_as_text(time?, own_zone.is_some()))),
                ))
            }
            Kernel::RoundHalfToEven => Arc::new(
                doubles()?
                    .as_primitive::<Float64Type>()
                    .unary::<_, Float64Type>(f64::round_ties_even),
            ),
            Kernel::InDays => Arc::new(
                cast(values, &INTERVAL)?
                    .as_primitive::<IntervalMonthDayNanoType>()
                    .unary::<_, IntervalMonthDayNanoType>(in_days),
            ),
            Kernel::Checked(Operator::Plus) => numeric::add(&arrays[0], values)?,
            Kernel::Checked(Operator::Minus) => numeric::sub(&arrays[0], values)?,
            Kernel::Checked(_) => numeric::mul(&arrays[0], values)?,
            Kernel::Divisor => match doubles()? {
                divisors
                    if divisors
                        .as_primitive::<Float64Type>()
                        .iter()
                        .any(|value| value == Some(0.0)) =>
                {
                    return exec_err!(
                        "division by zero; write nullif(divisor, 0) to get NULL instead"
                    );
                }
                divisors => divisors,
            },
        };
        let is_constant =
            call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            result.into()
        })
    }
}
