//! The health of each inbox when a run last looked at it. It is stored outside the steps, because a
//! look that finds nothing new commits no step.

use std::collections::BTreeMap;

use ranlake_base::Result;
use ranlake_storage::Storage;
use serde::{Deserialize, Serialize};

const PATH: &str = "_steps/inboxes";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// The inbox's name, which is empty for an unnamed inbox.
    pub name: String,
    pub location: String,
    /// When the inbox was last listed without an error.
    pub last_success: Option<i64>,
    /// How many records and archives the inbox holds that are not loaded yet.
    pub lag: u64,
    /// Why the last look failed.
    pub error: Option<String>,
}

impl Health {
    /// The health of every inbox. The file is only a report, so a damaged one counts as empty.
    pub fn read_all(lake: &Storage) -> Result<Vec<Self>> {
        Ok(lake
            .get(PATH)?
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default())
    }

    /// Updates the inboxes in `new`, and keeps what other commands have recorded for other inboxes.
    pub fn write_all(new: &[Self], lake: &Storage) -> Result<()> {
        let mut all: BTreeMap<_, _> =
            Self::read_all(lake)?.into_iter().map(|own| (own.name.clone(), own)).collect();
        for health in new {
            let known = all.entry(health.name.clone()).or_default();
            let lag = if health.error.is_some() { known.lag.max(health.lag) } else { health.lag };
            *known = Self {
                last_success: health.last_success.or(known.last_success),
                lag,
                ..health.clone()
            };
        }
        lake.put(PATH, serde_json::to_vec(&Vec::from_iter(all.values()))?.into())
    }
}
