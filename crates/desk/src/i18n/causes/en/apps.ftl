# Refusals and causes about apps. Each value is exactly the text that the code makes.

app-owner-only = only a job's owner may connect to it or use its app
app-unknown = there is no app { $name }; choose from { $names }
app-own-program = an app has its own program; give only the job's options
app-no-network = this app has no network, so that other users cannot reach its port; leave out --allow-network
app-no-array = an app cannot be an array; leave out --array
app-no-rerun = job { $id } is an app; start a new one instead
app-is-none = job { $id } is no app
app-idle = the app was idle for too long
app-no-origin = apps have no web address here until an admin sets url under [apps] in turno.toml; meanwhile, use `turno forward { $id }`
app-path = the path in the app must be written as in a URL, starting with /
app-not-signed-in = this browser is not signed in to the app; open the app again
app-link-used = this link has been used or has expired; open the app again
app-partition-time = a job may run for at most { $most } in { $partition }; ask for less time, or save your work and start the app again
app-reserved = the app's node is reserved from { $start }; ask for less time
app-earlier-job = a job that was waiting before the app started needs its resources; ask for less time, or save your work and start the app again
app-job-ended = job { $id } has ended
app-job-not-started = job { $id } has not started
