//! Tests the API over TCP, with tokens.

use std::io::Read;

use serde_json::{Value, json};

use crate::support::http::HttpClient;
use crate::support::lab::{Lab, REPOSITORY, WAIT_FOR_GO};

/// Builds the request that submits a shell script with this body.
fn job_request(lab: &Lab, body: &str) -> Value {
    json!({"script": format!("#!/bin/sh\n{body}\n"), "chdir": lab.work_dir()})
}

#[test]
fn a_job_is_submitted_followed_and_shown() {
    let lab = Lab::up("");
    let http = lab.http_as_self();
    let body = format!(
        "#SBATCH -J from-script -t 5 --power=x\necho $HOME $(command -v srun); {WAIT_FOR_GO}; echo $LAST"
    );
    let mut request = job_request(&lab, &body);
    request["time_limit_s"] = 90.into();
    request["env"] = json!({"LAST": "last"});
    let receipt = http.post("/jobs", &request).json();
    assert_eq!(
        receipt,
        json!({"id": 1, "warnings": ["script line 2: --power has no effect in turno"]})
    );

    let mut stream = http.open("GET /jobs/1/output?follow=true", "", b"");
    let mut seen = Vec::new();
    while !seen.ends_with(b"/bin/srun\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
    assert_eq!(http.get("/jobs/1").json()["state"], "RUNNING");
    lab.write("go", "");
    assert_eq!(std::io::read_to_string(stream).unwrap(), "last\n");
    let shown = http.get("/jobs/1/wait").json();
    assert_eq!(
        (&shown["state"], &shown["name"], &shown["time_limit_s"]),
        (&"COMPLETED".into(), &"from-script".into(), &90.into())
    );
    let offset = lab.read("slurm-1.out").len() - 3;
    assert_eq!(
        http.get(&format!("/jobs/1/output?offset={offset}")).body,
        "st\n"
    );
    assert_eq!(http.get("/jobs/1/script").body, request["script"]);
}

#[test]
fn a_module_is_uploaded_once_or_sent_inline() {
    use base64::Engine;

    let lab = Lab::up("");
    let http = lab.http_as_self();
    let pi = std::fs::read(format!("{REPOSITORY}/guests/pi.wasm")).unwrap();
    let by_digest =
        json!({"module": blake3::hash(&pi).to_string(), "args": ["10"], "chdir": lab.work_dir()});
    assert!(
        http.post("/jobs", &by_digest)
            .expect_problem(422)
            .contains("/api/v1/modules")
    );
    assert_eq!(
        http.send("POST /modules", "", &pi).json()["digest"],
        by_digest["module"]
    );
    let wc = base64::engine::general_purpose::STANDARD
        .encode(std::fs::read(format!("{REPOSITORY}/guests/wc.wasm")).unwrap());
    for (request, output) in [
        (by_digest, "pi is about"),
        (
            json!({"script": {"base64": wc}, "chdir": lab.work_dir()}),
            "0 0 0 -",
        ),
    ] {
        let id = http.post("/jobs", &request).json()["id"].take();
        assert!(
            http.get(&format!("/jobs/{id}/output?follow=true"))
                .body
                .starts_with(output)
        );
    }
}

#[test]
fn pages_hold_every_job_once_live_or_ended() {
    let lab = Lab::up("");
    let http = lab.http_as_self();
    for number in 1..=11 {
        let mut request = job_request(&lab, "true");
        request["begin"] = "2099-01-01T00:00:00Z".into();
        http.post("/jobs", &request).json();
        if number % 3 != 0 {
            assert_eq!(
                http.send(&format!("DELETE /jobs/{number}"), "", b"").json()["jobs"],
                1
            );
        }
    }
    let all = |query: &str| {
        let mut ids = Vec::new();
        let mut after = json!(0);
        while !after.is_null() {
            let mut page = http
                .get(&format!("/jobs?limit=2&after={after}{query}"))
                .json();
            assert!(page["jobs"].as_array().unwrap().len() <= 2);
            ids.extend(
                page["jobs"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|job| job["id"].as_i64().unwrap()),
            );
            after = page["next"].take();
        }
        ids
    };
    assert_eq!(all(""), (1..=11).collect::<Vec<_>>());
    assert_eq!(all("&state=PENDING"), [3, 6, 9]);
    assert_eq!(all("&state=CANCELLED&id=2,3,4"), [2, 4]);
    assert_eq!(all("&user=no-such-user"), [0; 0]);
}

#[test]
fn a_retry_with_its_key_makes_one_job_also_at_once_and_after_a_crash() {
    let mut lab = Lab::up("");
    let token = lab.sh("turno token create").ok();
    let submit = |http: &HttpClient, request: &Value| {
        http.send(
            "POST /jobs",
            "Idempotency-Key: k1\r\n",
            request.to_string().as_bytes(),
        )
    };
    let http = lab.http(&token);
    let request = job_request(&lab, "true");
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| assert_eq!(submit(&http, &request).json()["id"], 1));
        }
    });
    lab.start("up");
    let http = lab.http(&token);
    assert_eq!(submit(&http, &request).json()["id"], 1);
    assert!(
        submit(&http, &job_request(&lab, "false"))
            .expect_problem(422)
            .contains("different request")
    );
    assert_eq!(lab.sh("squeue -h -t all -o %i").ok(), "1\n");
}

#[test]
fn tokens_are_needed_stored_hashed_and_can_be_revoked() {
    let lab = Lab::up("");
    let made: Value =
        serde_json::from_str(&lab.sh("turno token create --json --name laptop").ok()).unwrap();
    let token = made["token"].as_str().unwrap();
    let http = lab.http(token);
    let remote = format!(
        "unset TURNO_HEAD; TURNO_URL=http://{} TURNO_TOKEN={token} srun echo remote",
        http.address
    );
    assert_eq!(lab.sh(&remote).ok(), "remote\n");
    assert_eq!(
        lab.sh(&format!(
            "grep -rq {token} {}/db",
            lab.state_dir().display()
        ))
        .code,
        Some(1)
    );
    assert!(
        http.post("/tokens", &json!({}))
            .expect_problem(403)
            .contains("can make tokens")
    );
    http.get("/link?node=n1&protocol=1").expect_problem(403);
    lab.sh(&format!("turno token revoke {}", made["id"])).ok();
    http.get("/jobs").expect_problem(401);
    let brief = lab.http(&lab.sh("turno token create --expires 1s").ok());
    crate::support::lab::eventually("the token has expired", || brief.get("/jobs").status == 401);
}

/// Removes every description and summary from an OpenAPI document.
fn remove_prose(value: &mut serde_json::Value) {
    if let Some(object) = value.as_object_mut() {
        object.retain(|key, value| {
            !(["description", "summary"].contains(&key.as_str()) && value.is_string())
        });
        for field in object.values_mut() {
            remove_prose(field);
        }
    } else if let Some(items) = value.as_array_mut() {
        for item in items {
            remove_prose(item);
        }
    }
}

#[test]
fn the_openapi_document_is_as_it_was_recorded() {
    let lab = Lab::up("");
    let mut document = lab.http("turno_wrong").get("/openapi.json").json();
    remove_prose(&mut document);
    document["info"].as_object_mut().unwrap().remove("version");

    let recorded: serde_json::Value =
        serde_json::from_str(include_str!("../../formats/openapi.json")).unwrap();
    if document != recorded {
        let actual = format!("{}/openapi.json", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&actual, format!("{document:#}\n")).unwrap();
        panic!("the API has changed; compare {actual} with tests/formats/openapi.json");
    }
}

#[test]
fn every_documented_route_needs_a_token() {
    let lab = Lab::up("");
    let stranger = lab.http("turno_wrong");
    let document = stranger.get("/openapi.json").json();
    let is_open = |route: &String| {
        [
            "GET /healthz",
            "GET /readyz",
            "POST /logins",
            "POST /logins/claim",
        ]
        .contains(&route.as_str())
    };
    for route in stranger
        .documented_routes()
        .into_iter()
        .filter(|route| !is_open(route))
    {
        stranger
            .send(
                &["{id}", "{step}", "{name}", "{rule}", "{code}"]
                    .iter()
                    .fold(route, |route, part| route.replace(part, "1")),
                "",
                b"",
            )
            .expect_problem(401);
    }
    let text = document.to_string();
    for reference in text
        .split("#/components/schemas/")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
    {
        assert!(
            document["components"]["schemas"][reference].is_object(),
            "{reference} is not defined"
        );
    }
}

#[test]
fn bad_requests_get_problems_that_name_the_cause() {
    let lab = Lab::up("");
    let http = lab.http_as_self();
    for (field, value, status, cause) in [
        ("scirpt", json!("x"), 400, "unknown field `scirpt`"),
        ("tasks", json!("two"), 400, "tasks: invalid type"),
        ("tasks", json!(0), 422, "tasks must be from 1"),
        (
            "tasks_per_node",
            json!(0),
            422,
            "tasks_per_node must be from 1",
        ),
        ("nodes", json!({"min": 3, "max": 2}), 422, "nodes.max"),
        ("time_limit_s", json!(u64::MAX), 422, "time_limit_s"),
        ("memory", json!({"mib_per_cpu": u64::MAX}), 422, "memory"),
        ("cpus_per_task", json!(1_000_000), 422, "ask for 4 or fewer"),
        ("array", json!("9-1"), 400, "write indices"),
        ("chdir", json!("/a\0b"), 422, "zero byte"),
        ("env", json!({"A=B": "c"}), 422, "cannot be set"),
        (
            "env",
            json!({"A": "x".repeat(2 << 20)}),
            413,
            "limit of 1 MiB",
        ),
        ("name", json!("x".repeat(2000)), 413, "limit of 1 KiB"),
        ("command", json!("ls"), 422, "exactly one"),
        ("script", json!("ls"), 422, "not a batch script"),
        (
            "script",
            json!("#!/bin/sh\n#SBATCH --time=x"),
            422,
            "line 2",
        ),
        ("script", json!("#".repeat(5 << 20)), 413, "limit of 4 MiB"),
    ] {
        let mut request = job_request(&lab, "true");
        request[field] = value;
        let detail = http.post("/jobs", &request).expect_problem(status);
        assert!(detail.contains(cause), "{field}: {detail}");
    }
    http.send("POST /jobs", "", b"{").expect_problem(400);
    assert!(
        http.send("POST /jobs", "Content-Length: 9000000\r\n", b"")
            .expect_problem(413)
            .contains("8 MiB")
    );
    assert!(
        http.send("POST /modules", "Content-Length: 999999999999\r\n", b"")
            .expect_problem(413)
            .contains("256 MiB")
    );
    http.send("POST /modules", "", b"ELF").expect_problem(422);
    http.post("/cancellations", &json!({"filter": {}}))
        .expect_problem(422);
    http.send("PUT /jobs", "", b"").expect_problem(405);
    for (path, status) in [
        ("/nothing", 404),
        ("/jobs/7", 404),
        ("/jobs/x", 400),
        ("/jobs?limit=0", 400),
        ("/jobs?state=odd", 400),
    ] {
        http.get(path).expect_problem(status);
    }
    assert_eq!(
        http.get("/jobs?name=%00&after=-9223372036854775808").json()["jobs"],
        json!([])
    );
}

#[test]
#[ignore = "needs root, for a network of its own"]
fn one_machine_cannot_take_every_connection_unless_it_is_a_trusted_proxy() {
    const SET_UP_NETWORK: &str =
        "ip link set lo up; ip address add 10.1.0.1/24 dev lo; exec \"$@\"";
    const CLIENT: &str = "import socket, sys
connect = lambda source: socket.create_connection(('127.0.0.1', int(sys.argv[1])), source_address=(source, 0))
def status(connection):
    connection.sendall(b'GET /healthz HTTP/1.1\\r\\nHost: turno\\r\\n\\r\\n')
    return connection.recv(4096).split()[1].decode()
for source in ['10.1.0.2', '10.1.0.3']:
    held = [connect(source) for _ in range(1024)]
    print(status(held[-1]), status(connect(source)), status(connect('10.1.0.4')))";
    let mut lab = Lab::new("[portal]\ntrusted_proxies = ['10.1.0.3']");
    lab.start_with(
        lab.wrapped_up(&["unshare", "--net", "sh", "-ec", SET_UP_NETWORK, "-"])
            .env("PATH", "/usr/bin:/usr/sbin"),
    );
    lab.write("client.py", CLIENT);
    let head = lab.head.as_ref().unwrap().0.id();
    let python = crate::support::lab::required_env("TURNO_TEST_PYTHON");
    let client = format!(
        "ulimit -n 4096; . ../state/env.sh; nsenter -n -t {head} {python} client.py ${{TURNO_URL##*:}}"
    );
    assert_eq!(lab.sh(&client).ok(), "200 429 200\n200 200 200\n");
}
