"""People learn where they stand, in their own language: refusals, sponsors, sanctions and a newcomer's request."""

import json
import re

from harness import ANN, BOB, NARROW, expect, field, mail_to, menu, open_browser, press, says, sh, unfold

ADDRESS = "joao@uni.example"


def refusals_and_reasons_are_translated(page):
    press(page, "Español")
    expect(page.locator("html")).to_have_attribute("lang", "es")
    page.goto(f"{browser.url}/submit")
    page.locator("[name=script]").fill("#!/bin/sh\ntrue")
    page.locator("[name=gpus]").fill("2")
    press(page, "Enviar")
    rules = json.loads(sh("turno policy show --json"))["rules"]
    message = next(rule["translations"]["es"] for rule in rules if rule["id"] == "student-limits")
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text(message)
    expect(alert).not_to_contain_text(re.compile(r"\b(the|job|rule|limit)\b"))

    page.locator("[name=gpus]").fill("")
    page.locator("[name=mem]").fill("lots")
    press(page, "Enviar")
    expect(alert.locator(".cause")).to_have_text(re.compile("^--mem"))
    page.locator("[name=mem]").fill("")
    page.locator("[name=script]").fill("true")
    press(page, "Enviar")
    expect(alert.locator(".cause")).to_have_text(re.compile("^job.sh no es"))

    jobs = [sh('sbatch --parsable --gpus=1 --wrap "$GATE"', ANN) for _ in range(3)]
    page.goto(f"{browser.url}/jobs/{jobs[2]}")
    says(page, message)
    assert message in sh(f"turno why {jobs[2]} | tr '\\n' ' '", ANN)
    sh(f"scancel -u {ANN}")


def the_setting_beats_the_cookie_which_ends_with_the_sign_in(page):
    page.goto(f"{browser.url}/sign-in")
    press(page, "Français")
    expect(page.locator("html")).to_have_attribute("lang", "fr")
    page.goto(sh(f"turno login --user {ANN}"))
    page.get_by_role("button", name=ANN).click()
    expect(page.locator(".inside")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("lang", "es")
    page.locator(".who button").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    sh(f"turno user set {ANN} --language en")


def a_lost_sponsor_and_a_suspension_are_shown(ann, admin):
    sh(f"turno user set {BOB} --role user")
    menu(admin, "People")
    expect(admin.locator("tr", has=admin.get_by_role("link", name=ANN))).to_contain_text("No active sponsor")
    for path in ["/", "/access"]:
        ann.goto(browser.url + path)
        says(ann, "You have no active sponsor")
    sh(f"turno user set {BOB} --role sponsor")

    token = sh("turno token create", ANN)
    admin.goto(f"{browser.url}/people/{ANN}")
    form = unfold(admin, "Warn, suspend")
    field(form, "Kind").select_option("suspension")
    last_day = sh("date -d +1month +%F")
    field(form, "Last day of a suspension").fill(last_day)
    field(form, "Reason").fill("Shared an account")
    press(form, "Apply")
    press(admin, "Yes, do it")
    says(admin, f"{last_day} 23:59")
    assert last_day in sh(f"turno audit --user {ANN} --event suspension --json").split("until")[1]
    assert f"{browser.url}/tickets/new?kind=appeal" in mail_to("ann@uni.example", f"until {last_day}")
    for path in ["/", "/access", "/account"]:
        ann.goto(browser.url + path)
        says(ann, f"suspended until {last_day} 23:59")
        says(ann, "The reason: Shared an account")
        expect(ann.locator("main")).not_to_contain_text("approved")
    on_laptop = sh(f"env -u TURNO_HEAD TURNO_URL={browser.url} TURNO_TOKEN={token} turno user show")
    assert "Shared an account" in on_laptop and last_day in on_laptop

    sh(f"turno user reinstate {ANN} --reason x; turno user set {ANN} --expires 2020-06-30")
    ann.goto(f"{browser.url}/access")
    says(ann, "Its last day was 2020-06-30")
    admin.goto(f"{browser.url}/audit?user={ANN}&event=user-changed")
    expect(admin.locator("tbody tr").first).to_contain_text("2020-06-30")


def ask_for_access(page, name):
    for label, text in [("name", name), ("full_name", "João"), ("purpose", "Óptica"), ("sponsor", BOB)]:
        page.locator(f"[name={label}]").fill(text)
    page.locator("form:has([name=purpose]) .primary").click()
    expect(page.locator("#request")).to_contain_text(name)


def ticket_about(name):
    tickets = json.loads(sh("turno ticket list --all --json"))
    return max(ticket["id"] for ticket in tickets if name in ticket["subject"])


def a_newcomer_corrects_discusses_and_withdraws_a_request(page):
    page.goto(browser.url)
    page.locator("[name=address]").fill(ADDRESS)
    page.locator("[name=address]").press("Enter")
    page.goto(re.search(r"http\S+", mail_to(ADDRESS, "/sign-in/"))[0])
    page.get_by_role("button", name=ADDRESS).click()
    ask_for_access(page, "jaoo")
    page.locator("summary").click()
    ask_for_access(page, "joao")
    assert "jaoo" not in sh("turno user list")

    ticket = ticket_about("joao")
    sh(f"turno ticket reply {ticket} -m 'Which group?'; turno ticket reply {ticket} --internal -m 'Odd one'")
    says(page, "Which group?")
    expect(page.locator("main")).not_to_contain_text("Odd one")
    assert f"{browser.url}/access" in mail_to(ADDRESS, "Which group?")
    page.locator("[name=text]").fill("O de lasers")
    page.locator("#main-form button").click()
    expect(page.locator(".messages")).to_contain_text("O de lasers")
    assert "O de lasers" in sh(f"turno ticket show {ticket}")

    page.locator("form:has([value=withdraw]) button").click()
    expect(page.locator("[name=purpose]")).to_be_visible()
    assert "joao" not in sh("turno user list")
    ask_for_access(page, "joao")
    sh("turno user decline joao --reason 'Sem vagas'")
    assert "motivo" in mail_to(ADDRESS, "Sem vagas").lower()
    says(page, "Sem vagas")
    expect(page.locator("main")).not_to_contain_text("declined")


def mail_follows_the_browsers_language_and_names_no_command(page):
    page.goto(f"{browser.url}/submit")
    page.locator("[name=script]").fill("#!/bin/sh\n#SBATCH --mail-type=FAIL\nexit 3")
    press(page, "Enviar")
    says(page, "O job foi enviado")
    mail = mail_to(BOB, f"{browser.url}/jobs/")
    assert "código de saída 3" in mail and not re.search("turno (logs|ticket)|FAILED", mail), mail


with open_browser() as browser:
    refusals_and_reasons_are_translated(browser.signed_in(ANN))
    the_setting_beats_the_cookie_which_ends_with_the_sign_in(browser.tab())
    a_lost_sponsor_and_a_suspension_are_shown(browser.signed_in(ANN), browser.signed_in("root"))
    mail_follows_the_browsers_language_and_names_no_command(browser.signed_in(BOB, locale="pt-BR"))
    a_newcomer_corrects_discusses_and_withdraws_a_request(browser.tab(NARROW, locale="pt-BR"))
