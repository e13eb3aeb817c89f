//! Stores the WebAssembly modules that jobs run.

use turno_model::ids::{Digest, Uid, User};
use turno_model::limits::MODULE_BYTES_PER_USER_MAX;
use turno_model::policy::Requirement;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::spec::{Program, Spec, is_wasm};
use turno_model::{routes, text};
use turno_policy::{Action, Caller, Subject, authorize};

use crate::problems::refuse;
use crate::services::input::Input;
use crate::services::jobs::Jobs;

impl Jobs {
    /// Stores a module, and returns the digest by which the caller's jobs may name it.
    pub async fn upload_module(
        &self,
        caller: &Caller,
        module: impl Input<Vec<u8>>,
    ) -> Result<Digest, Problem> {
        authorize(caller, Action::Submit)?;
        self.refusals
            .audited(caller, None, self.check_may_store(&caller.user))
            .await?;
        let _slot = self.large_bodies.acquire(caller.user.uid).await;
        self.store_module(caller.user.uid, module.await?).await
    }

    /// Refuses someone who could run no job: a banned user, or an unregistered one where the policy
    /// wants registration.
    pub(super) fn check_may_store(&self, user: &User) -> Result<(), Problem> {
        let snapshot = self.handle.policy();
        let now = self.handle.clock().now;
        let subject = Subject {
            person: snapshot.person(user),
            ..Subject::default()
        };
        let unregistered = || {
            snapshot.unmet_requirement(subject, now, |requirement| {
                requirement == Requirement::Registration
            })
        };
        match snapshot.access_denial(user, now).or_else(unregistered) {
            Some(violation) => Err(violation.into()),
            None => Ok(()),
        }
    }

    pub(super) async fn store_module(&self, user: Uid, module: Vec<u8>) -> Result<Digest, Problem> {
        if !is_wasm(&module) {
            return refuse("this is not a WebAssembly module: it does not start with \\0asm");
        }
        self.handle.store.check_disk_space()?;
        let digest = tokio::task::block_in_place(|| Digest::of(&module));
        let stored = self
            .handle
            .store
            .upload_module(
                user,
                digest,
                module,
                MODULE_BYTES_PER_USER_MAX,
                self.handle.clock().now,
            )
            .await;
        if stored? {
            return Ok(digest);
        }

        let limit = text::size(MODULE_BYTES_PER_USER_MAX);
        Err(ProblemKind::TooMany.with_detail(format!(
            "your stored modules would pass {limit}; each goes a day after its upload, once no \
             job needs it"
        )))
    }

    /// Makes sure that a module is stored, and that the user may run it. `inline` is the module if
    /// it came with the submission, and otherwise empty.
    pub(super) async fn require_module(
        &self,
        user: &User,
        program: Program,
        inline: &[u8],
    ) -> Result<(), Problem> {
        let Program::Module(digest) = program else {
            return Ok(());
        };
        if self
            .handle
            .store
            .has_uploaded(user.uid, digest, self.handle.clock().now)
            .await?
        {
            return Ok(());
        }

        if inline.is_empty() {
            return Err(ProblemKind::UnknownModule.with_detail(format!(
                "you have uploaded no module {digest} lately; POST it to {}",
                routes::upload_module::PATH
            )));
        }
        self.check_may_store(user)?;
        self.store_module(user.uid, inline.to_vec()).await?;
        Ok(())
    }

    /// Returns a warning if `program` is a module without MPI, and its job has several `tasks`. Such
    /// a module runs only once, because its copies would all do the same work on the same files.
    pub(super) async fn idle_tasks_warning(
        &self,
        program: Program,
        job: &Spec,
        tasks: u32,
    ) -> Result<Option<String>, Problem> {
        let Program::Module(digest) = program else {
            return Ok(None);
        };
        if tasks <= 1 || self.mpi_modules.uses_mpi(digest).await? != Some(false) {
            return Ok(None);
        }
        let name = super::default_name(&job.task);
        Ok(Some(format!(
            "{name} does not use MPI, so it runs once, although the job has {tasks} tasks; ask for \
             threads with --cpus-per-task, or start copies with srun"
        )))
    }
}
