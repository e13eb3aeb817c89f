//! Tests the separation of two Unix users on a cluster that runs as root.

use serde_json::json;

use crate::support::lab::{ANN, BOB, Lab};

#[test]
#[ignore = "needs root and two users"]
fn jobs_run_as_their_user_with_that_users_groups() {
    let lab = Lab::up("");
    lab.sh("mkdir team; echo shared words >team/notes; chgrp -R turno-team team; chmod 750 team; cp $GUESTS/wc.wasm .")
        .ok();
    assert_eq!(
        lab.sh_as(ANN, "srun sh -c 'id -un; id -Gn; echo >/dev/stdout'")
            .ok(),
        "turno-ann\nturno-ann turno-team\n\n"
    );
    assert_eq!(lab.sh_as(BOB, "srun id -Gn").ok(), "turno-bob\n");
    // The jobs run one after the other, so that the second is offered the first's supervisor and
    // runner.
    assert_eq!(
        lab.sh_as(ANN, "srun wc.wasm team/notes").ok(),
        "1 2 13 team/notes\n"
    );
    assert!(
        lab.sh_as(BOB, "srun wc.wasm team/notes")
            .expect_refusal()
            .contains("Permission denied")
    );
    assert_eq!(
        lab.sh_as(BOB, "sbatch -QW -o new/out wc.wasm; stat -c %U new new/out")
            .ok(),
        "turno-bob\nturno-bob\n"
    );
    assert_eq!(
        lab.sh_as(BOB, "sbatch -QW -o fds --wrap 'ls /proc/self/fd'; cat fds")
            .ok(),
        "0\n1\n2\n3\n"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn no_path_of_a_users_is_opened_as_root() {
    let lab = Lab::up("");
    lab.sh("echo secret >private; chmod 600 private; cp $GUESTS/wc.wasm .")
        .ok();
    for job in [
        "-o private --wrap 'echo spoiled'",
        "-i private --wrap cat",
        "-o private wc.wasm",
        "-i private wc.wasm",
    ] {
        assert!(
            lab.sh_as(ANN, &format!("sbatch -QW {job}"))
                .expect_refusal()
                .contains("Permission denied"),
            "{job}"
        );
    }
    let id = lab
        .sh_as(
            ANN,
            "sbatch --parsable -o out --wrap 'ln -sf private out; echo >linked; sleep 600'",
        )
        .ok();
    lab.wait_for_file("linked");
    lab.sh_as(ANN, &format!("scancel {id}")).ok();
    lab.wait_ended(id.trim().parse().unwrap());
    for reader in [
        lab.sh_as(ANN, &format!("turno logs {id}")),
        lab.sh(&format!("turno logs {id}")),
    ] {
        assert!(reader.expect_refusal().contains("Permission denied"));
    }
    assert_eq!(lab.read("private"), "secret\n");
    let readable = lab
        .sh_as(
            ANN,
            &format!(
                "find {} -type f -readable ! -empty ! -path '*/bin/*' ! -path '*/man/*' 2>/dev/null || true",
                lab.state_dir().display()
            ),
        )
        .ok();
    assert_eq!(readable, format!("{}/env.sh\n", lab.state_dir().display()));
}

#[test]
#[ignore = "needs root and two users"]
fn no_one_reads_or_touches_anothers_job_but_admins_may() {
    let lab = Lab::up("");
    lab.write(
        "job.sh",
        "#!/bin/sh\necho $0 >script; echo private; sleep 600\n",
    );
    lab.sh_as(
        ANN,
        "sbatch -J shared-name --comment=private job.sh private",
    )
    .ok();
    let script = lab.wait_for_file("script");
    assert!(
        lab.sh_as(BOB, &format!("cat {script}"))
            .expect_refusal()
            .contains("Permission denied")
    );
    let seen = lab
        .sh_as(BOB, "squeue -o %all; squeue --json; scontrol show job 1")
        .ok();
    assert!(
        seen.contains("shared-name") && !seen.contains("private") && !seen.contains("job.sh"),
        "{seen}"
    );
    for attempt in [
        "scancel 1",
        "scancel -u turno-ann",
        "scancel -f -s KILL 1",
        "scancel 1.0",
        "turno logs 1",
        "srun --jobid=1 true",
    ] {
        assert!(
            lab.sh_as(BOB, attempt)
                .expect_refusal()
                .contains("only a job's owner"),
            "{attempt}"
        );
    }
    lab.sh_as(BOB, "scancel --name=shared-name; scancel -t RUNNING")
        .ok();
    assert!(
        lab.sh_as(BOB, "turno token create --user root")
            .expect_refusal()
            .contains("only an admin")
    );
    assert!(
        lab.sh_as(BOB, "turno worker --name n1 --state bobs")
            .expect_refusal()
            .contains("a worker must use")
    );

    let [ann, bob] = [ANN, BOB].map(|user| lab.http(&lab.sh_as(user, "turno token create").ok()));
    let anns_token = ann.get("/tokens").json()[0]["id"].take();
    for route in [
        "GET /jobs/1/script",
        "GET /jobs/1/output",
        "GET /jobs/1/attach",
        "DELETE /jobs/1",
        "POST /jobs/1/steps",
    ] {
        bob.send(route, "", b"").expect_problem(403);
    }
    bob.send(
        &format!("DELETE /tokens/{}", anns_token.as_str().unwrap()),
        "",
        b"",
    )
    .expect_problem(403);
    assert_eq!(bob.get("/tokens").json().as_array().unwrap().len(), 1);
    let request = json!({"script": "#!/bin/sh\nid -un", "chdir": lab.work_dir()}).to_string();
    for (http, id, name) in [(&ann, 2, "turno-ann\n"), (&bob, 3, "turno-bob\n")] {
        assert_eq!(
            http.send(
                "POST /jobs",
                "Idempotency-Key: same\r\n",
                request.as_bytes()
            )
            .json()["id"],
            id
        );
        assert_eq!(
            http.get(&format!("/jobs/{id}/output?follow=true")).body,
            name
        );
    }

    assert_eq!(lab.job(1)["state"], "RUNNING");
    assert_eq!(lab.http_as_self().get("/jobs/1/output").body, "private\n");
    lab.sh("scancel 1").ok();
    assert_eq!(lab.wait_ended(1)["cancelled_by"], "root");
}

#[test]
#[ignore = "needs root and two users"]
fn a_runner_cannot_be_inspected_by_its_user_and_has_no_environment() {
    let lab = Lab::up("");
    lab.write(
        "sleep.wasm",
        wat::parse_str(crate::support::guests::SLEEP).unwrap(),
    );
    lab.sh_as(BOB, "KEY=hunter2 sbatch -o out sleep.wasm").ok();
    lab.wait_for_file("out");
    let find = format!(
        "for p in $(pgrep -u {BOB} -x turno-runner); do if [ /proc/$p/cwd -ef . ]; then echo $p; fi; done"
    );
    let runner = lab.sh(&find).ok();
    let runner = runner.trim();
    assert_eq!(lab.sh(&format!("cat /proc/{runner}/environ")).ok(), "");
    assert!(
        lab.sh_as(BOB, &format!("cat /proc/{runner}/mem"))
            .expect_refusal()
            .contains("Permission denied")
    );
}

#[test]
#[ignore = "needs root and two users"]
fn an_ordinary_user_can_run_a_cluster_of_their_own() {
    let mut lab = Lab::new("");
    lab.sh("cp $GUESTS/pi.wasm .").ok();
    lab.start_as(ANN);
    assert_eq!(lab.sh_as(ANN, "srun id -un").ok(), "turno-ann\n");
    assert!(
        lab.sh_as(ANN, "sbatch -QW -o out pi.wasm 10; cat out")
            .ok()
            .starts_with("pi is about")
    );
    assert!(
        lab.sh_as(BOB, "squeue")
            .expect_refusal()
            .contains("Permission denied")
    );
    assert!(
        lab.sh("sbatch --wrap true")
            .expect_refusal()
            .contains("only their own user's jobs")
    );
}

#[test]
#[ignore = "needs root and two users"]
fn whoever_used_least_goes_first() {
    let lab = Lab::up("");
    lab.sh_as(
        ANN,
        "sbatch -QW -c 4 --wrap 'sleep 0.2'; sbatch -Q -c 4 --wrap \"$GATE\"",
    )
    .ok();
    for user in [ANN, BOB] {
        lab.sh_as(user, "umask 0; sbatch -Q -c 4 --wrap 'id -un >>order'")
            .ok();
    }
    assert!(
        lab.sh_as(ANN, "turno why 3")
            .ok()
            .contains("1 job from users who have used less of their share")
    );
    assert_eq!(
        lab.sh_as(BOB, "sshare -anP -o User,FairShare; sprio -h -S -Y -o %i")
            .ok(),
        "turno-ann|0.500000\nturno-bob|1.000000\n4\n3\n"
    );
    lab.sh("touch go; turno wait 3 4").ok();
    assert_eq!(lab.read("order"), "turno-bob\nturno-ann\n");
    assert_eq!(
        lab.sh_as(BOB, "turno report --by user --csv | cut -d, -f1,2")
            .ok(),
        "\"user\",\"jobs\"\n\"turno-bob\",1\n"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn only_admins_give_advantages_and_only_owners_change_jobs() {
    let lab = Lab::up(&format!(
        "[[qos]]\nname = 'high'\npriority = 1\nusers = ['{BOB}']"
    ));
    lab.sh_as(
        ANN,
        "sbatch -Q -t 10 --wrap \"srun -J private true; echo >began; $GATE\"; sbatch -Q -b now+1hour --wrap true",
    )
    .ok();
    lab.wait_for_file("began");
    lab.sh(&format!("scontrol hold 2; scontrol create res Name=class Nodes=n1 Start=now+1day Duration=60 Users={BOB}"))
        .ok();
    for (user, command, cause) in [
        (BOB, "scontrol hold 2", "owner or an admin"),
        (BOB, "scontrol release 2", "owner or an admin"),
        (BOB, "scontrol requeue 1", "owner or an admin"),
        (
            BOB,
            "scontrol update JobId=1 Name=mine",
            "owner or an admin",
        ),
        (ANN, "scontrol release 2", "only an admin"),
        (ANN, "scontrol uhold 2", "only an admin"),
        (ANN, "scontrol update JobId=1 TimeLimit=11", "only an admin"),
        (
            ANN,
            "scontrol update JobId=1 TimeLimit=UNLIMITED",
            "only an admin",
        ),
        (ANN, "scontrol update JobId=2 Nice=-1", "only an admin"),
        (ANN, "sbatch --nice=-1 --wrap true", "only an admin"),
        (ANN, "scontrol update JobId=2 QOS=high", "no QOS high"),
        (ANN, "sbatch --qos=high --wrap true", "no QOS high"),
        (
            ANN,
            "scontrol update JobId=2 Reservation=class",
            "not for turno-ann",
        ),
        (
            ANN,
            "sbatch --reservation=class --wrap true",
            "not for turno-ann",
        ),
        (
            ANN,
            "scontrol update NodeName=n1 State=DRAIN Reason=mine",
            "only an admin",
        ),
        (
            ANN,
            "scontrol create res Nodes=n1 Duration=60 Users=turno-ann",
            "only an admin",
        ),
        (
            ANN,
            "scontrol update ReservationName=class Users+=turno-ann",
            "only an admin",
        ),
        (
            ANN,
            "scontrol delete ReservationName=class",
            "only an admin",
        ),
        (ANN, "turno report --user turno-bob", "only an admin"),
    ] {
        assert!(
            lab.sh_as(user, command).expect_refusal().contains(cause),
            "{command}"
        );
    }
    lab.sh_as(ANN, "scontrol update JobId=1 TimeLimit=9").ok();
    lab.sh_as(BOB, "sbatch --qos=high --reservation=class --wrap true")
        .ok();
    assert!(
        !lab.sh_as(BOB, "sacct -j 1 -o all -P; turno why 1")
            .ok()
            .contains("private")
    );
    lab.sh("scontrol uhold 2").ok();
    lab.sh_as(ANN, "scontrol release 2").ok();
}
