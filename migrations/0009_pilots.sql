-- The allocations that turno has asked of a Slurm cluster. Only digests of their secrets are kept.
CREATE TABLE pilots (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL -- JSON
);
