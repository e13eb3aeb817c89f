//! Calls that start, inspect, open and extend apps.

use turno_model::app::{AppCatalog, AppExtension, AppLink, AppLinkRequest, AppRequest, AppView};
use turno_model::ids::JobId;
use turno_model::routes;
use turno_model::view::{Changed, Receipt};

use crate::retry::RetryPolicy::{Brief, Endless};
use crate::transport::Call;
use crate::{Client, Error};

impl Client {
    /// Returns the apps that the site offers.
    pub async fn app_catalog(&self) -> Result<AppCatalog, Error> {
        self.get(routes::app_catalog()).await
    }

    /// Returns the caller's live apps, and a few that have ended lately.
    pub async fn apps(&self) -> Result<Vec<AppView>, Error> {
        self.get(routes::list_apps()).await
    }

    pub async fn app(&self, id: JobId) -> Result<AppView, Error> {
        self.get(routes::get_app(id)).await
    }

    /// Returns an app, however long the head is down. This is for waiting until the app is ready.
    pub async fn poll_app(&self, id: JobId) -> Result<AppView, Error> {
        self.call(routes::get_app(id), Endless).await
    }

    /// Submits an app's job.
    pub async fn start_app(&self, request: &AppRequest) -> Result<Receipt, Error> {
        let call = Call::new(routes::start_app())
            .json(request)
            .header("idempotency-key", turno_sys::random_hex::<16>());
        call.check_size("export fewer variables")?;
        self.fetch(call, Brief).await
    }

    /// Returns a link that opens an app in a browser once.
    pub async fn create_app_link(&self, id: JobId) -> Result<AppLink, Error> {
        let request = AppLinkRequest::default();
        self.call_with(routes::create_app_link(id), &request, Brief)
            .await
    }

    /// Gives a running app a new time limit, which counts from its start.
    pub async fn extend_app(&self, id: JobId, time_limit_s: u64) -> Result<Changed, Error> {
        let extension = AppExtension { time_limit_s };
        self.call_with(routes::extend_app(id), &extension, Brief)
            .await
    }
}
