//! schemathesis on every route of the OpenAPI document, as `tests/fuzz/` sets it up.
//!
//! The head has no worker, mail server or webhook, so nothing that is made up can run or be sent anywhere.

use crate::lab::{Lab, REPOSITORY, Ran, postgres_setting, provided};

fn no_request_gets_a_server_error(settings: &str) {
    let mut lab = Lab::new(settings);
    lab.start("head");
    // Something for the ids 1 and 2 and the names in the dictionary to find.
    lab.sh(
        "sbatch --wrap true; sbatch -a 1-9 --wrap hashcat; scancel 1; turno ticket open x -m x --attach ../turno.toml",
    )
    .ok();
    lab.sh("turno ticket open y -m y --rule no-games --for 1d; turno user add nobody --email a@example.org").ok();
    let run = format!(
        "{} -m schemathesis.cli --config-file {REPOSITORY}/tests/fuzz/schemathesis.toml run --seed {} http://{}/api/v1/openapi.json",
        provided("TURNO_TEST_PYTHON"),
        std::env::var("TURNO_TEST_SEED").unwrap_or("1".to_owned()),
        lab.http("").address
    );
    let hooks =
        [("SCHEMATHESIS_HOOKS", &*format!("{REPOSITORY}/tests/fuzz/hooks.py")), ("PYTHONDONTWRITEBYTECODE", "1")];
    let ran = Ran::of(lab.shell(&run).envs(hooks));
    let tested = format!("Tested: {}", lab.http("").documented_routes().len());
    assert!(ran.code == Some(0) && ran.out.contains(&tested), "{}{}", ran.out, ran.err);
    assert!(!lab.log().contains("panicked") && !lab.log().contains("ERROR"));
    // It got past the door, and what it left can be read back.
    assert!(lab.json("turno audit --json --event admitted").as_array().unwrap().len() > 2);
    lab.start("head");
    lab.sh("turno audit verify; squeue; turno user list; turno ticket list --all; scontrol show reservation").ok();
    assert!(!lab.log().contains("ERROR"));
}

#[test]
#[ignore = "needs schemathesis"]
fn no_request_gets_a_server_error_on_sqlite() {
    no_request_gets_a_server_error("");
}

#[test]
#[ignore = "needs schemathesis and PostgreSQL"]
fn no_request_gets_a_server_error_on_postgres() {
    no_request_gets_a_server_error(&postgres_setting("fuzzing"));
}
