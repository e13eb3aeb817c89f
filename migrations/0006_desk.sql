-- The outbox also feeds outside desks and webhooks, each as a channel of its own.
ALTER TABLE outbox ADD COLUMN channel TEXT NOT NULL DEFAULT 'mail';
ALTER TABLE outbox ADD COLUMN subject TEXT NOT NULL DEFAULT '';
DROP INDEX outbox_by_due;
CREATE INDEX outbox_by_channel ON outbox (channel, due_ms, id);

-- Mail about jobs that is owed and not yet worded.
CREATE TABLE notices (
    id {id} PRIMARY KEY,
    user_name TEXT NOT NULL,
    recipient TEXT NOT NULL,
    job BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    event TEXT NOT NULL,
    state TEXT NOT NULL,
    at_ms BIGINT NOT NULL
);
CREATE INDEX notices_by_reader ON notices (user_name, recipient, id);

-- What limits a rate: the moment at which all that was spent of it has grown back.
CREATE TABLE allowances (
    name TEXT PRIMARY KEY,
    whole_ms BIGINT NOT NULL
);

CREATE TABLE tickets (
    id {id} PRIMARY KEY,
    state TEXT NOT NULL,
    kind TEXT NOT NULL,
    requester TEXT,
    assignee TEXT,
    cause TEXT,
    due_ms BIGINT,
    record TEXT NOT NULL
);
CREATE INDEX tickets_by_cause ON tickets (cause, id);
CREATE INDEX tickets_by_state ON tickets (state, id);

-- The requester, and those who are copied.
CREATE TABLE ticket_people (
    ticket BIGINT NOT NULL,
    party TEXT NOT NULL,
    PRIMARY KEY (ticket, party)
);
CREATE INDEX ticket_people_by_party ON ticket_people (party);

CREATE TABLE ticket_messages (
    id {id} PRIMARY KEY,
    ticket BIGINT NOT NULL,
    is_internal BIGINT NOT NULL,
    words TEXT NOT NULL, -- folded, for searching
    record TEXT NOT NULL
);
CREATE INDEX ticket_messages_by_ticket ON ticket_messages (ticket, id);

CREATE TABLE attachments (
    id {id} PRIMARY KEY,
    content {bytes} NOT NULL
);

-- What has been taken in or passed on, so that it is not a second time, and the ticket that it belongs to.
CREATE TABLE marks (
    name TEXT PRIMARY KEY,
    ticket BIGINT,
    is_internal BIGINT NOT NULL
);
CREATE INDEX marks_by_ticket ON marks (ticket);

-- Mail that belongs to no ticket.
CREATE TABLE strays (
    id {id} PRIMARY KEY,
    bounced TEXT, -- the address that it says has failed
    size BIGINT NOT NULL,
    record TEXT NOT NULL,
    message {bytes} NOT NULL
);
CREATE INDEX strays_by_bounced ON strays (bounced);

-- Each of these holds one JSON record for a name.

CREATE TABLE canned_answers (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- The drains, ailments and failed GPUs that have a ticket and are not over.
CREATE TABLE troubles (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- How far a mailbox or an outside desk has been read, and each ticket's twin there.
CREATE TABLE bookmarks (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
