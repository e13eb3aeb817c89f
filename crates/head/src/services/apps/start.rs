//! Turns a request for an app into the submission of a batch job.

use turno_model::app::{AppRequest, AppSpec, JobPort, SOCKET_NAME};
use turno_model::bytes::ByteString;
use turno_model::config::{AppDefinition, AppsConfig};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::submission::Submission;
use turno_model::text;
use turno_model::view::Receipt;
use turno_policy::Caller;
use turno_store::Idempotency;
use turno_sys::accounts::Account;

use super::Apps;
use crate::problems::refuse;
use crate::services::input::Input;
use crate::services::jobs::submit::{AppSubmission, SubmitRequest};

impl Apps {
    /// Submits an app's job, which passes the same checks as any other.
    pub async fn start(
        &self,
        caller: &Caller,
        account: &Account,
        request: impl Input<(AppRequest, Option<Idempotency>)>,
    ) -> Result<Receipt, Problem> {
        let request = async {
            let (request, idempotency) = request.await?;
            let (submission, app) = to_job(request, &self.handle.config().apps, account)?;
            Ok(SubmitRequest {
                submission,
                idempotency,
                app: Some(app),
            })
        };
        self.jobs.submit(caller, account, request).await
    }
}

fn to_job(
    request: AppRequest,
    config: &AppsConfig,
    account: &Account,
) -> Result<(Submission, AppSubmission), Problem> {
    let name = request.app.to_lowercase();
    let Some(definition) = config.catalog.get(&name) else {
        let name = text::shorten(&request.app, 80);
        let names = Vec::from_iter(config.catalog.keys().cloned()).join(", ");
        return Err(ProblemKind::NotFound
            .with_detail(format!("there is no app {name}; choose from {names}")));
    };
    let mut job = request.job;
    let names_program = job.script.is_some()
        || job.sources.is_some()
        || job.module.is_some()
        || job.command.is_some();
    if names_program || job.attach == Some(true) || job.allocate == Some(true) {
        return refuse("an app has its own program; give only the job's options");
    }
    if let JobPort::Tcp(_) = definition.port {
        if job.allow_network == Some(true) {
            return refuse(
                "this app has no network, so that other users cannot reach its port; leave out \
                 --allow-network",
            );
        }
        job.no_network = Some(true);
    }

    let environment = with_home(request.environment.unwrap_or_default(), account);
    let mut arguments = vec![environment.clone()];
    arguments.extend(job.args.take().unwrap_or_default());
    job.args = Some(arguments);
    job.script = Some(script(definition).into_bytes().into());
    job.file_name = Some(name.as_str().into());
    job.output
        .get_or_insert_with(|| format!("{name}-%j.log").into_bytes().into());
    // A second run would have lost the first one's work, and would wait for nobody.
    job.requeue.get_or_insert(false);

    let spec = AppSpec {
        name,
        title: definition.title.clone(),
        port: definition.port,
        path: definition.path.clone(),
    };
    Ok((job, AppSubmission { spec, environment }))
}

/// Replaces a leading `~/`, which no shell has seen if it was typed in a form.
fn with_home(path: ByteString, account: &Account) -> ByteString {
    match (path.path().strip_prefix("~"), &account.home) {
        (Ok(rest), Some(home)) => ByteString::from_os(home.path().join(rest)),
        _ => path,
    }
}

fn script(app: &AppDefinition) -> String {
    let mut lines = vec!["#!/bin/sh".to_owned()];
    if !app.options.is_empty() {
        lines.push(format!("#SBATCH {}", app.options));
    }
    lines.push(include_str!("prelude.sh").to_owned());
    if app.port == JobPort::AppSocket {
        lines.push(format!("export TURNO_APP_SOCKET=\"$TMPDIR/{SOCKET_NAME}\""));
    }
    lines.push(app.setup.clone());
    lines.push("activate".to_owned());
    lines.push(app.command.clone());
    lines.join("\n") + "\n"
}
