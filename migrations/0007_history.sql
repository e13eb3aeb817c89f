-- {clustered} keeps SQLite's rows in their primary key, and is nothing on PostgreSQL.

-- This and `hours` are worked out from the jobs that have ended. A head fills them if `memos` does not say that they are.
-- Bit N says that the job 64 * block + N has this word as its state, user, name or the like.
CREATE TABLE job_words (
    facet BIGINT NOT NULL,
    word TEXT NOT NULL,
    block BIGINT NOT NULL,
    bits BIGINT NOT NULL,
    PRIMARY KEY (facet, word, block)
) {clustered};
DROP INDEX submissions_by_user;

-- What was held in each local day and month.
CREATE TABLE hours (
    grain BIGINT NOT NULL,
    first_day BIGINT NOT NULL, -- like 20301231
    user_name TEXT NOT NULL,
    uid BIGINT NOT NULL,
    account TEXT NOT NULL,
    is_charged BIGINT NOT NULL, -- 0 if the account is only a label
    previous_ms BIGINT NOT NULL, -- when these jobs last ran before the period, or -1
    jobs BIGINT NOT NULL,
    cpu_ms BIGINT NOT NULL,
    gpu_ms BIGINT NOT NULL,
    PRIMARY KEY (grain, first_day, user_name, uid, account, is_charged, previous_ms)
) {clustered};
CREATE INDEX hours_by_user ON hours (user_name, grain, first_day);

-- Of a job's last run, if that was long enough to be sampled.
CREATE TABLE plots (
    job {id} PRIMARY KEY,
    record TEXT NOT NULL -- JSON
);

-- One JSON record for each thing that the head has worked out and keeps.
CREATE TABLE memos (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- Nearly all entries are admissions, which the last three leave out.
CREATE INDEX audit_by_time ON audit ((number / 4096), at_ms);
CREATE INDEX audit_by_job ON audit (job) WHERE job IS NOT NULL;
CREATE INDEX audit_by_actor ON audit (actor, number);
CREATE INDEX audit_by_user ON audit (user_name, number) WHERE user_name <> actor;
CREATE INDEX audit_by_event ON audit (event, number) WHERE event <> 'admitted';
CREATE INDEX audit_by_rule ON audit (rule, number) WHERE rule IS NOT NULL;
