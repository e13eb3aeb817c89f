//! Makes, replaces and deletes reservations.

use std::collections::HashSet;

use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::config::StrandedJob;
use turno_model::limits::{FILTER_ITEMS_MAX, GROUPS_MAX};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::reservation::Reservation;
use turno_model::text;
use turno_model::text::count;
use turno_model::view::Changed;
use turno_policy::{Action, Caller, authorize};
use turno_slurm::hostlist;
use turno_sys::accounts;

use super::Nodes;
use crate::problems::{refuse, refused};
use crate::services::input::Input;

fn no_such_reservation(name: &str) -> Problem {
    ProblemKind::NotFound.with_detail(format!(
        "there is no reservation {:?}; `sinfo -T` lists them",
        text::shorten(name, 80)
    ))
}

fn stranded_warning(stranded: &[StrandedJob]) -> Option<String> {
    if stranded.is_empty() {
        return None;
    }
    let jobs: Vec<_> = stranded.iter().map(|it| &it.job).collect();
    Some(format!(
        "these waiting jobs can no longer start, and their owners are told: {}",
        text::truncated_list(&jobs)
    ))
}

/// Checks the CPUs, GPUs and memory of a reservation that has only a part of each node.
fn check_part(reservation: &Reservation) -> Result<(), Problem> {
    let memory_mib = reservation.memory_mib_per_node;
    let is_empty = reservation.cpus_per_node == Some(0)
        || memory_mib == Some(0)
        || (reservation.gpus_per_node == Some(0) && reservation.cpus_per_node.is_none());
    if is_empty || (memory_mib.is_some() && !reservation.is_partial()) {
        return refuse("to reserve a part of a node, give its CPUs or GPUs, and more than 0");
    }
    if reservation.is_partial() && reservation.maintenance {
        return refuse("maintenance takes whole nodes; leave out the CPUs and GPUs");
    }
    Ok(())
}

impl Nodes {
    /// Makes a new reservation.
    pub async fn reserve(
        &self,
        caller: &Caller,
        reservation: impl Input<Reservation>,
    ) -> Result<Changed, Problem> {
        authorize(caller, Action::ManageNodes)?;
        self.save_reservation(caller.user.name.clone(), reservation.await?, false)
            .await
    }

    /// Replaces the reservation of this name.
    pub async fn replace_reservation(
        &self,
        caller: &Caller,
        name: &str,
        reservation: impl Input<Reservation>,
    ) -> Result<Changed, Problem> {
        authorize(caller, Action::ManageNodes)?;
        let reservation = reservation.await?;
        if reservation.name != name {
            return refuse("a reservation keeps its name; delete it and make another");
        }

        self.save_reservation(caller.user.name.clone(), reservation, true)
            .await
    }

    /// Deletes a reservation. Its running jobs go on.
    pub async fn delete_reservation(
        &self,
        caller: &Caller,
        name: String,
    ) -> Result<Changed, Problem> {
        authorize(caller, Action::ManageNodes)?;
        let by = caller.user.name.clone();
        self.handle
            .ask(move |state, now| {
                let old = state.cluster.reservation(&name).cloned();
                if !state.cluster.delete_reservation(&name, now) {
                    return Err(no_such_reservation(&name));
                }
                state.record(AuditEvent::new(AuditKind::ReservationDeleted, &by, &name));
                state.announce_maintenance(old.as_ref(), None, now);
                // The event loop tells their owners, as it does when a reservation ends.
                let stranded = state.cluster.stranded_by_removed_reservations();
                Ok(Changed {
                    count: 1,
                    warnings: stranded_warning(&stranded).into_iter().collect(),
                })
            })
            .await?
    }

    /// Stores a reservation. With `replace` one of this name must exist, and otherwise none may.
    async fn save_reservation(
        &self,
        by: String,
        mut reservation: Reservation,
        replace: bool,
    ) -> Result<Changed, Problem> {
        reservation.nodes = hostlist::in_order(reservation.nodes);
        self.check_reservation(&reservation)?;
        let unknown_users = reservation
            .users
            .iter()
            .filter(|user| accounts::by_name(user).is_none());
        let mut warnings: Vec<_> = tokio::task::block_in_place(|| {
            unknown_users
                .map(|user| format!("the head knows no user {user}"))
                .take(10)
                .collect()
        });
        let memberships = self.groups.look_up_existing(&reservation.groups)?;
        let saved = self.handle.ask(move |state, now| {
            match (state.cluster.reservation(&reservation.name), replace) {
                (Some(Reservation { name, .. }), false) => Err(ProblemKind::Conflict.with_detail(
                    format!("there is a reservation {name} already; update or delete it"),
                )),
                (None, true) => Err(no_such_reservation(&reservation.name)),
                (old, _) => {
                    let old = old.cloned();
                    let name = reservation.name.clone();
                    let event =
                        AuditEvent::new(AuditKind::Reserved, &by, serde_json::json!(reservation));
                    let earlier = state.cluster.stranded_jobs(now);
                    let overlapping = state.cluster.reserve(reservation, now).map_err(refused)?;
                    state.record(event);
                    state.save_memberships(&memberships);
                    let new = state.cluster.reservation(&name).cloned();
                    state.announce_maintenance(old.as_ref(), new.as_ref(), now);
                    let earlier: HashSet<_> = earlier.into_iter().map(|it| it.job).collect();
                    let mut stranded = state.cluster.stranded_jobs(now);
                    stranded.retain(|it| !earlier.contains(&it.job));
                    state.tell_owners_of(&stranded);
                    Ok((overlapping, stranded))
                }
            }
        });
        let (overlapping, stranded) = saved.await??;
        warnings.extend(stranded_warning(&stranded));
        self.groups.track_named_groups().await?;
        if !overlapping.is_empty() {
            let some: Vec<_> = overlapping
                .iter()
                .take(20)
                .map(ToString::to_string)
                .collect();
            let jobs = count(overlapping.len() as u64, "running job");
            warnings.push(format!(
                "{jobs} may still be on these nodes then ({}); they are left to run",
                some.join(",")
            ));
        }
        Ok(Changed { count: 1, warnings })
    }

    fn check_reservation(&self, reservation: &Reservation) -> Result<(), Problem> {
        let Reservation {
            name,
            start,
            end,
            nodes,
            users,
            accounts,
            maintenance,
            repeat_days,
            groups,
            ..
        } = reservation;
        if !text::is_plain_name(name) || name.len() > 64 {
            return refuse("name the reservation with up to 64 letters, digits, -, _ and .");
        }

        if nodes.is_empty() && !reservation.all_nodes {
            return refuse("name the nodes to reserve, or ALL");
        }
        if let Some(partition) = &reservation.partition
            && !(reservation.all_nodes && self.handle.config().partition(partition).is_some())
        {
            return refuse("a reservation's partition must exist, and needs all_nodes");
        }
        check_part(reservation)?;
        if users.is_empty() && accounts.is_empty() && groups.is_empty() && !maintenance {
            return refuse(
                "say whom it is for with Users=, Accounts= or Groups=, or give Flags=MAINT",
            );
        }

        let is_malformed = |user: &String| {
            user.len() > 256 || user.starts_with('-') || text::printable(user) != *user
        };
        if users.len() + accounts.len() > FILTER_ITEMS_MAX
            || groups.len() > GROUPS_MAX
            || users.iter().any(is_malformed)
        {
            return refuse(format!(
                "list up to {FILTER_ITEMS_MAX} users and accounts, each by its plain name"
            ));
        }

        if let Some(account) = accounts
            .iter()
            .find(|name| self.handle.policy().scheduling.account(name).is_none())
        {
            let account = text::shorten(account, 80);
            return refuse(format!(
                "no account is named {account:?}, so it has no members; list users"
            ));
        }

        if end.is_some_and(|end| end <= *start || end <= self.handle.clock().now) {
            return refuse("the reservation must end after its start, and in the future");
        }
        let fits_period = |days: u8| {
            end.is_some_and(|end| end.duration_since(*start).as_hours() < 24 * i64::from(days))
        };
        if !repeat_days.is_none_or(fits_period) {
            return refuse("a reservation that repeats must end before it comes again");
        }
        Ok(())
    }
}
