//! The options of `sbatch`, `srun` and `salloc`.
//!
//! To add an option, list it here and handle its name in [`crate::job_options`]. The variables that
//! set options are in [`crate::option_variables`].

use crate::getopt::{COMMON_WITH_H, Grammar, Opt, fulfilled, ignored, opt, refused};

const CONTAINER_ADVICE: &str = "name an image with --container-image";
const CPU_BIND_ADVICE: &str = "give it to srun in the job";
const BURST_BUFFER_ADVICE: &str = "ask for local space with --tmp, and copy the data to $TMPDIR";
pub(crate) const HETEROGENEOUS_ADVICE: &str =
    "ask for all the resources in one job, and divide them with several srun commands";

/// The options of all three commands.
const SHARED: &[Opt] = &[
    opt("-J --job-name=NAME", "the name shown in the queue"),
    opt(
        "-p --partition=NAMES",
        "where to run; of several, whichever can start first",
    ),
    opt(
        "-t --time=TIME",
        "time limit: 30 (minutes), 01:30:00, 2-00:00:00, 90s, 12h",
    ),
    opt(
        "-b --begin=WHEN",
        "start no earlier than now+2hours, 18:00, 2030-01-31T08:00",
    ),
    opt("-N --nodes=N[-MAX]", "number of nodes"),
    opt("-n --ntasks=N", "number of tasks"),
    opt("--ntasks-per-node|tasks-per-node=N", "tasks on each node"),
    opt("-c --cpus-per-task=N", "CPUs for each task"),
    opt("--mincpus=N", "at least so many CPUs on each node"),
    opt(
        "--mem=SIZE",
        "memory on each node: 500M, 4G, or 0 for all of it",
    ),
    opt("--mem-per-cpu=SIZE", "memory for each CPU"),
    opt("--tmp=SIZE", "the size of $TMPDIR on each node"),
    opt(
        "--private-tmp",
        "a /tmp and a /dev/shm that end with the job",
    ),
    opt("--no-network", "no network but a loopback of its own"),
    opt(
        "--gres=NAME[:TYPE][:N],...",
        "resources on each node: gpu:2, gpu:l40s:1, shard:2, nvme:10",
    ),
    opt("-G --gpus=[MODEL:]N", "GPUs in all"),
    opt("--gpus-per-node=[MODEL:]N", "GPUs on each node"),
    opt("--gpus-per-task=[MODEL:]N", "GPUs for each task"),
    opt(
        "--gpu-memory=SIZE",
        "a part of one GPU with this much memory",
    ),
    opt("--cpus-per-gpu=N", "CPUs for each GPU"),
    opt("--mem-per-gpu=SIZE", "memory for each GPU"),
    opt(
        "-w --nodelist=NODES",
        "run on these nodes, or on those in ./FILE",
    ),
    opt("-x --exclude=NODES", "avoid these nodes"),
    opt(
        "-C --constraint=FEATURES",
        "only nodes with these features: intel&avx512, a|b",
    ),
    opt(
        "--exclusive[=user]",
        "take whole nodes, with all their CPUs and GPUs",
    ),
    opt(
        "-O --overcommit",
        "let the tasks on a node share one task's CPUs",
    ),
    opt("-D --chdir|workdir=DIR", "the working folder"),
    opt(
        "--mail-type=EVENTS",
        "mail on BEGIN, END, FAIL, REQUEUE, TIME_LIMIT, ALL or NONE",
    ),
    opt("--mail-user=ADDRESS", "where mail goes"),
    opt(
        "-d --dependency=JOBS",
        "wait for other jobs: afterok:12:13, afterany:12, singleton",
    ),
    opt("-H --hold", "wait until `scontrol release`"),
    opt(
        "--signal=[B:]SIGNAL[@SECONDS]",
        "signal the steps, or with B: the script, before the time limit",
    ),
    opt("--nice[=N]", "lower the priority by N points, or 100"),
    opt("-q --qos=NAME", "a quality of service, which sets priority"),
    opt("--reservation=NAME", "run in this reservation"),
    opt(
        "-m --distribution=METHOD",
        "tasks over nodes[:sockets]: block, cyclic, arbitrary or plane=N",
    ),
    opt("-A --account=NAME", "the account to charge, or a label"),
    opt("--comment=TEXT", "a note kept with the job"),
    opt("--test-only", "check the job and queue nothing"),
    opt("-Q --quiet", "print only errors"),
    opt(
        "-M --clusters|cluster=NAMES",
        "warn if this cluster is not among these",
    ),
    opt(
        "-F --nodefile=FILE",
        "run on the nodes that this file lists",
    ),
    opt(
        "--prefer=FEATURES",
        "nodes with these features, if such are free",
    ),
    opt("--use-min-nodes", "take the fewest nodes of a range"),
    opt(
        "--spread-job",
        "take as many nodes as there are tasks, if they are free",
    ),
    opt(
        "-L --licenses=NAME[:N],...",
        "licences to hold while the job runs",
    ),
    opt(
        "--time-min=TIME",
        "accept a limit down to this, to start sooner",
    ),
    opt("--deadline=WHEN", "give up if the job cannot end by then"),
    opt(
        "--hint=HINT",
        "nomultithread uses one thread of each core; multithread, all",
    ),
    opt("--threads-per-core=N", "use so many threads of each core"),
    opt(
        "--sockets-per-node=N",
        "only nodes with at least so many sockets",
    ),
    opt(
        "--cores-per-socket=N",
        "only nodes with at least so many cores in a socket",
    ),
    opt(
        "-B --extra-node-info=S[:C[:T]]",
        "sockets, cores and threads in one option",
    ),
    opt("--ntasks-per-core=N", "at most so many tasks on a core"),
    opt("--ntasks-per-socket=N", "at most so many tasks on a socket"),
    opt("--ntasks-per-gpu=N", "tasks that share each GPU"),
    opt(
        "--gpu-bind=HOW",
        "each task's GPUs: single:N, per_task:N, map_gpu:LIST, none",
    ),
    // Jobs never have to share a CPU, which this only permits.
    fulfilled("-s --oversubscribe"),
    // The commands always print all that they have to say.
    fulfilled("-v --verbose"),
    // Slurm ignores these too, unless its site describes switches, boots nodes or tracks keys.
    fulfilled("--switches=N"),
    fulfilled("--delay-boot=MINUTES"),
    fulfilled("--wckey=KEY"),
    // Linux takes memory from the task's own NUMA node by default.
    ignored("--mem-bind=HOW").unless(&["none", "no", "local", "quiet", "q"]),
    // Every job's use of CPUs and memory is sampled.
    ignored("--profile=WHAT").unless(&["none", "task"]),
    ignored("--gres-flags=FLAGS").unless(&["disable-binding"]),
    ignored("-k --no-kill[=off]")
        .unless(&["off"])
        .with_note("a job that loses a node is stopped"),
    ignored("--contiguous").with_note("name neighbouring nodes with --nodelist"),
    ignored("--priority=N").with_note("--nice and --qos change a job's priority"),
    ignored("-S --core-spec=N"),
    ignored("--thread-spec=N"),
    ignored("--acctg-freq=SECONDS"),
    ignored("--cluster-constraint=FEATURES"),
    ignored("--cpu-freq=FREQUENCY"),
    ignored("--gpu-freq=FREQUENCY"),
    ignored("--mcs-label=GROUP"),
    ignored("--network=TYPE"),
    ignored("--power=FLAGS"),
    refused("--bb=SPEC").with_note(BURST_BUFFER_ADVICE),
    refused("--bbf=FILE").with_note(BURST_BUFFER_ADVICE),
    refused("--container=BUNDLE").with_note(CONTAINER_ADVICE),
    refused("--gid=GROUP").with_note("run the program with `sg GROUP -c COMMAND` in the job"),
    refused("--gpus-per-socket=N").with_note("give the total for a node with --gpus-per-node"),
    refused("--reboot").with_note("ask an admin to restart the nodes first"),
    refused("--uid=USER").with_note("submit the job as that user, with `sudo -u USER`"),
];

/// The options of all three commands that say what a job sees of its node. Those with `container`
/// in their names are written as for NVIDIA's pyxis.
const VIEW: &[Opt] = &[
    opt(
        "--contain",
        "run in a sandbox, with only the working folder and no network",
    )
    .yielding_abbreviations(),
    opt("--allow-network", "give a contained job the network").yielding_abbreviations(),
    opt(
        "--mount=HOST[:PLACE][:ro]",
        "show a sandbox or an image another folder; may be repeated",
    ),
    opt(
        "--container-image=IMAGE",
        "run in an image: ubuntu:24.04, nvcr.io#nvidia/cuda:TAG, ./a.tar",
    )
    .yielding_abbreviations(),
    opt(
        "--container-mounts=MOUNTS",
        "folders and files to show in it: HOST[:PLACE][:ro],...",
    )
    .yielding_abbreviations(),
    opt(
        "--container-workdir=DIR",
        "the folder in the image where the program starts",
    )
    .yielding_abbreviations(),
    opt("--container-mount-home", "show your home in the image").yielding_abbreviations(),
    opt("--no-container-mount-home", "do not show it (the default)").yielding_abbreviations(),
    opt(
        "--container-env=NAMES",
        "keep these variables of yours, where the image sets them too",
    )
    .yielding_abbreviations(),
    // A job runs its own program, as its own user, on a writable layer.
    fulfilled("--container-writable"),
    fulfilled("--no-container-remap-root"),
    fulfilled("--no-container-entrypoint"),
    ignored("--container-remap-root").with_note("the job runs as you, and not as root"),
    ignored("--container-readonly").with_note("changes to the image end with the job"),
    ignored("--container-entrypoint-log"),
    refused("--container-entrypoint").with_note("name the entrypoint as the program to run"),
    refused("--container-name=NAME")
        .with_note("give --container-image to sbatch or salloc, and all steps share one container"),
    refused("--container-save=PATH").with_note("build the image with Docker, Podman or Buildah"),
];

/// The options of `sbatch` and `srun`, which run a program on the nodes.
const TASK: &[Opt] = &[
    opt("-i --input=FILE", "read standard input from this file"),
    opt(
        "-o --output=PATTERN",
        "the output file: %j id, %x name, %u user, %N node, %A_%a array",
    ),
    opt("-e --error=PATTERN", "a separate file for standard error"),
    opt(
        "--open-mode=append|truncate",
        "what becomes of an output file that exists",
    ),
    opt(
        "--export=LIST",
        "variables to pass: ALL, NONE, or [ALL,]NAME[=VALUE],...",
    ),
    opt(
        "--propagate[=LIMITS]",
        "which of your STACK, CORE and NOFILE limits to pass, or NONE",
    ),
];

/// The options of `srun` and `salloc`, which stay connected to their job.
const INTERACTIVE: &[Opt] = &[
    opt(
        "-I --immediate[=SECONDS]",
        "give up unless the resources are free within so long",
    ),
    opt(
        "--x11[=all|first|last]",
        "show the tasks' windows on this $DISPLAY",
    ),
];

const SBATCH_ONLY: &[Opt] = &[
    opt(
        "-a --array=INDICES[%N]",
        "one task for each index, at most N at once: 0-99%10",
    ),
    opt("--wrap=COMMAND", "run a shell command in place of a script"),
    opt(
        "--upload=DIR",
        "send this folder to the cluster, and run the job in the copy",
    ),
    opt(
        "-W --wait",
        "return when the job ends, with its exit status",
    ),
    opt("--parsable", "print only the job's id"),
    opt(
        "--kill-on-invalid-dep=yes|no",
        "cancel the job if its dependency can no longer be met",
    ),
    opt(
        "--requeue",
        "run again after a preemption or a node's restart (the default)",
    ),
    opt("--no-requeue", "never run again"),
    opt(
        "--get-user-env[=HOW]",
        "start from the variables of a login",
    ),
    opt(
        "--ignore-pbs",
        "do not warn that #PBS and #BSUB lines are ignored",
    ),
    // A job starts only on nodes that are up.
    fulfilled("--wait-all-nodes=0|1"),
    refused("--batch=FEATURES")
        .with_note("the script runs on the job's first node, which cannot be chosen on its own"),
    refused("--cpu-bind=HOW").with_note(CPU_BIND_ADVICE),
    refused("--export-file=FILE").with_note("export those variables in your shell first"),
];

const SRUN_ONLY: &[Opt] = &[
    opt(
        "--local",
        "run on a cluster of this machine alone, started for this job",
    ),
    opt("--jobid=ID", "run as a step of this job"),
    opt(
        "-l --label",
        "start each line of output with the task's number",
    ),
    opt(
        "-u --unbuffered",
        "pass output on at once, and not line by line",
    ),
    opt("--pty", "give the first task a terminal, as for a shell"),
    opt(
        "-K --kill-on-bad-exit[=0|1]",
        "end the step when a task fails",
    ),
    opt(
        "--mpi=KIND",
        "pmix, pmi2, none or list; by default both PMIx and PMI are offered",
    ),
    opt(
        "--overlap",
        "share CPUs with the job's other steps, and do not wait for them",
    ),
    opt(
        "--exact",
        "keep the step to the CPUs that its tasks ask for",
    ),
    opt(
        "--external-launcher",
        "overlap, with all of the job's CPUs, memory and GPUs on each node",
    ),
    opt("-r --relative=N", "pass over the job's first N nodes"),
    opt(
        "--cpu-bind=HOW",
        "each task's CPUs: none, threads, cores, sockets, map_cpu:LIST",
    ),
    opt(
        "-W --wait=SECONDS",
        "end the step so long after its first task has ended",
    ),
    opt(
        "-E --preserve-env",
        "keep the job's SLURM_NTASKS and SLURM_NNODES",
    ),
    opt(
        "--multi-prog",
        "PROGRAM is a file that names a program for each task",
    ),
    opt(
        "--task-prolog=PROGRAM",
        "run this before each task; it may print `export NAME=VALUE`",
    ),
    opt("--task-epilog=PROGRAM", "run this after each task"),
    // One Ctrl-C always ends the step.
    fulfilled("--quit-on-interrupt"),
    // These tune how Slurm's daemons talk to each other.
    fulfilled("-T --threads=N"),
    fulfilled("--msg-timeout=SECONDS"),
    ignored("-X --disable-status").with_note("Ctrl-C ends the step, and its tasks get TERM"),
    ignored("--accel-bind=HOW"),
    ignored("--bcast-exclude=PATHS"),
    ignored("--compress[=TYPE]"),
    ignored("--resv-ports[=N]"),
    ignored("--send-libs[=yes|no]"),
    ignored("--slurmd-debug=LEVEL"),
    refused("--bcast[=PATH]").with_note("copy the program with sbcast first"),
    refused("--prolog=PROGRAM").with_note("run that program just before srun"),
    refused("--epilog=PROGRAM").with_note("run that program just after srun"),
    refused("--het-group=N").with_note(HETEROGENEOUS_ADVICE),
    refused("-Z --no-allocate").with_note("an admin can reach a node with ssh"),
];

const SALLOC_ONLY: &[Opt] = &[
    opt(
        "--no-shell",
        "only print the job's id; it lasts until its time limit or scancel",
    ),
    opt(
        "-K --kill-command[=SIGNAL]",
        "signal the command if the job ends first; HUP by default",
    ),
    fulfilled("--no-bell"),
    fulfilled("--wait-all-nodes=0|1"),
    refused("--cpu-bind=HOW").with_note(CPU_BIND_ADVICE),
    ignored("--bell"),
    ignored("--get-user-env[=HOW]"),
];

/// The command reads these itself, and passes only the others to [`crate::job_options`].
pub const APP_START_ONLY: &[Opt] = &[
    opt(
        "--env=ENVIRONMENT",
        "a virtual environment's folder, or a conda environment",
    ),
    opt("--no-wait", "print only the app's id, and return at once"),
];

pub const APP_START: Grammar = Grammar {
    usage: "APP [OPTIONS] [-- ARGUMENTS]",
    about: "Start an app such as jupyter as a job, and print a link to it once it is ready.\n\
        The options are those of sbatch. The arguments go to the app.",
    tables: &[APP_START_ONLY, SHARED, VIEW, TASK, COMMON_WITH_H],
    runs_program: false,
};

pub const SALLOC: Grammar = Grammar {
    usage: "[OPTIONS] [COMMAND] [ARGUMENTS]",
    about: "Hold nodes for as long as a command, by default your shell, runs here.\n\
        Each srun in it is a step on those nodes.",
    tables: &[SHARED, VIEW, INTERACTIVE, SALLOC_ONLY, COMMON_WITH_H],
    runs_program: true,
};

pub const SBATCH: Grammar = Grammar {
    usage: "[OPTIONS] [SCRIPT | MODULE.wasm] [ARGUMENTS]",
    about: "Queue a script or a WASI module. With no file, the script is read from standard input.\n\
        Options also count on a script's #SBATCH lines and in SBATCH_* variables.",
    tables: &[SHARED, VIEW, TASK, SBATCH_ONLY, COMMON_WITH_H],
    runs_program: true,
};

pub const SRUN: Grammar = Grammar {
    usage: "[OPTIONS] (PROGRAM | MODULE.wasm) [ARGUMENTS]",
    about: "Run tasks through the queue, with their input and output here. MPI ranks are one world.\n\
        Inside a job, they run as a step of that job.",
    tables: &[SHARED, VIEW, TASK, INTERACTIVE, SRUN_ONLY, COMMON_WITH_H],
    runs_program: true,
};
