//! Reads one snapshot of the lake through DataFusion.

use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, Expr, SessionContext, col, lit};
use ranlake_base::runtime::block_on;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::ItemColumns;
use ranlake_lake::{Filter, Lake, Snapshot, from_batch};
use ranlake_ledger::State;
use ranlake_spec::{Column, Kind};
use serde::de::DeserializeOwned;

use super::times;
use crate::engine::{DataFiles, as_table, batches, session};

/// A snapshot, and the session in which its queries run.
pub struct LakeReader {
    pub snapshot: Snapshot,
    pub session: SessionContext,
}

impl LakeReader {
    /// Reads the latest step, with all the threads and memory that one query may have.
    pub fn new(lake: &Lake) -> Result<Self> {
        let memory = lake.options.memory;
        let session = session(memory.for_query(1), memory.threads())?;
        Ok(Self { snapshot: lake.snapshot()?, session })
    }

    pub fn state(&self) -> &State {
        &self.snapshot.state
    }

    /// The columns of each item.
    pub fn fields(&self) -> Vec<ItemColumns<'_>> {
        self.state()
            .items()
            .map(|(item, table)| ItemColumns::new(item, &table.schema.columns))
            .collect()
    }

    /// Reads `columns` from the files that `filter` cannot rule out. The rows themselves are not
    /// filtered. A column that a file lacks is NULL.
    pub fn table(&self, table: &str, columns: &[Column], filter: &Filter) -> Result<DataFrame> {
        let files = self.snapshot.files(table, filter)?;
        let stored = columns.iter().filter(|column| column.name != "date");
        let provider = DataFiles::new(&self.snapshot.storage, table, stored, files);
        Ok(self.session.read_table(as_table(Box::new(provider)))?)
    }

    /// Reads `columns` of the rows whose `ts` is in `times`.
    pub fn during(&self, table: &str, columns: &[Column], times: &RangeSet) -> Result<DataFrame> {
        let Some((first, last)) = times::bounds(times).map(RangeInclusive::into_inner) else {
            return Ok(self.table(table, columns, &Filter::AnyOf(&[]))?.limit(0, Some(0))?);
        };
        let rows = self
            .table(table, columns, &Filter::Numbers("ts", times))?
            .filter(col("ts").between(timestamp(first), timestamp(last)))?;
        if times.covers(first..=last) {
            return Ok(rows);
        }
        let times = times.clone();
        let is_wanted =
            times::udf("is_wanted", Kind::Boolean, move |time| times.contains(time).into());
        Ok(rows.filter(is_wanted.call(vec![col("ts")]))?)
    }

    /// Plans `query`, in which each of `views` is a table. Nothing is escaped, so `query` must hold
    /// no text from a station's file or from a request.
    pub fn sql(
        &self,
        query: &str,
        views: impl IntoIterator<Item = (impl AsRef<str>, DataFrame)>,
    ) -> Result<DataFrame> {
        for (name, view) in views {
            self.session.deregister_table(name.as_ref())?;
            self.session.register_table(name.as_ref(), view.into_view())?;
        }
        Ok(block_on(self.session.sql(query))?)
    }
}

fn timestamp(time: i64) -> Expr {
    lit(ScalarValue::TimestampMicrosecond(Some(time), Some("UTC".into())))
}

/// Runs `query`, and deserialises each row as a `T`.
pub fn collect<T: DeserializeOwned>(query: DataFrame) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    batches(query)?.try_for_each(|batch| from_batch(&batch?).map(|more| rows.extend(more)))?;
    Ok(rows)
}
