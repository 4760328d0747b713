//! The plan that ran, with its row counts added up over all chunks.

use std::fmt;

use datafusion::physical_plan::{ExecutionPlan, displayable};
use indexmap::IndexMap;
use ranlake_format::Record;

use super::join::{Joined, RecordRoute};
use super::tables::RuleTables;

#[derive(Default)]
pub struct Explain {
    /// The operators from the top down, each with the rows that it gave.
    operators: Vec<(String, usize)>,
    unmatched: [usize; 2],
    /// The text of each layout's program, and the number of records that it read.
    layouts: IndexMap<String, usize>,
}

impl Explain {
    pub(super) fn add(&mut self, joined: &Joined, tables: &RuleTables, by_layout: &[Vec<&Record>]) {
        let mut operators = Vec::new();
        let mut inputs = [
            ("layouts", tables.layouts.len()),
            ("items", tables.items.len()),
            ("kinds of record", joined.routes.len()),
        ]
        .into_iter();
        describe(&*joined.plan, 0, &mut inputs, &mut operators);
        for (index, (line, rows)) in operators.iter_mut().enumerate() {
            let before = self.operators.get(index).map_or(0, |operator| operator.1);
            // Every chunk is joined to the same or more rules, so their rows must not be added up.
            *rows = if line.ends_with("layouts") || line.ends_with("items") {
                before.max(*rows)
            } else {
                before + *rows
            };
        }
        self.operators = operators;
        for route in &joined.routes {
            self.unmatched[0] += usize::from(*route == RecordRoute::NoItem);
            self.unmatched[1] += usize::from(matches!(route, RecordRoute::NoLayout { .. }));
        }
        for (program, records) in
            tables.programs.iter().zip(by_layout).filter(|(_, records)| !records.is_empty())
        {
            *self.layouts.entry(program.to_string()).or_default() += records.len();
        }
    }
}

fn describe(
    plan: &dyn ExecutionPlan,
    depth: usize,
    inputs: &mut impl Iterator<Item = (&'static str, usize)>,
    operators: &mut Vec<(String, usize)>,
) {
    let indent = "  ".repeat(depth);
    if plan.children().is_empty() {
        operators.extend(
            inputs.next().map(|(name, rows)| (format!("{indent}{}: {name}", plan.name()), rows)),
        );
    } else {
        let rows = plan.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0);
        operators.push((
            format!("{indent}{}", displayable(plan).one_line().to_string().trim_end()),
            rows,
        ));
    }
    plan.children().into_iter().for_each(|child| describe(&**child, depth + 1, inputs, operators));
}

impl fmt::Display for Explain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.operators.is_empty() {
            return writeln!(f, "No records were read, so no plan ran.");
        }
        for (line, rows) in &self.operators {
            writeln!(f, "{line}, rows={rows}")?;
        }
        writeln!(
            f,
            "Kinds of record without an item: {}. Without a layout: {}.",
            self.unmatched[0], self.unmatched[1]
        )?;
        self.layouts
            .iter()
            .try_for_each(|(program, records)| write!(f, "\n{records} records of {program}"))
    }
}
