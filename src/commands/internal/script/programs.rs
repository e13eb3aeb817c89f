//! Starts the only programs of a sandboxed script: modules, and the contained compiler.
//!
//! Neither gets the script's variables as its own environment. The `srun` of a launch gets them
//! under a prefix, and passes them on to the guests.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, anyhow, ensure};
use turno_cc::toolchain::SYSTEM_DIRECTORY;
use turno_model::bytes::ByteString;
use turno_model::environment::SANDBOX_PREFIX;
use turno_model::spec::is_wasm;
use turno_policy::sandbox::{Compilation, CompilerRun, Launch};
use turno_sys::path_guard::FileId;
use turno_worker::cc::{self, CompilerRequest};

use super::shell::{Flow, Shell};
use super::streams::Streams;
use crate::commands::internal::launch;
use crate::exit::shell_status;

/// The interpreter's own variables that a launch needs. The worker has set them.
const LAUNCH_VARIABLES: [&str; 2] = ["TURNO_HEAD", "SLURM_JOB_ID"];
/// The status of a process that the kernel has killed.
const KILLED: u8 = 128 + libc::SIGKILL as u8;

impl Shell {
    /// Runs a module as a step of the job, through a child process that acts as `srun`.
    pub fn launch(&mut self, launch: &Launch, streams: &Streams) -> Flow {
        let mut variables = self.scope.variables.exported();
        for entry in &launch.exported {
            if let Some(equals) = entry.iter().position(|byte| *byte == b'=') {
                let name = String::from_utf8_lossy(&entry[..equals]);
                variables.insert(name.into_owned(), entry[equals + 1..].into());
            }
        }

        let mut command = Command::new("/proc/self/exe");
        command.arg0("turno").arg(launch::SUBCOMMAND).env_clear();
        command.args(launch.srun_arguments.iter().map(ByteString::os_str));
        for (name, value) in &variables {
            command.env(format!("{SANDBOX_PREFIX}{name}"), value.os_str());
        }
        for name in LAUNCH_VARIABLES {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command.env("PWD", self.scope.directory.os_str());
        command.stdin(streams.input.try_clone()?);
        command.stdout(streams.output.try_clone()?);
        command.stderr(streams.error.try_clone()?);

        let status = command.status().context("cannot start the launch")?;
        Ok(shell_status(status))
    }

    /// Carries out a compile line. As with gcc, a source with errors does not stop the others.
    pub fn compile(&mut self, compilation: &Compilation, streams: &Streams) -> Flow {
        let mut status = 0;
        for run in compilation.runs() {
            status = status.max(self.run_compiler(compilation, &run, streams)?);
        }
        Ok(status)
    }

    fn run_compiler(
        &mut self,
        compilation: &Compilation,
        run: &CompilerRun,
        streams: &Streams,
    ) -> Flow {
        if let Some(output) = &run.output {
            self.check_compiler_output(output, compilation)?;
        }
        let request = self.compiler_request(compilation, run);
        let compiled = cc::run(&request, &streams.output, &streams.error);
        let compiled = compiled.map_err(anyhow::Error::from)?;

        if compiled.status == KILLED {
            let message = "the compiler was killed; if it lacked memory, ask for more with --mem";
            self.report(message, streams);
        } else if compiled.status != 0 {
            for note in &compiled.notes {
                self.report(note, streams);
            }
        }
        if let (Some(result), Some(path)) = (compiled.output, &run.output)
            && &path[..] != b"/dev/null"
        {
            // Only a module is marked as a program, never text that the source has chosen.
            let is_program = compilation.links() && starts_like_module(&result);
            let mode = if is_program { 0o777 } else { 0o666 };
            let written = self.files.replace(path.path(), result, mode);
            written.with_context(|| format!("cannot write {path}"))?;
        }
        Ok(compiled.status)
    }

    /// Refuses, before any work is done, an output that is protected or is one of the inputs.
    fn check_compiler_output(
        &self,
        output: &ByteString,
        compilation: &Compilation,
    ) -> anyhow::Result<()> {
        let checked = self.files.check(output.path());
        checked.map_err(|refusal| anyhow!("cannot write {output}: {refusal}"))?;
        let id = FileId::at(output.path());
        let mut inputs = compilation.inputs();
        ensure!(
            id.is_none() || inputs.all(|input| FileId::at(input.path()) != id),
            "{output} is both an input and the output; give another name after -o"
        );
        Ok(())
    }

    fn compiler_request(&self, compilation: &Compilation, run: &CompilerRun) -> CompilerRequest {
        let mut named_directories = Vec::new();
        for directory in &compilation.directories {
            let absolute = self.scope.directory.path().join(directory.path());
            named_directories.push(ByteString::from_os(absolute));
        }
        named_directories.sort_by(|first, second| first.0.cmp(&second.0));
        named_directories.dedup();

        let mut arguments = vec![compilation.language.verb().into()];
        arguments.extend_from_slice(&run.arguments);
        let toolchain = self.settings.compiler_variables.get("TURNO_TOOLCHAIN");
        CompilerRequest {
            settings: self.settings.clone(),
            toolchain: toolchain.cloned().unwrap_or(SYSTEM_DIRECTORY.into()),
            arguments,
            has_output: run.output.is_some(),
            homes: self.homes.clone(),
            working_directory: self.scope.directory.clone(),
            job_directory: self.job_directory.clone(),
            named_directories,
        }
    }
}

fn starts_like_module(file: &File) -> bool {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0).is_ok() && is_wasm(&magic)
}
