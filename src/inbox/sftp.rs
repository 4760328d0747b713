//! An inbox on an SFTP server.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::{StreamExt, stream};
use ranlake_base::runtime::{block_on, stop_if_asked};
use ranlake_base::{Error, Result};
use ranlake_spec::SECOND;
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};

use super::backend::{InboxBackend, InboxEntry, ListRequest, Portion};
use super::delivery::{Delivery, Handle, OpenOutcome};
use super::download::Download;
use super::ssh::{Session, SshServer};

/// The largest read that every server accepts, and how many reads are under way for one file.
const PIECE: u64 = 32 << 10;
const READS: usize = 128;

pub struct Sftp {
    pub server: Arc<SshServer>,
    /// The inbox's folder on the server, without a slash at its end.
    pub root: String,
}

/// A server's answer, which may be a refusal. No answer at all is an [`Error`].
type SftpAnswer<T> = Result<T, StatusCode>;

fn size_and_time(attributes: &FileAttributes) -> (u64, i64) {
    (attributes.size.unwrap_or(0), i64::from(attributes.mtime.unwrap_or(0)) * SECOND)
}

impl Sftp {
    fn full_path(&self, path: &str) -> String {
        format!("{}/{path}", self.root)
    }

    fn delivery(path: String, attributes: &FileAttributes) -> Delivery {
        let (size, modified) = size_and_time(attributes);
        Delivery::new(path.clone(), size, modified, Handle::Remote { path, tag: None })
    }

    async fn answer<T>(
        &self,
        session: &Arc<Session>,
        result: Result<T, SftpError>,
    ) -> Result<SftpAnswer<T>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(SftpError::Status(status)) => Ok(Err(status.status_code)),
            Err(error) => {
                self.server.drop_session(session).await;
                Err(self.server.unreachable(&error))
            }
        }
    }

    /// Visits the entries of one folder as they come. The library's own listing copies all earlier
    /// entries for each reply.
    fn entries(
        &self,
        folder: &str,
        visit: &mut dyn FnMut(String, FileAttributes) -> Result<()>,
    ) -> Result<SftpAnswer<()>> {
        let session = &block_on(self.server.session())?;
        let handle = match block_on(async {
            self.answer(session, session.sftp.opendir(self.full_path(folder)).await).await
        })? {
            Ok(opened) => opened.handle,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let ended = loop {
            stop_if_asked()?;
            let names = match block_on(async {
                self.answer(session, session.sftp.readdir(&handle).await).await
            })? {
                Ok(names) => names.files.into_iter(),
                Err(status) => break status,
            };
            for entry in names.filter(|entry| !["", ".", ".."].contains(&entry.filename.as_str())) {
                visit(format!("{folder}{}", entry.filename), entry.attrs)?;
            }
        };
        _ = block_on(session.sftp.close(handle));
        Ok(if ended == StatusCode::Eof { Ok(()) } else { Err(ended) })
    }

    /// The attributes of `path`, following links.
    fn attributes(&self, path: &str) -> Result<SftpAnswer<FileAttributes>> {
        block_on(async {
            let session = self.server.session().await?;
            self.answer(
                &session,
                session.sftp.stat(self.full_path(path)).await.map(|found| found.attrs),
            )
            .await
        })
    }

    fn real_path(&self, path: &str) -> Result<Option<String>> {
        block_on(async {
            let session = self.server.session().await?;
            let names =
                self.answer(&session, session.sftp.realpath(self.full_path(path)).await).await?;
            Ok(names.ok().and_then(|mut names| names.files.pop()).map(|name| name.filename))
        })
    }

    async fn fetch(&self, path: &str, delivery: &Delivery) -> Result<OpenOutcome> {
        let session = self.server.session().await?;
        let refusal = |status| {
            Error::Failed(format!("{}{}: {status}", self.server.login, self.full_path(path)))
        };
        let opened =
            session.sftp.open(self.full_path(path), OpenFlags::READ, FileAttributes::empty()).await;
        let handle = match self.answer(&session, opened).await? {
            Err(StatusCode::NoSuchFile) => return Ok(OpenOutcome::Changed),
            opened => opened.map_err(refusal)?.handle,
        };
        let read = async {
            let mut download = Download::with_size(delivery.size)?;
            let piece = |start: u64| {
                read_piece(&session.sftp, &handle, start, PIECE.min(delivery.size - start))
            };
            let mut pieces =
                stream::iter((0..delivery.size).step_by(PIECE as usize)).map(piece).buffered(READS);
            while let Some(piece) = pieces.next().await {
                stop_if_asked()?;
                match self.answer(&session, piece).await? {
                    Err(StatusCode::Eof) => return Ok(OpenOutcome::Changed),
                    piece => download.add(&piece.map_err(refusal)?)?,
                }
            }
            let after =
                self.answer(&session, session.sftp.fstat(&handle).await).await?.map_err(refusal)?;
            if size_and_time(&after.attrs) == (delivery.size, delivery.modified) {
                download.finish()
            } else {
                Ok(OpenOutcome::Changed)
            }
        };
        let opening = read.await;
        // Nothing was written, so nothing depends on the answer.
        tokio::spawn(async move { session.sftp.close(handle).await });
        opening
    }
}

/// Reads `length` bytes, in several requests if the server gives less than it is asked for.
async fn read_piece(
    sftp: &RawSftpSession,
    handle: &str,
    start: u64,
    length: u64,
) -> Result<Vec<u8>, SftpError> {
    let mut bytes = Vec::new();
    while (bytes.len() as u64) < length {
        let have = bytes.len() as u64;
        let more = sftp.read(handle, start + have, (length - have) as u32).await?.data;
        if more.is_empty() {
            return Err(SftpError::UnexpectedPacket);
        }
        bytes.extend(more);
    }
    Ok(bytes)
}

/// Waits until a file is two seconds old. SFTP's times are whole seconds, so a rewrite within the
/// same second would not be noticed.
fn let_it_age(modified: i64) {
    const AGE: Duration = Duration::from_secs(2);
    let ripe = UNIX_EPOCH + Duration::from_micros(modified as u64) + AGE;
    if let Some(wait) = ripe.duration_since(SystemTime::now()).ok().filter(|wait| *wait <= 2 * AGE)
    {
        std::thread::sleep(wait);
    }
}

impl InboxBackend for Sftp {
    fn list(&self, _: &ListRequest, visit: &mut dyn FnMut(InboxEntry)) -> Result<Option<Portion>> {
        let (mut folders, mut linked) = (vec![String::new()], HashSet::from([self.real_path("")?]));
        while let Some(folder) = folders.pop() {
            let listed = self.entries(&folder, &mut |path, mut attributes| {
                if attributes.file_type().is_symlink() {
                    let Ok(target) = self.attributes(&path)? else { return Ok(()) };
                    if target.file_type().is_dir() && !linked.insert(self.real_path(&path)?) {
                        return Ok(());
                    }
                    attributes = target;
                }
                if path.contains(char::REPLACEMENT_CHARACTER) {
                    visit(InboxEntry::OddName(path, "its name is not UTF-8"));
                } else if attributes.file_type().is_dir() {
                    folders.push(path + "/");
                } else if attributes.file_type().is_file() {
                    visit(InboxEntry::File(Self::delivery(path, &attributes)));
                }
                Ok(())
            })?;
            let problem =
                |status| format!("{}{}: {status}", self.server.login, self.full_path(&folder));
            match (listed, folder.is_empty()) {
                (Ok(()), _) | (Err(StatusCode::NoSuchFile), false) => {}
                (Err(status), false) => visit(InboxEntry::Unreadable(problem(status))),
                (Err(status), true) => {
                    let message = format!("cannot read the inbox {}", problem(status));
                    return Err(match status {
                        StatusCode::PermissionDenied => Error::Failed(message),
                        _ => Error::TryAgain(message),
                    });
                }
            }
        }
        Ok(None)
    }

    fn find(&self, path: &str) -> Result<Option<Delivery>> {
        let attributes =
            self.attributes(path)?.ok().filter(|attributes| attributes.file_type().is_file());
        Ok(attributes.map(|attributes| Self::delivery(path.into(), &attributes)))
    }

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome> {
        let Handle::Remote { path, .. } = &delivery.handle else {
            return Err(delivery.wrong_backend());
        };
        let_it_age(delivery.modified);
        match block_on(self.fetch(path, delivery)) {
            // Servers drop connections that have lasted long, so try once more on a new one.
            Err(Error::TryAgain(_)) if stop_if_asked().is_ok() => {
                block_on(self.fetch(path, delivery))
            }
            fetched => fetched,
        }
    }
}
