//! Joins of results that have one row for each time and group.

use itertools::Itertools;

/// The SQL that matches the groups of the tables `a` and `b`, where null matches null. It starts
/// with `and`, to follow a condition on their times.
///
/// With `is not distinct from`, DataFusion would join on the time alone, then compare all pairs.
pub fn same_group(keys: &[&str]) -> String {
    let is_same = |key: &&str| {
        let [a, b] = ["a", "b"].map(|side| format!(r#"{side}."{key}""#));
        format!(" and coalesce({a}, '') = coalesce({b}, '') and ({a} is null) = ({b} is null)")
    };
    keys.iter().map(is_same).join("")
}

/// The query that gives each row of `a` the `coverage` of `b`, unless the row has its own. With
/// `adds_silent`, a group that reported nothing gets a row too.
pub fn with_coverage(
    keys: &[&str],
    values: &[String],
    has_its_own: bool,
    adds_silent: bool,
) -> String {
    let either = |key: &&str| format!(r#", coalesce(a."{key}", b."{key}") as "{key}""#);
    format!(
        "select coalesce(a.ts, b.ts) as ts{}{}, {} as coverage
         from a {} join b on a.ts = b.ts{} where a.ts is not null or b.coverage = 0",
        keys.iter().map(either).join(""),
        values.iter().map(|name| format!(r#", a."{name}""#)).join(""),
        if has_its_own { "coalesce(a.coverage, b.coverage)" } else { "b.coverage" },
        if adds_silent { "full" } else { "left" },
        same_group(keys),
    )
}

#[cfg(test)]
mod tests {
    use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
    use datafusion::logical_expr::LogicalPlan;
    use datafusion::prelude::SessionContext;
    use ranlake_base::runtime::block_on;

    use super::*;

    /// A condition that is no hash key would be tried on every pair of objects.
    #[test]
    fn coverage_is_joined_by_hashing_the_whole_group() {
        let session = SessionContext::new();
        for table in ["a", "b"] {
            let columns = "ts timestamp, station varchar, object varchar, coverage double";
            block_on(session.sql(&format!("create table {table} ({columns})"))).unwrap();
        }
        let query = with_coverage(&["station", "object"], &[], false, true);
        let plan = block_on(session.sql(&query)).unwrap().into_optimized_plan().unwrap();
        let mut joins = Vec::new();
        plan.apply(|part| {
            if let LogicalPlan::Join(join) = part {
                joins.push((join.on.len(), join.filter.clone()));
            }
            Ok(TreeNodeRecursion::Continue)
        })
        .unwrap();
        assert_eq!(joins, [(5, None)]);
    }
}
