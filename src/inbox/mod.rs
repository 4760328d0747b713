//! Where deliveries come from: a folder or an object store, which is only ever read.
//!
//! An inbox may hold years of files, so its listing is a stream.

mod bucket;
mod folder;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::lake::Storage;
use crate::spec::Source;
use crate::unpack::{Ignored, Map};

pub struct Inbox(pub Storage);

/// An archive as the inbox lists it. Another size or time makes another delivery.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Delivery {
    /// Its path below the inbox.
    pub name: String,
    pub size: u64,
    pub modified: i64,
    /// The path on a disk, which need not be text, or else the object's tag.
    handle: OsString,
}

/// What an inbox holds beside its deliveries.
#[derive(Default)]
pub struct PassedOver {
    pub ignored: Ignored,
    /// What could not be listed or can never be opened, and why.
    pub unreadable: Vec<String>,
}

/// An archive's bytes.
pub struct Opened {
    pub map: Map,
    /// `None` for a download, which nobody else can change.
    original: Option<folder::Original>,
}

/// One result of a listing, before the spec has its say.
enum Found {
    File(Delivery),
    /// An object whose key no request can name.
    OddKey(String),
    Unreadable(String),
}

impl Inbox {
    /// Visits the files that `source` wants, in no order. Leaves out `lake`, should it lie inside.
    pub fn list(
        &self,
        source: &Source,
        lake: Option<&Storage>,
        visit: &mut dyn FnMut(Delivery),
    ) -> Result<PassedOver> {
        let mut passed_over = PassedOver::default();
        let mut sort = |found| match found {
            Found::File(Delivery { name, .. }) | Found::OddKey(name)
                if source.packaging(&name).is_none() =>
            {
                passed_over.ignored.add(&name);
            }
            Found::File(delivery) => visit(delivery),
            Found::OddKey(name) => passed_over.unreadable.push(format!(
                "{name}: its key has `//`, a part of only dots, or a control character; rename it"
            )),
            Found::Unreadable(cause) => passed_over.unreadable.push(cause),
        };
        match self.0.local_path() {
            Some(root) => {
                folder::list(&root, lake.and_then(Storage::local_path).as_deref(), &mut sort)?
            }
            None => bucket::list(&self.0, lake, &mut sort)?,
        }
        Ok(passed_over)
    }

    /// `None` if the archive is no longer the one that was listed.
    pub fn open(&self, delivery: &Delivery) -> Result<Option<Opened>> {
        match self.0.local_path() {
            Some(_) => folder::open(delivery),
            None => bucket::download(&self.0, delivery),
        }
    }
}

impl Opened {
    /// Whether what was read can be trusted: nobody wrote to the file in the meantime.
    pub fn is_unchanged(&self) -> Result<bool> {
        match &self.original {
            Some(original) if original.has_changed()? => Ok(false),
            _ if self.map.is_torn() => {
                Err(Error::Failed("the disk could not read all of it".into()))
            }
            _ => Ok(true),
        }
    }
}
