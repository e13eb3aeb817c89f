//! The policy: putting it in force, its text for users, and the cases that it opens.

mod cases;
mod draft;

use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::people::{AcceptRulesRequest, Acceptance, Person};
use turno_model::policy::{Policy, Reloaded, RulesView};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_policy::{Action, Caller, authorize, file};

use super::input::Input;
use super::shared::Dependencies;
use super::shared::usage_reports::UsageReports;
use crate::event_loop::Handle;
use crate::event_loop::state::policy::policy_warnings;
use crate::policy_files::read_configured_policy;
use crate::problems::refuse;

/// Ends the refusal of a policy that cannot be read.
const OLD_POLICY_STAYS: &str = "; the policy in force stays so";

/// The service for the policy and its cases.
pub struct Policies {
    handle: Handle,
    reports: UsageReports,
}

impl Policies {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            reports: dependencies.reports.clone(),
        }
    }

    /// Reads the policy when the head starts. If it is wrong, the stored policy stays in force.
    pub(super) async fn start(&self) -> anyhow::Result<()> {
        match self.load(SYSTEM_ACTOR.to_owned()).await {
            Ok(reloaded) => {
                for warning in &reloaded.warnings {
                    tracing::warn!("{warning}");
                }
            }
            Err(problem) => {
                // The built-in open policy must not stand in for one that was never read.
                let open_policy = file::parse(&file::default_policy_files()).unwrap_or_default();
                let stored = &self.handle.policy().policy;
                if stored.version.is_empty() || stored.version == open_policy.version {
                    anyhow::bail!("{}", problem.detail.trim_end_matches(OLD_POLICY_STAYS));
                }
                tracing::error!("{problem}");
            }
        }
        Ok(())
    }

    /// Returns the policy in force.
    pub fn show(&self, caller: &Caller) -> Result<Policy, Problem> {
        authorize(caller, Action::SeeCluster)?;
        Ok(Policy::clone(&self.handle.policy().policy))
    }

    /// Reads the policy's directory again. If it is wrong, the old policy stays in force.
    pub async fn reload(&self, caller: &Caller) -> Result<Reloaded, Problem> {
        authorize(caller, Action::ReloadPolicy)?;
        self.load(caller.user.name.clone()).await
    }

    /// Reads the policy, puts it in force and audits that in the name of `by`.
    async fn load(&self, by: String) -> Result<Reloaded, Problem> {
        let read = tokio::task::block_in_place(|| read_configured_policy(&self.handle.config()));
        self.handle
            .ask(move |state, _| {
                let (files, policy) = match read {
                    Ok(read) => read,
                    Err(error) => {
                        let cause = text::error_chain(&error);
                        state.record(AuditEvent::new(AuditKind::PolicyRefused, &by, &cause));
                        return refuse(cause + OLD_POLICY_STAYS);
                    }
                };
                let partitions = state.cluster.partition_configs();
                let warnings = policy_warnings(&policy, state.policy(), &partitions);
                let version = policy.version.clone();
                let changed = state.put_policy_in_force(policy, files, &by);
                Ok(Reloaded {
                    version,
                    changed,
                    warnings,
                })
            })
            .await?
    }

    /// Returns the text of the rules, in `language` or else the caller's own.
    pub fn rules(&self, caller: &Caller, language: Option<&str>) -> Result<RulesView, Problem> {
        authorize(caller, Action::ActForOneself)?;
        let snapshot = self.handle.policy();
        let policy = &snapshot.policy;
        let person = snapshot.person(&caller.user);
        let wanted = language.or(person.and_then(|person| person.language.as_deref()));
        let (language, text) = match policy.in_language(&policy.texts, wanted) {
            Some((code, text)) => (code.clone(), text.clone()),
            None => {
                let messages = policy
                    .rules
                    .iter()
                    .map(|rule| format!("- {}\n", rule.message));
                (policy.language.clone(), messages.collect())
            }
        };
        let acknowledgement = policy
            .in_language(&policy.acknowledgements, wanted)
            .map(|(_, text)| text.clone());
        Ok(RulesView {
            version: snapshot.text_version(&language),
            accepted: snapshot.has_accepted(person),
            language,
            text,
            acknowledgement,
        })
    }

    /// Records that the caller accepts a version of the rules.
    pub async fn accept_rules(
        &self,
        caller: &Caller,
        request: impl Input<AcceptRulesRequest>,
    ) -> Result<(), Problem> {
        authorize(caller, Action::ActForOneself)?;
        let AcceptRulesRequest { version } = request.await?;
        let user = caller.user.clone();
        self.handle
            .ask(move |state, at| {
                let snapshot = state.policy().clone();
                let mut languages = snapshot
                    .policy
                    .texts
                    .keys()
                    .chain([&snapshot.policy.language]);
                let language = languages
                    .find(|language| snapshot.text_version(language) == version)
                    .cloned();
                let language = language.ok_or_else(|| {
                    ProblemKind::Conflict
                        .with_detail("these are not the rules in force; read them again")
                })?;
                let person = state.person_or_account(&user.name, Some(&user))?;
                if snapshot.has_accepted(Some(&person)) {
                    return Ok(());
                }
                state.record(
                    AuditEvent::new(
                        AuditKind::RulesAccepted,
                        &user.name,
                        format!("the text {version}, in {language}"),
                    )
                    .with_user(&user.name),
                );
                state.save_people([Person {
                    accepted: Some(Acceptance {
                        version,
                        language,
                        at,
                    }),
                    ..person
                }]);
                Ok(())
            })
            .await?
    }
}
