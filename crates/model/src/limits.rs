//! The built-in limits on what users send and keep. `docs/reference/limits.md` lists them for
//! users.

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// The size of a batch script. This is Slurm's default, so no script that worked there is refused.
pub const SCRIPT_BYTES_MAX: usize = 4 * MIB;
/// The source files and headers of one job. Together they count as its script.
pub const SOURCE_FILES_MAX: usize = 200;
/// The size of an uploaded module: several times one that contains all of CPython.
pub const MODULE_BYTES_MAX: usize = 256 * MIB;
/// The size of all modules that one user has uploaded.
pub const MODULE_BYTES_PER_USER_MAX: usize = 4096 * MIB;
/// The size of a job's environment. Together with the arguments, it stays within the 2 MiB that
/// Linux lets a program start with by default.
pub const ENVIRONMENT_BYTES_MAX: usize = MIB;
/// The size of a job's arguments.
pub const ARGUMENTS_BYTES_MAX: usize = 256 * KIB;
/// The size of a JSON request. It fits the largest script, environment and arguments in base64.
pub const REQUEST_BYTES_MAX: usize = 8 * MIB;
/// The size of a name, a comment, an account or a similar short text.
pub const LABEL_BYTES_MAX: usize = KIB;
/// The size of a path.
pub const PATH_BYTES_MAX: usize = 4 * KIB;
/// The mounts of one job.
pub const MOUNTS_MAX: usize = 32;
/// The mail recipients of one job.
pub const MAIL_RECIPIENTS_MAX: usize = 10;
/// The different unregistered addresses that one user can name with `--mail-user` before having to
/// wait.
pub const OUTSIDE_ADDRESSES_MAX: u32 = 30;
/// The names in a list of nodes.
pub const HOSTLIST_NAMES_MAX: usize = 65_536;
/// The tasks of an array, which is one more than the highest index.
pub const ARRAY_SIZE_MAX: u32 = 1_000_001;
/// The size of the `--array` that `turno why` gives for running tasks again.
pub const RERUN_INDICES_BYTES_MAX: usize = 16 * KIB;
/// The tasks, CPUs, nodes or GPUs in one request.
pub const COUNT_MAX: u32 = 1_000_000;
/// The longest time limit.
pub const TIME_LIMIT_S_MAX: u64 = 10 * 366 * 24 * 3600;
/// The memory or scratch space in one request.
pub const MEMORY_MIB_MAX: u64 = 1 << 40;
/// The unfinished jobs of all users. An array that is still waiting counts once.
pub const LIVE_JOBS_MAX: usize = 2_000_000;
/// The unfinished jobs of one user.
pub const LIVE_JOBS_PER_USER_MAX: usize = 1_000_000;
/// The steps that one job runs at once.
pub const LIVE_STEPS_PER_JOB_MAX: usize = 256;
/// The tasks of a step on one node. Each takes five file descriptors in the launcher.
pub const TASKS_PER_NODE_MAX: u32 = 1024;
/// The tasks of a step on all its nodes.
pub const TASKS_PER_STEP_MAX: u32 = 65_536;
/// The processes of a step on one node whose ids `sstat` lists.
pub const LISTED_PROCESSES_MAX: usize = 1024;
/// The steps that one job starts in total.
pub const STEPS_PER_JOB_MAX: u32 = 100_000;
/// The restarts of one job. Each earlier run is kept in the job's record.
pub const RESTARTS_MAX: usize = 1000;
/// The conditions of one dependency.
pub const DEPENDENCIES_MAX: usize = 10_000;
/// The `aftercorr` conditions of one dependency. Each is checked for every task.
pub const PAIRED_DEPENDENCIES_MAX: usize = 4;
/// The `[[group]]` sections of the configuration, and the groups of one reservation.
pub const GROUPS_MAX: usize = 1000;
/// The announcements that are shown at one time.
pub const ANNOUNCEMENTS_MAX: usize = 100;
/// The subject and the text of an announcement.
pub const ANNOUNCEMENT_BYTES_MAX: usize = 16 * KIB;
/// The reservations of a cluster.
pub const RESERVATIONS_MAX: usize = 1000;
/// The pilots that one partition has at once.
pub const PILOTS_MAX: u32 = 1000;
/// The nodes of one pilot.
pub const PILOT_NODES_MAX: u32 = 1024;
/// The finished pilots that the head remembers.
pub const CLEARED_PILOTS_KEPT: usize = 1000;
/// The size of one message from a pilot's node. It fits the results of thousands of runs.
pub const PILOT_MESSAGE_BYTES_MAX: usize = 4 * MIB;
/// The results from a pilot's node whose confirmation that node has not read.
pub const PILOT_REPORTS_UNREAD_MAX: usize = 65_536;
/// The CPUs of one node.
pub const NODE_CPUS_MAX: u32 = 16_384;
/// The connections of one user on a Unix socket.
pub const CONNECTIONS_PER_USER_MAX: usize = 2048;
/// The connections of one user to servers in jobs, through the app proxy and `turno forward`.
pub const JOB_CONNECTIONS_PER_USER_MAX: usize = 512;
/// The live apps of one user that are listed.
pub const LISTED_APPS_MAX: usize = 50;
/// The GPUs of one node. The scheduler keeps one bit for each.
pub const NODE_GPUS_MAX: usize = 128;
/// The GPUs of one node that jobs can share. Any further ones are only given whole.
pub const NODE_SHARED_GPUS_MAX: usize = 16;
/// The shards of one GPU. The scheduler counts them in a byte, which must hold twice as many: after
/// a change of `gpu_shards`, each running job's part is rounded up.
pub const GPU_SHARDS_MAX: u32 = 100;
/// The kinds of generic resource that one node may have, besides GPUs.
pub const NODE_GRES_KINDS_MAX: usize = 8;
/// The licences that one job may name.
pub const LICENSES_PER_JOB_MAX: usize = 64;
/// The amount of one generic resource or licence.
pub const RESOURCE_AMOUNT_MAX: u64 = 1 << 56;
/// The recorded command line of a submission. A longer one is shortened.
pub const SUBMIT_LINE_BYTES_MAX: usize = 4 * KIB;
/// The ranges of ranks in a `--multi-prog` file.
pub const RANK_RANGES_MAX: usize = 4096;
/// The faults of each kind that a node reports: users whose jobs it cannot run, and supervisors
/// that do not answer.
pub const NODE_FAULTS_MAX: usize = 1000;
/// The jobs in one page.
pub const PAGE_JOBS_MAX: usize = 10_000;
/// The approximate size of JSON at which a page of jobs ends early.
pub const PAGE_BYTES_MAX: usize = 4 * MIB;
/// The audit entries in one page.
pub const PAGE_ENTRIES_MAX: usize = 5000;
/// The tickets in one page.
pub const PAGE_TICKETS_MAX: usize = 500;
/// The items in all lists of a job filter.
pub const FILTER_ITEMS_MAX: usize = 10_000;
/// The API tokens of one user.
pub const TOKENS_PER_USER_MAX: usize = 100;
/// The browser sessions of one person, and separately their unused sign-in links.
pub const SESSIONS_PER_PERSON_MAX: usize = 100;
/// The `turno login` attempts that wait for approval.
pub const LOGINS_WAITING_MAX: usize = 10_000;
/// The pending access requests that people without an account have made in the portal.
pub const NEWCOMERS_WAITING_MAX: usize = 1000;
/// How long `squeue -t all` goes on listing a job that has ended.
pub const RECENT_JOB_AGE_S: i64 = 300;

/// The size of one upload, whatever the policy allows.
pub const UPLOAD_BYTES_MAX: u64 = 100 << 30;
/// The files in one upload, whatever the policy allows.
pub const UPLOAD_FILES_MAX: u64 = 100_000;
/// The uploads of one user.
pub const UPLOADS_PER_USER_MAX: usize = 10_000;
/// The file transfers that one user has open. Each is a process on a node.
pub const TRANSFERS_PER_USER_MAX: usize = 16;
/// The files in a listing. Even with the longest paths, they fit in one message from a node.
pub const LISTED_FILES_MAX: usize = 2000;
/// The files in an archive.
pub const ARCHIVE_FILES_MAX: u64 = 1_000_000;
/// The depth of nested directories. A traversal keeps one directory open for each level.
pub const FOLDER_DEPTH_MAX: usize = 100;

/// The files of a policy.
pub const POLICY_FILES_MAX: usize = 32;
/// The size of one file of a policy.
pub const POLICY_FILE_BYTES_MAX: usize = MIB;
/// The rules of a policy, and separately its signatures.
pub const POLICY_ITEMS_MAX: usize = 1000;
/// The members of one class.
pub const CLASS_MEMBERS_MAX: usize = 1000;
/// One sponsor's classes that have not ended.
pub const RUNNING_CLASSES_PER_SPONSOR_MAX: usize = 50;
/// The people that a cluster has records of.
pub const PEOPLE_MAX: usize = 100_000;
/// One person's items of each kind: identities, accounts, sanctions, exceptions and publications.
pub const PERSON_ITEMS_MAX: usize = 1000;
/// The open cases about one user. Further evidence still refuses or stops the job, but opens no
/// case.
pub const OPEN_CASES_PER_USER_MAX: usize = 100;
/// The closed cases in the head's memory. It reads older ones from the database when it needs them.
pub const CLOSED_CASES_IN_MEMORY_MAX: usize = 10_000;
/// The refusals of one user under one rule that are each audited. Beyond this, one is recorded each
/// minute, with a count of those in between.
pub const AUDITED_REFUSALS_BURST: u32 = 1000;
/// The accounts of a cluster.
pub const ACCOUNTS_MAX: usize = 10_000;
/// The depth of the tree of accounts.
pub const ACCOUNT_DEPTH_MAX: usize = 32;

/// The size of a ticket's message. It fits a pasted backtrace; longer logs belong in an attachment.
pub const TICKET_TEXT_BYTES_MAX: usize = 64 * KIB;
/// The size of a ticket's subject.
pub const TICKET_SUBJECT_BYTES_MAX: usize = 256;
/// The messages of one ticket.
pub const TICKET_MESSAGES_MAX: usize = 1000;
/// The people who are copied on one ticket.
pub const TICKET_COPIES_MAX: usize = 50;
/// The size of one attachment.
pub const ATTACHMENT_BYTES_MAX: usize = 10 * MIB;
/// The size of all attachments of one message. In base64 they stay within what most mail servers
/// accept.
pub const ATTACHMENTS_BYTES_MAX: usize = 16 * MIB;
/// The attachments of one message.
pub const ATTACHMENTS_MAX: usize = 20;
/// The size of a mail, or of a request with attachments.
pub const MAIL_BYTES_MAX: usize = 40 * MIB;
/// The undelivered messages that are listed, and as many bounces.
pub const UNDELIVERED_LISTED_MAX: usize = 10_000;
/// The help desk's canned answers.
pub const CANNED_ANSWERS_MAX: usize = 1000;
/// The stored mails that belong to no ticket.
pub const UNMATCHED_MAILS_MAX: usize = 10_000;
/// The total size of the stored mails that belong to no ticket.
pub const UNMATCHED_MAIL_BYTES_MAX: usize = 1024 * MIB;

/// The heads of a cluster. Every node asks each of them every second whether it is the leader.
pub const HEADS_MAX: usize = 8;
