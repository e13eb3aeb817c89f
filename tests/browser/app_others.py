"""TensorBoard shows a scalar, and JupyterLab works in the sandbox. Ann starts both on a phone, without JavaScript."""

from app_steps import APPS, HOME, app_id, as_ann, new_notebook, run_cell, start
from harness import ANN, NARROW, eventually, expect, open_browser

WRITE_SCALARS = """
from tensorboard.summary import Writer
writer = Writer("runs/first")
for step in range(10):
    writer.add_scalar("validation_loss", 1 / (step + 1), step)
writer.close()
"""
TRY_TO_LEAVE = "import os, socket; print(os.path.exists(os.path.expanduser('~/private')), socket.if_nameindex())"


def visit(browser, card):
    """Loads the card until it offers Open, and follows that link in a browser that runs scripts."""
    link = card.get_by_role("link", name="Open")

    def is_ready():
        card.page.reload()
        assert card.locator(".badge").inner_text() != "Failed"
        return link.count()

    eventually("the app is ready", is_ready)
    page = browser.engine.new_context(storage_state=card.page.context.storage_state()).new_page()
    browser.contexts.append(page.context)
    page.goto(browser.url + link.get_attribute("href"))
    return page


as_ann(f"mkdir project; touch private; cd project; {APPS}/apps/bin/python -c '{WRITE_SCALARS}'")
with open_browser() as browser:
    phone = browser.signed_in(ANN, viewport=NARROW, java_script_enabled=False)
    fields = {"Environment": f"{APPS}/apps", "Working folder": "project"}
    board_card = start(phone, "TensorBoard", fields)
    lab_card = start(phone, "JupyterLab", fields, sandbox=True)

    board = visit(browser, board_card)
    expect(board.locator("scalar-card")).to_contain_text("validation_loss")
    # This is the last value.
    expect(board.locator("scalar-card")).to_contain_text("0.1")
    board.close()

    lab = visit(browser, lab_card)
    expect(lab_card).to_contain_text("Contained")
    new_notebook(lab)
    assert run_cell(lab, TRY_TO_LEAVE) == "False [(1, 'lo')]"
    assert run_cell(lab, "print(open('result.txt', 'w').write('kept'))") == "4"
    eventually("the file is on the disk", lambda: (HOME / "project/result.txt").read_text() == "kept")

    board_card.get_by_role("button", name="Stop").click()
    phone.get_by_role("button", name="Yes, do it").click()
    expect(phone.get_by_role("status")).to_contain_text("The app is stopped")
    eventually("only JupyterLab runs", lambda: as_ann("squeue -h -o %i") == app_id(lab_card))
