//! Every route against every role, by `tests/access.tsv`.

use std::collections::BTreeSet;

use crate::lab::{ANN, BOB, Lab};

fn table() -> Vec<Vec<&'static str>> {
    let lines = include_str!("../access.tsv").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split('\t').collect()).collect()
}

#[test]
fn every_route_is_in_the_table() {
    let lab = Lab::up("");
    let listed: BTreeSet<_> = table()[1..].iter().map(|row| row[0].split('?').next().unwrap().to_owned()).collect();
    assert_eq!(lab.http("").documented_routes().into_iter().collect::<BTreeSet<_>>(), listed);
}

#[test]
#[ignore = "needs root and two users"]
fn each_role_may_do_what_the_table_says_and_no_more() {
    let (lab, table, mut wrong) = (Lab::up(""), table(), Vec::new());
    lab.sh_as(ANN, "sbatch -W --wrap true; turno ticket open x -m x").ok();
    lab.sh(&format!("turno user add {BOB} --role sponsor; turno user add {ANN} --sponsor {BOB}")).ok();
    for (column, &kind) in table[0].iter().enumerate().skip(2) {
        let (user, role) = match kind {
            "owner" => (ANN, "user"),
            "root" => ("root", "sponsor"),
            role => (BOB, role),
        };
        lab.sh(&format!("turno user set {BOB} --role {role}")).ok();
        let http = lab.http(&lab.sh(&format!("turno token create --user {user}")).ok());
        let token = lab.json(&format!("turno token create --json --user {ANN}"))["id"].as_str().unwrap().to_owned();
        for row in &table[1..] {
            let route =
                row[0].replace("tokens/{id}", &format!("tokens/{token}")).replace("{name}", ANN).replace("{code}", "a");
            let answer = http.send(
                &route.replace("{id}", "1").replace("{step}", "0").replace("{attachment}", "1").replace("{rule}", "a"),
                "",
                row[1].as_bytes(),
            );
            if (answer.status != 403) != (row[column] == "yes") || answer.status == 401 || answer.status >= 500 {
                wrong.push(format!("{kind}: {route}: {} {}", answer.status, answer.body));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}
