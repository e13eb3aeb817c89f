//! Reads the configuration file again while the head runs.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use tokio::task::{JoinSet, block_in_place};
use turno_config::changes;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::config::{Config, ReconfigureRequest, Reconfigured};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_policy::{Action, Caller, authorize};
use turno_store::Table;
use turno_sys::paths::StateDir;

use super::desk::check_channels;
use super::input::Input;
use super::shared::Dependencies;
use super::shared::group_directory::{GroupDirectory, unknown_group};
use crate::event_loop::Handle;
use crate::event_loop::state::configuration::{NewConfiguration, SETTINGS_MEMO, unknown_names};
use crate::event_loop::state::groups::groups_of_config;
use crate::head::desk_context;
use crate::policy_files::read_configured_policy;
use crate::problems::{refuse, refused};

/// The service for the configuration.
pub struct Configuration {
    handle: Handle,
    groups: GroupDirectory,
    state_dir: StateDir,
    /// Held during a reload, so that an older reading of the file cannot replace a newer one.
    reloading: tokio::sync::Mutex<()>,
}

impl Configuration {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            groups: dependencies.groups.clone(),
            state_dir: dependencies.state_dir.clone(),
            reloading: Default::default(),
        }
    }

    /// Audits what was edited while the head was stopped, and begins to follow Unix groups.
    pub(super) async fn start(&self, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
        let last = self
            .handle
            .store
            .record(Table::Memos, SETTINGS_MEMO)
            .await?;
        let operator = self.handle.desk().operator.clone();
        self.handle
            .ask(move |state, now| state.note_configuration_at_start(last, &operator, now))
            .await?;
        for warning in unknown_names(&self.handle.config(), &self.handle.policy()) {
            tracing::warn!("{warning}");
        }

        self.groups.track_named_groups().await?;
        tasks.spawn(self.groups.clone().run());
        Ok(())
    }

    /// Applies the configuration file and the policy as they are now. If either is wrong, nothing
    /// changes.
    pub async fn reconfigure(
        &self,
        caller: &Caller,
        request: impl Input<ReconfigureRequest>,
    ) -> Result<Reconfigured, Problem> {
        authorize(caller, Action::Reconfigure)?;
        self.reload(&caller.user.name, request.await?.dry_run).await
    }

    /// As [`Self::reconfigure`]. Needs no caller: it serves a signal, which only root and the
    /// head's user can send.
    pub async fn reload(&self, by: &str, dry_run: bool) -> Result<Reconfigured, Problem> {
        let _reloading = self.reloading.lock().await;
        let problem = match self.read_and_apply(by, dry_run).await {
            Err(problem) if !problem.is(ProblemKind::Unavailable) => problem,
            other => return other,
        };
        if !dry_run {
            let event = AuditEvent::new(AuditKind::ConfigurationRefused, by, &problem.detail);
            self.handle.record(event).await?;
        }
        refuse(format!("{}; nothing was changed", problem.detail))
    }

    async fn read_and_apply(&self, by: &str, dry_run: bool) -> Result<Reconfigured, Problem> {
        let (file, config) = block_in_place(|| read_configuration_again(&self.handle.config()))?;
        let (policy_files, policy) = block_in_place(|| read_configured_policy(&config))
            .map_err(|error| refused(text::error_chain(&error)))?;
        let in_file = |error: anyhow::Error| refused(format!("{file}: {error:#}"));
        check_channels(&config, &self.state_dir).map_err(in_file)?;
        let missing_program = block_in_place(|| missing_program_warning(&config));
        let names = groups_of_config(&config).cloned().collect();
        let (memberships, unknown_groups) = self.groups.look_up(names)?;

        let desk = desk_context(&self.handle.store, config, &self.handle.zone).await;
        let new = NewConfiguration {
            desk: Arc::new(desk.map_err(in_file)?),
            policy,
            policy_files,
            memberships,
        };
        let by = by.to_owned();
        let mut answer = self
            .handle
            .ask(move |state, now| state.reconfigure(new, &by, dry_run, now))
            .await??;
        self.groups.track_named_groups().await?;

        answer.file = file;
        let warnings = unknown_groups.iter().map(|name| unknown_group(name));
        answer.warnings.extend(warnings);
        answer.warnings.extend(missing_program);
        Ok(answer)
    }
}

/// Returns a warning if the head cannot run the program that makes Unix accounts.
fn missing_program_warning(config: &Config) -> Option<String> {
    let program = config.create_account.as_ref()?;
    let is_executable = program
        .metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    if is_executable {
        return None;
    }
    Some(format!(
        "create_account names {}, which is no executable file on the head",
        program.display()
    ))
}

/// Reads the file from which `old` was made, and returns its name and its configuration.
pub fn read_configuration_again(old: &Config) -> Result<(String, Config), Problem> {
    let Some(source) = &old.source else {
        return refuse(
            "the head was started without a configuration file; restart it with --config",
        );
    };
    let file = source.path.display().to_string();
    let new = turno_config::load(Some(&source.path), source.machine.clone())
        .map_err(|error| refused(text::error_chain(&error)))?;
    if new.file.is_none() && old.file.is_some() {
        return refuse(format!("{file} has no settings; put them back"));
    }

    let fixed = changes::needing_restart(&old.written, &new.written);
    if !fixed.is_empty() {
        return refuse(format!(
            "{} cannot change while the head runs; restart the head, or undo that edit",
            text::truncated_list(&fixed)
        ));
    }
    Ok((file, new))
}
