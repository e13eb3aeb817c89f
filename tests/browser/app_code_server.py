"""VS Code runs a command in its terminal and saves an edit, in the sandbox and outside it."""

from app_steps import APPS, HOME, app_id, as_ann, open_app, start
from harness import ANN, eventually, expect, open_browser


def text_of(path):
    return path.read_text() if path.exists() else ""


with open_browser() as browser:
    ann = browser.signed_in(ANN)
    for name, sandbox in [("plain", False), ("contained", True)]:
        as_ann(f"mkdir {name}; touch {name}/notes.txt")
        # VS Code would ask about trust at a moment that varies.
        fields = {"Environment": f"{APPS}/code-server", "Working folder": name, "Arguments": "--disable-workspace-trust"}
        card = start(ann, "VS Code", fields, sandbox)
        code = open_app(card)

        code.get_by_role("treeitem", name="notes.txt").dblclick()
        code.locator(".monaco-editor[data-uri$='notes.txt']").click()
        code.keyboard.type("42")
        code.keyboard.press("Control+s")
        eventually("the edit is on the disk", lambda name=name: text_of(HOME / name / "notes.txt") == "42")

        code.keyboard.press("Control+Backquote")
        # The shell has shown its prompt.
        expect(code.locator(".terminal-command-decoration").first).to_be_visible()
        code.locator(".terminal.xterm").click()
        code.keyboard.type("echo $SLURM_JOB_ID $(command -v node) >job.txt\n")
        written = eventually("the command has run", lambda name=name: text_of(HOME / name / "job.txt"))
        assert written.split() == [app_id(card), f"{APPS}/code-server/bin/node"]
        code.close()
