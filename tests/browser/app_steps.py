"""The steps that the stories about apps share. tests/integration/api/browser_apps.rs has started their cluster."""

import os
import re
from pathlib import Path

from harness import ANN, PATIENCE_S, eventually, expect, field, menu, press, sh, unfold

# The directory with the environments `apps`, `kernel` and `code-server`.
APPS = os.environ["APPS"]
HOME = Path("/home", ANN)


def as_ann(script):
    """Runs a script as Ann would in a shell of her own."""
    return sh(f"export HOME={HOME}; cd; {script}", ANN)


def restart(daemon):
    """Has the test kill the head or the worker, and start it again."""
    request = Path("restart")
    request.write_text(f"{daemon}\n")
    eventually(f"the {daemon} has restarted", lambda: not request.exists())


def start(page, title, fields, sandbox=False):
    """Starts an app from the portal, and returns its card."""
    menu(page, "Apps")
    unfold(page, "Your own size, the sandbox")
    for label, text in fields.items():
        field(page, label).fill(text)
    if sandbox:
        field(page, "Sandbox").select_option("true")
    press(page, f"Start {title}")
    expect(page.get_by_role("status")).to_contain_text("The app is submitted")
    return page.locator("#" + page.locator(".app").first.get_attribute("id"))


def app_id(card):
    return card.get_attribute("id").removeprefix("app-")


def open_app(card):
    """Waits until the app is ready, presses Open, and returns the new tab."""
    expect(card.locator(".badge")).to_have_text(re.compile("Ready|Failed|Stopped"))
    expect(card.locator(".badge")).to_have_text("Ready", timeout=1)
    with card.page.context.expect_page() as opened:
        card.get_by_role("link", name="Open").click()
    opened.value.set_default_timeout(PATIENCE_S * 1000)
    return opened.value


def new_notebook(lab):
    lab.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    # JupyterLab drops a cell that is run before its kernel has connected.
    expect(lab.locator("#jp-main-statusbar")).to_contain_text("(ipykernel) | Idle")


def run_cell(lab, code):
    """Runs code in the notebook's last cell, and returns that cell's output."""
    cells = lab.locator(".jp-Notebook .jp-CodeCell")
    cell = cells.nth(cells.count() - 1)
    cell.locator(".cm-content").fill(code)
    cell.locator(".cm-content").press("Shift+Enter")
    output = cell.locator(".jp-OutputArea-output").first
    expect(output).to_be_visible()
    return output.inner_text().strip()
