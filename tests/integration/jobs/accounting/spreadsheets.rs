//! Tests the CSV files of the commands and the portal, for programs and for spreadsheets.

use super::committee::lab_with_history;

const PLAIN: &str =
    "\"account\",\"jobs\",\"cpu_hours\",\"gpu_hours\"\n\"óptica\",1,6.000000,0.000000\n";
const WITH_COMMAS: &str = "\u{feff}\"account\";\"jobs\";\"cpu_hours\";\"gpu_hours\"\n\"óptica\";1;\"6,000000\";\"0,000000\"\n";

#[test]
#[ignore = "needs sqlite3"]
fn a_command_writes_for_a_spreadsheet_only_when_asked_and_the_portal_follows_its_language() {
    let lab = lab_with_history();
    let report = "turno report --by account --partition cpu --from 2024-01-01T03:00";
    let csv = |option: &str| lab.sh(&format!("TZ=UTC LANG=pt_BR.UTF-8 {report} {option}"));
    assert_eq!(csv("--csv").ok(), PLAIN);
    assert_eq!(csv("--csv=pt").ok(), WITH_COMMAS);
    assert_eq!(csv("--csv en").ok(), format!("\u{feff}{PLAIN}"));
    assert!(csv("--csv=xx").err.contains("en, es, fr or pt"));
    let audit = lab.sh("turno audit --csv=fr").ok();
    assert!(audit.starts_with("\u{feff}\"number\";\"time\";"), "{audit}");

    let mut browser = lab.sign_in("$(id -un)");
    browser.headers = "Accept-Language: es\r\n".to_owned();
    let export = "/reports/export?by=sponsor&partition=cpu&from=2024-01-01&to=2024-12-31";
    let spanish = browser.get(export).body;
    assert!(spanish.contains("\n\"prof\";1;\"6,000000\";"), "{spanish}");
    let mexican = browser.get(&format!("{export}&spreadsheet=en")).body;
    assert!(mexican.contains("\n\"prof\",1,6.000000,"), "{mexican}");
    assert_eq!(browser.get(&format!("{export}&spreadsheet=xx")).status, 422);
    assert!(
        browser
            .get("/audit/export")
            .body
            .contains("\"number\";\"time\";")
    );
}

mod full {
    use super::lab_with_history;

    #[test]
    #[ignore = "needs sqlite3 and LibreOffice"]
    fn libreoffice_reads_numbers_and_accents_in_each_language() {
        let lab = lab_with_history();
        // The numbers are LibreOffice's for pt-BR, es-ES, fr-FR and en-US.
        for (language, locale) in [("pt", 1046), ("es", 3082), ("fr", 1036), ("en", 1033)] {
            // It splits at commas, semicolons and tabs, as its import dialogue does by default.
            let sheet = lab.sh(&format!(
                "TZ=UTC turno report --by account --partition cpu --from 2024-01-01T04:07:30 --csv={language} >{language}.csv
                soffice --headless --infilter=CSV:44/59/9,34,76,1,,{locale} --convert-to fods {language}.csv >&2
                cat {language}.fods"
            ))
            .ok();
            for cell in [
                "<text:p>account</text:p>",
                "<text:p>óptica</text:p>",
                "office:value-type=\"float\" office:value=\"1.5\"",
            ] {
                assert!(sheet.contains(cell), "{language} lacks {cell}: {sheet}");
            }
        }
    }
}
