"""A student with a phone and no account, from the first mail to the staff's answer. Usage: newcomer.py NAME"""

import io
import json
import os
import re
import sys
import tarfile
from pathlib import Path

from harness import BOB, NARROW, download, expect, field, follow, mail_to, menu, open_browser, press, says, sh, unfold

NAME, ADDRESS = sys.argv[1], "maria@uni.example"
SCRIPT = f"""#!/bin/bash
printf '\\033[31mread\\033[0m %s\\n' "$(wc -c <'dados é.bin')"
until [ -e {Path.cwd()}/go ]; do sleep 0.05; done
echo '<img src=x onerror=alert(1)> done' | tee result.txt
exit 3
"""

with open_browser() as browser:
    maria = browser.tab(NARROW)
    maria.goto(browser.url)
    field(maria, "Mail address").fill(ADDRESS)
    press(maria, "Mail me a link")
    maria.goto(re.search(r"http\S+", mail_to(ADDRESS, "signs you in"))[0])
    press(maria, f"Continue as {ADDRESS}")
    for label, text in [("User name", NAME), ("Full name", "Maria Conceição"), ("Purpose", "Optics"), ("Sponsor", "x")]:
        field(maria, label).fill(text)
    press(maria, "Send the request")
    says(maria, "x cannot sponsor")
    expect(field(maria, "Full name")).to_have_value("Maria Conceição")
    field(maria, "Sponsor").fill(BOB)
    press(maria, "Send the request")
    says(maria, f"waits for {BOB} to confirm")

    sponsor, admin = browser.signed_in(BOB), browser.signed_in("root")
    for page, answer in [(sponsor, "Confirm"), (admin, "Approve")]:
        menu(page, "People")
        follow(page, f"Review {NAME}")
        press(page, answer)
        says(page, "Saved.")
    mail_to(ADDRESS, f"Your account is {NAME}")

    # Her page has kept itself up to date.
    says(maria, "Your access is approved")
    follow(maria, "Continue")
    says(maria, "Do not hold a GPU")
    field(maria, "I have read and agree").check()
    press(maria, "Accept the rules")
    says(maria, "Your acceptance is recorded")
    maria.goto(f"{browser.url}/tickets/1")
    says(maria, "root approved it")

    menu(maria, "Submit a job")
    field(maria, "Script").fill(SCRIPT)
    field(maria, "Name").fill("first")
    field(maria, "GPUs").fill("2")
    # More than a form may hold in memory.
    Path("dados é.bin").write_bytes(bytes(range(256)) * 200_000)
    field(maria, "Input files").set_input_files("dados é.bin")
    press(maria, "Submit")
    says(maria, "Students stay within their profile")
    field(maria, "GPUs").fill("1")
    press(maria, "Submit")
    expect(maria.locator(".output")).to_have_text("read 51200000\n")
    expect(maria.locator("h1")).to_contain_text("first Running")
    expect(maria.get_by_role("img", name=re.compile("^Memory: mean"))).to_be_visible()
    Path("go").touch()
    expect(maria.locator(".output")).to_contain_text("<img src=x onerror=alert(1)> done")
    says(maria, "gave up with exit code 3")
    assert download(maria, "result.txt") == b"<img src=x onerror=alert(1)> done\n"
    archive = tarfile.open(fileobj=io.BytesIO(download(maria, "Download all")))  # noqa: SIM115
    assert archive.extractfile("dados é.bin").read() == Path("dados é.bin").read_bytes()

    follow(maria, "Ask for help")
    field(maria, "Message").fill("Why <b>3</b>?\nThanks")
    field(maria, "Attachments").set_input_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"a\r\nb"})
    press(maria, "Open the ticket")
    says(maria, "Your ticket is open")
    maria.locator("summary", has_text="The job’s report").click()
    says(maria, "tee result.txt")

    menu(admin, "Ticket inbox")
    admin.get_by_role("link", name=re.compile("first")).click()
    says(admin, "Why <b>3</b>?")
    assert download(admin, "notes.txt") == b"a\r\nb"
    for text, is_internal in [("She wrote it herself", True), ("Your script ends with exit 3.", False)]:
        field(admin, "Your reply").fill(text)
        field(admin, "Internal note").set_checked(is_internal)
        press(admin, "Send")
        expect(admin.locator("#messages")).to_contain_text(text)
    says(maria, "Your script ends with exit 3.")
    expect(maria.locator("main")).not_to_contain_text("She wrote it herself")
    mail_to(ADDRESS, "Your script ends with exit 3.")

    Path("go").unlink()
    menu(maria, "Jobs")
    follow(maria, "1 first")
    press(maria, "Run again")
    expect(maria.locator("h1")).to_contain_text("2 first Running")
    press(maria, "Cancel the job")
    expect(maria.locator("h1")).to_contain_text("Cancelled")

    menu(maria, "Usage and limits")
    press(maria, "Delete 1 first")
    says(maria, "Deleted.")
    assert sh(f"find ~{NAME} -name result.txt") == ""

    menu(maria, "Settings")
    field(maria, "ends").check()
    press(maria, "Save")
    field(unfold(maria, "Tell us of a publication"), "Title").fill("On light")
    press(maria, "Add")
    field(unfold(maria, "Make a token"), "What it is for").fill("a notebook")
    press(maria, "Create")
    token = maria.locator(".secret").inner_text()
    person = json.loads(sh(f"env -u TURNO_HEAD TURNO_URL={browser.url} TURNO_TOKEN={token} turno user show --json"))
    assert (person["name"], person["mail_on"], person["publications"]) == (NAME, ["END"], [{"title": "On light"}])

    menu(maria, "Submit a job")
    field(maria, "Or files to run").set_input_files(f"{os.environ['GUESTS']}/pi.wasm")
    field(maria, "Partition").select_option("sandbox")
    press(maria, "Submit")
    expect(maria.locator(".output")).to_contain_text("3.14")
