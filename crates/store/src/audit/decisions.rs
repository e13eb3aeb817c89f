//! Finds the staff's decisions in the audit log. It uses the index of events, so the number of
//! admitted jobs does not slow it down.

use jiff::Timestamp;
use turno_model::audit::{AuditFilter, AuditKind};
use turno_model::committee::Decisions;
use turno_model::paging::Paging;

use crate::{Result, Store};

const ENTRIES_MAX: usize = 200;
/// The decisions that are listed one by one.
const LISTED: &[AuditKind] = &[
    AuditKind::PolicyChanged,
    AuditKind::ConfigurationChanged,
    AuditKind::Warning,
    AuditKind::Suspension,
    AuditKind::Revocation,
    AuditKind::Reinstatement,
    AuditKind::ExceptionGranted,
    AuditKind::ExceptionEnded,
    AuditKind::CaseClosed,
    AuditKind::ClassEnded,
    AuditKind::Restored,
];
/// The routine decisions, which are only counted.
const COUNTED: &[AuditKind] = &[
    AuditKind::UserAdded,
    AuditKind::AccessApproved,
    AuditKind::AccessDeclined,
    AuditKind::CaseOpened,
];

/// Counts the decisions of a period, and lists the first ones.
pub async fn decisions(store: &Store, from: Timestamp, to: Timestamp) -> Result<Decisions> {
    let mut decisions = Decisions::default();
    let mut listed_count = 0;
    for kind in LISTED.iter().chain(COUNTED) {
        let filter = AuditFilter {
            event: Some(kind.to_string()),
            from: Some(from),
            to: Some(to),
            ..AuditFilter::default()
        };
        let count = store.count_audit_entries(&filter).await?;
        if count == 0 {
            continue;
        }
        decisions.counts.insert(kind.to_string(), count);
        if LISTED.contains(kind) {
            let page = store.audit(&filter, Paging::oldest(0, ENTRIES_MAX)).await?;
            decisions.entries.extend(page.entries);
            listed_count += count;
        }
    }
    decisions.entries.sort_by_key(|entry| entry.number);
    decisions.entries.truncate(ENTRIES_MAX);
    decisions.left_out = listed_count.saturating_sub(decisions.entries.len() as u64);

    let everything = AuditFilter::default();
    let start = store.audit(&everything, Paging::oldest(0, 1)).await?;
    if let Some(oldest) = start.entries.first()
        && oldest.number > 1
        && oldest.at > from
    {
        decisions.pruned_until = Some(oldest.at);
    }
    Ok(decisions)
}
