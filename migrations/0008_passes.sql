-- One-time links, and the browsers that are signed in. Only the digest of a secret is kept.
CREATE TABLE passes (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    holder TEXT NOT NULL, -- an account, or a newcomer's address or identity
    expires_ms BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX passes_by_holder ON passes (holder, kind, expires_ms);
CREATE INDEX passes_by_expiry ON passes (expires_ms);
