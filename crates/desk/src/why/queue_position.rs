//! Explains why a job that could run has no resources yet: what it needs, what is free, and which
//! jobs go first.

use turno_model::accounting::Explanation;
use turno_model::job::Reason;
use turno_model::next_action::NextAction;
use turno_model::request::Memory;
use turno_model::submission::JobChange;
use turno_sched::{AHEAD_MAX, BOOKINGS_MAX, BookingKind, QueuePosition};
use turno_slurm::{gres, hostlist, time, update, values};

use super::JobExplainer;
use super::pending::LISTED_MAX;
use crate::i18n::translate;

impl JobExplainer<'_> {
    fn memory(&self, mib: u64) -> String {
        translate!(self.translator, "asks-memory", memory = values::memory(mib))
    }

    /// Describes a smaller request, such as `2 GPUs and a time limit of 00:30:00`.
    fn describe_change(&self, change: &JobChange) -> String {
        let tr = self.translator;
        let mut parts = Vec::new();
        if let Some(gpus) = &change.gpus {
            parts.push(self.count("count-gpus", gpus.count));
        }
        if let Some(nodes) = change.nodes {
            parts.push(self.count("count-nodes", nodes.min));
        }
        if let Some(tasks) = change.tasks {
            parts.push(self.count("count-tasks", tasks));
        }
        if let Some(tasks) = change.tasks_per_node {
            let amount = self.count("count-tasks", tasks);
            parts.push(translate!(tr, "asks-per-node", amount));
        }
        if let Some(cpus) = change.cpus_per_task {
            let amount = self.count("count-cpus", cpus);
            parts.push(translate!(tr, "asks-per-task", amount));
        }
        if let Some(memory) = change.memory {
            parts.push(match memory {
                Memory::MibPerCpu(mib) => translate!(tr, "asks-per-cpu", amount = self.memory(mib)),
                Memory::MibPerGpu(mib) => translate!(tr, "asks-per-gpu", amount = self.memory(mib)),
                Memory::MibPerNode(mib) => self.memory(mib),
                Memory::WholeNode => translate!(tr, "asks-all-memory"),
            });
        }
        if let Some(seconds) = change.time_limit_s {
            parts.push(translate!(tr, "asks-time", limit = time::long(seconds)));
        }
        if change.exclusive.is_some() {
            parts.push(translate!(tr, "asks-shared"));
        }
        if change.required_nodes.is_some() {
            parts.push(translate!(tr, "asks-any-node"));
        }
        if let Some(names) = &change.partitions {
            parts.push(translate!(tr, "asks-partition", names = names.join(",")));
        }
        self.list(parts)
    }

    pub(super) fn explain_queue_position(
        &self,
        reason: Reason,
        queue: &QueuePosition,
        explanation: &mut Explanation,
    ) {
        let tr = self.translator;
        let lacks_nodes = reason == Reason::ReqNodeNotAvail;

        self.explain_needs(queue, explanation);
        self.explain_supply(queue, explanation);
        self.explain_unavailable_resources(queue, explanation);
        self.explain_absent_nodes(queue, explanation);
        self.explain_other_reservations(queue, explanation);
        if !lacks_nodes && let Some((other, start)) = queue.booked_for {
            explanation.add_sentence(match start {
                _ if !self.config.scheduling.backfill => translate!(tr, "wait-no-backfill", other),
                Some(start) => translate!(tr, "wait-kept-until", other, when = self.when(start)),
                None => translate!(tr, "wait-kept", other),
            });
        }
        let is_blocked_by_nodes = lacks_nodes && queue.estimate.is_none();
        if !is_blocked_by_nodes {
            self.explain_order(queue, explanation);
        }
        explanation.add_sentence(self.describe_planned_start(queue, lacks_nodes));

        for change in &queue.would_start_with {
            let command = self.update_command(&update::to_arguments(change));
            let action = super::update(change.clone());
            let change = self.describe_change(change);
            explanation.offer(translate!(tr, "next-smaller", change, command), [action]);
        }
        if queue.would_start_with.is_empty() {
            if is_blocked_by_nodes {
                let actions = [NextAction::SeeNodes, NextAction::AskStaff];
                explanation.offer(translate!(tr, "next-ask-nodes"), actions);
            } else {
                explanation.add_next_step(translate!(tr, "next-leave"));
            }
        }

        // A partial booking gives only a lower bound, which is no estimate.
        if queue.booking_kind != Some(BookingKind::Partial) {
            explanation.estimate = queue.estimate.clone();
        }
        explanation.jobs_ahead = Some(queue.ahead.total().min(AHEAD_MAX));
        explanation.would_start_with = queue.would_start_with.clone();
    }

    fn describe_planned_start(&self, queue: &QueuePosition, lacks_nodes: bool) -> String {
        let tr = self.translator;
        let planned = BOOKINGS_MAX;
        if let Some(estimate) = &queue.estimate {
            let when = self.when(estimate.start);
            let nodes = hostlist::fold(&estimate.nodes);
            match queue.booking_kind {
                Some(BookingKind::Preemption) => {
                    return translate!(tr, "plan-preempting", when, nodes);
                }
                Some(BookingKind::Whole) => return translate!(tr, "plan-whole", when, nodes),
                Some(BookingKind::Partial) => return translate!(tr, "plan-partial", when, planned),
                _ => {}
            }
        }

        if queue.booking_kind == Some(BookingKind::Endless) {
            translate!(tr, "plan-endless")
        } else if queue.only_preemptible {
            translate!(tr, "plan-preemptible")
        } else if queue.booking_kind.is_some() || lacks_nodes {
            translate!(tr, "plan-nodes-away")
        } else {
            translate!(tr, "plan-none", planned)
        }
    }

    /// Says what the job asks for, where, and for how long.
    pub(super) fn explain_needs(&self, queue: &QueuePosition, explanation: &mut Explanation) {
        let size = self.job.size();
        let request = &self.job.request;
        let tr = self.translator;

        let mut resources = Vec::new();
        if size.gpus > 0 {
            resources.push(self.count("count-gpus", size.gpus));
        }
        if let Some(mib) = request.gpu_memory_mib {
            resources.push(translate!(
                tr,
                "asks-gpu-memory",
                memory = values::memory(mib)
            ));
        }
        let others = request.gres_with_shards();
        if !others.is_empty() {
            let amount = gres::list(&others);
            resources.push(translate!(tr, "asks-per-node", amount));
        }
        resources.push(self.count("count-cpus", size.cpus));
        resources.push(match size.memory_mib {
            0 => translate!(tr, "asks-all-memory"),
            mib => self.memory(mib),
        });

        let mut needs = self.list(resources);
        if request.exclusive || size.nodes != 1 {
            let nodes = self.count("count-nodes", size.nodes);
            let message = if request.exclusive {
                "needs-own-nodes"
            } else {
                "needs-nodes"
            };
            needs = translate!(tr, message, needs, nodes);
        }
        if !request.mandatory_nodes().is_empty() {
            let nodes = hostlist::fold(request.mandatory_nodes());
            needs = translate!(tr, "needs-named", needs, nodes);
        }

        let time = match self.job.time_limit_s {
            Some(limit) => translate!(tr, "needs-time", limit = time::long(limit)),
            None => translate!(tr, "needs-no-limit"),
        };
        let names = queue.partitions.iter().map(ToString::to_string);
        let partitions = names
            .reduce(|first, last| translate!(tr, "list-or", first, last))
            .unwrap_or_default();
        let message = if self.job.array.is_some() {
            "wait-each-needs"
        } else {
            "wait-needs"
        };
        explanation.add_sentence(translate!(tr, message, needs, partitions, time));
    }

    /// Says what is free on the nodes that the job could use.
    pub(super) fn explain_supply(&self, queue: &QueuePosition, explanation: &mut Explanation) {
        let tr = self.translator;
        let supply = &queue.free;
        let nodes = supply.nodes;
        if nodes == 0 {
            return;
        }

        let mut resources = Vec::new();
        if self.job.size().gpus > 0 {
            resources.push(self.count("count-gpus", supply.gpus));
        }
        if self.job.request.shares_gpu() {
            resources.push(match supply.gpu_memory_mib_on_one {
                Some(mib) => translate!(
                    tr,
                    "supply-shards-memory",
                    count = supply.shards_on_one,
                    memory = values::memory(mib)
                ),
                None => translate!(tr, "supply-shards", count = supply.shards_on_one),
            });
        }
        if !supply.gres.is_empty() {
            resources.push(gres::list(&supply.gres));
        }
        resources.push(self.count("count-cpus", supply.cpus));
        let free = self.list(resources);
        let memory = values::memory(supply.memory_mib_on_one);
        if nodes == 1 {
            explanation.add_sentence(translate!(tr, "supply-one", free, memory));
            return;
        }

        let cpus = self.count("count-cpus", supply.cpus_on_one);
        let message = match supply.idle_nodes {
            0 => "supply-none-idle",
            _ => "supply-idle",
        };
        let idle = translate!(tr, message, count = supply.idle_nodes);
        explanation.add_sentence(translate!(
            tr,
            "supply-many",
            nodes,
            free,
            cpus,
            memory,
            idle
        ));
    }

    /// Lists faulty GPUs, nodes that fail for this user, and a lack of scratch space.
    fn explain_unavailable_resources(&self, queue: &QueuePosition, explanation: &mut Explanation) {
        let tr = self.translator;
        for (node, position, cause) in queue.gpus_out.iter().take(LISTED_MAX) {
            explanation.add_sentence(translate!(tr, "away-gpu", position, node, cause));
        }
        for (node, cause) in queue.user_faults.iter().take(LISTED_MAX) {
            explanation.add_sentence(translate!(tr, "away-for-user", node, cause));
        }

        let free_mib = queue.free.scratch_mib_on_one;
        if let Some(asked_mib) = self.job.request.scratch_mib
            && queue.free.nodes > 0
            && asked_mib > free_mib
        {
            let asked = values::memory(asked_mib);
            let free = values::memory(free_mib);
            explanation.add_sentence(translate!(tr, "away-scratch", asked, free));
        }
    }

    /// Lists the nodes that are down or drained, grouped by the reason.
    fn explain_absent_nodes(&self, queue: &QueuePosition, explanation: &mut Explanation) {
        let tr = self.translator;
        let mut absent = queue.out_of_service.clone();
        absent.sort_by_cached_key(|(_, drain)| drain.as_ref().map(|drain| drain.reason.clone()));
        let groups = absent.chunk_by(|(_, a), (_, b)| {
            a.as_ref().map(|a| &a.reason) == b.as_ref().map(|b| &b.reason)
        });

        for group in groups.take(LISTED_MAX) {
            let names = hostlist::fold(group.iter().map(|(name, _)| name));
            let count = group.len();
            if let (_, Some(drain)) = &group[0] {
                let since = self.date(drain.at);
                let mut reason = drain.reason.trim_end_matches('.').to_owned();
                if drain.is_automatic {
                    reason = tr.cause(&reason);
                }
                explanation.add_sentence(translate!(
                    tr,
                    "away-drained",
                    names,
                    count,
                    since,
                    reason
                ));
            } else {
                explanation.add_sentence(translate!(tr, "away-down", names, count));
            }
        }
    }

    /// Lists the reservations that keep the job off some of its nodes.
    fn explain_other_reservations(&self, queue: &QueuePosition, explanation: &mut Explanation) {
        let tr = self.translator;
        for reservation in queue.reservations.iter().take(LISTED_MAX) {
            let name = &reservation.name;
            let mut nodes = hostlist::fold(&reservation.nodes);
            if reservation.maintenance {
                nodes = translate!(tr, "away-maintenance", nodes);
            }
            let until = match reservation.end {
                Some(end) => self.date(end),
                None => translate!(tr, "away-for-now"),
            };

            if reservation.start > self.clock.now {
                let when = self.when(reservation.start);
                explanation.add_sentence(translate!(tr, "away-soon", name, nodes, when, until));
            } else {
                explanation.add_sentence(translate!(tr, "away-reserved", name, nodes, until));
            }
        }
    }

    /// Says how many jobs are ahead of this one, and why.
    fn explain_order(&self, queue: &QueuePosition, explanation: &mut Explanation) {
        let ahead = &queue.ahead;
        let user = &self.job.user;
        let tr = self.translator;
        let kinds = [
            (ahead.fairshare, "ahead-fairshare"),
            (ahead.own, "ahead-own"),
            (ahead.age, "ahead-age"),
            (ahead.overdue, "ahead-overdue"),
            (ahead.partition, "ahead-partition"),
            (ahead.qos, "ahead-qos"),
            (ahead.size, "ahead-size"),
            (ahead.nice, "ahead-nice"),
        ];
        let mut groups = Vec::new();
        for (count, message) in kinds {
            if count > 0 {
                let jobs = self.count("count-jobs", count);
                groups.push(translate!(tr, message, jobs, user));
            }
        }

        let order = match (ahead.total(), groups.len()) {
            (0, _) if queue.overdue => "order-overdue",
            (0, _) => "order-first",
            (AHEAD_MAX.., _) => "order-at-least",
            (_, 1) => "order-alike",
            _ => "order-mixed",
        };
        let groups = self.list(groups);
        explanation.add_sentence(translate!(tr, order, count = ahead.total(), groups));

        if ahead.fairshare > 0
            && let Some((share, users_before, all)) = &queue.share
        {
            let percent = format!("{:.0}", 100.0 * share.cluster_fraction);
            let rank = users_before + 1;
            let span = self.span(self.config.scheduling.half_life_s);
            explanation.add_sentence(translate!(
                tr,
                "order-share",
                user,
                percent,
                rank,
                all,
                span
            ));
        }
    }
}
