//! `sinfo` (`turno nodes`): lists partitions and nodes.

use std::collections::HashSet;

use anyhow::{Error, ensure};
use turno_client::Client;
use turno_model::view::{ClusterView, NodeState, NodeView};
use turno_slurm::context::Context;
use turno_slurm::getopt::{COMMON, Grammar, Parsed, opt};
use turno_slurm::sinfo::{Row, StateFilter};
use turno_slurm::time::Clock;
use turno_slurm::{hostlist, records, sinfo, table, values};

use crate::exit::Status;
use crate::option_variables::{self, OptionVariable};
use crate::print::or_dash;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{cluster_options, filter, listing, print, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS]",
    about: "List the partitions and the state of their nodes.",
    tables: &[
        &[
            opt("-p --partition|partitions=NAMES", "only these partitions"),
            opt("-n --nodes=NODES", "only these nodes"),
            opt(
                "-t --states|state=STATES",
                "only nodes that are idle, mixed, allocated, drain, reserved or down",
            ),
            opt("-d --dead", "only nodes that are down"),
            opt("-r --responding", "only nodes that are up"),
            opt("-N --Node", "one line for each node and partition"),
            opt("-s --summarize", "one line for each partition"),
            opt(
                "-R --list-reasons",
                "the nodes that are down or drained or have a GPU out, and why",
            ),
            opt("--gpus", "list each GPU, with its job, use and memory"),
            opt("-T --reservation", "list the reservations instead"),
            opt(
                "-e --exact",
                "group only nodes whose sizes and loads are equal too",
            ),
        ],
        cluster_options::OPTIONS,
        listing::OPTIONS,
        COMMON,
    ],
    runs_program: false,
};

const VARIABLES: &[OptionVariable] = &[
    ("SINFO_PARTITION", "partition"),
    ("SINFO_SORT", "sort"),
    option_variables::CLUSTERS,
];

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "nodes",
    slurm_name: "sinfo",
    summary: "List partitions and nodes",
    grammar: &GRAMMAR,
    main,
};

/// The partitions and nodes that the options ask for.
struct Selection<'a> {
    arguments: &'a Parsed,
    partitions: Option<String>,
    names: Option<HashSet<String>>,
    states: Option<StateFilter>,
}

impl<'a> Selection<'a> {
    fn read(arguments: &'a Parsed) -> anyhow::Result<Self> {
        let mut selection = Self {
            arguments,
            partitions: slurm_command::option_value(arguments, "partition"),
            names: None,
            states: None,
        };
        if let Some(list) = slurm_command::option_value(arguments, "nodes") {
            selection.names = Some(filter::expand_hosts(&list)?.into_iter().collect());
        }
        if let Some(list) = slurm_command::option_value(arguments, "states") {
            selection.states = Some(StateFilter::parse(&list).map_err(Error::msg)?);
        }
        Ok(selection)
    }

    fn includes_partition(&self, name: &str) -> bool {
        self.partitions
            .as_ref()
            .is_none_or(|list| values::items(list).any(|wanted| wanted == name))
    }

    fn includes_node(&self, node: &NodeView) -> bool {
        let has = |option| self.arguments.has(option);
        let is_excluded = if node.state == NodeState::Down {
            has("responding")
        } else {
            has("dead") || (has("list-reasons") && sinfo::reason(node).is_none())
        };
        if is_excluded {
            return false;
        }
        if let Some(names) = &self.names
            && !names.contains(&*node.config.name)
        {
            return false;
        }
        if let Some(states) = &self.states
            && !states.matches(node)
        {
            return false;
        }
        self.partitions.is_none()
            || node
                .partitions
                .iter()
                .any(|name| self.includes_partition(name))
    }

    /// Returns one row for each selected node in each selected partition. With `names_partitions`,
    /// a partition that has no such node gets a row too.
    fn rows<'c>(
        &self,
        cluster: &'c ClusterView,
        context: &'c Context,
        names_partitions: bool,
    ) -> Vec<Row<'c>> {
        let is_about_nodes = self.names.is_some()
            || self.states.is_some()
            || ["Node", "list-reasons", "dead"]
                .into_iter()
                .any(|option| self.arguments.has(option));

        let mut rows = Vec::new();
        for partition in &cluster.partitions {
            if !self.includes_partition(&partition.name) {
                continue;
            }
            let row = |nodes| Row {
                context,
                partition,
                nodes,
            };
            let mut nodes: Vec<_> = cluster
                .nodes_of(partition)
                .filter(|node| self.includes_node(node))
                .collect();
            nodes.sort_by_key(|node| node.state);
            // A partition that runs on Slurm has no nodes between pilots, but still takes jobs.
            let awaits_pilots = partition.slurm.is_some() && !is_about_nodes;
            if nodes.is_empty() && (awaits_pilots || names_partitions) {
                rows.push(row(Vec::new()));
            }
            for node in nodes {
                rows.push(row(vec![node]));
            }
        }
        rows
    }
}

fn default_format(arguments: &Parsed) -> &'static str {
    if arguments.has("list-reasons") {
        return if arguments.has("long") {
            sinfo::REASONS_LONG
        } else {
            sinfo::REASONS
        };
    }
    if arguments.has("summarize") {
        return sinfo::SUMMARY;
    }
    match (arguments.has("Node"), arguments.has("long")) {
        (true, true) => sinfo::PER_NODE_LONG,
        (true, false) => sinfo::PER_NODE,
        (false, true) => sinfo::LONG,
        (false, false) => sinfo::DEFAULT,
    }
}

fn main(invocation: &Invocation) -> Status {
    let invocation = &invocation.with_variables(VARIABLES)?;
    let arguments = &invocation.arguments;
    ensure!(
        arguments.operands.is_empty(),
        "it takes only options; choose with --partition or --nodes"
    );
    let has_fixed_format = ["Node", "summarize", "list-reasons"]
        .into_iter()
        .any(|option| arguments.has(option));
    let variables: &[&str] = if has_fixed_format {
        &[]
    } else {
        &["SINFO_FORMAT"]
    };
    let layout = listing::layout(
        arguments,
        variables,
        default_format(arguments),
        sinfo::FIELDS,
    )?;
    let selection = Selection::read(arguments)?;
    let has_header = !arguments.has("noheader");
    let sort_keys = slurm_command::option_value(arguments, "sort").unwrap_or_default();

    let client = Client::from_environment()?;
    listing::show(invocation, async || {
        let cluster = client.cluster().await?;
        cluster_options::check_names(&arguments.texts("clusters"), &cluster.name)?;
        let context = listing::context(arguments, cluster.name.clone())?;
        if arguments.has("reservation") {
            if arguments.has("json") {
                return print::json_text(&cluster.reservations);
            }
            return Ok(reservation_table(&cluster, has_header, &context.clock));
        }

        let nodes: Vec<_> = cluster
            .nodes
            .iter()
            .filter(|node| selection.includes_node(node))
            .collect();
        if arguments.has("json") {
            return print::json_text(&nodes);
        }
        if arguments.has("gpus") {
            return Ok(gpu_table(&nodes, has_header));
        }

        let is_by_node = arguments.has("Node") || arguments.has("list-reasons");
        let names_partitions =
            !is_by_node && (layout.has("Partition") || layout.has("PartitionName"));
        let mut rows = selection.rows(&cluster, &context, names_partitions);
        if arguments.has("Node") {
            // The key `#P` needs the rows in the order of their partitions.
            if !sort_keys.contains('#') {
                rows.sort_by_cached_key(|row| hostlist::sort_key(&row.nodes[0].config.name));
            }
        } else {
            rows = sinfo::fold(rows, &layout, arguments.has("exact"));
        }
        table::sort(&mut rows, &sort_keys, sinfo::FIELDS, sinfo::cell).map_err(Error::msg)?;
        let mut text = cluster_options::heading(arguments, &cluster.name);
        text += &layout.render(has_header, &rows, sinfo::cell);

        // Tools parse sinfo's table, so only a plain `turno nodes` adds the GPUs to it.
        let is_for_people = arguments.options.is_empty() && invocation.name == "turno nodes";
        if is_for_people && nodes.iter().any(|node| has_real_gpu(node)) {
            text.push('\n');
            text += &gpu_table(&nodes, true);
        }
        Ok(text)
    })
}

/// Returns whether a node has reported on any GPU, which it does not for one that is only
/// configured.
fn has_real_gpu(node: &NodeView) -> bool {
    node.gpu_states
        .iter()
        .any(|gpu| gpu.health.uuid.is_some() || gpu.health.out.is_some())
}

fn gpu_table(nodes: &[&NodeView], has_header: bool) -> String {
    let mut rows = Vec::new();
    if has_header {
        rows.push(print::title_row(&[
            "NODE", "GPU", "MODEL", "STATE", "USE", "MEMORY", "JOBID", "USER", "REASON",
        ]));
    }
    for node in nodes {
        for (index, gpu) in node.gpu_states.iter().enumerate() {
            let mut row = vec![
                node.config.name.to_string(),
                index.to_string(),
                or_dash(Some(&gpu.health.model)),
            ];
            row.extend(sinfo::gpu_figures(gpu));
            row.push(or_dash(sinfo::gpu_jobs(gpu)));
            let users: Vec<_> = gpu.holders().map(|(_, user)| user.as_str()).collect();
            row.push(or_dash((!users.is_empty()).then(|| users.join(","))));
            row.push(or_dash(gpu.health.out.as_ref()));
            rows.push(row);
        }
    }
    print::columns_text(&rows, usize::MAX)
}

fn reservation_table(cluster: &ClusterView, has_header: bool, clock: &Clock) -> String {
    let mut rows = Vec::new();
    if has_header {
        rows.push(print::title_row(&[
            "RESV_NAME",
            "STATE",
            "START_TIME",
            "END_TIME",
            "DURATION",
            "NODELIST",
        ]));
    }
    for reservation in &cluster.reservations {
        let mut row = vec![reservation.name.clone()];
        row.extend(records::reservation_times(reservation, clock));
        row.push(hostlist::fold(&reservation.nodes));
        rows.push(row);
    }
    print::columns_text(&rows, usize::MAX)
}
