//! `turno doctor`: checks a head or a node, and says how to fix what is wrong.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use turno_client::Client;
use turno_model::config::Config;
use turno_model::doctor::{Finding, Severity};
use turno_model::link::NodeSetup;
use turno_model::problem::ProblemKind;
use turno_model::text;
use turno_model::text::{count, printable};
use turno_model::view::{ClusterView, NodeState, NodeView};
use turno_slurm::hostlist;
use turno_sys::paths::StateDir;
use turno_worker::membership::Membership;

use super::up;
use crate::daemon::LocationArgs;
use crate::exit::Status;
use crate::{daemon, print};

const ANSWER_TIME_MAX: Duration = Duration::from_secs(10);
const SKEW_MAX: Duration = Duration::from_secs(5);

/// Check this head or node, and suggest fixes
///
/// The exit status is 1 if any check fails.
#[derive(clap::Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    location: LocationArgs,
    /// The head's socket [default: head.sock in the state directory if --state is given, otherwise
    /// TURNO_HEAD]
    #[arg(long, value_name = "SOCKET")]
    head: Option<PathBuf>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: DoctorArgs) -> Status {
    let findings = run_checks(&args.location, args.head).await?;
    if args.json {
        print::json(&findings)?;
    } else {
        print::text(&render(&findings))?;
    }
    let has_failure = findings
        .iter()
        .any(|finding| finding.level == Severity::Failure);
    Ok(u8::from(has_failure))
}

async fn run_checks(
    location: &LocationArgs,
    socket: Option<PathBuf>,
) -> anyhow::Result<Vec<Finding>> {
    let socket = socket
        .or_else(|| location.state.as_ref().map(|state| state.join("head.sock")))
        .or_else(daemon::socket_from_environment);
    let state = location.locate_state(socket.as_deref())?;
    // On a machine that has joined, root has no role at the head, but can read the machine's
    // credential.
    let membership = Membership::load(&state).ok().flatten();
    let has_joined = membership.is_some();
    let client = match (membership, socket) {
        (Some(membership), _) => membership.client(),
        (None, Some(socket)) => Client::at_socket(socket).without_waiting(),
        (None, None) => Client::from_environment()?.without_waiting(),
    };

    let mut findings = Vec::new();
    let cluster = reach_head(&client, &mut findings).await;
    let mut nodes = turno_worker::doctor::local_nodes(&state);
    let is_only_node = (has_joined || !nodes.is_empty())
        && !state.database().exists()
        && location.config.is_none();
    let config = location.load_config();
    if let Err(error) = &config {
        let remedy = "correct it; the head will not start with it";
        findings.push(Finding::failure(
            "config",
            text::error_chain(error.as_ref()),
            remedy,
        ));
    }

    if let Some(cluster) = &cluster {
        if let Some(finding) = check_skew(cluster) {
            findings.push(finding);
        }
        if !has_joined {
            findings.extend(ask_head(&client).await);
        }
        findings.extend(check_nodes(&cluster.nodes));
        nodes.retain(|setup| view_of(cluster, setup).is_some());
    } else if let Ok(config) = &config {
        // No head answers, so check what one would start with.
        if !is_only_node {
            findings.extend(turno_head::doctor::check(config, &state, None).await);
        }
        if !has_joined && (nodes.is_empty() || location.config.is_some()) {
            nodes = planned_nodes(config);
        }
    }
    findings.push(check_clock());
    findings.push(crate::commands::cc::toolchain::check());

    // Simulated nodes are all this one machine, so the first is enough.
    if let Some(setup) = nodes.first() {
        findings.extend(check_local_node(setup, &state, cluster.as_ref()).await);
    }
    Ok(findings)
}

/// Asks the head for the cluster's state, and adds a finding on how that went.
async fn reach_head(client: &Client, findings: &mut Vec<Finding>) -> Option<ClusterView> {
    let failure = match tokio::time::timeout(ANSWER_TIME_MAX, client.cluster()).await {
        Ok(Ok(cluster)) => {
            findings.push(check_version(&cluster));
            return Some(cluster);
        }
        Ok(Err(error)) => head_failure(&error),
        Err(_) => Finding::failure(
            "head",
            "it is there, but does not answer",
            "see its log, and restart it",
        ),
    };
    findings.push(failure);
    None
}

fn head_failure(error: &turno_client::Error) -> Finding {
    Finding::from_error(
        "head",
        Severity::Failure,
        &error.to_string(),
        "see the head's log",
    )
}

/// Checks this machine as a node, with the confinement that its worker reports if that is running.
async fn check_local_node(
    setup: &NodeSetup,
    state: &StateDir,
    cluster: Option<&ClusterView>,
) -> Vec<Finding> {
    let confinement = cluster
        .and_then(|cluster| view_of(cluster, setup))
        .filter(|view| view.state != NodeState::Down)
        .and_then(|view| view.confinement.as_ref());
    turno_worker::doctor::check(setup, state, confinement).await
}

fn view_of<'a>(cluster: &'a ClusterView, setup: &NodeSetup) -> Option<&'a NodeView> {
    cluster
        .nodes
        .iter()
        .find(|view| view.config.name == setup.node.name)
}

/// Returns the nodes that `turno up` would start on this machine.
fn planned_nodes(config: &Config) -> Vec<NodeSetup> {
    let names = up::local_nodes(config, &[]);
    let here = config
        .nodes
        .iter()
        .filter(|node| names.contains(&node.name));
    here.map(|node| NodeSetup {
        node: node.clone(),
        settings: config.worker.clone(),
        silence_max_ms: 0,
    })
    .collect()
}

fn check_version(cluster: &ClusterView) -> Finding {
    let text = format!(
        "the head of {} answers, with turno {}",
        cluster.name, cluster.version
    );
    let version = env!("CARGO_PKG_VERSION");
    if cluster.version == version {
        return Finding::ok("head", text);
    }
    Finding::warning(
        "head",
        format!("{text}, and this is {version}"),
        "install the same version everywhere, and restart it",
    )
}

/// Returns the findings of the head's own checks, which only an admin may see.
async fn ask_head(client: &Client) -> Vec<Finding> {
    match client.doctor().await {
        Ok(checkup) => checkup.findings,
        Err(error) if error.is(ProblemKind::Forbidden) => {
            vec![Finding::warning(
                "head",
                "its database and mail, and this machine as a node, were not checked",
                "run this as root",
            )]
        }
        Err(error) => vec![head_failure(&error)],
    }
}

/// Compares this machine's clock with the head's. A difference does not harm the cluster, but files
/// on a shared disk get wrong dates.
fn check_skew(cluster: &ClusterView) -> Option<Finding> {
    let skew = Timestamp::now().duration_since(cluster.now).unsigned_abs();
    if skew <= SKEW_MAX {
        return None;
    }
    let text = format!(
        "this machine's differs from the head's by {}",
        count(skew.as_secs(), "second")
    );
    Some(Finding::warning(
        "clock",
        text,
        "run chrony or systemd-timesyncd on both",
    ))
}

fn check_nodes(nodes: &[NodeView]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let down: Vec<_> = nodes
        .iter()
        .filter(|node| node.state == NodeState::Down)
        .map(|node| &node.config.name)
        .collect();
    if !down.is_empty() {
        let text = format!("no worker is connected for {}", hostlist::fold(down));
        findings.push(Finding::failure(
            "nodes",
            text,
            "start `turno worker` there, and run `turno doctor` there if it stops",
        ));
    }
    for node in nodes {
        findings.extend(check_node(node));
    }
    if findings.is_empty() {
        findings.push(Finding::ok(
            "nodes",
            format!(
                "{} in service, and none out",
                count(nodes.len() as u64, "node")
            ),
        ));
    }
    findings
}

/// Returns the findings on one node's drain, its warnings, and its GPUs that are out of service.
fn check_node(node: &NodeView) -> Vec<Finding> {
    let mut findings = Vec::new();
    let name = &node.config.name;
    let resume = format!("scontrol update NodeName={name} State=RESUME");

    if let Some(drain) = &node.drain {
        let text = format!("{} has drained {name}: {}", drain.by, drain.reason);
        if drain.is_automatic {
            let remedy = format!("fix that, and if it stays drained: {resume}");
            findings.push(Finding::failure("nodes", text, remedy));
        } else {
            let remedy = format!("when it is ready: {resume}");
            findings.push(Finding::warning("nodes", text, remedy));
        }
    }
    for warning in &node.warnings {
        let text = format!("on {name}, {warning}");
        let remedy =
            "see its ticket in `turno ticket list`; it ends by itself when the cause is gone";
        findings.push(Finding::failure("nodes", text, remedy));
    }
    for fault in node.gpu_fault_messages() {
        let text = format!("on {name}, {fault}");
        let remedy =
            format!("end the process, or reset or replace the GPU, and if it stays out: {resume}");
        findings.push(Finding::failure("nodes", text, remedy));
    }
    findings
}

/// Asks the kernel whether this machine's clock is synchronised.
fn check_clock() -> Finding {
    match turno_sys::clock_state() {
        libc::TIME_ERROR => Finding::warning(
            "clock",
            "it is not synchronised",
            "run chrony or systemd-timesyncd",
        ),
        ..0 => Finding::warning(
            "clock",
            "the kernel will not say whether it is synchronised",
            "check it with `timedatectl`",
        ),
        _ => Finding::ok("clock", "it is synchronised"),
    }
}

fn render(findings: &[Finding]) -> String {
    let mut report = String::new();
    for finding in findings {
        let level = match finding.level {
            Severity::Ok => "ok",
            Severity::Warning => "warning",
            Severity::Failure => "FAILED",
        };
        let subject = printable(&finding.subject);
        report += &format!("{level:8} {subject:8} {}\n", printable(&finding.text));
        if let Some(remedy) = &finding.remedy {
            report += &format!("{:18}To fix it: {}\n", "", printable(remedy));
        }
    }
    report
}
