//! `scheduler`, `executor` and `--cluster`.

use ranlake_base::Result;
use ranlake_job::cluster;

use super::args::{ExecutorCommand, Globals, SchedulerCommand};
use super::process::stop_on_signal;

pub fn executor(url: &str) -> Result<Box<dyn ranlake_job::Executor>> {
    Ok(Box::new(cluster::Cluster::new(url)?))
}

pub fn schedule(command: &SchedulerCommand) -> Result<()> {
    stop_on_signal(0)?;
    cluster::schedule(command.listen)
}

pub fn execute(command: &ExecutorCommand, globals: &Globals) -> Result<()> {
    stop_on_signal(0)?;
    cluster::execute(&command.scheduler, command.listen, command.advertise.clone(), globals.memory)
}
