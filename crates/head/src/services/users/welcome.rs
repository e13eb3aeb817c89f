//! Gets imported people to the point where they can work: a Unix account, and a mail with a link.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use turno_desk::i18n::{phrase, translate};
use turno_desk::mail::{Block, SendOptions};
use turno_model::people::{AccessStatus, Imported, Person};
use turno_model::problem::Problem;
use turno_model::sign_in::Credential;
use turno_policy::Caller;

use super::Users;
use super::unix_accounts::UnixAccount;
use crate::services::auth::sign_in_links::{add_link, note};
use crate::services::shared::unix_users::uid_of;

/// How long the link in a welcome mail works. Students may read it days later.
const LINK_DAYS: u64 = 7;
/// How often the head looks for accounts that were made by hand, and for classes that are over.
const PERIOD: Duration = Duration::from_secs(10);
/// After so many failures in a row, the site's command is taken to be broken.
const FAILURES_MAX: usize = 3;

impl Users {
    /// Makes the missing Unix accounts of these people, and welcomes those who then have one. What
    /// happened is added to `result`.
    pub(super) async fn provision(
        &self,
        names: Vec<String>,
        by: &str,
        result: &mut Imported,
    ) -> Result<(), Problem> {
        let _provisioning = self.provisioning.lock().await;
        let can_create = self.handle.config().create_account.is_some();
        let mut failures = 0;
        for name in names {
            let Some(person) = self.handle.policy().person_named(&name).cloned() else {
                continue;
            };
            if person.uid.is_none() && can_create && failures < FAILURES_MAX {
                match self.unix_account(&person, by).await {
                    Ok(account) => {
                        if matches!(account, UnixAccount::Made(_)) {
                            result.accounts_made.push(name.clone());
                        }
                        self.link_account(person, account).await?;
                        failures = 0;
                    }
                    Err(problem) => {
                        result.warnings.push(format!("{name}: {}", problem.detail));
                        result.has_failures = true;
                        failures += 1;
                    }
                }
            }

            match self.handle.policy().person_named(&name) {
                Some(person) if person.uid.is_none() => result.without_account.push(name),
                Some(person) if person.awaits_welcome => {
                    self.welcome(person).await?;
                    result.welcomed.push(name);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Records the account that was found or made for `seen`.
    async fn link_account(&self, seen: Person, account: UnixAccount) -> Result<(), Problem> {
        let linked = self.handle.ask(move |state, _| {
            let mut person = state.person(&seen.name)?;
            let account = match account {
                // It was made for the addresses that the command was given, and for no others.
                UnixAccount::Made(uid) if !person.addresses().eq(seen.addresses()) => {
                    UnixAccount::Found(uid)
                }
                account => account,
            };
            person.is_unclaimed = matches!(account, UnixAccount::Made(_));
            account.link_to(&mut person);
            state.save_people([person]);
            Ok(())
        });
        linked.await?
    }

    /// Mails a person how to begin.
    async fn welcome(&self, person: &Person) -> Result<(), Problem> {
        let desk = self.handle.desk();
        let snapshot = self.handle.policy();
        let name = person.name.clone();
        let tr = desk.composer.translator_for(&snapshot, &name);
        let mut transaction = self.handle.store.begin().await?;

        let mut blocks = Vec::new();
        for class in snapshot.classes.values() {
            if class.joined(&name).is_some() {
                let name = &class.name;
                let title = &class.title;
                let sponsor = &class.sponsor;
                let until = turno_model::text::end_time(class.ends, &self.handle.zone);
                let text = translate!(tr, "note-class-member", name, title, sponsor, until);
                blocks.push(Block::Text(text));
            }
        }
        let portal = self.portal_url.get();
        let email = person.email.as_ref();
        match (email, portal) {
            (Some(address), Some(portal))
                if desk.config.portal.sign_in_by_mail && person.has_confirmed(address) =>
            {
                let credential = Credential::Mail(address.clone());
                let lifetime_s = LINK_DAYS * 24 * 3600;
                let link = add_link(&mut transaction, portal, credential, &name, lifetime_s);
                blocks.push(Block::Text(translate!(
                    tr,
                    "welcome-link",
                    days = LINK_DAYS
                )));
                blocks.push(Block::Link(link.await?.url));
            }
            _ => {
                blocks.push(Block::Text(translate!(tr, "welcome-no-link", name)));
                blocks.extend(desk.config.portal.url.clone().map(Block::Link));
            }
        }

        let cluster = &desk.config.name;
        let draft = note(tr, &phrase!("welcome-account", name, cluster), blocks);
        let address = snapshot.address_of(&name);
        let options = SendOptions::default();
        let item = desk
            .composer
            .render(address, &draft, &options, Timestamp::now());
        transaction.add_to_outbox(item.as_slice()).await?;
        transaction.commit().await?;
        self.edit_flags(name, |person| person.awaits_welcome = false)
            .await
    }

    /// Notes that the caller has used their account, so that it can no longer be handed to another
    /// address.
    pub(super) async fn claim_account(&self, caller: &Caller) {
        let snapshot = self.handle.policy();
        if snapshot
            .person(&caller.user)
            .is_some_and(|it| it.is_unclaimed)
        {
            let name = caller.user.name.clone();
            _ = self
                .edit_flags(name, |person| person.is_unclaimed = false)
                .await;
        }
    }

    async fn edit_flags(&self, name: String, edit: fn(&mut Person)) -> Result<(), Problem> {
        let edited = self.handle.ask(move |state, _| {
            let mut person = state.person(&name)?;
            edit(&mut person);
            state.save_people([person]);
            Ok(())
        });
        edited.await?
    }

    /// Ends the classes that are over, and welcomes the people whose accounts have appeared, until
    /// the task is aborted.
    pub(super) async fn follow_up_forever(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PERIOD).await;
            if let Err(problem) = self.follow_up().await {
                tracing::warn!("cannot welcome new users or end classes: {problem}");
            }
        }
    }

    async fn follow_up(&self) -> Result<(), Problem> {
        self.handle
            .ask(|state, now| state.end_due_classes(now))
            .await?;

        let _provisioning = self.provisioning.lock().await;
        for person in self.handle.policy().people.values() {
            let is_due = person.awaits_welcome
                && person.status == AccessStatus::Registered
                && person.is_in_good_standing(Timestamp::now());
            if is_due && let Some(uid) = person.uid.or_else(|| uid_of(&person.name)) {
                if person.uid.is_none() {
                    let account = UnixAccount::Found(uid);
                    self.link_account(Person::clone(person), account).await?;
                }
                self.welcome(person).await?;
            }
        }
        Ok(())
    }
}
