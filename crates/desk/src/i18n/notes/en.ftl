
## The monthly note about jobs that ask for far more than they use

usage-note-subject = Your jobs could start sooner if they asked for less
usage-note = Since { $first_day }, some of your jobs have kept asking for far more than they used. A smaller request fits into more gaps, so it starts sooner and leaves the rest to others.
usage-note-series = { $jobs } jobs like “{ $name }” (job { $id })
usage-note-time = They asked for { $asked } of time, and the longest ran for { $used }.
usage-note-cpus = They held { $asked } CPUs, and none kept more than { $used } busy on average.
usage-note-memory = They held { $asked } of memory, and none used more than { $used }.
usage-note-gpus = Their GPUs were busy for at most { $percent }% of the time. Check that the program really uses them.
usage-note-request = This request would have been enough for each of them, with a margin. Use all of its lines, in place of the same options:
usage-note-footer = This is only advice, and nothing has been changed. If your next jobs will have more to do, keep asking for more. You get this note at most once a month.
