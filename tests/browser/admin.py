"""An admin's round: the audit log and its chain, a case, a limit request, nodes, a sanction and failed mail."""

import csv
import io
import json
import re

from harness import ANN, download, expect, field, follow, menu, open_browser, press, says, sh, unfold

sh("sbatch -W --wrap true; ! sbatch --gpus=2 --wrap true; ! sbatch --wrap 'xmrig -o stratum+tcp://pool.invalid:1'", ANN)
sh(f"turno user warn {ANN} --reason '=SUM(A1) é <b>'")

with open_browser() as browser:
    admin, ann = browser.signed_in("root"), browser.signed_in(ANN)
    ann.goto(f"{browser.url}/audit")
    says(ann, "Only an admin or an auditor may read the audit log")

    menu(admin, "Audit log")
    says(admin, "has not been checked yet")
    press(admin, "Check it now")
    says(admin, "The chain is intact")
    field(admin, "User").fill(ANN)
    field(admin, "Event").select_option(label="Request refused")
    press(admin, "Show")
    expect(admin.locator("tbody tr")).to_contain_text(["no-mining", "student-limits"])
    field(admin, "Event").select_option("")
    press(admin, "Show")
    expect(admin.locator("tbody")).to_contain_text("=SUM(A1) é <b>")
    rows = list(csv.DictReader(io.StringIO(download(admin, "Export CSV").decode("utf-8-sig"))))
    entries = json.loads(sh(f"turno audit --json --user {ANN}"))
    assert [row["hash"] for row in rows] == [entry["hash"] for entry in entries]
    assert [row["detail"][:11] for row in rows if row["event"] == "warning"] == ["'=SUM(A1) é"], rows
    assert [json.loads(line) for line in download(admin, "Export JSON Lines").splitlines()] == entries
    follow(admin, "Summary")
    says(admin, "Request refused\xa01")

    menu(admin, "Policy cases")
    field(unfold(admin, "Close the case"), "Reason").fill("A lesson on miners")
    press(admin, "Close")
    says(admin, "No case is open")

    menu(ann, "Usage and limits")
    ann.get_by_role("link", name=re.compile("Ask for more.*GPUs per job")).click()
    for label, text in [("New amount", "2"), ("Until", sh("date -d +1month +%F")), ("Message", "A deadline")]:
        field(ann, label).fill(text)
    press(ann, "Open the ticket")
    says(ann, "GPUs per job: 2")
    admin.goto(ann.url)
    press(unfold(admin, "Grant this request"), "Grant")
    says(ann, "granted an exception")
    sh("sbatch --gpus=2 --test-only --wrap true", ANN)

    menu(admin, "Nodes")
    field(admin, "n2").check()
    field(admin, "Reason").fill("new disk")
    press(admin, "Apply")
    says(admin, "Drained")
    assert sh("sinfo -h -N -n n2 -p normal -o '%T %E'") == "drained new disk"
    field(admin, "n2").check()
    field(admin, "With the ticked").select_option("resume")
    press(admin, "Apply")
    expect(admin.locator("main")).not_to_contain_text("Drained")
    form = unfold(admin, "Reserve nodes")
    for label, text in [("Name", "exam"), ("Nodes", "n[1-2]"), ("From", "2099-01-01T09:00"), ("Users", ANN)]:
        field(form, label).fill(text)
    press(form, "Reserve")
    says(admin, "2099-01-01 09:00")
    press(admin, "Delete exam")
    says(admin, "There is nothing here")

    admin.goto(f"{browser.url}/people/{ANN}")
    form = unfold(admin, "Change these")
    sh(f"turno user set {ANN} --purpose 'changed meanwhile'")
    field(form, "Last day").fill("2099-06-30")
    press(form, "Save")
    says(admin, "2099-06-30")
    says(admin, "changed meanwhile")
    form = unfold(admin, "Warn, suspend")
    field(form, "Kind").select_option("suspension")
    field(form, "Reason").fill("Shared an account")
    press(form, "Apply")
    press(admin, "Yes, do it")
    says(admin, "Suspended")
    menu(ann, "Jobs")
    follow(ann, "Write to the staff")
    field(ann, "Message").fill("It was not me")
    press(ann, "Open the ticket")
    says(ann, "Your ticket is open")
    says(ann, "Appeal")

    admin.goto(ann.url)
    field(admin, "Assigned to").fill("@me")
    field(admin, "Priority").select_option("urgent")
    press(admin, "Save")
    says(admin, "Saved.")
    menu(admin, "Ticket inbox")
    follow(admin, "Mine")
    expect(admin.locator("tbody tr")).to_have_text([re.compile("It was not me.*Urgent", re.DOTALL)])

    menu(admin, "People")
    field(unfold(admin, "Add a person"), "User name").fill("lucas")
    press(admin, "Add")
    form = unfold(admin, "Grant an exception")
    field(form, "Rule").select_option("student-limits")
    field(form, "Limit").select_option("job_memory")
    for label, text in [("New amount", "200G"), ("Until", sh("date -d +1month +%F")), ("Reason", "A large model")]:
        field(form, label).fill(text)
    press(form, "Grant")
    says(admin, "Memory per job: 200\xa0GiB")
    press(admin, "End student-limits")
    expect(admin.locator("main")).not_to_contain_text("A large model")

    menu(admin, "Usage reports")
    assert f'"{ANN}",1,' in download(admin, "Export CSV").decode()
    menu(admin, "Failed mail")
    says(admin, "It waits behind a mail that has failed")
    press(admin, "Retry all")
    says(admin, "The retry has failed")

    sh("sqlite3 -cmd '.timeout 60000' ../state/*/turno.db \"UPDATE audit SET detail = 'x' WHERE number = 3\"")
    menu(admin, "Audit log")
    press(admin, "Check it now")
    expect(admin.get_by_role("heading", name="The chain is broken")).to_be_visible()
