//! A head for the tests, the users who call it, and their requests.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::json;
use tempfile::TempDir;
use turno_model::config::NodeConfig;
use turno_model::ids::{JobId, Uid, User};
use turno_model::people::Role;
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Caller, Via};
use turno_store::Idempotency;
use turno_sys::accounts::Account;
use turno_sys::paths::StateDir;

use crate::services::Services;
use crate::services::jobs::submit::SubmitRequest;
use crate::{Head, RunningHead};

/// A running head with one node, whose worker never connects.
pub struct Lab {
    running: RunningHead,
    _directory: TempDir,
}

impl Lab {
    pub async fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let state = StateDir::create(Some(&directory.path().join("state"))).unwrap();
        let _lock = Head::lock(&state).await.unwrap();
        let node = NodeConfig::new("n1", 4, 4096);
        let config = turno_config::parse(Path::new("lab.toml"), b"", node).unwrap();
        let running = Head::start(config, &state, None, false).await.unwrap();
        Self {
            running,
            _directory: directory,
        }
    }

    pub fn services(&self) -> &Services {
        &self.running.head.services
    }

    pub async fn submit(&self, caller: &Caller, idempotency: Option<Idempotency>) -> JobId {
        let account = Account {
            user: caller.user.clone(),
            home: None,
        };
        let submission = parse(json!({"script": SCRIPT, "chdir": "/"}));
        let request = std::future::ready(Ok(SubmitRequest {
            app: None,
            submission,
            idempotency,
        }));
        let receipt = self.services().jobs.submit(caller, &account, request).await;
        receipt.unwrap().id.unwrap()
    }
}

pub const SCRIPT: &str = "#!/bin/sh\ntrue\n";

fn caller(name: &str, uid: u32, roles: &[Role]) -> Caller {
    let user = User {
        uid: Uid(uid),
        name: name.to_owned(),
    };
    Caller::new(user, roles.to_vec(), Uid(0), Via::Socket)
}

pub fn ann() -> Caller {
    caller("test-ann", 70_001, &[])
}

pub fn bob() -> Caller {
    caller("test-bob", 70_002, &[])
}

pub fn staff(role: Role) -> Caller {
    caller("test-staff", 70_003, &[role])
}

pub fn root() -> Caller {
    caller("root", 0, &[])
}

fn parse<T: DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub async fn body<T: DeserializeOwned>(value: serde_json::Value) -> Result<T, Problem> {
    Ok(parse(value))
}

/// A body that a service must not read, because the caller is to be refused first.
pub async fn unread<T>() -> Result<T, Problem> {
    panic!("the body was read before the caller was authorised")
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, Problem>, kind: ProblemKind) {
    let Err(problem) = result else {
        panic!("it succeeded");
    };
    assert!(problem.is(kind), "{problem}");
}

#[track_caller]
pub fn assert_forbidden<T>(result: Result<T, Problem>) {
    assert_fails(result, ProblemKind::Forbidden);
}
