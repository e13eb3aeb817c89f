//! The value of `--distribution`: how tasks are spread over nodes, and over the sockets of a node.

use turno_model::binding::SocketOrder;

use crate::{InputError, values};

/// The value of `--distribution`.
pub(crate) struct Distribution {
    /// How many consecutive tasks go to each node in turn: 1 for cyclic, and 0 for block.
    pub plane: u32,
    /// Whether a list of nodes gives the node of each task.
    pub is_arbitrary: bool,
    pub socket_order: Option<SocketOrder>,
    pub pack: Option<bool>,
}

fn invalid() -> InputError {
    InputError::new("write block, cyclic, arbitrary or plane=N, or two levels like block:cyclic")
}

/// Parses `NODES[:SOCKETS[:CORES]][,Pack|NoPack]`.
///
/// The third level is only checked. A task gets cores of its own while there are enough, and
/// neighbouring threads otherwise.
pub(crate) fn parse(text: &str) -> Result<Distribution, InputError> {
    let text = text.to_ascii_lowercase();
    let (levels, pack) = match text.rsplit_once(',').unwrap_or(("*", &text)) {
        (levels, "pack") => (levels, Some(true)),
        (levels, "nopack") => (levels, Some(false)),
        _ => (&*text, None),
    };
    let mut levels = levels.split(':');

    let over_nodes = levels.next().unwrap_or_default();
    let plane = match over_nodes {
        "*" | "block" | "arbitrary" => 0,
        "cyclic" => 1,
        other => {
            let size = other.strip_prefix("plane=").ok_or_else(invalid)?;
            values::parse_count(size).map_err(|_| invalid())?
        }
    };
    let socket_order = parse_order(levels.next())?;
    parse_order(levels.next())?;
    if levels.next().is_some() {
        return Err(invalid());
    }
    Ok(Distribution {
        plane,
        is_arbitrary: over_nodes == "arbitrary",
        socket_order,
        pack,
    })
}

fn parse_order(level: Option<&str>) -> Result<Option<SocketOrder>, InputError> {
    match level {
        None | Some("*") => Ok(None),
        Some("block") => Ok(Some(SocketOrder::Block)),
        Some("cyclic") => Ok(Some(SocketOrder::Cyclic)),
        Some("fcyclic") => Ok(Some(SocketOrder::Fcyclic)),
        Some(_) => Err(invalid()),
    }
}

/// Formats a distribution for `SLURM_DISTRIBUTION`, or returns `None` for the default one.
pub(crate) fn name(plane: u32, socket_order: Option<SocketOrder>) -> Option<String> {
    let over_nodes = match plane {
        0 => "block",
        1 => "cyclic",
        _ => return Some("plane".to_owned()),
    };
    let over_sockets = match socket_order {
        None if plane == 0 => return None,
        None => return Some(over_nodes.to_owned()),
        Some(SocketOrder::Block) => "block",
        Some(SocketOrder::Cyclic) => "cyclic",
        Some(SocketOrder::Fcyclic) => "fcyclic",
    };
    Some(format!("{over_nodes}:{over_sockets}"))
}
