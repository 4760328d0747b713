//! The process's surroundings: signals, huge pages, logs and the progress bar.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ranlake_base::{Error, Memory, Result, runtime};
use tokio::signal::unix::{SignalKind, signal};
use tracing::span::EnteredSpan;
use tracing_subscriber::EnvFilter;

use super::args::{Globals, LogFormat};

/// Sends logs to stderr. For JSON logs it returns a span, which puts the run's id on each line for
/// as long as the caller holds it.
pub fn start_logs(globals: &Globals) -> Option<EnteredSpan> {
    let is_json = globals.log_format == LogFormat::Json;
    let default = if is_json { "ranlake=info" } else { "ranlake=warn" };
    let filter = EnvFilter::try_from_env("RANLAKE_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    if is_json {
        logs.json().flatten_event(true).with_span_list(false).init();
    } else {
        logs.with_ansi(std::io::stderr().is_terminal()).without_time().init();
    }
    is_json.then(|| tracing::error_span!("ranlake", run_id = tracing::field::Empty).entered())
}

pub fn log_error(globals: &Globals, error: &Error) {
    match globals.log_format {
        LogFormat::Json => tracing::error!("{error}"),
        LogFormat::Text => super::output::note(format!(
            "error: {}",
            error.to_string().trim_start_matches("error: ")
        )),
    }
}

/// On SIGTERM or SIGINT, asks the work to stop. Work that is stuck in a slow request may not
/// notice, so the process exits with `code` a few seconds later. The lake survives an exit at any
/// moment.
pub fn stop_on_signal(code: u8) -> Result<()> {
    const GRACE: Duration = Duration::from_secs(5);
    let _runtime = runtime::tokio().enter();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    std::thread::spawn(move || {
        runtime::block_on(futures::future::select(
            Box::pin(terminate.recv()),
            Box::pin(interrupt.recv()),
        ));
        runtime::request_stop();
        std::thread::sleep(GRACE);
        std::process::exit(code.into());
    });
    Ok(())
}

/// Turns huge pages off if memory is tight. They make a short run up to a sixth faster, but a whole
/// huge page stays resident while any part of it is in use.
pub fn choose_pages(memory: Memory) {
    if !memory.has_room_for_huge_pages() {
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_thp_disable(true);
    }
}

/// A bar that is drawn only on a terminal, and only with text logs.
pub fn progress_bar(globals: &Globals) -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{wide_bar} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left",
    );
    let style = style.ok().filter(|_| globals.log_format == LogFormat::Text);
    style.map_or_else(ProgressBar::hidden, |style| ProgressBar::new(0).with_style(style))
}
