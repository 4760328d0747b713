//! How each inbox was when a run last looked at it. It is kept beside the steps, since a look that
//! finds nothing new commits none.

use std::collections::BTreeMap;

use ranlake_base::Result;
use ranlake_storage::Storage;
use serde::{Deserialize, Serialize};

const PATH: &str = "_steps/inboxes";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// Empty for the one without a name.
    pub name: String,
    pub location: String,
    /// When it was last listed.
    pub last_success: Option<i64>,
    /// The records and archives that it holds, and that are not loaded yet.
    pub lag: u64,
    /// Why the last look failed.
    pub error: Option<String>,
}

impl Health {
    /// It is only a report, so one that is torn counts as none.
    pub fn read_all(lake: &Storage) -> Result<Vec<Self>> {
        Ok(lake
            .get(PATH)?
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default())
    }

    /// Keeps what other commands have said of other inboxes.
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
