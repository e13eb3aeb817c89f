//! Tests how people get access, and how they are warned, suspended and revoked.

use serde_json::json;

use crate::support::lab::{ANN, BOB, Lab, OnDrop, eventually, is_alive};

#[test]
#[ignore = "needs root and two users"]
fn a_newcomer_asks_is_confirmed_and_approved_and_accepts_the_rules() {
    let lab = Lab::with_policy("", "");
    lab.sh(&format!("turno user add {BOB} --role sponsor --email bob@example.org; turno user add root --role admin"))
        .ok();
    assert!(
        lab.assert_refused_by_rule(ANN, "", "true", "registration")
            .contains("turno user request")
    );
    assert!(
        lab.sh_as(ANN, "turno user request")
            .expect_refusal()
            .contains("--purpose")
    );
    assert!(
        lab.sh_as(ANN, "turno user request --purpose x")
            .expect_refusal()
            .contains("--sponsor")
    );
    assert!(
        lab.sh_as(ANN, "turno user request --purpose x --sponsor root")
            .expect_refusal()
            .contains("root cannot sponsor")
    );
    lab.http_as(ANN)
        .post(
            "/access-requests",
            &json!({"purpose": "x", "sponsor": BOB, "roles": ["admin"]}),
        )
        .expect_problem(422);
    lab.sh_as(
        ANN,
        &format!("turno user request --purpose 'My thesis' --sponsor {BOB} --email ann@example.org --language pt"),
    )
    .ok();
    assert!(lab.wait_mail_about("names you as sponsor").starts_with(
        "bob@example.org: turno-ann names you as sponsor.\n\nturno-ann asks to use the cluster, for: My thesis"
    ));
    assert!(
        lab.assert_refused_by_rule(ANN, "", "true", "registration")
            .contains("not approved yet")
    );
    assert!(
        lab.sh(&format!("turno user approve {ANN}"))
            .expect_refusal()
            .contains("has not confirmed")
    );
    lab.sh_as(BOB, &format!("turno user confirm {ANN}")).ok();
    assert!(
        lab.wait_mail_about("asks for access")
            .contains("waits for approval")
            && lab.ticket_summaries() == ["turno-ann asks for access: open"]
    );
    lab.http_as_self()
        .post(
            &format!("/access-requests/{ANN}/approve"),
            &json!({"expires": "2099-12-31"}),
        )
        .json();
    assert!(
        lab.wait_mail_about("acesso foi aprovado")
            .starts_with("ann@example.org")
    );
    eventually("the request's ticket is closed", || {
        lab.ticket(1)["state"] == "closed"
    });

    lab.assert_refused_by_rule(ANN, "", "true", "acceptance");
    assert!(
        lab.sh_as(ANN, "turno rules accept")
            .ok()
            .starts_with("# Regras do cluster")
    );
    let [queued, _] = lab.submit_by_cli_and_http(ANN, "-H", "true");
    let http = lab.http_as(ANN);
    let read = http.get("/rules").json();
    lab.sh("echo '14. No coffee.' >>../policy/rules.en.md; turno policy reload")
        .ok();
    assert!(
        lab.assert_refused_by_rule(ANN, "", "true", "acceptance")
            .contains("the rules have changed")
    );
    lab.sh_as(
        ANN,
        &format!("scontrol release {queued}; turno wait {queued}"),
    )
    .ok();
    http.post("/rules/accept", &json!({"version": read["version"]}))
        .expect_problem(409);
    assert_eq!(
        http.post(
            "/rules/accept",
            &json!({"version": http.get("/rules").json()["version"]})
        )
        .status,
        204
    );
    lab.submit_by_cli_and_http(ANN, "", "true");

    lab.sh(&format!("turno user set {ANN} --purpose ''")).ok();
    lab.assert_refused_by_rule(ANN, "", "true", "purpose");
    lab.sh(&format!(
        "turno user set {ANN} --purpose again; turno user set {BOB} --expires 2020-01-01"
    ))
    .ok();
    lab.assert_refused_by_rule(ANN, "", "true", "sponsor");
    assert!(
        lab.sh_as(BOB, "srun true")
            .expect_refusal()
            .contains("expired at 2020-01-0")
    );
    let events = lab.audit_events(&format!("--user {ANN}"));
    let steps: Vec<_> = events
        .iter()
        .filter(|event| event.starts_with("access-") || event.starts_with("rules-"))
        .collect();
    assert_eq!(
        steps,
        [
            "access-requested",
            "access-confirmed",
            "access-approved",
            "rules-accepted",
            "rules-accepted"
        ]
    );
}

#[test]
#[ignore = "needs root and two users"]
fn approval_has_the_sites_command_make_a_missing_account() {
    let lab = Lab::with_policy("create_account = 'work/create'", "");
    let name = format!("turno-new{}", std::process::id());
    let _remove = OnDrop(|| _ = lab.sh(&format!("/usr/sbin/userdel {name}")));
    lab.write(
        "create",
        "#!/bin/sh\necho the directory is away >&2; exit 1\n",
    );
    lab.sh(&format!(
        "chmod +x create; turno user add {BOB} --role sponsor"
    ))
    .ok();
    lab.sh_as(
        BOB,
        &format!("turno user request {name} --sponsor {BOB} --purpose x --full-name 'A $(B)'"),
    )
    .ok();
    assert!(
        lab.sh(&format!("turno user approve {name}"))
            .expect_refusal()
            .contains("the directory is away")
    );
    lab.write(
        "create",
        "#!/bin/sh\nuseradd --no-create-home --comment \"$TURNO_FULL_NAME\" \"$1\"\n",
    );
    let person = lab.json(&format!("turno user approve {name} --json"));
    assert_eq!(
        lab.sh(&format!("getent passwd {name} | cut -d: -f3,5"))
            .ok(),
        format!("{}:A $(B)\n", person["uid"])
    );
    assert_eq!(
        (&person["standing"], &person["profile"]),
        (&json!("registered"), &json!("student"))
    );
}

#[test]
#[ignore = "needs root and two users"]
fn a_suspension_or_revocation_stops_jobs_and_tokens_at_once() {
    let mut lab = Lab::up("");
    let token = lab.sh(&format!("turno token create --user {ANN}")).ok();
    lab.sh_as(
        ANN,
        "sbatch --wrap 'echo $$ >pid; exec sleep 600'; sbatch -H -a 1-5 --wrap true",
    )
    .ok();
    let pid = lab.wait_for_file("pid");
    assert!(
        lab.sh(&format!("turno user warn {ANN} --reason ' '"))
            .expect_refusal()
            .contains("give a reason")
    );
    lab.sh(&format!(
        "turno user warn {ANN} --reason 'Shared a token' --rule no-attacks"
    ))
    .ok();
    assert!(
        lab.wait_mail_about("A warning").contains("Shared a token")
            && lab.http(&token).get("/jobs").status == 200
    );

    lab.http_as_self()
        .post(
            &format!("/users/{ANN}/sanctions"),
            &json!({"kind": "suspension", "reason": "Again"}),
        )
        .json();
    assert!(
        lab.http(&token)
            .get("/jobs")
            .expect_problem(403)
            .contains("is suspended")
    );
    assert_eq!(
        [1, 2].map(|job| lab.wait_ended(job)["state"].clone()),
        ["CANCELLED", "CANCELLED"]
    );
    assert!(
        !is_alive(&pid)
            && lab
                .sh_as(ANN, "turno why 1")
                .ok()
                .contains("its owner was suspended")
    );
    lab.start("up");
    for command in ["srun true", "turno token create"] {
        assert!(
            lab.sh_as(ANN, command)
                .expect_refusal()
                .contains("is suspended")
        );
    }
    assert!(
        lab.sh_as(ANN, "turno user show")
            .ok()
            .contains("suspension, by root")
    );
    lab.sh(&format!("turno user reinstate {ANN} --reason appeal; turno user suspend {ANN} --for 2s --reason brief"))
        .ok();
    eventually("the suspension is over", || {
        lab.http(&token).get("/jobs").status == 200
    });

    lab.sh(&format!("turno user revoke {ANN} --reason mining"))
        .ok();
    lab.http(&token).get("/jobs").expect_problem(401);
    assert!(
        lab.sh_as(ANN, "sbatch --wrap true")
            .expect_refusal()
            .contains("is revoked")
    );
    assert!(
        lab.sh_as(ANN, "turno user request")
            .expect_refusal()
            .contains("is revoked, so")
    );
}

#[test]
fn a_spreadsheet_is_imported_whole_or_not_at_all() {
    let lab = Lab::with_policy("", "");
    let saved = "Usuários 2030;;;;;\r\n;;;;;\r\nLogin;Nome;Perfil;Orientador;Validade;Papel;Sala\r\n\
        ANA;Ana Conceição;Student;prof;31/12/2098;;12\r\n;;;;;\r\nprof;;researcher;;1/2/2099;Sponsor\r\n";
    let save = |text: &str| {
        lab.write(
            "users.csv",
            text.chars().map(|c| c as u8).collect::<Vec<_>>(),
        )
    };
    save(&saved.replace("researcher", "wizard"));
    assert!(
        lab.sh("turno user import users.csv")
            .expect_refusal()
            .contains("prof: there is no profile \"wizard\"; choose from course")
    );
    save(saved);
    lab.sh("turno user import --dry-run users.csv").ok();
    assert_eq!(lab.json("turno user list --json"), json!([]));
    let imported = lab.sh("turno user import users.csv");
    assert!(
        imported.out.ends_with(
            "2 added, 0 changed, 0 unchanged\n\
             2 cannot work yet, for lack of a Unix account: ana, prof\n"
        ) && imported.err.contains("\"Sala\" is not used"),
        "{imported:#?}"
    );
    let ana = lab.http_as_self().get("/users/ana").json();
    assert_eq!(
        [&ana["full_name"], &ana["profile"], &ana["sponsor"]],
        ["Ana Conceição", "student", "prof"]
    );
    assert_eq!(
        lab.sh("turno user import users.csv").ok(),
        "0 added, 0 changed, 2 unchanged\n2 cannot work yet, for lack of a Unix account: ana, prof\n"
    );

    lab.sh("turno user set ana --email Ana@example.org").ok();
    assert!(
        lab.sh("turno user set prof --identity ana@example.org")
            .expect_refusal()
            .contains("would belong to both ana and prof")
    );
}

#[test]
fn accounts_and_shares_change_while_jobs_run_and_wait() {
    let mut lab = Lab::up("[[account]]\nname = 'fixed'");
    let first = lab.submit("-c4 --wrap \"$GATE\"");
    let second = lab.submit("-c4 --wrap true");
    lab.sh("turno account add physics --shares 3; turno account add optics --parent physics; turno user set $(id -un) --account optics --shares 7").ok();
    for (command, cause) in [
        ("set physics --parent optics", "below itself"),
        ("remove optics", "still in"),
        ("set fixed --shares 2", "change it there"),
    ] {
        assert!(
            lab.sh(&format!("turno account {command}"))
                .expect_refusal()
                .contains(cause)
        );
    }
    lab.write("go", "");
    assert_eq!(
        [first, second].map(|job| lab.wait_ended(job)["account"].clone()),
        [json!(null), json!("optics")]
    );
    lab.start("up");
    assert_eq!(
        lab.sh("sshare -nP -U -o Account,RawShares").ok(),
        "optics|7\n"
    );
    assert_eq!(
        lab.sh("turno account list | awk '{print $1, $2, $3}'").ok(),
        "ACCOUNT PARENT SHARES\nfixed root 1\nphysics root 3\noptics physics 1\n"
    );
}

#[test]
fn publications_are_recorded_once_and_reach_the_report() {
    let lab = Lab::up("");
    lab.sh("for twice in 1 2; do turno publication add 'On Queues' --doi 10.1/x --year 2030; done")
        .ok();
    lab.http_as_self()
        .post(
            "/users/@me/publications",
            &json!({"title": "More\u{1b}[2J"}),
        )
        .json();
    let listed = lab.json("turno publication list --json");
    assert_eq!(
        listed
            .as_array()
            .unwrap()
            .iter()
            .map(|each| &each["title"])
            .collect::<Vec<_>>(),
        ["On Queues", "More?[2J"]
    );
    assert!(
        lab.sh("turno audit report")
            .ok()
            .contains("On Queues, 2030, 10.1/x")
    );
}

#[test]
#[ignore = "needs root and two users"]
fn what_is_only_asked_for_counts_for_nothing_and_a_sponsor_cannot_claim_a_stranger() {
    let policy = "default_profile = 'small'\n[profiles]\nsmall = ''\nlarge = ''\n\
        [[rule]]\nid = 'it'\nmessage = 'So.'\nprofiles = ['small']\nmax = { job_cpus = 1 }";
    let lab = Lab::with_policy("", &format!("echo \"{policy}\" >policy.toml"));
    lab.sh(&format!("turno user add {BOB} --role sponsor")).ok();
    lab.sh_as(ANN, "turno user request --profile large").ok();
    lab.assert_refused_by_rule(ANN, "-c2", "true", "it");
    assert!(
        lab.sh_as(BOB, &format!("turno user request {ANN} --sponsor {BOB}"))
            .expect_refusal()
            .contains("must ask in person")
    );
    lab.sh(&format!("turno user approve {ANN}")).ok();
    lab.submit_by_cli_and_http(ANN, "-c2", "true");
}

#[test]
#[ignore = "needs root"]
fn a_later_account_of_the_same_name_inherits_nothing() {
    let lab = Lab::up("");
    let name = format!("turno-again{}", std::process::id());
    let _remove = OnDrop(|| _ = lab.sh(&format!("/usr/sbin/userdel {name}")));
    lab.sh(&format!(
        "/usr/sbin/useradd -M -u 48001 {name}; turno user add {name} --role admin; /usr/sbin/usermod -u 48002 {name}"
    ))
    .ok();
    assert!(
        lab.sh_as(&name, "turno user show")
            .expect_refusal()
            .contains("another uid")
    );
    assert!(
        lab.sh(&format!("turno user add {name}"))
            .expect_refusal()
            .contains("another uid")
    );
    lab.sh(&format!("turno user set {name}")).ok();
    lab.sh_as(&name, "turno audit").ok();
}
