//! Opens the head's database while no head runs, and leaves its files to the head's user.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, ensure};
use nix::unistd::{self, Gid, Uid};
use turno_store::{OpenError, RESTORE_ADVICE, Store};
use turno_sys::accounts;
use turno_sys::paths::StateDir;

const HEAD_IS_RUNNING: &str = "a head is using the database, so nothing was changed; stop it, \
    which ends no job, or give --config-only";

/// An open database, with the lock that keeps a head from starting.
pub struct Database {
    pub store: Store,
    pub state: StateDir,
    _lock: File,
}

impl Database {
    /// Opens the PostgreSQL database at `url`, or else the state directory's SQLite file.
    pub async fn open(state: &StateDir, url: Option<&str>) -> anyhow::Result<Self> {
        let _as_head_user = AsHeadUser::begin(state)?;
        let state = StateDir::create(Some(state.path()))?;
        turno_sys::create_directory(&state.database(), 0o700)?;
        let lock = turno_sys::lock(&state.database().join("lock")).await?;
        let lock = lock.context(HEAD_IS_RUNNING)?;

        let store = match url {
            Some(url) => open_postgres(&state, url).await?,
            None => {
                let holds_cluster = Store::sqlite_holds_cluster(&state.sqlite_file()).await?;
                check_not_lost(&state, holds_cluster)?;
                Store::open_sqlite(&state.sqlite_file()).await?
            }
        };
        // A database without this id counts as unused.
        store.cluster_id().await?;
        Ok(Self {
            store,
            state,
            _lock: lock,
        })
    }

    pub async fn close(self) -> anyhow::Result<()> {
        let _as_head_user = AsHeadUser::begin(&self.state)?;
        self.store.close().await;
        Ok(())
    }
}

async fn open_postgres(state: &StateDir, url: &str) -> anyhow::Result<Store> {
    let store = match Store::open_postgres(url, &state.backups()).await {
        Err(OpenError::OtherLeader { .. }) => anyhow::bail!(HEAD_IS_RUNNING),
        result => result?,
    };
    let check = async {
        store.replace_sqlite(&state.sqlite_file()).await?;
        check_not_lost(state, store.setting("cluster_id").await?.is_some())
    };
    if let Err(error) = check.await {
        store.close().await;
        return Err(error);
    }
    Ok(store)
}

/// Refuses an empty database where a head has run, as the head itself would.
fn check_not_lost(state: &StateDir, holds_cluster: bool) -> anyhow::Result<()> {
    ensure!(
        holds_cluster || !state.has_run_head(),
        "the database is missing or empty, but a cluster has run in {}; {RESTORE_ADVICE}, or give \
         a new --state",
        state.path().display()
    );
    Ok(())
}

/// While this exists, root acts as the owner of the state directory, because the head must be able
/// to write every file there. Root's own rights are needed again for Slurm and for the output.
pub struct AsHeadUser {
    /// The group to return to, if the user was changed.
    own_group: Option<Gid>,
}

impl AsHeadUser {
    pub fn begin(state: &StateDir) -> anyhow::Result<Self> {
        let mut guard = Self { own_group: None };
        let Ok(owner) = fs::metadata(state.database()).or_else(|_| fs::metadata(state.path()))
        else {
            return Ok(guard);
        };
        if owner.uid() == accounts::own_uid().0 {
            return Ok(guard);
        }
        ensure!(
            accounts::is_root(),
            "only root or the head's user may import into {}",
            state.path().display()
        );

        let context = "cannot act as the head's user";
        guard.own_group = Some(unistd::getegid());
        unistd::setegid(owner.gid().into()).context(context)?;
        unistd::seteuid(owner.uid().into()).context(context)?;
        Ok(guard)
    }
}

impl Drop for AsHeadUser {
    fn drop(&mut self) {
        if let Some(group) = self.own_group {
            _ = unistd::seteuid(Uid::from_raw(0));
            _ = unistd::setegid(group);
        }
    }
}
