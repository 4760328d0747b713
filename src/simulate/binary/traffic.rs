//! Plausible values: they follow the time of day and a cell's size, with noise.

use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use fastrand::Rng;
use ranlake_formula::{Check, Formula};
use ranlake_spec::{Field, HOUR, Item, RollUp};

use super::Network;

/// Words that mark a counter as one that a healthy cell seldom increments.
const TROUBLE: [&str; 11] = [
    "fail", "err", "abnormal", "drop", "lost", "loss", "discard", "reject", "nack", "dtx",
    "retrans",
];
const OUTAGE: [&str; 3] = ["down", "outage", "unavail"];

pub struct TrafficModel<'a> {
    pub item: &'a Item,
    /// One curve for each of the item's fields.
    curves: Vec<Curve>,
    /// Pairs of field indexes, `(lesser, greater)`, from checks such as `drops <= attempts`.
    bounds: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
enum Curve {
    /// A count, with this mean per minute at full load.
    Counter(f64),
    /// A level that rises from the first value towards the second with the load.
    Gauge(f64, f64),
    Key,
}

impl Network<'_> {
    /// How busy an object is in the hour of `time`. An average object has the load 1 at its peak.
    pub(super) fn load(&self, station: u32, object: u32, time: i64) -> f64 {
        let size = 4f64.powf(self.random((station, object)).f64() - 0.5);
        let hour = f64::from(chrono::Timelike::hour(&self.spec.zone().local(time)));
        let daily = 0.6 - 0.4 * ((hour - 4.0) / 24.0 * std::f64::consts::TAU).cos();
        let chance =
            2f64.powf(self.random((station, object, time.div_euclid(HOUR))).f64() * 0.6 - 0.3);
        size * daily * chance
    }
}

impl<'a> TrafficModel<'a> {
    pub fn new(item: &'a Item, checks: &[Check]) -> Self {
        let columns = item.columns();
        let named = |name: &str| {
            item.fields
                .iter()
                .enumerate()
                .filter(|(_, field)| field.name == name)
                .map(|(index, _)| index)
                .collect::<Vec<_>>()
        };
        let mut bounds = Vec::new();
        for check in checks.iter().filter_map(|check| Formula::condition(&check.sql, &columns).ok())
        {
            for part in split_conjunction(&check.expression) {
                let Expr::BinaryExpr(BinaryExpr { left, op, right }) = part else { continue };
                let (lesser, greater) = match (&**left, op, &**right) {
                    (Expr::Column(a), Operator::LtEq | Operator::Lt, Expr::Column(b)) => (a, b),
                    (Expr::Column(a), Operator::GtEq | Operator::Gt, Expr::Column(b)) => (b, a),
                    _ => continue,
                };
                bounds.extend(itertools::iproduct!(named(&lesser.name), named(&greater.name)));
            }
        }
        Self { item, curves: item.fields.iter().map(Curve::for_field).collect(), bounds }
    }

    /// A value for each field, in the field's scaled unit, for row `row` of a record.
    pub fn sample(&self, load: f64, seconds: u32, row: usize, random: &mut Rng) -> Vec<f64> {
        let value = |curve: &Curve| match *curve {
            Curve::Counter(rate) => {
                let mean = rate * load * f64::from(seconds) / 60.0;
                (mean + (random.f64() - 0.5) * (3.0 * mean.sqrt()).min(2.0 * mean) + random.f64())
                    .floor()
            }
            Curve::Gauge(low, high) => {
                low + (high - low) * (0.4 * load * (0.9 + 0.2 * random.f64())).min(1.0)
            }
            Curve::Key => row as f64 + 1.0,
        };
        let mut values: Vec<_> = self.curves.iter().map(value).collect();
        for (value, field) in values.iter_mut().zip(&self.item.fields) {
            *value = value.min(field.max.unwrap_or(f64::MAX)).max(field.min.unwrap_or(f64::MIN));
        }
        for &(lesser, greater) in &self.bounds {
            values[lesser] = values[greater]
                - (values[greater].abs() * 0.02 * random.f64() + random.f64()).floor();
        }
        values
    }
}

impl Curve {
    fn for_field(field: &Field) -> Self {
        let has = |words: &[&str]| {
            field.name.split('_').any(|own| words.iter().any(|word| own.starts_with(word)))
        };
        let scaled = |raw: i128| field.scale.doubles()(raw as f64);
        let range = field.ty.range().map_or((0.0, 100.0), |range| {
            (scaled(*range.start().max(&-100)), scaled(*range.end().min(&1000)))
        });
        match field.over_time {
            _ if field.key => Self::Key,
            RollUp::Sum if has(&OUTAGE) => Self::Counter(0.0),
            RollUp::Sum if has(&TROUBLE) => Self::Counter(0.1),
            RollUp::Sum if field.max.is_none() => Self::Counter(match field.ty.bits() {
                _ if has(&["time"]) => 2000.0,
                Some(33..) => 4e7,
                Some(17..) => 4000.0,
                Some(9..) | None => 40.0,
                Some(_) => 0.5,
            }),
            _ => Self::Gauge(field.min.unwrap_or(range.0), field.max.unwrap_or(range.1)),
        }
    }
}
