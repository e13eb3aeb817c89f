"""The staff's work without a shell: imports, accounts, canned answers, the policy, reservations and cases."""

import json
import re
from pathlib import Path

from harness import ANN, BOB, expect, field, follow, mail_to, menu, open_browser, press, retype, says, sh, unfold


def people_are_imported_after_a_preview(page):
    def choose(text):
        content = {"name": "turma.csv", "mimeType": "text/csv", "buffer": text.encode("windows-1252")}
        field(page, "CSV file").set_input_files(content)
        press(page, "Show what would change")

    rows = "usuário;nome;validade\r\n" + "".join(f"aluno{n};Conceição {n};03/04/2099\r\n" for n in range(3))
    menu(page, "People")
    follow(page, "Import people")
    choose(rows)
    says(page, "turma.csv: line 2")
    expect(page.locator("main")).not_to_contain_text("--dates")
    field(page, "Order of dates").select_option("dmy")
    choose(rows)
    says(page, "To add: 3")
    says(page, "Conceição 2")
    assert "aluno" not in sh("turno user list")
    press(page, "Import these people")
    says(page, "Added: 3")
    expect(page.locator("tr", has_text="aluno1")).to_contain_text("2099-04-03")


def accounts_are_managed(page):
    menu(page, "Accounts")
    field(unfold(page, "Add an account"), "Name").fill("optics")
    press(page, "Add")
    form = unfold(page, "Change optics")
    retype(field(form, "Shares"), "7")
    press(form, "Save")
    expect(page.locator(".item", has_text="Change optics").locator("dd").first).to_have_text("7")
    press(page, "Delete optics")
    says(page, "Deleted.")
    assert "optics" not in sh("turno account list")


def a_canned_answer_is_written_and_used(page):
    menu(page, "Canned answers")
    for text, words in [("Hello {name}.", "Saved."), ("Another", "There is a canned answer hello already")]:
        form = unfold(page, "Add a canned answer")
        field(form, "Name").fill("hello")
        field(form, "Message").fill(text)
        press(form, "Add")
        says(page, words)
    ticket = json.loads(sh("turno ticket open Question -m Why --json", ANN))["id"]
    page.goto(f"{browser.url}/tickets/{ticket}")
    field(page, "Begin with a canned").select_option("hello")
    press(page, "Send")
    says(page, f"Hello {ANN}.")

    field(unfold(page, "Copy someone"), "User").fill(BOB)
    press(page, "Add")
    mail_to("bob@uni.example", f"/tickets/{ticket}")


def a_limit_request_tells_the_staff_the_limit():
    sh("turno ticket open More -m Please --rule student-limits --max job_gpus=3 --for 9d", ANN)
    assert "3 GPUs" in mail_to("bob@uni.example", "Please")


def the_policy_is_reloaded(page):
    menu(page, "Policy")
    policy = Path("../policy/policy.toml")
    original = policy.read_text()
    for text, words in [
        (original, "The files have not changed"),
        (original + "\n[[rule]\n", "stays"),
        (original.replace("stay within their profile.", "share nicely."), "The new policy is in force"),
    ]:
        policy.write_text(text)
        press(page, "Reload the policy")
        expect(page.locator("#notices")).to_contain_text(words)
    says(page, "Students share nicely.")


def a_reservation_is_edited(page):
    sh(
        "scontrol create reservation ReservationName=class StartTime=2099-01-05T09:00 Duration=120 Nodes=n1 "
        f"Users={ANN} Flags=WEEKLY"
    )
    menu(page, "Nodes")
    form = unfold(page, "Change class")
    sh(f"scontrol update ReservationName=class Users={BOB}")
    field(form, "Nodes").fill("n[1-2]")
    field(form, "Until").fill("2099-01-05T12:30")
    press(form, "Save")
    says(page, "2099-01-05 12:30")
    shown = sh("scontrol show reservation class")
    assert all(words in shown for words in ["Nodes=n[1-2]", f"Users={BOB}", "WEEKLY"]), shown


def a_case_shows_its_evidence_and_its_exemption(page):
    sh("! sbatch --wrap './miner -o stratum+tcp://me:secret@pool.invalid:1'", ANN)
    menu(page, "Ticket inbox")
    page.get_by_role("link", name=re.compile("Case 1")).click()
    follow(page, "See the case")
    says(page, "stratum+tcp://pool.invalid:1")
    form = unfold(page, "Close the case")
    last_day = sh("date -d +1month +%F")
    field(form, "Reason").fill("A lesson")
    field(form, "Exempt until").fill(last_day)
    press(form, "Close")
    says(page, "Saved.")
    menu(page, "Policy cases")
    says(page, f"Exempt until {last_day}")


def a_publication_is_corrected_and_removed(page):
    menu(page, "Settings")
    form = unfold(page, "Tell us of a publication")
    field(form, "Title").fill("On lihgt")
    field(form, "Year").fill("20266")
    press(form, "Add")
    says(page, "20266 cannot be the year")
    retype(field(page, "Year"), "2026")
    press(page, "Add")
    form = unfold(page, "Correct this entry")
    field(form, "Title").fill("On light")
    press(form, "Save")
    expect(page.locator("cite")).to_have_text(["On light"])
    press(page, "Remove On light")
    expect(page.locator("cite")).to_have_count(0)


def nothing_is_cut_in_silence(page):
    sh("sbatch -W -c 4 --wrap 'sleep 10; seq 150 | xargs touch'", ANN)
    job = sh(f"sacct -nX -u {ANN} -o JobID").split()[-1]
    page.goto(f"{browser.url}/reports?from=0001-01-01&to=9000-01-01")
    expect(page.locator(".plot").first).to_contain_text(re.compile(r"0\.0\d in all"))

    ann.goto(f"{browser.url}/jobs/{job}")
    expect(ann.locator("#files")).to_contain_text(re.compile(r"1 to 100 of 15\d"))
    follow(ann.locator("#files"), "Next page")
    expect(ann.locator("#files")).to_contain_text(re.compile(r"101 to 15\d of 15\d"))


sh(f"turno user set {BOB} --email bob@uni.example --role sponsor --role support")
with open_browser() as browser:
    admin, ann = browser.signed_in("root"), browser.signed_in(ANN)
    people_are_imported_after_a_preview(admin)
    accounts_are_managed(admin)
    a_canned_answer_is_written_and_used(admin)
    a_limit_request_tells_the_staff_the_limit()
    the_policy_is_reloaded(admin)
    a_reservation_is_edited(admin)
    a_case_shows_its_evidence_and_its_exemption(admin)
    a_publication_is_corrected_and_removed(ann)
    nothing_is_cut_in_silence(admin)
