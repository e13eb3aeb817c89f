"""A headless browser in front of the cluster that tests/integration/api/browser.rs has started.

PORTAL_BROWSER chooses the browser: `chromium` (the default) or `firefox`. Both are Debian's.
"""

import email
import email.policy
import json
import os
import re
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from unittest.mock import patch

from playwright.sync_api import Locator, expect, sync_playwright
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

PATIENCE_S = int(os.environ.get("PORTAL_PATIENCE_S", "90"))
WIDE, NARROW = {"width": 1280, "height": 860}, {"width": 375, "height": 740}
ANN, BOB = "turno-ann", "turno-bob"
BROWSER = os.environ.get("PORTAL_BROWSER", "chromium")

# These keep Firefox on loopback. With DNS disabled, `localhost` still resolves.
FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
}


def sh(script, user=None):
    ran = subprocess.run(["bash", "-euc", script], user=user, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, f"{script}: {ran.stderr}"
    return ran.stdout.strip()


def eventually(what, find):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return found


def mail_to(address, words):
    """Waits for a mail with these words, and gives its text."""

    def find():
        for file in Path("../state/mail/new").glob("*"):
            mail = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
            text = mail.get_body(["plain"]).get_content()
            if address in mail["To"] and words in text:
                return text
        return None

    return eventually(f"{address} has a mail with {words!r}", find)


class Chromium:
    """Makes contexts in one Chromium process."""

    def __init__(self, playwright):
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE *.localhost, EXCLUDE 127.0.0.1"
        self.process = playwright.chromium.launch(
            executable_path="/usr/bin/chromium", args=[loopback_only, "--no-proxy-server"]
        )

    def new_context(self, **options):
        return self.process.new_context(**options)


class BidiRelay:
    """Passes WebDriver BiDi messages between Playwright and Firefox, and changes two commands.

    Playwright sets the color scheme of every new context with a command that Firefox 153 lacks, so the relay answers
    that itself. Playwright's taps do nothing over BiDi, so the relay can turn a click into a touch.
    """

    def __init__(self):
        self.is_tapping = False

    def forward(self, playwright):
        """Serves one connection. Its path is /PORT/session, with Firefox's own port."""
        url = f"ws://127.0.0.1:{playwright.request.path.removeprefix('/')}"
        with connect(url, proxy=None, max_size=None, ping_interval=None) as firefox, suppress(ConnectionClosed):
            Thread(target=self.forward_replies, args=(firefox, playwright), daemon=True).start()
            for message in playwright:
                command = json.loads(message)
                method, params = command["method"], command["params"]
                if method == "emulation.setMediaFeaturesOverride" and "userContexts" in params:
                    playwright.send(json.dumps({"type": "success", "id": command["id"], "result": {}}))
                    continue
                if method == "input.performActions" and self.is_tapping:
                    for source in params["actions"]:
                        if source["type"] == "pointer":
                            source.update(id="finger", parameters={"pointerType": "touch"})
                firefox.send(json.dumps(command))

    def forward_replies(self, firefox, playwright):
        with suppress(ConnectionClosed):
            for message in firefox:
                playwright.send(message)
        playwright.close()

    def tap(self, locator, **options):
        self.is_tapping = True
        try:
            locator.click(**options)
        finally:
            self.is_tapping = False


class Firefox:
    """Makes contexts in stock Firefox.

    BiDi cannot set a context's color scheme or touch screen, so each combination has a process with its preferences.
    """

    def __init__(self, playwright, home, relay_port):
        self.playwright = playwright
        self.home = home
        self.processes = {}
        # Playwright connects to the address that Firefox prints, so this script puts the relay's address there.
        self.launcher = Path(home, "firefox")
        redirect = f"s|listening on ws://127.0.0.1:|&{relay_port}/|"
        self.launcher.write_text(f"#!/bin/sh\n/usr/bin/firefox-esr \"$@\" 2>&1 | sed -u '{redirect}'\n")
        self.launcher.chmod(0o755)

    def new_context(self, color_scheme="light", java_script_enabled=True, has_touch=False, **options):
        key = (color_scheme, has_touch)
        if key not in self.processes:
            self.processes[key] = self.launch(*key)
        context = self.processes[key].new_context(**options)
        if not java_script_enabled:
            # `javascript.enabled` would stop Playwright's locators too. The portal's policy allows no inline script.
            context.route(re.compile(r"\.js(\?|$)"), lambda route: route.abort())
        return context

    def launch(self, color_scheme, has_touch):
        coarse, fine, hover = 1, 2, 4
        pointer = coarse if has_touch else fine | hover
        preferences = FIREFOX_PREFERENCES | {
            # Playwright waits in vain for a page from the back-forward cache to load. It disables Chromium's too.
            "browser.sessionhistory.max_total_viewers": 0,
            "layout.css.prefers-color-scheme.content-override": {"dark": 0, "light": 1}[color_scheme],
            "dom.w3c_touch_events.enabled": int(has_touch),
            "ui.primaryPointerCapabilities": pointer,
            "ui.allPointerCapabilities": pointer,
        }
        # Without this variable, a release of Firefox ignores `services.settings.server`.
        env = os.environ | {"HOME": self.home, "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
        return self.playwright.firefox.launch(
            channel="moz-firefox", executable_path=self.launcher, firefox_user_prefs=preferences, env=env
        )


@contextmanager
def start_chromium():
    with sync_playwright() as playwright:
        yield Chromium(playwright)


@contextmanager
def start_firefox():
    relay = BidiRelay()
    with (
        TemporaryDirectory() as home,
        serve(relay.forward, "127.0.0.1", 0, max_size=None, ping_interval=None, compression=None) as server,
        patch.object(Locator, "tap", lambda locator, **options: relay.tap(locator, **options)),
    ):
        Thread(target=server.serve_forever, daemon=True).start()
        with sync_playwright() as playwright:
            yield Firefox(playwright, home, server.socket.getsockname()[1])


class Browser:
    """Opens tabs on the portal, and collects the errors in them."""

    def __init__(self, engine):
        self.engine = engine
        self.url = os.environ["PORTAL_URL"]
        # The portal lists this browser's sessions under this name.
        self.name = {"chromium": "Chrome", "firefox": "Firefox"}[BROWSER]
        self.contexts = []
        self.complaints = []

    def tab(self, viewport=WIDE, **options):
        """A browser of its own, in which any error of a script or of the content policy fails the test."""
        context = self.engine.new_context(viewport=viewport, ignore_https_errors=True, **options)
        self.contexts.append(context)
        page = context.new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        # Firefox reports a violation of the content policy as a page error, and Chromium on the console.
        page.on("pageerror", lambda error: self.complaints.append(f"{page.url}: {error}"))
        page.on("console", lambda line: "Content Security" in line.text and self.complaints.append(line.text))
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else self.complaints.append(box.message))
        return page

    def signed_in(self, user, **options):
        page = self.tab(**options)
        sign_in(page, user)
        return page


@contextmanager
def open_browser():
    """Starts the browser that PORTAL_BROWSER names. If the story fails, this prints the text of every open page."""
    starters = {"chromium": start_chromium, "firefox": start_firefox}
    assert BROWSER in starters, f"PORTAL_BROWSER is {BROWSER!r}; set it to chromium or firefox"
    expect.set_options(timeout=PATIENCE_S * 1000)
    with starters[BROWSER]() as engine:
        browser = Browser(engine)
        try:
            yield browser
        except BaseException:
            for page in (page for context in browser.contexts for page in context.pages):
                print(f"--- {page.url}\n{page.locator('body').inner_text()[:3000]}")
            raise
        assert not browser.complaints, browser.complaints


def sign_in(page, user):
    page.goto(sh(f"turno login --user {user}"))
    page.get_by_role("button", name=user).click()
    expect(page.locator("body.inside")).to_be_visible()
    page.wait_for_load_state()


def job_id(page):
    return page.url.rsplit("/", 1)[1]


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def follow(scope, name):
    scope.get_by_role("link", name=name, exact=True).first.click()


def menu(page, name):
    if page.get_by_role("button", name="Menu").is_visible():
        press(page, "Menu")
    follow(page.get_by_role("navigation", name="Menu"), name)
    page.wait_for_load_state()


def field(scope, label):
    """The visible one whose label begins so. Its hint follows."""
    return scope.get_by_label(re.compile(f"^{re.escape(label)}")).and_(
        scope.locator(":is(input, select, textarea):visible")
    )


def retype(number_field, text):
    """Replaces a number. In Firefox, Playwright's `fill` appends to it."""
    number_field.press("Control+a")
    number_field.press_sequentially(text)


def unfold(page, summary):
    fold = page.locator("details", has=page.locator("summary", has_text=summary))
    fold.locator("summary").click()
    return fold


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)


def download(page, name):
    with page.expect_download() as started:
        follow(page, name)
    return Path(started.value.path()).read_bytes()
