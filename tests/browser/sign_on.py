"""OpenID Connect against oidc-provider-mock, and `turno login URL`. Both through nginx, with TLS and a path prefix."""

import os
import re
import subprocess

from harness import ANN, expect, field, follow, mail_to, menu, open_browser, press, says, sh


def sign_on(page, subject):
    page.get_by_placeholder("sub").fill(subject)
    press(page, "Authorize")


with open_browser() as browser:
    # The provider vouches for Ann's address, and that alone opens no account.
    page = browser.tab()
    page.goto(f"{browser.url}/usage")
    follow(page, "Sign in with Uni")
    press(page, "Deny")
    says(page, "The provider did not sign you in")
    follow(page, "Sign in")
    follow(page, "Sign in with Uni")
    sign_on(page, "ann-at-uni")
    says(page, "ann@uni.example has an account here already")
    expect(field(page, "Full name")).to_have_count(0)
    press(page, "Mail me a link")
    page.goto(re.search(r"http\S+", mail_to("ann@uni.example", "signs you in"))[0])
    press(page, f"Continue as {ANN}")
    says(page, "Your sign-on is linked")
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")

    ann = browser.signed_in(ANN)
    menu(ann, "Settings")
    follow(ann, "Link your Uni sign-on")
    sign_on(ann, "ann-elsewhere")
    says(ann, "Your sign-on is linked")

    page.goto(f"{browser.url}/usage?days=90")
    answers = []
    page.on("request", lambda request: "/oidc/back" in request.url and answers.append(request.url))
    follow(page, "Sign in with Uni")
    sign_on(page, "ann-at-uni")
    expect(page).to_have_url(f"{browser.url}/usage?days=90")
    expect(page.locator(".who")).to_contain_text(ANN)
    assert all(
        cookie["secure"] and cookie["httpOnly"] and cookie["path"] == "/turno"
        for cookie in page.context.cookies(browser.url)
        if "turno" in cookie["name"]
    )

    # Its answer is good in no other browser.
    other = browser.tab()
    other.goto(answers[0])
    says(other, "did not begin in this browser")
    for subject, words in [("claims-bob", "turno-bob"), ("claims-root", "has no account here yet")]:
        other.goto(f"{browser.url}/sign-in")
        follow(other, "Sign in with Uni")
        sign_on(other, subject)
        expect(other.locator("body")).to_contain_text(words)

    # This provider vouches for no address of theirs, so they give one for the answer.
    for label, text in [("User name", "rui"), ("Full name", "Rui"), ("Mail", "Rui@uni.example"), ("Purpose", "x")]:
        field(other, label).fill(text)
    press(other, "Send the request")
    says(other, "rui@uni.example")

    laptop = {"PATH": os.environ["PATH"], "HOME": f"{os.getcwd()}/laptop"}
    for answer, status in [("Decline", 1), ("Approve", 0)]:
        command = ["turno", "login", browser.url, "--ca-file", "server.pem"]
        with subprocess.Popen(command, env=laptop, stderr=subprocess.PIPE, text=True) as login:
            url, code = re.search(r"open (\S+) .* code (\S+)", login.stderr.readline()).groups()
            page.goto(url)
            field(page, "Code").fill(code.lower().replace("-", " "))
            press(page, "Continue")
            press(page, answer)
            assert login.wait() == status, login.stderr.read()
    sh(f"mkdir -p data; printf '#!/bin/sh\\necho begun; until [ -e {os.getcwd()}/go ]; do sleep 0.05; done' >job.sh")
    subprocess.run(["turno", "submit", "--upload", "data", "job.sh"], env=laptop, check=True)
    page.goto(f"{browser.url}/jobs/1")
    expect(page.locator(".output")).to_have_text("begun\n")

    menu(ann, "Settings")
    ann.get_by_role("button", name=re.compile(f"^Sign out {browser.name}")).click()
    says(page, "Your sign-in has ended")
    ann.get_by_role("button", name=re.compile("^Revoke")).click()
    says(ann, "It no longer works")
    sh(f"turno user set {ANN} --role admin")
    assert "ann-at-uni" not in sh(f"turno user show {ANN} --json")
    assert b"revoked" in subprocess.run(["turno", "queue"], env=laptop, capture_output=True, check=False).stderr
