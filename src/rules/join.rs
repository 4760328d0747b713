//! The two hash joins. They see each kind of record once, however many records there are of it, and
//! are made anew for each chunk so that they see newly found rules.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{Schema, UInt64Type};
use datafusion::common::{JoinSide, JoinType};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{binary, col};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, collect};
use ranlake_base::Result;

use super::tables::{JoinRule, RuleTables};

type PhysicalPlan = Arc<dyn ExecutionPlan>;

/// All that the joins know of a record.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RecordKind {
    pub id: u64,
    pub sub_id: u64,
    pub version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecordRoute {
    NoItem,
    NoLayout { item: usize },
    Layout { item: usize, layout: usize },
}

pub struct Joined {
    /// One route for each kind of record, in their order.
    pub routes: Vec<RecordRoute>,
    pub plan: PhysicalPlan,
}

pub fn run(tables: &RuleTables, kinds: &[RecordKind]) -> Result<Joined> {
    let column = |value: fn(&RecordKind) -> u64| numbers(kinds.iter().map(value));
    let probe = table([
        ("kind", numbers(0..kinds.len() as u64)),
        ("id", column(|kind| kind.id)),
        ("sub_id", column(|kind| kind.sub_id)),
        ("version", column(|kind| kind.version)),
    ])?;
    let items = rule_table(&tables.items, ["id", "first_sub_id", "last_sub_id", "item"])?;
    let layouts = rule_table(&tables.layouts, ["item", "first_version", "last_version", "layout"])?;
    let with_items = right_join(items, probe, "sub_id", &["kind", "version"])?;
    let plan = right_join(layouts, with_items, "version", &["kind", "item"])?;

    static CONTEXT: std::sync::LazyLock<Arc<TaskContext>> = std::sync::LazyLock::new(Arc::default);
    let mut routes = vec![RecordRoute::NoItem; kinds.len()];
    for batch in futures::executor::block_on(collect(plan.clone(), CONTEXT.clone()))? {
        let [layouts, numbers, items] =
            [0, 1, 2].map(|index| batch.column(index).as_primitive::<UInt64Type>());
        for (layout, &number, item) in itertools::izip!(layouts, numbers.values(), items) {
            routes[number as usize] = match (item.map(|item| item as usize), layout) {
                (None, _) => RecordRoute::NoItem,
                (Some(item), None) => RecordRoute::NoLayout { item },
                (Some(item), Some(layout)) => RecordRoute::Layout { item, layout: layout as usize },
            };
        }
    }
    Ok(Joined { routes, plan })
}

/// Joins `records` to `rules` on the rule's key, where the column `in_range` lies in the rule's
/// range. Every record is kept. The result has the rule's target, or NULL, and then `kept`.
fn right_join(
    rules: PhysicalPlan,
    records: PhysicalPlan,
    in_range: &str,
    kept: &[&str],
) -> Result<PhysicalPlan> {
    let (left, right) = (rules.schema(), records.schema());
    let key = left.field(0).name();
    let on = vec![(col(key, &left)?, col(key, &right)?)];

    let number = right.index_of(in_range)?;
    let fields = [left.field(1), left.field(2), right.field(number)];
    let schema = Schema::new(fields.map(Clone::clone).to_vec());
    let at_most = |a: usize, b: usize| {
        binary(
            col(fields[a].name(), &schema)?,
            Operator::LtEq,
            col(fields[b].name(), &schema)?,
            &schema,
        )
    };
    let between = binary(at_most(0, 2)?, Operator::And, at_most(2, 1)?, &schema)?;
    let sides = [(1, JoinSide::Left), (2, JoinSide::Left), (number, JoinSide::Right)];
    let filter = JoinFilter::new(
        between,
        sides.map(|(index, side)| ColumnIndex { index, side }).into(),
        Arc::new(schema),
    );

    let kept = kept.iter().map(|name| Ok(left.fields().len() + right.index_of(name)?));
    Ok(HashJoinExecBuilder::new(rules, records, on, JoinType::Right)
        .with_partition_mode(PartitionMode::CollectLeft)
        .with_filter(Some(filter))
        .with_projection(Some(std::iter::once(Ok(3)).chain(kept).collect::<Result<_>>()?))
        .build_exec()?)
}

fn rule_table(rules: &[JoinRule], [key, first, last, target]: [&str; 4]) -> Result<PhysicalPlan> {
    let column = |value: fn(&JoinRule) -> u64| numbers(rules.iter().map(value));
    table([
        (key, column(|rule| rule.key)),
        (first, column(|rule| *rule.range.start())),
        (last, column(|rule| *rule.range.end())),
        (target, column(|rule| rule.target as u64)),
    ])
}

fn table(columns: [(&str, ArrayRef); 4]) -> Result<PhysicalPlan> {
    let batch = RecordBatch::try_from_iter(columns)?;
    let schema = batch.schema();
    Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], schema, None)?)
}

fn numbers(values: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(values))
}
