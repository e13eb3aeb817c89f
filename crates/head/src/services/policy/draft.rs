//! Tries a draft of the policy on the jobs that have been submitted.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::JobId;
use turno_model::limits::PAGE_JOBS_MAX;
use turno_model::policy::{
    DraftResult, Evidence, Policy, PolicyDraft, RefusedJob, Requirement, Violation,
};
use turno_model::problem::Problem;
use turno_model::spec::{Program, Spec};
use turno_policy::scanner::Scanner;
use turno_policy::{Action, Caller, PolicySnapshot, authorize, file};
use turno_store::BlobKind;

use super::Policies;
use crate::event_loop::state::policy::policy_warnings;
use crate::problems::refused;
use crate::services::input::Input;
use crate::services::jobs::submit::{policy_check, view};

impl Policies {
    /// Returns the past jobs that a draft would have refused.
    pub async fn try_draft(
        &self,
        caller: &Caller,
        draft: impl Input<PolicyDraft>,
    ) -> Result<DraftResult, Problem> {
        authorize(caller, Action::TryPolicy)?;
        let PolicyDraft { files, since } = draft.await?;
        let policy = Arc::new(file::parse(&files).map_err(refused)?);
        let _exclusive = self.reports.exclusive().await;
        if self.has_new_signatures(&policy)? {
            authorize(caller, Action::SearchScripts)?;
        }

        let detail = format!("{}, version {}", policy.name, policy.version);
        self.handle
            .record(AuditEvent::new(
                AuditKind::PolicyTried,
                &caller.user.name,
                detail,
            ))
            .await?;

        let snapshot = Arc::new(PolicySnapshot {
            policy: policy.clone(),
            ..(*self.handle.policy()).clone()
        });
        let scanner = Scanner::new(&policy.signatures.signatures);
        let mut result = DraftResult {
            warnings: self
                .handle
                .ask(move |state, _| {
                    policy_warnings(&policy, state.policy(), &state.cluster.partition_configs())
                })
                .await?,
            ..DraftResult::default()
        };
        let mut after = Some(JobId(0));
        while let Some(from) = after {
            let (mut specs, next) = self.handle.store.submissions(from).await?;
            if let Some(since) = since {
                specs.retain(|spec| spec.submitted >= since);
            }
            result.jobs += specs.len() as u64;
            for job in self.refused_among(specs, &snapshot, &scanner).await? {
                let rule = job.violation.rule.clone().unwrap_or_default();
                *result.by_rule.entry(rule).or_default() += 1;
                if result.refused.len() < PAGE_JOBS_MAX {
                    result.refused.push(job);
                }
            }
            after = next;
        }
        Ok(result)
    }

    /// Returns whether a draft has a signature that is neither built in nor in force. Trying it
    /// would tell what other people's scripts hold.
    fn has_new_signatures(&self, draft: &Policy) -> Result<bool, Problem> {
        let built_in = file::parse(&file::default_policy_files())
            .map_err(refused)?
            .signatures
            .signatures;
        let snapshot = self.handle.policy();
        let in_force = &snapshot.policy.signatures.signatures;
        let is_new = |signature| !built_in.contains(signature) && !in_force.contains(signature);
        Ok(draft.signatures.signatures.iter().any(is_new))
    }

    /// Returns those of one page of submissions that `snapshot` refuses.
    async fn refused_among(
        &self,
        specs: Vec<Spec>,
        snapshot: &Arc<PolicySnapshot>,
        scanner: &Scanner,
    ) -> Result<Vec<RefusedJob>, Problem> {
        let mut checked = Vec::new();
        // Neighbours often share their script, so the last one is kept.
        let mut last_key = None;
        let mut last_content = Vec::new();
        for mut spec in specs {
            let key = match spec.task.program {
                Program::Script(digest) => Some((BlobKind::Script, digest)),
                Program::Module(digest) => Some((BlobKind::Module, digest)),
                Program::Command | Program::Nothing => None,
            };
            if key != last_key
                && let Some((kind, digest)) = key
            {
                last_content = self
                    .handle
                    .store
                    .blob(kind, digest)
                    .await?
                    .unwrap_or_default();
                last_key = key;
            }

            let content = if key.is_some() {
                &last_content[..]
            } else {
                &[]
            };
            let violation = tokio::task::block_in_place(|| {
                find_violation(snapshot, scanner, &mut spec, content, Timestamp::now())
            });
            checked.push((violation, spec));
        }

        self.refused_with_size(checked, snapshot).await
    }

    /// Returns the submissions that have a violation already, and those that are too large. Only
    /// the scheduler can judge a job's size.
    async fn refused_with_size(
        &self,
        checked: Vec<(Option<Violation>, Spec)>,
        snapshot: &Arc<PolicySnapshot>,
    ) -> Result<Vec<RefusedJob>, Problem> {
        let snapshot = snapshot.clone();
        self.handle
            .ask(move |state, now| {
                let mut refused_jobs = Vec::new();
                for (violation, mut spec) in checked {
                    state
                        .cluster
                        .apply_policy_defaults(&snapshot, &mut spec, now);
                    let violation = violation
                        .or_else(|| state.cluster.permanent_violation(&snapshot, &spec, now));
                    if let Some(violation) = violation {
                        refused_jobs.push(RefusedJob {
                            violation,
                            job: spec.id,
                            user: spec.owner.name,
                        });
                    }
                }
                refused_jobs
            })
            .await
    }
}

/// Returns why the job would have been refused, apart from its size. People count as they are now.
fn find_violation(
    snapshot: &PolicySnapshot,
    scanner: &Scanner,
    spec: &mut Spec,
    content: &[u8],
    now: Timestamp,
) -> Option<Violation> {
    let unmet = snapshot.subjects(spec).find_map(|subject| {
        snapshot.unmet_requirement(subject, now, |requirement| {
            requirement != Requirement::Acceptance
        })
    });
    let tasks = spec.array.as_ref().map_or(1, |array| array.indices.len());
    let too_many = snapshot
        .subjects(spec)
        .find_map(|subject| snapshot.queue_full(subject, tasks, now, |_| 0.0));
    let mut matches = policy_check::find_signatures(scanner, &spec.task, content);
    matches.extend(policy_check::signatures_in_image(scanner, &spec.task));
    let mut strong = matches
        .iter()
        .filter(|found| found.evidence == Evidence::Strong);
    let forbidden = strong.find_map(|found| {
        Some(
            snapshot
                .rule_against(spec, found, now)?
                .violation(&found.what),
        )
    });

    // History does not tell whether an allocation ran a module or a native program.
    let sandbox = snapshot.first_rule(spec, now, |rule| rule.only_wasi);
    let mut native = None;
    if let Some(rule) = sandbox
        && spec.task.program != Program::Nothing
        && policy_check::check_sandbox(rule, &spec.task, content, 0).is_err()
    {
        native = Some(rule.violation("it runs native code"));
    }
    spec.task.sandboxed = sandbox.is_some() || spec.task.builds_sources;
    if spec.task.sandboxed {
        spec.task.view = None;
    }
    let sandbox_violation = native.or_else(|| containment_violation(snapshot, spec, now));
    forbidden.or(unmet).or(sandbox_violation).or(too_many)
}

/// Makes a job contained if a rule would have, and returns why it could not have run so.
fn containment_violation(
    snapshot: &PolicySnapshot,
    spec: &mut Spec,
    now: Timestamp,
) -> Option<Violation> {
    if spec.task.is_contained() && !spec.isolation.no_network {
        let rule = snapshot.first_rule(spec, now, |rule| rule.no_network)?;
        return Some(rule.violation("it asks for a network"));
    }
    if !spec.task.runs_openly() {
        return None;
    }

    let rule = snapshot.first_rule(spec, now, |rule| rule.only_contained)?;
    // The cause would name the job's paths, which an auditor may not see.
    let violation = rule.violation("it needs files that a contained job would not see");
    view::job::contain(spec).is_err().then_some(violation)
}
