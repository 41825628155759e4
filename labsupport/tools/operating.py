"""An operator's tools for the embedded broker: its log, and rabbitmqctl."""

import os
import sys

from labsupport.broker import embedded
from labsupport.broker.discovery import outside_kind
from labsupport.errors import LabError


def show_log(lines: int, *, follow: bool) -> None:
    _require_embedded("docker compose logs rabbitmq")
    log = embedded.log_file()
    print(f"From {log}:", file=sys.stderr, flush=True)
    os.execvp("tail", ["tail", "-n", str(lines), *["-F"] * follow, str(log)])


def run_rabbitmqctl(arguments: list[str]) -> int:
    _require_embedded("docker compose exec rabbitmq rabbitmqctl ...")
    if node := embedded.running_node():
        return node.control(arguments)
    raise LabError("The embedded broker is not running. Run `./lab broker start`.")


def _require_embedded(compose_command: str) -> None:
    """Or the answer would be about another broker than the one that the lessons use."""
    match outside_kind():
        case "compose":
            raise LabError(
                f"The lessons use the compose broker. For that, run `{compose_command}`."
            )
        case "external":
            raise LabError(
                "The lessons use the broker at RABBITLAB_URL, whose log and rabbitmqctl are on its "
                "own machine. Unset RABBITLAB_URL to look at the embedded broker."
            )
