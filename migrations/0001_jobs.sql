-- Times are milliseconds since 1970. Digests are BLAKE3 hashes in hexadecimal.
-- {id} and {bytes} stand for the two types that SQLite and PostgreSQL name differently.

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- What was asked for. The tasks of an array share one row.
CREATE TABLE submissions (
    id {id} PRIMARY KEY,
    uid BIGINT NOT NULL,
    user_name TEXT NOT NULL,
    name TEXT NOT NULL,
    spec TEXT NOT NULL, -- JSON
    idempotency_key TEXT, -- a digest of the user and the key
    request_digest TEXT
);
CREATE INDEX submissions_by_user ON submissions (user_name, id);
CREATE UNIQUE INDEX submissions_by_key ON submissions (idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE jobs (
    id {id} PRIMARY KEY,
    submission BIGINT NOT NULL,
    state TEXT NOT NULL,
    tasks BIGINT NOT NULL, -- how many of an array's tasks the row stands for
    ended_ms BIGINT, -- null while the job is live
    status TEXT NOT NULL -- JSON
);
CREATE INDEX jobs_by_end ON jobs (ended_ms);
CREATE INDEX jobs_by_submission ON jobs (submission);

CREATE TABLE scripts (
    digest TEXT PRIMARY KEY,
    content {bytes} NOT NULL
);

-- A row is deleted when the last job that needs it ends.
CREATE TABLE environments (
    digest TEXT PRIMARY KEY,
    content {bytes} NOT NULL
);

CREATE TABLE modules (
    digest TEXT PRIMARY KEY,
    content {bytes} NOT NULL
);

-- A user may run only the modules that they have shown they have.
CREATE TABLE module_uploads (
    digest TEXT NOT NULL,
    uid BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    uploaded_ms BIGINT NOT NULL,
    PRIMARY KEY (uid, digest)
);

CREATE TABLE nodes (
    name TEXT PRIMARY KEY,
    boot_id TEXT NOT NULL,
    spool_id TEXT NOT NULL
);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    uid BIGINT NOT NULL,
    user_name TEXT NOT NULL,
    name TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    expires_ms BIGINT NOT NULL
);

-- Mail that is owed. A row is deleted once its mail is delivered.
CREATE TABLE outbox (
    id TEXT PRIMARY KEY,
    recipient TEXT NOT NULL,
    message {bytes} NOT NULL,
    created_ms BIGINT NOT NULL,
    due_ms BIGINT, -- null once delivery has been given up
    attempts BIGINT NOT NULL DEFAULT 0,
    last_error TEXT
);
CREATE INDEX outbox_by_due ON outbox (due_ms);
