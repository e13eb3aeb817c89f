//! The environment variables that stand for options of the commands that list and change jobs.

use anyhow::Error;
use turno_model::bytes::ByteString;

use crate::clock;
use crate::slurm_command::Invocation;

/// The name of a variable, and the long name of the option that it stands for.
pub type OptionVariable = (&'static str, &'static str);

/// The variable for `--clusters`, which most commands read.
pub const CLUSTERS: OptionVariable = ("SLURM_CLUSTERS", "clusters");

/// Returns a variable's value, unless it is unset or empty.
pub fn value_of(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Invocation {
    /// Returns this invocation with the options that its command line lacks and the variables
    /// supply. It also gains a warning for each variable that has no effect.
    pub fn with_variables(&self, variables: &[OptionVariable]) -> anyhow::Result<Self> {
        let mut arguments = self.arguments.clone();
        for &(variable, name) in variables {
            let is_given = arguments.has(name) || (name == "user" && arguments.has("me"));
            let Some(opt) = self.grammar.named(name).filter(|_| !is_given) else {
                continue;
            };
            let Some(value) = value_of(variable) else {
                continue;
            };
            let attached = if opt.takes_value() {
                Some(value.as_bytes())
            } else if ["false", "f"].contains(&value.to_lowercase().as_str()) {
                continue;
            } else {
                None
            };
            arguments
                .add_option(opt, attached, &mut std::iter::empty::<ByteString>())
                .map_err(|cause| Error::msg(cause.at(variable)))?;
        }

        arguments.warnings.extend(clock::format_warning());
        if value_of("SLURM_DEBUG_FLAGS").is_some() {
            let warning = "SLURM_DEBUG_FLAGS has no effect in turno";
            arguments.warnings.push(warning.to_owned());
        }
        Ok(Self {
            name: self.name.clone(),
            grammar: self.grammar,
            arguments,
        })
    }
}
