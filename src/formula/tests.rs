//! The tables that hold SQL, read through [`CompiledSpec::check`].

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::datatypes::Float64Type;
use datafusion::prelude::Expr;
use ranlake_spec::{Column, Kind, SpecFolder};

use super::*;

const SETTINGS: &str = r#"
format_version = 1
name = "small"
timezone = "UTC"

[source]
format = "3gpp"
"#;

/// A spec of XML files with one rule table, or else the text of its mistakes.
fn check(table: &str, text: &str) -> Result<CompiledSpec, String> {
    let files = [("spec.toml", SETTINGS), (table, text)];
    let files = files.map(|(name, text)| (name.into(), text.into())).into();
    let folder = SpecFolder { name: "small".into(), files };
    CompiledSpec::check(&folder).map_err(|error| error.to_string())
}

/// The value of `expression` for one row, given as the name and value of each column.
fn evaluate(expression: &Expr, row: &[(&str, f64)]) -> Option<f64> {
    let columns: Vec<_> = row.iter().map(|(name, _)| Column::new(name, Kind::Double)).collect();
    let array = |value: f64| Arc::new(Float64Array::from(vec![value])) as ArrayRef;
    let batch = RecordBatch::try_from_iter(row.iter().map(|&(name, value)| (name, array(value))));
    let result = compile(expression.clone(), &columns).unwrap().evaluate(&batch.unwrap()).unwrap();
    result.into_array(1).unwrap().as_primitive::<Float64Type>().iter().next().flatten()
}

#[test]
fn a_kpi_may_use_a_later_one_and_is_null_where_it_divides_by_zero() {
    let kpis = "kpi,expression\ndrop_rate,100 * drop_share\ndrop_share,calls.drops / calls.tries";
    let spec = check("kpis.csv", kpis).unwrap();
    let expression = &spec.analysis.kpi("drop_rate").unwrap().formula.expression;
    let rate = |tries| evaluate(expression, &[("calls.drops", 1.0), ("calls.tries", tries)]);
    assert_eq!([rate(4.0), rate(0.0)], [Some(25.0), None]);
}

#[test]
fn a_kpi_that_cannot_be_computed_is_a_mistake() {
    for (rows, message) in [
        ("a,b + 1\nb,a + 1", "`a` is made of itself"),
        ("a,sum(calls.drops)", "`sum` is an aggregate"),
        ("a,calls.drops > 1", "not a number"),
        ("a,1 + 1", "reads no counter"),
    ] {
        let mistakes = check("kpis.csv", &format!("kpi,expression\n{rows}")).err().unwrap();
        assert!(mistakes.contains(message), "{mistakes}");
    }
}

#[test]
fn a_measure_takes_a_counter_s_sum_or_else_adds_its_sub_counters() {
    let spec = check("measures.csv", "measure,item,expression\ntries,*cell,att_all").unwrap();
    let tries = |item: &str, row: &[(&str, f64)]| {
        let columns: Vec<_> = row.iter().map(|(name, _)| Column::new(name, Kind::Double)).collect();
        let measure = spec.analysis.measure("tries").unwrap();
        evaluate(&measure.expression(&ItemColumns::new(item, &columns)).unwrap()?, row)
    };
    assert_eq!(tries("ltecell", &[("att_1", 2.0), ("att_2", 3.0)]), Some(5.0));
    assert_eq!(tries("ltecell", &[("att_1", 2.0), ("att_sum", 9.0)]), Some(9.0));
    assert_eq!(tries("port", &[("att_sum", 9.0)]), None);
}
