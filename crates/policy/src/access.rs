//! Roles and permissions: the one place that decides who may do what.
//!
//! A service of the head describes a caller's request as an [`Action`] and calls [`authorize`]. To
//! find who may do something, search for its variant in `decide`, which lists the actions in the
//! same order as the enum. An admin has every other role too.

use std::sync::Arc;

use turno_model::ids::{JobId, Uid, User};
use turno_model::job::Job;
use turno_model::people::Role;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::spec::{Spec, View};

/// An authenticated user, with the roles that apply to this request.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: User,
    pub via: Via,
    /// Whether this is root or the head's own user, whom no policy can lock out.
    is_operator: bool,
    roles: Vec<Role>,
    /// The contained job that the request comes from, if it comes from one.
    job: Option<ContainedJob>,
}

/// A contained job that makes a request.
#[derive(Clone, Debug)]
pub struct ContainedJob {
    pub id: JobId,
    pub spec: Arc<Spec>,
}

impl ContainedJob {
    /// The refusal of all that no contained job may do.
    pub const DENIAL: &str = "a contained job may not do this; do it from outside the job";

    /// Returns `None` unless the job is contained.
    pub fn of(job: &Job) -> Option<Self> {
        job.spec.task.is_contained().then(|| Self {
            id: job.id,
            spec: job.spec.clone(),
        })
    }

    pub fn view(&self) -> &View {
        let view = self.spec.task.view.as_deref();
        view.expect("a contained job has a view")
    }
}

/// How the caller was authenticated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    /// By the kernel, on the head's Unix socket.
    Socket,
    /// By an API token.
    Token,
    /// By a session of the web portal.
    Portal,
    /// By a login node, which forwards the identity of its local user.
    LoginNode,
    /// By a compute node, in the same way.
    ComputeNode,
}

impl Caller {
    /// Creates a caller. Roles and operator rights do not apply through a login or compute node,
    /// because root on such a node can claim to be anyone.
    pub fn new(user: User, roles: Vec<Role>, head_user: Uid, via: Via) -> Self {
        let is_operator = user.uid == Uid(0) || user.uid == head_user;
        let caller = Self {
            user,
            via,
            is_operator,
            roles,
            job: None,
        };
        match via {
            Via::Socket | Via::Token | Via::Portal => caller,
            Via::LoginNode | Via::ComputeNode => caller.without_privileges(),
        }
    }

    /// Creates the caller for a contained job. It has no privileges, whoever its owner is.
    pub fn in_job(job: ContainedJob) -> Self {
        Self {
            user: job.spec.owner.clone(),
            via: Via::ComputeNode,
            is_operator: false,
            roles: Vec::new(),
            job: Some(job),
        }
    }

    /// Returns the contained job that the request comes from, if it comes from one.
    pub fn contained_job(&self) -> Option<&ContainedJob> {
        self.job.as_ref()
    }

    /// Returns whether the caller is a contained job, and this one has the same owner and view.
    ///
    /// It must also have no more network. The caller can change the files that it runs, and would
    /// get that network by requeueing it.
    pub fn shares_view_with(&self, spec: &Spec) -> bool {
        let Some(own) = &self.job else {
            return false;
        };
        let has_more_network = own.spec.isolation.no_network && !spec.isolation.no_network;
        own.spec.owner == spec.owner && own.spec.task.view == spec.task.view && !has_more_network
    }

    /// Returns the action of waiting for a job's end.
    pub fn wait_for_job(&self, spec: &Spec) -> Action<'static> {
        Action::WaitForJob {
            shares_view: self.shares_view_with(spec),
        }
    }

    /// Returns the action of cancelling or signalling a job.
    pub fn cancel_job<'a>(&self, spec: &'a Spec) -> Action<'a> {
        Action::CancelJob {
            owner: &spec.owner,
            shares_view: self.shares_view_with(spec),
        }
    }

    /// Returns the action of holding, releasing, requeueing or updating a job.
    pub fn change_job<'a>(&self, spec: &'a Spec) -> Action<'a> {
        Action::ChangeJob {
            owner: &spec.owner,
            shares_view: self.shares_view_with(spec),
        }
    }

    /// Returns the action of starting a step in a job, or attaching to it.
    pub fn enter_job<'a>(&self, job: &'a Job) -> Action<'a> {
        let is_own = |own: &ContainedJob| own.id == job.id || Some(own.id) == job.spec.parent;
        Action::EnterJob {
            owner: &job.spec.owner,
            is_own_job: self.job.as_ref().is_some_and(is_own),
        }
    }

    /// Returns the same user without roles or operator rights.
    pub fn without_privileges(self) -> Self {
        Self {
            is_operator: false,
            roles: Vec::new(),
            ..self
        }
    }

    fn is_admin(&self) -> bool {
        self.is_operator || self.roles.contains(&Role::Admin)
    }

    /// Returns whether the caller has this role or is an admin.
    fn acts_as(&self, role: Role) -> bool {
        self.is_admin() || self.roles.contains(&role)
    }

    /// Returns whether the caller is root or the head's user, on the head's machine.
    fn is_local_operator(&self) -> bool {
        self.is_operator && self.via == Via::Socket
    }
}

/// Something that a caller asks to do, with the facts that the decision depends on.
///
/// An `owner` is a name together with a uid, since a new account may get the uid of a deleted one.
/// `shares_view` is [`Caller::shares_view_with`].
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    // Jobs
    /// See nodes, partitions, and what `squeue` shows of each job.
    SeeCluster,
    /// Submit a job.
    Submit,
    /// Read a job's script, arguments, paths and output. `sponsors_class` means that the job belongs
    /// to a class of the caller's.
    ReadJob {
        owner: &'a User,
        sponsors_class: bool,
        shares_view: bool,
    },
    /// Wait for a job's end.
    WaitForJob { shares_view: bool },
    /// Cancel or signal a job.
    CancelJob { owner: &'a User, shares_view: bool },
    /// Hold, release, requeue or update a job.
    ChangeJob { owner: &'a User, shares_view: bool },
    /// Submit a job again, as a new one.
    RerunJob { owner: &'a User },
    /// Start a step in a job or attach to its input. Both act as the job's owner. `is_own_job` means
    /// that the caller is a contained job, and is this job or has submitted it.
    EnterJob { owner: &'a User, is_own_job: bool },
    /// Connect to a server in a job, or use its app. Both act as the job's owner.
    ConnectToJob { owner: &'a User },
    /// List or download anything in a job's directory, which may be its owner's home.
    FetchFiles { owner: &'a User },
    /// Release a job that an admin has held.
    LiftAdminHold,
    /// Raise a running job's time limit.
    ExtendJob,
    /// Grant a ticket's request for more time. `is_own` means that the caller has asked for it.
    GrantTime { is_own: bool },
    /// Suspend or resume a running job.
    SuspendJob,
    /// Give a job a negative nice value.
    RaisePriority,
    /// Use a QOS or a reservation that is restricted to a list of users and accounts.
    UsePrivilege { listed: bool },
    /// Get a usage report that includes other users.
    ReportOnOthers,

    // The cluster
    /// Drain, resume and reserve nodes.
    ManageNodes,
    /// Make the head read its configuration file again.
    Reconfigure,
    /// Write to all users, and end an announcement.
    Announce,
    /// Create a token with which a machine joins the cluster.
    AdmitMachines,
    /// Connect to the head's socket as a worker.
    ServeAsNode,
    /// Run the checks of `turno doctor` on the head.
    CheckHead,
    /// Replace the database with a backup.
    RestoreDatabase,

    // Tokens and signing in
    /// Create an API token that acts as `owner`.
    CreateToken {
        owner: &'a User,
        owner_has_roles: bool,
    },
    /// List or revoke API tokens and portal sessions.
    ManageToken { owner: &'a User },
    /// Create a sign-in link for the portal. The caller must be allowed to create a token too.
    MakeLink,
    /// Allow a mail address or an external identity to sign in to an account.
    ConfirmAddress { is_self: bool, has_roles: bool },

    // People
    /// Request access for oneself, and read and accept the rules.
    ActForOneself,
    /// See a person's record. `is_sponsor` means that the record names the caller as its sponsor.
    SeePerson { is_self: bool, is_sponsor: bool },
    /// Change a person's language, default mail events or publications, or have the
    /// person's disk use measured.
    EditPersonSettings { is_self: bool },
    /// Request access for someone else, or confirm or decline their request, as their sponsor.
    Sponsor { is_sponsor: bool },
    /// Create, change or end a class, and add or remove its members.
    ManageClass { is_sponsor: bool },
    /// Add, change, approve and sanction people, grant exceptions, and change accounts.
    ManagePeople,

    // The policy, cases and the audit log
    /// Make the head read the policy's files again.
    ReloadPolicy,
    /// Try a draft policy on past jobs.
    TryPolicy,
    /// Try new signatures on past jobs, which reveals what other people's scripts contain.
    SearchScripts,
    /// See the cases of suspected violations.
    SeeCases,
    /// Close a case. `is_own` means that the case is about the caller.
    JudgeCase { is_own: bool },
    /// Read the audit log.
    ReadAudit,

    // The help desk
    /// Read, reply to, close and reopen a ticket. `is_on_it` means that the caller is its
    /// requester or is copied on it.
    UseTicket { is_on_it: bool },
    /// Change who is copied on a ticket.
    ShareTicket { is_requester: bool },
    /// Read the staff's internal notes on a ticket.
    ReadNotes { is_requester: bool },
    /// See all tickets, assign and merge them, and write notes. Also use canned answers, and see
    /// unmatched and failed mail.
    WorkAtDesk,
    /// Deliver an incoming mail to the help desk.
    IngestMail { is_mail_server: bool },
    /// Retry or drop failed items of the outbox.
    ManageOutbox,
}

/// Checks that the caller may perform the action. The error says who may.
pub fn authorize(caller: &Caller, action: Action) -> Result<(), Problem> {
    match decide(caller, action) {
        Decision::Allow => Ok(()),
        Decision::Deny(message) => Err(ProblemKind::Forbidden.with_detail(message)),
    }
}

/// Returns whether [`authorize`] would allow the action.
pub fn may(caller: &Caller, action: Action) -> bool {
    decide(caller, action) == Decision::Allow
}

#[derive(PartialEq)]
enum Decision {
    Allow,
    Deny(&'static str),
}

fn allow_if(condition: bool, denial: &'static str) -> Decision {
    if condition {
        Decision::Allow
    } else {
        Decision::Deny(denial)
    }
}

/// The table of permissions. It is one `match`, so that the compiler reports a missing action.
fn decide(caller: &Caller, action: Action) -> Decision {
    if caller.job.is_some()
        && let denial @ Decision::Deny(_) = decide_in_contained_job(action)
    {
        return denial;
    }

    let is = |owner: &User| caller.user == *owner;
    let admin = caller.is_admin();
    let sponsor = caller.acts_as(Role::Sponsor);
    let support = caller.acts_as(Role::Support);
    let auditor = caller.acts_as(Role::Auditor);

    match action {
        // Jobs
        Action::SeeCluster | Action::Submit => Decision::Allow,
        Action::ReadJob {
            owner,
            sponsors_class,
            ..
        } => allow_if(
            is(owner) || support || (sponsors_class && sponsor),
            "only a job's owner or an admin may read it, or the support staff, or the sponsor of its \
             class",
        ),
        Action::WaitForJob { .. } => Decision::Allow,
        Action::CancelJob { owner, .. } => allow_if(
            is(owner) || admin,
            "only a job's owner or an admin may cancel or signal it",
        ),
        Action::ChangeJob { owner, .. } => allow_if(
            is(owner) || admin,
            "only a job's owner or an admin may change it",
        ),
        Action::RerunJob { owner } => allow_if(is(owner), "only a job's owner may run it again"),
        Action::EnterJob { owner, .. } => allow_if(
            is(owner),
            "only a job's owner may run a step in it or attach to it",
        ),
        Action::ConnectToJob { owner } => allow_if(
            is(owner),
            "only a job's owner may connect to it or use its app",
        ),
        Action::FetchFiles { owner } => {
            allow_if(is(owner), "only a job's owner may list or fetch its files")
        }
        Action::LiftAdminHold => allow_if(
            admin,
            "an admin holds this job, and only an admin may release it",
        ),
        Action::ExtendJob => allow_if(admin, "only an admin may raise a running job's time limit"),
        Action::GrantTime { is_own } => allow_if(
            admin || (support && !is_own),
            "only an admin may grant more time, or support staff who have not asked for it",
        ),
        Action::SuspendJob => allow_if(
            admin,
            "only an admin may suspend or resume a job; `scancel --full --signal=STOP` pauses your own",
        ),
        Action::RaisePriority => allow_if(
            admin,
            "only an admin may give a negative nice; use 0 or more",
        ),
        Action::UsePrivilege { listed } => allow_if(listed || admin, "this is for other users"),
        Action::ReportOnOthers => allow_if(
            auditor,
            "only an admin or an auditor may get a report on other users",
        ),

        // The cluster
        Action::ManageNodes => allow_if(admin, "only an admin may manage nodes"),
        Action::Reconfigure => allow_if(admin, "only an admin may reload the configuration"),
        Action::Announce => allow_if(support, "only the staff may make announcements"),
        Action::AdmitMachines => allow_if(
            caller.is_local_operator(),
            "only an admin may add a machine, on the head and as root or the head's user",
        ),
        Action::ServeAsNode => allow_if(
            caller.is_local_operator(),
            "a worker must use the head's socket, as root or as the head's user",
        ),
        Action::CheckHead => allow_if(
            admin,
            "only an admin may check the head's database and mail",
        ),
        Action::RestoreDatabase => allow_if(
            caller.is_local_operator(),
            "only an admin may restore the database, on the head that leads and as root or the \
             head's user",
        ),

        // Tokens and signing in
        Action::CreateToken {
            owner,
            owner_has_roles,
        } => decide_create_token(caller, owner, owner_has_roles),
        Action::ManageToken { owner } => allow_if(
            is(owner) || admin,
            "only an admin may manage another user's tokens",
        ),
        Action::MakeLink => allow_if(
            matches!(caller.via, Via::Socket | Via::LoginNode),
            "links are made on the head or a login node; run `turno login` there, or sign in by \
             mail",
        ),
        Action::ConfirmAddress { is_self, has_roles } => {
            decide_confirm_address(caller, is_self, has_roles)
        }

        // People
        Action::ActForOneself => Decision::Allow,
        Action::SeePerson {
            is_self,
            is_sponsor,
        } => allow_if(
            is_self || (is_sponsor && sponsor) || support || auditor,
            "only the person, their sponsor and the staff may see this",
        ),
        Action::EditPersonSettings { is_self } => allow_if(
            is_self || admin,
            "only an admin may do this for someone else",
        ),
        Action::Sponsor { is_sponsor } => allow_if(
            admin || (is_sponsor && sponsor),
            "only the sponsor or an admin may do this, on the head or with a token",
        ),
        Action::ManageClass { is_sponsor } => allow_if(
            admin || (is_sponsor && sponsor),
            "only a class's sponsor or an admin may do this, in the portal, on the head or with a \
             token",
        ),
        Action::ManagePeople => allow_if(
            admin,
            "only an admin may manage people, their exceptions and accounts; ask in a ticket",
        ),

        // The policy, cases and the audit log
        Action::ReloadPolicy => allow_if(admin, "only an admin may reload the policy"),
        Action::TryPolicy => allow_if(
            auditor,
            "only an admin or an auditor may try a policy on history",
        ),
        Action::SearchScripts => allow_if(
            support,
            "new signatures search other people's scripts, so only an admin may try them",
        ),
        Action::SeeCases => allow_if(support || auditor, "only the staff may see cases"),
        Action::JudgeCase { is_own } => allow_if(
            admin || (support && !is_own),
            "only an admin may close a case, or support staff whom it is not about",
        ),
        Action::ReadAudit => allow_if(
            auditor,
            "only an admin or an auditor may read the audit log",
        ),

        // The help desk
        Action::UseTicket { is_on_it } => allow_if(
            is_on_it || support,
            "only its requester, those who are copied and the staff may see a ticket",
        ),
        Action::ShareTicket { is_requester } => allow_if(
            is_requester || support,
            "only its requester and the staff may change who is on a ticket",
        ),
        Action::ReadNotes { is_requester } => allow_if(
            admin || (support && !is_requester),
            "notes are for the staff, and not for a ticket's requester",
        ),
        Action::WorkAtDesk => allow_if(
            support,
            "only the support staff and admins may do this, on the head or with a token",
        ),
        Action::IngestMail { is_mail_server } => allow_if(
            admin || (is_mail_server && caller.via == Via::Socket),
            "only an admin may hand in mail, or on the head the account that `ingest_user` under \
             [desk] names",
        ),
        Action::ManageOutbox => allow_if(admin, "only an admin may retry or drop mail"),
    }
}

/// Narrows what a contained job may do for its owner. Whatever is not listed here is denied.
fn decide_in_contained_job(action: Action) -> Decision {
    match action {
        Action::SeeCluster | Action::Submit | Action::UsePrivilege { .. } => Decision::Allow,
        Action::ReadJob { shares_view, .. }
        | Action::WaitForJob { shares_view }
        | Action::CancelJob { shares_view, .. }
        | Action::ChangeJob { shares_view, .. } => allow_if(
            shares_view,
            "a contained job reaches only its owner's contained jobs with the same image and \
             mounts, and no more network; do this from outside the job",
        ),
        Action::EnterJob { is_own_job, .. } => allow_if(
            is_own_job,
            "a contained job starts steps only in itself and in the jobs that it has submitted",
        ),
        _ => Decision::Deny(ContainedJob::DENIAL),
    }
}

fn decide_create_token(caller: &Caller, owner: &User, owner_has_roles: bool) -> Decision {
    // A stolen token must not outlive its expiry or revocation by creating another one.
    if matches!(caller.via, Via::Token | Via::ComputeNode) {
        return Decision::Deny(
            "neither a token nor a compute node can make tokens; run `turno token create` on the \
             head or a login node",
        );
    }
    if owner_has_roles && caller.via == Via::LoginNode {
        return Decision::Deny("your tokens carry your roles, so make them on the head");
    }
    // The admin role is not enough for another user's token, which can run jobs as that user.
    allow_if(
        caller.user == *owner || caller.is_local_operator(),
        "only an admin who is root or the head's user may make another user's tokens",
    )
}

fn decide_confirm_address(caller: &Caller, is_self: bool, has_roles: bool) -> Decision {
    if caller.is_operator {
        return Decision::Allow;
    }
    if !is_self {
        return Decision::Deny(
            "only the account's owner, root or the head's user may confirm an address that signs \
             in to it",
        );
    }
    // A confirmed address gives as much access as a token, so the same conditions apply.
    allow_if(
        decide_create_token(caller, &caller.user, has_roles) == Decision::Allow,
        "confirm it in the portal or on the head; without a role, a login node will also do",
    )
}
