"""Every page, wide and light and then narrow, dark and in Portuguese: it fits, passes axe, and shows users' text as text.

With PORTAL_SCREENSHOTS set to a folder, each is saved there.
"""

import os
import re

from axe_playwright_python.sync_playwright import Axe
from harness import ANN, BOB, NARROW, WIDE, eventually, expect, open_browser, press, says, sh

MARKUP = '"><img src=x onerror=alert(1)>'
OWN = "/ /jobs /jobs?all=true /jobs/1 /jobs/2 /jobs/4 /submit /usage /rules /account /access /device /tickets /tickets/new"
OWN += " /tickets/new?job=1 /tickets/new?rule=student-limits&measure=job_gpus /tickets/1 /submit?from=1 /nowhere"
OWN += " /announcements /classes /classes/ml-2030"
STAFF = f"/inbox /tickets/1 /people /people/{ANN} /people/lucas /nodes /cases /mail /audit /audit/summary /reports"
STAFF += f" /reports?days=365 /reports?user={ANN} /cases/1 /canned /accounts /import /policy"
STAFF += " /announcements /classes /classes/ml-2030"
PUBLIC = "/sign-in /docs"
COMMAND = re.compile(r"\b(scontrol|scancel|sacct|sinfo|turno [a-z]+ [a-z-]+ --)")
# These quote what turno has written for a shell, or explain the API.
WITH_COMMANDS = ["/docs", "/tickets/1", "/tickets/new?job=1"]


def fill_the_cluster():
    os.environ["MARKUP"] = MARKUP
    os.environ["TRAIN"] = (
        'for n in $(seq 40); do echo epoch $n loss 0.$((9000 / n)); seq 300000 | sort >/dev/null; done; eval "$GATE"'
    )
    sh("sbatch -W -J preprocess -t 10 --wrap 'seq 3; srun true; cat missing.csv' || true", ANN)
    sh('sbatch -J train-resnet --gpus=1 --mem=1G -t 12:00:00 --wrap "$TRAIN"', ANN)
    sh('sbatch -J protein-fold --gpus=1 --mem=2G -c 2 -t 4:00:00 --wrap "$GATE"', BOB)
    sh('sbatch -J sweep -a 1-40 -c 4 -t 30 --wrap true; sbatch -H -J "$MARKUP" --wrap true', ANN)
    sh('turno ticket open "$MARKUP" -m "$MARKUP" --job 1 --yes; turno token create --name "$MARKUP"', ANN)
    sh(
        "turno ticket reply 1 -m 'The file missing.csv is not in the folder.'; turno ticket reply 1 --internal -m 'Second time'"
    )
    sh("! sbatch --wrap 'xmrig -o stratum+tcp://pool.invalid:1'", BOB)
    sh(f'turno user request lucas --full-name "$MARKUP" --purpose "$MARKUP" --sponsor {BOB}', BOB)
    sh(
        f'turno user warn {ANN} --reason "$MARKUP"; turno exception grant {ANN} student-limits --for 9d --max job_gpus=2 --reason x'
    )
    sh('printf "From: a@b.example\\nSubject: $MARKUP\\nAuto-Submitted: auto-replied\\n\\nAway\\n" | turno desk ingest')
    sh('turno publication add "$MARKUP" --link "$MARKUP"', ANN)
    sh('turno desk canned hello --set "$MARKUP"; turno account add optics')
    sh(f"scontrol create reservation ReservationName=exam StartTime=now+9days Duration=120 Nodes=ALL Users={BOB}")
    sh('turno announce "$MARKUP" -m "$MARKUP"')
    sh(f'turno user set {BOB} --role sponsor; turno class add ml-2030 --title "$MARKUP" --sponsor {BOB} --ends 2090-07-31')
    sh(f'printf "user\\n{ANN}\\n" >class.csv; turno class import ml-2030 class.csv')


def start_apps():
    """Starts an app that is ready, one that waits and one that fails. Returns the paths of their pages."""
    failed = sh('turno app start jupyter --no-wait -t 30 --env "$MARKUP"', ANN)
    sh(f"! turno wait {failed}; turno app start echo -t 30; turno app start jupyter --no-wait -c 4 -t 30", ANN)
    return f" /apps /apps?from={failed} /apps/{failed} /jobs/{failed}"


def look(page, url, path, name):
    page.goto(url + path)
    expect(page.locator("[data-late]")).to_have_count(0)
    if folder := os.environ.get("PORTAL_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}{re.sub('[^a-z0-9]+', '-', path)}.png", full_page=True)
    page.evaluate("[...document.querySelectorAll('details')].slice(0, 12).forEach(fold => fold.open = true)")
    faults = [f"{one['id']} at {one['nodes'][0]['target']}" for one in Axe().run(page).response["violations"]]
    faults += ["it is too wide"] * page.evaluate("document.documentElement.scrollWidth > innerWidth")
    faults += ["markup got in"] * page.locator("img[src=x]").count()
    faults += ["it names a command"] * (path not in WITH_COMMANDS and bool(COMMAND.search(page.inner_text("main"))))
    faults += ["it is refused"] * (path != "/nowhere" and page.locator("[role=alert]").count())
    return [f"{name} {path}: {fault}" for fault in faults]


fill_the_cluster()
OWN += start_apps()
with open_browser() as browser:
    ann = browser.signed_in(ANN)
    ann.goto(f"{browser.url}/jobs/2")
    expect(ann.locator(".plot")).to_have_count(4)
    faults = []
    for size, options in [("wide", {"viewport": WIDE}), ("narrow", {"viewport": NARROW, "color_scheme": "dark", "locale": "pt-BR"})]:
        for who, page, paths in [
            ("user", browser.signed_in(ANN, **options), OWN),
            ("staff", browser.signed_in("root", **options), STAFF),
            ("public", browser.tab(**options), PUBLIC),
        ]:
            faults += [fault for path in paths.split() for fault in look(page, browser.url, path, f"{size}-{who}")]
            page.context.close()
    assert not faults, "\n".join(faults)

    paper = browser.signed_in("root", viewport=NARROW, java_script_enabled=False)
    paper.goto(f"{browser.url}/reports")
    paper.emulate_media(media="print")
    expect(paper.locator(".plot svg").first).to_be_visible()
    expect(paper.locator("th", has_text="Out of service")).to_be_visible()
    expect(paper.locator("form:visible, nav:visible")).to_have_count(0)

    ann.goto(f"{browser.url}/jobs")
    says(ann, MARKUP)
    for key in ["Tab", "Enter", "Tab", "Enter"]:
        ann.keyboard.press(key)
    expect(ann).to_have_title(re.compile("^Submit a job"))
    press(ann, "Dark")
    expect(ann.locator("body")).to_have_css("background-color", "rgb(17, 23, 26)")
    for language, words in [
        ("Português", "Enviar um job"),
        ("Español", "Enviar un trabajo"),
        ("Français", "Soumettre un job"),
    ]:
        press(ann, language)
        expect(ann.locator("h1")).to_have_text(words)
    ann.goto(f"{browser.url}/jobs/1")
    says(ann, "code de sortie 1")
    ann.goto(f"{browser.url}/jobs/4")
    says(ann, "Il faut à chaque tâche 4 CPU")

    # The browser's own language, and no script.
    plain = browser.signed_in(BOB, locale="pt-BR", java_script_enabled=False)
    plain.goto(f"{browser.url}/submit")
    plain.locator("[name=script]").fill("#!/bin/sh\ntrue")
    plain.locator("[name=chdir]").fill(os.getcwd())
    plain.locator("[name=time]").fill("soon")
    press(plain, "Enviar")
    expect(plain.get_by_role("alert")).to_contain_text("--time")
    plain.locator("[name=time]").fill("1m")
    press(plain, "Enviar")
    says(plain, "O job foi enviado")
    eventually("it is in the queue", lambda: sh(f"sacct -nX -u {BOB} --name job.sh"))
