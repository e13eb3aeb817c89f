//! Lists the publications of a period.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use jiff::Timestamp;
use turno_model::audit::{AuditEntry, AuditFilter, AuditKind};
use turno_model::committee::ReportedPublication;
use turno_model::people::Publication;
use turno_model::problem::Problem;
use turno_model::text;
use turno_store::audit;

use crate::event_loop::Handle;

/// Returns the publications on people's records that are from one of these years, in order of year
/// and title. One without a year counts if it was reported in the period.
pub(super) async fn of_period(
    handle: &Handle,
    period: &Range<Timestamp>,
    years: RangeInclusive<i16>,
) -> Result<Vec<ReportedPublication>, Problem> {
    let filter = AuditFilter {
        event: Some(AuditKind::Publication.to_string()),
        from: Some(period.start),
        to: Some(period.end),
        ..AuditFilter::default()
    };
    let mut reports_by_user: HashMap<String, Vec<String>> = HashMap::new();
    let note_report = |entry: AuditEntry| {
        let user = entry.event.user.unwrap_or_default();
        let reports = reports_by_user.entry(user).or_default();
        reports.push(entry.event.detail);
    };
    audit::for_each_entry(&handle.store, filter, note_report).await?;

    let mut list = PublicationList::default();
    for person in handle.policy().people.values() {
        let reports = reports_by_user.remove(&person.name).unwrap_or_default();
        for publication in &person.publications {
            let is_in_period = match publication.year {
                Some(year) => i16::try_from(year).is_ok_and(|year| years.contains(&year)),
                None => reports.iter().any(|detail| describes(detail, publication)),
            };
            if is_in_period {
                list.add(
                    publication,
                    person.full_name.as_ref().unwrap_or(&person.name),
                );
            }
        }
    }
    let mut publications = list.entries;
    publications.sort_by_cached_key(|entry| {
        let Publication { year, title, .. } = &entry.publication;
        (*year, text::fold_case_and_accents(title))
    });
    Ok(publications)
}

/// Returns whether the detail of an audit entry is about this publication.
fn describes(detail: &str, publication: &Publication) -> bool {
    detail
        .strip_prefix(&publication.title)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(", "))
}

/// Publications, of which each is listed once although several authors have reported it.
#[derive(Default)]
struct PublicationList {
    entries: Vec<ReportedPublication>,
    /// The position in `entries` for each title and each link.
    positions: BTreeMap<String, usize>,
}

impl PublicationList {
    fn add(&mut self, publication: &Publication, person: &str) {
        let mut keys = vec![text::fold_case_and_accents(&publication.title)];
        if let Some(link) = &publication.link {
            let without_resolver = link.rsplit("doi.org/").next().unwrap_or(link);
            keys.push(without_resolver.to_lowercase());
        }

        let known = keys.iter().find_map(|key| self.positions.get(key));
        let position = known.copied().unwrap_or(self.entries.len());
        if position == self.entries.len() {
            self.entries.push(ReportedPublication {
                publication: publication.clone(),
                reported_by: Vec::new(),
            });
        }
        for key in keys {
            self.positions.entry(key).or_insert(position);
        }

        let entry = &mut self.entries[position];
        if entry.publication.link.is_none() {
            entry.publication.link.clone_from(&publication.link);
        }
        if !entry.reported_by.iter().any(|name| name == person) {
            entry.reported_by.push(person.to_owned());
        }
    }
}
