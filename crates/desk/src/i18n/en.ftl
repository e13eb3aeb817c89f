decimal-mark = .

## Why a job ended

because = : { $cause }
signal-named = signal { $number } ({ $name })
signal-numbered = signal { $number }
signal-memory = { $signal }, which means that it touched memory it does not have
signal-abort = { $signal }, which a program raises when it detects an internal error
signal-instruction = { $signal }, which often means that it was built for another kind of CPU
signal-arithmetic = { $signal }, which often means a division by zero
signal-kill = { $signal }, which people and programs send to end a process at once
why-killed = It was killed by { $signal }.
why-warned = It was killed by the warning that it asked for with --signal, because nothing in it catches that signal.
    .portal = It was killed by the warning signal that it asked for, because nothing in it catches that signal.
next-catch = Catch the signal (in a script, with trap), or leave out --signal.
    .portal = Catch the signal in the script with trap, or remove the --signal option from the script or from “More options”.
why-not-runnable = It exited with code 126, which a shell gives for a file that it may not run.
why-not-found = It exited with code 127, which a shell gives for a command that it cannot find.
why-program-killed = It exited with code { $code }, which a shell gives when a program is killed by { $signal }.
why-gave-up = Its program gave up with exit code { $code }; the cluster did not stop it.
why-build-failed = The build failed, so the program did not run.
why-source-failed = Its program exited with code 1, or was stopped at a mistake such as a null pointer. The end of its output says which.
why-app-not-listening = It does not listen at `{ $place }` yet. If its log shows that it has started, it listens elsewhere; tell the staff.
why-setuid = Its output names a program that needs setuid rights, such as sudo, rootless podman or sshfs. Jobs do not get those here, unless an admin sets allow_setuid under [worker].
why-trapped = Its WASI guest trapped{ $because }
why-not-started = Its program could not be started{ $because }
why-deadline = It could not start in time to end by its deadline.
why-filled-disk = Its node stopped it{ $because }
next-scratch = Write less, or reserve the space in $TMPDIR with --tmp=SIZE.
    .portal = Write less, or reserve the space in $TMPDIR by adding --tmp=SIZE under “More options”.
why-output-disk = The disk with its output file was full while it ran, so output may be missing.
why-output-quota = Its owner's disk quota was full while it ran, so output may be missing.
next-free-space = Free some space and check its results. If they are incomplete, submit it again.
next-mend = Fix the error and submit the job again, with the same resources.
next-deadline = Submit it again with a later --deadline.
    .portal = Submit it again with a later deadline.
why-struck = It was stopped under the lab's rules: { $cause }
why-cancelled-by = { $by } cancelled it.
why-abandoned = It was cancelled when its srun or salloc went away.
    .portal = It was cancelled when the terminal command that started it went away.
why-cancelled = It was cancelled{ $because }
next-appeal = If that is a mistake, tell the staff: turno ticket open --kind appeal --job { $id }
    .portal = If that is a mistake, appeal to the staff.
next-if-wanted = Submit it again if it is still wanted.
next-check-output = It may have finished without its node saying so. Look at its output first: turno logs { $id }
    .portal = It may have finished without its node saying so. Look at its output first.
why-node-failed = Its node failed{ $because } That is no fault of the job's.
next-as-it-is = Submit it again as it is, and tell an admin if this happens again.
next-allow-requeue = Submit it again; without --no-requeue, sbatch reruns such a job by itself.
    .portal = Submit it again. It did not restart by itself, because it is not allowed to go back to the queue.
why-preempted = It was preempted{ $because }
next-not-preemptible = Submit it with sbatch --requeue so that it runs again, or to a partition that is not preemptible.
    .portal = Submit it again and let it go back to the queue when it is preempted, or choose a partition that is not preemptible.
why-before = Before that, { $cause }.
next-terminal = Its last output went to srun's terminal; look there for the error.
    .portal = Its last output went to the terminal that started it. Look there for the error.
next-output = Look for the error at the end of its output: { $command }
    .portal = Look for the error at the end of its output. Then fix it and submit the job again.
next-fix-source = Read the compiler's messages, starting with the first error: { $command }
    .portal = Read the compiler’s messages below, starting with the first error. Then edit the source and submit it again.
next-slurm-output = It ran in Slurm, which did not record the name of its output file. Look in { $directory }.
why-reservation = It was stopped when its reservation { $name } ended.
next-reservation = Submit it earlier in the reservation, or without --reservation.
    .portal = Submit it earlier in the reservation, or without the reservation.
why-time-limit = It was stopped at its time limit of { $limit }.
why-hung = It may have hung, because earlier { $cause }.
next-more-time = Ask for more time, such as --time={ $time }.
    .portal = Ask for more time, such as { $time }.
why-partition-time = That is the most that the partition { $partition } allows.
next-partition = Use --partition={ $partition } --time={ $time }.
    .portal = Submit it to the partition { $partition }, with a time limit of { $time }.
next-checkpoint = Have it save its state when warned (--signal=B:USR1@300), and go on in another job.
    .portal = Have it save its state when warned, and go on in another job. To get the warning, add --signal=B:USR1@300 under “More options”.
why-memory-cause = It ran out of memory: { $cause }.
why-memory = It was stopped because it needed more than its { $memory } of memory.
why-went-on = Its script went on after that and exited with 0, so its results may be incomplete.
next-more-memory = Ask for more, such as --mem={ $memory }.
    .portal = Ask for more memory, such as { $memory }.
next-no-more-memory = No node in its partition has more; make the problem smaller, or see `sinfo -Nl` for larger nodes.
    .portal = No node in its partition has more memory. Make the problem smaller, or look for larger nodes in another partition.
count-cpus =
    { $count ->
        [one] { $count } CPU
       *[other] { $count } CPUs
    }
why-use = It kept { $busy } of { $cpus } busy, and it took { $peak } of the { $memory } of memory.
why-guest-use = It kept { $busy } of { $cpus } busy, and its guest took { $peak } of the { $memory } of memory.
next-nothing = Nothing went wrong.
next-failed-step = The script succeeded, but one of its steps did not. See which: sacct -j { $id }
    .portal = The script succeeded, but one of its steps did not. Look at its steps to see which.
next-less = Nothing went wrong. A job like it would start sooner with { $options }.
    .portal = Nothing went wrong. A job like it would start sooner if it asked only for what it needs.
why-gpu-fault = One of its GPUs was taken out of service while it held it ({ $fault }).
next-gpu-fault = Check its results; if they are wrong or missing, submit it again as it is.
next-gpu-idle = Its GPUs were mostly idle: check that the program uses them and gets its data fast enough, or ask for fewer.

## Why a job waits, and how it runs

list-and = { $first } and { $last }
list-or = { $first } or { $last }
span-instant = less than a second
count-seconds =
    { $count ->
        [one] { $count } second
       *[other] { $count } seconds
    }
count-minutes =
    { $count ->
        [one] { $count } minute
       *[other] { $count } minutes
    }
count-hours =
    { $count ->
        [one] { $count } hour
       *[other] { $count } hours
    }
count-days =
    { $count ->
        [one] { $count } day
       *[other] { $count } days
    }
count-nodes =
    { $count ->
        [one] { $count } node
       *[other] { $count } nodes
    }
count-tasks =
    { $count ->
        [one] { $count } task
       *[other] { $count } tasks
    }
count-jobs =
    { $count ->
        [one] { $count } job
       *[other] { $count } jobs
    }
count-times =
    { $count ->
        [one] { $count } time
       *[other] { $count } times
    }
moment-ahead = { $date } (in { $span })
state-in-words =
    { $state ->
        [PENDING] waiting
        [RUNNING] running
        [COMPLETING] ending
        [COMPLETED] completed
        [FAILED] failed
        [CANCELLED] cancelled
        [TIMEOUT] out of time
        [OUT_OF_MEMORY] out of memory
        [NODE_FAIL] node failed
        [PREEMPTED] preempted
        [REQUEUED] requeued
        [SUSPENDED] suspended
        [DEADLINE] missed its deadline
       *[other] { $state }
    }
tasks-in-state = { $count } { $state }
    .portal = { $state } ({ $count })
why-tasks = The tasks of array { $id } are { $states }.
    .portal = These are the tasks of array { $id }, by state: { $states }.
next-rerun-failed = To run only the failed tasks again, submit the same script with: sbatch { $option }
    .portal = Once the whole array has ended, you can run only the failed tasks again.
next-rerun-cancelled = To run the cancelled tasks, submit the same script with: sbatch { $option }
    .portal = Once the whole array has ended, you can run the cancelled tasks.
next-list-failed = Too many tasks have failed to name them here. List the state of each: sacct -X -j { $id }
    .portal = Many tasks have failed. Once the whole array has ended, you can run only those again.
why-ended = Job { $id } ended { $state } at { $ended }, after { $ran } on { $nodes }.
    .portal = Job { $id } ended at { $ended }, after { $ran } on { $nodes } (state: { $state }).
why-ended-early = Job { $id } ended { $state } at { $ended }, before it started.
    .portal = Job { $id } ended at { $ended }, before it started (state: { $state }).
why-rerun-preempted = It has gone back to the queue { $times }; its last run before that was preempted after { $ran }.
why-rerun-node = It has gone back to the queue { $times }; its last run before that lost its node after { $ran }.
why-rerun-requeued = It has gone back to the queue { $times }; its last run before that was requeued after { $ran }.
gpus-own =
    { $count ->
        [one] its GPU
       *[other] its { $count } GPUs
    }
gpus-memory =
    { $count ->
        [one] , and used up to { $peak } of its { $whole } of memory
       *[other] , and used up to { $peak } of one's { $whole } of memory
    }
why-gpus-so-far = So far it has kept { $gpus } { $percent }% busy{ $memory }.
why-gpus-kept = It kept { $gpus } { $percent }% busy{ $memory }.
why-gpu-idle = One has been idle for the last { $span }.
gpu-part = { $shards }/{ $all } of a GPU
gpu-part-own = its { $shards }/{ $all } of a GPU
why-gpu-memory = It was stopped because it used { $used } of GPU memory, and its part of the shared GPU has { $limit }.
next-more-gpu-memory = Ask for more, such as --gpu-memory={ $memory }.
    .portal = Ask for more GPU memory, such as { $memory }.
asks-gpu-memory = { $memory } of GPU memory
supply-shards =
    { $count ->
        [0] no shard of a GPU
        [one] at most 1 shard of a GPU
       *[other] at most { $count } shards of one GPU
    }
supply-shards-memory =
    { $count ->
        [one] at most 1 shard of a GPU ({ $memory })
       *[other] at most { $count } shards of one GPU ({ $memory })
    }
why-running = Job { $id } has been running on { $nodes } for { $ran }.
why-pull-resolving = { $node } is pulling its container image, and is reading the image's manifest.
why-pull-downloading = { $node } is pulling its container image, and has { $done } of { $total }.
why-pull-unpacking = { $node } has pulled its container image, and is unpacking it.
why-pull-is-free = That does not count against its time limit.
why-use-so-far = So far it has kept { $busy } of { $cpus } busy, and it has taken up to { $peak } of the { $memory } of memory.
why-being-cancelled = { $by } has cancelled it, and its processes are being stopped.
why-being-requeued = It is being stopped because { $cause }. It will then go back to the queue.
why-being-evicted = It is being stopped because { $cause }. It will then end, since it may not be requeued.
why-completing = Its script has ended, and its steps are being stopped.
why-suspended = An admin has suspended it. Its time limit does not run until it is resumed.
why-runs-out = Its limit of { $limit } runs out at { $when }.
why-endless = It has no time limit.
why-started = Job { $id } started on { $nodes } { $ran } ago.
why-node-away = The worker on { $nodes } is not connected, so turno cannot see whether the job still runs.
why-node-silent = { $nodes } is down: it has not been heard from for more than { $span }. The job may still be running there, or may have ended.
why-kept = The job is kept. When the node returns, turno takes the job's result or lets it run on.
why-cancel-waits = { $by } has cancelled it. It ends when the node returns, or when the node has been silent for { $span }.
why-requeue-waits = It is being stopped because { $cause }. It goes back to the queue when the node returns, or when the node has been silent for { $span }.
why-stop-waits = It is to be stopped because { $cause }, and that waits for the node.
why-fenced = This cluster gives up on a node's jobs when the node has been silent for { $span }, and requeues those that allow it.
next-await-node = The safe choice is to wait for the node.
next-force-requeue = To run it again elsewhere, at the risk of two copies writing the same files: scontrol requeue { $id }
    .portal = You can run it again elsewhere, at the risk of two copies writing the same files.
next-force-cancel = To give it up: scancel { $id }
    .portal = To give it up, cancel it.
why-supervisor = Its supervisor process on { $node } does not answer, so its end or its time limit may be noticed late. The staff have been told.
next-follow = Follow its output: turno logs -f { $id }
    .portal = Follow its output while it runs.
wait-pending = Job { $id } is pending ({ $reason }). It was submitted { $waited } ago.
    .portal = Job { $id } is waiting. It was submitted { $waited } ago.
wait-held = It is held, and will not start until it is released.
next-release = Release it: scontrol release { $id }
    .portal = Release it to let it start.
wait-admin = An admin holds it, and it will not start until an admin releases it.
next-ask-release = Ask an admin why, and to run: scontrol release { $id }
    .portal = Ask the staff why it is held, and ask them to release it.
wait-directory = turno holds it, because a directory that its owner's jobs use does not answer. It is released when the directory answers again.
next-directory = If this job does not use that directory: scontrol release { $id }
    .portal = If this job does not use that directory, release it.
wait-restored = It is held, because the cluster's database was restored from a backup, and the job may have run since that backup.
next-restored = Look for its output. If it has run: scancel { $id }. If not: scontrol release { $id }
    .portal = Look for its output. If it has run, cancel it. If it has not, release it.
wait-begin = It asked not to start before { $when }.
next-sooner = To let it start sooner: { $command }
    .portal = You can let it start as soon as there is room.
wait-licenses = It waits for licences that other jobs hold: { $names }.
wait-deadline = To meet its deadline, it must start by { $when }.
wait-throttle = The array lets { $tasks } run at once, and has { $running } running.
next-throttle = To run more at once: { $command }
    .portal = You can let twice as many tasks run at once.
wait-reservation = Its reservation { $name } begins at { $when }.
wait-reservation-barred = Its reservation { $name } is no longer for { $user }, so it cannot start.
wait-reservation-gone = Its reservation { $name } has ended or was deleted, so it cannot start.
next-unreserved = To run outside the reservation: { $command }
    .portal = You can run it outside the reservation.
wait-rule = The lab's rules hold it back: { $breach }
wait-rules = The lab's rules hold it back.
next-limits = See your limits and what counts against them: turno user show
    .portal = See your limits and what counts against them. If you need more, ask the staff.
wait-reservation-ends = It will be stopped by { $end }, when its reservation ends.
wait-misfit = It cannot run on the cluster as that now is: { $misfit }.
next-change = Change it with `scontrol update JobId={ $id }`, or cancel it: scancel { $id }
    .portal = Cancel it, and submit a job that fits the cluster.
awaited-namesake = job { $job }, which has the same name, to end
awaited-start = job { $job } to start
awaited-delay = { $delay } to pass after the start of job { $job }
awaited-end = job { $job } to end
awaited-success = job { $job } to succeed
awaited-failure = job { $job } to fail
awaited-pair = the task with the same index in job { $job } to succeed
awaited-more = { $count } more
awaited-both = { $first }, and for { $last }
awaited-either = { $first }, or for { $last }
wait-dependency = It waits for { $awaited }.
wait-in-vain = It waits for { $awaited }, and that can no longer happen, so it will never start.
next-see-fate = See what became of that job: turno why { $job }
    .portal = See what became of job { $job }.
next-see-progress = See how far that is: turno why { $job }
    .portal = See how far job { $job } has got.
next-lift = To run it all the same: { $command }
    .portal = To run it all the same, remove its dependency.
next-else-cancel = Otherwise cancel it: scancel { $id }
    .portal = Otherwise, cancel it.
wait-kept = There is room for it now, but it could still be running when job { $other } is to start there.
wait-kept-until = There is room for it now, but it could still be running when job { $other } is to start there at { $when }.
wait-no-backfill = There is room for it now, but job { $other } is first in line there, and backfill is off.
plan-preempting = Preemptible jobs are making way for it on { $nodes }, so it should start by { $when }.
plan-whole = It should start by { $when } on { $nodes }: sooner if other jobs end early, and later if one of higher priority needs its nodes.
plan-partial = Only the first { $planned } waiting jobs are planned, and its turn comes after { $when }.
plan-endless = Its start cannot be foreseen, because it waits for a job that has no time limit.
plan-preemptible = It is preemptible, so it starts only on nodes that no other job wants, and has no planned start.
why-rerun-pilot = That is because { $cause }.
pilots-partition = The partition { $partition } gets its nodes from Slurm, in pilot allocations that serve only { $user }.
pilots-soon = No pilot is queued or running; one is about to be submitted.
pilots-retry = No new pilot is tried before { $when }.
pilots-most-for-user = { $user } has as many pilots as one user may.
pilots-most-in-all = The partition has as many pilots as it may, so the next comes when one leaves.
pilots-no-submitter = No pilot can be submitted until the worker on { $node } is back.
pilots-unasked = Slurm could not be asked about the pilots: { $cause }.
pilot-submitting = The pilot { $id } is being submitted.
pilot-queued = The pilot { $id } is job { $job } in Slurm ({ $state }), and has not joined yet.
pilot-running = The pilot { $id } runs as { $nodes } until { $when }, and takes only jobs whose time limit ends before that.
pilot-endless = The pilot { $id } runs as { $nodes }.
pilot-refused = The pilot { $id } could not be submitted{ $because }
pilot-killed = The pilot { $id }, job { $job }, was ended in Slurm ({ $state }){ $because }
pilot-useless = The pilot { $id } started, and left because it could take none of the waiting jobs{ $because }
pilot-silent = The pilot { $id } was lost{ $because }
next-pilots = Leave it in the queue; `turno pilot list` shows the pilots.
    .portal = Leave it in the queue until a pilot can take it.
next-pilots-troubled = Leave it in the queue, as turno tries again. If this goes on, show `turno pilot list --all` to whoever runs turno.
    .portal = Leave it in the queue, as turno tries again. If this goes on, tell the staff.
plan-nodes-away = It has no planned start until those nodes are back.
plan-none = It has no planned start yet, since only the first { $planned } waiting jobs are planned.
next-smaller = With { $change } it would start now: { $command }
    .portal = With { $change } it would start now.
next-ask-nodes = Ask an admin when the nodes return; `sinfo -R` and `sinfo -T` show what is known.
    .portal = See what is known about the nodes, or ask the staff when they return.
next-leave = Leave it in the queue: no smaller request would start now, and submitting again would only reset its age.
asks-memory = { $memory } of memory
asks-all-memory = all memory
asks-per-cpu = { $amount } for each CPU
asks-per-gpu = { $amount } for each GPU
asks-per-node = { $amount } on each node
asks-per-task = { $amount } for each task
asks-time = a time limit of { $limit }
asks-shared = a shared node
asks-any-node = any node, and no --nodelist,
    .portal = a free choice of nodes
asks-partition = the partition { $names }
needs-own-nodes = { $needs } on { $nodes } of its own
needs-nodes = { $needs } on { $nodes }
needs-named = { $needs }, with { $nodes },
needs-no-limit = with no time limit
needs-time = for { $limit }
wait-needs = It needs { $needs } in { $partitions }, { $time }.
wait-each-needs = Each task needs { $needs } in { $partitions }, { $time }.
supply-one = The one node that it could use has { $free } free, and { $memory } of memory.
supply-many = The { $nodes } nodes that it could use have { $free } free, at most { $cpus } and { $memory } of memory on one; { $idle }.
supply-none-idle = none is idle
supply-idle =
    { $count ->
        [one] { $count } is idle
       *[other] { $count } are idle
    }
away-gpu = GPU { $position } of { $node } is out of service: { $cause }.
away-for-user = { $node } cannot run it for now: { $cause }.
away-scratch = It asks for { $asked } of scratch space, and no node that it could use has more than { $free } free.
away-drained =
    { $count ->
        [one] { $names } is out of service since { $since }: { $reason }.
       *[other] { $names } are out of service since { $since }: { $reason }.
    }
away-down =
    { $count ->
        [one] { $names } is down, with no worker connected.
       *[other] { $names } are down, with no worker connected.
    }
away-maintenance = { $nodes } for maintenance
away-for-now = further notice
away-soon = The reservation { $name } takes { $nodes } from { $when } until { $until }, and the job might not end before that.
away-reserved = The reservation { $name } has { $nodes } until { $until }.
ahead-fairshare = { $jobs } from users who have used less of their share lately
ahead-own = { $jobs } of { $user }'s own
ahead-age = { $jobs } that came earlier
ahead-overdue = { $jobs } overdue after a long wait
ahead-partition = { $jobs } in a partition that goes first
ahead-qos = { $jobs } with a higher QOS
ahead-size = { $jobs } favoured for size
ahead-nice = { $jobs } with a lower --nice
    .portal = { $jobs } with a more favourable priority adjustment
order-overdue = No job is ahead of it: it has waited so long that it goes first.
order-first = No job is ahead of it.
order-at-least = At least { $count } jobs are ahead of it: { $groups }.
order-alike =
    { $count ->
        [one] Ahead of it is { $groups }.
       *[other] Ahead of it are { $groups }.
    }
order-mixed = { $count } jobs are ahead of it: { $groups }.
order-share = { $user } accounts for { $percent }% of the cluster's recent use, and ranks { $rank } of { $all } in fairshare (see sshare). Use counts half after { $span }.
    .portal = { $user } accounts for { $percent }% of the cluster's recent use, and ranks { $rank } of { $all } in fairshare. Use counts half after { $span }.

## Mail about jobs

job-began = Job { $id } ({ $name }) has started
job-ended = Job { $id } ({ $name }) ended: { $state }
job-requeued = Job { $id } ({ $name }) was requeued
job-time-used = Job { $id } ({ $name }) has used { $percent }% of its time limit
job-disappointed = Job { $id } ({ $name }) can never start
job-node-silent = Job { $id } ({ $name }) is on a node that does not answer
job-unattended = Job { $id } ({ $name }) has lost its srun or salloc
array-began = Job array { $id } ({ $name }) has started
array-ended = Job array { $id } ({ $name }) ended: { $state }
about-requeue = Its run ended as { $state }{ $because } It will start again from the beginning, with no action from you.
about-time-used = It will be stopped at { $end }. If it needs longer, have it save its state, or ask the staff for more time now.
about-dependency = Its dependency ({ $dependency }) can no longer be met.
next-dependency = Cancel it with `scancel { $id }`, or let it run with `scontrol update JobId={ $id } Dependency=`.
    .portal = Cancel it, or remove its dependency to let it run.
about-unattended = The srun or salloc that started it has not been connected for ten minutes or more. The job keeps its resources and its output until that command returns, or until its time limit.
next-unattended = If that command is gone for good: scancel { $id }
    .portal = If that command is gone for good, cancel the job.
next-failed-tasks = To run again only the tasks that did not complete, submit it with --array={ $tasks }
    .portal = You can run again only the tasks that did not complete: { $tasks }.
next-list-tasks = To list the tasks: sacct --jobs={ $id }
    .portal = See the tasks on the page of job { $id }.
heading-failed-task = The first task that did not complete
heading-some-task = One of its tasks
heading-next = What to do next
heading-output = The end of its output
heading-errors = The end of its errors
fact-job = Job
fact-name = Name
fact-state = State
fact-tasks = Tasks
fact-exit-code = Exit code
fact-signal = Signal
fact-submitted = Submitted
fact-started = Started
fact-ended = Ended
fact-run-time = Run time
fact-time-limit = Time limit
fact-restarts = Restarts
fact-partition = Partition
fact-nodes = Nodes
fact-cpu = CPU efficiency
fact-memory = Memory efficiency
fact-gpu = GPU efficiency
fact-gpu-memory = GPU memory
fact-output = Output
fact-errors = Errors
count-gpus =
    { $count ->
        [one] { $count } GPU
       *[other] { $count } GPUs
    }
share-of = { $percent }% of { $whole }
share-at-peak = { $percent }% ({ $peak } of { $whole })
help-by-reply = Need help? Reply to this mail, and the staff get a ticket with this job attached.
help-by-command = Need help? Run: turno ticket open --job { $id }
    .portal = Need help? Ask for it on the job’s page, at the link above.
digest-subject = { $count } updates on your jobs: { $summary }
digest = Much happened to your jobs in a short time, so it is all in one mail.
digest-began =
    { $count ->
        [one] { $count } start
       *[other] { $count } starts
    }
digest-requeued = { $count } requeued
digest-node-silent = { $count } on a node that does not answer
digest-about-silence = Jobs on a node that does not answer are kept, and may still be running. The safe choice is to wait for the node. `scontrol requeue ID` runs one again elsewhere, at the risk of two copies, and `scancel ID` gives it up.
digest-warned =
    { $count ->
        [one] { $count } warning
       *[other] { $count } warnings
    }
digest-more = And { $count } more, which `sacct` lists.
digest-help = `turno why ID` explains any of them, and `turno logs ID` shows its output.

## Mail about tickets

ticket-received = We have your request, as ticket { $ticket }. The staff will answer as soon as they can.
ticket-opened = { $author } opened ticket { $ticket }:
ticket-written = { $author } wrote on ticket { $ticket }:
ticket-noted = { $author } wrote an internal note on ticket { $ticket }. A reply to this mail is internal too.
ticket-closed = Ticket { $ticket } is closed. If the matter is not settled, a reply opens it again.
ticket-reopened = { $author } reopened ticket { $ticket }.
ticket-assigned = { $author } assigned ticket { $ticket } to you.
ticket-copied = { $author } added you to ticket { $ticket }.
ticket-asks-for = The ticket asks for an exception to the rule { $rule }, until { $until }: { $limits }
ticket-asks-to-lift = The ticket asks to lift the whole rule { $rule }, until { $until }.
ticket-unproven = This came by mail, and only its From line says who wrote it.
ticket-attached = Attached: { $names }
ticket-left-out = Left out, as too large or too many (at most { $size } each): { $names }
ticket-outsider = { $author } is not on the ticket, so this went to the staff alone. If it is one of you, send it again from your registered address.
ticket-kept-as-note = A mail in your name became an internal note on ticket { $ticket }, because it answered no mail of yours. To reach the requester, reply to this one.
ticket-by-reply-alone = To answer, reply to this mail.
ticket-by-reply = To answer, reply to this mail. On the cluster: turno ticket show { $ticket }
    .portal = To answer, reply to this mail, or use the link above.
ticket-by-command = To read it all and answer: turno ticket show { $ticket }, turno ticket reply { $ticket }
    .portal = To read it all and answer, use the link above.

## The lab's rules and its people

sign-in-subject = Your link to sign in
sign-in = This link signs you in to the portal. It works once, and for { $minutes } minutes. Pass it on to nobody.
sign-in-unasked = If you did not ask for it, you need do nothing.
sign-in-unconfirmed-subject = This address cannot sign in yet
sign-in-unconfirmed =
    An admin has recorded this address for the account { $name }, and its owner has not confirmed it.

    Log in to the cluster as { $name } and run `turno user confirm-address { $address }`. If you have no shell there, ask the staff to confirm it as root.
note-linked-subject = A sign-on is linked to your account
note-linked = { $identity } can now sign in as you. If you did not link it, tell the staff at once.
note-address-subject = The addresses of your account have changed
note-address =
    { $by } has changed the addresses of the account { $name }. They are now: { $addresses }

    If you did not expect this, tell the staff at once.
note-stopped-subject = Job { $job } was stopped
note-stopped =
    Job { $job } was stopped: { $breach }

    To appeal: turno ticket open --kind appeal --job { $job }
    .portal =
        Job { $job } was stopped: { $breach }

        To appeal, use the link below to open the job's page.
note-directory-subject = A directory that your jobs use does not answer
note-directory =
    On { $nodes }, a job of yours is stuck in a directory that does not answer. The staff have been told.

    Your waiting jobs may be held until it answers again, and then start by themselves. To start one that does not use that directory: scontrol release ID
    .portal =
        On { $nodes }, a job of yours is stuck in a directory that does not answer. The staff have been told.

        Your waiting jobs may be held until it answers again, and then start by themselves. To start one that does not use that directory, use the link below, open the job and release it.
note-idle-subject = Job { $job } holds an idle GPU
note-idle = A GPU of job { $job } has been idle for { $idle }. { $message } (rule { $rule })
note-idle-last-subject = Job { $job } holds an idle GPU
note-idle-last = A GPU of job { $job } has been idle for { $idle }, and the job is cancelled if it stays so for { $time }. { $message } (rule { $rule })
note-app-idle-subject = { $app } is idle and will be stopped
note-app-idle = Your { $app } (job { $job }) has been idle for { $idle }. It is stopped if it stays so for { $time }, and what is not saved is then lost. To keep it running, open it: turno app open { $job }
    .portal = Your { $app } (job { $job }) has been idle for { $idle }. It is stopped if it stays so for { $time }, and what is not saved is then lost. To keep it running, use the link below and open it.
note-app-stopped-subject = { $app } was stopped
note-app-stopped = Your { $app } (job { $job }) was stopped after it had been idle for { $idle }, so that others can use its resources. Your saved files are kept. You can start it again.
note-disk-subject = You use too much disk space
note-disk =
    { $breach }

    If that is still so in { $time }, your jobs will wait until it is not.
note-exception-subject = You have an exception to the rule { $rule }
note-exception =
    { $message }

    For you, until { $until }, { $limits }: { $reason }
note-lifted-subject = You have an exception to the rule { $rule }
note-lifted =
    { $message }

    For you, until { $until }, it is lifted: { $reason }
note-warning-subject = A warning about your use of the cluster
note-warning =
    You have a warning: { $grounds }

    To appeal: turno ticket open --kind appeal
    .portal =
        You have a warning: { $grounds }

        To appeal, use the link below.
note-suspension-subject = Your access is suspended
note-suspension =
    Your access is suspended: { $grounds }

    To appeal: turno ticket open --kind appeal
    .portal =
        Your access is suspended: { $grounds }

        To appeal, use the link below.
note-suspension-until-subject = Your access is suspended
note-suspension-until =
    Your access is suspended until { $until }: { $grounds }

    To appeal: turno ticket open --kind appeal
    .portal =
        Your access is suspended until { $until }: { $grounds }

        To appeal, use the link below.
note-revocation-subject = Your access is revoked
note-revocation =
    Your access is revoked: { $grounds }

    To appeal: turno ticket open --kind appeal
    .portal =
        Your access is revoked: { $grounds }

        To appeal, use the link below.
note-reinstatement-subject = Your access is restored
note-reinstatement = Your access is restored: { $grounds }
note-sponsor-subject = { $name } names you as sponsor
note-sponsor =
    { $name } asks to use the cluster, for: { $purpose }
    Profile: { $profile }

    Answer with `turno user confirm { $name } --revision { $revision }` or `decline`.
    .portal =
        { $name } asks to use the cluster, for: { $purpose }
        Profile: { $profile }

        To confirm or decline the request, use the link below.
note-approved-subject = Your access is approved
note-approved = Your account is { $name }. Begin with `turno rules accept`.
    .portal = Your account is { $name }. To begin, use the link below and accept the rules.
note-declined-subject = Your request for access is declined
note-declined = The reason: { $reason }

## Tickets that turno opens

matter-access-subject = { $name } asks for access
matter-access =
    { $name } asks to use the cluster, for: { $purpose }
    Profile: { $profile }
    Sponsor: { $sponsor }
matter-approval =
    { $name } waits for approval, to use the cluster for: { $purpose }

    An admin answers with `turno user approve { $name } --revision { $revision }` or `decline`.
    .portal =
        { $name } waits for approval, to use the cluster for: { $purpose }

        An admin approves or declines it in the portal, under People.
matter-approved = { $by } approved it.
matter-declined = { $by } declined it: { $reason }
matter-renamed = The request is now for the user name { $name }, instead of { $former }.
matter-withdrawn = { $by } withdrew the request.
matter-case-subject = Case { $case }: { $user } and the rule { $rule }
matter-case =
    { $what }.
    { $message }

    `turno case close { $case }` or `turno case exempt { $case }` answers it.
    .portal =
        { $what }.
        { $message }

        The case is closed on its page in the portal.
matter-case-closed = { $by } closed the case: { $reason }
matter-drain-subject = { $nodes } drained: { $reason }
matter-drain =
    { $by } drained { $nodes }: { $reason }

    When it is fixed: scontrol update NodeName={ $nodes } State=RESUME
    .portal =
        { $by } drained { $nodes }: { $reason }

        When it is fixed, resume the node in the portal, under Nodes.
matter-ailment-subject = { $nodes } drained: { $reason }
matter-ailment =
    No job starts on { $nodes } while this lasts: { $reason }

    `turno doctor` there says more.
matter-gpu-subject = GPU { $gpu } of { $nodes } is out: { $reason }
matter-gpu =
    GPU { $gpu } of { $nodes } is given to no job: { $reason }

    When it is fixed: scontrol update NodeName={ $nodes } State=RESUME
    .portal =
        GPU { $gpu } of { $nodes } is given to no job: { $reason }

        When it is fixed, resume the node in the portal, under Nodes.
matter-silent-subject = { $nodes } is down
matter-silent =
    { $nodes } has not been heard from for longer than node_timeout. Any jobs there are kept, and may still be running.

    Start its worker or repair its network, and the jobs go on. If the machine is off for good, this requeues them: scontrol update NodeName={ $nodes } State=DOWN Reason=off
    .portal =
        { $nodes } has not been heard from for longer than node_timeout. Any jobs there are kept, and may still be running.

        Start its worker or repair its network, and the jobs go on. If the machine is off for good, take it down in the portal, under Nodes, which requeues them.
matter-account-subject = { $nodes } cannot look up accounts
matter-account =
    On { $nodes }, { $reason }. That user's jobs wait or run elsewhere, and `sinfo -R` lists any other such users.

    Try `getent passwd { $by }` there. The worker keeps trying by itself.
matter-directory-subject = A directory of { $by } does not answer
matter-directory =
    On { $nodes }, { $reason }. That user's batch jobs wait until it does, and other users' jobs go on.

    Look for a hung mount with `dmesg` there.
matter-supervisor-subject = { $nodes }: { $reason }
matter-supervisor =
    On { $nodes }, { $reason }. The node's other jobs go on.

    The worker's log has the process id. If the process is stopped, `kill -CONT` resumes it, and so does cancelling the job.
matter-over = That is over on { $nodes }.
matter-granted = { $by } granted an exception to the rule { $rule }, until { $until }: { $limits }
matter-lifted = { $by } lifted the whole rule { $rule }, until { $until }.

## Announcements, maintenance and changes of the configuration

note-announcement-subject = { $subject }
note-announcement =
    { $text }

    Written by { $by }.
announcement-has-more = { $subject } (to read it: turno announce --list)
note-maintenance-subject = Maintenance from { $start }
note-maintenance = Maintenance of { $nodes } is planned from { $start } to { $end }. A job there starts before it only if its time limit ends in time.
note-maintenance-open-subject = Maintenance from { $start }
note-maintenance-open = Maintenance of { $nodes } is planned from { $start } until further notice. A job there starts before it only if its time limit ends in time.
note-maintenance-over-subject = The maintenance is over
note-maintenance-over = The maintenance of { $nodes } is over.
note-maintenance-off-subject = The maintenance is called off
note-maintenance-off = The maintenance that was planned for { $start } is called off.
note-stranded-subject = Some of your jobs can no longer start
note-stranded =
    The cluster’s settings have changed. Waiting jobs of yours that can no longer start: { $count }

    { $jobs }

    They stay in the queue. Change them with `scontrol update`, or cancel them.
    .portal =
        The cluster’s settings have changed. Waiting jobs of yours that can no longer start: { $count }

        { $jobs }

        They stay in the queue until you change or cancel them.
wait-partition-closed = The staff have stopped the partition { $names }. Its jobs start when they open it again.
notice-reserved = The reservation { $name } holds CPUs or GPUs for you. To use them, give --reservation={ $name }.
ticket-asks-for-time = The ticket asks to add { $more } to the job’s time limit of { $limit }.
matter-time-granted = { $by } raised the time limit of job { $job } to { $limit }.

## Welcome mail and classes

welcome-account-subject = Welcome to { $cluster }
welcome-account = You can now use the cluster { $cluster }. Your account is { $name }.
welcome-link = The link below signs you in, once, within { $days } days. After that, the sign-in page mails you another.
welcome-no-link = Log in to the cluster as { $name }. There, `turno login` gives you a link to the portal.
note-class-member-subject = You are in the class { $title }
note-class-member = You are in the class { $title } until { $until }. Its sponsor, { $sponsor }, can read the script and the output of each job that you run in the account { $name }, and sees how much you use.
note-class-invited-subject = { $sponsor } invites you to the class { $title }
note-class-invited =
    If you join the class { $title }, { $sponsor } can read the script and the output of each job that you run in the account { $name }.

    To join: turno class join { $name }
    .portal =
        If you join the class { $title }, { $sponsor } can read the script and the output of each job that you run in the account { $name }.

        To join, use the link below.
note-class-over-subject = You are no longer in the class { $title }
note-class-over = You are no longer in the class { $name }. Your access to the cluster goes on.
note-class-access-over-subject = You are no longer in the class { $title }
note-class-access-over = You are no longer in the class { $name }, so your access to the cluster has ended. This is no sanction. Your running jobs finish, your waiting jobs are cancelled, and your files stay. To go on using the cluster, open a ticket.
notice-class = This job is in the class { $name }, so { $sponsor } can read its script and its output.
