//! A step, as it is stored in the lake's `_steps` folder.

use std::collections::BTreeMap;

use bytes::Bytes;
use ranlake_base::{Error, Result};
use ranlake_ledger::{FORMAT_VERSION, State};
use ranlake_storage::Storage;
use serde::{Deserialize, Serialize};

use crate::data_file::DataFile;
use crate::rewrite::Edit;
use crate::seal::{Seal, SealState};

/// The folder that has a file for each recent step, named by its number.
pub const STEPS: &str = "_steps";

/// The file that holds the state after the last finished step. It is only a hint, and may be
/// behind.
pub const HEAD: &str = "_steps/head";

/// Every add, remove and schema change of one commit.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    format_version: u32,
    /// Makes the bytes of two writers' steps differ, as `Storage::create` requires.
    pub id: uuid::Uuid,
    /// The lake's state after the step.
    pub state: State,
    pub changes: BTreeMap<String, Change>,
}

/// What a step does to one table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    /// The table's version before the change. `None` if the change creates the table.
    pub base: Option<u64>,
    /// Whether the schema or properties change.
    pub redefines: bool,
    pub adds: Vec<DataFile>,
    pub rewrite: Option<Rewrite>,
}

/// An edit, with the files that it removes and adds when it is applied to the change's `base`
/// version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewrite {
    pub edit: Edit,
    pub removes: Vec<DataFile>,
    pub adds: Vec<DataFile>,
}

pub fn step_path(number: u64) -> String {
    format!("{STEPS}/{number}")
}

impl Step {
    pub fn new(state: State, changes: BTreeMap<String, Change>) -> Self {
        Self { format_version: FORMAT_VERSION, id: uuid::Uuid::new_v4(), state, changes }
    }

    pub fn to_bytes(&self) -> Result<Bytes> {
        Ok(Seal::ZSTD.insert(&zstd::encode_all(&serde_json::to_vec(self)?[..], 1)?, 0).into())
    }

    pub fn read(lake: &Storage, path: &str) -> Result<Option<Self>> {
        lake.get(path)?.map(|bytes| Self::parse(lake, path, &bytes)).transpose()
    }

    pub fn parse(lake: &Storage, path: &str, bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let damaged =
            |cause: &dyn std::fmt::Display| Error::damaged(format!("{lake}/{path}"), cause);
        if Seal::ZSTD.check(bytes, 0) == SealState::Broken {
            return Err(damaged(&"it fails its checksum"));
        }
        let json = zstd::decode_all(bytes).map_err(|error| damaged(&error))?;
        let step = serde_json::from_slice::<Self>(&json);
        let version = match &step {
            Ok(step) => Some(step.format_version),
            Err(_) => serde_json::from_slice(&json)
                .ok()
                .map(|Versioned { format_version }| format_version),
        };
        match version.filter(|&version| version > FORMAT_VERSION) {
            Some(version) => Err(Error::Spec(format!(
                "the lake {lake} has format version {version}, and this ranlake knows only {FORMAT_VERSION}; upgrade ranlake"
            ))),
            None => step.map_err(|error| damaged(&error)),
        }
    }
}

impl Change {
    pub fn new_files(&self) -> impl Iterator<Item = &DataFile> {
        self.adds.iter().chain(self.rewrite.iter().flat_map(|rewrite| &rewrite.adds))
    }
}
