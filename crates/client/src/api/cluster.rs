//! Calls about nodes, pilots, reservations, accounting and the head's health.

use turno_model::accounting::{ReportRow, ShareView};
use turno_model::announcement::{Announced, Announcements, NewAnnouncement};
use turno_model::config::{PartitionChange, ReconfigureRequest, Reconfigured};
use turno_model::database::{RestoreRequest, RestoreResult};
use turno_model::doctor::DoctorReport;
use turno_model::joined_node::{Invitation, InvitationRequest, JoinedNodeView};
use turno_model::pilot::PilotView;
use turno_model::reservation::Reservation;
use turno_model::routes;
use turno_model::submission::NodeChange;
use turno_model::view::{Changed, ClusterView};

use crate::address::Address;
use crate::retry::RetryPolicy::{Brief, Never, Unsent};
use crate::transport::Call;
use crate::{Client, Error};

impl Client {
    /// Returns the cluster's nodes and partitions. A node's client may call this too.
    pub async fn cluster(&self) -> Result<ClusterView, Error> {
        let request = match *self.heads.first() {
            Address::Node(..) => routes::link_cluster(),
            _ => routes::get_cluster(),
        };
        self.fetch(Call::new(request).quick(), Brief).await
    }

    /// Returns the cluster if the head answers at once, and does not wait for one that is down.
    pub async fn ping(&self) -> Result<ClusterView, Error> {
        self.fetch(Call::new(routes::get_cluster()).quick(), Never)
            .await
    }

    /// Drains, resumes or otherwise changes the state of nodes.
    pub async fn change_nodes(&self, change: &NodeChange) -> Result<Changed, Error> {
        self.call_with(routes::change_nodes(), change, Brief).await
    }

    /// Opens, closes or drains a partition.
    pub async fn change_partition(
        &self,
        name: &str,
        change: &PartitionChange,
    ) -> Result<Changed, Error> {
        self.call_with(routes::change_partition(name), change, Brief)
            .await
    }

    /// Has the head read its configuration file and its policy again.
    pub async fn reconfigure(&self, request: &ReconfigureRequest) -> Result<Reconfigured, Error> {
        self.post(routes::reconfigure(), request).await
    }

    /// Returns what is announced to the caller.
    pub async fn announcements(&self) -> Result<Announcements, Error> {
        self.get(routes::list_announcements()).await
    }

    pub async fn announce(&self, announcement: &NewAnnouncement) -> Result<Announced, Error> {
        self.post(routes::announce(), announcement).await
    }

    pub async fn end_announcement(&self, id: u64) -> Result<(), Error> {
        self.execute(routes::end_announcement(id), Unsent).await
    }

    /// Creates a join token for a node.
    pub async fn invite(&self, request: &InvitationRequest) -> Result<Invitation, Error> {
        self.call_with(routes::invite_node(), request, Brief).await
    }

    /// Returns the nodes that have joined with a token.
    pub async fn joined_nodes(&self) -> Result<Vec<JoinedNodeView>, Error> {
        self.get(routes::list_joined_nodes()).await
    }

    /// Revokes the credential of a joined node.
    pub async fn revoke_joined_node(&self, name: &str) -> Result<(), Error> {
        self.execute(routes::revoke_joined_node(name), Unsent).await
    }

    pub async fn pilots(&self) -> Result<Vec<PilotView>, Error> {
        self.get(routes::list_pilots()).await
    }

    /// Creates a reservation, or with `replace` replaces the one that has the same name.
    pub async fn reserve(
        &self,
        reservation: &Reservation,
        replace: bool,
    ) -> Result<Changed, Error> {
        let request = if replace {
            routes::replace_reservation(&reservation.name)
        } else {
            routes::create_reservation()
        };
        self.call_with(request, reservation, Unsent).await
    }

    pub async fn delete_reservation(&self, name: &str) -> Result<Changed, Error> {
        self.call(routes::delete_reservation(name), Unsent).await
    }

    /// Returns the fair-share usage and factors of accounts and users.
    pub async fn shares(&self) -> Result<Vec<ShareView>, Error> {
        self.get(routes::list_shares()).await
    }

    /// Returns sums of resource usage, grouped and filtered by the query parameters.
    pub async fn report(&self, query: &[(&str, String)]) -> Result<Vec<ReportRow>, Error> {
        self.get(routes::usage_report().query_pairs(query)).await
    }

    /// Returns the sum of all jobs' resource usage in the period that the query parameters give.
    pub async fn cluster_usage(&self, period: &[(&str, String)]) -> Result<ReportRow, Error> {
        self.get(routes::cluster_usage().query_pairs(period)).await
    }

    /// Runs the head's checks for `turno doctor`.
    pub async fn doctor(&self) -> Result<DoctorReport, Error> {
        self.get(routes::doctor()).await
    }

    pub async fn restore_database(&self, request: &RestoreRequest) -> Result<RestoreResult, Error> {
        self.post(routes::restore_database(), request).await
    }
}
