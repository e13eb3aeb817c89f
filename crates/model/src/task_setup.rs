//! What a launcher does for each task besides starting it: binding, a prolog and an epilog, a
//! program of its own, and an X11 display.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::binding::{CpuBind, GpuBind, SocketOrder};
use crate::bytes::ByteString;

/// The options of a step that concern its single tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskSetup {
    pub cpu_bind: Option<CpuBind>,
    pub socket_order: SocketOrder,
    /// How many threads of each core the tasks may use.
    pub threads_per_core: Option<u32>,
    pub gpu_bind: Option<GpuBind>,
    /// The program that runs before each task, and may set its variables.
    pub prolog: Option<ByteString>,
    /// The program that runs after each task.
    pub epilog: Option<ByteString>,
    /// The programs of `--multi-prog`. If empty, every task runs the step's program.
    pub programs: Vec<RankProgram>,
    pub x11: Option<X11Forwarding>,
}

impl TaskSetup {
    /// Returns whether even a single task needs a launcher.
    pub fn needs_launcher(&self) -> bool {
        // The launcher also sets the variables that describe the binding, even if that is `none`.
        let names_binding = self
            .cpu_bind
            .as_ref()
            .is_some_and(|bind| bind.is_verbose || bind.target.is_some());
        names_binding || self.is_native_only()
    }

    /// Returns whether it asks for something that only native tasks can have.
    pub fn is_native_only(&self) -> bool {
        self.prolog.is_some()
            || self.epilog.is_some()
            || self.x11.is_some()
            || !self.programs.is_empty()
    }

    /// Returns the command of one rank, if `programs` has one for it.
    pub fn command_of(&self, rank: u32) -> Option<Vec<ByteString>> {
        self.programs.iter().find_map(|program| {
            let offset = program.offset_of(rank)?;
            let words = program.command.iter();
            Some(words.map(|word| expand(word, rank, offset)).collect())
        })
    }
}

/// One line of a `--multi-prog` file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RankProgram {
    /// The ranks that run it. If empty, it is for every rank that no earlier entry names.
    pub ranks: Vec<RankRange>,
    /// The program and its arguments. `%t` stands for the rank, `%o` for its position in `ranks`,
    /// and `%%` for a percent sign.
    pub command: Vec<ByteString>,
}

/// The ranks from `first` to `last`, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RankRange {
    pub first: u32,
    pub last: u32,
}

impl RankProgram {
    /// Returns the rank's position among this program's ranks, or `None` if it is not one of them.
    pub fn offset_of(&self, rank: u32) -> Option<u32> {
        if self.ranks.is_empty() {
            return Some(rank);
        }
        let mut earlier = 0u32;
        for range in &self.ranks {
            if (range.first..=range.last).contains(&rank) {
                return Some(earlier.saturating_add(rank - range.first));
            }
            let length = range.last.saturating_sub(range.first).saturating_add(1);
            earlier = earlier.saturating_add(length);
        }
        None
    }

    /// Returns the highest rank that any of the programs names.
    pub fn last_rank(programs: &[Self]) -> Option<u32> {
        let ranges = programs.iter().flat_map(|program| &program.ranks);
        ranges.map(|range| range.last).max()
    }
}

/// Replaces the `%` patterns in one word of a [`RankProgram`].
fn expand(word: &[u8], rank: u32, offset: u32) -> ByteString {
    let mut expanded = Vec::new();
    let mut rest = word;
    loop {
        rest = match rest {
            [] => return expanded.into(),
            [b'%', b't', rest @ ..] => {
                expanded.extend(rank.to_string().bytes());
                rest
            }
            [b'%', b'o', rest @ ..] => {
                expanded.extend(offset.to_string().bytes());
                rest
            }
            [b'%', byte @ b'%', rest @ ..] | [byte, rest @ ..] => {
                expanded.push(*byte);
                rest
            }
        };
    }
}

/// A request to give tasks an X11 display that leads to `srun`.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct X11Forwarding {
    pub nodes: X11Nodes,
    /// The secret that the tasks must present. `srun` makes it up, and replaces it with the real
    /// one, which never reaches the node.
    pub cookie: ByteString,
}

impl X11Forwarding {
    /// The name of the X11 authorisation protocol that `cookie` belongs to.
    pub const PROTOCOL: &str = "MIT-MAGIC-COOKIE-1";
    pub const COOKIE_BYTES: usize = 16;
}

impl fmt::Debug for X11Forwarding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "X11Forwarding({:?})", self.nodes)
    }
}

/// Which of a step's nodes get an X11 display.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum X11Nodes {
    All,
    First,
    Last,
}

impl X11Nodes {
    /// Returns whether the node with this position among so many `nodes` is one of them.
    pub fn includes(self, position: usize, nodes: usize) -> bool {
        match self {
            Self::All => true,
            Self::First => position == 0,
            Self::Last => position + 1 == nodes,
        }
    }
}
