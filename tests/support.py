"""Plumbing that several test modules share."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import nbformat
import pytest

from labsupport import ConfirmedPublisher
from labsupport.broker.address import Address
from labsupport.broker.home import scratch_folder
from labsupport.broker.management import Management
from labsupport.broker.node import Node, free_port
from labsupport.learning.lessons import lessons
from labsupport.waiting import poll

ROOT = Path(__file__).parents[1]
PASSWORD = "s3cret-pw"
EXERCISES = ROOT / "notebooks/exercises"


def facts(lesson):
    return json.loads(lesson.read_bytes())["metadata"]["rabbitlab"]


ON_ANY_BROKER = [lesson for lesson in lessons() if not facts(lesson)["nodes"]]


def code_of(notebook):
    return [cell.source for cell in notebook.cells if cell.cell_type == "code"]


def new_node(address=None, plugins="rabbitmq_management", settings=None):
    config = scratch_folder()
    (config / "enabled_plugins").write_text(f"[{plugins}].")
    address = address or Address("127.0.0.1", free_port(), "boss", PASSWORD)
    cookie = f"cookie{address.port}"
    return Node("stock", scratch_folder(), address, cookie, settings or {}, config=config)


@contextlib.contextmanager
def stock_node(**options):
    node = new_node(**options)
    try:
        node.start()
        yield node
    finally:
        node.kill()
        shutil.rmtree(node.folder)


def api_of(address):
    return Management(address.usual_management_url, address.user, address.password)


def environment(**changes):
    """This process's, with None removing a variable."""
    merged = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(*command, cwd=None, timeout=900, **changes):
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment(**changes),
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def rabbitlab(*arguments, **options):
    return run(sys.executable, "-m", "labsupport", *arguments, **options)


def nbval(notebook, folder, **changes):
    """Plain, strict nbval on a copy of a notebook, away from the checkout's settings."""
    folder.mkdir(exist_ok=True)
    if isinstance(notebook, Path):
        notebook = nbformat.read(notebook, as_version=4)
    nbformat.write(notebook, folder / "lesson.ipynb")
    pytest_command = (sys.executable, "-m", "pytest", "-qx", "--nbval", "lesson.ipynb")
    changes["PYTEST_ADDOPTS"] = "-p ipc_kernels --nbval-kernel-startup-timeout=300"
    return run(*pytest_command, cwd=folder, PYTEST_XDIST_WORKER=None, **changes)


# The launcher as `./lab` calls it, with the workspace moved out of the checkout.
SERVE = """
import pathlib, sys
from labsupport.tools import launch
launch.workspace = lambda: pathlib.Path(sys.argv[1])
sys.exit(launch.serve(browser=False, port=int(sys.argv[2])))
"""


@contextlib.contextmanager
def jupyter_lab(folder):
    """The launcher's process, and JupyterLab's URL. Its token is "test"."""
    port = free_port()
    settings = {name: folder / name for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")}
    command = [sys.executable, "-c", SERVE, folder / "workspace", str(port)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    url = f"http://127.0.0.1:{port}"

    def answers():
        try:
            return httpx.get(f"{url}/api/contents", trust_env=False).status_code == 403
        except httpx.TransportError:
            return False

    with subprocess.Popen(
        command, env=environment(JUPYTER_TOKEN="test", **settings), **pipes
    ) as server:
        try:
            poll(answers, 120, lambda: "JupyterLab did not start.")
            yield server, url
        finally:
            server.terminate()
            server.wait()
    assert not answers()


def succeeded(done):
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout


LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def offline():
    """A command prefix: a network of its own, with loopback and nothing else."""
    prefix = ["unshare", "--map-root-user", "--net", sys.executable, "-c", LOOPBACK_UP]
    if not shutil.which("unshare") or run(*prefix, "true").returncode:
        pytest.skip("needs Linux network namespaces")
    return prefix


def declare(lab, queue, **arguments):
    arguments = {f"x-{name.replace('_', '-')}": value for name, value in arguments.items()}
    with lab.connect() as connection:
        connection.channel().queue_declare(queue, durable=True, arguments=arguments)


def fill(lab, queue, count):
    with ConfirmedPublisher(lab.url) as publisher:
        for number in range(count):
            publisher.publish("", queue, str(number))


def outcomes(report):
    return report.confirmed, report.returned, report.nacked, report.unknown


def stored_ids(lab, queue):
    return [message.properties.message_id for message in lab.take(queue)]


def logged(caplog, level="WARNING"):
    """What messaging/ logged at this level, tracebacks included."""
    records = (each for each in caplog.records if each.name == "labsupport.messaging")
    return [caplog.handler.format(each) for each in records if each.levelname == level]


def interrupted(call, nth):
    """Raise KeyboardInterrupt at the nth place where Python would look for a signal.

    False if the call ended before that.
    """
    places = itertools.count(1)

    def profile(_frame, event, _argument):
        if event in ("call", "c_return") and next(places) == nth:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False
