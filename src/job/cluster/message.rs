//! What goes to an executor, and what comes back.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, BinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use ranlake_base::{Error, Result};
use ranlake_inbox::Locations;
use ranlake_lake::DraftBase;
use ranlake_spec::SpecFolder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::load::Unit;
use crate::rows::FileFates;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What all parts of one piece of work have in common. It holds no credentials, since each machine
/// has its own.
#[derive(Serialize, Deserialize)]
pub struct WorkOrder {
    pub spec: SpecFolder,
    pub lake: String,
    pub work: ClusterWork,
}

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum ClusterWork {
    /// `unit` has no tasks here: they travel in the parts.
    Load {
        inboxes: Locations,
        unit: Unit,
    },
    Settle(DraftBase, FileFates),
    Derive(DraftBase),
    Merge(DraftBase),
}

/// The result of a part, or the message of its error.
pub type Reply<T> = Result<T, String>;

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(zstd::encode_all(&serde_json::to_vec(value)?[..], 1)?)
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(&zstd::decode_all(bytes)?)?)
}

pub static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let field = |name, data_type| Field::new(name, data_type, false);
    Arc::new(Schema::new(vec![field("part", DataType::UInt64), field("bytes", DataType::Binary)]))
});

/// A row that carries `bytes` of the part numbered `part`, or of that part's reply.
pub fn row(part: u64, bytes: &[u8]) -> Result<RecordBatch> {
    let (part, bytes) = (UInt64Array::from(vec![part]), BinaryArray::from_vec(vec![bytes]));
    Ok(RecordBatch::try_new(SCHEMA.clone(), vec![Arc::new(part), Arc::new(bytes)])?)
}

pub fn rows(batch: &RecordBatch) -> impl Iterator<Item = (u64, &[u8])> {
    let parts = batch.column(0).as_primitive::<UInt64Type>().values().iter().copied();
    parts.zip(batch.column(1).as_binary::<i32>().iter().flatten())
}

pub const MISMATCH: &str = "install one version of ranlake on every machine";

pub fn check_version(role: &str, of_client: &str) -> Result<()> {
    match of_client {
        VERSION => Ok(()),
        _ => Err(Error::Failed(format!(
            "the client is ranlake {of_client}, and the {role} is ranlake {VERSION}; {MISMATCH}"
        ))),
    }
}
