//! The built-in commands that change the script's variables, options or flow.

use anyhow::{Error, anyhow};
use turno_model::bytes::ByteString;
use turno_policy::sandbox::syntax::is_name;

use crate::commands::internal::script::conditions::integer;
use crate::commands::internal::script::shell::{Flow, Shell, Stop};
use crate::commands::internal::script::streams::Streams;

impl Shell {
    pub(super) fn exit(&mut self, arguments: &[ByteString], streams: &Streams) -> Flow {
        let status = match arguments.first().map(integer) {
            None => self.scope.status,
            Some(Ok(status)) => status as u8,
            Some(Err(error)) => self.misused(error, streams)?,
        };
        Err(Stop::Exit(status))
    }

    /// Runs `break` or `continue`.
    pub(super) fn leave_loop(
        &mut self,
        arguments: &[ByteString],
        stop: fn(usize) -> Stop,
        streams: &Streams,
    ) -> Flow {
        if self.scope.loop_depth == 0 {
            self.report("break and continue have a meaning only in a loop", streams);
            return Ok(0);
        }
        match count(arguments)? {
            0 => Err(anyhow!("the number of loops must be at least 1").into()),
            loops => Err(stop(loops.min(self.scope.loop_depth))),
        }
    }

    pub(super) fn export(&mut self, arguments: &[ByteString]) -> Flow {
        let variables = &mut self.scope.variables;
        for argument in arguments {
            let Some(equals) = argument.iter().position(|byte| *byte == b'=') else {
                variables.export(name_of(argument)?)?;
                continue;
            };
            let mut name = &argument[..equals];
            let mut value = Vec::new();
            if let Some(appended) = name.strip_suffix(b"+") {
                name = appended;
                value = variables.get(name_of(name)?).cloned().unwrap_or_default().0;
            }
            value.extend_from_slice(&argument[equals + 1..]);
            variables.set(name_of(name)?, value.into())?;
            variables.export(name_of(name)?)?;
        }
        Ok(0)
    }

    pub(super) fn unset(&mut self, arguments: &[ByteString]) -> Flow {
        for argument in arguments {
            self.scope.variables.replace(name_of(argument)?, None);
        }
        Ok(0)
    }

    pub(super) fn set(&mut self, arguments: &[ByteString]) -> Flow {
        self.scope.options.apply(arguments).map_err(Error::from)?;
        Ok(0)
    }

    pub(super) fn shift(&mut self, arguments: &[ByteString]) -> Flow {
        let count = count(arguments)?;
        if count >= self.scope.arguments.len() {
            return Ok(1);
        }
        self.scope.arguments.drain(1..1 + count);
        Ok(0)
    }

    /// Runs `let`.
    pub(super) fn evaluate_each(&mut self, expressions: &[ByteString]) -> Flow {
        let mut value = 0;
        for expression in expressions {
            value = self.evaluate_for_command(expression)?;
        }
        Ok(u8::from(value == 0))
    }
}

/// Returns the number in the first argument, which is 1 by default.
fn count(arguments: &[ByteString]) -> anyhow::Result<usize> {
    let Some(first) = arguments.first() else {
        return Ok(1);
    };
    usize::try_from(integer(first)?).map_err(|_| anyhow!("{first} is negative"))
}

fn name_of(word: &[u8]) -> anyhow::Result<&str> {
    let name = str::from_utf8(word).ok().filter(|_| is_name(word));
    name.ok_or_else(|| anyhow!("`{}` is no variable's name", String::from_utf8_lossy(word)))
}
