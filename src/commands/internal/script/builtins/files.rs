//! The built-in commands that work on files and directories, under the guard on protected files.

use std::fs::File;
use std::io::{self, Read};
use std::rc::Rc;

use anyhow::{Context, anyhow};
use turno_model::bytes::ByteString;
use turno_sys::path_guard::FileId;

use crate::commands::internal::script::shell::{Flow, Shell};
use crate::commands::internal::script::streams::Streams;

impl Shell {
    pub(super) fn change_directory(&mut self, operands: &[ByteString], streams: &Streams) -> Flow {
        let goes_back = matches!(operands, [only] if &only[..] == b"-");
        let variables = &self.scope.variables;
        let directory = match operands {
            [] => variables.get("HOME").context("cd: HOME is not set")?,
            _ if goes_back => variables.get("OLDPWD").context("cd: OLDPWD is not set")?,
            [directory] => directory,
            _ => return Err(anyhow!("cd takes one folder; put its name in quotes").into()),
        };

        let logical = self.logical_path(directory.path());
        let enter = || -> io::Result<()> {
            let opened = self.files.open_directory(&logical)?;
            Ok(nix::unistd::fchdir(opened)?)
        };
        enter().with_context(|| format!("cannot enter {directory}"))?;

        let current = ByteString::from_os(logical);
        let earlier = std::mem::replace(&mut self.scope.directory, current.clone());
        self.scope.variables.set("OLDPWD", earlier)?;
        self.scope.variables.set("PWD", current.clone())?;
        if goes_back {
            self.write(&streams.output, &[&current[..], b"\n"].concat())?;
        }
        Ok(0)
    }

    /// Does `work` for each path. It goes on after a failure, and then returns 1.
    fn for_each_path<'a>(
        &mut self,
        paths: impl IntoIterator<Item = &'a ByteString>,
        streams: &Streams,
        mut work: impl FnMut(&mut Self, &ByteString) -> Flow<()>,
    ) -> Flow {
        let mut status = 0;
        for path in paths {
            let flow = work(self, path).map(|()| 0);
            status = status.max(self.report_failure(flow, streams)?);
        }
        Ok(status)
    }

    pub(super) fn cat(&mut self, paths: &[ByteString], streams: &Streams) -> Flow {
        let standard_input = [ByteString::from("-")];
        let paths = if paths.is_empty() {
            &standard_input
        } else {
            paths
        };
        self.for_each_path(paths, streams, |shell, path| {
            let input = match &path[..] {
                b"-" => streams.input.clone(),
                _ => shell.open_input(path, streams)?,
            };
            let metadata = input.metadata()?;
            let is_output = FileId::of(&metadata) == FileId::of(&streams.output.metadata()?);
            if metadata.is_file() && is_output && metadata.len() > 0 {
                return Err(anyhow!("{path} is both an input and the output").into());
            }
            shell.copy(&input, std::slice::from_ref(&streams.output))
        })
    }

    pub(super) fn tee(&mut self, paths: &[&ByteString], appends: bool, streams: &Streams) -> Flow {
        let mut outputs = vec![streams.output.clone()];
        let status = self.for_each_path(paths.iter().copied(), streams, |shell, path| {
            outputs.push(shell.open_output(path, appends, streams)?);
            Ok(())
        })?;
        self.copy(&streams.input, &outputs)?;
        Ok(status)
    }

    fn copy(&mut self, mut input: &File, outputs: &[Rc<File>]) -> Flow<()> {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let length = input.read(&mut buffer).context("cannot read the input")?;
            if length == 0 {
                return Ok(());
            }
            for output in outputs {
                self.write(output, &buffer[..length])?;
            }
        }
    }

    pub(super) fn mkdir(
        &mut self,
        paths: &[&ByteString],
        makes_parents: bool,
        streams: &Streams,
    ) -> Flow {
        if paths.is_empty() {
            return Err(anyhow!("mkdir needs the name of a directory").into());
        }
        self.for_each_path(paths.iter().copied(), streams, |shell, path| {
            shell.check_new_entry(path)?;
            let create = || {
                if !makes_parents {
                    return shell.files.create_directory(path.path());
                }
                shell.files.create_directories(path.path())?;
                shell.files.open_directory(path.path()).map(drop)
            };
            Ok(create().with_context(|| format!("cannot create {path}"))?)
        })
    }

    pub(super) fn remove(
        &mut self,
        paths: &[&ByteString],
        ignores_missing: bool,
        streams: &Streams,
    ) -> Flow {
        if paths.is_empty() && !ignores_missing {
            return Err(anyhow!("rm needs the name of a file").into());
        }
        self.for_each_path(paths.iter().copied(), streams, |shell, path| {
            match shell.files.remove_file(path.path()) {
                Err(error) if ignores_missing && error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => Ok(removed.with_context(|| format!("cannot remove {path}"))?),
            }
        })
    }
}
