//! The scheduler's tests, by subject. They drive a cluster through `support::Lab`.

mod backfill;
mod deadlines;
mod dependencies;
mod drains;
mod extensions;
mod fairshare;
mod images;
mod outages;
mod partial_reservations;
mod partitions;
mod pilots;
mod policy;
mod preemption;
mod random_events;
mod reservations;
mod resources;
mod runs;
mod shards;
mod steps;
mod support;
mod suspension;
mod updates;
