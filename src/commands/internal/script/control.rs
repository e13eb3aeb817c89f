//! Runs lists, pipelines, loops and conditions.

use std::ops::ControlFlow;
use std::rc::Rc;

use turno_model::text;
use turno_policy::sandbox::syntax::{Chain, Command, List, Pipeline, RunsAfter, Statement, Word};

use super::limits::{LimitExceeded, ROUNDS_MAX};
use super::shell::{Flow, Shell, Stop};
use super::streams::{Buffer, Streams};

impl Shell {
    /// Runs a whole script, and returns its status.
    pub fn run_lines(&mut self, lines: &[List], streams: &Streams) -> u8 {
        for line in lines {
            let (message, ends_script) = match self.run_list(line, streams) {
                Ok(_) | Err(Stop::Break(_) | Stop::Continue(_)) => continue,
                Err(Stop::Exit(status)) => return status,
                Err(Stop::Failed(error) | Stop::InvalidExpression(error)) => (
                    text::error_chain(error.as_ref()),
                    self.scope.options.stops_on_failure,
                ),
                Err(Stop::Unset(message)) => (message, true),
                Err(Stop::Limit(limit)) => (limit.to_string(), true),
            };
            self.report(&message, streams);
            self.scope.status = 1;
            if ends_script {
                break;
            }
        }
        self.scope.status
    }

    pub fn run_list(&mut self, list: &List, streams: &Streams) -> Flow {
        let mut status = 0;
        for chain in list {
            status = self.run_chain(chain, streams)?;
        }
        Ok(status)
    }

    fn run_chain(&mut self, chain: &Chain, streams: &Streams) -> Flow {
        for (position, (runs_after, pipeline)) in chain.iter().enumerate() {
            let should_run = match runs_after {
                RunsAfter::Anything => true,
                RunsAfter::Success => self.scope.status == 0,
                RunsAfter::Failure => self.scope.status != 0,
            };
            if !should_run {
                continue;
            }
            let is_tested = position + 1 < chain.len() || pipeline.is_negated;
            let status = self.testing(is_tested, |shell| shell.run_pipeline(pipeline, streams))?;
            self.scope.status = status;

            let stops = self.scope.options.stops_on_failure && !self.scope.is_in_condition;
            if status != 0 && stops && !is_tested && !has_checked_its_commands(pipeline) {
                return Err(Stop::Exit(status));
            }
        }
        Ok(self.scope.status)
    }

    /// Runs commands, without `set -e` if their status `is_tested`.
    fn testing(&mut self, is_tested: bool, run: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let outer = self.scope.is_in_condition;
        self.scope.is_in_condition |= is_tested;
        let flow = run(self);
        self.scope.is_in_condition = outer;
        flow
    }

    fn succeeds(&mut self, condition: &List, streams: &Streams) -> Flow<bool> {
        Ok(self.testing(true, |shell| shell.run_list(condition, streams))? == 0)
    }

    fn run_pipeline(&mut self, pipeline: &Pipeline, streams: &Streams) -> Flow {
        let run = |shell: &mut Self| match &pipeline.statements[..] {
            [statement] => shell.run_statement(statement, streams),
            stages => shell.run_stages(stages, streams),
        };
        let status = match pipeline.timing {
            Some(timing) => self.run_with_time_keyword(timing, streams, run)?,
            None => run(self)?,
        };
        if pipeline.is_negated {
            return Ok(u8::from(status == 0));
        }
        Ok(status)
    }

    /// Runs the stages of a pipeline one after another. Each reads what the one before it wrote.
    fn run_stages(&mut self, stages: &[Statement], streams: &Streams) -> Flow {
        let mut input = streams.input.clone();
        let mut status = 0;
        for (position, stage) in stages.iter().enumerate() {
            let buffer = Buffer::new()?;
            let mut own = Streams {
                input,
                ..streams.clone()
            };
            if position + 1 < stages.len() {
                own.output = buffer.writer();
            }
            let stage_status = self.in_subshell(&own, |shell| shell.run_statement(stage, &own))?;
            if stage_status != 0 || !self.scope.options.fails_with_any_stage {
                status = stage_status;
            }
            input = Rc::new(buffer.reader()?);
        }
        Ok(status)
    }

    fn run_statement(&mut self, statement: &Statement, streams: &Streams) -> Flow {
        self.line = statement.line;
        let flow = self.run_command(statement, streams);
        let is_compound = !matches!(statement.command, Command::Simple { .. });
        let has_failed_itself = matches!(flow, Err(Stop::Failed(_)));
        let status = self.report_failure(flow, streams)?;

        let stops = self.scope.options.stops_on_failure && !self.scope.is_in_condition;
        if is_compound && has_failed_itself && stops {
            return Err(Stop::Exit(status));
        }
        Ok(status)
    }

    fn run_command(&mut self, statement: &Statement, outer: &Streams) -> Flow {
        let redirections = &statement.redirections;
        if let Command::Simple { assignments, words } = &statement.command {
            return self.run_simple(assignments, words, redirections, outer);
        }

        let streams = &self.redirect(redirections, outer)?;
        match &statement.command {
            Command::Simple { .. } => unreachable!("a simple command has run above"),
            Command::Group(list) => self.run_list(list, streams),
            Command::Subshell(list) => {
                self.in_subshell(streams, |shell| shell.run_list(list, streams))
            }
            Command::If {
                branches,
                otherwise,
            } => {
                for (condition, commands) in branches {
                    if self.succeeds(condition, streams)? {
                        return self.run_list(commands, streams);
                    }
                }
                self.run_list(otherwise, streams)
            }
            Command::For { name, words, body } => self.run_for(name, words, body, streams),
            Command::ArithmeticFor {
                start,
                condition,
                step,
                body,
            } => {
                let mut before_round = start;
                self.run_loop(body, streams, |shell| {
                    shell.arithmetic_command(before_round, streams)?;
                    before_round = step;
                    Ok(shell.arithmetic_command(condition, streams)? != Some(0))
                })
            }
            Command::While {
                condition,
                is_until,
                body,
            } => self.run_loop(body, streams, |shell| {
                Ok(shell.succeeds(condition, streams)? != *is_until)
            }),
            Command::Arithmetic(expression) => {
                let value = self.arithmetic_command(expression, streams)?;
                Ok(u8::from(value.unwrap_or(0) == 0))
            }
            Command::Conditional(condition) => Ok(u8::from(!self.holds(condition, streams)?)),
        }
    }

    /// Evaluates the expression of `((…))`. Returns `None` if it is empty.
    fn arithmetic_command(&mut self, expression: &Word, streams: &Streams) -> Flow<Option<i64>> {
        let text = self.expand_to_text(expression, streams)?;
        self.trace(&[b"(( ", text.trim_ascii_start(), b" ))"].concat(), streams)?;
        if text.trim_ascii().is_empty() {
            return Ok(None);
        }
        self.evaluate_for_command(&text).map(Some)
    }

    fn run_for(&mut self, name: &str, words: &[Word], body: &List, streams: &Streams) -> Flow {
        let mut values = self.expand_words(words, streams)?.into_iter();
        self.run_loop(body, streams, |shell| {
            let Some(value) = values.next() else {
                return Ok(false);
            };
            shell.scope.variables.set(name, value)?;
            Ok(true)
        })
    }

    /// Runs a loop's body for as long as `begin_round` returns true.
    fn run_loop(
        &mut self,
        body: &List,
        streams: &Streams,
        mut begin_round: impl FnMut(&mut Self) -> Flow<bool>,
    ) -> Flow {
        let line = self.line;
        let mut round = |shell: &mut Self| {
            shell.line = line;
            if !begin_round(shell)? {
                return Ok(ControlFlow::Break(()));
            }
            shell.rounds += 1;
            if shell.rounds > ROUNDS_MAX {
                shell.line = line;
                return Err(LimitExceeded::Rounds.into());
            }
            shell.run_list(body, streams).map(ControlFlow::Continue)
        };

        self.scope.loop_depth += 1;
        let mut status = 0;
        let flow = loop {
            match round(self) {
                Ok(ControlFlow::Continue(of_body)) => status = of_body,
                Ok(ControlFlow::Break(())) => break Ok(status),
                Err(Stop::Continue(1)) => status = 0,
                Err(Stop::Break(1)) => break Ok(0),
                Err(Stop::Continue(loops)) => break Err(Stop::Continue(loops - 1)),
                Err(Stop::Break(loops)) => break Err(Stop::Break(loops - 1)),
                Err(stop) => break Err(stop),
            }
        };
        self.scope.loop_depth -= 1;
        flow
    }
}

/// Returns whether the pipeline is a group, a loop or an `if`. `set -e` has applied to the commands
/// inside it, and does not apply to its own status.
fn has_checked_its_commands(pipeline: &Pipeline) -> bool {
    let [statement] = &pipeline.statements[..] else {
        return false;
    };
    matches!(
        statement.command,
        Command::Group(_)
            | Command::If { .. }
            | Command::For { .. }
            | Command::ArithmeticFor { .. }
            | Command::While { .. }
    )
}
