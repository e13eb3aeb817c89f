//! Stores Slurm's reservations. A later run applies only what has changed in Slurm.

use std::collections::BTreeMap;

use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::limits::RESERVATIONS_MAX;
use turno_model::reservation::Reservation;
use turno_store::{Store, Table, Transaction};

use super::ledger::Ledger;
use crate::{Conversion, Result};

/// The reservations to store by name, with `None` for one to delete.
#[derive(Default)]
pub struct Changes(BTreeMap<String, Option<Reservation>>);

impl Changes {
    /// Compares Slurm's reservations with those of the previous run, and updates the ledger.
    pub async fn find(
        store: &Store,
        conversion: &mut Conversion,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let mut changes = Self::default();
        let Some(reservations) = conversion.reservations.take() else {
            return Ok(changes);
        };
        let stored = store.records::<Reservation>(Table::Reservations).await?;
        let mut stored = BTreeMap::from_iter(stored);
        let mut earlier = std::mem::take(&mut ledger.reservations);

        for reservation in reservations {
            let name = reservation.name.clone();
            let known = earlier.remove(&name);
            if known.is_none() && (stored.contains_key(&name) || stored.len() >= RESERVATIONS_MAX) {
                conversion.notes.not_carried(
                    format!("reservation {name}"),
                    "turno has its own of this name, or has too many. `sinfo -T` lists them.",
                );
                continue;
            }
            if known.as_ref() != Some(&reservation) {
                stored.insert(name.clone(), reservation.clone());
                changes.0.insert(name.clone(), Some(reservation.clone()));
            }
            ledger.reservations.insert(name, reservation);
        }
        for name in earlier.into_keys().filter(|name| stored.contains_key(name)) {
            changes.0.insert(name, None);
        }
        Ok(changes)
    }

    /// Stores the changes, and returns their audit events.
    pub async fn save(self, transaction: &mut Transaction, actor: &str) -> Result<Vec<AuditEvent>> {
        let mut events = Vec::new();
        for (name, reservation) in self.0 {
            transaction
                .save_record(Table::Reservations, &name, reservation.as_ref())
                .await?;
            let kind = match reservation {
                Some(_) => AuditKind::Reserved,
                None => AuditKind::ReservationDeleted,
            };
            events.push(AuditEvent::new(kind, actor, name));
        }
        Ok(events)
    }
}
