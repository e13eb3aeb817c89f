//! Tests maintenance windows, announcements, and requests for more time.

use crate::support::joined_nodes::{join, start_head};
use crate::support::lab::{ANN, BOB, Lab, TWO_NODES, current_user};

const IN_AN_HOUR: &str = "scontrol create reservation ReservationName=power StartTime=now+1hour Duration=60 Nodes=ALL Flags=MAINT";

#[test]
#[ignore = "needs root"]
fn a_node_that_joins_later_is_in_the_maintenance_of_all_nodes() {
    let mut lab = start_head();
    lab.sh(IN_AN_HOUR).ok();
    let _worker = join(&lab, "extra", "");
    let long = lab.submit("-w extra -t 120 --wrap true");
    lab.wait_output(&format!("squeue -h -j {long} -o %r"), "ReqNodeNotAvail");
    assert_eq!(
        lab.run_to_end("-w extra -t 10 --wrap 'echo short'").1,
        "short\n"
    );
    lab.start("head");
    assert!(lab.sh("scontrol show reservation").ok().contains("extra"));
    assert_eq!(lab.job(long)["state"], "PENDING");
}

#[test]
fn maintenance_announces_itself_once_and_warns_of_a_longer_time_limit() {
    let lab = Lab::up(TWO_NODES);
    let job = lab.submit("-t 30 --wrap \"$GATE\"");
    lab.wait_state(job, "RUNNING");
    lab.sh(IN_AN_HOUR).ok();
    assert!(lab.wait_mail_about("Maintenance from").contains("n[1-2]"));
    assert!(
        lab.sh("sbatch -t 5 --wrap true")
            .err
            .contains("Maintenance of n[1-2]")
    );
    assert_eq!(lab.sh("sbatch --parsable -t 5 --wrap true").err, "");

    assert_eq!(
        lab.sh(&format!("scontrol update JobId={job} TimeLimit=50"))
            .err,
        ""
    );
    let raised = lab.sh(&format!("scontrol update JobId={job} TimeLimit=90"));
    assert!(
        raised.err.contains("run into the maintenance power"),
        "{raised:?}"
    );

    lab.sh(
        "scontrol update ReservationName=power Users=root; scontrol delete ReservationName=power",
    )
    .ok();
    lab.wait_mail_about("called off");
    assert_eq!(lab.mails(2).len(), 2);
    assert_eq!(lab.sh("sbatch -t 5 --wrap true").err, "");
}

#[test]
#[ignore = "needs root and two users"]
fn an_announcement_reaches_its_group_by_mail_and_at_sbatch_until_it_ends() {
    let mut lab = Lab::up("");
    for user in [ANN, BOB] {
        lab.sh_as(user, "sbatch -o /dev/null --wrap true").ok();
    }
    let announce = "turno announce --group turno-team 'New $disk' -m 'It is at /data.'";
    assert_eq!(
        lab.sh(announce).ok(),
        "Announcement 1 is mailed to 1 user.\n"
    );
    let mail = lab.wait_mail_about("New $disk");
    assert!(
        mail.starts_with(ANN) && mail.contains("It is at /data."),
        "{mail}"
    );

    let mistakes = [
        (announce, "says the same"),
        ("turno announce list", "nothing was sent"),
        ("turno announce --group turno-taem hello", "no Unix group"),
        (
            "turno announce --account nope hello",
            "no user, account or profile",
        ),
    ];
    for (command, cause) in mistakes {
        assert!(
            lab.sh(command).expect_refusal().contains(cause),
            "{command}"
        );
    }
    assert!(
        lab.sh_as(BOB, "turno announce hi")
            .expect_refusal()
            .contains("only the staff")
    );

    lab.start("up");
    let is_told = |user| {
        lab.sh_as(user, "sbatch -o /dev/null --wrap true")
            .err
            .contains("New $disk")
    };
    assert_eq!([ANN, BOB].map(is_told), [true, false]);
    assert!(
        lab.sh_as(ANN, "turno announce")
            .ok()
            .contains("It is at /data.")
    );
    assert_eq!(
        lab.sh_as(BOB, "turno announce --list").ok(),
        "Nothing is announced.\n"
    );
    lab.sh("turno announce --end 1").ok();
    assert!(!is_told(ANN));
    assert_eq!(lab.flush_mails().len(), 1);
}

#[test]
#[ignore = "needs root and two users"]
fn the_staff_grant_more_time_from_a_ticket_but_not_into_maintenance() {
    let lab = Lab::up("");
    lab.sh(&format!("turno user add {BOB} --role support")).ok();
    lab.sh_as(ANN, "sbatch -t 30 --wrap \"$GATE\"").ok();
    lab.sh_as(BOB, "sbatch -t 30 --wrap \"$GATE\"").ok();
    for job in [1, 2] {
        lab.wait_state(job, "RUNNING");
    }
    let ask = |job, time| {
        format!("turno ticket open --job {job} --more-time {time} --no-report -m 'It is slow.'")
    };
    lab.sh_as(ANN, &ask(1, "2h")).ok();
    lab.sh_as(BOB, &ask(2, "5")).ok();
    let repeated = lab.sh_as(ANN, &ask(1, "3h")).expect_refusal();
    assert!(repeated.contains("ticket 1 asks for more"), "{repeated}");
    assert!(
        lab.sh_as(BOB, "turno ticket approve 2")
            .expect_refusal()
            .contains("only an admin")
    );
    assert!(
        lab.sh_as(ANN, "turno ticket approve 1")
            .expect_refusal()
            .contains("only an admin")
    );

    lab.sh(IN_AN_HOUR).ok();
    for (user, command) in [(BOB, "turno ticket approve 1"), (ANN, &ask(1, "1h"))] {
        let refusal = lab.sh_as(user, command).expect_refusal();
        assert!(refusal.contains("run into the maintenance"), "{refusal}");
    }
    let granted = lab
        .sh_as(BOB, "turno ticket approve 1 --more-time 20m")
        .ok();
    assert!(
        granted.contains("time limit of job 1 to 00:50:00"),
        "{granted}"
    );
    assert_eq!(lab.sh("squeue -h -j 1 -o %l").ok(), "50:00\n");
    assert_eq!(lab.ticket(1)["state"], "closed");
    let again = lab.sh_as(BOB, "turno ticket approve 1").expect_refusal();
    assert!(again.contains("it is closed"), "{again}");

    lab.write("go", "");
    lab.wait_ended(2);
    assert!(
        lab.sh("turno ticket approve 2")
            .expect_refusal()
            .contains("is not running")
    );
}

#[test]
fn the_owners_are_told_when_their_reservation_shrinks_ends_or_is_deleted() {
    let lab = Lab::up(TWO_NODES);
    let user = current_user();
    let address = "owner@example.org";
    lab.sh(&format!("turno user add {user} --email {address}"))
        .ok();
    let reserve = |name: &str, when: &str| {
        let settings = format!("ReservationName={name} Users={user} Nodes=ALL {when}");
        lab.sh(&format!("scontrol create reservation {settings}"))
            .ok();
    };
    reserve("talk", "StartTime=now+1hour Duration=60");
    let wide = lab.submit("--reservation=talk -N2 -t 5 --wrap true");
    let narrow = lab.submit("--reservation=talk -t 5 --wrap true");

    let shrunk = lab.sh("scontrol update ReservationName=talk Nodes=n1");
    assert!(
        shrunk.err.contains(&format!("told: {wide}\n")),
        "{shrunk:?}"
    );
    lab.wait_mail_about("can no longer start");
    let deleted = lab.sh("scontrol delete ReservationName=talk");
    let both = format!("told: {wide}, {narrow}\n");
    assert!(deleted.err.contains(&both), "{deleted:?}");
    lab.wait_mail_to(address, &format!("{narrow}: the reservation talk is over"));
    lab.sh(&format!("scontrol update JobId={narrow} ReservationName="))
        .ok();
    assert_eq!(lab.wait_ended(narrow)["state"], "COMPLETED");

    reserve("brief", "StartTime=now Duration=60");
    let held = lab.submit("--reservation=brief -H -t 5 --wrap true");
    lab.sh("scontrol update ReservationName=brief EndTime=now+2")
        .ok();
    lab.wait_mail_to(address, &format!("{held}: the reservation brief is over"));
}

#[test]
#[ignore = "needs root and two users"]
fn a_group_gets_one_reserved_gpu_and_others_get_the_rest() {
    let lab = Lab::up(&TWO_NODES.replace("n[1-2]'", "n1'\ngpus = 'l40s:2'"));
    lab.sh("scontrol create reservation ReservationName=lab Groups=turno-team Duration=60 TRES=gres/gpu=1")
        .ok();
    let shown = lab.sh("scontrol show reservation").ok();
    assert!(
        shown.contains("Groups=turno-team") && shown.contains("gres/gpu=1"),
        "{shown}"
    );

    let job = "-t 30 --gres=gpu:1 --wrap \"$GATE\"";
    lab.sh_as(BOB, &format!("sbatch {job}; sbatch {job}")).ok();
    lab.sh_as(BOB, &format!("sbatch --reservation=lab {job}"))
        .expect_refusal();
    lab.sh_as(ANN, &format!("sbatch --reservation=lab {job}"))
        .ok();
    for id in [1, 3] {
        lab.wait_state(id, "RUNNING");
    }
    assert_eq!(lab.job(2)["state"], "PENDING");
    assert!(
        lab.sh_as(ANN, &format!("sbatch {job}"))
            .err
            .contains("--reservation=lab")
    );
}
