"""The faulty link: a proxy between a client and the broker that delays, cuts and records."""

import numbers
import pickle
import subprocess
import threading
from dataclasses import replace
from typing import IO, Any, Self, cast

from pika import spec

from labsupport.broker.address import Address
from labsupport.errors import LabError
from labsupport.link.frames import Caller, Frame, assemble
from labsupport.workers.process import spawn

MAX_RTT_MS = 1000
MAX_BYTES_RECORDED = 256 * 1024 * 1024
CLOSED = "This link is closed, as every link is by lab.reset(). Call lab.link() after the reset."
METHOD_NAMES = {method.NAME for method in spec.methods.values()}


def require_rtt(rtt_ms: Any) -> None:
    if not (isinstance(rtt_ms, numbers.Real) and 0 <= float(rtt_ms) <= MAX_RTT_MS):
        raise LabError(f"rtt_ms must be from 0 to {MAX_RTT_MS} milliseconds, not {rtt_ms!r}.")


def _require_methods(*names: str) -> None:
    for name in set(names) - METHOD_NAMES:
        raise LabError(f"{name!r} is not an AMQP method. Write it as in 'Basic.Ack'.")


class Link:
    """Connect to `link.url`, or with `lab.connect(via=link)`. After a cut it takes new clients."""

    def __init__(
        self,
        broker: Address,
        rtt_ms: float = 0,
        record: bool = True,
        first_bytes: int = 0,
        finds_callers: bool = False,
    ) -> None:
        """With `first_bytes`, it records that much, and `frames` gives that part."""
        require_rtt(rtt_ms)
        self._records_all = not first_bytes
        self._is_retired = False
        self._decoded: tuple[int, list[Frame]] = 0, []
        self._lock = threading.Lock()
        self._process = spawn("labsupport.link.proxy", output=subprocess.PIPE)
        bytes_to_record = (first_bytes or MAX_BYTES_RECORDED) if record else 0
        port = self._ask(broker.url, rtt_ms, bytes_to_record, finds_callers)
        # The link speaks TLS to the broker if it must, and plain AMQP on loopback to the client.
        query = "" if broker.tls else broker.query
        self._address = replace(broker, host="127.0.0.1", port=port, tls=False, query=query)

    @property
    def address(self) -> Address:
        if self._is_retired:
            raise LabError(CLOSED)
        return self._address

    @property
    def url(self) -> str:
        return self.address.url

    @property
    def cuts(self) -> int:
        """How many times the link has been cut."""
        return int(self._ask("cuts"))

    @property
    def is_stalled(self) -> bool:
        return self._process.poll() is None and bool(self._ask("is_stalled"))

    @property
    def is_armed(self) -> bool:
        """Whether a `cut_at`, a `stall_at` or a `freeze_at` still waits for its frame."""
        return bool(self._ask("is_armed"))

    def delay(self, rtt_ms: float) -> None:
        """Add this to each round trip from now on, in place of what it added."""
        require_rtt(rtt_ms)
        self._ask("delay", rtt_ms)

    def cut(self) -> None:
        """Drop every connection now, with whatever was still on its way."""
        self._ask("cut")

    def cut_at(
        self, name: str, *, sender: str | None = None, delivery_tag: int | None = None, nth: int = 1
    ) -> None:
        """Drop a connection, once, in place of the `nth` matching frame from now on.

        An ack with `multiple` matches every delivery tag that it covers.
        """
        _require_methods(name)
        if sender not in (None, "client", "broker") or nth < 1:
            raise LabError("sender must be 'client' or 'broker', and nth must be 1 or more.")
        self._ask("arm", "cut", name, sender, delivery_tag, nth)

    def stall_at(self, name: str) -> None:
        """`stall`, just before the client's next such frame."""
        _require_methods(name)
        self._ask("arm", "stall", name, "client")

    def freeze_at(self, name: str, group: int) -> None:
        """SIGSTOP a connected client's process group as it sends such a frame, which crosses."""
        _require_methods(name)
        self._ask("freeze_at", name, group)

    def disarm(self) -> bool:
        """Call those off. Returns whether there was one."""
        return bool(self._ask("disarm"))

    def stall(self) -> None:
        """Hold all traffic until `resume`. Neither end is told."""
        self._ask("stall")

    def resume(self) -> None:
        self._ask("resume")

    def frames(self, *names: str) -> list[Frame]:
        """What has entered the link, in order: everything, or only the methods named."""
        _require_methods(*names)
        if self._records_all and not self._ask("is_recording"):
            raise LabError("This link has no recording: record=False, or over 256 MiB crossed it.")
        if (changes := self._ask("changes")) != self._decoded[0]:  # Callers poll this.
            self._decoded = changes, assemble(self._ask("bursts"))
        return [frame for frame in self._decoded[1] if not names or frame.name in names]

    def callers(self) -> dict[int, Caller]:
        """By the `line` that their frames have."""
        return dict(self._ask("callers"))

    def close(self) -> None:
        self._process.kill()
        if not cast(IO[bytes], self._process.stdout).closed:
            self._process.communicate()

    def retire(self) -> None:
        """Close it, and refuse its address: a client would only be told that nothing listens."""
        self._is_retired = True
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return "<Link>"

    def _ask(self, *command: object) -> Any:
        pipe = cast(IO[bytes], self._process.stdin)
        with self._lock:
            try:
                pipe.write(pickle.dumps(command))
                pipe.flush()
                return pickle.load(cast(IO[bytes], self._process.stdout))
            except (OSError, EOFError, ValueError):
                raise LabError(CLOSED) from None
            except KeyboardInterrupt:
                self.close()  # Its next answer would be to the wrong question.
                raise
