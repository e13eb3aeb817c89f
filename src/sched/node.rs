//! One node's books: what it has, and what jobs hold of it.

use std::collections::BTreeSet;

use crate::model::config::NodeConfig;
use crate::model::ids::{JobId, Uid};
use crate::model::link::Incarnation;
use crate::model::request::{Request, Share};

pub struct Node {
    pub config: NodeConfig,
    pub up: bool,
    pub only_user: Option<Uid>,
    /// As of the last time its worker joined.
    pub incarnation: Option<Incarnation>,
    pub jobs: BTreeSet<JobId>,
    /// These pass what the node has only if its configuration shrank under running jobs.
    pub cpus_held: u32,
    pub memory_mib_held: u64,
    pub gpus_held: BTreeSet<u32>,
}

impl Node {
    pub fn new(config: NodeConfig) -> Self {
        Self {
            config,
            up: false,
            only_user: None,
            incarnation: None,
            jobs: BTreeSet::new(),
            cpus_held: 0,
            memory_mib_held: 0,
            gpus_held: BTreeSet::new(),
        }
    }

    pub fn serves(&self, user: Uid) -> bool {
        self.only_user.is_none_or(|only| only == user)
    }

    /// Whether the request allows this node by name.
    pub fn is_wanted_by(&self, request: &Request) -> bool {
        let name = &self.config.name;
        let listed = request.required_nodes.len();
        let only_listed = listed > 0 && listed >= request.nodes_max() as usize;
        !request.excluded_nodes.contains(name) && (!only_listed || request.required_nodes.contains(name))
    }

    pub fn has_features_for(&self, request: &Request) -> bool {
        request.constraint.as_ref().is_none_or(|constraint| constraint.allows(&self.config.features))
    }

    pub fn suits(&self, request: &Request, user: Uid) -> bool {
        self.serves(user) && self.is_wanted_by(request) && self.has_features_for(request)
    }

    /// The positions of the GPUs of the model that the request asks for.
    pub fn gpus_for<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = u32> + 'a {
        let wanted = request.gpus.as_ref().and_then(|gpus| gpus.model.as_ref());
        let fitting = move |model: &String| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(model));
        self.config.gpus.iter().zip(0..).filter(move |(model, _)| fitting(model)).map(|(_, position)| position)
    }

    pub fn hold(&mut self, job: JobId, share: &Share) {
        self.jobs.insert(job);
        self.cpus_held += share.cpus;
        self.memory_mib_held += share.memory_mib;
        self.gpus_held.extend(&share.gpus);
    }

    pub fn release(&mut self, job: JobId, share: &Share) {
        self.jobs.remove(&job);
        self.cpus_held -= share.cpus;
        self.memory_mib_held -= share.memory_mib;
        self.gpus_held.retain(|position| !share.gpus.contains(position));
    }
}
