-- The hours are now kept apart by partition, and say how long the GPUs that jobs held were idle.
CREATE TABLE hours_with_partitions (
    grain BIGINT NOT NULL,
    first_day BIGINT NOT NULL, -- like 20301231
    user_name TEXT NOT NULL,
    uid BIGINT NOT NULL,
    account TEXT NOT NULL,
    is_charged BIGINT NOT NULL, -- 0 if the account is only a label
    previous_ms BIGINT NOT NULL, -- when these jobs last ran before the period, or -1
    partition_name TEXT NOT NULL, -- empty for jobs that were pruned before this format
    jobs BIGINT NOT NULL,
    cpu_ms BIGINT NOT NULL,
    gpu_ms BIGINT NOT NULL,
    gpu_measured_ms BIGINT NOT NULL, -- the part of gpu_ms whose load is known
    gpu_idle_ms BIGINT NOT NULL, -- the part of gpu_measured_ms without load
    PRIMARY KEY (grain, first_day, user_name, uid, account, is_charged, previous_ms, partition_name)
) {clustered};

-- The grains from 10 up sum the pruned jobs, which cannot be summed again. They are carried over, and are also
-- where the grains below 10 start from.
INSERT INTO hours_with_partitions
SELECT grain, first_day, user_name, uid, account, is_charged, previous_ms, '', jobs, cpu_ms, gpu_ms, 0, 0
FROM hours WHERE grain >= 10;
INSERT INTO hours_with_partitions
SELECT grain - 10, first_day, user_name, uid, account, is_charged, previous_ms, '', jobs, cpu_ms, gpu_ms, 0, 0
FROM hours WHERE grain >= 10;

DROP TABLE hours;
ALTER TABLE hours_with_partitions RENAME TO hours;
CREATE INDEX hours_by_user ON hours (user_name, grain, first_day);

-- The head adds all other jobs again before it serves anyone. This record ends with the highest id that it has yet
-- to add, as in {"zone":"UTC","unfiled":0}.
UPDATE memos SET record = RTRIM(record, '0123456789}') || (SELECT COALESCE(MAX(id), 0) FROM jobs) || '}'
WHERE name = 'filing';

-- How long the jobs that first started on each local day had waited.
CREATE TABLE waits (
    sum_set BIGINT NOT NULL, -- 0 for all ended jobs, and 10 for the pruned ones alone
    start_day BIGINT NOT NULL, -- like 20301231
    partition_name TEXT NOT NULL,
    bucket BIGINT NOT NULL, -- a range of waits; 0 is the shortest
    jobs BIGINT NOT NULL,
    wait_ms BIGINT NOT NULL,
    longest_ms BIGINT NOT NULL,
    PRIMARY KEY (sum_set, start_day, partition_name, bucket)
) {clustered};

-- What the nodes had, from each change until the next.
CREATE TABLE capacity (
    since_ms {id} PRIMARY KEY,
    cpus BIGINT NOT NULL,
    gpus BIGINT NOT NULL,
    cpus_in_service BIGINT NOT NULL,
    gpus_in_service BIGINT NOT NULL
);
