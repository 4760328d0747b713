//! Faults that the spec's alerts and the job's checks should find.

use arrow::array::{AsArray, Float64Array, RecordBatch};
use arrow::compute::cast;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_formula::{Alert, SILENT_STATION, Sleeping, compile};
use ranlake_spec::{Column, HOUR, SECOND};
use serde::Serialize;

use super::Network;

#[derive(Serialize)]
pub struct PlantedFault {
    /// The name of the alert, or the quarantine reason, that should report the fault.
    pub name: String,
    pub station: u32,
    pub object: Option<u32>,
    pub from: i64,
    /// The end of the fault, which is exclusive.
    pub until: i64,
    #[serde(skip)]
    pub(super) effect: FaultEffect,
}

#[derive(Clone, PartialEq)]
pub(super) enum FaultEffect {
    /// The named item has these fixed values in these fields.
    Values(String, Vec<(String, f64)>),
    /// The named items get only this share of their usual load.
    Idle(Vec<String>, f64),
    Silence,
    FlippedBit,
    UnknownRecord,
}

/// Plants a fault of each kind among every twenty stations, in the last six hours. No two alerts
/// get their faults on the same object.
pub(super) fn plant(network: &Network, stations: u32, starts: &[i64]) -> Result<Vec<PlantedFault>> {
    let (spec, period) = (network.spec, i64::from(network.period) * SECOND);
    let Some(end) = starts.last().map(|last| last + period) else { return Ok(Vec::new()) };
    let before_end = |hours: i64| {
        starts.iter().copied().find(|&start| start >= end - hours * HOUR).unwrap_or(end - period)
    };
    let mut random = network.random("faults");
    let mut numbers: Vec<_> = (1..=stations).collect();
    random.shuffle(&mut numbers);
    let mut planted = Vec::new();
    let rules: Vec<_> = spec
        .analysis
        .alerts
        .iter()
        .map(|alert| Ok((alert, values_that_meet(alert)?)))
        .collect::<Result<_>>()?;
    for group in numbers.chunks(20) {
        let mut stations = group.iter().copied();
        let mut plant = |name: &str, station, object, (from, until), effect| {
            planted.push(PlantedFault { name: name.into(), station, object, from, until, effect })
        };
        // A station can fall silent only after it has reported, and only while others go on.
        if let Some(station) =
            (starts.len() > 1 && group.len() > 2).then(|| stations.next()).flatten()
        {
            plant(
                SILENT_STATION,
                station,
                None,
                (before_end(3).max(starts[1]), end),
                FaultEffect::Silence,
            );
        }
        // The last file is never overdue, so losing it raises no alert.
        let others: Vec<_> = stations.collect();
        let last_file = (end - period, end);
        if let Some(&station) = others.last().filter(|_| {
            spec.settings
                .binary
                .checksum
                .is_some_and(|checksum| checksum.algorithm != ranlake_spec::Algorithm::None)
        }) {
            plant("checksum", station, None, last_file, FaultEffect::FlippedBit);
        }
        if let [station, _, ..] = others[..] {
            plant("unknown_item", station, None, last_file, FaultEffect::UnknownRecord);
        }
        let sound = &others[..others.len().saturating_sub(1)];
        let mut objects = (0..network.objects).cartesian_product(sound);
        for ((alert, values), (object, &station)) in rules
            .iter()
            .filter_map(|(alert, values)| Some((alert, values.clone()?)))
            .zip(&mut objects)
        {
            let from = before_end(random.i64(2..=6));
            let until = from + (3 * i64::from(alert.window) * SECOND).max(HOUR / 2);
            plant(
                &alert.name,
                station,
                Some(object),
                (from, until),
                FaultEffect::Values(alert.item.clone(), values),
            );
        }
        for (rule, (object, &station)) in spec.analysis.sleeping.iter().zip(&mut objects) {
            // Some sleeping cells keep a trickle of traffic, and a few keep too much for the alert.
            let share = if group.len() < 20 { 0.0 } else { 0.15 * random.f64().powi(3) };
            plant(
                &rule.name,
                station,
                Some(object),
                (before_end(random.i64(2..=6)), end),
                FaultEffect::Idle(traffic_items(rule), share),
            );
        }
    }
    Ok(planted)
}

fn traffic_items(rule: &Sleeping) -> Vec<String> {
    rule.traffic.inputs.iter().filter_map(|input| input.item.clone()).collect()
}

/// Finds field values that meet an alert's condition, by trying each number in the condition and
/// its two neighbours. `None` if no combination meets it.
fn values_that_meet(alert: &Alert) -> Result<Option<Vec<(String, f64)>>> {
    const MOST_TRIES: usize = 100_000;
    let (condition, mut numbers) = (&alert.condition, vec![1.0]);
    if condition.inputs.is_empty()
        || condition.inputs.iter().any(|input| !input.column.is_counter() || input.column.array)
    {
        return Ok(None);
    }
    condition.expression.apply(|part| {
        if let Expr::Literal(value, _) = part
            && let Ok(ScalarValue::Float64(Some(number))) =
                value.cast_to(&arrow::datatypes::DataType::Float64)
        {
            numbers.push(number.round());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let near: Vec<f64> = [0.0, 1.0, -1.0]
        .iter()
        .flat_map(|step| numbers.iter().map(move |number| number + step))
        .collect();
    let tries: Vec<Vec<f64>> = condition
        .inputs
        .iter()
        .map(|_| near.clone())
        .multi_cartesian_product()
        .take(MOST_TRIES)
        .collect();
    let columns = condition.inputs.iter().map(|input| input.column.clone()).collect_vec();
    let array = |(index, column): (usize, &Column)| {
        let numbers = Float64Array::from_iter_values(tries.iter().map(|values| values[index]));
        Ok((column.name.clone(), cast(&numbers, column.field().data_type())?))
    };
    let arrays: Vec<_> = columns.iter().enumerate().map(array).collect::<Result<_>>()?;
    let batch = RecordBatch::try_from_iter(arrays)?;
    let compiled = compile(condition.expression.clone(), &columns)?;
    let holds = compiled.evaluate(&batch)?.into_array(tries.len())?;
    let found = holds.as_boolean().iter().position(|holds| holds == Some(true));
    Ok(found.map(|row| {
        condition.inputs.iter().map(|input| input.name()).zip(tries[row].iter().copied()).collect()
    }))
}
