//! Coordinates the launchers of a step, one on each node. It joins their barriers, and decides when
//! the end of one task must end all tasks.
//!
//! It does no I/O: the caller feeds it messages, and sends what it leaves in `orders` and `notes`.

use std::collections::VecDeque;

use turno_model::outcome::{Ending, Outcome};
use turno_model::stream::{FencePiece, FromTasks, MpiProgress, ToTasks};
use turno_model::text;

/// The most data that barriers may hold: several kilobytes for each rank of the largest step.
const FENCE_BYTES_MAX: usize = 255 << 20;
const FAILURES_REPORTED_MAX: u32 = 10;

/// The state of one node's launcher.
#[derive(Default)]
struct Node {
    /// The data that it has sent for barriers that other nodes have not reached yet.
    fences: VecDeque<Vec<u8>>,
    unfinished_fence: Vec<u8>,
    /// Whether it has been sent input that its tasks have not taken yet.
    has_input: bool,
    has_ended: bool,
}

/// A task that has ended although the other MPI ranks would wait for it.
#[derive(Clone, Copy)]
struct MissingRank {
    rank: u32,
    has_failed: bool,
}

/// The state of a step, as `srun` sees it.
#[derive(Default)]
pub struct Coordinator {
    nodes: Vec<Node>,
    has_one_task: bool,
    kills_on_bad_exit: bool,
    fence_bytes: usize,
    uses_mpi: bool,
    /// The first task that the other ranks would wait for in vain. It matters only once some task
    /// uses MPI.
    missing_rank: Option<MissingRank>,
    /// The first rank that succeeded without `MPI_Finalize`. The others may be about to do the
    /// same, or may be waiting for it.
    pub unfinalized_rank: Option<u32>,
    /// Whether any task has ended.
    pub has_ended_task: bool,
    is_killing: bool,
    failures: u32,
    /// The messages to send to every node.
    pub orders: Vec<ToTasks>,
    /// The lines to print for the user.
    pub notes: Vec<String>,
}

impl Coordinator {
    pub fn new(nodes: usize, tasks: u32, kills_on_bad_exit: bool) -> Self {
        Self {
            nodes: (0..nodes).map(|_| Node::default()).collect(),
            has_one_task: tasks == 1,
            kills_on_bad_exit,
            ..Self::default()
        }
    }

    /// Returns whether every running node has taken the last piece of input.
    pub fn wants_input(&self) -> bool {
        self.nodes
            .iter()
            .all(|node| node.has_ended || !node.has_input)
    }

    /// Queues a piece of standard input for every node.
    pub fn give_input(&mut self, piece: &[u8]) {
        for node in &mut self.nodes {
            node.has_input = true;
        }
        self.orders.push(ToTasks::Input(piece.into()));
    }

    /// Handles a message from the launcher on `node`.
    pub fn on_message(&mut self, node: usize, message: FromTasks) {
        match message {
            FromTasks::Output { .. } | FromTasks::X11(..) => {}
            FromTasks::InputTaken => self.nodes[node].has_input = false,
            FromTasks::MpiInitialized => self.uses_mpi = true,
            FromTasks::Fence(piece) => self.add_to_fence(node, piece),
            FromTasks::Abort { rank, status } => {
                self.kill(status, format!("task {rank} aborted with code {status}"))
            }
            FromTasks::Exited {
                rank,
                outcome,
                mpi_progress: progress,
            } => self.on_task_exit(rank, &outcome, progress),
        }

        if self.uses_mpi
            && let Some(MissingRank { rank, has_failed }) = self.missing_rank
        {
            if has_failed {
                self.kill(0, format!("MPI rank {rank} has failed"));
            } else {
                self.kill(
                    1,
                    format!("task {rank} ended without joining the MPI world"),
                );
            }
        }
    }

    fn on_task_exit(&mut self, rank: u32, outcome: &Outcome, progress: MpiProgress) {
        self.has_ended_task = true;
        let has_failed = !outcome.succeeded();
        if has_failed {
            self.report_failure(rank, outcome);
            if self.kills_on_bad_exit {
                self.kill(0, format!("task {rank} has failed"));
            }
        }

        if progress == MpiProgress::Initialized && !has_failed {
            self.unfinalized_rank.get_or_insert(rank);
        } else if matches!(
            progress,
            MpiProgress::NotInitialized | MpiProgress::Initialized
        ) {
            self.missing_rank
                .get_or_insert(MissingRank { rank, has_failed });
        }
    }

    /// Ends the step, because the other ranks still run well after one ended without finalizing.
    pub fn fail_unfinalized_rank(&mut self) {
        if let Some(rank) = self.unfinalized_rank.take() {
            self.kill(
                1,
                format!("MPI rank {rank} ended without MPI_Finalize while others still run"),
            );
        }
    }

    /// Ends the step, because the time of `--wait` has passed since its first task ended. As in
    /// Slurm, the status is that of a killed task.
    pub fn end_remaining_tasks(&mut self) {
        let reason = "the first task ended longer ago than --wait allows";
        self.kill(128 + libc::SIGKILL as u8, reason.to_owned());
    }

    /// Handles the end of a node's launcher. Returns whether the head must stop the other nodes,
    /// because this node's tasks did not end by themselves.
    pub fn on_node_end(&mut self, node: usize, outcome: Option<&Outcome>) -> bool {
        self.nodes[node].has_ended = true;
        if let Some(outcome) = outcome {
            if outcome.ending == Ending::NotStarted || (outcome.signal != 0 && self.uses_mpi) {
                self.kill(0, String::new());
                return false;
            }
            if matches!(
                outcome.ending,
                Ending::Exited | Ending::Trapped | Ending::OutOfMemory
            ) {
                return false;
            }
        }
        self.nodes.iter().any(|node| !node.has_ended)
    }

    fn report_failure(&mut self, rank: u32, outcome: &Outcome) {
        self.failures += 1;
        if self.has_one_task || self.failures > FAILURES_REPORTED_MAX + 1 {
            return;
        }
        if self.failures > FAILURES_REPORTED_MAX {
            self.notes.push("more tasks have failed".to_owned());
            return;
        }

        let how = match (&outcome.cause, outcome.signal) {
            (Some(cause), _) => format!(": {cause}"),
            (None, 0) => format!(" exited with code {}", outcome.exit_code),
            (None, signal) => format!(" was killed by signal {signal}"),
        };
        self.notes.push(format!("task {rank}{how}"));
    }

    /// Orders every node to kill its tasks. Only the first call has an effect.
    fn kill(&mut self, status: u8, reason: String) {
        if self.is_killing {
            return;
        }
        self.is_killing = true;
        self.orders.push(ToTasks::Kill(status));
        if !reason.is_empty() && !self.has_one_task {
            self.notes.push(format!("{reason}, so the step is ended"));
        }
    }

    /// Adds a piece of a node's barrier data. Once every node has reached the barrier, all the data
    /// goes to every node.
    fn add_to_fence(&mut self, node: usize, FencePiece { data, is_last }: FencePiece) {
        self.fence_bytes += data.len();
        if self.fence_bytes > FENCE_BYTES_MAX {
            let limit = text::size(FENCE_BYTES_MAX);
            self.kill(
                1,
                format!("the ranks exchange more than {limit} to find each other"),
            );
            return;
        }

        let node = &mut self.nodes[node];
        node.unfinished_fence.extend(data.0);
        if is_last {
            node.fences
                .push_back(std::mem::take(&mut node.unfinished_fence));
        }
        if self.nodes.iter().all(|node| !node.fences.is_empty()) {
            let all: Vec<u8> = self
                .nodes
                .iter_mut()
                .filter_map(|node| node.fences.pop_front())
                .flatten()
                .collect();
            self.fence_bytes -= all.len();
            self.orders
                .extend(FencePiece::split(&all).map(ToTasks::Fence));
        }
    }
}
