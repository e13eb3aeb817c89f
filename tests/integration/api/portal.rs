//! Tests the portal's security over plain HTTP: sign-in links, sessions, form keys, rate limits and
//! TLS.

use regex_lite::Regex;
use serde_json::json;

use crate::support::browser::{Browser, first_capture};
use crate::support::lab::{ANN, BOB, Lab, current_user, eventually, new_postgres_setting};
use crate::support::mail::{DESK_SETTINGS, compose_mail, free_port};

/// Checks that a sign-in link works once, and that its session lasts through a restart until it is
/// revoked. `settings` selects the database.
fn a_link_signs_in_once_and_a_sign_in_outlives_a_restart_until_it_is_revoked(settings: &str) {
    let mut lab = Lab::up(settings);
    let link = lab.sh("turno login").ok();
    let mut browser = lab.browser();
    assert!(browser.get("/jobs").head.contains("location: /sign-in\r"));
    let mut planted = browser.clone();
    // A mail scanner's GET request must not use up the link.
    assert!(
        lab.browser()
            .get(&first_capture(r"(/sign-in/\S+)", &link).unwrap())
            .body
            .contains("Continue as")
    );
    assert!(
        browser
            .open(&link)
            .head
            .contains("; HttpOnly; SameSite=Lax")
    );
    assert!(
        lab.browser()
            .open(&link)
            .body
            .contains("This link was used")
    );
    assert_eq!(
        [browser.user(), planted.user()],
        [Some(current_user()), None]
    );
    assert!(
        browser
            .get("/")
            .head
            .contains("content-security-policy: default-src 'none'; script-src 'self';")
    );
    browser.get("/api/v1/cluster").expect_problem(401);

    let port = browser.address.clone();
    lab.sh(&format!("sed -i s/127.0.0.1:0/{port}/ ../turno.toml"))
        .ok();
    lab.start("up");
    let mut other = lab.sign_in(&current_user());
    let http = lab.http_as_self();
    assert_eq!(browser.user(), Some(current_user()));
    let id = http.get("/sign-ins").json()[1]["id"].take();
    assert_eq!(
        http.send(
            &format!("DELETE /sign-ins/{}", id.as_str().unwrap()),
            "",
            b""
        )
        .status,
        204
    );
    let mut copy = other.clone();
    assert_eq!([browser.user(), other.user()], [None, Some(current_user())]);
    other.submit("/sign-out", &[]);
    assert_eq!(
        (copy.user(), lab.audit_events("--event signed-out").len()),
        (None, 2)
    );
}

#[test]
fn links_and_sign_ins_on_sqlite() {
    a_link_signs_in_once_and_a_sign_in_outlives_a_restart_until_it_is_revoked("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn links_and_sign_ins_on_postgres() {
    a_link_signs_in_once_and_a_sign_in_outlives_a_restart_until_it_is_revoked(
        &new_postgres_setting("portal"),
    );
}

#[test]
fn a_sign_in_expires() {
    let lab = Lab::up("[portal]\nsign_in_lifetime = '1s'");
    let mut browser = lab.sign_in(&current_user());
    eventually("it has expired", || browser.user().is_none());
}

#[test]
fn another_site_can_send_no_form_and_lead_nowhere() {
    let lab = Lab::up("");
    let mut browser = lab.sign_in(&current_user());
    let job = lab.submit("-H --wrap true");
    let [own, foreign] = [browser.form_key(), lab.browser().form_key()];
    for (headers, key) in [
        ("", ""),
        ("", &*foreign),
        ("Sec-Fetch-Site: cross-site\r\n", &own),
        ("Sec-Fetch-Site: same-site\r\n", &own),
    ] {
        let plain = format!("key={key}&do=cancel");
        let part = |name, value| {
            format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
        };
        let parts = format!("{}{}--b--\r\n", part("key", key), part("do", "cancel"));
        for (kind, body) in [
            ("", plain),
            ("Content-Type: multipart/form-data; boundary=b\r\n", parts),
        ] {
            let response = Browser {
                headers: format!("{headers}{kind}"),
                ..browser.clone()
            }
            .send(&format!("POST /jobs/{job}"), &body);
            assert!(
                response.status == 403 && response.body.contains("another site"),
                "{response:?}"
            );
        }
    }
    assert_eq!(lab.job(job)["state"], "PENDING");
    assert_eq!(
        browser
            .submit(&format!("/jobs/{job}"), &[("do", "cancel")])
            .status,
        303
    );
    assert_eq!(lab.job(job)["state"], "CANCELLED");
    for back in [
        "//other.example",
        "/\\other.example",
        "https://other.example",
        "/\t/other.example",
        "/a\r\nb: c",
        "é",
        "",
    ] {
        assert!(
            browser
                .submit("/preferences", &[("back", back)])
                .head
                .contains("location: /\r"),
            "{back}"
        );
    }
}

#[test]
fn no_address_or_form_makes_a_page_fail() {
    let lab = Lab::up("");
    lab.sh("sbatch -W --wrap true; turno ticket open x -m x")
        .ok();
    let mut browser = lab.sign_in(&current_user());
    let pages = "/ /jobs /jobs/1 /jobs/X /jobs/1/file /jobs/1/output /submit /usage /rules /account /access /device /tickets /tickets/new \
                 /tickets/1 /tickets/X /inbox /people /people/X /people/@me /nodes /cases /mail /audit /audit/export /audit/summary /reports /oidc/back \
                 /cases/X /canned /accounts /import /policy /jobs/X/script";
    let names = "id job user state name partition after from to days kind rule measure amount until search start end nodes year into \
                 shares time options arguments script code case token upload path page tasks change old people text chdir";
    for value in [
        "",
        "-1",
        "99999999999999999999",
        "9999-12-31",
        "-009999-01-01",
        "\0",
        "../é <'\"`{{",
        "1_[1-",
    ] {
        let fields: Vec<_> = names.split_whitespace().map(|name| (name, value)).collect();
        let escaped = serde_urlencoded::to_string([("", value)]).unwrap()[1..].to_owned();
        for page in pages
            .split_whitespace()
            .map(|page| page.replace('X', &escaped))
        {
            let queries = [
                &fields[..],
                &[("from", value)],
                &[("to", value)],
                &[("days", value)],
            ]
            .map(serde_urlencoded::to_string);
            let mut responses: Vec<_> = queries
                .into_iter()
                .map(|query| browser.get(&format!("{page}?{}", query.unwrap())))
                .collect();
            let actions = Regex::new(r#"name="do" value="([\w-]+)""#).unwrap();
            for action in actions
                .captures_iter(&browser.get(&page).body)
                .filter(|action| &action[1] != "sign-out")
            {
                responses
                    .push(browser.submit(&page, &[&fields[..], &[("do", &action[1])]].concat()));
            }
            assert!(
                responses.iter().all(|response| response.status < 500),
                "{page} with {value:?}"
            );
        }
    }
    assert!(!lab.log().contains("ERROR") && !lab.log().contains("panicked"));
    assert!(
        browser
            .submit("/account", &[("name", &"x".repeat(300_000))])
            .body
            .contains("over the limit of 256 KiB")
    );
}

#[test]
fn attempts_are_limited_for_each_client_and_mail_for_each_address() {
    let lab = Lab::up(&format!(
        "{DESK_SETTINGS}[portal]\ntrusted_proxies = ['127.0.0.1']\nnewcomer_domains = ['uni.example']"
    ));
    let from = |hops: &str| Browser {
        headers: format!("X-Forwarded-For: {hops}\r\n"),
        ..lab.browser()
    };
    let mut client = from("");
    // The client can forge the first hop, so varying it must not escape the limit.
    let is_stopped = |count| {
        client.headers = format!(
            "X-Forwarded-For: 10.0.{}.{}, 192.0.2.1\r\n",
            count / 256,
            count % 256
        );
        client.get("/sign-in/once-0").status == 429
    };
    assert!(
        (0..1000)
            .position(is_stopped)
            .is_some_and(|count| count >= 100)
    );
    assert_eq!(from("192.0.2.2").get("/sign-in/once-0").status, 404);
    assert_eq!(
        from("192.0.2.1").open(&lab.sh("turno login").ok()).status,
        303
    );

    for address in
        ["a@uni.example"; 8]
            .into_iter()
            .chain(["b@xuni.example", "nobody", "c@cs.uni.example"])
    {
        assert_eq!(
            from("192.0.2.3")
                .submit("/sign-in", &[("address", address)])
                .status,
            303
        );
    }
    let mut recipients: Vec<_> = lab.flush_mails().into_iter().map(|mail| mail.to).collect();
    recipients.sort();
    assert_eq!(
        recipients,
        [&["a@uni.example"; 5][..], &["c@cs.uni.example"]].concat()
    );
}

#[test]
#[ignore = "needs root and two users"]
fn a_mailed_link_opens_only_an_ordinary_account_and_is_spoiled_when_it_comes_back() {
    let lab = Lab::with_desk("", "");
    let mut ann = lab.sign_in_by_mail("ann@example.org");
    assert_eq!(ann.user().as_deref(), Some(ANN));
    assert_eq!(
        ["/audit", "/cases", "/mail", &format!("/people/{BOB}")].map(|page| ann.get(page).status),
        [403; 4]
    );
    lab.sh(&format!(
        "turno user set {ANN} --email ann@elsewhere.example; turno user add root --email boss@example.org"
    ))
    .ok();
    assert_eq!(
        [ann.user(), lab.sign_in_by_mail("boss@example.org").user()],
        [None, None]
    );

    let link = lab.request_sign_in_link("bob@example.org");
    lab.ingest_mail(compose_mail(
        "bob@example.org",
        "Subject: Away\nAuto-Submitted: auto-replied",
        &format!("> {link}"),
    ));
    assert_eq!(lab.browser().open(&link).status, 404);

    // A login node could have created this session, so it must not gain a role that is granted
    // later.
    let mut earlier = lab.sign_in(ANN);
    lab.sh(&format!("turno user set {ANN} --role auditor")).ok();
    assert_eq!(earlier.user(), None);
    let mut auditor = lab.sign_in(ANN);
    assert_eq!(auditor.get("/audit").status, 200);
    lab.sh(&format!("turno user suspend {ANN} --reason x")).ok();
    assert_eq!(
        ["/audit", "/", "/tickets"].map(|page| auditor.get(page).status),
        [403, 403, 200]
    );
    lab.sh(&format!("turno user revoke {ANN} --reason x")).ok();
    assert_eq!(auditor.user(), None);
}

#[test]
#[ignore = "needs root and two users"]
fn a_newcomer_cannot_slip_into_someone_elses_account() {
    let lab = Lab::up(DESK_SETTINGS);
    lab.sh(&format!("turno user add {BOB}")).ok();
    let mut stranger = lab.sign_in_by_mail("eve@far.example");
    for (name, words) in [
        ("root", "is taken"),
        ("daemon", "is taken"),
        (BOB, "is taken"),
        ("-rf", "starts with a letter"),
    ] {
        assert!(
            stranger
                .submit("/access", &[("name", name)])
                .body
                .contains(words),
            "{name}"
        );
    }
    assert_eq!(
        stranger
            .submit("/access", &[("name", ANN), ("email", "ann@example.org")])
            .status,
        303
    );
    let person = lab.json(&format!("turno user show {ANN} --json"));
    assert!(
        person["warnings"][0]
            .as_str()
            .unwrap()
            .contains("eve@far.example asks to sign in to it"),
        "{person}"
    );
    assert_eq!(
        (&person["email"], &lab.ticket(1)["requester"]),
        (&json!("eve@far.example"), &json!("eve@far.example"))
    );

    assert!(
        lab.sh(&format!("turno user approve {ANN}"))
            .expect_refusal()
            .contains("approve with --email eve@far.example")
    );

    lab.sh_as(ANN, "turno user request --purpose mine").ok();
    assert_eq!(
        lab.json(&format!("turno user approve {ANN} --json"))["email"],
        json!(null)
    );
    assert_eq!(stranger.user(), None);
    assert_eq!(stranger.submit("/access", &[("name", "eve")]).status, 303);
    lab.sh("turno user decline eve --reason 'We do not know you'")
        .ok();
    lab.wait_mail_to("eve@far.example", "We do not know you");
}

#[test]
#[ignore = "needs root and two users"]
fn an_address_for_an_existing_account_needs_the_admins_own_word_and_a_revocation_ends_its_sign_in()
{
    let lab = Lab::up(DESK_SETTINGS);
    lab.sh(&format!("turno user add {BOB} --role sponsor")).ok();
    lab.sh_as(
        BOB,
        &format!("turno user request {ANN} --email ann@example.org --purpose seen"),
    )
    .ok();
    let mut ann = lab.sign_in_by_mail("ann@example.org");
    let mut admin = lab.sign_in("root");
    let page = format!("/people/{ANN}");
    assert!(
        admin
            .get(&page)
            .body
            .contains("I have checked that ann@example.org belongs")
    );
    let shown = [
        ("do", "approve"),
        ("purpose", "seen"),
        ("shown-email", "ann@example.org"),
        ("links-checked", "true"),
    ];
    let revision = || {
        lab.json(&format!("turno user show {ANN} --json"))["revision"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let mut approve = |fields: &[(&str, &str)], revision: &str| {
        admin
            .submit(&page, &[fields, &[("revision", revision)]].concat())
            .status
    };
    let first = revision();
    assert_eq!(approve(&shown[..3], &first), 409);
    lab.sh_as(
        BOB,
        &format!("turno user request {ANN} --email bob@example.org --purpose unseen"),
    )
    .ok();
    assert_eq!(approve(&shown, &first), 409);
    lab.sh_as(
        BOB,
        &format!("turno user request {ANN} --email ann@example.org --purpose seen"),
    )
    .ok();
    assert_eq!(approve(&shown, &revision()), 303);
    assert_eq!(
        (
            ann.user().as_deref(),
            &lab.json(&format!("turno user show {ANN} --json"))["purpose"]
        ),
        (Some(ANN), &json!("seen"))
    );
    lab.sh(&format!("turno user revoke {ANN} --reason x")).ok();
    assert_eq!(ann.user(), None);
}

#[test]
fn the_form_passes_arguments_whole_and_its_folder_stays_while_the_job_needs_it() {
    let mut lab = Lab::new("policy = 'work'");
    lab.write(
        "policy.toml",
        format!(
            "[disk]\nfolders = ['{0}/{{user}}']\nuploads = '{0}/{{user}}'",
            lab.work_dir().display()
        ),
    );
    lab.start("up");
    let mut browser = lab.sign_in(&current_user());
    let fields = [
        ("script", "#!/bin/sh\r\nprintf '[%s]' \"$@\"\r\n"),
        ("arguments", "#fff 'a b'"),
        ("options", "--hold"),
    ];
    assert_eq!(browser.submit("/submit", &fields).status, 303);
    let upload = lab.http_as_self().get("/uploads").json()[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        browser
            .submit("/usage", &[("upload", &upload)])
            .body
            .contains("Job 1 works in this folder")
    );
    browser.submit("/jobs/1", &[("do", "release")]);
    lab.wait_ended(1);
    assert_eq!(browser.get("/jobs/1/output").body, "[#fff][a b]");
    assert_eq!(browser.submit("/usage", &[("upload", &upload)]).status, 303);
}

#[test]
#[ignore = "needs openssl"]
fn tls_is_built_in_and_a_renewed_certificate_needs_no_restart() {
    let port = free_port();
    let settings = |key| {
        format!(
            "[portal]\nurl = 'https://localhost:{port}/lab/'\ncertificate_file = 'work/server.pem'\nkey_file = 'work/{key}.key'"
        )
    };
    let mut lab = Lab::new(&settings("other"));
    lab.make_certificates();
    assert!(
        !lab.daemon_command("up")
            .arg("--config")
            .arg(lab.config_path())
            .status()
            .unwrap()
            .success()
    );
    assert!(
        lab.log().contains("turno.toml:5: ") && lab.log().contains("other.key is not the key of"),
        "{}",
        lab.log()
    );
    lab.configure(&settings("server"));
    lab.sh(&format!(
        "sed -i s/127.0.0.1:0/127.0.0.1:{port}/ ../turno.toml; cp server.pem first.pem"
    ))
    .ok();
    lab.start("up");
    let login = |authority| {
        lab.sh(&format!(
            ". ../state/env.sh; turno token create | turno login $TURNO_URL --with-token --ca-file {authority}"
        ))
        .code
    };
    assert_eq!([login("first.pem"), login("other.pem")], [Some(0), Some(1)]);
    let page = lab
        .sh(&format!(
            "printf 'GET /lab HTTP/1.0\\r\\n\\r\\n' | openssl s_client -quiet -connect 127.0.0.1:{port} || true"
        ))
        .ok();
    assert!(
        page.contains("location: /lab/sign-in")
            && page.contains("HttpOnly; SameSite=Lax; Secure; Path=/lab;"),
        "{page}"
    );
    lab.sh("cp other.pem server.pem").ok();
    assert_eq!(login("first.pem"), Some(0));
    lab.sh("cp other.key server.key").ok();
    assert_eq!([login("first.pem"), login("other.pem")], [Some(1), Some(0)]);
}
