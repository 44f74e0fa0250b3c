//! `agent web`

use std::{io::Write, net::SocketAddr};

use anyhow::Result;

use super::flags::{Global, Scope};
use crate::{sys::runtime::block_on, web::Server};

/// As in its unit.
const NICE: i32 = 15;

#[derive(clap::Args)]
#[command(after_help = "Its first line is a link that holds the token.")]
pub struct Options {
    /// Where to listen; past loopback it needs TLS [default: 127.0.0.1:9478]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    scope: Scope,
}

pub fn run(global: &Global, options: &Options) -> Result<u8> {
    let mut config = global.config()?;
    config.web.listen = options.listen.or(config.web.listen);
    // Jobs and the daemon come first. The threads that are started later inherit this.
    let _already_lower = rustix::process::setpriority_process(None, NICE);
    block_on(async {
        let server = Server::bind(config, options.scope.fleet).await?;
        writeln!(std::io::stdout(), "{}", server.link())?;
        server.serve().await.map(|()| 0)
    })
}
