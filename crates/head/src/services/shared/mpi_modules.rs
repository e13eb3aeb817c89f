//! Finds out whether a stored module uses MPI. Such a module runs in all the tasks of its job, and
//! any other runs once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use turno_model::ids::Digest;
use turno_store::{BlobKind, Store};
use wasmparser::{Parser, Payload};

/// The module from which guests import MPI.
const MPI_IMPORT_MODULE: &str = "turno_mpi";
const REMEMBERED_MAX: usize = 4096;

/// The answers for recent modules, so that the tasks of an array do not each read theirs.
#[derive(Clone)]
pub struct MpiModules {
    store: Store,
    known: Arc<Mutex<HashMap<Digest, bool>>>,
}

impl MpiModules {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            known: Arc::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Digest, bool>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether a module uses MPI, or `None` if it is not stored.
    pub async fn uses_mpi(&self, digest: Digest) -> turno_store::Result<Option<bool>> {
        if let Some(&uses_mpi) = self.known().get(&digest) {
            return Ok(Some(uses_mpi));
        }
        let Some(module) = self.store.blob(BlobKind::Module, digest).await? else {
            return Ok(None);
        };
        let uses_mpi = tokio::task::block_in_place(|| imports_mpi(&module));

        let mut known = self.known();
        if known.len() >= REMEMBERED_MAX {
            known.clear();
        }
        known.insert(digest, uses_mpi);
        Ok(Some(uses_mpi))
    }
}

/// Returns false also for a component, which cannot import MPI, and for an invalid module, whose
/// fault the node reports.
fn imports_mpi(module: &[u8]) -> bool {
    if !Parser::is_core_wasm(module) {
        return false;
    }
    for payload in Parser::new(0).parse_all(module).map_while(Result::ok) {
        if let Payload::ImportSection(section) = payload {
            let mut imports = section.into_imports().map_while(Result::ok);
            return imports.any(|import| import.module == MPI_IMPORT_MODULE);
        }
    }
    false
}
