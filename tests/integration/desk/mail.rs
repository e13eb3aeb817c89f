//! Tests mail about jobs, delivered to the Maildir and through a real SMTP server.

use crate::support::lab::{ANN, BOB, Lab, Process, current_user, eventually};
use crate::support::mail::{DESK_SETTINGS, Mail, free_port, mails};

#[test]
#[ignore = "needs root and two users"]
fn whole_mails_in_each_language() {
    for language in ["en", "pt", "es", "fr"] {
        let lab = Lab::with_desk("", "");
        let job = "-J 'simulação <b>' -t 5 -e err --wrap 'echo \"epoch 1 <i>\"; echo API_KEY=hunter22 >&2; exit 127'";
        lab.sh_as(
            ANN,
            &format!(
                "turno user set --language {language} --mail-type END; sbatch -W {job} || true"
            ),
        )
        .ok();
        lab.sh_as(ANN, "sbatch -W -J sweep --array=0-5 --wrap 'exit $((SLURM_ARRAY_TASK_ID % 2))' -d afterany:1 --cpus-per-task=4 || true").ok();
        lab.sh_as(ANN, "turno ticket open 'Help <b>' -m Why").ok();
        lab.sh_as(BOB, "turno ticket close 1 -m 'Load the <module> first.'")
            .ok();
        lab.sh(&format!("turno user warn {ANN} --reason noise"))
            .ok();
        let anns_mails: Vec<_> = lab
            .mails(6)
            .into_iter()
            .filter(|mail| mail.to == "ann@example.org")
            .collect();
        let text = |mail: &Mail| format!("Subject: {}\n\n{}\n", mail.subject, mail.body);
        let end_mail = anns_mails
            .iter()
            .find(|mail| mail.subject.contains("simulação"))
            .unwrap();
        insta::assert_snapshot!(
            format!("mail_in_{language}"),
            lab.mask_varying_text(
                &(anns_mails.iter().map(text).collect::<String>() + &end_mail.html)
            )
        );
        assert!(anns_mails.iter().all(|mail| {
            mail.head.contains("Auto-Submitted: auto-generated")
                && !["<b>", "<i>", "<module>"]
                    .iter()
                    .any(|tag| mail.html.contains(tag))
        }));
    }
}

#[test]
fn warnings_of_the_time_limit_and_of_a_lost_dependency_come_once() {
    let mut lab = Lab::up("");
    lab.submit("-J slow -t 1000m --mail-type=TIME_LIMIT_50,TIME_LIMIT_90,REQUEUE --wrap \"echo >began; $GATE\"");
    lab.run_to_end("--wrap false");
    lab.submit("-J lost --mail-type=INVALID_DEPEND -d afterok:2 --wrap true");
    lab.wait_for_file("began");
    let waited = lab.job(1)["elapsed_s"].as_u64().unwrap();
    lab.sh(&format!(
        "scontrol update JobId=1 TimeLimit={}s",
        2 * waited + 30
    ))
    .ok();
    lab.mails(2);
    lab.start("up");
    lab.sh("scontrol update JobId=1 TimeLimit=1000; scontrol requeue 1")
        .ok();
    lab.mails(3);
    lab.write("go", "");
    lab.run_to_end("-J last --mail-type=END --wrap true");
    let sent = lab.mails(4);
    insta::assert_snapshot!(
        lab.mask_varying_text(
            &sent
                .iter()
                .map(|mail| format!(
                    "{}\n{}\n",
                    mail.subject,
                    mail.body
                        .split("\n\n")
                        .nth(1)
                        .unwrap()
                        .lines()
                        .next()
                        .unwrap()
                ))
                .collect::<String>()
        )
    );
    assert!(sent[0].subject.contains("50%"));
}

#[test]
fn an_array_that_never_starts_sends_one_summary_and_a_burst_folds_into_digests() {
    let lab = Lab::up("[mail]\nburst = 2");
    lab.sh("scancel $(sbatch --parsable --mail-type=ALL --array=1-500 --hold --wrap true)")
        .ok();
    assert_eq!(
        lab.mails(1)[0].subject,
        "[turno] Job array 1 (wrap) ended: 500 CANCELLED"
    );
    lab.sh("for n in $(seq 30); do sbatch -J burst$n. --mail-type=END --wrap \"exit $((n / 30))\"; done").ok();
    let all = || {
        lab.mails(0)
            .iter()
            .map(|mail| &*mail.body)
            .collect::<String>()
    };
    eventually("every job is told of", || {
        (1..=30).all(|number| all().contains(&format!("(burst{number}.) ended")))
    });
    assert!(
        all().matches(".) ended").count() == 30
            && all().contains("(burst30.) ended: FAILED")
            && lab.mails(0).len() < 8,
        "{}",
        all()
    );
}

#[test]
fn the_policy_limits_where_mail_goes_and_a_users_default_yields_to_the_job() {
    let lab = Lab::with_rule("", "mail_to = ['own', 'uni.example']");
    lab.sh(&format!(
        "turno user add {} --email me@home.example --mail-type END",
        current_user()
    ))
    .ok();
    for address in [
        "x@evil.example",
        "x@eviluni.example",
        "x@uni.example.evil.example",
        "someone",
    ] {
        let message = lab
            .sh(&format!(
                "sbatch --mail-type=END --mail-user=me@home.example,{address} --wrap true"
            ))
            .expect_refusal();
        assert!(
            message.contains(&format!("{address} is not your address"))
                && message.contains("(rule it)"),
            "{message}"
        );
    }
    let padded = format!(
        "sbatch --mail-type=END --mail-user=x@a{}.uni.example --wrap true",
        "\u{fe0f}".repeat(9000)
    );
    assert!(
        lab.sh(&padded)
            .expect_refusal()
            .contains("write an address")
    );
    lab.submit("--hold --mail-type=NONE --wrap true");
    assert!(
        lab.sh("scontrol update JobId=1 MailType=END MailUser=x@evil.example")
            .expect_refusal()
            .contains("(rule it)")
    );
    lab.sh("scancel 1; srun true; sbatch -W --mail-user=x@evil.example --wrap true; sbatch -W --mail-user=x@cs.UNI.example --wrap true").ok();
    assert_eq!(
        lab.mails(2)
            .into_iter()
            .map(|mail| mail.to)
            .collect::<Vec<_>>(),
        ["me@home.example", "x@cs.UNI.example"]
    );
}

#[test]
fn a_site_overrides_templates_and_wording_and_its_mistakes_lose_no_mail() {
    let mut lab = Lab::up("");
    lab.sh("turno mail templates own; echo 'job-ended = Done: { $name }' >own/en.ftl")
        .ok();
    lab.write(
        "own/job.en.html",
        "<p>{{ data.name }} on {{ cluster }}</p>{% include 'built-in/mail.html' %}",
    );
    lab.write("own/job.txt", "{{ data.name.nothing.here }}");
    lab.configure(&DESK_SETTINGS.replace("[desk]", "templates = 'work/own'\n[desk]"));
    lab.start("up");
    lab.run_to_end("--mail-type=END -J '<i> =?utf-8?q?=0ABcc:_x?= {{ 1 }}' --wrap true");
    let [mail] = &lab.mails(1)[..] else {
        panic!("one is owed")
    };
    assert_eq!(
        mail.subject,
        "[lab] Done: <i> = ?utf-8?q?=0ABcc:_x?= {{ 1 }}"
    );
    assert!(
        mail.html.starts_with("<p>&lt;i&gt;")
            && mail.body.contains("COMPLETED")
            && lab.log().contains("job.txt fails"),
        "{mail:#?}"
    );
    lab.head = None;
    for (name, source, cause) in [
        ("job.txt", "\n{% if %}", "job.txt:2: "),
        ("jobs.txt", "x", "would never be used"),
        ("pt.ftl", "jb-ended = x", "pt.ftl:1: "),
    ] {
        lab.sh("rm own/*").ok();
        lab.write(format!("own/{name}"), source);
        assert!(
            !lab.daemon_command("head")
                .arg("--config")
                .arg(lab.config_path())
                .status()
                .unwrap()
                .success()
                && lab.log().contains(cause),
            "{cause}"
        );
    }
}

#[test]
fn mail_types_choose_the_events() {
    let lab = Lab::up("[mail]\ndomain = 'example.org'");
    for job in [
        "-J silent --wrap false",
        "-J fine --mail-type=FAIL,TIME_LIMIT --wrap true",
        "-J broke --mail-type=FAIL --wrap false",
        "-J late --mail-type=TIME_LIMIT -t 1s --wrap 'sleep 600'",
        "-J all --mail-type=ALL --wrap true",
        "-J sweep --mail-type=BEGIN,END --array=0-2 --wrap 'exit $((SLURM_ARRAY_TASK_ID / 2))'",
        "-J each --mail-type=FAIL,ARRAY_TASKS --array=0-1 --wrap 'exit $SLURM_ARRAY_TASK_ID'",
    ] {
        lab.run_to_end(&format!("--mail-user=ann {job}"));
    }
    lab.sh("scancel $(sbatch --parsable -J never --mail-type=END --mail-user=ann --begin=tomorrow --wrap true)").ok();
    let mails = lab.mails(8);
    assert!(mails.iter().all(|mail| mail.to == "ann@example.org"));
    insta::assert_snapshot!(
        mails
            .iter()
            .map(|mail| format!("{}\n", mail.subject))
            .collect::<String>()
    );
}

/// Starts a lab that sends mail to a loopback port, and returns it with that port. No server
/// listens there yet.
fn smtp_lab(scheme: &str, settings: &str) -> (Lab, u16) {
    let port = free_port();
    let mut lab = Lab::new(&format!(
        "[mail]\nsmtp = '{scheme}://localhost:{port}'\nfrom = 'Lab <turno@example.org>'\n{settings}"
    ));
    lab.make_certificates();
    lab.start("up");
    (lab, port)
}

/// Starts the test SMTP server in the mode `plain`, `starttls` or `tls`.
fn start_smtp_server(lab: &Lab, port: u16, mode: &str) -> Process {
    lab.start_server("smtp_server.py", port, mode)
}

/// These settings log in to the test SMTP server and trust its certificate.
const LOGIN: &str = "username = 'turno'\npassword = 'p@ss word'\nca_file = 'work/server.pem'";
/// These `sbatch` arguments submit a job that sends one mail when it ends.
const MAILING_JOB: &str = "--mail-type=END --mail-user=ann@example.org --wrap true";

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn mail_goes_by_starttls_and_by_tls_with_a_login() {
    for (scheme, mode) in [("smtp", "starttls"), ("smtps", "tls")] {
        let (lab, port) = smtp_lab(scheme, LOGIN);
        let _server = start_smtp_server(&lab, port, mode);
        lab.run_to_end(MAILING_JOB);
        assert_eq!(
            mails(&lab.work_dir().join("inbox/new"), 1)[0].subject,
            "[turno] Job 1 (wrap) ended: COMPLETED"
        );
    }
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn while_the_server_is_down_mail_waits_and_jobs_go_on() {
    let (mut lab, port) = smtp_lab("smtp", "");
    for _ in 0..3 {
        assert_eq!(lab.run_to_end(MAILING_JOB).0["state"], "COMPLETED");
    }
    eventually("a delivery has failed", || {
        lab.log().contains("will be tried again")
    });
    lab.start("up");
    let _server = start_smtp_server(&lab, port, "plain");
    lab.run_to_end(MAILING_JOB);
    let subjects: Vec<_> = mails(&lab.work_dir().join("inbox/new"), 4)
        .into_iter()
        .map(|mail| mail.subject)
        .collect();
    assert_eq!(
        subjects,
        [1, 2, 3, 4].map(|id| format!("[turno] Job {id} (wrap) ended: COMPLETED"))
    );
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn a_refused_recipient_holds_up_no_other_and_a_busy_one_is_retried() {
    let (lab, port) = smtp_lab("smtp", "");
    let _server = start_smtp_server(&lab, port, "plain");
    lab.run_to_end(
        "--mail-type=END --mail-user=joão@example.org,unknown@example.org,busy@example.org,ann@example.org --wrap true",
    );
    let recipients: Vec<_> = mails(&lab.work_dir().join("inbox/new"), 2)
        .into_iter()
        .map(|mail| mail.to)
        .collect();
    assert_eq!(recipients, ["ann@example.org", "busy@example.org"]);
    assert_eq!(
        lab.log()
            .matches("unknown@example.org failed and is given up")
            .count(),
        1
    );

    eventually("one has failed for good", || {
        lab.json("turno mail failed --json")
            .as_array()
            .unwrap()
            .len()
            == 2
    });
    let failed = lab
        .json("turno mail failed --json")
        .as_array()
        .unwrap()
        .iter()
        .find(|mail| mail["recipient"] == "unknown@example.org")
        .unwrap()
        .clone();
    assert!(
        lab.log()
            .contains("joão@example.org failed and is given up")
    );
    assert!(
        failed["next_attempt"].is_null()
            && failed["error"].as_str().unwrap().contains("No such user")
    );
    lab.sh(&format!("touch known; turno mail retry {}", failed["id"]))
        .ok();
    assert!(
        mails(&lab.work_dir().join("inbox/new"), 3)[2]
            .id
            .starts_with(failed["id"].as_str().unwrap())
    );
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn mail_waits_while_the_server_refuses_the_session() {
    for stage in ["greeting", "login", "sender", "relay"] {
        let (lab, port) = smtp_lab("smtp", LOGIN);
        lab.write("refuse", stage);
        let _server = start_smtp_server(&lab, port, "starttls");
        lab.run_to_end(MAILING_JOB);
        lab.run_to_end(MAILING_JOB);
        eventually(stage, || {
            lab.log()
                .lines()
                .any(|line| line.contains("will be tried again") && line.contains(stage))
        });
        lab.write("refuse", "");
        assert_eq!(mails(&lab.work_dir().join("inbox/new"), 2).len(), 2);
        assert!(!lab.log().contains("given up"), "{stage}");
    }
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn mail_waits_rather_than_go_with_a_wrong_login_or_to_an_unproven_server() {
    for (settings, mode, cause) in [
        (LOGIN.replace("p@ss", "wrong"), "starttls", "535"),
        (
            LOGIN.replace("server.pem", "other.pem"),
            "starttls",
            "certificate",
        ),
        (format!("{LOGIN}\ntls = 'required'"), "plain", "STARTTLS"),
    ] {
        let (lab, port) = smtp_lab("smtp", &settings);
        let _server = start_smtp_server(&lab, port, mode);
        lab.run_to_end(MAILING_JOB);
        eventually(cause, || {
            lab.log()
                .lines()
                .any(|line| line.contains("will be tried again") && line.contains(cause))
        });
        assert_eq!(mails(&lab.work_dir().join("inbox/new"), 0), []);
    }
}

#[test]
fn one_users_jobs_mail_only_so_many_outside_addresses() {
    let lab = Lab::up("");
    let submit = |to: &str| {
        lab.sh(&format!(
            "sbatch -H --mail-type=END --mail-user={to} --wrap true"
        ))
    };
    for job in 0..3 {
        submit(
            &(0..10)
                .map(|nth| format!("a{job}{nth}@example.org"))
                .collect::<Vec<_>>()
                .join(","),
        )
        .ok();
    }
    assert!(
        submit("more@example.org")
            .expect_refusal()
            .contains("30 outside addresses")
    );
    assert!(
        lab.sh("scontrol update JobId=1 MailUser=more@example.org")
            .expect_refusal()
            .contains("30 outside addresses")
    );
    lab.sh("turno user add colleague --email colleague@example.org")
        .ok();
    for known in [
        "A00@example.org",
        "colleague@example.org",
        &crate::support::lab::current_user(),
    ] {
        submit(known).ok();
    }
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn smtp_signs_in_with_oauth2_and_keeps_the_renewed_refresh_token() {
    let provider = free_port();
    let client = format!(
        "token_url = 'http://127.0.0.1:{provider}/token'\nclient_id = 'turno'\nclient_secret = 's&cret'"
    );
    let (mut lab, port) = smtp_lab(
        "smtp",
        &format!(
            "username = 'turno'\nca_file = 'work/server.pem'\n[mail.oauth2]\n{client}\nrefresh_token = 'refresh-1'"
        ),
    );
    lab.write("access-token", "first");
    let _servers = [
        start_smtp_server(&lab, port, "starttls"),
        lab.start_server("oauth_server.py", provider, "s&cret"),
    ];
    let deliver = |lab: &Lab, count| {
        lab.run_to_end(MAILING_JOB);
        assert_eq!(mails(&lab.work_dir().join("inbox/new"), count).len(), count);
    };
    deliver(&lab, 1);
    deliver(&lab, 2);
    assert_eq!(lab.read("grants.log"), "refresh_token 200\n");
    // The server no longer takes the token that the head has.
    lab.write("access-token", "second");
    deliver(&lab, 3);
    lab.start("up");
    deliver(&lab, 4);
    assert_eq!(lab.read("grants.log"), "refresh_token 200\n".repeat(3));
    assert!(lab.sh("turno doctor").out.contains("takes the login"));
}

#[test]
#[ignore = "needs root, two users, aiosmtpd and openssl"]
fn a_retry_goes_to_the_corrected_address_and_the_portal_says_how_it_went() {
    let (lab, port) = smtp_lab("smtp", "");
    let _server = start_smtp_server(&lab, port, "plain");
    lab.sh(&format!(
        "turno user add {ANN} --email unknown@example.org; turno user warn {ANN} --reason 'Too loud'"
    ))
    .ok();
    lab.wait_output("turno mail failed", "No such user");
    let mut admin = lab.sign_in("root");
    let mut retry = || {
        admin.submit("/mail", &[("do", "retry"), ("all", "true")]);
        admin.get("/mail").body
    };
    assert!(retry().contains("The retry has failed"));

    lab.sh(&format!("turno user set {ANN} --email ann@example.org"))
        .ok();
    retry();
    let inbox = lab.work_dir().join("inbox/new");
    eventually("the warning has come", || {
        let is_warning =
            |mail: &Mail| mail.to == "ann@example.org" && mail.body.contains("Too loud");
        mails(&inbox, 0).iter().any(is_warning)
    });
}
