//! The audit log: an append-only table in which each entry's hash covers the previous entry's.
//!
//! This module verifies and summarises the log as a whole. `entries` appends and searches, `chain`
//! checks the hashes and prunes, and `decisions` finds what the committee's report shows.

mod chain;
mod decisions;
pub(crate) mod entries;

use std::collections::BTreeSet;

use jiff::Timestamp;
use turno_model::audit::{
    AuditEntry, AuditFilter, AuditKind, AuditReport, AuditStatus, Checkpoint, LastCheck,
    Verification,
};
use turno_model::database::Retention;
use turno_model::limits::PAGE_ENTRIES_MAX;
use turno_model::paging::{PageOrder, Paging};

use self::chain::Chain;
pub use self::chain::{PruneError, prune};
pub use self::decisions::decisions;
use crate::{Store, Table};

const LAST_CHECK_RECORD: &str = "audit check";
const FAULTS_MAX: usize = 100;
const NOTABLE_MAX: usize = 1000;
/// The events that a report lists one by one.
const NOTABLE_EVENTS: [AuditKind; 11] = [
    AuditKind::PolicyChanged,
    AuditKind::Warning,
    AuditKind::Suspension,
    AuditKind::Revocation,
    AuditKind::Reinstatement,
    AuditKind::ExceptionGranted,
    AuditKind::ExceptionEnded,
    AuditKind::CaseClosed,
    AuditKind::Publication,
    AuditKind::PublicationRemoved,
    AuditKind::Restored,
];

/// Visits every matching entry, page by page, so that a long log holds no connection for long.
pub async fn for_each_entry(
    store: &Store,
    filter: AuditFilter,
    mut visit: impl FnMut(AuditEntry),
) -> crate::Result<()> {
    let mut paging = Paging {
        order: PageOrder::Oldest,
        after: None,
        limit: PAGE_ENTRIES_MAX,
    };
    loop {
        let page = store.audit(&filter, paging).await?;
        for entry in page.entries {
            visit(entry);
        }
        let Some(next) = page.next else { return Ok(()) };
        paging.after = Some(next);
    }
}

/// Checks the whole chain, and compares it with a checkpoint that was kept elsewhere.
///
/// Without a checkpoint, a log that was truncated or rewritten looks intact.
pub async fn verify(
    store: &Store,
    kept: Option<Checkpoint>,
    retention: &Retention,
) -> crate::Result<Verification> {
    let _no_pruning = chain::PRUNING_LOCK.read().await;
    let mut chain = Chain::start(store, retention, Timestamp::now()).await?;
    let mut result = Verification {
        pruned: chain.pruned,
        ..Verification::default()
    };

    let mut at_checkpoint = None;
    let check = |entry: AuditEntry| {
        if let Some(fault) = chain.follow(&entry)
            && result.faults.len() < FAULTS_MAX
        {
            result.faults.push(fault);
        }
        result.entries += 1;
        if kept.as_ref().is_some_and(|kept| kept.0 == entry.number) {
            at_checkpoint = Some(chain.last.clone());
        }
    };
    for_each_entry(store, AuditFilter::default(), check).await?;

    if let Some(kept) = kept {
        if at_checkpoint.as_ref() != Some(&kept) {
            result.faults.push(checkpoint_fault(kept.0, &chain));
        }
    } else if result.entries == 0 {
        // A head records its policy before anything else, so a log is never empty.
        result
            .faults
            .push("the log is empty: every entry was removed".to_owned());
    }

    if chain.last.to_string().parse::<Checkpoint>().is_ok() {
        result.checkpoint = Some(chain.last);
    }
    Ok(result)
}

/// Explains why the fully walked chain lacks the checkpoint with this entry number.
fn checkpoint_fault(number: i64, chain: &Chain) -> String {
    let last = chain.last.0;
    if number <= chain.pruned {
        format!("the checkpoint's entry {number} was pruned, so it proves nothing; use a later one")
    } else if number > last {
        format!("the log ends at entry {last}, before the checkpoint's {number}: its tail was cut")
    } else {
        format!(
            "entry {number} is not the checkpoint's: \
             the chain was rebuilt, or its tail cut and written anew"
        )
    }
}

/// Stores the result of a verification for [`status`]. A failure is only logged, so that a database
/// which takes no writes can still be verified.
pub async fn remember(store: &Store, verification: &Verification, at: Timestamp) {
    let check = LastCheck {
        at,
        intact: verification.faults.is_empty(),
        entries: verification.entries,
        fault: verification.faults.first().cloned(),
    };
    let save = async {
        let mut transaction = store.begin().await?;
        transaction
            .save_record(Table::Memos, LAST_CHECK_RECORD, Some(&check))
            .await?;
        transaction.commit().await
    };
    if let Err(error) = save.await {
        tracing::warn!("cannot store the result of verifying the audit log: {error}");
    }
}

/// Returns the log's length and the result of its last verification.
pub async fn status(store: &Store) -> crate::Result<AuditStatus> {
    Ok(AuditStatus {
        entries: store.audit_length().await?,
        checked: store.record(Table::Memos, LAST_CHECK_RECORD).await?,
    })
}

/// Returns the parts of a period's audit report that come from the log alone.
pub async fn summarize(
    store: &Store,
    period: AuditFilter,
    retention: &Retention,
) -> crate::Result<AuditReport> {
    let mut report = AuditReport {
        chain: verify(store, None, retention).await?,
        ..AuditReport::default()
    };

    // An intact chain is not stored, since that would hide a fault that only a checkpoint shows.
    if !report.chain.faults.is_empty() {
        remember(store, &report.chain, Timestamp::now()).await;
    }

    let mut users = BTreeSet::new();
    let add = |entry: AuditEntry| {
        let kind = &entry.event.kind;
        *report.events.entry(kind.to_string()).or_default() += 1;
        if let Some(rule) = &entry.event.rule {
            let counts = report.rules.entry(rule.clone()).or_default();
            *counts.entry(kind.to_string()).or_default() += 1;
        }
        if *kind == AuditKind::Admitted
            && let Some(user) = &entry.event.user
        {
            users.insert(user.clone());
        }
        if !NOTABLE_EVENTS.contains(kind) {
            return;
        }
        if report.notable.len() < NOTABLE_MAX {
            report.notable.push(entry);
        } else {
            report.notable_left_out += 1;
        }
    };
    for_each_entry(store, period, add).await?;
    report.active_users = users.len();
    Ok(report)
}
