//! `serve`.

use std::net::SocketAddr;

use clap::Args;
use ranlake_base::Result;
use ranlake_serve::{DATABASE, LakeServer};

use super::args::{Globals, LakeArg, SpecArg};
use super::output::say;
use super::process::stop_on_signal;

/// Show the network and the job on a read-only web page
#[derive(Args)]
#[command(
    after_help = "Example:\n  RANLAKE_TOKEN=$(openssl rand -hex 16) ranlake serve --spec 3gpp --lake lake --listen 0.0.0.0:8080"
)]
pub struct Serve {
    #[command(flatten)]
    spec: SpecArg,
    #[command(flatten)]
    lake: LakeArg,
    #[arg(long, env = "RANLAKE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Also serve the tables of `sql` over PostgreSQL's protocol, such as on 127.0.0.1:5433
    #[arg(long, env = "RANLAKE_POSTGRES", value_name = "ADDRESS")]
    postgres: Option<SocketAddr>,
    /// The password that callers must give; any address but loopback needs one
    #[arg(long, env = "RANLAKE_TOKEN", hide_env_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    token: Option<String>,
}

impl Serve {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        stop_on_signal(0)?;
        let spec = self.spec.open()?;
        let lake = self.lake.open(Some(&spec), globals)?;
        let server = LakeServer::bind(spec, lake, self.listen, self.postgres, self.token)?;
        let (page, postgres) = server.addresses()?;
        say(format!("Serving http://{page}/"));
        postgres
            .iter()
            .for_each(|address| say(format!("Serving postgresql://{address}/{DATABASE}")));
        server.run()
    }
}
