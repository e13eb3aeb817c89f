//! The steps around every form. They see to it that nothing typed is lost, that nothing is done
//! twice, and that a form's question is answered first.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};

use super::context::{Context, RequestContext};
use super::form::Form;
use super::form_log::Outcome;
use super::handler::{Access, FormHandler, PageHandler, send_to_sign_in, sign_in_has_ended};
use super::reply::{PageResult, Refill, Reply, respond};
use super::{Portal, preferences};

/// The handlers of a page whose forms are posted to its own path.
#[derive(Clone)]
pub struct PageWithForms {
    pub access: Access,
    pub show: PageHandler,
    pub submit: FormHandler,
}

impl PageWithForms {
    /// Responds to a form.
    ///
    /// The work has its own task. A browser drops its request at a second click, and that must not
    /// stop the work halfway.
    pub async fn handle(self, portal: Arc<Portal>, request: Request) -> Response {
        match tokio::spawn(self.process(portal, request)).await {
            Ok(response) => response,
            Err(_) => axum::http::StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }

    async fn process(self, portal: Arc<Portal>, request: Request) -> Response {
        let (parts, body) = request.into_parts();
        let mut context = match RequestContext::load(portal, parts).await {
            Ok(context) => context,
            Err(problem) => return problem.into_response(),
        };
        if !self.access.allows(&context) {
            return keep_until_signed_in(Arc::new(context), body).await;
        }
        let form = match Form::read(&context, body).await {
            Ok(form) => form,
            Err(refill) => return self.show_again(Arc::new(context), refill).await,
        };

        let mut refill = Refill {
            problem: preferences::apply(&mut context, &form).await.err(),
            fields: form.fields_for_refill(),
        };
        let context = Arc::new(context);
        let only_sets_preferences = preferences::are_in(&form) && context.path != preferences::PATH;
        if refill.problem.is_some() || only_sets_preferences || form.is_called_off() {
            return self.show_again(context, refill).await;
        }
        if let Some(question) = form.optional("ask")
            && let Some(page) = form.ask(question)
        {
            return respond(&context, page, Refill::default());
        }

        match self.submit_once(&context, form).await {
            Ok(reply) => respond(&context, Ok(reply), Refill::default()),
            Err(problem) => {
                refill.problem = Some(problem);
                self.show_again(context, refill).await
            }
        }
    }

    /// Runs the form's handler, unless the same form has succeeded before.
    async fn submit_once(&self, context: &Context, mut form: Form) -> PageResult {
        let Some(key) = form.idempotency_key else {
            return (self.submit)(context.clone(), form).await;
        };
        let form_log = &context.portal.form_log;
        let mut entry = form_log.lock(&context.browser_secret, key).await;
        if let Some(earlier) = entry.clone() {
            form.discard_unread().await;
            context.add_cookie_headers(earlier.cookies);
            return Ok(Reply::Redirect {
                path: earlier.path,
                notice: earlier.notice.map(|notice| notice.repeat(true)),
            });
        }

        let reply = (self.submit)(context.clone(), form).await?;
        // A form that keeps its text has sent nothing, and that text is too large to remember.
        if let Reply::Redirect { path, notice } = &reply
            && notice
                .as_ref()
                .is_none_or(|notice| notice.kept_fields.is_null())
        {
            let cookies = context.take_new_cookies();
            context.add_cookie_headers(cookies.clone());
            *entry = Some(Outcome {
                path: path.clone(),
                notice: notice.clone(),
                cookies,
            });
        }
        Ok(reply)
    }

    /// Shows the form's page with what was typed. If that page cannot be shown, the page of the
    /// problem has the text.
    async fn show_again(&self, context: Context, refill: Refill) -> Response {
        let result = match ((self.show)(context.clone()).await, &refill.problem) {
            (page @ Ok(Reply::Page { .. }), _) => page,
            (_, Some(problem)) => Err(problem.clone()),
            (other, None) => other,
        };
        respond(&context, result, refill)
    }
}

/// Responds to a form whose sign-in has ended, with a page from which it can be sent again.
async fn keep_until_signed_in(context: Context, body: Body) -> Response {
    if !context.is_from_script()
        && let Ok(fields) = Form::read_for_refill(&context, body).await
    {
        let refill = Refill {
            problem: None,
            fields,
        };
        return respond(&context, Err(sign_in_has_ended()), refill);
    }
    respond(&context, send_to_sign_in(&context), Refill::default())
}
