//! What follows when a job breaks a rule: a case for the staff, a warning, or its cancellation.

use jiff::Timestamp;
use turno_desk::i18n::phrase;
use turno_desk::tickets::{AutoTicket, AutoTicketAction};
use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::ids::{JobId, NodeName, RunId};
use turno_model::job::Job;
use turno_model::limits::{CLOSED_CASES_IN_MEMORY_MAX, OPEN_CASES_PER_USER_MAX};
use turno_model::people::Case;
use turno_model::policy::{Evidence, Rule, SignatureMatch, Violation};
use turno_model::spec::Spec;
use turno_model::ticket::{TicketCause, TicketKind};
use turno_slurm::time;

use super::State;
use super::governance::GovernanceState;

impl GovernanceState {
    /// Drops the oldest closed cases from memory. The newest case always stays, since the next id
    /// follows from it.
    pub fn forget_old_cases(&mut self) {
        if self.cases.len() <= CLOSED_CASES_IN_MEMORY_MAX {
            return;
        }

        let closed = self
            .cases
            .values()
            .rev()
            .filter(|case| case.closed.is_some());
        let old: Vec<u64> = closed
            .skip(CLOSED_CASES_IN_MEMORY_MAX)
            .map(|case| case.id)
            .collect();
        if old.is_empty() {
            return;
        }

        for id in old {
            self.cases.remove(&id);
        }
        self.latest_cases
            .retain(|_, id| self.cases.contains_key(id));
    }

    fn has_too_many_open_cases(&self, user: &str) -> bool {
        self.cases
            .values()
            .filter(|case| case.user == user && case.closed.is_none())
            .count()
            >= OPEN_CASES_PER_USER_MAX
    }
}

impl State {
    /// Judges a signature match, and opens a case unless the user has one about the same signature.
    ///
    /// Returns the violation if the evidence is strong.
    pub fn evaluate_match(
        &mut self,
        spec: &Spec,
        job: Option<JobId>,
        found: &SignatureMatch,
        now: Timestamp,
    ) -> Option<Violation> {
        let rule = self.policy().rule_against(spec, found, now)?.clone();
        let user = &spec.owner.name;
        let latest = self
            .governance
            .latest_cases
            .get(&(user.clone(), found.signature.clone()))
            .and_then(|id| self.governance.cases.get(id));
        let is_covered = latest.is_some_and(|case| {
            let covers_job =
                case.closed.is_none() || (job.is_some() && spec.id <= case.closed_through);
            covers_job && case.evidence >= found.evidence
        });
        if !is_covered && !self.governance.has_too_many_open_cases(user) {
            self.open_case(user.clone(), job, &rule, found.clone(), now);
        }

        if found.evidence != Evidence::Strong {
            return None;
        }
        Some(rule.violation(format!(
            "{}; if this is honest work, ask the staff to exempt it",
            found.what
        )))
    }

    fn open_case(
        &mut self,
        user: String,
        job: Option<JobId>,
        rule: &Rule,
        found: SignatureMatch,
        now: Timestamp,
    ) {
        let SignatureMatch {
            signature,
            evidence,
            what,
        } = found;
        let id = self
            .governance
            .cases
            .last_key_value()
            .map_or(1, |(last, _)| last + 1);
        let case = Case {
            id,
            user,
            rule: rule.id.clone(),
            signature,
            evidence,
            what,
            job,
            opened: now,
            closed: None,
            closed_through: JobId::default(),
            exempt_until: None,
        };
        self.report_case(&case, rule);

        let key = (case.user.clone(), case.signature.clone());
        self.governance.latest_cases.insert(key, id);
        self.governance.cases.insert(id, case);
        self.governance.changes.cases.insert(id);
    }

    /// Records a new case in the audit log, and opens a ticket about it for the staff.
    fn report_case(&mut self, case: &Case, rule: &Rule) {
        let detail = format!("case {}: {}", case.id, case.what);
        self.record(
            AuditEvent::new(AuditKind::CaseOpened, SYSTEM_ACTOR, detail)
                .with_user(&case.user)
                .with_job(case.job)
                .with_rule(rule.id.clone()),
        );

        let text = phrase!(
            "matter-case",
            case = case.id,
            user = case.user,
            rule = rule.id,
            what = case.what,
            message = rule.message_in(&self.policy().policy.language)
        );
        let step = AutoTicketAction::Open {
            kind: TicketKind::Case,
            subject: text.clone(),
            requester: None,
            job: case.job,
            waits: false,
        };
        self.queue_ticket(AutoTicket {
            cause: Some(TicketCause::Case(case.id)),
            step,
            text,
        });
    }

    /// Cancels a job for a violation, records that, and mails the owner.
    fn cancel_for_violation(
        &mut self,
        spec: &Spec,
        job: JobId,
        Violation {
            rule,
            message: cause,
            ..
        }: Violation,
        now: Timestamp,
    ) {
        if self.cluster.cancel_for_policy(job, &cause, now) {
            self.record(
                AuditEvent::new(AuditKind::Stopped, SYSTEM_ACTOR, &cause)
                    .with_user(&spec.owner.name)
                    .with_job(job)
                    .with_rule(rule),
            );
            self.mail(
                &spec.owner.name,
                phrase!("note-stopped", job, breach = cause),
                format!("/jobs/{job}"),
            );
        }
    }

    /// Handles a signature that a node has found in a running job.
    pub fn handle_signature_match(
        &mut self,
        node: &NodeName,
        run: RunId,
        found: &SignatureMatch,
        now: Timestamp,
    ) {
        let Some(spec) = self.cluster.spec_of_run(run, node) else {
            return;
        };
        if let Some(violation) = self.evaluate_match(&spec, Some(run.job), found, now) {
            self.cancel_for_violation(&spec, run.job, violation, now);
        }
    }

    /// Warns about a run whose GPU is idle, and later cancels it if a rule says so.
    ///
    /// However long the GPU has been idle, the job gets the whole time between warning and
    /// cancellation.
    pub fn watch_idle_gpu(&mut self, node: &NodeName, run: RunId, now: Timestamp) {
        let idle_s = self
            .cluster
            .running(run)
            .and_then(|running| running.gpu_use())
            .map_or(0, |gpu| gpu.idle_s);
        let Some(spec) = self.cluster.spec_of_run(run, node) else {
            return;
        };
        // An exclusive job may hold GPUs that it never asked for, and a suspended one cannot work.
        let is_suspended = self.cluster.job(run.job).is_some_and(Job::is_suspended);
        if !spec.request.uses_gpus() || is_suspended {
            self.governance.idle_warnings.remove(&run);
            return;
        }
        let snapshot = self.policy().clone();
        let rules = snapshot
            .subjects(&spec)
            .flat_map(|subject| snapshot.rules_for(subject, now));
        let passed = rules
            .filter_map(|rule| Some((rule, rule.idle_gpu.filter(|idle| idle.warn_s <= idle_s)?)));
        let Some((rule, idle)) = passed.min_by_key(|(_, idle)| idle.cancel_s.unwrap_or(u64::MAX))
        else {
            self.governance.idle_warnings.remove(&run);
            return;
        };
        let job = run.job;
        let notice_s = idle.cancel_s.map(|cancel_s| cancel_s - idle.warn_s);
        if let Some(&(warned, limits)) = self.governance.idle_warnings.get(&run)
            && limits == idle
        {
            if notice_s.is_some_and(|notice_s| time::seconds_between(warned, now) >= notice_s) {
                self.cancel_for_violation(&spec, job, rule.violation(idle_gpu_cause(idle_s)), now);
            }
            return;
        }

        self.governance
            .idle_warnings
            .retain(|run, _| self.cluster.running(*run).is_some());
        self.governance.idle_warnings.insert(run, (now, idle));
        self.warn_of_idle_gpu(&spec, job, rule, idle_s, notice_s);
    }

    /// Mails a job's owner that a GPU is idle, and records the warning. `notice_s` is the time
    /// until the job is cancelled, if the rule cancels it.
    fn warn_of_idle_gpu(
        &mut self,
        spec: &Spec,
        job: JobId,
        rule: &Rule,
        idle_s: u64,
        notice_s: Option<u64>,
    ) {
        let time = time::long(notice_s.unwrap_or(0));
        let (id, consequence) = match notice_s {
            Some(_) => (
                "note-idle-last",
                format!(", and the job is cancelled if it stays so for {time}"),
            ),
            None => ("note-idle", String::new()),
        };
        self.mail(
            &spec.owner.name,
            phrase!(
                id,
                job,
                idle = time::long(idle_s),
                time,
                message = self.rule_message(rule, &spec.owner.name),
                rule = rule.id
            ),
            format!("/jobs/{job}"),
        );
        let violation = rule.violation(idle_gpu_cause(idle_s) + &consequence);
        self.record(
            AuditEvent::new(AuditKind::IdleWarning, SYSTEM_ACTOR, &violation.message)
                .with_user(&spec.owner.name)
                .with_job(job)
                .with_rule(violation.rule),
        );
    }
}

fn idle_gpu_cause(idle_s: u64) -> String {
    format!("a GPU of the job has been idle for {}", time::long(idle_s))
}
