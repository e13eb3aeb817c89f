"""Keeps schemathesis signed in, from waiting for ever, and going past the first checks. It runs in a test cluster."""

import os
import random
import subprocess
from typing import Any

import schemathesis
from hypothesis import strategies

MOMENTS = ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2099-01-01T00:00:00Z", "9999-12-30T22:00:00Z"]
# A body with many made-up fields is refused for the first. So some get only two, on top of one that is valid.
VALID = {
    "/api/v1/jobs": {"command": "true"},
    "/api/v1/nodes": {"nodes": ["n1"], "state": "drain", "reason": "x"},
    "/api/v1/reservations": {"name": "main", "start": MOMENTS[2], "nodes": ["n1"], "users": ["nobody"]},
    "/api/v1/tickets": {"text": "x"},
    "/api/v1/users": {"name": "nobody"},
    "/api/v1/users/{name}/exceptions": {"rule": "no-games", "reason": "x", "until": MOMENTS[2]},
}
chance = random.Random(1)
schemathesis.openapi.format("date-time", strategies.sampled_from(MOMENTS))
schemathesis.serializer.alias(["application/wasm", "application/x-tar", "message/rfc822"], "application/octet-stream")


def turno(*words: str) -> str:
    return subprocess.run(["turno", *words], check=False, capture_output=True, text=True).stdout.strip()


token = os.environ.get("FUZZ_TOKEN") or turno("token", "create")


@schemathesis.hook
def before_call(context: Any, case: Any, kwargs: dict[str, Any]) -> None:
    case.headers["Authorization"] = f"Bearer {token}"
    if isinstance(case.body, dict) and chance.random() < 0.6:
        some = chance.sample(sorted(case.body), min(2, len(case.body)))
        if case.path in VALID or case.method == "PATCH":
            case.body = VALID.get(case.path, {}) | {field: case.body[field] for field in some}
    if case.media_type == "message/rfc822" and isinstance(case.body, str):
        headers = "".join(f"{name}: {case.body}\n" for name in ["Subject", "Message-ID", "In-Reply-To"])
        case.body = f"From: a@example.org\n{headers}\n{case.body}"
    if case.method == "PUT" and "FUZZ_UPLOAD" in os.environ:
        case.path_parameters["id"] = os.environ["FUZZ_UPLOAD"]
    # With no worker, only a cancel ends a job.
    if case.path.endswith("/wait") or "follow" in case.query:
        turno("cancel", "--state=PENDING")


@schemathesis.hook
def after_call(context: Any, case: Any, response: Any) -> None:
    """It may have revoked its own token, or shut out its own user."""
    global token
    if response.status_code == 401 or (response.status_code == 403 and b"the access of" in response.content):
        turno("user", "reinstate", "@me", "--reason", "to go on")
        turno("user", "set", "--expires", "")
        token = turno("token", "create")
