//! The steps around every handler: load the context, check access, and respond.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{self, MethodRouter};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use turno_model::problem::{Problem, ProblemKind};

use super::Portal;
use super::context::{Context, RequestContext};
use super::cookies::Cookie;
use super::form::Form;
use super::post::PageWithForms;
use super::reply::{PageResult, Refill, redirect, respond};

/// How long a browser remembers the page to return to after signing in.
const RETURN_TO_LIFETIME_S: u64 = 3600;

/// Who may request a page. The API decides what the page then shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Public,
    /// Anyone who has signed in, including a newcomer who has no account.
    Session,
    /// Anyone who has signed in and has an account.
    User,
}

impl Access {
    pub fn allows(self, context: &RequestContext) -> bool {
        match self {
            Self::Public => true,
            Self::Session => context.session.is_some(),
            Self::User => context.user.is_some(),
        }
    }
}

type Route = MethodRouter<Arc<Portal>>;

// Handlers are boxed, so that the code around them is compiled once and not for each page.
pub type PageHandler = Arc<dyn Fn(Context) -> BoxFuture<'static, PageResult> + Send + Sync>;
pub type FormHandler = Arc<dyn Fn(Context, Form) -> BoxFuture<'static, PageResult> + Send + Sync>;

/// The future that a handler returns.
pub trait HandlerFuture: Future<Output = PageResult> + Send + 'static {}
impl<F: Future<Output = PageResult> + Send + 'static> HandlerFuture for F {}

/// Returns the route of a page that has no form.
pub fn get<P: HandlerFuture>(access: Access, show: fn(Context) -> P) -> Route {
    route(access, Arc::new(move |context| show(context).boxed()), None)
}

/// Returns the route of a page whose forms are posted to the page's own path.
///
/// If a form is refused, the page is shown again with what was typed.
pub fn get_post<P: HandlerFuture, F: HandlerFuture>(
    access: Access,
    show: fn(Context) -> P,
    submit: fn(Context, Form) -> F,
) -> Route {
    let show: PageHandler = Arc::new(move |context| show(context).boxed());
    let submit: FormHandler = Arc::new(move |context, form| submit(context, form).boxed());
    route(access, show, Some(submit))
}

/// Returns the route of a form that has no page of its own.
pub fn post<F: HandlerFuture>(access: Access, submit: fn(Context, Form) -> F) -> Route {
    get_post(access, |_| ready(redirect("/")), submit)
}

/// Responds with the page that says that a path does not exist.
pub async fn not_found(portal: Arc<Portal>, request: Request) -> Response {
    let show: PageHandler = Arc::new(|_| {
        let problem = ProblemKind::NotFound.with_detail("there is no page at this address");
        ready(Err(problem)).boxed()
    });
    handle_get(portal, request, Access::Public, show).await
}

fn route(access: Access, show: PageHandler, submit: Option<FormHandler>) -> Route {
    let show_again = show.clone();
    let route =
        routing::get(move |State(portal), request| handle_get(portal, request, access, show));
    let Some(submit) = submit else {
        return route;
    };
    let page = PageWithForms {
        access,
        show: show_again,
        submit,
    };
    route.post(move |State(portal), request| page.handle(portal, request))
}

async fn handle_get(
    portal: Arc<Portal>,
    request: Request,
    access: Access,
    show: PageHandler,
) -> Response {
    let (parts, _) = request.into_parts();
    let context = match RequestContext::load(portal, parts).await {
        Ok(context) => Arc::new(context),
        Err(problem) => return problem.into_response(),
    };
    let result = if access.allows(&context) {
        show(context.clone()).await
    } else {
        send_to_sign_in(&context)
    };
    respond(&context, result, Refill::default())
}

/// Returns the reply for someone who must first sign in, or first get an account.
pub fn send_to_sign_in(context: &Context) -> PageResult {
    if context.is_from_script() {
        return Err(sign_in_has_ended());
    }
    if context.session.is_some() {
        return redirect("/access");
    }
    context.set_cookie(
        Cookie::ReturnTo,
        &context.path_and_query(),
        RETURN_TO_LIFETIME_S,
    );
    redirect("/sign-in")
}

pub fn sign_in_has_ended() -> Problem {
    ProblemKind::Unauthenticated.with_detail(
        "your sign-in has ended; sign in again in another tab, and then go on in this one, which \
         keeps what you have typed",
    )
}
