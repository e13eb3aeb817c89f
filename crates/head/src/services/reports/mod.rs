//! What turno reports about the cluster as a whole, and to users about their own requests.
//!
//! - `committee` puts the committee's report together, with the list of `publications`.
//! - `capacity` records the cluster's size as it changes.
//! - `usage_notes` mails the monthly notes, with the advice that `oversize` works out.

mod capacity;
mod committee;
mod oversize;
mod publications;
mod usage_notes;

use std::sync::Arc;

use tokio::task::JoinSet;

use super::shared::Dependencies;
use super::shared::usage_reports::UsageReports;
use crate::event_loop::Handle;

/// The service for the committee's report and the monthly notes.
pub struct Reports {
    handle: Handle,
    usage: UsageReports,
}

impl Reports {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            usage: dependencies.reports.clone(),
        }
    }

    /// Starts recording the capacity and mailing the notes.
    pub(super) fn start(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        tasks.spawn(capacity::record_forever(self.handle.clone()));
        tasks.spawn(self.clone().mail_notes_forever());
    }
}
