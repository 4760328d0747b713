//! PostgreSQL's patterns for times, such as `YYYY-MM-DD`, in place of the strftime ones that
//! DataFusion takes. A pattern with a `%` is left as a strftime pattern.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, lit};

/// Where one starts like another, the longer comes first.
const PATTERNS: &[(&str, &str)] = &[
    ("YYYY", "%Y"),
    ("yyyy", "%Y"),
    ("YY", "%y"),
    ("IYYY", "%G"),
    ("IW", "%V"),
    ("ID", "%u"),
    ("MM", "%m"),
    ("mm", "%m"),
    ("Month", ""),
    ("Mon", "%b"),
    ("FMMonth", "%B"),
    ("DDD", "%j"),
    ("DD", "%d"),
    ("dd", "%d"),
    ("Dy", "%a"),
    ("FMDay", "%A"),
    ("HH24", "%H"),
    ("hh24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("AM", "%p"),
    ("PM", "%p"),
    ("MI", "%M"),
    ("mi", "%M"),
    ("SSSS", ""),
    ("SS", "%S"),
    ("ss", "%S"),
    ("MS", "%3f"),
    ("US", "%6f"),
];

/// `None` if the pattern has a part that strftime lacks.
fn to_strftime(mut pattern: &str) -> Option<String> {
    let mut translated = String::new();
    while let Some(next) = pattern.chars().next() {
        let (part, rest) =
            match PATTERNS.iter().find_map(|own| Some((own.1, pattern.strip_prefix(own.0)?))) {
                Some(("", _)) => return None,
                Some(known) => known,
                None if next == '"' => {
                    pattern[1..].split_once('"').filter(|(quoted, _)| !quoted.contains('\\'))?
                }
                None if next.is_ascii_alphabetic() || next == '\\' => return None,
                None => pattern.split_at(next.len_utf8()),
            };
        (translated, pattern) = (translated + part, rest);
    }
    Some(translated)
}

#[derive(Debug)]
pub struct TimePatterns;

impl FunctionRewrite for TimePatterns {
    fn name(&self) -> &str {
        "time_patterns"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        _: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        let Expr::ScalarFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
        let takes_a_pattern = ["to_char", "to_date", "to_timestamp"].contains(&call.name());
        let Some(argument) = call.args.get_mut(1).filter(|_| takes_a_pattern) else {
            return Ok(Transformed::no(expr));
        };
        let Some(pattern) = argument.as_literal().and_then(|value| value.try_as_str()?) else {
            return plan_err!("the pattern of a time must be a constant");
        };
        if !pattern.contains('%') {
            *argument = lit(to_strftime(pattern).ok_or_else(|| {
                plan_datafusion_err!("ranlake does not know the pattern `{pattern}`")
            })?);
        }
        Ok(Transformed::yes(expr))
    }
}
