# Refusals, warnings and causes about people, rules, tickets and the portal.

## Frames of violations

rule-violation = { $text }. { $message } (rule { $rule })
rule-violation-article = { $text }. { $message } (rule { $rule }, article { $article })
rule-limit = { $text } (limit { $limit })
    .portal = { $text }

## Amounts and the names of limits

# This has no value, so it matches no text. Other messages insert it.
rule-limit-name =
    .words =
        { $limit ->
            [job_cpus] CPUs per job
            [job_gpus] GPUs per job
            [job_memory] Memory per job
            [job_nodes] Nodes per job
            [job_time] Time per job
            [running_jobs] Jobs at once
            [running_cpus] CPUs at once
            [running_gpus] GPUs at once
            [running_memory] Memory at once
            [queued] Waiting jobs
            [cpu_hours] CPU hours
            [gpu_hours] GPU hours
            [disk_space] Disk space
            [disk_files] Files on disk
            [signature] Signature
           *[other] { $limit }
        }
rule-amount = { $limit } = { $text }
    .portal = { rule-limit-name.words } = { $text }
rule-amounts = { $limit } = { $text }, { $text_more }
    .portal = { rule-limit-name.words } = { $text }, { $text_more }
rule-amount-memory = { $size } of memory
rule-amount-disk = { $size } of disk space
rule-amount-cpu-hours = { $count } CPU hours
rule-amount-gpu-hours = { $count } GPU hours
rule-amount-whole-nodes = { $text } by taking whole nodes with --exclusive
rule-amount-whole-cores = { $text } by taking all threads of its cores
rule-write-size = write a size with its unit, like "64G"
rule-write-time = write a time with its unit, like "12h" or "2d"
rule-write-count = write a whole number from 0 up

## Limits

rule-own-limit = the limit
rule-shared-limit = the shared limit
rule-no-time-limit = the job has no time limit; give it one with --time
    .portal = the job has no time limit; fill in “Time limit”
rule-job-time = the job asks for a time of { $asked }; ask for --time={ $max } or less
    .portal = the job asks for a time of { $asked }; set “Time limit” to { $max } or less
rule-no-jobs = no job may run here; ask the staff for an exception
rule-job-hours = the job could take { $text_asked }, and a { $period } has { $text_max }; ask for less time
rule-job-size = the job asks for { $text_asked }, and the limit is { $text_max }; ask for less
rule-job-at-once = the job asks for { $text_asked }, and { $text_limit } is { $text_max } at once; ask for less
rule-hours-used = it could take { $text_asked }, and { $text_used } of this { $period }'s { $text_max } are used or set aside for running jobs; it starts when they suffice, or sooner with a shorter time limit
rule-in-use = { $text_limit } is { $text_max } at once, with { $text_used } in use; it starts when enough have ended
rule-queue-full = { $text_limit } is { $max } waiting jobs or tasks, with { $waiting } there and { $asked } more asked for; submit fewer, or later
rule-partition-closed = the partition { $partition } is not open to you; use --partition={ $name }
    .portal = the partition { $partition } is not open to you; choose { $name } under “Partition”
rule-partition-closed-two = the partition { $partition } is not open to you; use --partition={ $name } or { $other }
    .portal = the partition { $partition } is not open to you; choose { $name } or { $other } under “Partition”
rule-partition-closed-three = the partition { $partition } is not open to you; use --partition={ $name } or { $second } or { $other }
    .portal = the partition { $partition } is not open to you; choose { $name }, { $second } or { $other } under “Partition”
rule-disk-used = { $text_used } are in use, and the limit is { $text_max }; delete some, and run `turno user measure`
    .portal = { $text_used } are in use, and the limit is { $text_max }; delete some, and use “Measure now” under “Usage and limits”
rule-disk-upload = the upload has at least { $text_files } ({ $text_size }), and your limit of { $text_max } leaves { $text_left }; upload less, or make room with `turno uploads`, or delete files and run `turno user measure`
    .portal = the upload has at least { $text_files } ({ $text_size }), and your limit of { $text_max } leaves { $text_left }; upload less, or go to “Usage and limits” to delete old uploads, or to use “Measure now” after you have deleted files

## Other rules about jobs

rule-mail-address = { $address } is not your address; leave out --mail-user
rule-mail-domain = { $text }, or use one at { $text_domain }
rule-idle-gpu = a GPU of the job has been idle for { $time }
rule-idle-gpu-last = { $text }, and the job is cancelled if it stays so for { $time }
rule-native-code = it runs native code
rule-owner-suspended = its owner was suspended
rule-owner-revoked = its owner's access was revoked

## Signatures and cases

rule-signature = { $text_place } matches the signature { $id } ({ $words })
rule-signature-program = { $text_place }, which runs { $program }, matches the signature { $id } ({ $words })
rule-signature-line = line { $count } of the script
rule-signature-process = a process's command
rule-signature-file = a running program's file
rule-signature-exempt = { $text }; if this is honest work, ask the staff to exempt it
rule-no-case = there is no case { $id }; `turno case list` shows them
    .portal = there is no case { $id }; “Policy cases” shows them
rule-case-closed = case { $id } was closed already, by { $name }

## What the rules require of a person

rule-access-ended = the access of { $name } is { $text_state }; `turno user show` says why, and the staff hear appeals
    .portal = the access of { $name } is { $text_state }; “Settings” says why, and the staff hear appeals
rule-suspended-until = suspended until { $until }
rule-access-expired = the access of { $name } expired at { $time }; ask an admin to extend it
rule-other-uid = { $name } was registered with another uid; ask an admin to run `turno user set { $same_name }`
    .portal = { $name } was registered with another uid; ask an admin to save that record again under “People”
rule-not-approved = your request for access is not approved yet
rule-not-registered = you are not registered; ask for access with `turno user request`
    .portal = you are not registered; ask for access first
rule-no-purpose = you have no registered purpose; tell an admin yours
rule-no-sponsor = you have no active sponsor; ask an admin to record one
rule-rules-changed = the rules have changed since you accepted them; run `turno rules accept`
    .portal = the rules have changed since you accepted them; read and accept them again
rule-rules-not-accepted = you have not accepted the rules; run `turno rules accept`
    .portal = you have not accepted the rules; read and accept them first
rule-rules-outdated = these are not the rules in force; read them again
rule-needs-purpose = say what it is for (--purpose)
    .portal = fill in “Purpose”
rule-needs-sponsor = name your sponsor's account (--sponsor)
    .portal = give your sponsor's user name under “Sponsor”

## The policy

rule-policy-stays = { $text }; the policy in force stays so
rule-policy-folder = cannot read the policy's folder { $path }
rule-policy-unknown-name = the rule { $rule } names the { $kind } { $name }, which this cluster lacks
rule-policy-unknown-profile = some users have the profile { $profile }, which the policy lacks; they get its default_profile, if any

## Exceptions and sanctions

rule-unknown = there is no rule { $rule }; `turno policy show` lists them
    .portal = there is no rule { $rule }; “Policy” lists them
rule-exception-end = it must end in the future, and within ten years
rule-exception-profile = the rule { $rule } is not for the profile of { $name }; `turno user show { $same_name }` names those that are
    .portal = the rule { $rule } is not for the profile of { $name }; their page under “People” names those that are
rule-exception-limit = the rule { $rule } has no limit { $limit }; `turno policy show` lists its own
    .portal = the rule { $rule } has no limit “{ rule-limit-name.words }”; “Policy” lists its own
rule-exception-signature = the rule { $rule } has no such signature; `turno case list` shows those that were met
    .portal = the rule { $rule } has no such signature; “Policy cases” shows those that were met
rule-whole = the whole rule
rule-exception-lower = { $name } already has an exception for { $text } until { $until }, and this one would shorten or lower it; close the ticket, or end that exception first
rule-exception-unknown = { $name } has no such exception to that rule; `turno exception list` shows them
    .portal = { $name } has no such exception to that rule; “Exceptions in force” shows them
rule-exception-lifted = the whole rule { $rule } is lifted, so its granted limits do not apply; `turno exception end { $name } { $same_rule } --only whole` ends that
    .portal = the whole rule { $rule } is lifted, so its granted limits do not apply; end that exception under “Exceptions in force”
rule-exception-overruled = { $text_granted } is granted under the rule { $rule }, but the rule { $other } still has { $limit } at { $text_max }; it needs an exception too
    .portal = { $text_granted } is granted under the rule { $rule }, but the rule { $other } still has “{ rule-limit-name.words }” at { $text_max }; it needs an exception too
rule-sanction-revoked = the access of { $name } is revoked; reinstate it first
rule-sanction-end = only a suspension has an end; leave it out
rule-sanction-none = { $name } is neither suspended nor revoked

## Permissions

permission-read-job = only a job's owner or an admin may read it, or the support staff, or the sponsor of its class
permission-cancel-job = only a job's owner or an admin may cancel or signal it
permission-change-job = only a job's owner or an admin may change it
permission-rerun-job = only a job's owner may run it again
permission-job-step = only a job's owner may run a step in it or attach to it
permission-contained = a contained job may not do this; do it from outside the job
permission-contained-job = a contained job reaches only its owner's contained jobs with the same image and mounts, and no more network; do this from outside the job
permission-contained-step = a contained job starts steps only in itself and in the jobs that it has submitted
permission-job-files = only a job's owner may list or fetch its files
permission-release-job = an admin holds this job, and only an admin may release it
permission-raise-time = only an admin may raise a running job's time limit
permission-suspend-job = only an admin may suspend or resume a job; `scancel --full --signal=STOP` pauses your own
    .portal = only an admin may suspend or resume a job
permission-nice = only an admin may give a negative nice; use 0 or more
permission-other-users = this is for other users
permission-report = only an admin or an auditor may get a report on other users
permission-nodes = only an admin may manage nodes
permission-add-machine = only an admin may add a machine, on the head and as root or the head's user
permission-doctor = only an admin may check the head's database and mail
permission-tokens = only an admin may manage another user's tokens
permission-links = links are made on the head or a login node; run `turno login` there, or sign in by mail
permission-see-person = only the person, their sponsor and the staff may see this
permission-someone-else = only an admin may do this for someone else
permission-sponsor = only the sponsor or an admin may do this, on the head or with a token
    .portal = only the sponsor or an admin may do this
permission-people = only an admin may manage people, their exceptions and accounts; ask in a ticket
permission-reload-policy = only an admin may reload the policy
permission-try-policy = only an admin or an auditor may try a policy on history
permission-try-signatures = new signatures search other people's scripts, so only an admin may try them
permission-see-cases = only the staff may see cases
permission-close-case = only an admin may close a case, or support staff whom it is not about
permission-audit = only an admin or an auditor may read the audit log
permission-see-ticket = only its requester, those who are copied and the staff may see a ticket
permission-ticket-people = only its requester and the staff may change who is on a ticket
permission-notes = notes are for the staff, and not for a ticket's requester
permission-support = only the support staff and admins may do this, on the head or with a token
    .portal = only the support staff and admins may do this
permission-failed-mail = only an admin may retry or drop mail
permission-other-tokens = only an admin who is root or the head's user may make another user's tokens
permission-token-roles = your tokens carry your roles, so make them on the head
permission-confirm-address = only the account's owner, root or the head's user may confirm an address that signs in to it

## Signing in, and tokens

sign-in-account-lookup = the head cannot look up your account (uid { $uid }); try again, or tell an admin
sign-in-uid-differs = the uid { $uid } is another account on { $text_machine } than on the head ({ $name }); ask an admin to make them agree
sign-in-standby = the standby
sign-in-account-gone = the Unix account of this sign-in is gone; sign in again
sign-in-no-token = { $text }; `turno token create` on the cluster gives one
    .portal = { $text }; make one under “Settings”
sign-in-send-token = send a token, as Authorization: Bearer TOKEN
sign-in-bad-token = the token is unknown, expired or revoked
sign-in-node-port = this port is for nodes; the API is at the head's `listen`
sign-in-device-unknown = no machine waits with this code; check it, or run `turno login` again
sign-in-device-too-many = too many machines wait to sign in; try again in some minutes
sign-in-device-refused = the code was refused or has expired; run `turno login` again
sign-in-no-portal = this head serves no portal just now
sign-in-unknown = you have no such sign-in; it may have ended
sign-in-no-mail = this cluster sends no links by mail; run `turno login` on it
sign-in-link-used = this link was used, or is older than { $minutes } minutes; ask for another
sign-in-no-unix-account = there is no Unix account { $name }
sign-in-token-name = the token's name
sign-in-token-time = a token lasts from a second to ten years
sign-in-too-many-tokens = a user has at most { $max } tokens; revoke some with `turno token revoke`
    .portal = a user has at most { $max } tokens; revoke some under “Settings”
sign-in-token-unknown = there is no such token; `turno token list` shows their ids
    .portal = there is no such token; it may have been revoked already

## Requests to the head

request-too-many-open = you have { $max } requests open; let some end
request-too-many-connections = too many connections are open; close some
request-too-many-attempts = there were too many attempts; try again in { $count } seconds
request-no-database = the head cannot use its database just now; try again, and tell an admin if it lasts
request-standby = this head stands by for another, or cannot reach its database; try again, or try the other head
request-late = { $text } does not answer in time; see the head's log
request-scheduler = the scheduler
request-database = the database
request-bad-id = { $value } is no id; an id is a whole number
request-bad-address = the address is not valid UTF-8; check it
request-bad-parameter = a parameter is wrong
request-whole-number = give a whole number
request-smaller-number = give a smaller number
request-no-route = there is no route { $path }; { $list } lists them
request-bad-method = this route does not take { $method }

## People's records

person-what-full-name = the full name
person-what-purpose = the purpose
person-what-address = the address
person-what-sponsor = the sponsor
person-what-profile = the profile
person-what-language = the language
person-what-identity = an identity
person-what-account = an account
person-what-reason = the reason
person-what-title = the title
person-what-link = the link
person-bad-name = { $value } is no user name; write the name of the Unix account
person-needs-reason = give a reason, which goes into the audit log
person-bad-address = { $value } is no mail address; write one like name@example.org
person-bad-language = { $value } is no language; write a code like en, pt, es or fr
person-bad-date = { $value } is no date; write it like 2030-12-31
person-unknown-choice = there is no { $kind } { $name }; choose from { $names }
person-no-choices = there is no { $kind } { $name }, nor any other; leave it out
person-too-many-items = a person has at most { $max } { $items }
person-too-many-accounts = a person has at most { $max } identities, and as many accounts
person-too-many-identities = a person has at most { $max } identities; ask an admin
person-shared-identity = { $identity } would belong to both { $first } and { $second }; take it from one of them
person-own-sponsor = { $name } cannot be their own sponsor
person-not-a-sponsor = { $sponsor } cannot sponsor { $name }; name the account of an active user with the role sponsor
person-too-many = a cluster has at most { $max } users
person-unknown = there is no user { $name }; `turno user list` shows them
    .portal = there is no user { $name }; “People” shows them
person-changed = the record of { $name } has changed since it was shown; read it again, and then repeat this
person-needs-name = each person needs a name
person-listed-twice = { $name } is listed twice; keep one
person-keeps-name = a person keeps the name of their Unix account; leave out "name"
    .portal = a person keeps the name of their Unix account; it cannot be changed
person-link-unregistered = only registered users can link a sign-on; ask for access first
person-registered = { $name } is registered already; choose another name, or change that person with `turno user set { $same_name }`
    .portal = { $name } is registered already; choose another name, or change that person under “People”
person-no-unix-account = { $name } has no Unix account yet
person-last-day-past = the last day of { $name } is past
person-other-uid = { $name } has another uid than before; if it is the same person, run `turno user set { $same_name }` first
    .portal = { $name } has another uid than before; if it is the same person, first save their record again under “People”
person-roles-wait = the profile and roles of { $name } count only once an admin has approved or added them
person-check-address = the Unix account { $name } exists, and { $address } asks to sign in to it; check that it is theirs
person-address-unconfirmed = { $address } does not sign in as { $name } until { $same_name } or root has run `turno user confirm-address { $same_address } --user { $user }` on the cluster
    .portal = { $address } does not sign in as { $name } until { $same_name } or root has used “Confirm the address”
person-address-early = { $name } is not registered yet; confirm the address after the approval
person-address-unknown = { $address } is not an address of { $name }; `turno user show { $same_name }` lists them
    .portal = { $address } is not an address of { $name }; open the page again to see them
person-publication-changed = that publication was changed or removed since it was shown; read the list again
person-publication-title = give its title
person-publication-year = { $year } cannot be the year of a publication; give one from { $first } to { $last }

## Requests for access

access-bad-name = an account's name starts with a letter, and has up to 32 of a to z, digits, -, _ and .
access-asked-already = you have asked for the account { $name } already; write to the staff
access-name-taken = the name { $name } is taken; choose another, or if it is yours run `turno login` on the cluster
access-too-many = too many requests wait for an answer; write to the staff
access-address-waits = a request with the address { $address } waits already; sign in with a link by mail to see it
access-address-known = the address { $address } has an account here already; sign in to that one, or write to the staff
access-no-request = no request of that name waits; `turno user list` shows them
    .portal = no request of that name waits; “People” shows them
access-none-of-yours = you have no request for access; send one first
access-admin-fields = roles, shares, accounts, identities and expiry are for an admin to set; leave them out
access-nothing-to-request = { $name } is { $standing }, so there is nothing to request; ask an admin
access-in-person = { $name } is known here, and must ask in person with `turno user request`
    .portal = { $name } is known here, and must ask in person under “Request access”
access-request-waits = a request of { $name } waits; answer it with `turno user approve { $same_name }` or `decline` first
    .portal = a request of { $name } waits; first answer it under “People”
access-declined-before = a request of { $name } was declined before
access-renamed = the request is now for { $name }
access-last-day-past = the last day is past; give a later one with --expires
    .portal = the last day is past; give a later one under “Last day”
access-not-confirmed = { $sponsor } has not confirmed it; wait, or run `turno user confirm { $name }` in their place
    .portal = { $sponsor } has not confirmed it; wait, or use “Confirm” in their place
access-check-addresses = the Unix account { $name } exists, and { $giver } asks to sign in to it by an address; if that is its owner's, tick the box in the portal or approve with { $options }
    .portal = the Unix account { $name } exists, and { $giver } asks to sign in to it by an address; if that is its owner's, tick the box that says so
access-directory = { $text }; check the directory server, and try again
access-system-account = { $name } is an account of the system; decline this request
access-no-unix-account = there is no Unix account { $name }; make it, or set `create_account` in the configuration
access-create-failed = { $program } { $text }; fix that, and try again
access-create-no-account = succeeded, but the head sees no such account
access-create-status = failed ({ $text_status }): { $output }
access-create-unfinished = cannot be run to its end: { $text }

## Importing people

import-line = line { $count }: { $text }
import-not-csv = this is a spreadsheet in its own format; save it as CSV
import-no-header = no row names the columns; add one like user,full name,email
import-two-columns = two columns give the { $column }; delete one
import-no-rows = no row follows the names of the columns on line { $line }
import-mixed-dates = line { $line } has { $date } and line { $other_line } has { $other_date }; write all dates alike, best like 2030-12-31
import-ambiguous-date = { $date } may have the day or the month first; say which with --dates dmy or --dates mdy
    .portal = { $date } may have the day or the month first; say which under “Order of dates”
import-too-many-cells = line { $line } has more cells than there are columns; put text with { $delimiter } in quotes
import-no-name = line { $line } has no user name; fill it in, or delete the row
import-totals = line { $line } looks like a row of totals; delete it
import-heading = line { $line } has only { $name }, which is no Unix account; delete it if it is a heading, or fill in another column
import-name-twice = { $name } is on lines { $first } and { $second }; keep one
import-unused-column = the column { $title } is not used
import-formula = { $value } is a spreadsheet's error; correct its formula
import-shares = { $value } is no whole number of shares
import-role = { $value } is not among user, sponsor, support, auditor and admin

## Accounts

account-bad-name = name the account with up to 64 letters, digits, -, _ and ., and not { $root }
account-configured = the configuration defines the account { $name }; change it there
account-no-parent = there is no account { $name }; add it first
account-cycle = { $name } cannot be below itself; choose another parent
account-too-deep = accounts go at most { $max } deep
account-too-many = there are at most { $max } accounts
account-unknown = there is no account { $name }; `turno account list` shows them
    .portal = there is no account { $name }; “Accounts” shows them
account-not-empty = { $member } is still in the account { $name }; move all out first

## Managing nodes and reservations

manage-name-nodes = name from 1 to { $max } nodes
manage-needs-reason = give a reason, which users will see, like Reason="new disk"
    .portal = fill in “Reason”, which users will see
reservation-keeps-name = a reservation keeps its name; delete it and make another
reservation-unknown-user = the head knows no user { $name }
reservation-exists = there is a reservation { $name } already; update or delete it
    .portal = there is a reservation { $name } already; choose another name, or delete it first
reservation-running-jobs = { $text_jobs } may still be on these nodes then ({ $ids }); they are left to run
reservation-strands = these waiting jobs can no longer start, and their owners are told: { $ids }
reservation-gone-for-job = the reservation { $name } is over or was deleted; clear the job's ReservationName, or cancel it
reservation-bad-name = name the reservation with up to 64 letters, digits, -, _ and .
reservation-needs-nodes = name the nodes to reserve, or ALL
reservation-needs-people = say whom it is for with Users=, Accounts= or Groups=, or give Flags=MAINT
    .portal = say whom it is for under “Users” or “Accounts”, or tick “For maintenance”
reservation-bad-people = list up to { $max } users and accounts, each by its plain name
reservation-unknown-account = no account is named { $name }, so it has no members; list users
reservation-bad-end = the reservation must end after its start, and in the future
reservation-repeats = a reservation that repeats must end before it comes again
reservation-too-many = there are { $max } reservations, which is the limit; delete some
reservation-overlaps = the reservation { $name } has some of these nodes then; choose others, or another time

## Tickets

ticket-what-subject = the subject
ticket-what-text = the text
ticket-what-attachments = all that is attached
ticket-what-job = the job's id
ticket-advice-subject = put the rest in the text
ticket-advice-text = attach a long log as a file
ticket-advice-attachment = leave it on the cluster, and give its path
ticket-advice-job = name one task, or the whole array
ticket-too-many-attachments = a message has at most { $max } attachments; put them in an archive
ticket-unknown = there is no ticket { $id }; `turno ticket list --all` shows them
    .portal = there is no ticket { $id }; check its number
ticket-too-fast = you have written or attached a great deal in a short time; wait some minutes
ticket-full = a ticket holds at most { $max } messages; open another
ticket-too-many-copies = at most { $max } people are copied on a ticket
ticket-empty = give a subject or some text
ticket-empty-subject = the subject is empty
ticket-empty-reply = the reply is empty; write something
ticket-empty-reply-or-file = the reply is empty; write something, or attach a file
ticket-report-changed = the report is not as turno gave it; leave it out, or attach your own as a file
ticket-no-attachment = ticket { $id } has no attachment { $number }
ticket-unknown-user = there is no user { $name }; give the name of their account
ticket-outside-address = { $address } is no user's address; name a user, or ask the staff to copy it
ticket-not-copied = { $name } is not copied on ticket { $id }
ticket-not-staff = { $name } is not on the staff; choose someone with the role support or admin
ticket-merge-full = together they would pass { $max } messages; close one instead
ticket-merged-already = ticket { $id } is merged already, or is one with ticket { $other }
ticket-merge-shares = { $names } would come to see the other ticket's messages; if that is meant, add --share
    .portal = { $names } would come to see the other ticket's messages; if that is meant, tick “Also if its people are others”

## Requests for exceptions

ticket-rule-or-limits = either lift the whole rule or give limits, but not both
ticket-cannot-approve = ticket { $id } cannot be approved: { $text }
ticket-asks-access = it asks for access; answer that with `turno user approve { $name }`
    .portal = it asks for access; answer that on the page of { $name } under “People”
ticket-is-closed = it is closed; reopen it first
ticket-time-asked-already = ticket { $id } asks for more time for this job already; reply there to change the amount
ticket-other-requester = its requester is now { $name }; read it again
ticket-no-limit-request = it is no limit request; `turno ticket set { $id } --kind limit` makes it one
    .portal = it is no limit request; set its “Kind” to “Limit request” first
ticket-other-rule = the ticket asks for limits of another rule; give --max, or --whole-rule to lift this one
    .portal = the ticket asks for limits of another rule; choose a limit and its “New amount”, or “The whole rule” to lift this one
ticket-needs-rule = give both --rule and --for, like --rule ID --for 14d; `turno user show` names the rules
    .portal = fill in both “Rule” and “Until”
ticket-wrong-kind = only a ticket of the kind limit asks for an exception
    .portal = only a ticket of the kind “Limit request” asks for an exception

## A ticket's history, where each line follows the name of whoever acted

ticket-event-closed = closed it
ticket-event-reopened = reopened it
ticket-event-merged = merged ticket { $id } ({ $subject }) into it
ticket-event-copied = copied { $name }
ticket-event-removed = took { $name } off it
ticket-event-requester = made { $name } its requester
ticket-event-renamed = renamed it to { $subject }
ticket-event-kind = set its kind to { $kind }
ticket-event-priority = set its priority to { $priority }
ticket-event-assigned = assigned it to { $name }
ticket-event-not-mailed = mailed that to nobody, since so much has come for this ticket

## Canned answers

ticket-canned-unknown = there is no canned answer { $name }; `turno desk canned` lists them
    .portal = there is no canned answer { $name }; “Canned answers” lists them
ticket-canned-name = name it with up to 64 letters, digits, -, _ and .
ticket-canned-empty = its text is empty
ticket-canned-too-many = there are { $max } canned answers; remove some
ticket-canned-needs-job = the answer { $name } speaks of a job, and ticket { $id } has none

## Incoming mail

mail-aside-own = turno itself sent it
mail-aside-full = its ticket is full
mail-aside-automatic = it is automatic, and answers no ticket
mail-aside-other-desk = the other desk sent it, and it answers no ticket
mail-aside-too-much = too much mail has come in a short time
mail-aside-unknown = no mail { $id } is set aside; `turno desk aside` lists them
    .portal = no mail { $id } is set aside; “Incoming mail that was set aside” lists them
mail-unreadable = the mail cannot be read just now: { $text }
mail-reader-stopped = its reader was stopped
mail-no-headers = this is no mail: it has no From, To, Subject or Message-ID header
mail-end = the end of the mail

## Mail that fails

mail-fails = mail to { $address } fails, last on { $date }: { $text }
mail-choose-failed = give some ids from `turno mail failed`, or --all
    .portal = choose a mail under “Failed mail”, or use “Retry all”
mail-none-failed = none of these has failed and is still held; a bounce cannot be retried, since the mail had gone
mail-url-gone = its url is no longer in the configuration
mail-server-silent = the server does not answer
mail-server-answered = it answered { $answer }
mail-oauth-refused = it refuses the OAuth2 login
mail-oauth-no-token = { $server } gives no OAuth2 token
mail-oauth-bad-answer = the OAuth2 answer has no access_token
mail-rt-not-json = its answer is no JSON; is `url` Request Tracker's?
mail-rt-no-id = its answer lacks an id
mail-rt-status = it keeps the status of its ticket { $id }: { $answer }

## The audit log

audit-more-refusals = { $text } (after { $skipped } more refusals that have no entry)
audit-bad-checkpoint = a checkpoint is NUMBER:HASH, as `turno audit checkpoint` prints it
    .portal = a checkpoint is NUMBER:HASH, as “Summary for the committee” shows it
audit-entry-missing = entry { $number } is missing
audit-entries-missing = entries { $first } to { $last } are missing
audit-bad-hash = entry { $number } does not match its hash: it was edited or moved, or the one before was
audit-pruned = entries 1 to { $last } were pruned, which [retention] does not allow; if it did at the time, set `audit_pruned_through = { $same_last }` there
audit-empty = the log is empty: every entry was removed
audit-checkpoint-pruned = the checkpoint's entry { $number } was pruned, so it proves nothing; use a later one
audit-tail-cut = the log ends at entry { $last }, before the checkpoint's { $number }: its tail was cut
audit-rebuilt = entry { $number } is not the checkpoint's: the chain was rebuilt, or its tail cut and written anew

## The portal's own refusals: pages and signing in

web-no-page = there is no page at this address
web-long-address = the address is too long; shorten it
web-page-failed = the page cannot be made; tell an admin, whose log has the cause
web-no-provider = this cluster has no sign-on provider; sign in with a link
web-provider-refused = the provider did not sign you in
web-provider-advice = try again, or use a link
web-provider-reason = the provider did not sign you in{ $reason }; try again, or use a link
web-provider-failed = signing in through the provider failed; try again, or tell an admin, whose log has the cause
web-unknown-flow = this sign-in did not begin in this browser, or took too long; begin again
web-sign-in-ended = your sign-in has ended; sign in again in another tab, and then go on in this one, which keeps what you have typed
web-earlier-sign-in = this page was from an earlier sign-in, so nothing was done; check the form, and send it again
web-foreign-form = this form is from an earlier sign-in or another site, or cookies are off; open { $url } and load the page again

## The portal's own refusals: any form

web-form-not-taken = the form was not taken: { $text }
web-form-too-large = it is over the limit of { $text_limit }; send less
web-other-files = you are sending other files; wait until they have arrived
web-unknown-action = the form does not say what to do; load the page again
web-bad-number = { $value } is not a whole number that fits here
web-needs-name = give it a name
    .portal = fill in “Name”
web-conflict = somebody else has changed the { $text_field } to { $value } since this page was shown; check yours, and send it again
    .portal = somebody else has changed “{ web-field-name.words }” to { $value } since this page was shown; check yours, and send it again
# The labels of the fields. A key cannot have a space, so a name of two words is a cause of its own.
web-field-name =
    .words =
        { $text_field ->
            [accounts] Accounts
            [assignee] Assigned to
            [email] Mail address
            [end] Until
            [expires] Last day
            [identities] Other identities
            [kind] Kind
            [maintenance] For maintenance
            [nodes] Nodes
            [parent] Parent account
            [priority] Priority
            [profile] Profile
            [purpose] Purpose
            [roles] Roles
            [shares] Shares
            [sponsor] Sponsor
            [start] From
            [text] Message
            [users] Users
           *[other] { $text_field }
        }
web-field-full-name = full name
    .portal = Full name
# The code makes "repeat days" from `repeat_days`, so no string literal has both words.
web-field-repeat = repeat { $unit }
    .portal =
        { $unit ->
            [days] Repeat after days
           *[other] repeat { $unit }
        }

## The portal's own refusals: jobs

# The labels of the fields that stand for a job's options.
web-option-name =
    .words =
        { $name ->
            [job-name] Name
            [partition] Partition
            [time] Time limit
            [ntasks] MPI ranks
            [cpus-per-task] CPUs per task
            [mem] Memory
            [gpus] GPUs
            [chdir] Working folder
           *[other] { $name }
        }
web-option-twice = --{ $name } is set both in its own field and in the further options; keep one
    .portal = --{ $name } is set both under “{ web-option-name.words }” and under “More options”; keep one
web-option-emptied = the field for --{ $name } was emptied, and a job that runs again has no default; fill it in
    .portal = the field “{ web-option-name.words }” was emptied, and a job that runs again has no default; fill it in
web-test-only = --test-only is for the command line; leave it out
web-two-programs = there is more than one thing to run; keep one script, one module, or the source code
web-no-program = there is nothing to run; type a script or source code, or choose a file
web-inputs-folder = input files get a new folder; leave the working folder empty, and give no --chdir
    .portal = input files get a new folder; leave “Working folder” empty, and give no --chdir
web-inputs-same-name = two input files are named { $name }; rename one of them
web-folder-not-shared = not every node sees a new folder; ask for one node, or name a working folder that all see
    .portal = not every node sees a new folder; ask for one node, or name a folder that all see under “Working folder”
web-tasks-folder = these tasks run in their array's folder; run all tasks, or add no input files
    .portal = these tasks run in their array's folder; choose “All tasks”, or add no input files
web-job-ended = job { $id } had ended already, so nothing was cancelled
web-task-not-started = the task { $id } has not started

## The portal's own refusals: access, limits and tickets

web-approved-meanwhile = your request was approved meanwhile, so this was not sent; open a ticket
web-tick-rules = tick the box to accept the rules
web-amount = the amount: { $text }
    .portal = “New amount”: { $text }
web-whole-rule-amount = the whole rule takes no amount; choose a limit, or empty the amount
    .portal = the whole rule takes no amount; choose a limit, or empty “New amount”
web-amount-needs-limit = choose the limit that the amount is for
web-needs-limit = choose a limit and give its amount, or choose the whole rule
    .portal = choose a limit and give its “New amount”, or choose “The whole rule”
web-several-limits = several limits were asked for; choose the one that the amount is for
web-merge-number = give the number of the ticket that remains
web-canned-exists = there is a canned answer { $name } already; change that one, or choose another name

## The portal's own refusals: the staff's pages

web-account-exists = there is an account { $name } already; change that one, or choose another name
web-needs-csv = choose a CSV file
web-advice-import = import it in parts
web-tick-nodes = tick the nodes to change
web-drained-meanwhile = { $name } has drained { $node } since this page was shown ({ $reason }); send it again if you still mean it
web-reservation-gone = the reservation { $name } has ended or was deleted since this page was shown
web-no-case = there is no case { $id }
web-chain-broken = the chain is broken: { $text }
web-period-days = a period has from 1 to { $max } days
form-limit-not-higher = that is no more than your present limit; ask for a higher amount
form-request-answered = this ticket was closed since the page was shown; read it, and reopen it to grant more
form-date-too-late = { $date } is too far ahead; give an earlier date

## Announcements, groups and classes

announce-permission = only the staff may make announcements
announce-repeated = announcement { $id } says the same; end it first, to send it again
announce-too-many = there are { $max } announcements, which is the limit; end some
announce-gone = announcement { $id } has ended, or was never made
announce-too-long = an announcement has at most { $size }; shorten it
announce-empty = the announcement is empty; write what to announce
announce-past = the announcement must end in the future
announce-unknown = there is no user, account or profile { $name }; check the name
group-unknown = the head finds no Unix group { $name }; check the name, and the directory server
partition-unknown = there is no partition { $name }; `sinfo` lists them
reservation-bad-partition = a reservation's partition must exist, and needs all_nodes
reservation-empty-part = to reserve a part of a node, give its CPUs or GPUs, and more than 0
reservation-partial-maintenance = maintenance takes whole nodes; leave out the CPUs and GPUs
reservation-no-room = { $node } can give a reservation at most cpu={ $cpus },mem={ $memory },gres/gpu={ $gpus } then; ask for less
class-permission = only a class's sponsor or an admin may do this, in the portal, on the head or with a token
class-unknown = there is no class { $name }; `turno class list` shows them
    .portal = there is no class { $name }
class-has-ended = the class { $name } has ended; give it a new last day to start it again
class-exists = there is a class or an account { $name } already; choose another name
class-hidden = only its sponsor, its members and the staff may see a class
class-incomplete = a class needs a name and a last day
class-no-change = give a class's new title, last day, sponsor or profile
class-not-invited = you are not invited to the class { $name }; ask its sponsor
class-no-member = { $user } is not in the class { $name }
class-admin-fields = only an admin may choose a class's sponsor or profile
class-bad-sponsor = { $name } cannot sponsor a class; name an active user with the role sponsor
class-no-profile = the policy gives classes no profile; ask an admin to set class_profile
class-past = a class's last day must be in the future
class-too-long = only an admin may let a class run for more than two years
class-too-many = a sponsor has at most { $max } classes at a time; end some
class-too-large = a class has at most { $max } members; split it
class-as-parent = { $name } is a class; choose another parent
class-declined = a request of { $name } was declined; ask an admin, or take them off the list
class-other-address = { $name } is a user already and keeps their own address; check that it is the same person
class-system-account = { $name } is an account of the system; give that person another name
class-other-columns = the row of { $name } sets what the class decides; keep only the columns user, full name, email, language and purpose
import-no-command = turno makes no Unix accounts here; an admin must make them, or set `create_account` and repeat this
import-no-accounts = these people have no Unix account, and cannot work yet: { $names }
class-output-shared = a job outside the class has also written to { $path }, so only its owner may read it
