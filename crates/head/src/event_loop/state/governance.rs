//! The state outside the scheduler: accounts, cases, node alerts and sanctions in progress.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use turno_model::ids::{JobId, RunId};
use turno_model::people::{AccountRecord, Case, Person, StoredAccount};
use turno_model::policy::{IdleGpu, PolicyFiles};
use turno_model::scheduling::Scheduling;
use turno_policy::{PolicySnapshot, file};
use turno_store::{Store, Table};

use super::announcements::{ANNOUNCEMENTS_MEMO, AnnouncementBoard};
use super::changes::GovernanceChanges;
use super::configuration::{PARTITION_STATES_MEMO, PartitionStates};
use super::node_alerts::NodeAlerts;

/// The key in the table of policies under which the current policy is stored a second time.
pub const POLICY_IN_FORCE: &str = "in force";

/// The event loop's records about the use of the cluster. The policy and the people are in
/// [`State::policy`](super::State::policy).
pub struct GovernanceState {
    /// The scheduling settings and accounts of the configuration file.
    pub(super) configured: Scheduling,
    pub(super) partition_states: PartitionStates,
    pub(super) announcements: AnnouncementBoard,
    /// The accounts that were made by command.
    pub accounts: BTreeMap<String, AccountRecord>,
    /// All open cases, and the newest closed ones.
    pub cases: BTreeMap<u64, Case>,
    /// The id of the latest case for each user and signature.
    pub(super) latest_cases: HashMap<(String, String), u64>,
    /// When each run was warned about its idle GPU, and under which limits.
    pub(super) idle_warnings: HashMap<RunId, (Timestamp, IdleGpu)>,
    /// The open alerts, by node.
    pub node_alerts: BTreeMap<String, NodeAlerts>,
    /// The banned users who may still have jobs, each with the cause and the last job cancelled.
    pub cancelling: BTreeMap<String, (&'static str, JobId)>,
    pub changes: GovernanceChanges,
}

impl GovernanceState {
    /// Reads these records, and the policy in force with its people, from the database.
    pub async fn load(
        store: &Store,
        configured: &Scheduling,
    ) -> turno_store::Result<(Self, PolicySnapshot)> {
        let people = store.records::<Person>(Table::People).await?;
        let files = store
            .record::<PolicyFiles>(Table::Policies, POLICY_IN_FORCE)
            .await?;
        let cases: BTreeMap<_, _> = store
            .records::<Case>(Table::Cases)
            .await?
            .into_iter()
            .map(|(_, case)| (case.id, case))
            .collect();
        let policy = files.map(|files| file::parse(&files)).transpose();
        let policy =
            policy.map_err(|cause| turno_store::unreadable("policies", POLICY_IN_FORCE, cause))?;
        let partition_states = store.record(Table::Memos, PARTITION_STATES_MEMO).await?;
        let announcements = store.record(Table::Memos, ANNOUNCEMENTS_MEMO).await?;
        let mut accounts = BTreeMap::new();
        let mut classes = BTreeMap::new();
        for (name, stored) in store.records(Table::Accounts).await? {
            let StoredAccount {
                parent,
                shares,
                class,
            } = stored;
            classes.extend(class.map(|class| (name.clone(), Arc::new(class))));
            accounts.insert(name, AccountRecord { parent, shares });
        }
        let mut governance = Self {
            partition_states: partition_states.unwrap_or_default(),
            announcements: announcements.unwrap_or_default(),
            configured: configured.clone(),
            node_alerts: store
                .records(Table::NodeAlerts)
                .await?
                .into_iter()
                .collect(),
            accounts,
            latest_cases: cases
                .values()
                .map(|case| ((case.user.clone(), case.signature.clone()), case.id))
                .collect(),
            cases,
            idle_warnings: HashMap::new(),
            cancelling: BTreeMap::new(),
            changes: GovernanceChanges::default(),
        };
        governance.forget_old_cases();
        let mut snapshot = PolicySnapshot {
            // Only a new database has none, and a head that starts puts one in force before it
            // serves anyone.
            policy: Arc::new(policy.unwrap_or_default()),
            people: people
                .into_iter()
                .map(|(name, person)| (name, Arc::new(person)))
                .collect(),
            classes,
            ..PolicySnapshot::default()
        };
        snapshot.scheduling = Arc::new(governance.scheduling(&snapshot));
        Ok((governance, snapshot))
    }

    /// Returns whether the jobs of a banned user are still being cancelled.
    pub fn is_cancelling(&self) -> bool {
        !self.cancelling.is_empty()
    }
}
