//! Finds the Unix account of an approved person, or has the site's command make one.

use std::process::Stdio;
use std::time::Duration;

use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::Uid;
use turno_model::people::Person;
use turno_model::problem::{Problem, ProblemKind};
use turno_sys::accounts;

use super::Users;
use crate::problems::refuse;
use crate::services::shared::unix_users::uid_of;

const CREATE_TIME_MAX: Duration = Duration::from_secs(120);

/// The Unix account of an approved person.
pub(super) enum UnixAccount {
    Found(Uid),
    /// The site's command has just made it.
    Made(Uid),
}

impl UnixAccount {
    /// Records the account in its person's record.
    pub(super) fn link_to(self, person: &mut Person) {
        match self {
            // It was made for these addresses, and has no other owner.
            Self::Made(uid) => {
                person.uid = Some(uid);
                person.unconfirmed.clear();
            }
            Self::Found(uid) => {
                if person.uid.is_some_and(|earlier| earlier != uid) {
                    person.unconfirmed = person.addresses().cloned().collect();
                }
                person.uid = Some(uid);
            }
        }
    }
}

impl Users {
    /// Returns the person's Unix account. If there is none, the site's command makes it.
    pub(super) async fn unix_account(
        &self,
        person: &Person,
        by: &str,
    ) -> Result<UnixAccount, Problem> {
        let name = &person.name;
        let existing =
            tokio::task::block_in_place(|| accounts::look_up_name(name)).map_err(|cause| {
                ProblemKind::Conflict.with_detail(format!(
                    "{cause}; check the directory server, and try again"
                ))
            })?;
        if let Some(account) = existing {
            let uid = account.user.uid;
            if person.outsider.is_some() && !accounts::is_ordinary(uid) {
                return refuse(format!(
                    "{name} is an account of the system; decline this request"
                ));
            }
            return Ok(UnixAccount::Found(uid));
        }

        let Some(program) = &self.handle.config().create_account.clone() else {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "there is no Unix account {name}; make it, or set `create_account` in the \
                 configuration"
            )));
        };

        self.handle
            .record(
                AuditEvent::new(AuditKind::AccountCommand, by, program.display()).with_user(name),
            )
            .await?;
        create_account(program, person).await.map(UnixAccount::Made)
    }
}

/// Runs the site's command, and returns the uid of the account that it has made.
async fn create_account(program: &std::path::Path, person: &Person) -> Result<Uid, Problem> {
    let name = &person.name;
    let variables = [
        ("TURNO_FULL_NAME", &person.full_name),
        ("TURNO_EMAIL", &person.email),
        ("TURNO_PROFILE", &person.profile),
    ];
    let mut command = tokio::process::Command::new(program);
    command
        .arg(name)
        .env_clear()
        .env("PATH", turno_sys::SYSTEM_PATH)
        .envs(variables.map(|(key, value)| (key, value.clone().unwrap_or_default())));
    let ran = tokio::time::timeout(
        CREATE_TIME_MAX,
        command.stdin(Stdio::null()).kill_on_drop(true).output(),
    )
    .await;
    let cause = match ran.unwrap_or_else(|late| Err(late.into())) {
        Ok(ran) if ran.status.success() => match uid_of(name) {
            Some(uid) => return Ok(uid),
            None => "succeeded, but the head sees no such account".to_owned(),
        },
        Ok(ran) => format!(
            "failed ({}): {}",
            ran.status,
            String::from_utf8_lossy(&ran.stderr)
                .trim()
                .lines()
                .last()
                .unwrap_or_default()
        ),
        Err(e) => format!("cannot be run to its end: {e}"),
    };
    Err(ProblemKind::Conflict.with_detail(format!(
        "{} {cause}; fix that, and try again",
        program.display()
    )))
}
