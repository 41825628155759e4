"""A fresh clone to a first message: ./lab against pip and a broker set up by hand, caches empty."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from labsupport.broker.node import free_port
from labsupport.waiting import poll

ROOT = Path(__file__).parents[1]
FIRST_MESSAGE = """
import labsupport
with labsupport.open_lab("first") as lab, lab.connect() as connection:
    channel = connection.channel()
    channel.queue_declare("orders", durable=True)
    channel.basic_publish("", "orders", "hello")
    assert channel.basic_get("orders")[2] == b"hello"
"""


def run(*command: str) -> None:
    subprocess.run(command, check=True, capture_output=True)


def with_lab() -> float:
    """Until JupyterLab serves lesson 00, and a new process has had its message back."""
    port = free_port()
    lesson = f"http://127.0.0.1:{port}/api/contents/00-start-here.ipynb?token=benchmark"

    def serves() -> bool:
        try:
            return httpx.get(lesson, trust_env=False).is_success
        except httpx.TransportError:
            time.sleep(0.1)
            return False

    command = ["./lab", "--no-browser", f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as lab:
        try:
            poll(serves, 600, lambda: "JupyterLab did not start.")
            run(".venv/bin/python", "-c", FIRST_MESSAGE)
            return time.perf_counter()
        finally:
            lab.terminate()


def by_hand() -> float:
    """One step after another, and without JupyterLab."""
    run(sys.executable, "-m", "venv", ".venv")
    run(".venv/bin/pip", "install", "--no-cache-dir", "-r", "requirements.txt")
    run(".venv/bin/rabbitlab", "broker", "start")
    run(".venv/bin/python", "-c", FIRST_MESSAGE)
    return time.perf_counter()


def main() -> None:
    for way in (with_lab, by_hand) * 2:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(RABBITLAB_HOME=f"{folder}/home", UV_CACHE_DIR=f"{folder}/uv")
            os.environ.update(JUPYTER_TOKEN="benchmark", PIP_NO_CACHE_DIR="1")
            run("git", "clone", str(ROOT), f"{folder}/clone")
            os.chdir(f"{folder}/clone")
            start = time.perf_counter()
            print(f"{way.__name__}: {way() - start:.1f} s", flush=True)
            run(".venv/bin/rabbitlab", "broker", "stop")
            os.chdir(ROOT)


if __name__ == "__main__":
    main()
