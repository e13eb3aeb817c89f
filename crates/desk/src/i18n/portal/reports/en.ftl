
## The committee's report

report-title = Report for the committee
report-period = { $cluster }, from { $first } to { $last }
report-made = Made on { $date }. Times are in the zone { $zone }.
report-print-hint = To print it or save it as a PDF, use your browser’s Print command.
report-percent = { $amount }%
report-of-capacity = { $share } of capacity
report-user-count = { $count ->
    [one] of { $count } user
   *[other] of { $count } users
}
report-longest-is = longest: { $time }
report-answered-in = median answer: { $time }
report-share = Share

## Use and capacity

report-use = Use and capacity
report-use-hint = A job holds its CPUs and GPUs while it runs, whether or not it keeps them busy. Capacity is what all nodes had up to now, including those out of service. Utilisation is the hours held, divided by the capacity.
report-estimated = The capacity before { $date } was not recorded, and is taken to be that of the week after.
report-capacity = Capacity
report-held = Held by jobs
report-utilisation = Utilisation
report-out-of-service = Out of service

## Idle GPUs

report-idle-gpus = Idle GPU hours
report-idle-gpus-hint = The load of a job’s GPUs is sampled while it runs. A GPU that is held for ten hours at a mean load of 30% is busy for three hours and idle for seven.
report-gpu-busy = Held and busy
report-gpu-idle = Held but idle
report-gpu-unmeasured = Held, load not measured
report-gpu-free = Held by no job
report-gpu-idle-short = GPUs idle

## Waits

report-waits = Waits
report-waits-hint = These are the jobs that first started in the period. A wait lasts from submission until that start. It begins later if the job was held, or waited for another job or for a start time that its owner chose.
report-wait = Wait
report-wait-ranges = Jobs by length of wait
report-mean-wait = Mean wait
report-longest = Longest
report-overall = { $time } overall
report-up-to = Up to { $time }
report-over = Over { $time }

## Who used the cluster

report-by-group = Use by group (account)
report-by-sponsor = Use by present sponsor
report-by-partition = Use by partition
report-no-account = No account
report-no-sponsor = No sponsor
report-no-partition = Not recorded
report-others = All others

## Tickets, publications and decisions

report-tickets = Tickets and answer times
report-tickets-hint = These are the tickets that were opened in the period. The answer time runs until the first reply of the staff, including nights and weekends. Only tickets that users wrote have one.
report-opened = Opened
report-closed = Closed
report-answered = Answered
report-unanswered = Still unanswered
report-median-answer = Median answer time
report-publications-hint = Users report their own publications. These are from the years that the period touches, or have no year and were reported in the period.
report-reported-by = Reported by
report-publications-left-out = Further publications that are not listed: { $count }. Choose a shorter period.
report-decisions = Decisions
report-decisions-hint = These come from the audit log. Decisions on access are counted. Policy changes, sanctions, exceptions and closed cases are also listed.
report-log-pruned = The entries before { $date } have been pruned, and are missing here.
report-go-verify = Check the log
report-go-summary = See the effect of each rule

## Export

report-export = Hours for a spreadsheet
report-rows = One row for each
report-month = Month
report-day = Day
report-numbers = Your spreadsheet uses
report-decimal-point = a decimal point (1.5)
report-decimal-comma = a decimal comma (1,5)
report-download = Download
