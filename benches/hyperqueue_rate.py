"""Prints how many empty tasks HyperQueue runs in a second: `hyperqueue_rate.py TASKS SLOTS`."""

import sys
import time

from hyperqueue import Job
from hyperqueue.cluster import LocalCluster, WorkerConfig

tasks, slots = map(int, sys.argv[1:])
with LocalCluster(worker_config=WorkerConfig(cores=slots)) as cluster:
    client, job = cluster.client(), Job()
    for _ in range(tasks):
        job.program(["/bin/true"], stdout=None, stderr=None)
    start = time.perf_counter()
    client.wait_for_jobs([client.submit(job)])
    # Its client looks once a second, and so sees the end half a second late on average.
    print(tasks / (time.perf_counter() - start - 0.5))
