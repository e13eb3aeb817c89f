"""What was typed is kept and is sent once, with the portal's script and without it."""

import json

from harness import ANN, BOB, expect, field, menu, open_browser, press, says, sh, sign_in, unfold

SCRIPT = "#!/bin/bash\necho 'typed with care'\n"


def end_the_sign_in(page):
    """Signs out in another tab, and returns that tab."""
    other = page.context.new_page()
    other.goto(f"{browser.url}/account")
    press(other.locator(".who"), "Sign out")
    expect(other.locator("h1")).to_have_text("Sign in")
    return other


def a_script_outlives_its_sign_in_and_new_colours(page, name, has_script):
    menu(page, "Submit a job")
    field(page, "Script").fill(SCRIPT)
    field(page, "Name").fill(name)
    press(page, "Dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 23, 26)")
    for language, heading in [("Español", "Enviar un trabajo"), ("English", "Submit a job")]:
        press(page, language)
        expect(page.locator("h1")).to_have_text(heading)
    expect(field(page, "Script")).to_have_value(SCRIPT)

    other = end_the_sign_in(page)
    press(page, "Submit")
    says(page, "Your sign-in has ended")
    expect(page.get_by_role("link", name="Sign in, in a new tab")).to_be_visible()
    sign_in(other, ANN)
    other.close()
    if not has_script:
        press(page, "Back to the form, after signing in")
        expect(page.get_by_role("alert")).to_have_count(0)
    expect(field(page, "Script")).to_have_value(SCRIPT)
    press(page, "Submit")
    says(page, "The job is submitted.")
    assert len(sh(f"sacct -a -nX --name {name}").splitlines()) == 1


def a_refusal_without_the_script_names_the_files_to_choose_again(page):
    menu(page, "Submit a job")
    field(page, "Script").fill(SCRIPT)
    field(page, "Time limit").fill("soon")
    field(page, "Input files").set_input_files({"name": "d.csv", "mimeType": "text/csv", "buffer": b"1"})
    press(page, "Submit")
    says(page, "choose them again: d.csv")


def a_lost_answer_makes_one_ticket(page):
    def lose_the_answer(route):
        if route.request.method != "POST":
            return route.continue_()
        fields = page.evaluate("Object.fromEntries(new FormData(document.getElementById('main-form')))")
        form = {name: value if isinstance(value, str) else "" for name, value in fields.items()}
        assert page.context.request.post(page.url, form=form).ok
        return route.abort()

    page.goto(f"{browser.url}/tickets/new")
    field(page, "Message").fill("My only question")
    page.route("**/tickets/new", lose_the_answer)
    press(page, "Open the ticket")
    says(page, "The cluster does not answer")
    page.unroute("**/tickets/new")
    page.reload()
    says(page, "what you typed earlier")
    expect(field(page, "Message")).to_have_value("My only question")
    press(page, "Open the ticket")
    says(page, "nothing was done a second time")
    assert len(json.loads(sh("turno ticket list --json"))) == 1
    page.goto(f"{browser.url}/tickets/new")
    expect(field(page, "Message")).to_have_value("")


def a_reply_outlives_saving_and_closing(page, text):
    page.goto(f"{browser.url}/tickets/1")
    field(page, "Your reply").fill(text)
    field(page, "Internal note").check()
    field(page, "Priority").select_option("high")
    press(page, "Save")
    says(page, "Saved.")
    expect(field(page, "Your reply")).to_have_value(text)
    expect(field(page, "Internal note")).to_be_checked()
    expect(page.locator("#messages")).not_to_contain_text(text)

    press(page, "Close the ticket")
    says(page, "Your message is sent, and the ticket is closed.")
    expect(page.locator("#messages .internal").last).to_contain_text(text)
    expect(field(page, "Your reply")).to_have_value("")
    press(page, "Reopen")
    says(page, "The ticket is open again.")


def grave_steps_ask_first(page, admin):
    for name, kind, words in [(ANN, "revocation", f"Revoke the access of {ANN}?"), (admin, "suspension", "is you")]:
        page.goto(f"{browser.url}/people/{name}")
        form = unfold(page, "Warn, suspend")
        field(form, "Kind").select_option(kind)
        field(form, "Reason").fill("A slip")
        press(form, "Apply")
        says(page, words)
        press(page, "No, go back")
        expect(field(page, "Reason")).to_have_value("A slip")
        assert json.loads(sh(f"turno user show {name} --json"))["standing"] == "registered"

    page.goto(f"{browser.url}/people/{ANN}")
    form = unfold(page, "Change these")
    field(form, "Last day").fill("2020-06-30")
    press(form, "Save")
    says(page, "That last day has passed")
    press(page, "No, go back")
    expect(field(page, "Last day")).to_have_value("2020-06-30")

    menu(page, "Nodes")
    field(page, "n2").check()
    field(page, "With the ticked").select_option("down")
    field(page, "Reason").fill("smoke")
    press(page, "Apply")
    says(page, "Take n2 down?")
    assert sh("sinfo -h -N -n n2 -p normal -o %T") == "idle"
    press(page, "Yes, do it")
    says(page, "smoke")
    sh("scontrol update NodeName=n2 State=RESUME")


sh(f"turno user set {BOB} --role sponsor --role admin")
with open_browser() as browser:
    a_lost_answer_makes_one_ticket(browser.signed_in(ANN))
    a_refusal_without_the_script_names_the_files_to_choose_again(browser.signed_in(ANN, java_script_enabled=False))
    for has_script in [True, False]:
        ann, bob = (browser.signed_in(user, java_script_enabled=has_script) for user in [ANN, BOB])
        a_script_outlives_its_sign_in_and_new_colours(ann, f"kept-{has_script}", has_script)
        a_reply_outlives_saving_and_closing(bob, f"A note, {has_script}")
        grave_steps_ask_first(bob, BOB)
