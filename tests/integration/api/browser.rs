//! Tests the portal in headless browsers. The stories are the scripts in `tests/browser/`. Each runs
//! in Chromium, and with `--full` in Firefox too.

use std::process::Command;

use crate::support::lab::{
    ANN, BOB, CommandOutput, Lab, OnDrop, Process, REPOSITORY, required_env,
};
use crate::support::mail::{free_port, wait_for_port};

impl Lab {
    /// Builds the command that runs a script from `tests/browser/` against `url`.
    pub(super) fn browser_command(&self, browser: &str, url: &str, script: &str) -> Command {
        let python = required_env("TURNO_TEST_PYTHON");
        let mut shell = self.shell(&format!(
            "PORTAL_BROWSER={browser} PORTAL_URL={url} {python} -B {REPOSITORY}/tests/browser/{script}"
        ));
        shell.envs(std::env::vars().filter(|(name, _)| name.starts_with("PORTAL_")));
        shell
    }

    /// Runs such a script, and asserts that it passes and that the portal logged no broken page.
    #[track_caller]
    fn run_browser_script(&self, browser: &str, url: &str, script: &str) {
        let outcome = CommandOutput::of(&mut self.browser_command(browser, url, script));
        assert!(outcome.code == Some(0), "{}\n{}", outcome.out, outcome.err);
        self.assert_no_broken_page();
    }

    #[track_caller]
    pub(super) fn assert_no_broken_page(&self) {
        assert!(
            !self.log().contains("the portal has no message")
                && !self.log().contains("cannot be made")
        );
    }

    /// Registers Ann as a student and Bob as her sponsor, and has both accept the rules.
    fn register_ann_and_bob(&self) {
        self.sh(&format!(
            "turno user add {BOB} --profile researcher --purpose 'Protein structure' --role sponsor
             turno user add {ANN} --profile student --purpose 'Thesis on imaging' --sponsor {BOB} --email ann@uni.example"
        ))
        .ok();
        for user in [ANN, BOB] {
            self.sh_as(user, "turno rules accept").ok();
        }
    }
}

/// Runs a story in a lab with the example policy, whose uploads are in the lab's own directory, and
/// whose mail has links to the portal.
fn run_story(browser: &str, script: &str) {
    let edit = "sed -i \"s|^folders = .*|folders = ['$PWD/../work/{user}']\\nuploads = '$PWD/../work/{user}'|\" policy.toml";
    let port = free_port();
    let lab = Lab::with_policy(
        &format!("portal.url = 'http://127.0.0.1:{port}'"),
        &format!("{edit}; sed -i s/127.0.0.1:0/127.0.0.1:{port}/ ../turno.toml"),
    );
    lab.register_ann_and_bob();
    lab.run_browser_script(browser, &lab.portal_url(), script);
}

fn job_pages_say_what_happened_and_offer_the_next_step(browser: &str) {
    run_story(browser, "jobs.py");
}

fn a_student_compiles_and_runs_c_and_cpp(browser: &str) {
    run_story(browser, "sources.py");
}

fn what_was_typed_is_kept_and_sent_once(browser: &str) {
    run_story(browser, "drafts.py");
}

fn people_learn_where_they_stand_in_their_own_language(browser: &str) {
    run_story(browser, "standing.py");
}

fn the_staff_need_no_shell(browser: &str) {
    run_story(browser, "staff.py");
}

fn a_newcomer_gets_access_runs_a_job_and_gets_help(browser: &str) {
    let lab = Lab::with_policy("create_account = 'work/create'", "");
    let name = format!("turno-maria{}{browser}", std::process::id());
    let _remove = OnDrop(|| _ = lab.sh(&format!("/usr/sbin/userdel --force {name}")));
    lab.write(
        "create",
        format!(
            "#!/bin/sh\nuseradd --create-home --base-dir {} \"$1\"\n",
            lab.work_dir().display()
        ),
    );
    lab.sh("chmod +x create").ok();
    lab.register_ann_and_bob();
    lab.run_browser_script(browser, &lab.portal_url(), &format!("newcomer.py {name}"));
}

fn an_admin_audits_the_lab_and_acts_on_it(browser: &str) {
    let lab = Lab::with_policy(
        "mail = { from = 'turno@lab.example', smtp = 'smtp://127.0.0.1:1' }",
        "",
    );
    lab.register_ann_and_bob();
    lab.run_browser_script(browser, &lab.portal_url(), "admin.py");
}

fn single_sign_on_and_a_laptops_login_work_behind_a_proxy(browser: &str) {
    let [front, back, provider] = [(); 3].map(|()| free_port());
    let url = format!("https://localhost:{front}/turno");
    let mut lab = Lab::new(&format!(
        "policy = 'work/policy'\n[portal]\nurl = '{url}'\ntrusted_proxies = ['127.0.0.1']\n\
         [portal.oidc]\nurl = 'http://127.0.0.1:{provider}'\nname = 'Uni'\nclient_id = 'lab'\nclient_secret = 's'\naccount_claim = 'preferred_username'"
    ));
    let work = lab.work_dir().display().to_string();
    lab.sh(&format!(
        "sed -i s/127.0.0.1:0/127.0.0.1:{back}/ ../turno.toml; mkdir policy; printf \"[disk]\nfolders = ['{work}/{{user}}']\nuploads = '{work}/{{user}}'\" >policy/policy.toml
         openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost \
           -addext basicConstraints=CA:FALSE -keyout server.key -out server.pem"
    ))
    .ok();
    lab.start("up");
    lab.sh(&format!("turno user add {ANN} --email ann@uni.example"))
        .ok();

    // The nginx configuration comes from the manual, so that the manual's example is tested.
    let manual = include_str!("../../../docs/admin/portal.md");
    let location = manual
        .split("```nginx\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .replace("6820", &back.to_string());
    let server = format!("server {{ listen 127.0.0.1:{front} ssl; {location} }}");
    let _proxy = lab.start_nginx(&server, front);
    let people = [
        r#"{"sub": "ann-at-uni", "email": "ann@uni.example", "email_verified": true, "name": "Ann Ávila"}"#,
        r#"{"sub": "ann-elsewhere"}"#,
        r#"{"sub": "claims-bob", "preferred_username": "turno-bob"}"#,
        r#"{"sub": "claims-root", "preferred_username": "root"}"#,
    ];
    let mut mock = Command::new(required_env("TURNO_TEST_PYTHON"));
    mock.args([
        "-m",
        "oidc_provider_mock",
        "--require-nonce",
        "true",
        "--port",
        &provider.to_string(),
    ]);
    mock.args(
        people
            .into_iter()
            .flat_map(|claims| ["--user-claims", claims]),
    )
    .stderr(std::process::Stdio::null());
    let _provider = Process(mock.spawn().unwrap());
    wait_for_port(front);
    wait_for_port(provider);
    lab.run_browser_script(browser, &url, "sign_on.py");
}

fn every_page_fits_is_accessible_and_keeps_text_as_text(browser: &str) {
    let mut lab = crate::support::gpus::lab_with_mock_gpus(
        "gpu_shards = 4\n[[partition]]\nname = 'normal'\nnodes = 'ALL'\n[[partition]]\nname = 'sandbox'\nnodes = 'ALL'\n\
         [apps]\nurl = 'http://*.apps.localhost'",
    );
    lab.write_site_apps();
    lab.sh(&format!(
        "sed -i \"1i name = 'Optics lab'\\npolicy = '{REPOSITORY}/policies/lab'\" ../turno.toml"
    ))
    .ok();
    lab.sh("echo 93 >gpus/1/busy; echo 31200 >gpus/1/used; echo 58 >gpus/2/busy; echo 12800 >gpus/2/used").ok();
    lab.start("up");
    lab.register_ann_and_bob();
    lab.run_browser_script(browser, &lab.portal_url(), "pages.py");
}

/// Defines a module that is named for a browser, with a test for each of these stories.
macro_rules! stories {
    ($browser:ident: $($story:ident)*) => {
        mod $browser {$(
            #[test]
            #[ignore = "needs root, two users, the browser and nginx"]
            fn $story() {
                crate::api::browser::$story(stringify!($browser));
            }
        )*}
    };
}

/// Does the same for the stories that are quick in Chromium, and for any others.
macro_rules! quick_stories_and {
    ($browser:ident: $($other:ident)*) => {
        stories!($browser:
            a_newcomer_gets_access_runs_a_job_and_gets_help
            a_student_compiles_and_runs_c_and_cpp
            an_admin_audits_the_lab_and_acts_on_it
            job_pages_say_what_happened_and_offer_the_next_step
            people_learn_where_they_stand_in_their_own_language
            single_sign_on_and_a_laptops_login_work_behind_a_proxy
            the_staff_need_no_shell
            what_was_typed_is_kept_and_sent_once
            $($other)*
        );
    };
}

quick_stories_and!(chromium:);

mod full {
    stories!(chromium: every_page_fits_is_accessible_and_keeps_text_as_text);
    quick_stories_and!(firefox: every_page_fits_is_accessible_and_keeps_text_as_text);
}
