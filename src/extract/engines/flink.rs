//! Flink's clients: `flink run`, `yarn-session.sh`, the SQL client, and programs that embed them.
//!
//! The application comes first and the job's ID later, or never. It is the job's own only if this
//! invocation submitted it; `list` and `cancel` print the same attach line and start nothing.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Reader, flink_failure::Exception, flink_rivals::Rivals};
use crate::{
    extract::{
        context::{Context, Lane},
        layout::Style,
        rule::{Hit, Rule, TAKEN, Taken, rule},
        runs::{Runs, Slot},
        script::{Script, Tables},
        trailer::{Block, Trailer},
    },
    model::{ApplicationId, Engine, FlinkJob, Link, OutcomeSource, Sighting, State, Table, Traits, mask},
};

pub const ENGINE: Engine = Engine::named("flink");
const JOB_NAME: Block = Block::named("FlinkJobName");

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flink {
    pub(super) invocations: FxHashMap<Lane, Invocation>,
    /// Plain prints name no thread, and belong to the last one that logged.
    pub(super) last_lane: Lane,
    pub(super) exception: Option<Exception>,
    #[serde(skip_serializing_if = "super::is_blank")]
    pub(super) script: Script,
    /// The tables of a statement set that has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) statement_set: Option<Tables>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Invocation {
    /// The cluster that the next job goes to.
    pub cluster: Option<Link>,
    pub latest: Option<Slot>,
    user: Option<String>,
    is_application_mode: bool,
    /// Up to 1.9 an attached job's end does not always name it.
    is_old_client: bool,
    /// A draft that holds the SQL client's last statement.
    pub statement: Option<Slot>,
    /// Flink CDC's client prints the job's ID next.
    pub is_pipeline: bool,
    /// Its command is one such as `list`.
    sends_no_job: bool,
    pub rivals: Rivals,
}

impl Reader for Flink {
    const ENGINE: Option<Engine> = Some(ENGINE);
    const TRAITS: Traits = Traits::MASTER_HAS_JOBS.union(Traits::MAY_STREAM);
    const CLASSES: &'static [&'static str] = &[
        "YarnClusterDescriptor",
        "AbstractYarnClusterDescriptor",
        "AbstractJobClusterExecutor",
        "CliFrontend",
        "RestClusterClient",
        "FlinkYarnSessionCli",
        "ContextEnvironment",
        "StreamContextEnvironment",
    ];
    #[rustfmt::skip]
    const RULES: &'static [Rule<Self>] = &[
        rule("flink.client-start", r"Starting (?:Command Line Client|SQL Client)",
            " Starting Command Line Client (Version: 1.17.2, Scala: 2.12)", Self::new_invocation),
        rule("flink.properties-file", r"Found Yarn properties file under ",
            "Found Yarn properties file under /tmp/.yarn-properties-etl.", Self::new_invocation).distinctive(),
        rule("flink.command", r"Running '([\w-]+)' command\.",
            "Running 'run-application' command.", Self::new_invocation),
        rule("flink.user", r"Current Hadoop/Kerberos user: ([\w.-]+)",
            " Current Hadoop/Kerberos user: etl", Self::user),
        rule("flink.application-mode", r"Submitting application in 'Application Mode'",
            "Submitting application in 'Application Mode'.", Self::application_mode),
        rule("flink.deploying", r"Submitting application master (\w+)",
            "Submitting application master application_1700000000000_0042", Self::deploying).distinctive(),
        rule("flink.web-interface", r"Found Web Interface (\S+) of application '(\w+)'",
            "Found Web Interface nm1.example.com:41877 of application 'application_1700000000000_0042'.", Self::web_interface).distinctive(),
        rule("flink.old-attach", r"Found application JobManager host name '([^']+)' and port '(\d+)' from supplied application id '(\w+)'",
            "Found application JobManager host name 'nm1' and port '41877' from supplied application id 'application_1700000000000_0042'", Self::old_attach),
        rule("flink.deployed-by-api", r"appId: ?(application_\w+), ?jm url: ?(\S+)?",
            "appId:application_1700000000000_0042,jm url:http://nm1.example.com:41877", Self::deployed_by_api).distinctive(),
        rule("flink.session-url", r"JobManager Web Interface: (\S+)",
            "JobManager Web Interface: http://nm1.example.com:41877", Self::session_started),
        rule("flink.session-detached", r"The Flink YARN (?:session cluster|client) has been started in detached mode",
            "The Flink YARN session cluster has been started in detached mode. In order to stop Flink", Self::detached),
        rule("flink.session-ended", r"Application (application_\w+) finished with state (\w+) and final state (\w+) ",
            "Application application_1700000000000_0042 finished with state FINISHED and final state SUCCEEDED at 1700000123456", Self::session_ended),
        rule("flink.old-start", r"Starting execution of program",
            "Starting execution of program", Self::old_start),
        rule("flink.job-submitted", r"Job has been submitted with JobID ([0-9a-f]{32})",
            "Job has been submitted with JobID b1452e8b3dd36a279f7885fd56cebcb4", Self::job_submitted).distinctive(),
        rule("flink.job-submitting", r"Submitting job '(.*)' \(([0-9a-f]{32})\)",
            "Submitting job 'stock sync (eu)' (c042c125993e860c7972fcb67949aa55).", Self::named_job),
        rule("flink.long-job-name", r"Submitting job '",
            "Submitting job 'SELECT `meters`.`kwh`", Self::long_job_name),
        rule("flink.pipeline", r"Pipeline has been submitted to cluster\.",
            "Pipeline has been submitted to cluster.", Self::pipeline).distinctive(),
        rule("flink.pipeline-name", r"Job Description: (.+)", "Job Description: inventory to lake", Self::pipeline_name),
        rule("flink.sql-complete", r"\[INFO\] Complete execution of the SQL update statement",
            "[INFO] Complete execution of the SQL update statement.", Self::sql_complete),
        rule("flink.old-job-submitting", r"Submitting job ([0-9a-f]{32}) \(detached",
            "Submitting job c042c125993e860c7972fcb67949aa55 (detached: false).", Self::job_submitted),
        rule("flink.sql-prompt", r"Flink SQL>",
            "Flink SQL> INSERT INTO a SELECT * FROM b;", Self::sql_prompt).distinctive(),
        rule("flink.sql-exit", r"Shutting down the session\.\.\.", "Shutting down the session...", Self::sql_exit),
        rule("flink.sql-line", r"> ",
            "> FROM b[INFO] Submitting SQL update statement to the cluster...", Self::sql_line),
        rule("flink.sql-job", r"Job ID: ([0-9a-f]{32})",
            "Job ID: e3b28547c75c9cfb19501839c3b45e3f", Self::sql_job),
        rule("flink.old-sql-cluster", r"Cluster ID: (application_\w+)",
            "Cluster ID: application_1700000000000_0042", Self::old_sql_cluster),
        rule("flink.old-sql-url", r"Web interface: (http\S+)",
            "Web interface: http://nm1.example.com:41877", Self::old_sql_url),
        rule("flink.program-finished", r"Program execution finished",
            "Program execution finished", Self::program_finished),
        rule("flink.job-finished", r"Job with JobID ([0-9a-f]{32}) has finished",
            "Job with JobID b1452e8b3dd36a279f7885fd56cebcb4 has finished.", Self::job_finished),
        rule("flink.runtime", r"Job Runtime: (\d+) ms",
            "Job Runtime: 48213 ms", Self::runtime),
        rule("flink.cancelled", r"Cancelled job ([0-9a-f]{32})",
            "Cancelled job b1452e8b3dd36a279f7885fd56cebcb4.", Self::cancelled),
        rule("flink.listing", r"Waiting for response\.\.\.", "Waiting for response...", Self::no_job_follows),
        rule("flink.cancelling", r"Cancelling job [0-9a-f]{32}",
            "Cancelling job b1452e8b3dd36a279f7885fd56cebcb4.", Self::other_command),
        rule("flink.suspending", r#"Suspending job "[0-9a-f]{32}"#,
            r#"Suspending job "b1452e8b3dd36a279f7885fd56cebcb4" with a savepoint."#, Self::other_command),
        rule("flink.exception", r"The program finished with the following exception:",
            " The program finished with the following exception:", Self::exception_follows),
        rule("flink.logged-exception", r"Error while running the command\.",
            "Error while running the command.", Self::exception_follows),
        rule("flink.sql-exception", r"\[ERROR\] Could not execute SQL statement",
            "[ERROR] Could not execute SQL statement. Reason:", Self::exception_follows),
        rule("flink.embedded-exception", r"org\.apache\.flink\.[\w.$]+Exception: ",
            "org.apache.flink.client.deployment.ClusterDeploymentException: Couldn't deploy Yarn Application Cluster", Self::exception_here),
        rule("flink.uncaught", r#"Exception in thread "main" .*org\.apache\.flink\."#,
            r#"Exception in thread "main" org.apache.flink.client.deployment.ClusterDeploymentException: Could not deploy"#, Self::exception_here),
        rule("flink.deployment-abandoned", r"Cancelling deployment from Deployment Failure Hook",
            "Cancelling deployment from Deployment Failure Hook", Self::deployment_abandoned),
    ];

    fn continued(&mut self, cx: &mut Context<'_>, line: &[u8]) -> Taken {
        if *cx.trailer == Trailer::Block(JOB_NAME) {
            return self.job_name_line(cx, line);
        }
        self.exception_line(cx, line)
    }

    fn prune(&mut self, runs: &Runs) {
        let is_in_use = |invocation: &Invocation| invocation.latest.is_none_or(|slot| runs.get(slot).is_some());
        let is_crowded = self.invocations.len() > 256;
        self.invocations
            .retain(|lane, it| *lane == self.last_lane || !is_crowded || it.latest.is_some() && is_in_use(it));
    }

    fn size(&self) -> usize {
        self.invocations.len()
    }
}

impl Flink {
    pub(super) fn invocation(&mut self, cx: &Context<'_>) -> &mut Invocation {
        if cx.message.style != Style::Bare || cx.envelope.lane != 0 {
            self.last_lane = cx.lane();
        }
        self.invocations.entry(self.last_lane).or_default()
    }

    /// Opens a run on the invocation's cluster.
    pub(super) fn launch(&mut self, cx: &mut Context<'_>) -> Option<Slot> {
        let invocation = self.invocation(cx);
        let slot = cx.open(ENGINE);
        invocation.latest.replace(slot).into_iter().for_each(|previous| cx.runs.release(previous));
        cx.start(slot);
        // The job's own line is a plain print with no time, but it follows the attach line closely.
        let attached_at = cx.runs.known_clock().filter(|_| invocation.cluster.is_some() && cx.time.is_none());
        let run = cx.runs.edit(slot)?;
        run.started_about = attached_at;
        run.user = invocation.user.clone().or(run.user.take());
        run.links.extend(invocation.cluster.clone());
        Some(slot)
    }

    /// The run for a job's ID: the known one, the launch that is waiting for an ID, or a new one.
    pub(super) fn job(&mut self, cx: &mut Context<'_>, id: &str) -> Option<Slot> {
        let is_new = running_job(cx, id).is_none();
        // A plain print may be from any thread that has found a cluster.
        let is_print = cx.message.is_plain() && cx.envelope.lane == 0 && !matches!(cx.trailer, Trailer::Block(_));
        let is_waiting = |(lane, other): (&Lane, &Invocation)| {
            *lane != self.last_lane && (other.rivals.is_waiting(cx.runs.clock()) || other.is_old_client)
        };
        let has_rival = is_new && is_print && self.invocations.iter().any(is_waiting);
        let invocation = self.invocation(cx);
        let is_foreign = has_rival || is_print && invocation.sends_no_job;
        if is_new && (invocation.rivals.take_job(cx.runs.clock(), invocation.is_old_client) || is_foreign) {
            (invocation.cluster, invocation.latest) = (None, None);
        }
        // IDs can be fixed in the configuration, so one is unique only within its cluster.
        let key = invocation.cluster.as_ref().map_or_else(|| id.to_owned(), |cluster| format!("{id}@{}", cluster.id));
        if let Some(known) = cx.runs.find(&key).or_else(|| running_job(cx, id)) {
            return Some(known);
        }
        let waiting = invocation.latest.filter(|&slot| cx.runs.get(slot).is_some_and(is_unsubmitted));
        let sql = invocation.statement.and_then(|slot| cx.runs.get(slot)?.sql.clone());
        let slot = waiting.or_else(|| self.launch(cx))?;
        cx.runs.set_key(slot, key);
        let run = cx.runs.edit(slot)?;
        run.id = Some(id.to_owned());
        run.maybe_session = false;
        self.give_statement(run, sql);
        Some(slot)
    }

    fn new_invocation(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let invocation = self.invocation(cx);
        let (user, rivals) = (invocation.user.take(), invocation.rivals);
        let previous = std::mem::replace(invocation, Invocation { user, rivals, ..Invocation::default() });
        invocation.is_application_mode = hit.str(1) == Some("run-application");
        invocation.sends_no_job = hit.str(1).is_some_and(|command| !command.starts_with("run"));
        previous.latest.into_iter().for_each(|slot| cx.runs.release(slot));
        previous.statement.into_iter().for_each(|slot| cx.runs.close(slot));
        TAKEN
    }

    fn user(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        self.invocation(cx).user = hit.text(1);
        TAKEN
    }

    fn application_mode(&mut self, cx: &mut Context<'_>, _: &Hit<'_>) -> Taken {
        self.invocation(cx).is_application_mode = true;
        TAKEN
    }

    fn deploy(&mut self, cx: &mut Context<'_>, id: ApplicationId) -> Option<Slot> {
        let invocation = self.invocation(cx);
        let cluster = Link { id, url: None, shared: false };
        let maybe_session = !std::mem::take(&mut invocation.is_application_mode);
        // Two deployments with no client's start between them leave it open which is in application mode.
        if let Some(earlier) = invocation.cluster.replace(cluster).filter(|it| !it.shared && invocation.sends_no_job) {
            invocation.rivals.see(earlier.id, cx.runs.clock(), true);
        }
        invocation.sends_no_job = !maybe_session;
        invocation.rivals.see(id, cx.runs.clock(), maybe_session);
        let slot = self.launch(cx)?;
        cx.runs.set_key(slot, id.to_string());
        let run = cx.runs.edit(slot)?;
        (run.outcome_source, run.maybe_session) = (OutcomeSource::Yarn, maybe_session);
        Some(slot)
    }

    fn deploying(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        self.deploy(cx, hit.application(1)?).map(drop)
    }

    fn attach(&mut self, cx: &mut Context<'_>, id: ApplicationId, address: Option<&str>) -> Taken {
        let invocation = self.invocation(cx);
        let url = address.map(|address| mask(&format!("http://{address}")).into_owned());
        let is_own = invocation.cluster.as_ref().is_some_and(|cluster| cluster.id == id && !cluster.shared);
        if is_own {
            cx.runs.edit(invocation.latest?)?.link(id, false, url.as_deref());
        } else if let Some(other) = invocation
            .latest
            .take_if(|slot| !cx.runs.get(*slot).is_some_and(|run| run.has_link(id) && run.id.is_some()))
        {
            cx.runs.release(other);
        }
        // Of two clusters that are named while one command runs, either may be another client's.
        let may_be_a_rivals = invocation.sends_no_job && invocation.rivals.is_recent(cx.runs.clock());
        if let Some(earlier) = invocation.cluster.as_ref().filter(|it| may_be_a_rivals && it.shared && it.id != id) {
            invocation.rivals.see(earlier.id, cx.runs.clock(), true);
        }
        // After a deployment, another cluster is another invocation's.
        invocation.sends_no_job &= is_own || invocation.cluster.is_none();
        invocation.rivals.see(id, cx.runs.clock(), !invocation.sends_no_job);
        invocation.cluster = Some(Link { id, url, shared: !is_own });
        TAKEN
    }

    fn web_interface(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        self.attach(cx, hit.application(2)?, hit.str(1))
    }

    fn old_attach(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        self.attach(cx, hit.application(3)?, Some(&format!("{}:{}", hit.str(1)?, hit.str(2)?)))
    }

    fn old_sql_cluster(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let id = hit.application(1)?;
        let is_known = self.invocation(cx).cluster.as_ref().is_some_and(|cluster| cluster.id == id);
        if is_known { TAKEN } else { self.attach(cx, id, None) }
    }

    fn old_sql_url(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let slot = self.invocations.get(&self.last_lane)?.latest?;
        cx.runs.edit(slot)?.links.first_mut()?.url.get_or_insert(hit.text(1)?);
        TAKEN
    }

    fn deployed_by_api(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let id = hit.application(1)?;
        let known = cx.runs.find_by(|run| run.own_applications().any(|own| own == id));
        let slot = known.or_else(|| self.deploy(cx, id))?;
        let run = cx.runs.edit(slot)?;
        run.link(id, false, hit.str(2).filter(|url| *url != "null"));
        run.maybe_session = false;
        self.no_job_follows(cx, hit)
    }

    fn no_job_follows(&mut self, _: &mut Context<'_>, _: &Hit<'_>) -> Taken {
        self.invocations.get_mut(&self.last_lane)?.rivals.expect_none();
        TAKEN
    }

    /// It has yet to name its cluster, so one that was named before is another client's, whose job is still to come.
    fn other_command(&mut self, _: &mut Context<'_>, _: &Hit<'_>) -> Taken {
        let invocation = self.invocations.entry(self.last_lane).or_default();
        (invocation.cluster, invocation.sends_no_job) = (None, true);
        TAKEN
    }

    /// The launch is over, and any job that later goes to this cluster only borrows it.
    fn session_started(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let invocation = self.invocation(cx);
        let cluster = invocation.cluster.as_mut().filter(|cluster| !cluster.shared)?;
        cluster.shared = true;
        invocation.rivals.expect_none();
        let slot = invocation.latest.take()?;
        let run = cx.runs.edit(slot)?;
        run.link(cluster.id, false, hit.str(1));
        run.is_session = true;
        TAKEN
    }

    /// A detached per-job cluster prints this too, from another class.
    fn detached(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        (cx.message.class() == b"FlinkYarnSessionCli").then(|| self.session_started(cx, hit))?
    }

    fn session_ended(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let slot = cx.runs.find(hit.str(1)?)?;
        let report = crate::model::Report { state: hit.text(2)?, final_status: hit.text(3), ..Default::default() };
        cx.end(slot, Some(report.outcome()).filter(|_| report.is_over())?).map(drop)
    }

    fn old_start(&mut self, cx: &mut Context<'_>, _: &Hit<'_>) -> Taken {
        let invocation = self.invocation(cx);
        invocation.is_old_client = true;
        let is_waiting = invocation.latest.is_some_and(|slot| cx.runs.get(slot).is_some_and(is_unsubmitted));
        if !is_waiting && invocation.cluster.as_ref().is_some_and(|cluster| cluster.shared) {
            let slot = self.launch(cx)?;
            cx.publish(slot, cx.runs.clock() as u64);
        }
        TAKEN
    }

    pub(super) fn job_submitted(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        self.job(cx, job_id(hit, 1)?).map(drop)
    }

    fn named_job(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let slot = self.job(cx, hit.str(2)?)?;
        let run = cx.runs.edit(slot)?;
        run.name = hit.text(1);
        // An unnamed SQL job is called after its sinks, and one outside a real catalog could be anything.
        let sinks =
            run.name.as_deref().and_then(|name| name.strip_prefix("insert-into_")).filter(|_| run.sql.is_none());
        let sinks =
            mask(sinks.unwrap_or_default()).split_terminator(',').map(|sink| Table::named(sink.to_owned())).collect();
        self.script
            .resolve(sinks)
            .into_iter()
            .filter(|sink| !sink.is_bare())
            .for_each(|sink| sink.add_to(&mut run.writes));
        TAKEN
    }

    /// A query's job is named by its SQL, so the ID is on the name's last line.
    fn long_job_name(&mut self, cx: &mut Context<'_>, _: &Hit<'_>) -> Taken {
        self.invocation(cx);
        *cx.trailer = Trailer::Block(JOB_NAME);
        TAKEN
    }

    fn job_name_line(&mut self, cx: &mut Context<'_>, line: &[u8]) -> Taken {
        let id = line.trim_ascii_end().strip_suffix(b").")?.rsplit_once_str("' (")?.1.to_str().ok();
        self.job(cx, id.filter(|id| FlinkJob::is_id(id))?)?;
        *cx.trailer = Trailer::None;
        TAKEN
    }

    fn pipeline(&mut self, cx: &mut Context<'_>, _: &Hit<'_>) -> Taken {
        self.invocation(cx).is_pipeline = true;
        TAKEN
    }

    fn pipeline_name(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let invocation = self.invocations.get_mut(&self.last_lane)?;
        cx.runs.edit(invocation.latest.filter(|_| std::mem::take(&mut invocation.is_pipeline))?)?.name = hit.text(1);
        TAKEN
    }

    fn program_finished(&mut self, cx: &mut Context<'_>, _: &Hit<'_>) -> Taken {
        let invocation = self.invocation(cx);
        let is_own = invocation.is_old_client && !invocation.rivals.has_doubts();
        let slot = invocation.latest.filter(|&slot| is_own && cx.runs.is_running(slot))?;
        cx.end(slot, State::Succeeded).map(drop)
    }

    fn job_finished(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        // An old client has just ended the run without naming it.
        let invocation = self.invocation(cx);
        let is_unnamed =
            |slot: &Slot| cx.runs.get(*slot).is_some_and(|run| run.id.is_none() && run.state() == State::Succeeded);
        invocation.latest.filter(is_unnamed).into_iter().for_each(|slot| cx.reopen(slot));
        let slot = self.job(cx, hit.str(1)?)?;
        let awaits_id = |&other: &Slot| cx.runs.get(other).is_some_and(is_unsubmitted);
        let invocation = self.invocation(cx);
        invocation.latest = invocation.latest.filter(awaits_id).or(Some(slot));
        cx.end(slot, State::Succeeded).map(drop)
    }

    fn runtime(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let slot = self.invocation(cx).latest.filter(|&slot| !cx.runs.is_running(slot))?;
        cx.set_metric(slot, "elapsed_seconds", hit.number::<u64>(1)? / 1000);
        TAKEN
    }

    /// `flink cancel` starts no run, but does end one that this log started.
    fn cancelled(&mut self, cx: &mut Context<'_>, hit: &Hit<'_>) -> Taken {
        let invocation = self.invocations.entry(self.last_lane).or_default();
        // Its cluster is not the next client's.
        (invocation.cluster, invocation.sends_no_job) = (None, false);
        let slot = running_job(cx, hit.str(1)?)?;
        cx.end(slot, State::Killed)?.failure.headline = Some(crate::extract::rule::text(hit.message));
        TAKEN
    }

    /// Follows a failure or a Ctrl+C, so YARN has to say which if nothing else did.
    fn deployment_abandoned(&mut self, cx: &mut Context<'_>, _: &Hit<'_>) -> Taken {
        let slot = self
            .invocations
            .get(&self.last_lane)?
            .latest
            .filter(|&slot| cx.runs.get(slot).is_some_and(is_deploying))?;
        cx.end(slot, State::Unknown).map(drop)
    }
}

pub(super) fn is_deploying(run: &Sighting) -> bool {
    run.engine == ENGINE && run.outcome.is_none() && run.links.iter().any(|link| !link.shared && link.url.is_none())
}

fn running_job(cx: &Context<'_>, id: &str) -> Option<Slot> {
    cx.runs
        .find_by(|run| run.outcome.is_none() && run.id.as_deref() == Some(id) && id.bytes().any(|digit| digit != b'0'))
}

/// A job's ID has a fixed length, so it is whole even at the end of an unfinished line.
fn job_id<'a>(hit: &Hit<'a>, group: usize) -> Option<&'a str> {
    hit.str(group).or_else(|| hit.message.last_chunk::<32>()?.to_str().ok())
}

fn is_unsubmitted(run: &Sighting) -> bool {
    run.id.is_none() && run.outcome.is_none()
}
