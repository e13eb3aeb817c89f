//! The top level of `turno.toml`: its own keys and `[wasi]`. It also checks each other section.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::Spanned;
use turno_model::config::{
    Config, NodeConfig, PartitionConfig, RunLimits, default_guest_files_mib,
};
use turno_model::config_error::{ConfigError, SpannedQuantity, SpannedText};
use turno_model::pilot::SlurmBackend;
use turno_model::scheduling::Weights;
use turno_model::text;

use crate::value::InvalidValue;
use crate::{
    accounts, apps, database_url, desk, groups, heads, mail, nodes, partitions, portal, retention,
    scheduling, value, webhook, worker,
};

const DEFAULT_NODE_PORT: u16 = 6821;

/// The contents of `turno.toml`, before they are checked.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    name: Option<SpannedText>,
    listen: Option<SpannedText>,
    node_listen: Option<SpannedText>,
    pub heads: Option<Spanned<Vec<SpannedText>>>,
    simulate: bool,
    pub database: Option<SpannedText>,
    policy: Option<SpannedText>,
    create_account: Option<SpannedText>,
    default_memory_per_cpu: Option<SpannedQuantity>,
    pub kill_wait: Option<SpannedQuantity>,
    pub node_timeout: Option<SpannedQuantity>,
    pub node_requeue_after: Option<SpannedQuantity>,
    time_zone: Option<SpannedText>,
    max_scripts_per_user: Option<SpannedQuantity>,
    retention: retention::RetentionSection,
    wasi: WasiSection,
    worker: worker::Section,
    gpu: worker::GpuSection,
    mail: mail::Section,
    desk: desk::Section,
    portal: portal::Section,
    apps: apps::Section,
    webhook: Vec<webhook::WebhookSection>,
    pub scheduler: scheduling::SchedulerSection,
    pub priority: Weights,
    pub billing: scheduling::BillingSection,
    pub licenses: BTreeMap<String, Spanned<u32>>,
    pub account: Vec<accounts::AccountSection>,
    pub qos: Vec<accounts::QosSection>,
    pub group: Vec<groups::GroupSection>,
    node: Vec<nodes::NodeSection>,
    partition: Vec<partitions::PartitionSection>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WasiSection {
    max_output: Option<SpannedQuantity>,
    max_files: Option<SpannedQuantity>,
    max_compile_time: Option<SpannedQuantity>,
    max_compile_memory: Option<SpannedQuantity>,
}

/// Parses and checks the text of a configuration file that is in `config_dir`.
pub fn parse(source: &str, config_dir: &Path, machine: NodeConfig) -> Result<Config, ConfigError> {
    let file: File = toml::from_str(source)?;
    let path = |text: &str| absolute_path(config_dir, text);

    let node_listen = value::parse_optional("node_listen", &file.node_listen, socket_address)?
        .unwrap_or(SocketAddr::from(([0; 4], DEFAULT_NODE_PORT)));
    let nodes = if file.node.is_empty() {
        vec![machine]
    } else {
        nodes::check(&file.node, file.simulate)?
    };
    let kill_wait_s = scheduling::kill_wait_s(&file)?;
    let partitions = partitions::check(&file.partition, &nodes, kill_wait_s)?;
    let gpu_models = known_gpu_models(&nodes, &partitions, file.simulate);
    let (scheduling, prices) = scheduling::check(&file, gpu_models.as_deref())?;

    let time_zone = value::parse_optional("time_zone", &file.time_zone, time_zone)?;
    let scripts_mib_per_user =
        value::size_mib_or("max_scripts_per_user", &file.max_scripts_per_user, 2048)?;
    let name = value::parse_optional("name", &file.name, cluster_name)?;
    let listen = value::parse_optional("listen", &file.listen, socket_address)?;
    let portal = portal::check(&file.portal, listen, config_dir)?;
    Ok(Config {
        file: None,
        source: None,
        written: crate::changes::written_settings(&toml::from_str(source)?),
        time_zone,
        scripts_mib_per_user,
        scheduling,
        prices,
        name: name.unwrap_or_else(|| "turno".to_owned()),
        listen,
        node_listen,
        heads: heads::check(&file, node_listen)?,
        policy: value::parse_optional("policy", &file.policy, path)?,
        create_account: value::parse_optional("create_account", &file.create_account, path)?,
        simulate: file.simulate,
        database: value::parse_optional("database", &file.database, database)?,
        retention: retention::check(&file.retention)?,
        default_memory_mib_per_cpu: value::size_mib_or(
            "default_memory_per_cpu",
            &file.default_memory_per_cpu,
            default_memory_mib_per_cpu(&nodes, &partitions),
        )?,
        run_limits: run_limits(&file.wasi, kill_wait_s)?,
        worker: worker::check(&file.worker, &file.gpu, file.simulate)?,
        mail: mail::check(&file.mail, config_dir)?,
        desk: desk::check(&file.desk, config_dir)?,
        apps: apps::check(&file.apps, &portal)?,
        portal,
        webhooks: webhook::check(&file.webhook, config_dir)?,
        partitions,
        nodes,
    })
}

fn run_limits(wasi: &WasiSection, kill_wait_s: u64) -> Result<RunLimits, ConfigError> {
    Ok(RunLimits {
        kill_wait_s,
        guest_output_mib: value::size_mib_or("max_output", &wasi.max_output, 256)?,
        guest_files_mib: value::size_mib_or(
            "max_files",
            &wasi.max_files,
            default_guest_files_mib(),
        )?,
        compile_time_s: value::duration_s_or("max_compile_time", &wasi.max_compile_time, 300)?,
        compile_memory_mib: value::size_mib_or(
            "max_compile_memory",
            &wasi.max_compile_memory,
            4096,
        )?,
    })
}

fn slurm_backends(partitions: &[PartitionConfig]) -> impl Iterator<Item = &SlurmBackend> {
    partitions
        .iter()
        .filter_map(|partition| partition.slurm.as_deref())
}

/// Returns 1 GiB, or less if a job with all CPUs of some node or pilot would then not fit there.
fn default_memory_mib_per_cpu(nodes: &[NodeConfig], partitions: &[PartitionConfig]) -> u64 {
    let of_nodes = nodes
        .iter()
        .map(|node| node.memory_mib / u64::from(node.cpus));
    let of_pilots = slurm_backends(partitions)
        .map(|backend| backend.largest.memory_mib / u64::from(backend.largest.cpus));
    of_nodes.chain(of_pilots).fold(1024, u64::min).max(1)
}

/// Returns the GPU models of all nodes and pilots, or `None` if the file lists no node's GPUs and
/// leaves the workers to detect them.
fn known_gpu_models<'a>(
    nodes: &'a [NodeConfig],
    partitions: &'a [PartitionConfig],
    simulate: bool,
) -> Option<Vec<&'a str>> {
    let mut models: Vec<_> = nodes
        .iter()
        .flat_map(|node| &node.gpus)
        .map(String::as_str)
        .collect();
    if !simulate && models.is_empty() && nodes.iter().any(|node| node.detects_gpus) {
        return None;
    }
    models.extend(slurm_backends(partitions).map(|backend| backend.gpu_model.as_str()));
    Some(models)
}

fn cluster_name(name: &str) -> Result<String, InvalidValue> {
    if !(1..=64).contains(&name.len()) || text::printable(name) != name {
        return Err(InvalidValue::new("write one line of up to 64 bytes"));
    }
    Ok(name.to_owned())
}

fn time_zone(name: &str) -> Result<TimeZone, InvalidValue> {
    TimeZone::get(name)
        .map_err(|_| InvalidValue::new("write a zone's name, like \"Europe/Lisbon\" or \"UTC\""))
}

fn socket_address(address: &str) -> Result<SocketAddr, InvalidValue> {
    let first = address
        .to_socket_addrs()
        .ok()
        .and_then(|mut found| found.next());
    first.ok_or_else(|| InvalidValue::new("write an address and a port, like \"127.0.0.1:6820\""))
}

/// Makes a path absolute, since it is used long after the start, when the working directory may
/// have changed.
fn absolute_path(config_dir: &Path, path: &str) -> Result<PathBuf, InvalidValue> {
    match std::path::absolute(config_dir.join(path)) {
        Ok(absolute) if !path.is_empty() => Ok(absolute),
        _ => Err(InvalidValue::new("write a path")),
    }
}

fn database(url: &str) -> Result<String, InvalidValue> {
    database_url::check(url).map_err(|error| InvalidValue::new(text::error_chain(&error)))
}
