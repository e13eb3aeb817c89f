-- What a job asks for after an update. Jobs that were updated alike share one row.
CREATE TABLE revisions (
    digest TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    spec TEXT NOT NULL -- JSON
);
ALTER TABLE jobs ADD COLUMN revision TEXT; -- null while the job is as it was submitted

-- The numbered steps that have ended. A live one is in its job's status.
CREATE TABLE steps (
    job BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    number BIGINT NOT NULL,
    record TEXT NOT NULL, -- JSON
    PRIMARY KEY (job, attempt, number)
);

-- Each user's decayed usage from runs that are over.
CREATE TABLE ledgers (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL -- JSON
);

CREATE TABLE drains (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL -- JSON
);

CREATE TABLE reservations (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL -- JSON
);
