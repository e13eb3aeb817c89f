//! Finds the rules that cover a job or a person, including those on mail and on forbidden uses.

use jiff::Timestamp;
use turno_model::people::{Exception, Person};
use turno_model::policy::{Rule, SignatureMatch, Violation};
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::spec::Spec;
use turno_model::text;

use crate::PolicySnapshot;

/// The facts about a job or a person that decide which rules cover it.
///
/// A rule that lists accounts, QOS or partitions does not cover a subject that has none.
#[derive(Clone, Copy, Default)]
pub struct Subject<'a> {
    pub person: Option<&'a Person>,
    pub account: Option<&'a str>,
    pub qos: Option<&'a str>,
    pub partition: Option<&'a str>,
}

impl<'a> Subject<'a> {
    /// Returns the subject for a person alone, with no account or job.
    pub fn of(person: &'a Person) -> Self {
        Self {
            person: Some(person),
            ..Self::default()
        }
    }
}

/// Returns whether an exception lifts its whole rule, rather than some limits or one signature.
pub(crate) fn lifts_whole_rule(exception: &Exception) -> bool {
    exception.max.is_empty() && exception.signature.is_none()
}

impl PolicySnapshot {
    /// Returns a subject for each partition that the job asks for, or for the one where it runs.
    pub fn subjects<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = Subject<'a>> + Clone {
        spec.request
            .partitions
            .iter()
            .map(move |partition| self.subject(spec, partition))
    }

    /// Returns the subject for a job in one partition.
    pub fn subject<'a>(&'a self, spec: &'a Spec, partition: &'a str) -> Subject<'a> {
        // Finding the account walks all accounts, and few policies need it.
        let needs_account = self
            .policy
            .rules
            .iter()
            .any(|rule| !rule.accounts.is_empty());
        let account = if needs_account {
            self.job_account(spec)
        } else {
            None
        };
        Subject {
            person: self.person(&spec.owner),
            account,
            qos: Some(spec.qos.as_deref().unwrap_or(DEFAULT_QOS)),
            partition: Some(partition),
        }
    }

    /// Returns the subject for a person in their default account, apart from any job.
    pub fn subject_of<'a>(&'a self, person: &'a Person) -> Subject<'a> {
        Subject {
            account: self.account_names(&person.name).next(),
            ..Subject::of(person)
        }
    }

    /// Returns the account that the job names if its owner is a member, or else the default one.
    fn job_account<'a>(&'a self, spec: &'a Spec) -> Option<&'a str> {
        let named = spec.account.as_deref();
        let account = self.scheduling.charged_account(&spec.owner.name, named)?;
        Some(&account.name)
    }

    fn account_names<'a>(&'a self, user: &'a str) -> impl Iterator<Item = &'a str> {
        self.scheduling
            .accounts_of(user)
            .map(|account| account.name.as_str())
    }

    /// Returns whether a rule's profiles, accounts, QOS and partitions all match the subject.
    /// Exceptions are not considered.
    pub fn covers(&self, rule: &Rule, subject: &Subject) -> bool {
        let matches = |list: &[String], value: Option<&str>| {
            list.is_empty() || list.iter().any(|name| Some(name.as_str()) == value)
        };
        // A rule for an account also covers the accounts below it.
        let is_in_listed_account = |name| {
            let mut ancestors = self.scheduling.account_and_ancestors(name);
            ancestors.any(|account| rule.accounts.contains(&account.name))
        };

        matches(&rule.qos, subject.qos)
            && matches(&rule.partitions, subject.partition)
            && matches(
                &rule.profiles,
                self.profile(subject.person).map(String::as_str),
            )
            && (rule.accounts.is_empty() || subject.account.is_some_and(is_in_listed_account))
    }

    /// Returns the rules that cover the subject, without those that an exception lifts.
    pub fn rules_for<'a>(
        &'a self,
        subject: Subject<'a>,
        now: Timestamp,
    ) -> impl Iterator<Item = &'a Rule> {
        let is_lifted = move |rule: &Rule| {
            subject
                .person
                .is_some_and(|person| person.exceptions_to(&rule.id, now).any(lifts_whole_rule))
        };
        self.policy
            .rules
            .iter()
            .filter(move |rule| self.covers(rule, &subject) && !is_lifted(rule))
    }

    /// Returns the first rule that passes `test` and covers the job in any of its partitions.
    pub fn first_rule<'a>(
        &'a self,
        spec: &'a Spec,
        now: Timestamp,
        test: impl Fn(&Rule) -> bool,
    ) -> Option<&'a Rule> {
        // Most policies have no such rule, and then the subjects need not be built.
        if !self.policy.rules.iter().any(&test) {
            return None;
        }
        self.subjects(spec)
            .flat_map(|subject| self.rules_for(subject, now))
            .find(|rule| test(rule))
    }

    /// Returns the rule that forbids this job the use that the scanner found, unless the job's
    /// owner has an exception for that signature.
    pub fn rule_against<'a>(
        &'a self,
        spec: &'a Spec,
        found: &SignatureMatch,
        now: Timestamp,
    ) -> Option<&'a Rule> {
        let signatures = &self.policy.signatures.signatures;
        let signature = signatures
            .iter()
            .find(|known| known.id == found.signature)?;
        let is_excepted = |rule: &Rule| {
            let Some(owner) = self.person(&spec.owner) else {
                return false;
            };
            let mut exceptions = owner.exceptions_to(&rule.id, now);
            exceptions.any(|exception| exception.signature.as_ref() == Some(&signature.id))
        };
        self.first_rule(spec, now, |rule| {
            rule.forbids.contains(&signature.kind) && !is_excepted(rule)
        })
    }

    /// Returns the violation if a rule forbids sending this job's mail to `recipient`. The owner's
    /// own addresses are always allowed. `default_domain` completes a bare user name.
    pub fn mail_violation(
        &self,
        spec: &Spec,
        recipient: &str,
        default_domain: &str,
        now: Timestamp,
    ) -> Option<Violation> {
        let full_address = |name: &str| {
            if name.contains('@') {
                name.to_lowercase()
            } else {
                format!("{name}@{default_domain}").to_lowercase()
            }
        };
        let address = full_address(recipient);
        let excludes_address = |domains: &Vec<String>| !text::is_in_domains(&address, domains);
        let rule = self.first_rule(spec, now, |rule| {
            rule.mail_domains.as_ref().is_some_and(excludes_address)
        })?;

        let owner = &spec.owner.name;
        let is_owners_address = address == full_address(owner)
            || self
                .owner_of(&address)
                .is_some_and(|person| person.name == *owner);
        if is_owners_address {
            return None;
        }

        let mut cause = format!("{recipient} is not your address; leave out --mail-user");
        for domain in rule.mail_domains.iter().flatten() {
            cause += &format!(", or use one at {domain}");
        }
        Some(rule.violation(cause))
    }
}
