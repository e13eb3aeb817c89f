//! The node's runs, from the head's order to its confirmation of their result.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::messages::{Assignment, Finished, ToSupervisor, Visit};
use super::pool::Pool;
use super::spool::{Spool, SupervisorId};
use super::wasi::cache::{Cache, Compiled};
use super::{Options, dial};
use crate::client::Client;
use crate::model::ids::RunId;
use crate::model::link::{Hello, Launch, Purpose, Timing, ToHead, ToWorker};
use crate::model::outcome::{Ending, Outcome};
use crate::model::spec::Program;
use crate::os::accounts;

pub enum Event {
    Compiled(Box<Launch>, Compiled),
    Finished(SupervisorId, Finished),
    SupervisorGone(SupervisorId),
}

enum Run {
    /// Nothing of it has started, so it needs no record: the head orders it again if we die.
    Compiling {
        task: AbortHandle,
        visitors: Vec<(Visit, OwnedFd)>,
        timing: Timing,
    },
    Supervised(SupervisorId),
    Finished(Finished, Option<SupervisorId>),
}

pub struct Node {
    options: Arc<Options>,
    client: Arc<Client>,
    cluster_id: String,
    runs: HashMap<RunId, Run>,
    pool: Pool,
    modules: Cache,
    events: mpsc::UnboundedReceiver<Event>,
    post: mpsc::UnboundedSender<Event>,
    messages: Vec<ToHead>,
}

impl Node {
    pub async fn open(options: Arc<Options>, client: Arc<Client>, cluster_id: String) -> anyhow::Result<Self> {
        let (post, events) = mpsc::unbounded_channel();
        let mut pool = Pool::new(Spool::open(&options.folder(), &cluster_id)?, post.clone());
        let mut runs = HashMap::new();
        for (id, status) in pool.adopt().await? {
            runs.extend(status.running.map(|run| (run, Run::Supervised(id.clone()))));
            runs.extend(
                status.finished.into_iter().map(|finished| (finished.run, Run::Finished(finished, Some(id.clone())))),
            );
        }
        let modules = Cache::open(options.folder().join("modules"), client.clone())?;
        Ok(Self { options, client, cluster_id, runs, pool, modules, events, post, messages: Vec::new() })
    }

    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    /// Begins a new link with all that the head may have missed.
    pub fn greet(&mut self) {
        let hello = Hello {
            incarnation: self.pool.spool.incarnation.clone(),
            runs: self.runs.keys().copied().collect(),
            only_user: (!accounts::is_root()).then(accounts::own_uid),
        };
        let reports = self.runs.values().filter_map(|run| match run {
            Run::Finished(finished, _) => Some(ToHead::Report(finished.report())),
            _ => None,
        });
        self.messages = [ToHead::Hello(hello)].into_iter().chain(reports).collect();
    }

    pub fn take_messages(&mut self) -> impl Iterator<Item = ToHead> {
        self.messages.drain(..)
    }

    /// Waits for something to happen on the node, and deals with it. It is safe to cancel.
    pub async fn attend(&mut self) {
        let mut next = match self.pool.tidy_at {
            Some(at) => tokio::time::timeout_at(at, self.events.recv()).await.unwrap_or_default(),
            None => self.events.recv().await,
        };
        if next.is_none() {
            self.pool.tidy();
        }
        while let Some(event) = next {
            match event {
                Event::Compiled(launch, module) => {
                    if let Some(&Run::Compiling { timing, .. }) = self.runs.get(&launch.run) {
                        self.assign(Launch { timing, ..*launch }, Some(module));
                    }
                }
                Event::Finished(id, finished) => self.finish(finished, Some(id)),
                Event::SupervisorGone(id) => {
                    self.pool.lose(&id).into_iter().for_each(|finished| self.finish(finished, Some(id.clone())))
                }
            }
            next = self.events.try_recv().ok();
        }
    }

    pub fn obey(&mut self, message: ToWorker) {
        match message {
            ToWorker::Welcome { .. } => {}
            ToWorker::Start(launch) => self.start(launch),
            ToWorker::Stop(run, why) => match self.runs.get(&run) {
                Some(Run::Compiling { task, .. }) => {
                    task.abort();
                    self.finish(Finished::now(run, Outcome::cancelled()), None);
                }
                _ => self.tell(run, &ToSupervisor::Stop(run, why), None),
            },
            ToWorker::Retime(run, new) => match self.runs.get_mut(&run) {
                Some(Run::Compiling { timing, .. }) => *timing = new,
                _ => self.tell(run, &ToSupervisor::Retime(run, new), None),
            },
            ToWorker::Signal(run, signal) => self.tell(run, &ToSupervisor::Signal(run, signal), None),
            ToWorker::Stored(run) => {
                if let Some(Run::Finished(_, supervisor)) = self.runs.get(&run) {
                    supervisor.iter().for_each(|id| self.pool.confirmed(id, run));
                    self.runs.remove(&run);
                }
            }
            ToWorker::Dial { ticket, purpose } => {
                let (run, visit) = match &purpose {
                    Purpose::Attach(run) => (*run, Visit::Attach),
                    Purpose::Read(read) => (read.run, Visit::AwaitOutput),
                };
                match UnixStream::pair() {
                    Ok((ours, theirs)) => {
                        self.visit(run, visit, theirs.into());
                        tokio::spawn(dial::answer(self.client.clone(), ticket, purpose, ours));
                    }
                    Err(e) => tracing::warn!("cannot open a stream for job {}: {e}", run.job),
                }
            }
        }
    }

    fn tell(&self, run: RunId, message: &ToSupervisor, file: Option<OwnedFd>) {
        if let Some(Run::Supervised(id)) = self.runs.get(&run) {
            self.pool.send(id, message, file);
        }
    }

    /// If the run is over, the socket is closed, which tells its other end so.
    fn visit(&mut self, run: RunId, visit: Visit, socket: OwnedFd) {
        match self.runs.get_mut(&run) {
            Some(Run::Compiling { visitors, .. }) => super::supervisor::seat(visitors, (visit, socket)),
            _ => self.tell(run, &ToSupervisor::Visit(run, visit), Some(socket)),
        }
    }

    fn start(&mut self, launch: Box<Launch>) {
        let (run, timing) = (launch.run, launch.timing);
        if self.runs.contains_key(&run) {
            return;
        }
        let Program::Module(digest) = launch.task.program else { return self.assign(*launch, None) };
        if let Some(module) = self.modules.ready(digest) {
            return self.assign(*launch, Some(module));
        }
        let (compiling, post) = (self.modules.compile(digest, launch.owner.uid, launch.limits), self.post.clone());
        let task = tokio::spawn(async move { _ = post.send(Event::Compiled(launch, compiling.await)) });
        self.runs.insert(run, Run::Compiling { task: task.abort_handle(), visitors: Vec::new(), timing });
    }

    fn assign(&mut self, mut launch: Launch, module: Option<Compiled>) {
        let run = launch.run;
        if module.is_none() {
            launch.environment.push("TURNO_HEAD", self.options.head_socket.as_os_str().as_encoded_bytes());
        }
        match self.pool.assign(Box::new(Assignment { launch, module, commands: self.options.state.commands() })) {
            Ok(id) => {
                if let Some(Run::Compiling { visitors, .. }) = self.runs.insert(run, Run::Supervised(id)) {
                    visitors.into_iter().for_each(|(visit, socket)| self.visit(run, visit, socket));
                }
            }
            Err(e) => {
                tracing::error!("job {}: {e:#}", run.job);
                self.finish(Finished::now(run, Outcome::failed(Ending::NodeFailed, format!("{e:#}"))), None);
            }
        }
    }

    fn finish(&mut self, finished: Finished, supervisor: Option<SupervisorId>) {
        supervisor.iter().for_each(|id| self.pool.finished(id, finished.run));
        self.messages.push(ToHead::Report(finished.report()));
        self.runs.insert(finished.run, Run::Finished(finished, supervisor));
    }
}
