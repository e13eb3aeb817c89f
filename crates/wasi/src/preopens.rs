//! Gives a guest the directories that the broker has granted, which WASI calls preopens.

use std::io;
use std::sync::Arc;

use nix::unistd::fchdir;
use turno_model::bytes::ByteString;
use turno_sys::path_guard::{FileId, Guard, PathRefusal};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use crate::broker_link::BrokerLink;
use crate::filesystem::GuardedWasi;
use crate::messages::{Grant, Preopen};

/// A granted directory cannot be opened.
#[derive(Debug, thiserror::Error)]
#[error("cannot open the folder {path}")]
pub struct PreopenError {
    path: ByteString,
    source: wasmtime::Error,
}

/// Gives each of a runner's guests the same directories.
pub struct Preopener {
    grant: Grant,
    /// The mounts that hide protected files in the sandbox.
    covers: Vec<(FileId, PathRefusal)>,
    broker: Arc<BrokerLink>,
}

impl Preopener {
    pub fn new(grant: Grant, covers: Vec<(FileId, PathRefusal)>, broker: Arc<BrokerLink>) -> Self {
        Self {
            grant,
            covers,
            broker,
        }
    }

    /// Adds the directories to a guest's WASI state, and returns that with the rules for their
    /// files. The process ends up in the guest's working directory.
    pub fn build(&self, wasi: &mut WasiCtxBuilder) -> Result<GuardedWasi, PreopenError> {
        for preopen in &self.grant.preopens {
            add(wasi, preopen).map_err(|source| error_of(preopen, source))?;
        }
        if let [working, _, ..] = &self.grant.preopens[..] {
            enter(working).map_err(|source| error_of(working, source.into()))?;
        }

        let rules = self.grant.rules.clone();
        let guard = Guard::in_sandbox(rules, self.covers.clone(), self.broker.clone());
        let broker = self.broker.clone();
        Ok(GuardedWasi::new(wasi.build_p1(), guard, broker))
    }
}

fn add(wasi: &mut WasiCtxBuilder, preopen: &Preopen) -> wasmtime::Result<()> {
    let permissions = if preopen.directory.is_read_only {
        FsPerms::ReadOnly
    } else {
        FsPerms::ReadWrite
    };
    // Wasmtime takes only a path. Nothing can redirect this one after the directory's check.
    enter(preopen)?;
    wasi.preopened_dir(".", &preopen.guest_path, permissions)?;
    Ok(())
}

fn enter(preopen: &Preopen) -> io::Result<()> {
    Ok(fchdir(preopen.directory.open()?)?)
}

fn error_of(preopen: &Preopen, source: wasmtime::Error) -> PreopenError {
    PreopenError {
        path: preopen.directory.real_path.clone(),
        source,
    }
}
