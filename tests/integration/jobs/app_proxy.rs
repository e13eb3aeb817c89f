//! Tests the proxy in front of apps: who gets in, and what it carries.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use crate::support::lab::{ANN, BOB, Lab, Process, eventually};
use crate::support::mail::free_port;
use crate::support::site_apps::{APP_ORIGINS, APP_PORT, app_link, wait_app};

fn origin(id: i64) -> String {
    format!("http://job-{id}.apps.test")
}

/// Returns the value of the proxy's cookie in a jar.
fn pass_in(lab: &Lab, jar: &str) -> String {
    let cookies = lab.read(jar);
    let (_, pass) = cookies.split_once("turno-app\t").unwrap();
    pass.lines().next().unwrap().to_owned()
}

/// Sends a GET request to an app with the pass in the jar, and returns the connection unread.
fn open(lab: &Lab, id: i64, path: &str, headers: &str) -> TcpStream {
    let mut stream = TcpStream::connect(lab.http("").address).unwrap();
    let pass = pass_in(lab, "jar");
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: job-{id}.apps.test\r\nCookie: turno-app={pass}\r\n{headers}\r\n"
    );
    stream.write_all(request.as_bytes()).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

/// Asks for a WebSocket from a page at `page`, and returns the connection with the status line.
fn open_websocket(lab: &Lab, id: i64, page: &str) -> (TcpStream, String) {
    let headers = format!("Connection: Upgrade\r\nUpgrade: websocket\r\nOrigin: {page}\r\n");
    let mut stream = open(lab, id, "/", &headers);
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    (stream, String::from_utf8_lossy(&head[..12]).into_owned())
}

#[test]
#[ignore = "needs root and two users"]
fn a_link_lets_one_browser_into_one_app_and_into_nothing_else() {
    let lab = Lab::up(APP_ORIGINS).with_site_apps();
    let ann = lab.http_as(ANN);
    let id = lab.start_ready_app(&ann, "echo", json!({}));
    let other = lab.start_ready_app(&ann, "echo", json!({}));
    let url = origin(id);
    for stranger in [lab.http_as(BOB), lab.http_as_self()] {
        let link = stranger.post(&format!("/apps/{id}/link"), &json!({}));
        link.expect_problem(403);
        assert_eq!(stranger.get("/apps").json(), json!([]));
    }

    let link = app_link(&ann, id);
    let opened = lab.browse("jar", &link);
    assert!(opened.head.contains(&format!("location: {url}/first")));
    assert!(opened.head.contains("HttpOnly; SameSite=Lax"));
    assert_eq!(lab.browse("empty", &link).status, 403);
    assert_eq!(lab.browse("empty", &url).status, 401);
    let from_bookmark = lab.browse("empty", &format!("-H 'Accept: text/html' {url}/a?b"));
    let portal = format!("http://{}/apps/{id}/open?path=%2Fa%3Fb", ann.address);
    assert!(from_bookmark.head.contains(&portal), "{from_bookmark:?}");

    // The app sees its own cookies and all paths, also those of the API.
    let pass = pass_in(&lab, "jar");
    let cookies = format!("-H 'Cookie: a=1; turno-app=planted; turno-app={pass}; b=2'");
    let seen = lab.browse("empty", &format!("{cookies} {url}/api/v1/jobs"));
    assert!(seen.head.contains("frame-ancestors 'self'"));
    let seen = seen.json();
    assert_eq!(seen["path"], "/api/v1/jobs");
    assert_eq!(seen["headers"]["cookie"], "a=1; b=2");
    assert_eq!(seen["headers"]["host"], format!("job-{id}.apps.test"));

    let with_pass = |pass: &str, url: &str| {
        let arguments = format!("-H 'Cookie: turno-app={pass}' {url}");
        lab.browse("empty", &arguments).status
    };
    assert_eq!(with_pass(&pass, &origin(other)), 401);
    assert_eq!(with_pass(&pass[..pass.len() - 1], &url), 401);
    assert_eq!(with_pass(&pass, "http://apps.test/api/v1/jobs"), 401);
    let from_other = format!("-H 'Origin: {}' -d x {url}", origin(other));
    assert_eq!(lab.browse("jar", &from_other).status, 403);
    assert_eq!(open_websocket(&lab, id, &origin(other)).1, "HTTP/1.1 403");
}

#[test]
#[ignore = "needs root and two users"]
fn a_browser_stays_in_through_restarts_until_its_token_is_revoked() {
    let mut lab = Lab::with_separate_daemons(APP_ORIGINS).with_site_apps();
    let token = lab.json(&format!("turno token create --json --user {ANN}"));
    let ann = lab.http(token["token"].as_str().unwrap());
    let id = lab.start_ready_app(&ann, "echo", json!({}));
    lab.browse("jar", &app_link(&ann, id));
    let is_served = |lab: &Lab| lab.browse("jar", &origin(id)).status == 200;
    assert!(is_served(&lab));
    lab.start("head");
    eventually("the new head serves the app", || is_served(&lab));
    lab.start_worker();
    eventually("the new worker serves the app", || is_served(&lab));

    let (mut websocket, status) = open_websocket(&lab, id, &origin(id));
    assert_eq!(status, "HTTP/1.1 101");
    let mut frame = *b"\x81\x02hi";
    websocket.write_all(&frame).unwrap();
    websocket.read_exact(&mut frame).unwrap();
    assert_eq!(&frame, b"\x81\x02hi");

    lab.sh(&format!("turno token revoke {}", token["id"])).ok();
    assert_eq!(websocket.read(&mut frame).unwrap(), 0);
    assert_eq!(lab.browse("jar", &origin(id)).status, 401);
    assert_eq!(lab.job(id)["state"], "RUNNING");
}

#[test]
#[ignore = "needs root and two users"]
fn bodies_are_streamed_and_a_browser_that_does_not_read_holds_the_app_back() {
    let lab = Lab::up(APP_ORIGINS).with_site_apps();
    let ann = lab.http_as(ANN);
    let id = lab.start_ready_app(&ann, "echo", json!({}));
    lab.browse("jar", &app_link(&ann, id));
    let url = origin(id);

    let sum = lab.sh("head -c 80M /dev/urandom >big; sha256sum big").ok();
    let posted = lab.browse("jar", &format!("-H Expect: --data-binary @big {url}"));
    assert_eq!(posted.json()["sha256"], sum[..64]);
    for _ in 0..20 {
        assert_eq!(lab.browse("jar", &format!("{url}/last")).status, 200);
    }

    let _unread = open(&lab, id, "/endless", "");
    let sent_mib: u32 = lab.wait_for_file("sent").trim().parse().unwrap();
    assert!(sent_mib < 64, "{sent_mib} MiB were buffered");
}

#[test]
#[ignore = "needs root and two users"]
fn no_other_user_of_the_node_can_connect_to_an_app() {
    let lab = Lab::up(APP_ORIGINS).with_site_apps();
    let ann = lab.http_as(ANN);
    let on_socket = lab.start_ready_app(&ann, "echo", json!({"umask": 0}));
    let on_port = lab.start_ready_app(&ann, "tcp", json!({}));
    lab.browse("jar", &app_link(&ann, on_port));
    assert_eq!(lab.browse("jar", &origin(on_port)).status, 200);

    let find = format!("srun --jobid={on_socket} --overlap printenv TMPDIR");
    let directory = lab.sh_as(ANN, &find).ok();
    let socket = format!("--unix-socket {}/app.sock", directory.trim());
    lab.curl_port(ANN, 80, &socket).ok();
    let cannot_connect = Some(7);
    assert_eq!(lab.curl_port(BOB, 80, &socket).code, cannot_connect);
    assert_eq!(lab.curl_port(BOB, APP_PORT, "").code, cannot_connect);
    let with_network = json!({"contain": true, "allow_network": true});
    let refusal = lab.request_app(&ann, "tcp", with_network);
    assert!(refusal.expect_problem(422).contains("has no network"));
}

#[test]
#[ignore = "needs root and two users"]
fn a_contained_app_cannot_lead_the_proxy_out_of_its_sandbox() {
    let lab = Lab::up(APP_ORIGINS).with_site_apps();
    let ann = lab.http_as(ANN);
    let id = lab.start_ready_app(&ann, "echo", json!({"contain": true}));
    lab.browse("jar", &app_link(&ann, id));
    let last = format!("{}/last", origin(id));
    assert_eq!(lab.browse("jar", &last).status, 200);

    lab.sh_as(ANN, "sbatch --wrap 'echo $$ >pid; '\"$GATE\"")
        .ok();
    let outside = lab.wait_for_file("pid");
    let head = lab.state_dir().join("head.sock");
    let target = format!("/proc/{}/root{}", outside.trim(), head.display());
    let link = format!("srun --jobid={id} --overlap sh -c 'ln -sf {target} $TMPDIR/app.sock'");
    lab.sh_as(ANN, &link).ok();
    let refused = lab.browse("jar", &format!("{}/api/v1/jobs", origin(id)));
    assert!(refused.body.contains("cannot connect"), "{refused:?}");
}

#[test]
#[ignore = "needs root, two users and nginx"]
fn the_manuals_nginx_settings_serve_an_app_over_tls() {
    let port = free_port();
    let settings = format!("[apps]\nurl = 'https://*.lab-apps.example:{port}'");
    let lab = Lab::up(&settings).with_site_apps();
    let ann = lab.http_as(ANN);
    let id = lab.start_ready_app(&ann, "echo", json!({}));

    lab.make_certificates();
    let manual = include_str!("../../../docs/admin/apps.md");
    let (_, server) = manual.split_once("```nginx\n").unwrap();
    let (server, _) = server.split_once("```").unwrap();
    let server = server
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("127.0.0.1:6820", &ann.address);
    let _nginx = lab.start_nginx(&server, port);

    let curl = format!("curl -sk --noproxy '*' --connect-to ::127.0.0.1:{port} -b jar -c jar");
    let seen = lab.json(&format!("{curl} -L {}", app_link(&ann, id)));
    let host = format!("job-{id}.lab-apps.example:{port}");
    assert_eq!(seen["path"], "/first");
    assert_eq!(seen["headers"]["host"], host);
    assert_eq!(seen["headers"]["x-forwarded-proto"], "https");
    assert!(lab.read("jar").contains("TRUE\t0\t__Host-turno-app"));

    // curl prints the response's head, and then waits for the WebSocket to close.
    let upgrade = "-H 'Connection: Upgrade' -H 'Upgrade: websocket' -D upgraded";
    let script = format!("exec {curl} {upgrade} -H 'Origin: https://{host}' https://{host}");
    let _websocket = Process(lab.shell(&script).spawn().unwrap());
    assert!(lab.wait_for_file("upgraded").starts_with("HTTP/1.1 101"));
}

#[test]
#[ignore = "needs root and two users"]
fn without_an_origin_an_app_is_reached_only_through_a_forward() {
    let lab = Lab::up("").with_site_apps();
    let ann = lab.http_as(ANN);
    let id = lab.start_ready_app(&ann, "echo", json!({}));
    let refusal = ann.post(&format!("/apps/{id}/link"), &json!({}));
    let refusal = refusal.expect_problem(409);
    assert!(refusal.contains("[apps]") && refusal.contains(&format!("turno forward {id}")));

    let (_forward, port) = lab.start_forward(ANN, &format!("exec turno forward {id}"));
    assert!(lab.curl_port(ANN, port, "").ok().contains("/here"));
    assert_ne!(lab.curl_port(BOB, port, "").code, Some(0));
    for header in ["Host: rebound.example", "Origin: http://page.example"] {
        let options = format!("-w '%{{http_code}}' -H '{header}'");
        assert_eq!(lab.curl_port(ANN, port, &options).out, "403");
    }
    lab.sh(&format!("scancel {id}")).ok();
    wait_app(&ann, id, "stopped");
}
