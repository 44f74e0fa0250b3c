//! The README's first command.

use std::{os::unix::process::CommandExt, path::Path, process::Command};

use rustix::process::{Pid, kill_process_group};

use crate::support::{Host, Output, Process, Signal, eventually};

/// Its daemon and its page stop with it.
struct Demo(Process);

impl Drop for Demo {
    fn drop(&mut self) {
        let _already_over = kill_process_group(Pid::from_child(&self.0.child), Signal::KILL);
    }
}

#[test]
fn the_demo_shows_its_incidents_and_follows_its_applications() {
    let (host, program) = (Host::new(), Path::new(env!("CARGO_BIN_EXE_agent")).with_file_name("examples/demo"));
    assert!(program.exists(), "`cargo test` with no target builds the demo");
    let mut demo = Demo(Process::start(Command::new(program).arg(host.path("demo")).process_group(0)));
    demo.0.expect("Findings: 4 failed, 2 missing, 1 stale-input, 1 unusual, 1 recovered");
    demo.0.expect("/?token=");
    let ask = |arguments: &[&str]| {
        Output::of(Command::new(host.path("demo/agent")).arg("--json").args(arguments)).json().remove(0)
    };
    assert_eq!(ask(&["query", "ads.sales_board"])["why"]["name"], "dwd.orders");
    eventually("YARN's stand-in is heard", || {
        (ask(&["list", "--job", "ads.campaign_reach", "--limit", "1"])["queue"] == "analytics").then_some(())
    });
    assert_eq!(ask(&["query", "ads.sales_board"])["warnings"], serde_json::json!([]));
}
