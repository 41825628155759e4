"""Check each thing that can be wrong with a set-up, and give the fix."""

import contextlib
import importlib.metadata
import os
import subprocess
import sys
from collections.abc import Callable

from labsupport.broker import handshake, install
from labsupport.broker.discovery import Broker, borrowed_broker
from labsupport.broker.home import home
from labsupport.errors import LabError
from labsupport.lab import open_lab
from labsupport.messaging import ConfirmedPublisher
from labsupport.sandbox import sandbox_for
from labsupport.sandbox.seat import SeatVhost

PACKAGES = "pandas, matplotlib.figure, ipykernel, ipywidgets, jupyterlab"


def examine() -> bool:
    """Prints a line for each check. Returns whether all passed."""
    healthy = all([_step("Python packages", _packages), _step("Lab's own RabbitMQ", _install)])
    with contextlib.ExitStack() as stack:
        brokers: list[Broker] = []

        def reach() -> str:
            if not healthy and install.is_damaged() and not os.environ.get("RABBITLAB_URL"):
                raise LabError("Not tried, since the install is damaged.")
            broker = stack.enter_context(borrowed_broker())
            brokers.append(broker)
            return f"RabbitMQ {broker.version} ({broker.kind}) at {broker.address.masked_url}"

        return (
            _step("Broker and management API", reach)
            and _step("Resource alarms", lambda: _alarms(brokers[0]))
            and _step("Rights and a first message", lambda: _first_message(brokers[0]))
            and healthy
        )


def _step(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok    {name}: {check()}", flush=True)
    except LabError as error:
        print(f"FAIL  {name}: {error}", flush=True)
        return False
    return True


def _packages() -> str:
    done = subprocess.run(
        [sys.executable, "-P", "-c", f"import {PACKAGES}"], capture_output=True, text=True
    )
    if done.returncode:
        raise LabError(
            f"Damaged install: {done.stderr.strip().rpartition(chr(10))[2]}. "
            "Delete the .venv folder and run ./lab again, or reinstall with pip."
        )
    return f"Python {sys.version.split()[0]}, pika {importlib.metadata.version('pika')}"


def _install() -> str:
    if install.is_damaged():
        raise LabError(
            f"Damaged install: {install.damaged_files()[0]} in {install.prefix()} is missing or "
            "changed. Run `./lab broker install`, which keeps the broker's data."
        )
    return f"intact, in {home()}" if install.prefix().exists() else "installs when first needed"


def _alarms(broker: Broker) -> str:
    if alarms := broker.api.alarms():
        raise LabError(
            f"Resource alarm: the broker is short of {' and '.join(alarms)}, and blocks every "
            "publisher. Empty large queues, or free some on the broker's machine."
        )
    return "none"


def _first_message(broker: Broker) -> str:
    with contextlib.ExitStack() as stack:
        address = broker.address
        # A seat is not reset: a lesson may be open in it, and its queues are the learner's work.
        if not isinstance(sandbox_for(broker, "doctor"), SeatVhost):
            address = stack.enter_context(open_lab("doctor")).address
        channel = stack.enter_context(handshake.brief_channel(address))
        queue = channel.queue_declare("", exclusive=True).method.queue
        publisher = stack.enter_context(ConfirmedPublisher(address.url))
        publisher.publish("", queue, b"hello")
        for failure in publisher.flush(timeout=5).failures:
            raise LabError(f"A test message was {failure.outcome}: {failure.reason}.")
    return "confirmed"
