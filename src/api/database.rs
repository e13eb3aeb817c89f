//! The one thing that `turno db` needs a running head for.

use axum::Json;
use axum::body::Body;
use axum::extract::State;

use super::auth::Identity;
use super::{Shared, extract};
use crate::model::database::{Restore, Restored};
use crate::model::problem::Problem;
use crate::policy::Action;

/// Restore the backup that `turno db restore` has put in the state folder, and start again
#[utoipa::path(post, path = "/api/v1/database/restore", request_body = Restore,
    responses((status = 200, description = "It is restored", body = Restored)))]
pub async fn restore(State(app): Shared, identity: Identity, body: Body) -> Result<Json<Restored>, Problem> {
    identity.authorize(Action::RestoreDatabase)?;
    app.head.clone().restore(extract::json(body).await?, identity.caller.user.name).await.map(Json)
}
