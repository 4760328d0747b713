//! Writes the stored roll-ups: hours from samples, and days from hours.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use itertools::Itertools;

use super::Follower;
use crate::derive::rollup::{Grain, Rollup};
use crate::derive::{LakeReader, times};
use crate::error::Result;
use crate::lake::query::batches;
use crate::lake::{DataFile, Draft, Edit, Lake, RangeSet, State, conform};
use crate::spec::{Kind, Schema};

/// All the rows of a table at some times.
pub struct Computed {
    table: String,
    schema: Arc<Schema>,
    times: RangeSet,
    files: Vec<DataFile>,
}

pub fn compute(
    rollup: &Rollup,
    grain: Grain,
    source: &LakeReader,
    lake: &Lake,
    times: RangeSet,
) -> Result<Computed> {
    let (zone, table, schema, writer) =
        (source.zone(), rollup.table(grain), Arc::new(rollup.schema()), lake.file_writer());
    let rows = match grain {
        Grain::Hour => rollup.samples(source, &times)?,
        Grain::Day => rollup.stored_rows(source, Grain::Hour, &times)?,
    };
    let bucket = move |time| if grain == Grain::Hour { zone.hour(time) } else { zone.day(time) };
    source.session.register_udf(times::function("bucket", Kind::Timestamp, bucket));
    lake.start_clock();
    for batch in batches(rollup.over_time(source, rows, &[])?)? {
        let batch = conform(&batch?, &schema.columns[1..])?;
        let starts = batch.column(0).as_primitive::<TimestampMicrosecondType>();
        for day in starts.values().iter().dedup().unique().map(|&start| zone.day(start)).unique() {
            let whole_day = times::whole_days(&(day..=day).into(), zone);
            let of_day = filter_record_batch(
                &batch,
                &BooleanArray::from_unary(starts, |start| whole_day.contains(start)),
            )?;
            writer.write(&table, &schema, Some(zone.date(day)), &of_day)?;
        }
    }
    let files = writer.finish(1)?.remove(&table).unwrap_or_default().files;
    lake.keep_track(&table, &files);
    Ok(Computed { table, schema, times, files })
}

pub fn store(computed: Vec<Computed>, draft: &mut Draft) -> Result<()> {
    computed.iter().for_each(|rows| draft.declare(&rows.table, &rows.schema));
    draft.edit(
        computed
            .iter()
            .map(|rows| (rows.table.clone(), Edit::retract("ts", rows.times.clone())))
            .collect(),
    )?;
    computed.into_iter().for_each(|rows| draft.append(&rows.table, rows.files));
    Ok(())
}

/// Whether a field has become an array, or stopped being one.
pub fn has_other_types(follower: &Follower, state: &State) -> bool {
    let (Follower::Rollup(rollup, _), Some(stored)) =
        (follower, state.tables.get(&follower.name()))
    else {
        return false;
    };
    rollup.schema().columns.iter().any(|column| {
        stored.schema.column(&column.name).is_some_and(|stored| !stored.has_type_of(column))
    })
}

pub fn retype(followers: &[&Follower], draft: &mut Draft) -> Result<()> {
    for follower in followers {
        let (Follower::Rollup(rollup, _), table) = (follower, follower.name()) else { continue };
        let (mut schema, new) = (draft.state.tables[&table].schema.clone(), rollup.schema());
        schema
            .columns
            .iter_mut()
            .for_each(|column| *column = new.column(&column.name).unwrap_or(column).clone());
        draft.define(&table, schema);
        draft.edit(vec![(table, Edit::Recast)])?;
    }
    Ok(())
}
