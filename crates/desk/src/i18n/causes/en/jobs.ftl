# Refusals, warnings and causes about jobs. Each value is exactly the text that the code makes.

## Frames that join other texts

job-frame-chain = { $text }: { $text_cause }
job-frame-place = { $name }: { $text }
job-frame-advice = { $text }; { $text_more }
job-frame-line = { $file } line { $count }: { $text }
job-frame-node = on { $node }, { $text }
job-frame-step = in step { $step }, { $text }
job-choose-from = choose from { $names }
job-list-more = { $names } and { $count } more

## Counts

job-count-cpu = { $count } CPU
job-count-cpus = { $count } CPUs
job-count-gpu = { $count } GPU
job-count-gpus = { $count } GPUs
job-count-core = { $count } core
job-count-cores = { $count } cores
job-count-node = { $count } node
job-count-nodes = { $count } nodes
job-count-task = { $count } task
job-count-tasks = { $count } tasks
job-count-job = { $count } job
job-count-jobs = { $count } jobs
job-count-running-job = { $count } running job
job-count-running-jobs = { $count } running jobs
job-count-unfinished-job = { $count } unfinished job
job-count-unfinished-jobs = { $count } unfinished jobs
job-count-file = { $count } file
job-count-files = { $count } files
job-count-second = { $count } second
job-count-seconds = { $count } seconds
job-count-message = { $count } message
job-count-messages = { $count } messages
job-count-memory-error = { $count } memory error
job-count-memory-errors = { $count } memory errors
job-count-bytes = { $count } bytes

## Sizes, ranges and labels

job-too-large = { $text_what } is over the limit of { $text_limit }; { $text_advice }
job-control-character = { $text_what } has a line break or another control character; take it out
job-path-zero-byte = { $text_what } has a zero byte, which no path can have
job-incomplete = { $text_what } did not arrive whole: { $text }
job-what-script = the script
job-what-module = the module
job-what-module-data = the module's data
job-what-command = the command
job-what-image = the image's name
job-what-request = the request
job-what-arguments = the list of arguments
job-what-environment = the environment
job-what-name = the job's name
job-what-account = the account
job-what-qos = the QOS
job-what-reservation = the reservation
job-what-comment = the comment
job-what-search = the name to search for
job-what-host = the submitting host's name
job-what-working-folder = the working folder
job-what-file-name = the file name
job-what-error-file = the error file's name
job-what-output-file = the output file's name
job-what-input-file = the input file's name
job-what-mount-folder = a mount's folder
job-what-mount-place = a mount's place
job-advice-shorten = shorten it
job-advice-script-size = keep data in files, and upload a large module first
    .portal = put the data under “Input files”
job-advice-arguments-size = pass long data in a file
job-advice-environment-size = unset large variables, or use --export
job-advice-request-size = keep large data in files on the cluster
job-out-of-range = { $text_field } must be from { $min } to { $max }
job-field-names = the number of names in { $field }
job-field-name-length = the length of a name in { $field }
job-field-gpu-model = the length of gpus.model
    .portal = the length of the GPU model's name
job-field-partitions = the number of partitions
job-field-required-nodes = the number of required nodes
job-field-excluded-nodes = the number of excluded nodes
job-filter-too-long = a filter has at most { $max } items; ask in parts

## Submitting a job

job-account-none = { $user } is not in the account { $name }; leave out --account, or ask an admin
job-account-other = { $user } is not in the account { $name }; choose from { $accounts }
job-account-label = the account { $name } is only a label; the job is charged to { $account }
job-qos-no-effect = --qos={ $name } has no effect: this cluster has only the QOS { $qos }
job-no-such-qos = you have no QOS { $name }; choose from { $names }
job-warning-signal-range = warning.signal must be from 1 to 64
    .portal = the signal of --signal must be from 1 to 64
job-signal-early = --signal would come before the start, so it comes after { $time }
job-deadline-passed = the --deadline has passed; give a later one
job-deadline-too-near = the time limit reaches past --deadline, so the job will not run
job-other-cluster = --clusters names another cluster, and the job goes to this one, { $name }
job-no-such-reservation = there is no reservation { $name }; `sinfo -T` lists them
    .portal = there is no reservation { $name }; the overview lists them
job-reservation-closed = the reservation { $name } is not for { $user }; leave out --reservation, or ask an admin
job-mail-too-many = --mail-user takes at most { $max } addresses
job-mail-address = --mail-user={ $address }: write an address like name@example.org
job-mail-outside = --mail-user={ $address }: your jobs may mail { $max } outside addresses, and then one more each day; use one that you have used before, or leave it out
job-array-attached = an array cannot be attached to; submit it with sbatch
    .portal = an array cannot be attached to; submit it under “Submit a job”
job-array-needs-script = an array needs a script to run
job-key-reused = this Idempotency-Key made job { $id } from a different request; use a new key
    .portal = this form has made job { $id } already, with other values; open it again
job-key-unknown = you have submitted no job with that key
job-scripts-full = your stored scripts would pass { $limit }; ask an admin to raise max_scripts_per_user or to set [retention], and keep data in files and not in scripts
job-x11-cookie = x11.cookie must have { $bytes } bytes
    .portal = the X11 cookie must have { $bytes } bytes
job-native-only = --multi-prog, --task-prolog, --task-epilog and --x11 work only with native programs, and this step runs in the WASI sandbox
job-multi-prog-ranges = a --multi-prog file has at most { $max } ranges of tasks; join neighbouring ones, and use %t
job-multi-prog-command = each entry of "programs" needs a command
    .portal = each line of a --multi-prog file needs a command
job-attached-one-task = a job that is attached to is one plain task; ask with "allocate", and start a step in it
    .portal = a job that is attached to is one plain task; submit a script that starts its tasks with srun
job-begin-after-deadline = --begin is not before --deadline; correct one of them
job-memory-needs-gpus = --mem-per-gpu needs GPUs; ask for some, or use --mem
    .portal = --mem-per-gpu needs GPUs; fill in “GPUs”, or use “Memory” in its place
job-time-min-too-long = --time-min is longer than --time; correct one of them
    .portal = --time-min is longer than the time limit; correct one of them
job-fewer-nodes = { $text_tasks } cannot use { $nodes } nodes, so the job gets { $given }
job-not-wasm = this is not a WebAssembly module: it does not start with \0asm
job-runs-once = { $name } does not use MPI, so it runs once, although the job has { $tasks } tasks; ask for threads with --cpus-per-task, or start copies with srun
    .portal = { $name } does not use MPI, so it runs once, although the job has { $tasks } tasks; for threads, fill in “CPUs per task” instead
job-sources-too-many = a job has at most { $max } source files; build a larger program with a script
job-sources-none = there is no file to compile; its name must end in .c, .cpp or the like
job-source-name = { $name } cannot be the name of a source file; use one without a folder that starts with a letter or a digit
job-sources-same-name = two source files are named { $name }; rename one of them
job-source-zero-byte = { $name } has a zero byte, so it is not source code; save it as plain text in UTF-8
job-what-sources = the source code
job-advice-sources-size = keep data in input files
job-modules-full = your stored modules would pass { $limit }; each goes a day after its upload, once no job needs it
job-module-unknown = you have uploaded no module { $digest } lately; POST it to { $path }
    .portal = the module is no longer stored; choose it again under “Or a file to run”
job-folder-not-absolute = give "chdir" or "submit_dir" as an absolute path
    .portal = the working folder must be a path that starts with /; correct it, or leave it empty
job-foreign-directives = { $name }: #PBS and #BSUB lines have no effect in turno; write them as #SBATCH lines
job-one-program = give exactly one of "script", "sources", "module" and "command"
    .portal = either type a script or choose a file to run
job-argument-zero-byte = an argument has a zero byte, which no program can be given
job-private-tmp-folder = the job has a /tmp and a /dev/shm of its own, so it cannot use { $path }; choose another folder
job-too-many-mounts = a job has at most { $max } mounts; mount a folder above them
job-mount-needs-folder = a mount needs a folder on the node
job-mount-place = cannot mount at { $place }: the working folder is /, so choose a place like /data
job-mount-twice = two folders are mounted at { $place }; give each its own place
job-view-network-both = --allow-network and --no-network contradict each other; keep one
job-view-workdir-relative = --container-workdir must start with /, like /workspace
job-view-wasi = a WASI job takes no --container options, and only a module takes --mount; in a script, give that to srun
job-view-needed = mounts and --container-workdir need --contain or --container-image; without those, the job sees all your files anyway
job-view-home = a contained job cannot have --container-mount-home; name the folders that it needs with --mount
job-view-not-utf8 = { $path } is not UTF-8, as the paths of a sandbox or an image must be; rename it
job-view-place = nothing can be mounted at { $place }; choose a place like /data
job-view-working-folder = { $path } cannot be the working folder of a sandbox or an image; change to a folder of your own, or give --chdir
job-view-stream = the job cannot see { $path }; choose a file in its working folder, or give the job that file's folder with --mount
job-view-by-rule = the job is contained, as the rule { $rule } requires: of your files, it sees only its working folder and its mounts
job-view-in-home = what a contained job creates at the top of your home appears there only when it ends; it is better to work in a subfolder
job-view-secrets = the contained job does not get { $names }, which may be secret; to pass a variable, name it like --export=ALL,NAME
job-view-network-rule = the job cannot have a network; leave out --allow-network
job-view-network-site = no job on this cluster has a network; leave out --allow-network
job-view-network-parent = a contained job without a network cannot give one to another job; leave out --allow-network
job-view-parent-folder = a contained job cannot start another in { $path }; give --chdir with a folder in { $folder }
job-view-parent-module = a contained job cannot start a WASI module; submit the module as a job of its own, from outside
job-view-parent-other = what a contained job starts has that job's image and mounts; give those options to the first job
job-view-parent-mail = a contained job cannot send mail to { $address }; give that --mail-user to the first job
job-view-step = a step cannot be contained unless its job is; give --contain to sbatch or salloc
job-view-x11 = --x11 would give a contained job your whole display; leave it out
job-view-cannot-contain = no node in { $text_scope } can contain a job; ask an admin to run `turno doctor` on the nodes
    .portal = no node in { $text_scope } can contain a job; ask an admin to check the nodes
job-view-old-workers = the workers of { $text_scope } are too old for contained jobs and images; ask an admin to upgrade them
job-view-old-worker = the worker on { $node } is too old for contained jobs and images; ask an admin to upgrade it
job-view-not-contained = the job is not contained; submit it again
job-view-no-images = no images are allowed; leave out --container-image
job-view-registry = the image { $name } is not allowed; take one from { $names }
job-view-trial-network = it asks for a network
job-view-trial-files = it needs files that a contained job would not see
job-image-name-malformed = that is not the name of an image; write it like ubuntu:24.04, nvcr.io#nvidia/pytorch:24.01-py3 or ./image.tar
job-image-name-digest = an image's digest is sha256: and 64 hexadecimal digits in lower case
job-image-name-password = an image's name cannot hold a password; put it in ~/.docker/config.json
job-image-name-sqsh = turno cannot run a .sqsh file; name the image that it was imported from, or an OCI archive
job-image-name-sif = turno cannot run a .sif file; call apptainer in the job, or name the image that it was built from
job-bad-variable = the variable { $name } cannot be set: a name has no =, and nothing has a zero byte

## Running a job again

job-rerun-not-ended = job { $id } has not ended; wait for it, or requeue it
    .portal = job { $id } has not ended; wait for it, or cancel it first
job-rerun-interactive = job { $id } belonged to an srun or salloc; run that command again
    .portal = job { $id } belonged to an srun or salloc; the portal cannot run it again, so submit its command as a script
job-rerun-gone = { $text_what } of job { $id } is no longer kept; submit the file again
job-rerun-environment = the environment of job { $id } was deleted when it ended, so the new job has only the variables of a login and those that its script sets; if it needs others, submit it with sbatch
    .portal = the environment of job { $id } was deleted when it ended, so the new job has only the variables of a login and those that its script sets; if it needs others, set them in the script with “Edit and resubmit”
job-rerun-dependency = the new job does not wait for the dependency { $dependency }
job-rerun-new-output = the new job writes to { $new }, where %j is its id, so that { $old } is not overwritten
job-rerun-inputs = new input files need a job that ran in an upload; leave them out
job-rerun-no-array = job { $id } is no array; leave out "tasks"
    .portal = job { $id } is no array; use “Run again” for the whole job
job-rerun-tasks-not-ended = some tasks of array { $id } have not ended; wait for them, or cancel them
job-rerun-no-tasks = array { $id } has no such tasks, so there is nothing to run
job-rerun-folder-deleted = the folder of job { $id } was deleted, so the new job has none of its input files
job-rerun-one-task = only { $id } runs again, and not the rest of its array

## Finding, changing and cancelling jobs

job-not-found = there is no job { $id }
job-bad-id = { $value } is not a job id; write it like 12, or 12_3 for an array's task
job-bad-digest = a digest is 64 hexadecimal digits
job-not-a-script = job { $id } is not a script
job-has-ended = job { $id } has ended; submit it again to run it again
    .portal = job { $id } has ended; use “Run again” to repeat it
job-hold-running = job { $id } is running; `scontrol requeuehold` stops and holds it
    .portal = job { $id } is running; only a waiting job can be held, so use “Cancel the job” to stop it
job-waiting-already = job { $id } is waiting already
job-requeue-may-run-twice = { $nodes } is out of contact, so a job that is requeued from there may run twice until that node returns
job-requeue-cancelled = job { $id } is cancelled; submit it again
job-requeue-interactive = job { $id } belongs to an srun or salloc, which cannot run it twice; start it again
job-requeue-forbidden = job { $id } has --no-requeue; `scontrol update JobId={ $same_id } Requeue=1` lifts that
    .portal = job { $id } has --no-requeue; cancel it, and then use “Run again”
job-requeue-lost-part = job { $id } has lost a part on one of its nodes and is ending; submit it again
job-requeue-limit = job { $id } has reached the limit of { $max } restarts; submit it again
job-suspend-not-running = job { $id } is not running, so it cannot be suspended
job-not-suspended = job { $id } is not suspended
job-resumed-shares-cpus = job { $id } shares its CPUs with jobs that started while it was suspended
job-cancel-empty-filter = the filter is empty, which would be every job; name jobs or a user
job-signal-range = signal must be from 1 to 64
job-step-needs-signal = "step" needs a "signal"; a step is stopped by deleting it
    .portal = a single step cannot be cancelled here; cancel the whole job
job-signal-not-sent = the worker on { $node } is not connected, so its jobs got no signal; try later
job-change-empty = name something to change
job-change-running = job { $id } is running, so only its name, comment, time limit, mail and requeue can change
job-change-time-passed = job { $id } has run for { $time } already; give a longer limit, or cancel it
job-change-srun-requeue = a job that belongs to an srun cannot run twice
job-needs-name = a job needs a name
job-no-throttle = job { $id } is not an array, so it has no throttle

## Usage reports and disk space

job-usage-bad-key = cannot sum by { $key }; choose from { $keys }
job-usage-period = the period must end after it starts
file-disk-no-policy = the policy measures no disk space
file-disk-no-user = there is no such user with a Unix account
file-disk-busy = the disk space of { $name } is being measured; wait for that
file-disk-no-node = no node is connected to measure it; try later
file-disk-failed = { $node } cannot measure it: { $text }
file-disk-no-answer = it did not answer
file-disk-cannot-look = cannot look at { $path }

## Options

option-no-value = --{ $name } takes no value
option-needs-value = --{ $name } needs a value: --{ $usage }
option-ambiguous = --{ $name } is ambiguous; write one of --{ $names }
option-misspelt = unknown option --{ $name }; did you mean --{ $known }?
option-unknown = unknown option -{ $name }; --help lists the options
    .portal = unknown option -{ $name }; correct it, or leave it out
option-not-here = --{ $name } cannot be used here
option-command-line-only = --{ $name } belongs on the command line
    .portal = --{ $name } works only on the command line; leave it out
option-node-file = only sbatch can read nodes from a file; name them in --nodelist or --exclude
option-exclusive-scope = --exclusive={ $scope } takes whole nodes in turno, as --exclusive does
option-mail-event = --mail-type: { $word } is no event, and is ignored
option-propagate = --propagate={ $name } has no effect in turno; set it with ulimit in the job
option-two-memories = --{ $other } and --{ $name } both set the memory; keep one of them
option-variable = the variable { $name }
option-variable-ignored = the variable { $name } has no effect in turno

## Options that are ignored or not supported

option-ignored = --{ $name } has no effect in turno
option-unsupported = turno does not support --{ $name }
option-heterogeneous = turno does not support heterogeneous jobs; { $text_advice }
option-note-heterogeneous = ask for all the resources in one job, and divide them with several srun commands
option-note-container = name an image with --container-image
option-note-remap-root = the job runs as you, and not as root
option-note-readonly = changes to the image end with the job
option-note-entrypoint = name the entrypoint as the program to run
option-note-container-name = give --container-image to sbatch or salloc, and all steps share one container
option-note-container-save = build the image with Docker, Podman or Buildah
option-note-cpu-bind = give it to srun in the job
option-note-burst-buffer = ask for local space with --tmp, and copy the data to $TMPDIR
option-note-no-kill = a job that loses a node is stopped
option-note-contiguous = name neighbouring nodes with --nodelist
option-note-priority = --nice and --qos change a job's priority
option-note-gid = run the program with `sg GROUP -c COMMAND` in the job
option-note-gpus-per-socket = give the total for a node with --gpus-per-node
option-note-reboot = ask an admin to restart the nodes first
option-note-uid = submit the job as that user, with `sudo -u USER`
    .portal = that user must submit the job
option-note-batch = the script runs on the job's first node, which cannot be chosen on its own
option-note-export-file = export those variables in your shell first
    .portal = export those variables in the script

## Values of options

option-count = write a whole number from 1 to { $max }
option-node-count = write a number of nodes like 2, or a range like 2-4
option-size = write a size like 500M or 4G; a bare number is megabytes
option-gpus = write a number of GPUs like 2, or a model and a number like l40s:2
option-signal = write a signal's name or number, like USR1 or 10
option-warning = write a signal and the seconds before the limit, like USR1@300, or B:USR1@300 for the script
option-integer = write a whole number, like 100
option-from-zero = write a number from 0 up
option-seconds = write a number of seconds, like 60
option-yes-no = write yes or no
option-mpi = write pmix, pmi2 or none, or leave it out for both of the first two
option-x11 = write all, first or last
option-state = { $word } is not a job state; choose from all, { $states }
option-mail-types = choose from NONE, ALL, { $events }
option-mount = write HOST, HOST:PLACE or HOST:PLACE:ro, like /srv/data:/data:ro
option-mount-flag = turno does not support the mount flag { $name }; write ro or rw
option-exclusive = write --exclusive alone
option-open-mode = write append or truncate
option-cpu-shape = write sockets, cores and threads like 2:8:1 or 2:*
option-hint = write nomultithread, multithread, compute_bound or memory_bound
option-time-too-long = a time limit is at most ten years; write UNLIMITED for none
option-time = write a time like 30 (minutes), 01:30:00, 2-00:00:00, 90s or 12h
option-moment = write a moment like now+2hours, 18:00, tomorrow or 2030-01-31T08:00
option-past-moment = write a moment like now-2days, 08:00, yesterday or 2030-01-31T08:00
option-node-file-empty = it names no node; write one on each line
option-hostlist = write node names like compute-[1-3,7],gpu-1
option-hostlist-size = a list names at most { $max } nodes, of up to { $bytes } bytes each
option-export = --export: write ALL, NONE, or names like ALL,A,B=1
option-gres = write resources like gpu:2, gpu:l40s:2 or nvme:10
option-licenses = write licences like matlab:2,ansys
option-distribution = write block, cyclic, arbitrary or plane=N, or two levels like block:cyclic
option-cpu-bind = write none, threads, cores, sockets, ldoms, rank, map_cpu:0,2 or mask_cpu:0x3,0xc, optionally after verbose,
option-gpu-bind = write none, closest, single:1, per_task:2, map_gpu:1,0 or mask_gpu:0x3,0xc
option-binding-size = a binding has at most { $bytes } bytes and { $max } entries
option-constraint-size = a constraint has at most { $bytes } bytes
option-constraint = write features joined by & or |, like intel&avx512; counts (*) are not supported

## Arrays and dependencies

option-array = write indices like 0-9, 1,4,7 or 1-99:2
option-array-index = the highest index allowed is { $max }
option-array-size = an array has at most { $max } tasks
option-array-throttle = after % comes how many tasks may run at once
option-dependency-separators = use , when all conditions must hold or ? when one is enough, but not both
option-dependency-keyword = write afterok:ID, afterany:ID, afternotok:ID, after:ID, aftercorr:ID or singleton
option-dependency-no-job = { $keyword } needs a job's id, like { $example }:12
option-dependency-tasks = name one task of an array, or all by its id
option-dependency-delay = after + comes a number of minutes
option-dependency-misplaced-delay = a delay goes only with after and a whole job, like after:12+30
option-dependency-too-many = a job depends on at most { $max } others; make them an array
option-dependency-too-many-paired = aftercorr takes at most { $max } arrays
job-dependency-unknown = there is no job { $id } to depend on
job-dependency-pruned = job { $id } ended so long ago that it is pruned; drop the dependency
job-dependency-no-task = job { $id } has no task { $index } to depend on
job-dependency-cycle = job { $id } would wait for itself; change the dependency

## Options for GPUs that do not agree

option-gpu-models = a job can name only one model of GPU
option-gpu-contradiction = { $text } contradicts { $text_other }; make them agree
option-gpu-multiple = the GPUs of { $text_larger } must be a multiple of those of { $text_smaller }
option-gpu-implies-nodes = { $text_first } with { $text_second } needs { $text_nodes }, which
option-gpu-implies-tasks = { $text_first } with { $text_second } makes { $text_tasks }, which
option-gpu-implies-node-tasks = { $text_first } with { $text_second } makes { $text_tasks } on each node, which
option-gpu-per-node = --gres or --gpus-per-node
option-nodes-or-tasks = --nodes or --ntasks
option-task-counts = --ntasks or --ntasks-per-node
option-tasks-per-gpu-alone = --ntasks-per-gpu needs --gpus, --gres or --ntasks
    .portal = --ntasks-per-gpu needs a number under “GPUs”, or --ntasks
option-tasks-per-gpu-multiple = the number of tasks must be a multiple of --ntasks-per-gpu
option-tasks-per-gpu-contradiction = --ntasks-per-gpu and --gpus-per-task contradict; keep one of them
option-tasks-per-gpu-count = --ntasks-per-gpu={ $each } and the GPUs make { $count } tasks, but another number of tasks is given; make them agree

## Scripts and their directives

option-script-empty = { $name } is empty
option-script-binary = { $name } is a program, not a script; run it with --wrap or srun
    .portal = { $name } is a program, not a script; add it under “Input files”, and type a script that runs it
option-script-no-interpreter = { $name } is not a batch script: its first line must name an interpreter, like #!/bin/bash
option-script-zero-byte = it has a zero byte, so the file is damaged or not text; type the line again
option-directive-ignored = this directive is ignored: { $text }
option-directive-late = it comes after the first command, on line { $line }; move it up
option-directive-spelling = it must be written { $directive }
option-directive-indented = it is indented; start the line with it
option-directives-too-many = a script has at most { $max } directives of { $size } each
option-not-an-option = { $word } is not an option; quote a value that has spaces, and start a comment with #
option-open-quote = a quote is not closed

## Scripts in the sandbox

job-sandbox-line = { $file } line { $count }: { $text }; a script here has only { $text_syntax }
job-sandbox-syntax = compile lines, WebAssembly programs, and the shell commands that the manual lists under Sandbox scripts
job-sandbox-not-wasm = { $name } is no WebAssembly module; build it for WASI
job-sandbox-interpreter = the interpreter must be #!/bin/bash or #!/bin/sh
job-sandbox-needs-shell = { $text_syntax } needs a shell
job-sandbox-here-document = a here-document
job-sandbox-descriptor = >& with anything but 1 or 2
job-sandbox-no-file = a redirection has no file
job-sandbox-native = { $name } is native code
job-sandbox-local = --local would leave the sandbox
job-sandbox-empty-launch = the launch names no module
job-sandbox-function = a function
job-sandbox-unexpected = there is a syntax error at { $text }
job-sandbox-line-end = the end of the line
job-sandbox-early-end = the script ends too early
job-sandbox-missing = the matching { $name } is missing
job-sandbox-too-deep = the script nests more than { $count } levels deep
job-sandbox-too-long = the script has more than { $count } commands and words
job-sandbox-argument = { $name } cannot take { $value } in the sandbox
job-sandbox-no-value = { $name } needs a value

## Jobs that the cluster cannot take

job-queue-full = { $text_whose } the limit of { $limit } unfinished jobs; { $text_advice }
job-queue-full-yours = you have
job-queue-full-all = the queue has
job-queue-full-advice = wait for some to end, or use an array, which counts once
job-fit-also = { $text }. Also, { $text_more }
job-fit-other-partition = { $text }, or use --partition={ $name }
    .portal = { $text }, or choose the partition { $name }
job-no-such-partition = there is no partition { $name }; { $text_advice }
job-partition-guess = did you mean { $name }? choose from { $names }
job-no-such-node = there is no node { $name }; choose from { $names }
job-node-both = { $name } is in both --nodelist and --exclude; take it out of one
job-license-too-many = the cluster has { $total } of the licence { $name }, and the job asks for { $wanted }
job-license-none = the cluster counts no licences; ask an admin to list { $name } under [licenses]
job-license-unknown = there is no licence { $name }; the cluster has { $names }
job-fit-time = the time limit of { $partition } is { $max } and the job asks for { $text_asked }; ask for --time={ $limit } or less
    .portal = the time limit of { $partition } is { $max } and the job asks for { $text_asked }; set “Time limit” to { $limit } or less
job-fit-no-limit = no limit
job-fit-pilots-not-root = the worker that submits the pilots of { $partition } is not root, so they are only for its own user; ask an admin
job-fit-reservation-empty = the reservation { $name } has no node in { $partition }; leave out --reservation
job-fit-pilot-nodes = the nodes of { $partition } come and go; leave out --nodelist
job-scope-reservation = the reservation { $name } in { $partition }
job-scope-pilot = a pilot of { $partition }
job-fit-node-outside = { $name } is not in { $text_scope }; choose from { $names }
job-fit-not-root = the workers of { $text_scope } are not root, so they run only their own user's jobs; ask an admin
job-fit-features = no node in { $text_scope } has the features { $features }; { $text_advice }
job-fit-no-features = no node there has any features, so ask an admin which nodes suit the job
job-fit-all-excluded = --nodelist and --exclude leave no node of { $text_scope }; change them
job-fit-layout = no node in { $text_scope } has the sockets, cores and threads that the job asks for; `sinfo -o '%N %z'` shows what they have
    .portal = no node in { $text_scope } has the sockets, cores and threads that the job asks for; ask for fewer, or leave those options out
job-fit-tasks-per-node = { $text_tasks } at that --ntasks-per-node need { $needed } nodes, but the job allows { $text_allowed }; raise --nodes
job-fit-nodes = { $text_scope } has { $text_have } that could take part and the job needs { $needed }; ask for { $text_most } or fewer
job-fit-gres-none = no node in { $text_scope } has { $asked }; ask an admin to list it under `gres` in [[node]]
job-fit-gres = no node in { $text_scope } has { $asked }; the most is { $most }
job-fit-cores = the job takes whole cores, because of --hint, --threads-per-core or --ntasks-per-core, and needs more on a node than the { $text_cores } of any in { $text_scope }; ask for fewer on each node
job-fit-sockets = { $text_tasks } at that --ntasks-per-socket need { $needed } sockets, and no node in { $text_scope } has more than { $sockets }; ask for more nodes
job-fit-cpus = no node in { $text_scope } has { $cpus } CPUs; ask for { $max } or fewer on each node
job-fit-scratch = no node in { $text_scope } has { $asked } of scratch space; ask for less than --tmp={ $max }
job-fit-memory = no node in { $text_scope } has { $asked } of memory; { $text_advice }
job-fit-memory-per-cpu = no node in { $text_scope } has { $asked } of memory ({ $cpus } CPUs with { $each } each); { $text_advice }
job-fit-memory-advice = ask for --mem={ $max } or less
    .portal = set “Memory” to { $max } or less
job-fit-no-gpus = { $text_scope } has no GPUs; find some with `sinfo --gpus`
    .portal = { $text_scope } has no GPUs; look in the overview for nodes that have some
job-fit-gpu-fraction = { $model } is no whole number of GPUs; for a part of one, give --gpu-memory
job-fit-gpu-model = { $text_scope } has no GPU of the model { $model }; ask for --gres={ $gres }
    .portal = { $text_scope } has no GPU of the model { $model }; under “GPUs”, write only a number, or a model that the overview lists
job-fit-no-shards = the job can use no node in { $text_scope } that shares its GPUs; ask for a whole GPU with --gpus=1, or ask an admin to set gpu_shards in [[node]]
    .portal = the job can use no node in { $text_scope } that shares its GPUs; set “GPUs” to 1
job-fit-shard-model = { $text_scope } has no shared GPU of the model { $model }; ask for --gres={ $gres }
job-fit-shard-count = a job's shards lie on one GPU of each node, and no GPU in { $text_scope } has more than { $max }; ask for fewer, or for whole GPUs with --gpus
job-fit-share-memory = no shared GPU in { $text_scope } has { $asked } of memory; ask for --gpu-memory={ $max } or less, or for whole GPUs with --gpus
    .portal = no shared GPU in { $text_scope } has { $asked } of memory; set “GPU memory” to { $max } or less, or ask for whole GPUs
job-fit-gpu-memory = no GPU in { $text_scope } has { $asked } of memory; ask for --gpu-memory={ $max } or less
    .portal = no GPU in { $text_scope } has { $asked } of memory; set “GPU memory” to { $max } or less
job-shards-and-gpus = a job gets either whole GPUs or shards of one; ask for only one of them
job-whole-gpu = no GPU is shared here, so --gpu-memory gives the job a whole GPU
job-over-gpu-share = it used { $used }M of GPU memory, and its part of the GPU has { $share }M; ask for more with --gpu-memory
    .portal = it used { $used }M of GPU memory, and its part of the GPU has { $share }M; raise “GPU memory”
job-fit-node-gpus = no node in { $text_scope } has { $text_gpus }; ask for { $max } or fewer on each node
job-fit-gpu-each-node = each node needs one of the job's GPUs; ask for --gpus={ $min } or fewer nodes
    .portal = each node needs one of the job's GPUs; set “GPUs” to { $min }, or ask for fewer nodes
job-fit-total-gpus = { $text_scope } cannot give this job { $text_gpus }; ask for --gpus={ $max } or fewer
    .portal = { $text_scope } cannot give this job { $text_gpus }; set “GPUs” to { $max } or fewer
job-fit-total-tasks = { $text_scope } cannot hold { $text_tasks } of this size; ask for --ntasks={ $max } or fewer
job-fit-nothing = no set of nodes in { $text_scope } has all that the job asks for; compare it with `sinfo -Nl`
    .portal = no set of nodes in { $text_scope } has all that the job asks for; compare it with the nodes in the overview

## Why a job was stopped or went back to the queue

job-preempted-by = job { $id } needed its place
job-requeued-by = { $user } requeued it
job-missed-deadline = it could not start in time to end by its --deadline
job-dependency-unmet = its dependency could no longer be met
job-result-lost = its result was lost when the database was restored; see its output for how it ended
node-let-go = it let go of the job
node-lost-track = a node lost track of the job while it was being stopped, so it is not run again
node-set-down = { $user } set the node { $node } down: { $reason }
node-removed = the node { $node } was removed from the configuration
node-revoked = { $user } revoked the node { $node }
node-silent = the node { $node } was not heard from for { $text_time }
node-out-of-contact = the node { $node } was out of contact
node-restarted = the node { $node } restarted while the job ran
node-records-lost = the node { $node } lost its records while the job ran
node-stopping-stale-runs = runs of jobs that were given up on are being stopped
node-worker-died = the worker died while it was starting the job
node-supervisor-killed = the process that supervised the job on its node was killed
node-supervisor-silent = the supervisor process of job { $id } does not answer
node-unkillable = job { $id } has processes that KILL does not end; see `dmesg`
    .portal = job { $id } has processes that KILL does not end; an admin must look at the node
job-memory-kill = { $text_process } was killed for passing the memory limit of { $limit }
job-process = a process
job-process-of-step = { $text_process } of step { $count }
job-more-memory = ask for more with --mem
    .portal = use “Edit and resubmit”, and raise “Memory”
job-process-limit = it reached its limit of { $limit } processes and threads; start fewer, or ask for more CPUs
job-filled-disk = its files took { $size } of the node's disk, on which only { $free } was still free
job-output-unread = its last output is lost, since nobody read it in time
job-directory-hung = its working directory, or that of its input or output, did not answer
node-directory-hung = a directory that jobs of { $user } use does not answer

## Pilots

node-pilot-killed = the pilot { $id } was ended in Slurm, where it was job { $job }
node-pilot-gone = the pilot { $id } is gone, as { $text }
node-pilot-left = the pilot { $id } had left when the database was restored
node-pilot-no-backend = its partition is no longer backed by Slurm
node-pilot-silent = its node { $node } was not heard from for { $text_time }
node-pilot-no-worker = the worker on { $node } did not answer; it must be connected, and as new as the head
node-pilot-bad-answer = the worker's answer makes no sense
node-slurm-not-found = Slurm's own sbatch, squeue and scancel are not { $text_place }; set `commands` under [partition.slurm]
node-slurm-on-path = on the worker's PATH
node-slurm-in-folder = in /{ $path }
node-slurm-failed = { $name } failed ({ $text_status })
node-slurm-silent = Slurm did not answer within { $count } seconds
node-slurm-too-much = one of Slurm's commands prints too much
node-slurm-no-job = sbatch names no job: { $output }
node-slurm-helper = the helper for Slurm's commands failed: { $text }

## Why a job could not start

job-cannot-run = cannot run { $program }
job-cannot-enter-folder = cannot enter the working folder { $path }
job-cannot-write-output = cannot write the output file { $path }
job-cannot-read-input = cannot read the input file { $path }
job-isolation-needs-root = --private-tmp and --no-network need a worker that is root
job-task-prolog-run = cannot run the --task-prolog
job-task-prolog-failed = the --task-prolog failed with { $text_status }
job-task-prolog-output = the --task-prolog printed more than { $max } bytes
job-launcher-ranks = a launcher needs ranks
job-x11-display = cannot open an X11 display
job-cpu-bind-outside = --cpu-bind gives task { $task } of this node none of its step's CPUs, which are { $cpus }; list only those, or bind to threads or cores
job-pmix-disabled = the program uses Open MPI, which needs PMIx; leave out --mpi
job-pmix-unavailable = Open MPI needs PMIx, and on { $node } { $text }; use mpirun, or ask an admin to install libpmix
node-pmix-directory = cannot make a directory for PMIx
node-pmix-start = cannot start the PMIx server
node-pmix-crashed = the PMIx server has crashed
node-pmix-load = libpmix cannot be loaded
node-cannot-start-job = the node cannot start the job: { $text }
node-cannot-start-process = the node cannot start a { $role }: { $text }
node-spool-unwritable = the node cannot write to its spool: { $text }
node-spool-write = cannot write to the spool
node-supervisor-start = cannot start a supervisor
node-fork = cannot fork
node-helper-failed = a helper of the worker has failed: { $text }
node-prolog = the prolog for job { $count } { $text }
node-epilog = the epilog for job { $count } { $text }
node-health-check = the health check { $text }
node-health-pending = its first health check has not ended
node-script-unrunnable = { $path } cannot be run
node-script-exited = exited with { $code }
node-script-killed = was killed by { $text_status }
node-script-slow = took more than { $text_time }
node-account-lookup = the account { $name } cannot be looked up ({ $text })
node-no-answer = there is no answer
node-account-failed = cannot look up the account { $name }
node-account-timeout = the lookup of the account gets no answer
node-no-account = this node has no account { $name } with the uid { $uid }
node-account-groups = cannot list the account's groups
node-not-root = this node's worker is not root, so it runs only its own user's jobs
node-keyring = cannot make a keyring
node-become = cannot become { $name }
node-parent-gone = the parent process is gone
node-disk-full = the disk of { $path } is full; free some space
node-scratch-unmeasured = the scratch space has not been measured
node-scratch-root = cannot use { $path } for scratch space
node-folder-not-owned = it belongs to another user, or is not a folder; remove it
node-scratch-directory = cannot make the scratch directory { $path }
node-scratch-space = cannot make the job's scratch space
node-scratch-allocate = cannot set aside { $size }: { $text }
node-scratch-loop = cannot attach a loop device
node-scratch-mkfs = mkfs.ext4 failed: { $output }
node-scratch-mount = cannot mount it
node-private-tmp = cannot make the job's /tmp
node-private-shm = cannot make the job's /dev/shm
node-namespace = cannot make a { $name } namespace
node-namespace-enter = cannot enter the job's namespaces
node-isolate-mounts = cannot set the job's mounts apart
node-loopback = cannot bring up the job's loopback
node-cgroup-create = cannot make the cgroup { $path }
node-cgroup-write = cannot write { $value } to { $path }
node-cgroup-devices = cannot attach a BPF program to deny devices

## WebAssembly modules

job-compiler-start = cannot start the compiler
job-module-invalid = the module is not valid WebAssembly for turno: { $error }
job-compile-slow = the module took more than { $text_time } to compile; make it smaller
job-compile-memory = the module needed more than { $size } of memory to compile; make it smaller
job-compiler-failed = the module's compiler failed ({ $text_status }): { $error }
node-module-cache-write = cannot write to the node's module cache
node-module-cache-gone = the compiled module has gone from the node's cache; submit the job again
job-module-no-start = the module has no _start function; build it as a WASI command, with a main
job-component-not-command = the component is not a wasi:cli/command
job-module-import = the module needs something that turno's WASI does not provide
job-guest-folder = a guest cannot have { $path } as its working folder
job-guest-mount = cannot mount the folder { $path }
job-guest-kernel-stream = a guest's input and output cannot be in /proc or /sys
job-guest-folder-stream = a guest's input cannot be a folder; name a file
job-guest-open-folder = cannot open the folder { $path }
job-guest-folder-replaced = it was replaced while the job started; submit the job again
node-guest-no-sandbox = the node cannot build the guest's process sandbox: { $error }
node-compiler-no-sandbox = the node cannot build the compiler's process sandbox: { $error }
job-guest-kernel-folder = it leads to { $path }, which guests may not see; choose a folder of your own
node-list-mounts = cannot list the mounts
job-guest-hidden = the hidden entries of a home directory are closed to the sandbox; use a file outside them
job-guest-linked-from-hidden = a hidden entry of your home directory links to it, so it is closed to the sandbox; use another place
job-guest-state-folder = turno's state folder is closed to the sandbox; use a folder of your own
job-guest-link-out = a link leads out of the job's folder, and a job in a sandbox may have made it; give the real path
job-guest-trapped = the guest was stopped by an error: { $text }
job-guest-memory = the guest ran out of memory: it has { $limit } and wanted { $wanted }
job-guest-output = the guest printed more than the limit of { $limit }; write large results to a file
job-guest-files = the guest's files passed the limit of { $limit }; write less, or ask an admin to raise max_files
job-guest-open-files = the guest has more than { $max } files open; close those it is done with
job-guest-stripped = (the module is stripped; build it with -g for names and lines)
job-runner-crashed = the runner crashed
job-launcher-gone = the launcher is gone: { $text }
node-mpi-load = this node's MPI library cannot be loaded ({ $error }); { $text_advice }
node-mpi-abi = this node's MPI library lacks MPICH's ABI; { $text_advice }
node-mpi-start = this node's MPI library does not start
node-mpi-advice = ask an admin to install MPICH (Debian: libmpich12), or to set mpi_library under [worker]

## Faults of GPUs

node-gpu-out = GPU { $count } is out: { $text }
node-gpu-xid = Xid { $count }, { $text }
node-gpu-ecc = a memory error that ECC could not correct
node-gpu-ecc-count = ECC could not correct { $errors } of its memory errors
node-gpu-double-bit = a double-bit ECC error
node-gpu-retire = bad memory could not be retired
node-gpu-nvlink = an NVLink error
node-gpu-bus = it has fallen off the bus
node-gpu-firmware = its firmware has failed
node-gpu-reset = it needs a reset
node-gpu-missing = the node has no such GPU
node-gpu-vanished = it has vanished, and NVML no longer finds it
node-gpu-unreadable = NVML cannot describe it: { $error }
node-gpu-mig = it is in MIG mode, which turno does not support; turn that off with `nvidia-smi -mig 0`
    .portal = it is in MIG mode, which turno does not support; an admin must turn that off on the node
node-gpu-not-found = it is configured, but NVML finds { $found }; change `gpus` or leave it out
node-gpu-stray = { $text_process } uses it outside a job
node-gpu-process = the process { $count }
node-gpu-user-process = { $user }'s process { $pid } ({ $name })
node-nvml-pending = NVML has not answered yet
node-nvml-missing = NVML cannot be loaded ({ $error }); install NVIDIA's driver
node-nvml-no-driver = NVIDIA's kernel module is not loaded; run `modprobe nvidia`, or rebuild it for this kernel
    .portal = NVIDIA's kernel module is not loaded; an admin must load it, or rebuild it for this kernel
node-nvml-mismatch = NVML and the loaded kernel module differ in version, as after a driver upgrade; restart the machine
node-nvml-broken = NVML { $text }; see what `nvidia-smi` and `dmesg` say
    .portal = NVML { $text }; an admin must look at the node
node-nvml-fails = fails: { $error }
node-nvml-unasked = cannot be asked: { $text }
node-nvml-silent = does not answer
node-nvml-crashed = has crashed

## A job's output

file-output-readers = you are reading { $max } outputs already; close some
file-output-too-many = you are reading too many outputs; close some
file-output-start-failed = job { $id } could not start: { $text }
file-output-none = job { $id } has no output: it { $text }
file-output-cancelled = was cancelled before it started
file-output-not-started = has not started; follow it to wait
    .portal = has not started; its page shows the output once it runs
file-output-srun = job { $id } has no output file: its output goes to srun
file-output-imported = job { $id } ran in Slurm, which did not record the name of its output file
file-output-unreadable = cannot read the job's output { $path }
file-output-device = the job's output goes to { $path }, which keeps nothing
file-output-changed = { $path } has changed since the job ended, so only its owner may read it
file-reader-start = cannot start a reader: { $text }
node-lost = the node is lost
node-read-failed = the node could not read on
node-stopped-answering = the worker on { $node } stopped answering
node-stopped-answering-retry = the worker on { $node } stopped answering; try again
node-not-connected = the worker on { $node } is not connected; try again when it is back

## Uploads and downloads

file-transfers = you have { $max } transfers open; let some end
file-job-not-started = job { $id } has no files: it has not started
file-no-such-node = no node { $name } takes your jobs; `turno nodes` lists them
    .portal = no node { $name } takes your jobs; the overview lists them
file-no-node = no node is connected to keep files; try again later
file-folder-in-use = job { $id } works in this folder; let it end, or cancel it
file-upload-busy = another upload of yours is under way; let it end
file-no-such-upload = you have no upload { $id }; `turno uploads` lists them
    .portal = you have no upload { $id }; “Usage and limits” lists them
file-too-many-uploads = a user has at most { $max } uploads; remove some with `turno uploads`
    .portal = a user has at most { $max } uploads; delete some under “Usage and limits”
file-upload-too-large = an upload holds at most { $size } and { $max } files; split it, or pack small files together
file-no-room = there is no room for { $text_files } ({ $text_size })
file-no-upload-place = { $text }; ask an admin for a place for uploads
file-upload-incomplete = the upload did not arrive whole: { $text }
file-stalled = it stalled
file-connection-broke = the connection broke
file-head-stopping = the head is stopping; try again
file-helper-start = cannot start the file helper: { $text }; tell an admin
file-query = the query takes only path=
file-query-one = name one file, as in ?path=data/input.txt
    .portal = choose one file on the job's page
file-cannot = cannot { $text_action }: { $text }
file-action-make-folder = make the folder { $path }
file-action-make-link = make the link { $path }
file-action-delete = delete all of { $path }
file-action-open-directory = open the job's directory { $path }
file-cannot-read = cannot read { $path }
file-cannot-write = cannot write { $path }
file-cannot-open = cannot open { $path }
file-cannot-enter = cannot enter { $path }
file-cannot-list = cannot list { $path }
file-cannot-make = cannot make { $path }
file-cannot-measure = cannot measure { $path }
file-cannot-send = cannot send the files: { $text }
file-link-leads-out = a link leads out of the folder
file-outside = { $path } is not inside the folder; write a path that does not start with / and has no ..
file-path-too-long = { $path } is over the limit of { $size } or { $max } parts; shorten it
file-path-empty = the path is empty; give the file's name
file-is-folder = { $path } is a folder; fetch it as an archive
    .portal = { $path } is a folder; use “Download all” on the job's page
file-special = { $path } is a pipe, a socket or a device, so it has no content to send
file-shrank = { $path } shrank while it was sent
file-too-many-files = it has more than { $max } files; take it in parts
file-archive-entries = an archive has at most { $max } entries
file-hard-link = { $path } is a hard link; make the archive with --hard-dereference
file-odd-entry = { $path } is neither a file, a folder nor a link; leave it out
file-not-kept = { $path } did not arrive whole, and is not kept ({ $text }); try again
file-unsafe-link = { $path } is a link that may lead out of the folder; put the file itself in its place
file-exists = { $path } already exists and is not a folder; move it, or choose another place
file-folder-exists = { $path } is a folder already; move it, or choose another place
file-bad-archive = this is not a complete, uncompressed tar archive: { $text }
file-archive-header = a header is too long
file-archive-short = it is cut short
file-archive-trailing = more follows its end

## Partitions, parts of nodes and more time

job-partition-groups = { $name } is only for the Unix groups { $names }; ask an admin
job-partition-accounts = { $name } is only for the accounts { $names }; give one with --account
job-partition-denied-account = { $name } is not for the job's account; give another with --account
job-partition-qos = { $name } is only for the QOS { $names }; give one with --qos
job-partition-denied-qos = { $name } is not for the QOS { $qos }; give another with --qos
job-partition-node-limit = the node limit of { $name } is { $max } and the job needs more; ask for less
job-partition-closed = the staff have closed { $names } to new jobs; choose another partition, or try again later
job-reserved-part = the reservation { $name } has cpu={ $cpus },mem={ $memory },gres/gpu={ $gpus } on a node; ask for no more
job-into-maintenance = job { $job } may now run into the maintenance { $name }, which begins { $start }
job-into-reservation = job { $job } may now run into the reservation { $name }, which begins { $start }
job-time-not-running = job { $job } is not running, so it cannot get more time
job-time-stopping = job { $job } is being stopped
job-time-unlimited = job { $job } has no time limit
job-time-too-long = that is longer than any job may run; ask for less
job-time-maintenance = the job would run into the maintenance of { $start }; it can have at most { $time } more
job-time-owner = only a job's owner can ask for more time for it
job-time-one-task = more time is for one task of an array; name it like 12_3
job-time-amount = say how much more time the job needs
job-time-already = job { $job } has the time limit { $time } already
job-time-only = a request for more time names a job, and asks for nothing else
job-time-or-exception = grant what the ticket asks for: more time, or an exception
job-time-permission = only an admin may grant more time, or support staff who have not asked for it

## Texts of the system and of libraries

os-not-permitted = Operation not permitted (os error 1)
os-not-found = No such file or directory (os error 2)
os-io = Input/output error (os error 5)
os-arguments = Argument list too long (os error 7)
os-exec-format = Exec format error (os error 8)
os-again = Resource temporarily unavailable (os error 11)
os-memory = Cannot allocate memory (os error 12)
os-denied = Permission denied (os error 13)
os-busy = Device or resource busy (os error 16)
os-exists = File exists (os error 17)
os-not-directory = Not a directory (os error 20)
os-is-directory = Is a directory (os error 21)
os-invalid = Invalid argument (os error 22)
os-open-files = Too many open files (os error 24)
os-text-busy = Text file busy (os error 26)
os-file-too-large = File too large (os error 27)
os-disk-full = No space left on device (os error 28)
os-disk-full-bare = No space left on device
os-read-only = Read-only file system (os error 30)
os-broken-pipe = Broken pipe (os error 32)
os-name-too-long = File name too long (os error 36)
os-not-empty = Directory not empty (os error 39)
os-link-loop = Too many levels of symbolic links (os error 40)
os-reset = Connection reset by peer (os error 104)
os-timed-out = Connection timed out (os error 110)
os-refused = Connection refused (os error 111)
os-no-route = No route to host (os error 113)
os-stale = Stale file handle (os error 116)
os-quota = Disk quota exceeded (os error 122)
os-quota-musl = Quota exceeded (os error 122)
os-exit-status = exit status: { $count }
os-signal = signal: { $count } ({ $name })
os-deadline = deadline has elapsed
os-unexpected-end = unexpected end of file
os-trap-unreachable = wasm trap: wasm `unreachable` instruction executed
os-trap-bounds = wasm trap: out of bounds memory access
os-trap-stack = wasm trap: call stack exhausted
os-trap-division = wasm trap: integer divide by zero
os-trap-overflow = wasm trap: integer overflow
