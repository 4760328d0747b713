//! The files of a spec, from disk or from the binary.

use std::collections::BTreeMap;
use std::path::Path;

use include_dir::{Dir, include_dir};

use crate::error::{Error, Result};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/specs");

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Folder {
    /// As the user gave it.
    pub name: String,
    /// By lowercase name.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Folder {
    pub fn open(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let folder =
            if path.is_file() { path.parent().unwrap_or(path).join(".") } else { path.into() };
        // A folder of data may well be called `3gpp`, so only one with a spec in it hides ours.
        match (Self::read(&folder), Self::built_in(name)) {
            (Ok(files), _) if files.contains_key("spec.toml") => {
                Ok(Self { name: name.into(), files })
            }
            (_, Ok(built_in)) => Ok(built_in),
            (Ok(_), _) => Err(Error::Spec(format!("the folder {name} has no spec.toml"))),
            (Err(error), _) => Err(Error::Spec(format!(
                "cannot read the spec {name}: {error}; give a folder, or one of {}",
                built_in_names()
            ))),
        }
    }

    pub fn built_in(name: &str) -> Result<Self> {
        let folder =
            BUILT_IN.dirs().find(|folder| folder.path() == Path::new(name)).ok_or_else(|| {
                Error::Usage(format!(
                    "no spec `{name}` is built in; use one of {}",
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
            if name == "spec.toml" || name.ends_with(".csv") && !name.starts_with('.') {
                files.insert(name, std::fs::read(path)?);
            }
        }
        Ok(files)
    }

    /// Writes the files into `folder`, unless that would change one that is there.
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

/// A short digest of `bytes`. Lakes hold these, so it must never change.
pub fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", twox_hash::XxHash3_64::oneshot(bytes))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn built_in_names() -> String {
    BUILT_IN.dirs().map(|folder| file_name(folder.path())).collect::<Vec<_>>().join(", ")
}
