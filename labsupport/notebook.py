"""All that the lab knows of IPython."""

import html
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

from labsupport import faults
from labsupport.broker.discovery import LEFT_RUNNING, Broker
from labsupport.errors import LabError

WHERE = {
    "embedded": "the embedded broker",
    "compose": "the compose broker",
    "external": "the broker at RABBITLAB_URL",
    "private": "a private broker that ends with this kernel",
}


class CellWatch:
    """Calls these two around each cell, and fails it with a LabError from `after_cell`."""

    def __init__(self, before_cell: Callable[[], None], after_cell: Callable[[], None]) -> None:
        self._before_cell, self._after_cell = before_cell, after_cell

    def start(self) -> None:
        """Safe to repeat. Does nothing outside IPython."""
        if shell := _shell():
            shell.events.register("pre_run_cell", self._begin)
            shell.events.register("post_run_cell", self._end)

    def _begin(self, _info: object) -> None:
        self._before_cell()

    def _end(self, result: Any) -> None:
        error = result.error_in_exec if result else None
        try:
            self._after_cell()
            if error and faults.is_refusal(error):
                raise faults.closed_by(error)  # Under pika's long traceback, the cause and the fix.
        except LabError as fault:
            _shell().showtraceback()
            if result and result.success:
                result.error_in_exec = fault  # Stops Run All, as an error in the cell itself would.


class WhileReading:
    """Does one job between two cells. Never beside one, whose imports it could get tangled in."""

    def __init__(self, job: Callable[[], None]) -> None:
        self._thread = threading.Thread(target=job, daemon=True)

    def start(self) -> None:
        if not self._thread.ident:
            self._thread.start()

    def finish(self) -> None:
        if self._thread.ident:
            self._thread.join()


def lab_card(heading: str, broker: Broker, vhost: str) -> str:
    """HTML, which nbval does not compare, and so the place for what differs between brokers."""
    lines = [f"RabbitMQ {broker.version}, on {WHERE[broker.kind]}. Your vhost is {vhost}."]
    if broker.started_here:
        lines.append(LEFT_RUNNING)
    details = re.sub("`(.*?)`", r"<code>\1</code>", "<br>".join(map(html.escape, lines)))
    return f"<b>{html.escape(heading)}</b><br>{details}"


def python_source(text: str) -> Any:
    from IPython.display import Code

    return Code(text, language="python")


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
