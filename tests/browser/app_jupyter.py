"""Ann starts JupyterLab in the portal, and works on through restarts of both daemons. Nobody else gets in."""

import re
from urllib.parse import urlsplit

from app_steps import APPS, HOME, app_id, as_ann, new_notebook, open_app, restart, run_cell, start
from harness import ANN, BOB, eventually, expect, field, follow, open_browser, press, says, sh

# Tries what a script in a notebook could, and returns what it was able to read.
INTRUDER = """async ([portal, other, id]) => {
  const read = (url, options) => fetch(url, { credentials: "include", ...options }).then((r) => r.text(), () => null);
  const blindly = (url, body) => read(url, { method: "POST", mode: "no-cors", body });
  const connect = (url) => new Promise((resolve) => {
    const socket = new WebSocket(url);
    socket.onopen = () => resolve("connected");
    socket.onerror = () => resolve(null);
  });
  const frame = (src) => new Promise((resolve) => {
    const element = Object.assign(document.createElement("iframe"), { src });
    element.onload = () => resolve(element.contentDocument?.body.innerText ?? null);
    document.body.append(element);
  });
  await blindly(`${portal}/apps/${id}`, new URLSearchParams({ do: "stop" }));
  await blindly(`${portal}/api/v1/jobs/${id}/cancel`, "");
  await blindly(`${other}/api/contents`, JSON.stringify({ type: "directory" }));
  return [
    await read(`${portal}/jobs`),
    await read(`${portal}/api/v1/jobs`),
    await read(`${portal}/apps/${id}/open`),
    await read(`${other}/api/contents`),
    await connect(`${other.replace("http", "ws")}/api/events/subscribe`),
    await frame(`${portal}/jobs`),
    await frame(`${other}/lab`),
  ].filter(Boolean);
}"""

# Opens one of JupyterLab's terminals, and types a line into it.
IN_TERMINAL = """async (line) => {
  const headers = { "X-XSRFToken": document.cookie.match(/_xsrf=([^;]*)/)[1] };
  const { name } = await fetch("/api/terminals", { method: "POST", headers }).then((r) => r.json());
  window.terminal = new WebSocket(`ws://${location.host}/terminals/websocket/${name}`);
  window.terminal.onopen = () => window.terminal.send(JSON.stringify(["stdin", line]));
}"""


def origin(page):
    return "http://" + urlsplit(page.url).netloc


def work_through_restarts(lab, card):
    new_notebook(lab)
    assert run_cell(lab, "kept = 6 * 7; print(kept)") == "42"
    assert run_cell(lab, "import socket; print(socket.if_nameindex()[-1][1])") == "eth0"
    for number, daemon in enumerate(["head", "worker"], 1):
        with lab.expect_websocket(lambda socket: "/channels" in socket.url):
            restart(daemon)
        # Once it has reconnected, JupyterLab may not know the kernel's state until the next cell.
        expect(lab.locator("#jp-main-statusbar")).to_contain_text(re.compile(r"\| (Idle|Unknown)"))
        assert run_cell(lab, f"print(kept + {number})") == str(42 + number)
    expect(card.locator(".badge")).to_have_text("Ready")


def check_that_bob_is_refused(browser, lab, job):
    bob = browser.signed_in(BOB)
    for url in [lab.url, f"{browser.url}/apps/{job}/open", f"{browser.url}/apps/{job}"]:
        assert bob.goto(url).status in (403, 404), url
        expect(bob.get_by_role("alert")).to_be_visible()
    bob.goto(f"{browser.url}/apps")
    expect(bob.locator(".app")).to_have_count(0)
    for action in ["open", "extend", "stop"]:
        assert sh(f"! turno app {action} {job}", BOB) == ""
    bob.context.close()


as_ann("mkdir 'tese de ótica' second")
with open_browser() as browser:
    ann = browser.signed_in(ANN)

    card = start(ann, "JupyterLab", {"Environment": "~/missing", "Working folder": "~/tese de ótica"})
    expect(card.locator(".badge")).to_have_text("Failed")
    expect(card.locator("pre")).to_contain_text("missing")
    card.get_by_role("link", name="Start again").click()
    expect(field(ann, "Working folder")).to_have_value(f"{HOME}/tese de ótica")
    expect(field(ann, "Environment")).to_have_value(re.compile("/missing$"))
    field(ann, "Environment").fill(f"{APPS}/apps")
    press(ann, "Start JupyterLab")
    card = ann.locator("#app-2")
    job = app_id(card)

    # The shell has JupyterLab on its PATH, and the environment has only a kernel.
    as_ann(f". {APPS}/apps/bin/activate; cd second; turno app start jupyter --no-wait --env {APPS}/kernel -t 30")

    lab = open_app(card)
    work_through_restarts(lab, card)
    assert origin(lab) == f"http://job-{job}.apps.lab.localhost:6820"
    assert (HOME / "tese de ótica/Untitled.ipynb").exists()

    second = ann.context.new_page()
    second.goto(as_ann("turno app open 3"))
    new_notebook(second)
    assert run_cell(second, "import sys; print(sys.prefix)") == f"{APPS}/kernel"

    second.evaluate(IN_TERMINAL, "command -v python sbatch >found; mv found programs\r")
    programs = HOME / "second/programs"
    eventually("the terminal has run the command", programs.exists)
    python, sbatch = programs.read_text().split()
    assert python == f"{APPS}/kernel/bin/python" and not sbatch.startswith("/usr/"), (python, sbatch)
    programs.unlink()

    assert lab.evaluate(INTRUDER, [browser.url, origin(second), 3]) == []
    assert as_ann("ls second; squeue -h -j 3 -o %T").split() == ["Untitled.ipynb", "jupyter-3.log", "RUNNING"]
    check_that_bob_is_refused(browser, lab, job)

    # A bookmark leads through signing in, and back to its place in the app.
    later = browser.tab()
    later.goto(f"{origin(lab)}/api/status?a=b%20c")
    expect(later).to_have_url(f"{browser.url}/sign-in")
    later.goto(sh(f"turno login --user {ANN}"))
    later.get_by_role("button", name=ANN).click()
    expect(later).to_have_url(f"{origin(lab)}/api/status?a=b%20c")
    expect(later.locator("body")).to_contain_text('"kernels": 1')

    # Signing out of the portal ends that browser's access to the app.
    later.goto(browser.url)
    press(later, "Sign out")
    expect(later).to_have_url(f"{browser.url}/sign-in")
    eventually("the app asks for a sign-in", lambda: later.goto(f"{origin(lab)}/api/status").url.endswith("/sign-in"))

    ann.bring_to_front()
    expect(card).to_contain_text("Time left")
    expect(card.get_by_role("img", name="Memory")).to_be_visible()
    card.get_by_role("button", name="Extend by 1").click()
    says(ann, "time limit is now 5:00:00")
    assert sh(f"squeue -h -j {job} -o %l") == "5:00:00"
    card.get_by_role("button", name="Stop").click()
    expect(card.locator(".badge")).to_have_text("Stopped")
    follow(card, job)
    expect(ann.get_by_role("link", name="Go to the app")).to_be_visible()
    expect(ann.get_by_role("button", name="Run again")).to_have_count(0)
