//! Tests importing people so that they can work, and a sponsor's class from its start to its end.

use crate::support::lab::{ANN, BOB, Lab, OnDrop, TWO_NODES};

const SETTINGS: &str =
    "create_account = 'work/create'\n[portal]\nurl = 'http://127.0.0.1'\nsign_in_by_mail = true\n";
const CREATE: &str = "#!/bin/sh\nuseradd --no-create-home \"$1\"\n";

/// Starts a lab with the example policy, in which Bob is a sponsor. Returns the names of two
/// students who have no account, and whom `list.csv` lists.
fn lab_with_students(settings: &str, tag: &str) -> (Lab, [String; 2]) {
    // The lab's own settings follow, and must come before any section.
    let (top, sections) = settings.split_at(settings.find('[').unwrap_or(settings.len()));
    let mut lab = Lab::with_policy(top, "");
    let file = std::fs::read_to_string(lab.config_path()).unwrap();
    std::fs::write(lab.config_path(), file + sections).unwrap();
    lab.start("up");

    let names = [1, 2].map(|number| format!("turno-{tag}{number}-{}", std::process::id()));
    let [first, second] = &names;
    lab.write("create", CREATE);
    lab.write(
        "list.csv",
        format!("user,email,language\n{first},one@example.org,\n{second},two@example.org,pt\n"),
    );
    lab.sh(&format!(
        "chmod +x create; turno user add {BOB} --role sponsor --profile researcher --purpose x"
    ))
    .ok();
    (lab, names)
}

fn remove_accounts(lab: &Lab, names: &[String]) {
    for name in names {
        lab.sh(&format!("/usr/sbin/userdel --force {name}"));
    }
}

/// Returns the path of the sign-in link in the welcome mail to this address.
fn welcome_link(lab: &Lab, address: &str) -> String {
    let mail = lab.wait_mail_to(address, "/sign-in/once-");
    let link = mail
        .body
        .split_whitespace()
        .find(|word| word.contains("/sign-in/"));
    link.unwrap().replace("http://127.0.0.1", "")
}

/// Returns the page that a sign-in link opens.
fn open_link(lab: &Lab, path: &str) -> String {
    let address = lab.http("").address;
    lab.sh(&format!("curl -s --noproxy '*' http://{address}{path}"))
        .ok()
}

fn last_day(lab: &Lab, when: &str) -> String {
    lab.sh(&format!("date -d '{when}' +%F"))
        .ok()
        .trim()
        .to_owned()
}

#[test]
#[ignore = "needs root and two users"]
fn a_sponsor_imports_a_class_reads_its_jobs_and_ends_it() {
    let (mut lab, names) = lab_with_students(SETTINGS, "c");
    let [student, other] = &names;
    lab.start("up");
    let _remove = OnDrop(|| remove_accounts(&lab, &names));
    let ends = last_day(&lab, "+90 days");
    lab.sh_as(
        BOB,
        &format!("turno class add ml --title 'Machine learning' --ends {ends}"),
    )
    .ok();
    let trial = lab
        .sh_as(BOB, "turno class import ml list.csv --dry-run")
        .ok();
    assert!(trial.contains("2 Unix accounts to make"), "{trial}");
    assert_ne!(lab.sh(&format!("id {student}")).code, Some(0));

    let imported = lab.sh_as(BOB, "turno class import ml list.csv").ok();
    assert!(
        imported.contains("2 Unix accounts made, 2 welcome mails sent"),
        "{imported}"
    );
    assert!(open_link(&lab, &welcome_link(&lab, "one@example.org")).contains(student));
    lab.wait_mail_to("one@example.org", &format!("{BOB}, can read the script"));
    lab.wait_mail_to("two@example.org", "Você está na turma Machine learning");
    assert!(
        lab.sh_as(BOB, "turno class import ml list.csv")
            .ok()
            .ends_with("2 unchanged\n")
    );
    assert_eq!(
        lab.json(&format!("turno user show {student} --json"))["profile"],
        "course"
    );

    let module = "-p sandbox -t 5 -i list.csv wc.wasm";
    lab.sh("cp $GUESTS/wc.wasm .").ok();
    let submitted = lab.sh_as(student, &format!("turno rules accept; sbatch -W {module}"));
    assert!(
        submitted.err.contains(&format!("so {BOB} can read")),
        "{submitted:?}"
    );
    assert_eq!(lab.sh_as(BOB, "turno logs 1").ok(), lab.read("slurm-1.out"));
    lab.sh_as(other, "turno logs 1").expect_refusal();
    assert!(
        !lab.sh_as(other, "turno class show ml")
            .ok()
            .contains(student)
    );
    let shown = lab.sh_as(BOB, "turno class show ml --json").ok();
    let shown: serde_json::Value = serde_json::from_str(&shown).unwrap();
    assert_eq!(shown["people"][0]["jobs"], 1);

    lab.sh_as(student, &format!("sbatch -H {module}")).ok();
    lab.sh_as(BOB, "turno class end ml").ok();
    lab.wait_mail_to("one@example.org", "This is no sanction");
    assert_eq!(lab.job(2)["state"], "CANCELLED");
    let person = lab.json(&format!("turno user show {student} --json"));
    assert_eq!(person["standing"], "expired");
    assert_eq!(person["sanctions"], serde_json::json!([]));
    lab.sh_as(student, &format!("sbatch {module}"))
        .expect_refusal();
    lab.sh_as(BOB, "turno logs 1").expect_refusal();

    lab.sh_as(BOB, &format!("turno class set ml --ends {ends}"))
        .ok();
    lab.sh_as(student, &format!("sbatch {module}")).ok();
}

#[test]
#[ignore = "needs root and two users"]
fn a_sponsor_gains_nothing_over_someone_who_has_access_without_the_class() {
    let mut lab = Lab::with_ann_as("researcher");
    let ends = last_day(&lab, "+90 days");
    lab.sh_as(ANN, "sbatch -W -t 5 -A ml --wrap 'echo private'")
        .ok();
    lab.sh_as(BOB, &format!("turno class add ml --ends {ends}"))
        .ok();
    let attempts = [
        (
            format!("user,roles\n{ANN},admin"),
            "sets what the class decides",
        ),
        ("user\ndaemon".to_owned(), "an account of the system"),
    ];
    for (list, cause) in attempts {
        lab.write("list.csv", list);
        let refusal = lab
            .sh_as(BOB, "turno class import ml list.csv")
            .expect_refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
    lab.sh_as(BOB, "turno class set ml --profile researcher")
        .expect_refusal();
    lab.sh_as(ANN, &format!("turno class add mine --ends {ends}"))
        .expect_refusal();

    let before = lab.json(&format!("turno user show {ANN} --json"));
    lab.write("list.csv", format!("user,email\n{ANN},bob@example.org"));
    assert!(
        lab.sh_as(BOB, "turno class import ml list.csv")
            .ok()
            .contains("1 invited")
    );
    lab.wait_mail_about("invites you to the class");
    lab.sh_as(ANN, "sbatch -t 5 -A ml --wrap true")
        .expect_refusal();

    lab.start("up");
    lab.sh_as(
        ANN,
        "turno class join ml; sbatch -W -t 5 -A ml --wrap 'echo homework'",
    )
    .ok();
    assert_eq!(lab.sh_as(BOB, "turno logs 2").ok(), "homework\n");
    lab.sh_as(BOB, "turno logs 1").expect_refusal();

    // A job that names no account is not in the class, even if it reuses a class job's file.
    lab.sh_as(ANN, "sbatch -W -t 5 -o slurm-2.out --wrap 'echo thesis'")
        .ok();
    lab.sh_as(BOB, "turno logs 3").expect_refusal();
    let refusal = lab.sh_as(BOB, "turno logs 2").expect_refusal();
    assert!(refusal.contains("has changed since"), "{refusal}");
    let others = "turno why 2; turno ticket open Look -m Look --job 2 --yes";
    assert!(!lab.sh_as(BOB, others).ok().contains("thesis"));
    assert_eq!(lab.sh_as(ANN, "turno logs 2").ok(), "thesis\n");

    lab.sh_as(BOB, "turno class end ml").ok();
    assert_eq!(
        lab.json(&format!("turno user show {ANN} --json"))["revision"],
        before["revision"]
    );
    lab.sh_as(ANN, "sbatch -t 5 --wrap true").ok();
}

#[test]
#[ignore = "needs root and two users"]
fn under_an_open_policy_a_unix_user_without_a_record_is_only_invited() {
    let lab = Lab::up("");
    lab.sh(&format!("turno user add {BOB} --role sponsor")).ok();
    lab.write(
        "list.csv",
        format!("Utilizador;E-mail\n{ANN};x@example.org"),
    );
    let ends = last_day(&lab, "+90 days");
    let import = format!("turno class add ml --ends {ends}; turno class import ml list.csv");
    assert!(lab.sh_as(BOB, &import).ok().contains("1 invited"));
    assert!(lab.sh_as(BOB, "turno class show ml").ok().contains(ANN));

    let homework = "turno class join ml; sbatch -W -A ml --wrap 'echo homework'";
    lab.sh_as(ANN, homework).ok();
    assert_eq!(lab.sh_as(BOB, "turno logs 1").ok(), "homework\n");

    // What turno itself writes as a job ends is no later change.
    let failures = [
        "-t 1s --wrap 'sleep 600'",
        "--mem=20M --wrap 'tail /dev/zero'",
        "--wrap 'scancel $SLURM_JOB_ID; sleep 600'",
    ];
    for (id, options) in (2..).zip(failures) {
        lab.sh_as(ANN, &format!("! sbatch -W -A ml {options}")).ok();
        assert_eq!(
            lab.sh_as(BOB, &format!("turno logs {id}")).ok(),
            lab.read(&format!("slurm-{id}.out"))
        );
    }
    let twin = format!("turno class add ML --ends {ends}");
    let refusal = lab.sh_as(BOB, &twin).expect_refusal();
    assert!(refusal.contains("account ml already"), "{refusal}");
    lab.sh_as(BOB, "turno class end ml").ok();
    lab.sh_as(ANN, "sbatch --wrap true").ok();
}

#[test]
#[ignore = "needs root and two users"]
fn a_private_job_that_shares_the_file_of_a_running_class_job_stays_private() {
    let lab = Lab::up(TWO_NODES);
    lab.sh(&format!("turno user add {BOB} --role sponsor")).ok();
    lab.write("list.csv", format!("user\n{ANN}"));
    let ends = last_day(&lab, "+90 days");
    let import = format!("turno class add ml --ends {ends}; turno class import ml list.csv");
    lab.sh_as(BOB, &import).ok();
    let homework = "turno class join ml; sbatch -A ml -o out --wrap \"echo homework; $GATE\"";
    lab.sh_as(ANN, homework).ok();
    lab.wait_output("cat out || true", "homework");
    assert_eq!(lab.sh_as(BOB, "turno logs 1").ok(), "homework\n");
    assert!(lab.sh_as(ANN, "turno user show").ok().contains(" ml\n"));

    let thesis = "sbatch -W -o out --open-mode=append --wrap 'echo thesis'";
    std::thread::scope(|scope| {
        let follower = scope.spawn(|| lab.sh_as(BOB, "turno logs -f 1 > followed"));
        lab.wait_output("cat followed || true", "homework");
        lab.sh_as(ANN, thesis).ok();
        follower.join().unwrap().expect_refusal();
    });
    assert_eq!(lab.read("followed"), "homework\n");

    lab.write("go", "");
    lab.wait_ended(1);
    let refusal = lab.sh_as(BOB, "turno logs 1").expect_refusal();
    assert!(refusal.contains("a job outside the class"), "{refusal}");
    assert_eq!(lab.sh_as(ANN, "turno logs 1").ok(), "homework\nthesis\n");
}

#[test]
#[ignore = "needs root and two users"]
fn an_import_that_fails_halfway_or_has_a_wrong_address_is_repeated() {
    let (lab, names) = lab_with_students(SETTINGS, "r");
    let _remove = OnDrop(|| remove_accounts(&lab, &names));
    let [first, second] = &names;
    lab.write(
        "create",
        format!("#!/bin/sh\n[ $1 != {second} ] || {{ echo no uids left >&2; exit 1; }}\n{CREATE}"),
    );
    let ends = last_day(&lab, "+90 days");
    let failed = lab.sh_as(
        BOB,
        &format!("turno class add ml --ends {ends}; turno class import ml list.csv"),
    );
    assert!(
        failed.code == Some(1) && failed.err.contains("no uids left"),
        "{failed:?}"
    );
    assert!(failed.out.contains("1 cannot work yet"), "{failed:?}");
    let mistaken = welcome_link(&lab, "one@example.org");

    lab.write("create", CREATE);
    lab.sh("sed -i s/one@/first@/ list.csv").ok();
    let repeated = lab.sh_as(BOB, "turno class import ml list.csv").ok();
    assert!(
        repeated.contains("1 Unix account made, 2 welcome mails sent"),
        "{repeated}"
    );
    assert!(open_link(&lab, &welcome_link(&lab, "first@example.org")).contains(first));
    let mut stranger = lab.browser();
    stranger.open(&mistaken);
    assert_eq!(stranger.user(), None);
    assert!(!open_link(&lab, &mistaken).contains(first));

    lab.sh_as(first, "turno user show").ok();
    lab.sh("sed -i s/first@/bob@/ list.csv").ok();
    let late = lab.sh_as(BOB, "turno class import ml list.csv");
    assert!(late.err.contains("keeps their own address"), "{late:?}");
}

#[test]
#[ignore = "needs root and two users"]
fn people_are_welcomed_once_their_accounts_are_made_by_hand_and_a_class_ends_by_itself() {
    let (lab, names) = lab_with_students("", "h");
    let _remove = OnDrop(|| remove_accounts(&lab, &names));
    let imported = lab.sh("turno user import list.csv");
    assert!(imported.err.contains("create_account"), "{imported:?}");
    assert!(imported.out.contains("2 cannot work yet"), "{imported:?}");
    assert!(lab.flush_mails().is_empty());

    lab.sh(&format!(
        "turno class add short --sponsor {BOB} --ends $(date -u -d '+3 seconds' +%FT%TZ)
        /usr/sbin/useradd --no-create-home {}",
        names[0]
    ))
    .ok();
    lab.wait_mail_to("one@example.org", &format!("Your account is {}", names[0]));
    lab.wait_output("turno class list", "ended");
    assert_eq!(lab.audit_events("--event class-ended").len(), 1);
}
