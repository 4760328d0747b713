//! A power cut keeps only what was synced: a file's bytes by a sync of the file, and its name by one of its folder.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ranlake_storage::{DurableDisk, Storage};

use super::{contents, execute, is_thorough, scenario};

/// For each folder, its entries as of its last sync: a file with its synced bytes, or else a folder.
type Image = HashMap<PathBuf, Arc<Vec<(PathBuf, Option<Arc<[u8]>>)>>>;

#[derive(Default)]
struct Disk {
    bytes_by_inode: HashMap<u64, Arc<[u8]>>,
    image: Image,
    /// After each sync of a folder.
    history: Vec<Image>,
}

impl Disk {
    fn sync(&mut self, root: &Path, path: &Path, file: &File) -> std::io::Result<()> {
        if file.metadata()?.is_file() {
            self.bytes_by_inode.insert(file.metadata()?.ino(), fs::read(path)?.into());
        } else if path.starts_with(root) {
            let entry = |entry: fs::DirEntry| {
                let metadata = entry.metadata().ok()?;
                Some((
                    entry.path(),
                    metadata.is_file().then(|| {
                        self.bytes_by_inode.get(&metadata.ino()).cloned().unwrap_or_default()
                    }),
                ))
            };
            self.image.insert(
                path.into(),
                Arc::new(fs::read_dir(path)?.flatten().filter_map(entry).collect()),
            );
            self.history.push(self.image.clone());
        }
        Ok(())
    }
}

fn restore(image: &Image, folder: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for (path, bytes) in image.get(folder).into_iter().flat_map(|entries| entries.iter()) {
        let to = to.join(path.file_name().unwrap());
        bytes
            .as_ref()
            .map_or_else(|| restore(image, path, &to), |bytes| fs::write(&to, bytes).unwrap());
    }
}

fn lake_in(folder: &Path, disk: DurableDisk) -> Storage {
    Storage::on_disk(url::Url::from_directory_path(folder.join("lake")).unwrap(), disk).unwrap()
}

#[test]
fn what_was_reported_survives_and_the_rest_is_done_again() {
    let (folder, disk, mut random) = (
        tempfile::tempdir().unwrap(),
        Arc::new(Mutex::new(Disk::default())),
        fastrand::Rng::with_seed(1),
    );
    let after_a_cut = |image: &Image| {
        let copy = tempfile::tempdir().unwrap();
        restore(image, folder.path(), copy.path());
        (lake_in(copy.path(), DurableDisk::new(Arc::new(|_, _| Ok(())))), copy)
    };
    scenario(|command, spec, inbox| {
        let (watched, root) = (disk.clone(), folder.path().to_owned());
        let live = lake_in(
            folder.path(),
            DurableDisk::new(Arc::new(move |path, file| {
                watched.lock().unwrap().sync(&root, path, file)
            })),
        );
        execute(command, spec, inbox, &live).unwrap();
        let (expected, images) =
            (contents(&live), std::mem::take(&mut disk.lock().unwrap().history));
        assert_eq!(contents(&after_a_cut(images.last().unwrap()).0), expected, "after {command:?}");
        for cut in
            random.choose_multiple(0..images.len(), if is_thorough() { images.len() } else { 3 })
        {
            let (lake, _folder) = after_a_cut(&images[cut]);
            execute(command, spec, inbox, &lake)
                .unwrap_or_else(|error| panic!("{command:?}, cut at sync {cut}: {error}"));
            assert_eq!(contents(&lake), expected, "{command:?}, cut at sync {cut}");
        }
    });
}
