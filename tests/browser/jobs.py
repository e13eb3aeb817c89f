"""A student's jobs on a phone: arrays, running again, next steps as buttons, and the form's paths."""

import json
import re
from pathlib import Path

from harness import ANN, BOB, NARROW, eventually, expect, field, follow, job_id, menu, open_browser, press, says, sh

HERE = Path.cwd()
GATE = f"until [ -e {HERE}/go ]; do sleep 0.05; done"


def submit(page, script, **fields):
    menu(page, "Submit a job")
    field(page, "Script").fill(f"#!/bin/bash\n{script}\n")
    for name, value in fields.items():
        page.locator(f"[name={name.replace('_', '-')}]").fill(value)
    press(page, "Submit")


def submitted(page):
    says(page, "The job is submitted.")
    return job_id(page)


def directory_of(job):
    return Path(json.loads(sh(f"sacct -X -j {job} --json"))[0]["details"]["chdir"])


def jobs_named(name):
    return sh(f"sacct -a -nX -o JobID --name {name}").split()


def an_array_shows_all_its_tasks(page):
    script = f"echo task $SLURM_ARRAY_TASK_ID; [ $SLURM_ARRAY_TASK_ID = 4 ] || [ -e {HERE}/mended ]"
    submit(page, script, job_name="sweep", options="--array=1-4")
    array = submitted(page)
    expect(page.locator("h1")).to_contain_text("Ended with failures")
    expect(page.locator("#counts .tile")).to_have_text(["Tasks 4", "Completed 1", "Failed 3"])
    expect(page.locator("main")).not_to_contain_text("Nothing went wrong")

    page.goto(f"{browser.url}/jobs/{array}_4")
    expect(page.locator(".output")).to_have_text("task 4\n")
    follow(page, "All tasks of this array")
    Path("mended").touch()
    press(page, "Run the failed tasks again")
    again = submitted(page)
    expect(page.locator("#counts .tile")).to_have_text(["Tasks 3", "Completed 3"])
    assert directory_of(again) == directory_of(array)

    for address, words in [(f"{array}_9", f"no job {array}_9"), ("abc", '"abc" is not a job id')]:
        page.goto(f"{browser.url}/jobs/{address}")
        says(page, words)


def waiting_tasks_are_counted_and_cancelled(page):
    submit(page, GATE, job_name="many", options="--array=1-500%2")
    array = submitted(page)
    expect(page.locator("#counts .tile")).to_have_text(["Tasks 500", "Waiting 498", "Running 2"])
    menu(page, "Overview")
    expect(page.get_by_role("heading", name="Waiting 498")).to_be_visible()

    page.goto(f"{browser.url}/jobs/{array}_7")
    press(page, "Cancel the job")
    says(page, "The job is cancelled.")
    follow(page, "All tasks of this array")
    press(page, "Apply this change")
    expect(page.locator("#counts .tile")).to_have_text(["Tasks 500", "Cancelled 1", "Waiting 495", "Running 4"])
    press(page, "Cancel all tasks")
    expect(page.locator("#counts .tile")).to_have_text(["Tasks 500", "Cancelled 500"])
    press(page, "Submit it again")
    says(page, "The job is submitted.")
    expect(page.locator("#counts .tile").first).to_have_text("Tasks 500")
    press(page, "Cancel all tasks")
    says(page, "Every task that had not ended is cancelled.")


def cancelling_an_ended_job_says_so(plain):
    submit(plain, GATE, job_name="short")
    job = submitted(plain)
    Path("go").touch()
    eventually("it has completed", lambda: sh(f"sacct -nX -j {job} -o State") == "COMPLETED")
    Path("go").unlink()
    press(plain, "Cancel the job")
    press(plain, "Yes, do it")
    says(plain, "had ended already, so nothing was cancelled")
    expect(plain.locator("h1")).to_contain_text("Completed")


def running_again_makes_one_job_in_a_new_folder(page):
    menu(page, "Submit a job")
    field(page, "Script").fill("#!/bin/bash\nls; cat in.txt; echo $SLURM_JOB_ID >result.txt\n")
    field(page, "Name").fill("once")
    one = {"name": "in.txt", "mimeType": "text/plain", "buffer": b"input\n"}
    field(page, "Input files").set_input_files([one, one | {"buffer": b"other\n"}])
    press(page, "Submit")
    says(page, "Two input files are named in.txt")
    field(page, "Input files").set_input_files(one)
    press(page, "Submit")
    first = submitted(page)

    button = page.get_by_role("button", name="Run again")
    expect(button).to_be_visible()
    button.tap()
    page.wait_for_url(lambda url: not url.endswith(f"/{first}"))
    second = submitted(page)
    expect(page.locator(".output")).to_have_text(f"in.txt\nslurm-{second}.out\ninput\n")
    assert page.locator("main #live").count() == 0
    page.go_back()
    press(page, "Run again")
    says(page, "again already, and this is that job")
    assert jobs_named("once") == [first, second]
    assert (directory_of(first) / "result.txt").read_text() == f"{first}\n"

    menu(page, "Usage and limits")
    expect(page.locator("#uploads")).to_contain_text(f"{first} once")
    says(page, "include the whole time limit of each job that is running")


def a_second_tap_does_nothing_on_the_next_page(page):
    page.goto(f"{browser.url}/jobs")
    link = page.get_by_role("link", name="Submit a job", exact=True)
    box = link.bounding_box()
    # The first tap is dated ahead, so that the second one is in time however slow this machine is.
    first_tap = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "page": "the one before"}
    page.evaluate("tap => sessionStorage.setItem('tap', JSON.stringify({...tap, at: Date.now() + 1e6}))", first_tap)
    page.evaluate("addEventListener('click', event => window.lastClick = event, true)")
    link.tap()
    assert page.evaluate("lastClick.defaultPrevented")
    link.tap()
    expect(page.locator("h1")).to_have_text("Submit a job")


def each_next_step_is_a_button(page):
    submit(page, "true", options="--begin=now+1day")
    submitted(page)
    expect(page.locator("#why")).to_contain_text("not to start before")
    expect(page.locator("#why")).not_to_contain_text("scontrol")
    press(page, "Apply this change")
    expect(page.locator("h1")).to_contain_text("Completed")

    script = "#SBATCH --time=5\nprintf '[%s]' \"$@\" $SLURM_MEM_PER_NODE; x=$(head -c 30M /dev/zero | tr '\\0' x); sleep 3"
    submit(page, script, mem="20M", arguments="\"it's\" 'a b'")
    submitted(page)
    expect(page.locator("h1")).to_contain_text("Out of memory")
    expect(page.locator("#why")).not_to_contain_text("--mem")
    follow(page, "Resubmit with this change")
    expect(field(page, "Memory")).to_have_value(re.compile(r"^[4-9]\dM$"))
    field(page, "Memory").fill("500M")
    field(page, "Script").fill(field(page, "Script").input_value().replace("--time=5", "--time=7"))
    press(page, "Submit")
    job = submitted(page)
    expect(page.locator(".output")).to_have_text("[it's][a b][500]")
    assert sh(f"sacct -nX -j {job} -o Timelimit") == "00:07:00"

    submit(page, "true", gpus="2")
    follow(page.get_by_role("alert"), "Ask for more")
    expect(field(page, "Limit")).to_have_value("job_gpus")
    says(page, "GPUs per job: 1")
    page.go_back()
    expect(field(page, "GPUs")).to_have_value("2")
    press(page, "Discard it")
    expect(field(page, "GPUs")).to_have_value("")


def the_form_reads_paths_as_sbatch_and_a_shell_do(page):
    submit(page, "true", job_name="Fit, Second try", chdir="~/project", options="--hold")
    assert directory_of(submitted(page)) == Path(sh(f"echo ~{ANN}/project"))

    project = HERE / "project"
    sh(f"install -d -o {ANN} {project}")
    submit(page, f"#SBATCH --chdir={project} --output=fit.log\npwd", job_name="Fit, Second try")
    first = submitted(page)
    expect(page.locator(".output")).to_have_text(f"{project}\n")
    (project / "fit.log").write_text("the first run")
    press(page, "Run again")
    page.wait_for_url(lambda url: not url.endswith(f"/{first}"))
    expect(page.locator(".output")).to_have_text(f"{project}\n")
    assert (project / "fit.log").read_text() == "the first run"

    menu(page, "Jobs")
    field(page, "Name").fill("t, sec")
    press(page, "Show")
    expect(page.locator("tbody tr")).to_have_count(3)

    submit(page, "true", mem="1G", options="--mem=2G")
    expect(page.get_by_role("alert")).to_contain_text("--mem is set both")
    page.reload()
    press(page, "Discard it")


def a_gpu_without_a_cpu_is_not_free(page):
    job = sh(f"sbatch --parsable -w n1 -c 64 --wrap '{GATE}'", BOB)
    menu(page, "Overview")
    expect(page.locator("#gpus li").first).to_contain_text("No CPU free")
    sh(f"scancel {job}")


def a_class_member_uses_its_reservation(page):
    sh(f"scontrol create reservation ReservationName=class StartTime=now Duration=600 Nodes=ALL Users={ANN}")
    submit(page, "true")
    expect(page.locator("h1")).to_contain_text("Completed")


with open_browser() as browser:
    phone = browser.signed_in(ANN, viewport=NARROW, has_touch=True)
    an_array_shows_all_its_tasks(phone)
    waiting_tasks_are_counted_and_cancelled(phone)
    cancelling_an_ended_job_says_so(browser.signed_in(ANN, java_script_enabled=False))
    running_again_makes_one_job_in_a_new_folder(phone)
    a_second_tap_does_nothing_on_the_next_page(phone)
    each_next_step_is_a_button(phone)
    the_form_reads_paths_as_sbatch_and_a_shell_do(phone)
    a_gpu_without_a_cpu_is_not_free(phone)
    a_class_member_uses_its_reservation(phone)
