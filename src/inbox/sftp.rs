//! An inbox on an SFTP server.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use ranlake_base::runtime::{block_on, lock, stop_if_asked};
use ranlake_base::{Error, Result};
use ranlake_spec::SECOND;
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, FileMode, OpenFlags, StatusCode};

use super::backend::{InboxBackend, InboxEntry, ListRequest, Portion};
use super::delivery::{Delivery, Handle, OpenOutcome};
use super::download::Download;
use super::ssh::{Session, SshServer};

/// The largest read that every server accepts, and how many reads are under way for one file.
const PIECE: u64 = 32 << 10;
const READS: usize = 128;
const TYPE_BITS: u32 = 0o170_000;
const UNDATED: &str = "the server does not tell its size and time, so a change would go unnoticed";

pub struct Sftp {
    server: Arc<SshServer>,
    /// The inbox's folder on the server, without a slash at its end.
    root: String,
    /// When a file's attributes were last seen.
    last_seen: Mutex<Instant>,
}

/// A server's answer, which may be a refusal. No answer at all is an [`Error`].
type SftpAnswer<T> = Result<T, StatusCode>;

fn size_and_time(attributes: &FileAttributes) -> (u64, i64) {
    (attributes.size.unwrap_or(0), i64::from(attributes.mtime.unwrap_or(0)) * SECOND)
}

fn has_all_attributes(attributes: &FileAttributes) -> bool {
    let is_dated = attributes.size.is_some() && attributes.mtime.is_some();
    attributes.file_type().is_dir() || attributes.file_type().is_file() && is_dated
}

impl Sftp {
    pub fn new(server: Arc<SshServer>, root: String) -> Self {
        Self { server, root, last_seen: Instant::now().into() }
    }

    /// Waits until the second in which a file was last seen is over. SFTP's times are whole seconds,
    /// so a rewrite within that second would never be noticed. The server's clock may be off by hours.
    fn let_it_age(&self, modified: i64) {
        let age =
            (UNIX_EPOCH + Duration::from_micros(modified as u64)).elapsed().unwrap_or_default();
        if age < Duration::from_secs(86_400) {
            let ripe = *lock(&self.last_seen) + Duration::from_millis(1050);
            std::thread::sleep(ripe.saturating_duration_since(Instant::now()));
        }
    }

    /// What is known of an entry once the server has been asked for all that its listing lacks.
    fn complete(&self, path: &str, listed: FileAttributes) -> Result<SftpAnswer<FileAttributes>> {
        if has_all_attributes(&listed) {
            return Ok(Ok(listed));
        }
        let mut attributes = match self.attributes(path)? {
            Ok(attributes) => attributes,
            refusal => return Ok(refusal),
        };
        // The type is a part of the permissions, which a server need not give.
        if attributes.permissions.is_none_or(|mode| mode & TYPE_BITS == 0) {
            let session = block_on(self.server.session())?;
            let opened = session.sftp.opendir(self.full_path(path));
            let opened = block_on(self.answer(&session, opened))?;
            attributes.permissions =
                Some(if opened.is_ok() { FileMode::DIR } else { FileMode::REG }.bits());
            _ = opened
                .map(|folder| block_on(self.answer(&session, session.sftp.close(folder.handle))));
        }
        Ok(Ok(attributes))
    }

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
        request: impl Future<Output = Result<T, SftpError>>,
    ) -> Result<SftpAnswer<T>> {
        // The library lets a request wait out its time if it is made just as the connection ends.
        let result = tokio::select! {
        biased;
        result = request => result,
        () = session.closed() => Err(SftpError::UnexpectedBehavior("it has hung up".into())),
        };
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
        let handle =
            match block_on(self.answer(session, session.sftp.opendir(self.full_path(folder))))? {
                Ok(opened) => opened.handle,
                Err(refusal) => return Ok(Err(refusal)),
            };
        let mut is_empty = true;
        let ended = loop {
            stop_if_asked()?;
            let names = match block_on(self.answer(session, session.sftp.readdir(&handle)))? {
                Ok(names) => names.files.into_iter(),
                Err(status) => break status,
            };
            for entry in names.filter(|entry| !["", ".", ".."].contains(&entry.filename.as_str())) {
                is_empty = false;
                visit(format!("{folder}{}", entry.filename), entry.attrs)?;
            }
        };
        _ = block_on(self.answer(session, session.sftp.close(handle)));
        // OpenSSH lists a folder that may be read, but not entered, as empty.
        if is_empty
            && self.attributes(&format!("{folder}."))?.err() == Some(StatusCode::PermissionDenied)
        {
            return Ok(Err(StatusCode::PermissionDenied));
        }
        Ok(if ended == StatusCode::Eof { Ok(()) } else { Err(ended) })
    }

    /// The attributes of `path`, following links.
    fn attributes(&self, path: &str) -> Result<SftpAnswer<FileAttributes>> {
        block_on(async {
            let session = self.server.session().await?;
            self.answer(
                &session,
                session.sftp.stat(self.full_path(path)).map_ok(|found| found.attrs),
            )
            .await
        })
    }

    fn real_path(&self, path: &str) -> Result<Option<String>> {
        block_on(async {
            let session = self.server.session().await?;
            let names = self.answer(&session, session.sftp.realpath(self.full_path(path))).await?;
            Ok(names.ok().and_then(|mut names| names.files.pop()).map(|name| name.filename))
        })
    }

    async fn fetch(&self, path: &str, delivery: &Delivery) -> Result<OpenOutcome> {
        let session = self.server.session().await?;
        let refusal = |status| {
            Error::Failed(format!("{}{}: {status}", self.server.login, self.full_path(path)))
        };
        let opened =
            session.sftp.open(self.full_path(path), OpenFlags::READ, FileAttributes::empty());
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
            loop {
                stop_if_asked()?;
                match self.answer(&session, pieces.try_next()).await? {
                    Ok(Some(piece)) => download.add(&piece)?,
                    Ok(None) => break,
                    Err(StatusCode::Eof) => return Ok(OpenOutcome::Changed),
                    Err(status) => return Err(refusal(status)),
                }
            }
            let after =
                self.answer(&session, session.sftp.fstat(&handle)).await?.map_err(refusal)?;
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

impl InboxBackend for Sftp {
    fn list(&self, _: &ListRequest, visit: &mut dyn FnMut(InboxEntry)) -> Result<Option<Portion>> {
        let (mut folders, mut linked) = (vec![String::new()], HashSet::from([self.real_path("")?]));
        while let Some(folder) = folders.pop() {
            let listed = self.entries(&folder, &mut |path, listed| {
                if path.contains(char::REPLACEMENT_CHARACTER) {
                    let cause = "its name is not UTF-8; rename it";
                    let is_folder = listed.file_type().is_dir();
                    visit(if is_folder {
                        InboxEntry::Unreadable(format!("{path}: {cause}"))
                    } else {
                        InboxEntry::Unusable(path, cause)
                    });
                    return Ok(());
                }
                let may_be_a_link = !listed.file_type().is_dir();
                match self.complete(&path, listed)? {
                    // It has gone since the listing, or is a link to nothing.
                    Err(StatusCode::NoSuchFile) => {}
                    Err(status) => visit(InboxEntry::Unreadable(format!("{path}: {status}"))),
                    Ok(found) if found.file_type().is_dir() => {
                        if !may_be_a_link || linked.insert(self.real_path(&path)?) {
                            folders.push(path + "/");
                        }
                    }
                    Ok(found) if has_all_attributes(&found) => {
                        visit(InboxEntry::File(Self::delivery(path, &found)))
                    }
                    Ok(found) if found.file_type().is_file() => {
                        visit(InboxEntry::Unusable(path, UNDATED))
                    }
                    Ok(_) => {}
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
        *lock(&self.last_seen) = Instant::now();
        Ok(None)
    }

    fn find(&self, path: &str) -> Result<Option<Delivery>> {
        let found = self.complete(path, FileAttributes::empty())?;
        *lock(&self.last_seen) = Instant::now();
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Failed(format!("{}{}: {cause}", self.server.login, self.full_path(path)))
        };
        match found {
            // It may become readable. If not, its notice goes to quarantine in time.
            Err(_) => Ok(None),
            Ok(found) if !found.file_type().is_file() => Ok(None),
            Ok(found) if has_all_attributes(&found) => {
                Ok(Some(Self::delivery(path.into(), &found)))
            }
            Ok(_) => Err(failed(&UNDATED)),
        }
    }

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome> {
        let Handle::Remote { path, .. } = &delivery.handle else {
            return Err(delivery.wrong_backend());
        };
        self.let_it_age(delivery.modified);
        match block_on(self.fetch(path, delivery)) {
            // Servers drop connections that have lasted long, so try once more on a new one.
            Err(Error::TryAgain(_)) if stop_if_asked().is_ok() => {
                block_on(self.fetch(path, delivery))
            }
            fetched => fetched,
        }
    }
}
