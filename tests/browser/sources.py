"""A student who may run only WASI compiles and runs C and C++ with nothing but a browser.

With PORTAL_SCREENSHOTS set to a folder, the forms and the page of the failed build are saved there.
"""

import os
import re

from axe_playwright_python.sync_playwright import Axe
from harness import ANN, NARROW, expect, field, follow, menu, open_browser, press, retype, says, sh

RANKS = r"""#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size)
  if (rank == 0) printf("</textarea><b>%s: %d ranks of %s\n", argv[1], size, getenv("SLURM_CPUS_PER_TASK"));
  MPI_Finalize();
}
"""
MAIN = r"""#include <fstream>
#include <iostream>
#include "twice.h"
int main() {
  int number;
  std::ifstream("dados 1.txt") >> number;
  std::cout << "ação " << twice(number) << "\n";
}
"""


def check_page(page, name):
    if folder := os.environ.get("PORTAL_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/sources-{name}.png", full_page=True)
    assert not Axe().run(page).response["violations"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def expect_output(page, text):
    """Waits until the job has completed, and its output ends with the text. The compiler's warnings may come first."""
    expect(page.locator("h1")).to_contain_text("Completed")
    expect(page.locator(".output")).to_have_text(re.compile(rf"(^|\n){re.escape(text)}$"))


def file(name, content):
    return {"name": name, "mimeType": "text/plain", "buffer": content}


def typed_code_is_corrected_after_a_compile_error(page):
    menu(page, "Submit a job")
    field(page, "Or C or C++ code").fill(RANKS)
    field(page, "Arguments").fill("'$(id) x'")
    retype(field(page, "MPI ranks"), "2")
    retype(field(page, "CPUs per task"), "2")
    field(page, "More options").fill("--export=UCX_TLS=sm")
    check_page(page, "form")
    press(page, "Submit")
    says(page, "The build failed")
    expect(page.locator(".output")).to_contain_text("main.c:9:39: error: expected ';'")
    check_page(page, "failed")

    follow(page, "Edit and resubmit")
    expect(field(page, "main.c")).to_have_value(RANKS)
    expect(field(page, "MPI ranks")).to_have_value("2")
    check_page(page, "edit")
    field(page, "main.c").fill(RANKS.replace("&size)", "&size);"))
    field(page, "More options").fill("--export=UCX_TLS=sm")
    press(page, "Submit")
    expect_output(page, "</textarea><b>$(id) x: 2 ranks of 2\n")


def typed_cpp_is_recognised(page):
    menu(page, "Submit a job")
    field(page, "Or C or C++ code").fill('#include <iostream>\nint main() { std::cout << "C++"; }')
    field(page, "Script").fill("#!/bin/bash\necho hello")
    press(page, "Submit")
    says(page, "more than one thing to run")
    field(page, "Script").fill("")
    press(page, "Submit")
    expect_output(page, "C++")

    menu(page, "Submit a job")
    field(page, "Script").fill('#!/bin/bash\n#include <stdio.h>\nint main() { printf("in the wrong field"); }')
    press(page, "Submit")
    expect_output(page, "in the wrong field")


def a_forgotten_header_is_added_to_uploaded_files(page):
    menu(page, "Submit a job")
    notepad = file("lição 1.cc", MAIN.replace("\n", "\r\n").encode("utf-16"))
    latin1 = file("twice.c", "/* ação */ int twice(int new) { return 2 * new; }\n".encode("latin-1"))
    field(page, "Or files to run").set_input_files([latin1, notepad, file("dados 1.txt", b"21")])
    press(page, "Submit")
    expect(page.locator(".output")).to_contain_text("'twice.h' file not found")

    follow(page, "Edit and resubmit")
    expect(field(page, "lição 1.cc")).to_have_value(MAIN)
    expect(field(page, "twice.c")).to_have_value("/* ação */ int twice(int new) { return 2 * new; }\n")
    check_page(page, "edit-files")
    field(page, "More source files").set_input_files(file("twice.h", b'extern "C" int twice(int);'))
    press(page, "Submit")
    expect_output(page, "ação 42\n")

    # An emptied file is left out, and a new input file replaces the old one.
    follow(page, "Edit and resubmit")
    field(page, "twice.c").fill("")
    field(page, "More source files").set_input_files(file("twice.h", b"int twice(int n) { return n + n; }"))
    field(page, "Input files").set_input_files(file("dados 1.txt", b"5"))
    press(page, "Submit")
    expect_output(page, "ação 10\n")


def a_script_is_kept_when_its_source_is_replaced(page):
    menu(page, "Submit a job")
    script = file("run.sh", b"#!/bin/bash -e\ngcc m.c -o m\n./m\n./m\n")
    field(page, "Or files to run").set_input_files([script, file("m.c", b"int main() {")])
    press(page, "Submit")
    expect(page.locator(".output")).to_contain_text("error: expected '}'")

    follow(page, "Edit and resubmit")
    corrected = file("m.c", b'#include <stdio.h>\nint main() { puts("ran"); }')
    field(page, "Or files to run").set_input_files(corrected)
    press(page, "Submit")
    expect_output(page, "ran\nran\n")


sh(f"turno user set {ANN} --profile course")
with open_browser() as browser:
    laptop = browser.signed_in(ANN)
    typed_code_is_corrected_after_a_compile_error(laptop)
    typed_cpp_is_recognised(laptop)
    a_script_is_kept_when_its_source_is_replaced(laptop)
    a_forgotten_header_is_added_to_uploaded_files(browser.signed_in(ANN, viewport=NARROW))
