//! The portal: the pages that the head renders for browsers.
//!
//! Apart from signing in, the portal is a client of the API inside the same process. It can
//! therefore do nothing that the API would refuse.
//!
//! | module | owns |
//! | --- | --- |
//! | `router` | the table of the portal's paths |
//! | `pages/` | the handlers of the pages and of their forms, by subject |
//! | `auth/` | signing in and out, by link or through OpenID Connect |
//! | `handler` | the steps around every page: context, access check, response |
//! | `post` | the steps around every form, which keep it from being lost or done twice |
//! | `form_log` | what recent forms have done |
//! | `preferences` | the language and the theme |
//! | `context` | what a handler knows about its request |
//! | `form/` | reading a submitted form |
//! | `reply` | what a handler returns, and the response that is made of it |
//! | `notice` | the message that is shown after a form has succeeded |
//! | `api_client` | calls to the API as the signed-in user |
//! | `backend` | everything that the portal takes from the head without the API |
//! | `cookies` | the names and attributes of the cookies |
//! | `render/` | the template engine, with the files in `templates/` and `assets/` |

mod api_client;
mod auth;
mod backend;
mod context;
mod cookies;
mod form;
mod form_log;
mod handler;
mod notice;
mod pages;
mod post;
mod preferences;
mod render;
mod reply;
mod router;

use std::sync::Arc;

use axum::Router;
use turno_sys::rate_limit::RateLimiter;
use turno_sys::user_semaphore::PerUserSemaphore;

use self::backend::Backend;
use self::cookies::CookieSettings;
use self::form_log::FormLog;
use self::notice::NoticeStore;
use self::render::Renderer;
use crate::Head;

/// The state that all requests to the portal share.
struct Portal {
    backend: Backend,
    api: Router,
    /// The prefix of all the portal's paths, such as `/turno`. It may be empty.
    base_path: String,
    cookies: CookieSettings,
    renderer: Renderer,
    notices: NoticeStore,
    form_log: FormLog,
    sign_in_attempts: RateLimiter,
    /// Limits how many forms with files a user sends at once, because each is held in memory.
    upload_slots: PerUserSemaphore,
}

/// Returns a router that serves the portal, and passes all other requests to `api`.
pub fn router(head: Arc<Head>, api: Router) -> anyhow::Result<Router> {
    let backend = Backend::new(head);
    let url = url::Url::parse(backend.portal_url()?)?;
    let portal = Portal {
        base_path: url.path().trim_end_matches('/').to_owned(),
        cookies: CookieSettings::new(&url),
        renderer: Renderer::new(&backend)?,
        form_log: FormLog::default(),
        notices: NoticeStore::default(),
        sign_in_attempts: RateLimiter::for_anonymous_clients(),
        upload_slots: PerUserSemaphore::new(2),
        backend,
        api,
    };
    Ok(router::build(Arc::new(portal)))
}
