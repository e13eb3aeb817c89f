//! Configurations, requests and other inputs for the tests.

use jiff::{SignedDuration, Timestamp};
use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use turno_model::config::{Config, NodeConfig};
use turno_model::ids::{Uid, User};
use turno_model::request::{Gpus, GpusPer, NodeCount, Request};
use turno_model::reservation::{Drain, Reservation};
use turno_model::shards::ShardRequest;
use turno_model::spec::Spec;
use turno_testing::spec;

/// The nodes of [`THREE_NODES`].
pub const NODES: [&str; 3] = ["a1", "a2", "g1"];
pub const THREE_NODES: &str = "[[node]]\nnames = 'a[1-2]'\ncpus = 4\nmemory = '8G'\n\
    [[node]]\nnames = 'g1'\ncpus = 8\nmemory = '16G'\ngpus = 'l40s:2,a100:1'";
pub const ONE_NODE: &str = "[[node]]\nnames = 'a1'\ncpus = 4\nmemory = '8G'";
/// The partition `main` and the preemptible partition `spare`, each with all nodes.
pub const PREEMPTIBLE: &str = "[[partition]]\nname = 'main'\nnodes = 'ALL'\n\
    [[partition]]\nname = 'spare'\nnodes = 'ALL'\npreemptible = true";

pub fn parse_config(text: &str) -> Config {
    let machine = NodeConfig::new("x", 1, 1);
    turno_config::parse("test".as_ref(), text.as_bytes(), machine).unwrap()
}

/// Returns settings that try the same cases on every run, unless `PROPTEST_RNG_SEED` or
/// `PROPTEST_CASES` asks for others.
pub fn seeded(cases: u32) -> ProptestConfig {
    let mut config = ProptestConfig {
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..ProptestConfig::default()
    };
    if std::env::var_os("PROPTEST_RNG_SEED").is_none() {
        config.rng_seed = RngSeed::Fixed(1);
    }
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    config
}

/// Returns the time so many minutes after the start of a test.
pub fn at_minute(minute: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute)
}

pub fn drain() -> Drain {
    Drain {
        reason: "new disk".into(),
        by: "root".into(),
        at: Timestamp::UNIX_EPOCH,
        is_automatic: false,
    }
}

/// Returns a reservation of one node for `ann`. It has the node's name.
pub fn reservation(node: &str, from_minute: i64, to_minute: i64) -> Reservation {
    Reservation {
        name: node.into(),
        start: at_minute(from_minute),
        end: Some(at_minute(to_minute)),
        nodes: vec![node.into()],
        users: vec!["ann".into()],
        ..Reservation::default()
    }
}

/// Returns a job of `user`, whose uid is the length of their name.
pub fn by(user: &str, request: Request) -> Spec {
    let owner = User {
        uid: Uid(user.len() as u32),
        name: user.into(),
    };
    Spec {
        owner,
        ..spec(request)
    }
}

/// Returns the request with a time limit.
pub fn minutes(limit: u64, request: Request) -> Request {
    Request {
        time_limit_s: Some(60 * limit),
        ..request
    }
}

/// Returns the request with `--nodelist=node`.
pub fn on(node: &str, request: Request) -> Request {
    Request {
        required_nodes: vec![node.into()],
        ..request
    }
}

/// Returns the request for exactly so many nodes.
pub fn on_nodes(count: u32, request: Request) -> Request {
    Request {
        nodes: Some(NodeCount {
            min: count,
            max: count,
        }),
        ..request
    }
}

/// Returns the request for the partition `spare` of [`PREEMPTIBLE`].
pub fn in_spare(request: Request) -> Request {
    Request {
        partitions: vec!["spare".into()],
        ..request
    }
}

/// Returns the request with so many GPUs of any model on each node.
pub fn with_gpus(count: u32, request: Request) -> Request {
    let gpus = Gpus {
        count,
        per: GpusPer::Node,
        model: None,
    };
    Request {
        gpus: Some(gpus),
        ..request
    }
}

/// Returns the request with so many shards of a GPU of any model on each node.
pub fn with_shards(count: u64, request: Request) -> Request {
    Request {
        shards: Some(Box::new(ShardRequest { count, model: None })),
        ..request
    }
}
