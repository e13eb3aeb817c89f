//! A stricter filter, for a process whose few system calls are known.

use libc::{BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, SECCOMP_RET_ALLOW, c_long};

use super::{FIRST_ARGUMENT, NUMBER, Program, fail};
use crate::sandbox::Result;

/// The distance between two arguments in `struct seccomp_data`.
const ARGUMENT_BYTES: u32 = 8;
/// The number of instructions that test one [`Condition`].
const CONDITION_LENGTH: usize = 3;

/// A test of the lower 32 bits of one argument of a call.
#[derive(Clone, Copy)]
pub struct Condition {
    argument: u32,
    mask: u32,
    value: u32,
}

impl Condition {
    /// Requires the argument at this position, counted from 0, to be `value`.
    pub fn equals(argument: u32, value: u32) -> Self {
        Self::masked(argument, u32::MAX, value)
    }

    /// Requires the argument's bits in `mask` to be `value`.
    pub fn masked(argument: u32, mask: u32, value: u32) -> Self {
        Self {
            argument,
            mask,
            value,
        }
    }
}

/// The calls that a process may make. The first rule that matches a call decides.
///
/// A call that matches none fails with `ENOSYS`, on which libraries fall back on older calls.
#[derive(Default)]
pub struct AllowList(Program);

impl AllowList {
    /// Allows the calls, whatever their arguments.
    pub fn allow(&mut self, calls: &[c_long]) {
        self.0.load(NUMBER);
        for &call in calls {
            self.0.finish_if(BPF_JEQ, call as u32, SECCOMP_RET_ALLOW);
        }
    }

    /// Allows a call whose arguments meet all the conditions.
    pub fn allow_if(&mut self, call: c_long, conditions: &[Condition]) {
        self.add_rule(call, conditions, SECCOMP_RET_ALLOW);
    }

    /// Makes a call fail with `EPERM` if its arguments meet all the conditions.
    pub fn deny_if(&mut self, call: c_long, conditions: &[Condition]) {
        self.add_rule(call, conditions, fail(libc::EPERM));
    }

    fn add_rule(&mut self, call: c_long, conditions: &[Condition], action: u32) {
        let program = &mut self.0;
        // A test that fails skips the remaining tests and the action.
        let mut to_skip = conditions.len() * CONDITION_LENGTH + 1;
        program.load(NUMBER);
        program.push(BPF_JMP | BPF_JEQ, 0, to_skip as u8, call as u32);
        for condition in conditions {
            to_skip -= CONDITION_LENGTH;
            program.load(FIRST_ARGUMENT + condition.argument * ARGUMENT_BYTES);
            program.push(BPF_ALU | BPF_AND, 0, 0, condition.mask);
            program.push(BPF_JMP | BPF_JEQ, 0, to_skip as u8, condition.value);
        }
        program.finish_with(action);
    }

    /// Applies the list to the calling thread and to all that it starts, for good.
    ///
    /// The general filter is applied too. It checks the architecture, and no list opens what it
    /// closes.
    pub fn install(mut self) -> Result<()> {
        super::install()?;
        self.0.finish_with(fail(libc::ENOSYS));
        super::apply(self.0)
    }
}
