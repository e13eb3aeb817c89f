"""Call batchspawner's SlurmSpawner as JupyterHub does.

    batchspawner_hub.py start [SBATCH-OPTION]... | poll | stop    call the spawner
    batchspawner_hub.py ask | shut-down                           send a request to its server

The spawner's state is saved in a file between calls, as a hub saves it in its database. The job script, the
commands and the patterns for their output are batchspawner's own.
"""

import asyncio
import getpass
import json
import os
import sys
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

from batchspawner import SlurmSpawner
from jupyterhub.objects import Hub
from tornado import httpserver, netutil, web

SAVED = Path("spawner.json")
SERVER = Path("batchspawner_server.py").resolve()


class PortHandler(web.RequestHandler):
    """The hub's route to which a starting job reports its port."""

    def initialize(self, spawner):
        self.spawner = spawner

    def post(self):
        if self.request.headers["Authorization"] != f"token {self.spawner.api_token}":
            raise web.HTTPError(403)
        self.spawner.port = json.loads(self.request.body)["port"]


def new_spawner(sbatch_options):
    name = getpass.getuser()
    return SlurmSpawner(
        user=SimpleNamespace(name=name, url=f"/user/{name}/"),
        db=SimpleNamespace(commit=lambda: None),
        api_token="the-token",
        exec_prefix="",  # The default is sudo, and this hub already runs as the user.
        env_keep=["PATH", "SLURM_CONF", "TURNO_HEAD"],
        batchspawner_singleuser_cmd=f"{sys.executable} -m batchspawner.singleuser",
        cmd=[str(SERVER)],
        req_homedir=os.getcwd(),
        req_runtime="00:10:00",
        req_memory="500M",
        req_nprocs="2",
        req_options=" ".join(sbatch_options),
    )


async def start(spawner):
    SERVER.chmod(0o755)
    sockets = netutil.bind_sockets(0, "127.0.0.1")
    routes = web.Application([("/hub/api/batchspawner", PortHandler, {"spawner": spawner})])
    httpserver.HTTPServer(routes).add_sockets(sockets)
    spawner.hub = Hub(ip="127.0.0.1", port=sockets[0].getsockname()[1], base_url="/hub/")
    host, port = await asyncio.wait_for(spawner.start(), 60)
    SAVED.write_text(json.dumps({"port": port, "state": spawner.get_state()}))
    print("start: on", host)


async def poll(spawner):
    if await spawner.poll() is not None:
        print("poll: gone")
    elif spawner.state_isunknown():
        print("poll: unknown, so the server is kept")
    else:
        print("poll:", spawner.job_status)


async def request(port, method):
    """Return the server's answer. It listens a moment after it has reported its port."""
    while True:
        connection = HTTPConnection("127.0.0.1", port)
        try:
            connection.request(method, "/")
            return connection.getresponse().read().decode()
        except ConnectionRefusedError:
            await asyncio.sleep(0.1)


async def main(action, *sbatch_options):
    spawner = new_spawner(sbatch_options)
    if action == "start":
        await start(spawner)
        return
    saved = json.loads(SAVED.read_text())
    spawner.load_state(saved["state"])
    # Only `start` tells the job where the hub is, but each call works out the job's environment.
    spawner.hub = Hub(ip="127.0.0.1")
    if action == "poll":
        await poll(spawner)
    elif action == "stop":
        await spawner.stop()
    else:
        method = {"ask": "GET", "shut-down": "DELETE"}[action]
        print(f"{action}:", await asyncio.wait_for(request(saved["port"], method), 30))


asyncio.run(main(*sys.argv[1:]))
