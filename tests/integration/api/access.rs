//! Tests every route against every role, as `tests/tables/access.tsv` lists them.

use std::collections::BTreeSet;

use crate::support::contained::{ContainedJob, OTHER_HOME};
use crate::support::joined_nodes as joining;
use crate::support::joined_nodes::state_dir;
use crate::support::lab::{ANN, BOB, CommandOutput, Lab, eventually};

/// Returns the rows of `access.tsv`, starting with its header.
fn access_table() -> Vec<Vec<&'static str>> {
    let lines = include_str!("../../tables/access.tsv")
        .lines()
        .filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split('\t').collect()).collect()
}

#[test]
fn every_route_is_in_the_table() {
    let lab = Lab::up("");
    let listed: BTreeSet<_> = access_table()[1..]
        .iter()
        .map(|row| row[0].split('?').next().unwrap().to_owned())
        .collect();
    assert_eq!(
        lab.http("")
            .documented_routes()
            .into_iter()
            .collect::<BTreeSet<_>>(),
        listed
    );
}

#[test]
#[ignore = "needs root and two users"]
fn each_role_may_do_what_the_table_says_and_no_more() {
    let lab = Lab::up("");
    let table = access_table();
    let mut wrong = Vec::new();
    lab.sh_as(ANN, "sbatch -W --wrap true; turno ticket open x -m x")
        .ok();
    lab.sh(&format!(
        "turno user add {BOB} --role sponsor; turno user add {ANN} --sponsor {BOB}"
    ))
    .ok();
    lab.sh(&format!(
        "turno class add course --sponsor {BOB} --ends 2999-01-01
        printf 'user\\n{ANN}\\n' >list.csv; turno class import course list.csv"
    ))
    .ok();
    for (column, &kind) in table[0]
        .iter()
        .enumerate()
        .skip(2)
        .filter(|(_, kind)| !["same-view", "other-view", "node"].contains(kind))
    {
        let (user, role) = match kind {
            "owner" => (ANN, "user"),
            "root" => ("root", "sponsor"),
            role => (BOB, role),
        };
        // The previous column may have ended the class.
        lab.sh(&format!(
            "turno user set {BOB} --role sponsor; turno class set course --ends 2999-01-01
            turno user set {BOB} --role {role}"
        ))
        .ok();
        let http = lab.http(&lab.sh(&format!("turno token create --user {user}")).ok());
        let token = lab.json(&format!("turno token create --json --user {ANN}"))["id"]
            .as_str()
            .unwrap()
            .to_owned();
        for row in &table[1..] {
            let route = row[0]
                .replace("tokens/{id}", &format!("tokens/{token}"))
                .replace("{name}", ANN)
                .replace("{class}", "course")
                .replace("{user}", "nobody")
                .replace("{code}", "a")
                .replace("{key}", "a");
            let answer = http.send(
                &route
                    .replace("{id}", "1")
                    .replace("{step}", "0")
                    .replace("{attachment}", "1")
                    .replace("{rule}", "a"),
                "",
                row[1].as_bytes(),
            );
            if (answer.status != 403) != (row[column] == "yes")
                || answer.status == 401
                || answer.status >= 500
            {
                wrong.push(format!(
                    "{kind}: {route}: {} {}",
                    answer.status, answer.body
                ));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

/// Sends a request to a contained job's socket, and returns the answer's status.
fn status_in_job(job: &ContainedJob, route: &str, body: &str) -> u16 {
    let (method, path) = route.split_once(' ').unwrap();
    let mut curl = std::process::Command::new("curl");
    curl.args([
        "-sg",
        "-o",
        "/dev/null",
        "-w",
        "%{http_code}",
        "-X",
        method,
        "-d",
        body,
    ]);
    // The socket's whole path is too long for curl.
    curl.args(["--noproxy", "*", "--unix-socket", "head.sock"]);
    curl.current_dir(job.directory());
    curl.arg(format!("http://turno{}{path}", prefix_of(path)));
    CommandOutput::of(&mut curl).ok().parse().unwrap()
}

fn prefix_of(path: &str) -> &'static str {
    if ["/metrics", "/healthz", "/readyz"].contains(&path) {
        ""
    } else {
        "/api/v1"
    }
}

#[test]
#[ignore = "needs root and curl"]
fn a_contained_job_may_do_what_the_table_says_and_no_more() {
    let lab = Lab::up("");
    let first = format!("mkdir ../data; {OTHER_HOME} sbatch -W --contain --wrap true");
    lab.sh(&first).ok();
    let table = access_table();
    let mut wrong = Vec::new();
    for (kind, options) in [("same-view", ""), ("other-view", "--mount ../data")] {
        let job = ContainedJob::start(&lab, options);
        let column = table[0].iter().position(|name| *name == kind).unwrap();
        for row in &table[1..] {
            let route = row[0].replace("{id}", "1").replace("{step}", "0");
            let status = status_in_job(&job, &route.replace(['{', '}'], ""), row[1]);
            if (status != 403) != (row[column] == "yes") || status == 401 || status >= 500 {
                wrong.push(format!("{kind}: {route}: {status}"));
            }
        }
        for route in [
            "GET /link/jobs/2",
            "GET /link/vouch?uid=0&name=root",
            "GET /link/heads",
        ] {
            assert_eq!(status_in_job(&job, route, ""), 403, "{route}");
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
#[ignore = "needs root and curl"]
fn a_node_speaks_only_for_the_contained_jobs_that_run_on_it() {
    let lab = joining::start_head();
    let _workers = ["n1", "n2"].map(|name| joining::join(&lab, name, ""));
    let contained = ContainedJob::start(&lab, "-w n1").id;
    let open = lab.submit("-w n1 --wrap \"$GATE\"");
    lab.wait_state(open, "RUNNING");

    let status = |node, job| status_on_node_port(&lab, node, &format!("GET /link/jobs/{job}"), "");
    // The request is allowed, but does not ask for an upgrade.
    assert_eq!(status("n1", contained), 400);
    assert_eq!([status("n2", contained), status("n1", open)], [403, 403]);
    lab.write("go", "");
    lab.wait_ended(contained);
    assert_eq!(status("n1", contained), 403);
}

/// Sends a request to the port for nodes, and returns the answer's status.
pub fn status_on_node_port(lab: &Lab, machine: &str, route: &str, body: &str) -> u16 {
    let membership = std::fs::read(state_dir(lab, machine).join("node.json")).unwrap();
    let membership: serde_json::Value = serde_json::from_slice(&membership).unwrap();
    let (method, path) = route.split_once(' ').unwrap();
    let root = prefix_of(path);
    let mut curl = std::process::Command::new("curl");
    curl.args([
        "-skg",
        "--noproxy",
        "*",
        "-o",
        "/dev/null",
        "-w",
        "%{http_code}",
        "-X",
        method,
        "-d",
        body,
        "-H",
    ]);
    curl.arg(format!(
        "Authorization: Bearer {machine}/{}",
        membership["secret"].as_str().unwrap()
    ));
    curl.arg(format!(
        "https://{}{root}{path}",
        membership["address"].as_str().unwrap()
    ));
    CommandOutput::of(&mut curl).ok().parse().unwrap()
}

#[test]
#[ignore = "needs curl"]
fn the_port_for_nodes_serves_only_the_link() {
    let lab = joining::start_head();
    let _worker = joining::join(&lab, "n1", "");
    assert_eq!(status_on_node_port(&lab, "n1", "GET /link/heads", ""), 200);
    for row in &access_table()[1..] {
        let status = status_on_node_port(&lab, "n1", &row[0].replace(['{', '}'], ""), row[1]);
        assert_eq!(
            status != 401,
            row.last() == Some(&"yes"),
            "{}: {status}",
            row[0]
        );
    }
    assert_eq!(
        status_on_node_port(&lab, "n1", "GET /openapi.json", ""),
        401
    );
}

#[test]
#[ignore = "needs curl"]
fn a_node_gets_only_the_modules_of_its_own_jobs() {
    let lab = joining::start_head();
    let _workers = ["n1", "n2"].map(|name| joining::join(&lab, name, ""));
    let module = std::fs::read(format!(
        "{}/guests/wc.wasm",
        crate::support::lab::REPOSITORY
    ))
    .unwrap();
    let digest = lab.http_as_self().send("POST /modules", "", &module).json()["digest"].take();
    let route = format!("GET /link/modules/{}", digest.as_str().unwrap());
    let fetches = || ["n1", "n2"].map(|name| status_on_node_port(&lab, name, &route, ""));
    assert_eq!(fetches(), [403, 403]);
    let job = lab.submit("-w n1 --wrap \"($GATE) | srun $GUESTS/wc.wasm\"");
    eventually("the step's node gets its module", || {
        fetches() == [200, 403]
    });
    lab.write("go", "");
    assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
    assert_eq!(fetches(), [403, 403]);
}

#[test]
fn one_address_cannot_take_all_connections_of_the_port_for_nodes() {
    use std::io::Read;

    let (_, most) =
        nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, most, most).unwrap();
    let lab = joining::start_head();
    let _worker = joining::join(&lab, "n1", "");
    lab.wait_node("n1", "idle");
    let address = lab
        .sh("grep -Po \"node_listen = '\\K[^']+\" ../turno.toml")
        .ok();
    let connect = || std::net::TcpStream::connect(address.trim()).unwrap();
    let held: Vec<_> = (0..1024).map(|_| connect()).collect();
    let mut further = connect();
    further
        .set_read_timeout(Some(std::time::Duration::from_secs(20)))
        .unwrap();
    assert_eq!(further.read(&mut [0]).unwrap(), 0);
    // The worker's existing link does not count towards the limit, and keeps working.
    assert_eq!(lab.run_to_end("--wrap true").0["state"], "COMPLETED");
    drop(held);
    assert_eq!(lab.sh("srun echo again").ok(), "again\n");
}

#[test]
#[ignore = "needs root and two users"]
fn only_those_who_may_run_jobs_can_store_modules() {
    let lab = Lab::with_policy("", "");
    let store = "curl -s -o /dev/null -w '%{http_code}' --unix-socket $TURNO_HEAD --data-binary @wc.wasm http://head/api/v1/modules";
    lab.sh("cp $GUESTS/wc.wasm .").ok();
    for (change, status) in [
        ("list", "403"),
        ("add $ANN", "200"),
        ("suspend $ANN --reason x", "403"),
        ("revoke $ANN --reason x", "403"),
    ] {
        lab.sh(&format!("ANN={ANN}; turno user {change}")).ok();
        assert_eq!(lab.sh_as(ANN, store).ok(), status, "{change}");
    }
}
