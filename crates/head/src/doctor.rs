//! The head's part of `turno doctor`: the database, mail and the disk. It needs no running head.

use std::time::Duration;

use anyhow::anyhow;
use futures_util::TryFutureExt;
use jiff::Timestamp;
use turno_desk::mail::Transport;
use turno_desk::mail::imap::{Account, Mailbox};
use turno_desk::mail::templates::Templates;
use turno_desk::tickets::rt;
use turno_model::config::Config;
use turno_model::doctor::{Finding, Severity};
use turno_model::ids::JobId;
use turno_model::text::count;
use turno_store::{DatabaseDiagnostics, RESTORE_ADVICE, Store};
use turno_sys::paths::StateDir;

use crate::policy_files::read_policy_directory;

const ANSWER_TIME_MAX: Duration = Duration::from_secs(15);
/// The limit for checking the database. It is long because SQLite reads its whole file.
const EXAMINATION_TIME_MAX: Duration = Duration::from_secs(120);

async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(anyhow!("there is no answer")))
}

/// Runs all the checks. `open` is the store of the running head, if there is one.
pub async fn check(config: &Config, state: &StateDir, open: Option<&Store>) -> Vec<Finding> {
    let (mut findings, mail) = tokio::join!(database(config, state, open), mail(config, state));
    findings.push(mail);
    findings.extend(desk(config, state).await);
    if let Some(directory) = &config.policy {
        findings.push(policy(directory));
    }
    findings.push(apps(config));

    let existing = state
        .path()
        .ancestors()
        .find(|directory| directory.exists())
        .unwrap_or(state.path());
    if let Ok(disk) = turno_sys::total_and_free_mib(existing) {
        findings.push(Finding::for_disk_space(
            existing,
            disk,
            "the head refuses new jobs",
        ));
    }
    findings
}

fn apps(config: &Config) -> Finding {
    let Some(origins) = &config.apps.origins else {
        let text = "only `turno forward` reaches them, until [apps] has a url";
        return Finding::ok("apps", text);
    };
    let example = origins.of(JobId(1));
    let usual_port = if origins.is_https { 443 } else { 80 };
    let port = origins.port.unwrap_or(usual_port);
    let is_own_listener = config.listen.is_none_or(|own| own.port() == port)
        && origins.is_https == config.portal.certificate.is_some();
    if !is_own_listener && config.portal.trusted_proxies.is_empty() {
        return Finding::warning(
            "apps",
            format!("the head does not serve the scheme or the port of {example}"),
            "correct url under [apps]; if a proxy serves it, add that to trusted_proxies",
        );
    }
    let names = Vec::from_iter(config.apps.catalog.keys().cloned()).join(", ");
    Finding::ok("apps", format!("{names}, at addresses like {example}"))
}

fn policy(directory: &std::path::Path) -> Finding {
    match read_policy_directory(directory) {
        Ok((_, policy)) => Finding::ok(
            "policy",
            format!(
                "{} holds the policy {}, version {}",
                directory.display(),
                policy.name,
                policy.version
            ),
        ),
        Err(cause) => Finding::failure(
            "policy",
            turno_model::text::error_chain(&cause),
            "correct that, and run `turno policy reload`",
        ),
    }
}

/// Examines a database that no head has open, and reads all that a head reads when it starts.
async fn examine_unused(
    config: &Config,
    state: &StateDir,
    store: Option<&Store>,
) -> anyhow::Result<Option<DatabaseDiagnostics>> {
    if config.database.is_some() {
        crate::startup::check_postgres(state, store).await?;
    }

    let Some(store) = store else { return Ok(None) };
    let found = store.diagnose().await?;
    if found.is_newest_format {
        store.load().await?;
        crate::event_loop::state::GovernanceState::load(store, &config.scheduling).await?;
    }
    Ok(Some(found))
}

async fn database(config: &Config, state: &StateDir, open: Option<&Store>) -> Vec<Finding> {
    let sqlite_file = state.sqlite_file();
    let examine = async {
        if config.database.is_none() {
            crate::startup::check_sqlite_file(state).await?;
        }

        if let Some(store) = open {
            return Ok(Some(store.diagnose().await?));
        }
        let opening = Store::open_without_migrating(config.database.as_deref(), &sqlite_file);
        let store = with_timeout(ANSWER_TIME_MAX, opening.err_into()).await?;
        let found = examine_unused(config, state, store.as_ref()).await;
        if let Some(store) = store {
            store.close().await;
        }
        found
    };
    let examine = async { examine.await.map_err(turno_store::explain_corruption) };
    let found = match with_timeout(EXAMINATION_TIME_MAX, examine).await {
        Ok(Some(found)) => found,
        Ok(None) => {
            return vec![Finding::ok(
                "database",
                "it is empty, and is set up when the head first starts",
            )];
        }
        Err(cause) => {
            let remedy = match config.database {
                Some(_) => {
                    "start PostgreSQL, or correct `database` in the configuration".to_owned()
                }
                None => format!(
                    "make sure that the head's user can write {}, or {RESTORE_ADVICE}",
                    sqlite_file.display()
                ),
            };
            return vec![Finding::from_error(
                "database",
                Severity::Failure,
                &turno_model::text::error_chain(cause.as_ref()),
                &remedy,
            )];
        }
    };
    database_findings(found)
}

/// Describes a database that could be examined.
fn database_findings(found: DatabaseDiagnostics) -> Vec<Finding> {
    let kind = if found.is_sqlite {
        "SQLite"
    } else {
        "PostgreSQL"
    };
    let mut findings = vec![Finding::ok(
        "database",
        format!("{kind} has format {}, and can be written", found.format),
    )];
    if let Some(last) = found
        .last_submission
        .filter(|last| last.duration_since(Timestamp::now()).as_secs() > 60)
    {
        let text = format!("the head's clock is behind the last submission, made at {last:.0}");
        findings.push(Finding::failure(
            "clock",
            text,
            "set the clock, or jobs get wrong times and priorities",
        ));
    }

    if let Some((failed, cause)) = found.failed_deliveries {
        let text = format!(
            "{} could not be delivered; the last: {cause}",
            count(failed as u64, "message")
        );
        findings.push(Finding::warning(
            "mail",
            text,
            "`turno mail failed` lists them; fix the cause, and `turno mail retry --all`",
        ));
    }
    findings
}

async fn mail(config: &Config, state: &StateDir) -> Finding {
    let Some(smtp) = &config.mail.smtp else {
        let text = format!(
            "it goes to the Maildir {}, and reaches nobody",
            state.maildir().display()
        );
        return Finding::warning("mail", text, "set `smtp` under [mail] in the configuration");
    };
    let server = format!("{}:{}", smtp.host, smtp.port);
    match with_timeout(ANSWER_TIME_MAX, async {
        Transport::new(&config.mail, state)?
            .check_connection()
            .err_into()
            .await
    })
    .await
    {
        Ok(()) => Finding::ok(
            "mail",
            format!(
                "{server} answers{}",
                if smtp.login.is_some() {
                    " and takes the login"
                } else {
                    ""
                }
            ),
        ),
        Err(cause) => Finding::failure(
            "mail",
            format!(
                "{server} cannot be used: {}",
                turno_model::text::error_chain(cause.as_ref())
            ),
            "check that server, and its address and login under [mail] in the configuration",
        ),
    }
}

/// Checks the mail templates, the mailbox and Request Tracker, where they are configured.
async fn desk(config: &Config, state: &StateDir) -> Vec<Finding> {
    let finding = |subject, what: String, section: &str, tried: anyhow::Result<()>| match tried {
        Ok(()) => Finding::ok(subject, format!("{what} can be used")),
        Err(cause) => Finding::failure(
            subject,
            format!(
                "{what} cannot be used: {}",
                turno_model::text::error_chain(cause.as_ref())
            ),
            format!("fix that, or correct {section} in the configuration"),
        ),
    };
    let mut findings = Vec::new();
    if let Some(directory) = &config.mail.templates {
        findings.push(finding(
            "mail",
            format!("the templates in {}", directory.display()),
            "[mail]",
            Templates::load(Some(directory))
                .map(drop)
                .map_err(Into::into),
        ));
    }

    if let Some(imap) = &config.desk.imap {
        let tried = with_timeout(ANSWER_TIME_MAX, async {
            Mailbox::open(&Account::new(imap, &state.database())?)
                .await?
                .close()
                .await;
            Ok(())
        });
        findings.push(finding(
            "desk",
            format!("the mailbox {}", imap.url),
            "[desk.imap]",
            tried.await,
        ));
    }

    if let Some(tracker) = &config.desk.rt {
        let what = format!("the queue {} at {}", tracker.queue, tracker.server.url);
        findings.push(finding(
            "desk",
            what,
            "[desk.rt]",
            with_timeout(ANSWER_TIME_MAX, rt::check_connection(tracker).err_into()).await,
        ));
    }
    findings
}
