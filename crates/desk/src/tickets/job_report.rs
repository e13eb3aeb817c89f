//! The report about a job that is attached to its ticket. It never includes the job's environment.

use jiff::tz::TimeZone;
use turno_model::accounting::Explanation;
use turno_model::limits::KIB;
use turno_model::text;
use turno_model::text::count;
use turno_model::ticket::ExceptionRequest;
use turno_model::view::{JobView, NodeView};
use turno_policy::limits::MeasureFormat;
use turno_slurm::{hostlist, time, values};

use crate::mail::Composer;
use crate::mail::jobs::{OutputTails, efficiency};
use crate::secrets;

/// The most of a script that is shown. With the other sections, this keeps a report within the
/// limit of a ticket's text.
const SCRIPT_BYTES_MAX: usize = 16 * KIB;
const SECTION_BYTES_MAX: usize = 6 * KIB;
/// The most nodes, and the most earlier runs, that are listed.
const LISTED_MAX: usize = 16;

/// Everything that a job's report is made from.
pub struct JobFacts {
    pub job: JobView,
    pub why: Explanation,
    pub script: Option<Vec<u8>>,
    /// The nodes that the job ran on, in their present state.
    pub nodes: Vec<NodeView>,
    pub tails: OutputTails,
}

/// Describes a request for an exception to a rule, in English.
pub fn describe_exception_request(request: &ExceptionRequest, zone: &TimeZone) -> String {
    let rule = request.rule.as_deref().unwrap_or("?");
    let mut text = if request.max.is_empty() {
        format!("lifting ALL of the rule {rule}")
    } else {
        format!("an exception to the rule {rule}")
    };
    for (measure, max) in request.max.iter() {
        text += &format!(", {}: {}", measure.name(), measure.show(*max as f64));
    }
    if let Some(until) = request.until {
        text += &format!(", until {}", text::end_time(until, zone));
    }
    text
}

fn request_lines(job: &JobView) -> Vec<String> {
    let runtime = job.runtime.to_string();
    let identity = format!("{} ({}) of {}, {runtime}", job.label(), job.name, job.user);
    let size = job.size();
    let amounts = [
        count(size.nodes, "node"),
        count(size.tasks, "task"),
        count(size.cpus, "CPU"),
        match job.gpu_share() {
            Some(share) => format!("{}/{} of a GPU", share.shards, share.shards_per_gpu),
            None if job.request.shares_gpu() && job.shares.is_empty() => {
                "a part of a GPU".to_owned()
            }
            None => count(size.gpus, "GPU"),
        },
    ];
    let memory = values::memory(size.memory_mib);
    let size = format!("{}, {memory} of memory", amounts.join(", "));
    let partitions: Vec<_> = job
        .request
        .partitions
        .iter()
        .map(ToString::to_string)
        .collect();

    let mut fields = vec![
        ("Job", Some(identity)),
        ("Size", Some(size)),
        ("Time limit", job.time_limit_s.map(time::long)),
        ("Partition", Some(partitions.join(","))),
        ("Account", job.account.clone()),
        ("QOS", job.qos.clone()),
        ("Reservation", job.reservation.clone()),
        ("Dependency", job.dependency.clone()),
    ];
    if let Some(details) = &job.details {
        let argv: Vec<_> = details
            .argv
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        fields.push(("Folder", Some(details.chdir.to_string())));
        fields.push(("Output", details.output.as_ref().map(ToString::to_string)));
        fields.push(("Command", Some(argv.join(" "))));
    }
    fields
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label}: {}", value?)))
        .collect()
}

fn timeline_lines(job: &JobView, composer: &Composer) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |at, event: &str| lines.push(format!("{}  {event}", composer.date(at)));

    add(job.submitted, "submitted");
    if let Some(eligible) = job.eligible
        && eligible > job.submitted
    {
        add(eligible, "free to start");
    }
    let unlisted_runs = job.earlier_runs.len().saturating_sub(LISTED_MAX);
    for run in &job.earlier_runs[unlisted_runs..] {
        let nodes = hostlist::fold(run.shares.iter().map(|share| &share.node));
        let state = run.state.as_str();
        add(run.started, &format!("started on {nodes}"));
        add(run.ended, &format!("{state}, and back in the queue"));
    }
    if let Some(started) = job.started {
        let nodes = hostlist::fold(job.nodes());
        add(started, &format!("started on {nodes}"));
    }
    if let Some(ended) = job.ended {
        let state = job.state.as_str();
        let status = format!("{}:{}", job.exit_code.unwrap_or(0), job.signal.unwrap_or(0));
        add(
            ended,
            &format!("ended {state}, with exit code and signal {status}"),
        );
    }
    lines
}

/// Describes the job's share of a node, and any problem that the node has now.
fn node_line(job: &JobView, node: &NodeView) -> Option<String> {
    let share = job
        .shares
        .iter()
        .find(|share| share.node == node.config.name)?;
    let cpus = count(share.cpus, "CPU");
    let memory = values::memory(share.memory_mib);

    let mut line = format!("{}: {cpus}, {memory}", share.node);
    for gpu in &share.gpus {
        let model = node
            .config
            .gpus
            .get(*gpu as usize)
            .map_or("", |model| model);
        line += &format!(", GPU {gpu} {model}");
    }
    if let Some(reason) = turno_slurm::sinfo::reason(node) {
        line += &format!("; now: {reason}");
    }
    Some(line)
}

/// Masks secrets in a text and shortens it. The masking comes first, because a secret that is cut
/// in two would no longer be recognised.
fn masked(text: &str, bytes_max: usize) -> String {
    let start = text::printable_multiline(&text::shorten(text, 2 * bytes_max));
    text::shorten(&secrets::mask(&start), bytes_max).into_owned()
}

fn masked_lines(lines: &[String]) -> String {
    masked(&lines.join("\n"), SECTION_BYTES_MAX)
}

/// Returns as much of an output's end as fits in a section.
fn tail_section(tail: Option<String>) -> String {
    let tail = tail.unwrap_or_default();
    let start = tail.ceil_char_boundary(tail.len().saturating_sub(SECTION_BYTES_MAX));
    tail[start..].to_owned()
}

impl JobFacts {
    /// Renders the report as plain text in English, with likely secrets masked.
    pub fn text(self, composer: &Composer) -> String {
        let job = &self.job;
        let explanation = [self.why.sentences, self.why.next_steps].concat();
        let nodes: Vec<_> = self
            .nodes
            .iter()
            .filter_map(|node| node_line(job, node))
            .take(LISTED_MAX)
            .collect();
        let usage: Vec<_> = efficiency(composer.translator([]), job)
            .into_iter()
            .map(|(label, value)| format!("{label}: {value}"))
            .collect();
        let script = String::from_utf8_lossy(self.script.as_deref().unwrap_or_default());

        let sections = [
            ("Why", masked_lines(&explanation)),
            ("Request", masked_lines(&request_lines(job))),
            ("Timeline", masked_lines(&timeline_lines(job, composer))),
            ("Nodes", masked_lines(&nodes)),
            ("Use", masked_lines(&usage)),
            ("Script", masked(&script, SCRIPT_BYTES_MAX)),
            ("The end of its output", tail_section(self.tails.output)),
            ("The end of its errors", tail_section(self.tails.errors)),
        ];
        let sections: Vec<_> = sections
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(title, text)| format!("== {title}\n{text}"))
            .collect();
        sections.join("\n\n")
    }
}
