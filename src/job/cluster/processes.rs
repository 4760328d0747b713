//! Starts Ballista's own scheduler and executor, with a codec that knows our plan node.

use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ranlake_base::runtime::{block_on, stop_if_asked, stopped};
use ranlake_base::{Error, Memory, Result};

use super::Cluster;
use super::node::Codec;

/// Executors poll the scheduler for work, so that each needs only one port.
const POLICY: TaskSchedulingPolicy = TaskSchedulingPolicy::PullStaged;

pub fn schedule(address: SocketAddr) -> Result<()> {
    let config = SchedulerConfig {
        bind_host: address.ip().to_string(),
        bind_port: address.port(),
        scheduling_policy: POLICY,
        executor_timeout_seconds: 30,
        expire_dead_executor_interval_seconds: 5,
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let serve = async {
        ballista_scheduler::scheduler_process::start_server(
            BallistaCluster::new_from_config(&config).await?,
            address,
            Arc::new(config.clone()),
        )
        .await
    };
    match block_on(futures::future::select(Box::pin(serve), Box::pin(stopped()))) {
        futures::future::Either::Left((Err(error), _)) => {
            Err(Error::Failed(format!("cannot serve on {address}: {error}")))
        }
        _ => Ok(()),
    }
}

/// Runs an executor. It takes one task at a time, since a task uses every core and all of `memory`.
pub fn execute(
    scheduler: &str,
    address: SocketAddr,
    advertised: Option<String>,
    memory: Memory,
) -> Result<()> {
    let (cluster, work_dir) = (Cluster::new(scheduler)?, tempfile::tempdir()?);
    let config = ExecutorProcessConfig {
        bind_host: address.ip().to_string(),
        external_host: advertised
            .or_else(|| (!address.ip().is_unspecified()).then(|| address.ip().to_string())),
        port: address.port(),
        scheduler_host: cluster.host.clone(),
        scheduler_port: cluster.port,
        scheduler_connect_timeout_seconds: 10,
        task_scheduling_policy: POLICY,
        vcores: 1,
        executor_heartbeat_interval_seconds: 5,
        work_dir: Some(work_dir.path().display().to_string()),
        override_physical_codec: Some(Arc::new(Codec::for_executor(memory))),
        ..ExecutorProcessConfig::default()
    };
    block_on(start_executor_process(Arc::new(config))).or_else(|error| {
        if stop_if_asked().is_ok() { Err(cluster.to_error(&error)) } else { Ok(()) }
    })
}
