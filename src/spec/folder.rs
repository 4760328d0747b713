//! The files of a spec, read from disk or built into the program.

use std::collections::BTreeMap;
use std::path::Path;

use include_dir::{Dir, include_dir};
use ranlake_base::{Error, Result};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../specs");
static PACKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../packs");

/// The rule tables. Each is a `.csv` file, or else an `.xlsx`.
pub(super) const TABLES: [&str; 11] = [
    "items",
    "fields",
    "checks",
    "measures",
    "kpis",
    "alerts",
    "kpi_alerts",
    "sleeping",
    "mutes",
    "stations",
    "objects",
];

/// The names of the built-in sets of measures and KPIs.
pub fn packs() -> impl Iterator<Item = &'static str> {
    PACKS.dirs().filter_map(|folder| folder.path().to_str())
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct SpecFolder {
    /// The path or built-in name, as the user gave it.
    pub name: String,
    /// The bytes of each file, by its name in lowercase.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl SpecFolder {
    pub fn open(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let folder =
            if path.is_file() { path.parent().unwrap_or(path).join(".") } else { path.into() };
        // A folder of data may well be called `3gpp`, so a folder hides the built-in spec of its
        // name only if it has a spec.toml.
        let built_in = Self::built_in(name).ok().filter(|own| own.files.contains_key("spec.toml"));
        match (Self::read(&folder), built_in) {
            (Ok(files), _) if files.contains_key("spec.toml") => {
                Ok(Self { name: name.into(), files })
            }
            (_, Some(built_in)) => Ok(built_in),
            (Ok(_), _) => Err(Error::Spec(format!("the folder {name} has no spec.toml"))),
            (Err(error), _) => Err(Error::Spec(format!(
                "cannot read the spec {name}: {error}; give a folder, or one of {}",
                built_in_names()
            ))),
        }
    }

    /// The built-in spec or pack of this name.
    pub fn built_in(name: &str) -> Result<Self> {
        let found =
            BUILT_IN.dirs().chain(PACKS.dirs()).find(|folder| folder.path() == Path::new(name));
        let folder = found.ok_or_else(|| {
            let packs = packs().collect::<Vec<_>>().join(", ");
            Error::Usage(format!(
                "no spec `{name}` is built in; use one of {}, or a pack: {packs}",
                built_in_names()
            ))
        })?;
        let files = folder.files().map(|file| (file_name(file.path()), file.contents().to_vec()));
        Ok(Self { name: name.into(), files: files.collect() })
    }

    fn read(folder: &Path) -> std::io::Result<BTreeMap<String, Vec<u8>>> {
        let mut files = BTreeMap::new();
        for entry in std::fs::read_dir(folder)? {
            let path = entry?.path();
            let name = file_name(&path);
            let is_workbook = name.strip_suffix(".xlsx").is_some_and(|stem| TABLES.contains(&stem));
            if name == "spec.toml"
                || is_workbook
                || name.ends_with(".csv") && !name.starts_with('.')
            {
                files.insert(name, std::fs::read(path)?);
            }
        }
        for table in TABLES {
            if files.contains_key(&format!("{table}.csv")) {
                files.remove(&format!("{table}.xlsx"));
            }
        }
        Ok(files)
    }

    pub fn table_hash(&self, table: &str) -> Option<u64> {
        self.table(table).map(|(_, bytes)| twox_hash::XxHash3_64::oneshot(bytes))
    }

    /// The name and the bytes of the file that holds a rule table.
    pub fn table(&self, table: &str) -> Option<(&str, &[u8])> {
        let file = |ending| self.files.get_key_value(&format!("{table}.{ending}"));
        file("csv").or_else(|| file("xlsx")).map(|(name, bytes)| (name.as_str(), bytes.as_slice()))
    }

    /// Writes the files into `folder`. Writes none if one of them is there with other contents.
    pub fn write(&self, folder: &Path) -> Result<()> {
        for (name, bytes) in &self.files {
            let path = folder.join(name);
            if std::fs::read(&path).is_ok_and(|there| there != *bytes) {
                return Err(Error::Usage(format!(
                    "{} exists; choose another folder",
                    path.display()
                )));
            }
        }
        std::fs::create_dir_all(folder).map_err(Error::at(folder))?;
        self.files.iter().try_for_each(|(name, bytes)| {
            std::fs::write(folder.join(name), bytes).map_err(Error::at(folder.join(name)))
        })
    }

    pub fn hash(&self) -> String {
        let parts = self.files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
        hash(&parts.collect::<Vec<_>>().join(&0))
    }
}

/// A short digest of `bytes`. Lakes store these digests, so the function must never change.
pub fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", twox_hash::XxHash3_64::oneshot(bytes))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn built_in_names() -> String {
    BUILT_IN.dirs().map(|folder| file_name(folder.path())).collect::<Vec<_>>().join(", ")
}
