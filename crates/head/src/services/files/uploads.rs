//! A user's uploads. The head keeps no record of them: an id is `DIRECTORY@NODE`, and names one of
//! the caller's own directories.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use turno_model::bytes::ByteString;
use turno_model::files::{
    DiskAmount, FileError, FileOperation, FileReply, StoredUpload, Upload, UploadBody,
    UploadOperation, UploadRequest, is_upload_name,
};
use turno_model::ids::{NodeName, User};
use turno_model::limits::{PAGE_JOBS_MAX, UPLOAD_BYTES_MAX, UPLOAD_FILES_MAX};
use turno_model::paging::Paging;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::submission::JobFilter;
use turno_model::text;
use turno_policy::{Action, Caller, authorize};

use super::Files;
use super::helper_client::{FileHelperClient, SILENCE_MAX};
use crate::problems::refuse;
use crate::services::input::Input;

/// How many other nodes are asked whether they see a new directory, and how long each may take.
const PROBED_NODES_MAX: usize = 8;

const PROBE_TIME_MAX: Duration = Duration::from_secs(10);

/// What the body of an upload holds.
pub enum UploadContent {
    /// One file, with its size if the client has stated that.
    File {
        path: ByteString,
        bytes: Option<u64>,
    },
    /// A tar archive to unpack.
    Archive,
}

/// The nodes that take a user's jobs.
struct UsableNodes {
    all: Vec<NodeName>,
    /// Those that are connected, with the likeliest first.
    connected: Vec<NodeName>,
}

impl UsableNodes {
    fn check(&self, node: &NodeName) -> Result<(), Problem> {
        if !self.all.contains(node) {
            return refuse(format!(
                "no node {:?} takes your jobs; `turno nodes` lists them",
                text::shorten(node, 80)
            ));
        }
        Ok(())
    }

    fn any(&self) -> Result<&NodeName, Problem> {
        let none = || {
            ProblemKind::Unavailable
                .with_detail("no node is connected to keep files; try again later")
        };
        self.connected.first().ok_or_else(none)
    }
}

impl Files {
    /// Makes an empty upload on a node.
    pub async fn create_upload(
        &self,
        caller: &Caller,
        request: impl Input<Option<UploadRequest>>,
    ) -> Result<Upload, Problem> {
        authorize(caller, Action::Submit)?;
        let request = request.await?.unwrap_or_default();
        let user = &caller.user;
        let _slot = self.transfer_slot(user)?;
        let wanted = DiskAmount {
            bytes: request.bytes,
            files: request.files.max(1),
        };
        self.admit_upload(caller, wanted).await?;

        let nodes = self.nodes_for(user).await?;
        if let Some(preferred) = &request.node {
            nodes.check(preferred)?;
        }
        let node = match &request.node {
            Some(preferred) if nodes.connected.contains(preferred) => preferred,
            _ => nodes.any()?,
        };

        let now = Timestamp::now().to_zoned_datetime(self.handle.zone.clone());
        let name = format!(
            "{}-{}",
            now.strftime("%Y%m%d-%H%M%S"),
            turno_sys::random_hex::<3>()
        );
        let directory = self
            .directory_on(node, user, UploadOperation::Create(name.clone()))
            .await?;
        let is_shared = nodes.all.len() == 1 || self.others_see(&nodes, node, user, &name).await;
        Ok(Upload {
            id: format!("{name}@{node}"),
            folder: directory,
            node: (!is_shared).then(|| node.clone()),
        })
    }

    /// Lists the caller's uploads, as `node` or else any connected node sees them.
    pub async fn list_uploads(
        &self,
        caller: &Caller,
        node: Option<NodeName>,
    ) -> Result<Vec<StoredUpload>, Problem> {
        authorize(caller, Action::ActForOneself)?;
        let user = &caller.user;
        let _slot = self.transfer_slot(user)?;
        let nodes = self.nodes_for(user).await?;
        let node = match &node {
            Some(node) => {
                nodes.check(node)?;
                node
            }
            None => nodes.any()?,
        };

        let mut helper = self
            .upload_helper(node, user, UploadOperation::List)
            .await?;
        let mut uploads = helper
            .expect(|reply| match reply {
                FileReply::Uploads(uploads) => Some(uploads),
                _ => None,
            })
            .await?;
        let mut jobs = BTreeMap::new();
        if !uploads.is_empty() {
            jobs = self.handle.store.jobs_in_uploads(&user.name).await?;
        }
        for upload in &mut uploads {
            upload.job = jobs.remove(&upload.id);
            upload.id = format!("{}@{node}", upload.id);
        }
        Ok(uploads)
    }

    /// Deletes one of the caller's uploads, unless a live job works in it.
    pub async fn remove_upload(&self, caller: &Caller, id: &str) -> Result<(), Problem> {
        authorize(caller, Action::ActForOneself)?;
        let user = &caller.user;
        let _slot = self.transfer_slot(user)?;
        let (name, node) = self.locate(user, id).await?;
        let filter = JobFilter {
            users: vec![user.name.clone()],
            ..JobFilter::default()
        };
        let directory = name.clone();
        let using = self.handle.ask(move |state, _| {
            let (jobs, _) = state
                .cluster
                .list_jobs(&filter, Paging::oldest(0, PAGE_JOBS_MAX));
            jobs.iter()
                .find(|job| {
                    job.spec
                        .task
                        .chdir
                        .path()
                        .iter()
                        .any(|part| part == &*directory)
                })
                .map(|job| job.id)
        });
        if let Some(job) = using.await? {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "job {job} works in this folder; let it end, or cancel it"
            )));
        }

        let mut helper = self
            .upload_helper(&node, user, UploadOperation::Remove(name))
            .await?;
        helper
            .expect(|reply| matches!(reply, FileReply::Done(_)).then_some(()))
            .await?;
        self.disk_meter.measure_if_limited(user).await
    }

    /// Writes a file or an archive into one of the caller's uploads.
    ///
    /// The future must not be cancelled, or what it wrote is not counted against the disk limits.
    pub async fn put_upload(
        &self,
        caller: &Caller,
        id: &str,
        content: UploadContent,
        body: &mut (impl Stream<Item = Result<Bytes, axum::Error>> + Unpin),
    ) -> Result<DiskAmount, Problem> {
        authorize(caller, Action::Submit)?;
        let (path, bytes) = match content {
            UploadContent::File { path, bytes } => (Some(path), bytes),
            UploadContent::Archive => (None, None),
        };
        let user = &caller.user;
        let _slot = self.transfer_slot(user)?;
        let (name, node) = self.locate(user, id).await?;
        let _permit = self.writing_permit(user).await?;
        let room = self
            .admit_upload(caller, DiskAmount::file(bytes.unwrap_or(0)))
            .await?;
        let operation = UploadOperation::Put(
            name,
            UploadBody {
                path,
                bytes,
                quota_left: room.unwrap_or(DiskAmount::UNLIMITED),
            },
        );
        let helper = self.upload_helper(&node, user, operation).await?;
        let mut outcome = helper.send_upload(body).await;

        // If the missing room is a limit of the policy, the policy's own message is the better one.
        if let Some(wanted) = outcome.wanted
            && let Err(refusal) = self.admit_upload(caller, wanted).await
        {
            outcome.result = Err(refusal);
        }

        if room.is_some() {
            self.disk_meter
                .count_upload(user.clone(), outcome.written)
                .await?;
        }
        outcome.result?;
        Ok(outcome.written)
    }

    /// Waits until the user writes to no other upload.
    pub(super) async fn writing_permit(
        &self,
        user: &User,
    ) -> Result<OwnedSemaphorePermit, Problem> {
        let permit = timeout(SILENCE_MAX, self.writing.acquire(user.uid)).await;
        permit.map_err(|_| {
            ProblemKind::TooMany.with_detail("another upload of yours is under way; let it end")
        })
    }

    async fn nodes_for(&self, user: &User) -> Result<UsableNodes, Problem> {
        let uid = user.uid;
        self.handle
            .ask(move |state, _| {
                let all = state.cluster.nodes_serving(uid);
                let connected = all
                    .iter()
                    .filter(|node| state.links.contains_key(*node))
                    .cloned()
                    .collect();
                UsableNodes { connected, all }
            })
            .await
    }

    /// Returns the name of an upload's directory, and its node.
    pub(super) async fn locate(
        &self,
        user: &User,
        id: &str,
    ) -> Result<(String, NodeName), Problem> {
        let nodes = self.nodes_for(user).await?;
        let parts = id
            .split_once('@')
            .map(|(name, node)| (name.to_owned(), NodeName::from(node)));
        parts
            .filter(|(name, node)| is_upload_name(name) && nodes.all.contains(node))
            .ok_or_else(|| {
                let id = text::shorten(id, 80);
                ProblemKind::NotFound.with_detail(format!(
                    "you have no upload {id:?}; `turno uploads` lists them"
                ))
            })
    }

    pub(super) async fn upload_helper(
        &self,
        node: &NodeName,
        user: &User,
        operation: UploadOperation,
    ) -> Result<FileHelperClient, Problem> {
        FileHelperClient::start(
            &self.dialer,
            node,
            user,
            FileOperation::Uploads(self.handle.policy().policy.uploads_folder(), operation),
        )
        .await
    }

    /// Makes or finds an upload's directory on a node, and returns its path.
    pub(super) async fn directory_on(
        &self,
        node: &NodeName,
        user: &User,
        operation: UploadOperation,
    ) -> Result<ByteString, Problem> {
        let mut helper = self.upload_helper(node, user, operation).await?;
        helper
            .expect(|reply| match reply {
                FileReply::Folder(directory) => Some(directory),
                _ => None,
            })
            .await
    }

    /// Refuses an upload that is too large, or returns the room that the policy's limits leave, if
    /// it has any.
    pub(super) async fn admit_upload(
        &self,
        caller: &Caller,
        wanted: DiskAmount,
    ) -> Result<Option<DiskAmount>, Problem> {
        let room = self.disk_meter.upload_room(&caller.user, wanted).await;
        let room = self.refusals.audited(caller, None, room).await?;
        let largest = DiskAmount {
            bytes: UPLOAD_BYTES_MAX,
            files: UPLOAD_FILES_MAX,
        };
        if !wanted.fits_in(largest) {
            return Err(FileError::NoRoom(wanted).into());
        }
        Ok(room)
    }

    /// Returns whether some other node sees the directory, and none that is asked lacks it.
    async fn others_see(
        &self,
        nodes: &UsableNodes,
        maker: &NodeName,
        user: &User,
        name: &str,
    ) -> bool {
        let others: Vec<_> = nodes
            .connected
            .iter()
            .filter(|node| *node != maker)
            .collect();
        let ask = |node| {
            timeout(
                PROBE_TIME_MAX,
                self.directory_on(node, user, UploadOperation::Find(name.to_owned())),
            )
        };
        let asked: Vec<_> = others
            .iter()
            .copied()
            .step_by(others.len().div_ceil(PROBED_NODES_MAX).max(1))
            .map(ask)
            .collect();
        let answers: Vec<_> = futures_util::future::join_all(asked)
            .await
            .into_iter()
            .flatten()
            .collect();
        let lacks = |answer: &Result<_, Problem>| {
            answer
                .as_ref()
                .is_err_and(|problem| problem.is(ProblemKind::NotFound))
        };
        answers.iter().any(Result::is_ok) && !answers.iter().any(lacks)
    }
}
