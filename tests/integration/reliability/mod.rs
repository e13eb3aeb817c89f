//! Tests that crashes, outages and mistakes lose no work.

mod admin_mistakes;
mod batchspawner;
mod crashes;
mod full_disks;
mod outages;
mod restarts;
mod standby;
mod unresponsive_parts;
