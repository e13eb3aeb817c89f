//! Tests what Unix groups give their members, with local groups and with a real LDAP server.

use crate::support::lab::{ANN, BOB, Lab};

/// Returns settings in which `group` gives a profile and an account, and has a partition.
fn settings_for(group: &str) -> String {
    format!(
        "[[account]]\nname = 'optics'\n\
         [[group]]\nname = '{group}'\nprofile = 'researcher'\naccount = 'optics'\npurpose = 'Optics'\n\
         [[partition]]\nname = 'team'\nnodes = 'ALL'\nallow_groups = ['{group}']\n"
    )
}

fn add_settings(lab: &Lab, settings: &str) {
    let file = std::fs::read_to_string(lab.config_path()).unwrap();
    std::fs::write(lab.config_path(), file + settings).unwrap();
    lab.sh("scontrol reconfigure").ok();
}

#[test]
#[ignore = "needs root and two users"]
fn a_group_gives_a_profile_an_account_and_a_partition() {
    let lab = Lab::with_policy("", "");
    let submit = "turno rules accept >/dev/null; sbatch -W -t 5 -p team --wrap true";
    add_settings(&lab, &settings_for("turno-team"));
    lab.sh_as(ANN, submit).ok();
    assert_eq!(lab.job(1)["account"], "optics");
    assert!(
        lab.sh_as(ANN, "turno user show")
            .ok()
            .contains("researcher (from a group)")
    );
    assert_eq!(lab.audit_events("--event groups-changed").len(), 1);

    assert!(
        lab.sh_as(BOB, submit)
            .expect_refusal()
            .contains("not registered")
    );
    lab.sh(&format!(
        "turno user add {BOB} --profile researcher --purpose x"
    ))
    .ok();
    let refusal = lab.sh_as(BOB, submit).expect_refusal();
    assert!(
        refusal.contains("only for the Unix groups turno-team"),
        "{refusal}"
    );
}

mod full {
    use std::os::unix::process::CommandExt;
    use std::path::Path;

    use super::*;
    use crate::support::lab::{CommandOutput, Process, eventually};
    use crate::support::mail::{free_port, wait_for_port};

    const ENTRIES: &str = "dn: dc=lab\nobjectClass: domain\ndc: lab\n\n\
        dn: uid=lia,dc=lab\nobjectClass: account\nobjectClass: posixAccount\nuid: lia\ncn: Lia\n\
        uidNumber: 61234\ngidNumber: 61234\nhomeDirectory: /tmp\nloginShell: /bin/sh\n\n\
        dn: cn=optics staff,dc=lab\nobjectClass: posixGroup\ncn: optics staff\ngidNumber: 61300\n\
        memberUid: lia\nmemberUid: turno-bob\n";

    /// Starts OpenLDAP with the directory in the lab's work directory.
    fn start_slapd(lab: &Lab, port: u16) -> Process {
        let command = format!("exec /usr/sbin/slapd -d 0 -f slapd.conf -h ldap://127.0.0.1:{port}");
        let server = Process(lab.shell(&command).spawn().unwrap());
        wait_for_port(port);
        server
    }

    /// Makes the name service of this test's own mounts ask the server, through nslcd.
    fn use_directory(lab: &mut Lab, port: u16) -> Process {
        lab.write(
            "slapd.conf",
            format!(
                "include /etc/ldap/schema/core.schema\ninclude /etc/ldap/schema/cosine.schema\n\
                 include /etc/ldap/schema/nis.schema\nmodulepath /usr/lib/ldap\nmoduleload back_mdb\n\
                 database mdb\nsuffix dc=lab\nrootdn cn=admin,dc=lab\nrootpw test\ndirectory {}\n",
                lab.work_dir().display()
            ),
        );
        lab.write("entries.ldif", ENTRIES);
        lab.write(
            "nslcd.conf",
            format!("uri ldap://127.0.0.1:{port}\nbase dc=lab\nreconnect_sleeptime 1\nreconnect_retrytime 1\n"),
        );
        lab.write(
            "nsswitch.conf",
            "passwd: files ldap\ngroup: files ldap\nhosts: files\n",
        );
        lab.mount("-t tmpfs none", Path::new("/run/nslcd"));
        lab.sh(
            "/usr/sbin/slapadd -f slapd.conf -l entries.ldif; chmod 600 nslcd.conf
            mount --bind nslcd.conf /etc/nslcd.conf; mount --bind nsswitch.conf /etc/nsswitch.conf",
        )
        .ok();
        Process(lab.shell("exec /usr/sbin/nslcd --nofork").spawn().unwrap())
    }

    #[test]
    #[ignore = "needs root, OpenLDAP and nslcd"]
    fn ldap_groups_count_until_the_directory_says_otherwise_and_not_less_while_it_is_down() {
        let port = free_port();
        let mut lab = Lab::with_policy("", "");
        let _nslcd = use_directory(&mut lab, port);
        let slapd = start_slapd(&lab, port);
        lab.wait_output("id lia || true", "optics staff");
        lab.start("up");
        add_settings(&lab, &settings_for("optics staff"));
        lab.sh("scontrol create reservation ReservationName=r Groups='optics staff' Duration=60 Nodes=n2")
            .ok();

        let submit =
            "turno rules accept >/dev/null; sbatch -t 5 -p team --reservation=r --wrap true";
        let as_lia = |lab: &Lab| CommandOutput::of(lab.shell(submit).uid(61234).gid(61234));
        as_lia(&lab).ok();
        let job = lab.wait_ended(1);
        assert_eq!([&job["state"], &job["account"]], ["COMPLETED", "optics"]);
        lab.sh_as(BOB, submit).ok();
        lab.sh_as(ANN, submit).expect_refusal();

        drop(slapd);
        lab.start("up");
        lab.sh_as(BOB, submit).ok();
        let reloaded = lab.sh("scontrol reconfigure");
        assert!(
            reloaded.err.contains("no Unix group \"optics staff\""),
            "{reloaded:?}"
        );
        assert!(
            lab.sh("turno user show lia")
                .ok()
                .contains("researcher (from a group)")
        );

        let _slapd = start_slapd(&lab, port);
        lab.write(
            "change.ldif",
            format!("dn: cn=optics staff,dc=lab\nchangetype: modify\nreplace: memberUid\nmemberUid: {ANN}\n"),
        );
        lab.sh(&format!(
            "ldapmodify -x -H ldap://127.0.0.1:{port} -D cn=admin,dc=lab -w test -f change.ldif"
        ))
        .ok();
        eventually("Ann is in the group, and the others are not", || {
            let results = [lab.sh_as(ANN, submit), lab.sh_as(BOB, submit), as_lia(&lab)];
            results.map(|result| result.code) == [Some(0), Some(1), Some(1)]
        });
    }
}
