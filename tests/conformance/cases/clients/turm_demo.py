"""Press keys in turm on a pseudo-terminal, and print what its panes show. The arguments are two job ids."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyte

ROWS, COLUMNS = 24, 200
PATIENCE_SECONDS = 30
BACKSPACE, ENTER = "\x7f", "\r"


class Turm:
    """A running turm, and the screen that it has drawn."""

    def __init__(self, *arguments):
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self.stream = pyte.ByteStream(self.screen)
        self.terminal, device = pty.openpty()
        termios.tcsetwinsize(device, (ROWS, COLUMNS))
        self.process = subprocess.Popen(["turm", *arguments], stdin=device, stdout=device)
        os.close(device)

    def press(self, keys):
        os.write(self.terminal, keys.encode())

    def wait_for(self, text):
        """Read until the screen shows this text and turm has stopped drawing."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if select.select([self.terminal], [], [], 0.1)[0]:
                self.stream.feed(os.read(self.terminal, 65536))
            elif any(text in line for line in self.screen.display):
                return
        sys.exit("\n".join([*self.screen.display[:16], f"turm never showed {text!r}"]))

    def column(self, index):
        """Return the lines inside the left (0) or the right (1) panes, without padding."""
        rows = [re.findall("│(.*?)│", line) for line in self.screen.display]
        cells = [row[-index] for row in rows if len(row) > index]
        return [" ".join(cell.split()) for cell in cells if cell.strip()]


def show(title, lines):
    """Print lines of the screen, with fixed words in place of what differs between runs."""
    print(f"{title}:")
    for line in lines:
        line = line.replace(os.getcwd(), "DIR")
        line = re.sub(rf"(?<=train-){train}\b|(?<=^R ){train}\b", "TRAIN", line)
        line = re.sub(rf"(?<=sweep-){sweep}\b|(?<=^PD ){sweep}(?=_)", "SWEEP", line)
        line = re.sub(rf"{os.environ['USER']} \d+:\d\d", "USER TIME", line)
        print(f"  {line}")


train, sweep = sys.argv[1:]
turm = Turm("--me", "--sort=i", "--slurm-refresh=1", "--file-refresh=1")
turm.wait_for("Jobs (3)")
turm.wait_for("epoch 1")
show("jobs", turm.column(0))
show("the running job", turm.column(1))

Path("go").touch()
turm.wait_for("epoch 2")
turm.press("o")
turm.wait_for("a warning")
show("its errors", turm.column(1)[-2:])
turm.press("o")

turm.press("t")
turm.wait_for(f"Set time limit for job {train}: 10:00")
turm.press(BACKSPACE * len("10:00") + "8:00" + ENTER)

turm.press("j")
turm.wait_for("JobHeldUser")
show("a waiting task", turm.column(1)[:6])
turm.press("c")
turm.wait_for(f"Cancel job {sweep}_1?")
turm.press(ENTER)
turm.wait_for("Jobs (2)")
show("jobs after the cancellation", turm.column(0))

turm.press("q")
print("exit", turm.process.wait(PATIENCE_SECONDS))
