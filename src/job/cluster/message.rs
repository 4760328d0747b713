//! What goes to an executor, and what comes back.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::job::load::{LoadTask, Loaded, Unit};
use crate::spec::Folder;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What every part of a unit shares. Credentials are not in it: each machine has its own.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub spec: Folder,
    pub inbox: String,
    pub lake: String,
    /// Without its tasks.
    pub unit: Unit,
}

/// The place of the first task in the unit, and the tasks that one executor takes.
pub type Part = (usize, Vec<LoadTask>);
/// With the next block of ids that the executor knows to be free.
pub type Reply = Result<(Loaded, i64), String>;

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(zstd::encode_all(&serde_json::to_vec(value)?[..], 1)?)
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(&zstd::decode_all(bytes)?)?)
}

pub fn row(value: &impl Serialize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([(
        "message",
        Arc::new(BinaryArray::from_vec(vec![&pack(value)?])) as ArrayRef,
    )])?)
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
