//! Arguments that several commands share.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use ranlake_base::{Error, Memory, Result};
use ranlake_derive::{LakeReader, Receiver, reporting};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::{Inboxes, Locations};
use ranlake_lake::{Lake, LakeOptions};
use ranlake_spec::{Zone, time};
use ranlake_storage::Storage;

use super::clock::now;

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Globals {
    /// The most resident memory to use; at least 512MiB
    #[arg(long, global = true, env = "RANLAKE_MEMORY", value_name = "SIZE", default_value = "2GiB", value_parser = memory)]
    pub memory: Memory,
    /// The format of the logs on stderr; set RANLAKE_LOG=debug for more detail
    #[arg(
        long,
        global = true,
        env = "RANLAKE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

fn memory(text: &str) -> Result<Memory, String> {
    let size: ByteSize = text.parse().map_err(|_| "give a size such as 2GiB")?;
    let bytes = usize::try_from(size.0).ok().filter(|_| size >= ByteSize::mib(512));
    bytes.map(Memory).ok_or_else(|| "the least is 512MiB".into())
}

#[derive(Args)]
pub struct SpecArg {
    /// A spec's folder, or the name of a built-in one: 3gpp or reference
    #[arg(long, env = "RANLAKE_SPEC")]
    pub spec: String,
}

impl SpecArg {
    pub fn open(&self) -> Result<CompiledSpec> {
        CompiledSpec::open(&self.spec)
    }
}

#[derive(Args)]
pub struct InboxArg {
    /// Where archives arrive: a path, or a file://, s3://, az://, sftp:// or kafka:// URL. If there
    /// are several inboxes, give each a name
    #[arg(
        long,
        env = "RANLAKE_INBOX",
        hide_env_values = true,
        value_name = "[NAME=]URL",
        required = true
    )]
    pub inbox: Vec<String>,
    /// Follow a topic's file-ready notices to files below this URL
    #[arg(long, env = "RANLAKE_FETCH_FROM", hide_env_values = true, value_name = "URL")]
    pub fetch_from: Vec<String>,
}

impl InboxArg {
    pub fn open(&self) -> Result<Inboxes> {
        Inboxes::new(Locations::parse(&self.inbox, &self.fetch_from)?)
    }
}

#[derive(Args)]
pub struct LakeArg {
    /// Where the tables are: a path, or a file://, s3:// or az:// URL
    #[arg(long, env = "RANLAKE_LAKE", value_name = "URL")]
    pub lake: String,
}

impl LakeArg {
    pub fn open(&self, spec: Option<&CompiledSpec>, globals: &Globals) -> Result<Lake> {
        Ok(Lake::new(
            Storage::open(&self.lake)?,
            LakeOptions::new(spec.map(|spec| &**spec), globals.memory),
        ))
    }
}

#[derive(Args)]
pub struct LoadLocations {
    #[command(flatten)]
    pub spec: SpecArg,
    #[command(flatten)]
    pub inbox: InboxArg,
    #[command(flatten)]
    pub lake: LakeArg,
}

#[derive(Args, Default)]
pub struct ReceiverArgs {
    /// POST alert episodes here, as a JSON array, or send each to a kafka:// topic
    #[arg(long, env = "RANLAKE_WEBHOOK", hide_env_values = true, value_name = "URL")]
    webhook: Vec<String>,
    /// Send alert episodes to this Prometheus Alertmanager
    #[arg(long, env = "RANLAKE_ALERTMANAGER", hide_env_values = true, value_name = "URL")]
    alertmanager: Vec<String>,
}

impl ReceiverArgs {
    pub fn open(&self) -> Result<Vec<Receiver>> {
        let webhooks = self.webhook.iter().map(|url| Receiver::webhook(url));
        webhooks.chain(self.alertmanager.iter().map(|url| Receiver::alertmanager(url))).collect()
    }
}

#[derive(Args)]
pub struct RangeArgs {
    /// The first day or hour in the spec's time zone: 2026-03-02, 2026-03-02T09, today, yesterday
    /// or -7d
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    from: Option<String>,
    /// The last day or hour. Both --from and --to default to the newest day with data
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    to: Option<String>,
}

impl RangeArgs {
    pub fn is_given(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn read(&self, spec: &CompiledSpec, reader: &LakeReader) -> Result<RangeInclusive<i64>> {
        let newest = match self.from.is_some() && self.to.is_some() {
            true => None,
            false => reporting::newest_data(&reader.snapshot)?.map(|newest| newest.start),
        };
        let (from, to) = (("--from", self.from.as_deref()), ("--to", self.to.as_deref()));
        time::between(from, to, spec.zone(), now(), newest.unwrap_or(now())).map_err(Error::Usage)
    }
}

/// The times from the start of `from` to the end of `to`, each of which names a day or an hour.
pub fn range(from: &str, to: &str, zone: Zone) -> Result<RangeInclusive<i64>> {
    time::between(("--from", Some(from)), ("--to", Some(to)), zone, now(), now())
        .map_err(Error::Usage)
}

/// Start a Ballista scheduler, for the --cluster of `run`, `reprocess` and `maintain`
#[derive(Args)]
#[command(
    after_help = "Ballista has no authentication: listen only where every caller is trusted."
)]
pub struct SchedulerCommand {
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50050")]
    pub listen: SocketAddr,
}

/// Start a Ballista executor, which loads, rolls up and merges on every core of this machine
#[derive(Args)]
#[command(
    after_help = "Example:\n  ranlake executor --scheduler df://10.0.0.1:50050 --listen 10.0.0.2:50051"
)]
pub struct ExecutorCommand {
    #[arg(long, value_name = "URL", default_value = "df://127.0.0.1:50050")]
    pub scheduler: String,
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50051")]
    pub listen: SocketAddr,
    /// The name by which other machines reach this one; by default the address of --listen
    #[arg(long, value_name = "HOST")]
    pub advertise: Option<String>,
}
