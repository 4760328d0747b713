//! Turns a step's change to one table into an entry of that table's Delta log.

use std::collections::HashMap;

use bytes::Bytes;
use deltalake::kernel::transaction::CommitData;
use deltalake::kernel::{Action, Add, Metadata, Remove, StructType, Transaction};
use deltalake::protocol::{DeltaOperation, SaveMode};
use ranlake_base::Result;
use ranlake_ledger::TableState;
use serde_json::json;

use super::step::Change;
use crate::data_file::DataFile;
use crate::delta::{LogFile, MARKER, field};
use crate::rewrite::Edit;
use crate::stats::has_stats;

/// The bytes of the log entry. `stored` is the table's present metadata, which is needed only if
/// the change redefines a table that exists.
pub fn bytes(state: &TableState, change: &Change, stored: Option<&Metadata>) -> Result<Bytes> {
    let now = chrono::Utc::now().timestamp_millis();
    let mut actions = Vec::new();
    if change.base.is_none() {
        actions.push(Action::Protocol(serde_json::from_value(
            json!({"minReaderVersion": 1, "minWriterVersion": 2}),
        )?));
    }
    if change.redefines {
        actions.push(Action::Metadata(metadata(state, stored, now)?));
    }
    let partitions = |file: &DataFile| {
        let date = state
            .schema
            .column("date")
            .map(|column| (column.name.clone(), file.date.map(|date| date.to_string())));
        date.into_iter().collect::<HashMap<_, _>>()
    };
    let add = |file: &DataFile, data_change| {
        let (path, stats) = (file.path.clone(), Some(file.stats.to_json(file.rows, &state.schema)));
        Action::Add(Add {
            path,
            partition_values: partitions(file),
            size: file.size as i64,
            modification_time: now,
            data_change,
            stats,
            ..Add::default()
        })
    };
    actions.extend(change.adds.iter().map(|file| add(file, true)));
    let mut operation =
        DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None };
    if let Some(rewrite) = &change.rewrite {
        let data_change = rewrite.edit != Edit::Merge;
        actions.extend(rewrite.adds.iter().map(|file| add(file, data_change)));
        actions.extend(rewrite.removes.iter().map(|file| {
            Action::Remove(Remove {
                path: file.path.clone(),
                data_change,
                deletion_timestamp: Some(now),
                extended_file_metadata: Some(true),
                partition_values: Some(partitions(file)),
                size: Some(file.size as i64),
                ..Remove::default()
            })
        }));
        operation = match rewrite.edit {
            Edit::Merge => DeltaOperation::Optimize {
                predicate: None,
                target_size: rewrite.adds.iter().map(|file| file.size as i64).max().unwrap_or(0),
            },
            _ => DeltaOperation::Update { predicate: None },
        };
    }
    let marker =
        Transaction { app_id: MARKER.into(), version: state.step as i64, last_updated: Some(now) };
    let bytes = CommitData::new(actions, operation, HashMap::new(), vec![marker]).get_bytes()?;
    Ok(LogFile::Entry(state.version).sealed(&bytes))
}

/// The table's new metadata. It keeps the table's id, and any properties and columns that another
/// engine has added.
fn metadata(state: &TableState, stored: Option<&Metadata>, now: i64) -> Result<Metadata> {
    let schema = &state.schema;
    let mut fields: Vec<_> = schema.columns.iter().map(field).collect();
    let mut json = match stored {
        Some(stored) => {
            let theirs = stored.parse_schema().map_err(deltalake::DeltaTableError::from)?;
            let ours: foldhash::HashSet<_> =
                schema.columns.iter().map(|column| &column.name).collect();
            fields.extend(theirs.fields().filter(|field| !ours.contains(&field.name)).cloned());
            serde_json::to_value(stored)?
        }
        None => json!({
            "id": uuid::Uuid::new_v4(),
            "format": {"provider": "parquet", "options": {}},
            "partitionColumns": Vec::from_iter(schema.column("date").map(|column| &column.name)),
            "createdTime": now,
            "configuration": {},
        }),
    };
    json["schemaString"] = serde_json::to_string(
        &StructType::try_new(fields).map_err(deltalake::DeltaTableError::from)?,
    )?
    .into();
    json["description"] = json!(schema.description);
    let with_stats: Vec<_> = schema
        .columns
        .iter()
        .filter(|column| has_stats(column))
        .map(|column| column.name.as_str())
        .collect();
    let history = format!("interval {} seconds", state.history_seconds);
    let properties = [
        ("delta.dataSkippingStatsColumns", Some(with_stats.join(","))),
        ("delta.deletedFileRetentionDuration", Some(history.clone())),
        ("delta.logRetentionDuration", Some(history)),
        ("ranlake.source", schema.source.clone()),
    ];
    for (key, value) in properties.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        json["configuration"][key] = value.into();
    }
    Ok(serde_json::from_value(json)?)
}
