//! Tests the monthly note to users whose jobs ask for far more than they use.

use crate::support::lab::{Lab, eventually};
use crate::support::mail::Mail;

const SQLITE: &str = "sqlite3 -bail -cmd '.timeout 60000' ../state/db/turno.db";

/// Waits until the head has dealt with this month, and returns all notes that it has ever sent.
fn notes(lab: &Lab) -> Vec<Mail> {
    eventually("the month is stored", || {
        let query = "SELECT record FROM memos WHERE name = 'usage notes'";
        let month = lab.sh(&format!("{SQLITE} \"{query}\"")).ok();
        !month.is_empty() && !month.contains("2000-01")
    });
    let mut mails = lab.flush_mails();
    mails.retain(|mail| mail.subject.contains("pedissem menos"));
    mails
}

/// Restarts the head as if its last notes were long ago, and each job had run for ten minutes.
fn restart_in_a_new_month(lab: &mut Lab) {
    lab.head = None;
    lab.write(
        "edit.sql",
        "UPDATE memos SET record = '\"2000-01\"' WHERE name = 'usage notes';
        UPDATE jobs SET status = json_set(status, '$.state.ended.allocation.started',
            strftime('%Y-%m-%dT%H:%M:%SZ', ended_ms / 1000 - 600, 'unixepoch'));",
    );
    lab.sh(&format!("{SQLITE} <edit.sql")).ok();
    lab.start("up");
}

#[test]
#[ignore = "needs root, cgroups and sqlite3"]
fn a_note_comes_once_a_month_in_the_users_language_and_its_request_works() {
    const HUNGRY: &str = "head -c 200M /dev/zero | tail -c 200M >/dev/null";
    let mut lab = Lab::up("[worker]");
    lab.write("job.sh", format!("#!/bin/sh\n{HUNGRY}\n"));
    lab.sh("turno user set $(id -un) --language pt; sbatch -QW -a 1-5 -J treino -c 4 -t 2-0 --mem 4G job.sh")
        .ok();
    assert_eq!(notes(&lab), []);

    restart_in_a_new_month(&mut lab);
    let sent = notes(&lab);
    assert_eq!(sent.len(), 1);
    let body = &sent[0].body;
    assert!(body.contains("5 jobs como “treino”"), "{body}");
    let is_directive = |line: &&str| line.starts_with("#SBATCH");
    let request: Vec<_> = body.lines().map(str::trim).filter(is_directive).collect();
    assert_eq!(
        request,
        [
            "#SBATCH --time=00:25:00",
            "#SBATCH --cpus-per-task=1",
            "#SBATCH --mem=512M"
        ],
        "{body}"
    );

    lab.start("up");
    assert_eq!(notes(&lab), sent);
    lab.configure("[mail]\nusage_notes = false\n[worker]");
    restart_in_a_new_month(&mut lab);
    assert_eq!(notes(&lab), sent);

    lab.write(
        "job.sh",
        format!("#!/bin/sh\n{}\n{HUNGRY}\n", request.join("\n")),
    );
    assert_eq!(lab.run_to_end("job.sh").0["state"], "COMPLETED");
}
