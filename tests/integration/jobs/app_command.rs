//! Tests `turno app`, and the portal's cards without a browser. The app is a small web server.

use nix::sys::signal::Signal;

use crate::support::lab::{Lab, Process, eventually, signal};

const ORIGIN: &str = "[apps]\nurl = 'http://*.apps.localhost:8000'";

/// This app records its arguments and the variable `GREETING`, and then listens.
const HELLO: &str = r#"title = "<b>Hello"
command = '''
printf '%s\n' "${GREETING:-}" "$@" >seen
exec python3 server.py "$TURNO_APP_SOCKET"
'''"#;

fn start_lab(settings: &str) -> Lab {
    let mut lab = Lab::new(settings);
    lab.write_site_apps();
    lab.write("../apps.d/hello.toml", HELLO);
    lab.start("up");
    lab
}

#[track_caller]
fn assert_refused(lab: &Lab, script: &str, cause: &str) {
    let message = lab.sh(script).expect_refusal();
    assert!(message.contains(cause), "{script}: {message}");
}

#[test]
#[ignore = "needs Python"]
fn an_app_is_started_listed_opened_extended_and_stopped() {
    let lab = start_lab(ORIGIN);
    let link = lab
        .sh("GREETING=olá turno app start hello -c 2 --mem=1G -t 30 -- --flag 'two words' -- -c")
        .ok();
    assert!(
        link.starts_with("http://job-1.apps.localhost:8000/"),
        "{link}"
    );
    assert_eq!(lab.read("seen"), "olá\n--flag\ntwo words\n--\n-c\n");
    assert_eq!(lab.job(1)["shares"][0]["cpus"], 2);

    let listed = lab.sh("turno app list | tail -n 1 | tr -s ' '").ok();
    assert!(listed.starts_with("1 hello ready "), "{listed}");
    let opened = lab.json("turno app open --json");
    assert_eq!(opened["id"], 1);
    assert_ne!(opened["url"], link.trim());
    assert_eq!(
        lab.sh("turno app extend hello --by 15").ok(),
        "The time limit of app 1 is now 45:00.\n"
    );
    assert_eq!(lab.job(1)["time_limit_s"], 45 * 60);

    assert_eq!(lab.sh("turno app start --no-wait -H hello").ok(), "2\n");
    assert_refused(&lab, "turno app open", "2 (hello), 1 (hello)");
    assert_eq!(lab.sh("turno app stop 1").ok(), "Stopped app 1.\n");
    assert_eq!(lab.wait_ended(1)["state"], "CANCELLED");
    assert_refused(&lab, "turno app stop 1", "had ended already");
    assert_refused(&lab, "turno app open 1", "app 1 has stopped");
    assert_eq!(lab.json("turno app list --json")[0]["state"], "waiting");
}

#[test]
fn mistakes_and_failures_name_their_cause() {
    let lab = start_lab(ORIGIN);
    let job = lab.submit("-H --wrap true");
    for (script, cause) in [
        ("turno app start", "echo, hello, jupyter"),
        ("turno app start jupiter", "there is no app jupiter"),
        ("turno app start hello 8G", "8G is not an option"),
        (
            "turno app start hello --array=1-3",
            "unknown option --array",
        ),
        ("turno app start hello -c 99", "99"),
        (
            "turno app start hello --env nowhere",
            "nowhere is no environment",
        ),
        ("turno app start jupyter", "jupyter-lab is not installed"),
        ("turno app open", "you have no live app"),
        (&format!("turno app stop {job}"), "is no app"),
    ] {
        assert_refused(&lab, script, cause);
    }
    assert_eq!(lab.job(job)["state"], "PENDING");
    assert!(
        lab.sh("turno app start --help")
            .ok()
            .contains("--container-image")
    );
}

#[test]
fn start_says_why_it_waits_and_ctrl_c_leaves_the_app() {
    let lab = start_lab(ORIGIN);
    let mut start = lab.shell("exec turno app start hello --hold 2>err");
    let mut start = Process(start.spawn().unwrap());
    let reason = lab.wait_for_file("err");
    assert!(
        reason.contains("app 1 is waiting") && reason.contains("held"),
        "{reason}"
    );
    signal(start.0.id(), Signal::SIGINT);
    assert_eq!(start.0.wait().unwrap().code(), Some(130));
    assert!(lab.read("err").contains("app 1 goes on"));
    assert_eq!(lab.job(1)["state"], "PENDING");
}

#[test]
#[ignore = "needs Python and curl"]
fn without_an_origin_the_command_and_the_card_offer_forwarding() {
    let lab = start_lab("");
    let started = lab.sh("turno app start hello");
    assert!(started.err.contains("`turno forward 1`"), "{started:#?}");
    assert_eq!(started.ok(), "");
    assert_refused(&lab, "turno app open 1", "`url` under [apps]");

    let mut browser = lab.sign_in("root");
    let head = browser.get("/apps/1/open?path=/a").head;
    assert!(head.contains("location: /apps/1?path=%2Fa"), "{head}");
    let card = browser.get("/apps/1").body;
    assert!(card.contains("<code>turno forward 1</code>") && card.contains("[apps]"));
    assert!(!card.contains("/open") && !card.contains("<b>Hello"));

    // At a terminal, the command asks, and an empty answer means yes.
    let mut open = lab
        .shell("exec script -qfc 'turno app open 1' /dev/null >terminal < <(echo; eval \"$GATE\")");
    let _open = Process(open.spawn().unwrap());
    lab.wait_output("cat terminal", "leads to the app of job 1");
    let request = "curl -s --noproxy '*' -o /dev/null -w '%{http_code}' $(grep -o 'http://127[^ ]*' terminal)";
    assert_eq!(lab.sh(request).ok(), "200");
}

#[test]
#[ignore = "needs Python"]
fn a_laptop_starts_an_app_and_sends_only_the_named_variables() {
    let lab = start_lab(ORIGIN);
    let token = lab.sh("turno token create").ok();
    let laptop = format!(
        "unset TURNO_HEAD; export TURNO_URL={} TURNO_TOKEN={} GREETING=secret
         turno app start hello --chdir=$PWD",
        lab.portal_url(),
        token.trim()
    );
    assert!(lab.sh(&laptop).ok().starts_with("http://job-1."));
    assert_eq!(lab.read("seen"), "\n");
    lab.sh(&format!("{laptop} --export=GREETING")).ok();
    assert_eq!(lab.read("seen"), "secret\n");
}

#[test]
#[ignore = "needs Python"]
fn the_form_finds_the_partition_for_a_size_and_the_card_warns_of_idleness() {
    let lab = start_lab(&format!(
        "simulate = true\n{ORIGIN}\nidle_warning = '1s'\nidle_stop = '1h'\n\
         [[node]]\nnames = 'c1'\ncpus = 4\nmemory = '8G'\n\
         [[node]]\nnames = 'g1'\ncpus = 8\nmemory = '64G'\ngpus = 'l40s:1'\ngpu_shards = 4\n\
         [[partition]]\nname = 'cpu'\nnodes = 'c1'\ndefault = true\n\
         [[partition]]\nname = 'gpu'\nnodes = 'g1'\nmax_time = '90m'"
    ));
    let mut browser = lab.sign_in("root");
    let form = browser.get("/apps").body;
    let share = "--cpus-per-task=2 --mem=8192M --gres=shard:l40s:1";
    assert!(
        form.contains(share) && form.contains(r#"name="time" value="90m""#),
        "{form}"
    );

    let directory = lab.work_dir().display().to_string();
    let mut start = |typed: &[(&str, &str)]| {
        let chosen = [
            ("app", "hello"),
            ("size", share),
            ("chdir", &directory),
            ("time", "1h"),
        ];
        browser.submit("/apps", &[&chosen, typed].concat())
    };
    assert_eq!(start(&[("options", "--account=optics")]).status, 303);
    assert_eq!(start(&[("gpus", "0"), ("mem", "3G")]).status, 303);
    assert!(start(&[("time", "2h")]).body.contains("1:30:00"));
    for (id, partition, memory_mib) in [(1, "gpu", 8192), (2, "cpu", 3072)] {
        lab.wait_state(id, "RUNNING");
        let job = lab.job(id);
        assert_eq!(job["partition"], partition);
        assert_eq!(job["shares"][0]["memory_mib"], memory_mib);
    }

    // The partition leaves half an hour to add, and after that only the staff can give more.
    assert!(
        browser
            .get("/apps/1")
            .body
            .contains(r#"name="limit" value="5400""#)
    );
    let extend = [("do", "extend"), ("limit", "5400")];
    assert_eq!(browser.submit("/apps/1", &extend).status, 303);
    assert!(browser.get("/apps/1").body.contains("more=time"));
    eventually("the card warns", || {
        browser.get("/apps/2").body.contains("has been idle for")
    });

    let again = browser.get("/apps?from=1").body;
    let options = "--gres=shard:l40s:1 --account=optics\" auto";
    assert!(again.contains(options), "{again}");
    assert!(
        browser
            .get("/apps/2/open")
            .head
            .contains("location: http://job-2.")
    );
    browser.headers = "Sec-Fetch-Dest: iframe\r\n".to_owned();
    assert!(
        browser
            .get("/apps/2/open")
            .head
            .contains("location: /apps/2\r")
    );
}
