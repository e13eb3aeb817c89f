//! Slurm's options that choose among clusters. turno's commands reach one, so they check its name.

use anyhow::ensure;
use turno_client::Client;
use turno_model::text;
use turno_slurm::getopt::{Opt, Parsed, opt};
use turno_slurm::values;

/// The options. Only `--clusters` can ask for something other than this cluster.
pub const OPTIONS: &[Opt] = &[
    opt(
        "-M --clusters|cluster=NAMES",
        "fail unless this is the cluster's name, or `all`",
    ),
    opt("--local", "only this cluster (this is always on)"),
    opt(
        "--federation",
        "the whole federation, which is this cluster",
    ),
];

/// Fails unless each of the names stands for the cluster.
pub fn check_names(names: &[String], cluster: &str) -> anyhow::Result<()> {
    for name in names.iter().flat_map(|list| values::items(list)) {
        ensure!(
            name.eq_ignore_ascii_case(cluster) || name.eq_ignore_ascii_case("all"),
            "this is the cluster {cluster}, and its commands cannot reach {}; run the command there",
            text::shorten(name, 80)
        );
    }
    Ok(())
}

/// Checks `--clusters`. Returns the cluster's name if that option is given or `needs_name` is set,
/// and otherwise saves the request and returns an empty text.
pub async fn checked_name(
    client: &Client,
    arguments: &Parsed,
    needs_name: bool,
) -> anyhow::Result<String> {
    if !needs_name && !arguments.has("clusters") {
        return Ok(String::new());
    }
    let name = client.cluster().await?.name;
    check_names(&arguments.texts("clusters"), &name)?;
    Ok(name)
}

/// Returns the line that Slurm prints above a table's header if `--clusters` is given.
pub fn heading(arguments: &Parsed, cluster: &str) -> String {
    if !arguments.has("clusters") || arguments.has("noheader") || arguments.has("json") {
        return String::new();
    }
    format!("CLUSTER: {}\n", text::printable(cluster))
}
