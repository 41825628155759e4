"""Start a program from examples/ on the lab's broker."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from labsupport import messaging
from labsupport.broker.discovery import Broker
from labsupport.errors import LabError
from labsupport.learning.lessons import CHECKOUT
from labsupport.sandbox.vhost import lasting_vhost


def find_example(name: str) -> Path:
    if not CHECKOUT:
        raise LabError("The examples come with a checkout of the project. Run ./lab in one.")
    examples = {path.stem: path for path in sorted((CHECKOUT / "examples").glob("*.py"))}
    if example := examples.get(Path(name.strip()).stem.lower()):
        return example
    raise LabError(f"There is no example {name!r}. The examples are: {', '.join(examples)}.")


def run_example(example: Path, broker: Broker) -> NoReturn:
    """It takes this process's place, so that a signal reaches it. All examples share a vhost."""
    os.environ["AMQP_URL"] = lasting_vhost(broker, "examples").url
    # An example imports `messaging` as a service would, from a copy of that folder.
    os.environ["PYTHONPATH"] = str(Path(messaging.__file__).parents[1])
    os.execv(sys.executable, [sys.executable, str(example)])
