"""The faulty link's process. Apart from the kernel's, it keeps time while a client is busy."""

import asyncio
import contextlib
import itertools
import os
import pickle
import selectors
import signal
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Literal

import pika

from labsupport.link.frames import Burst, Caller, decode, frame_ends
from labsupport.workers.process import signal_group

CHUNK = 256 * 1024
MAX_BYTES_IN_FLIGHT = 64 * 1024 * 1024


@dataclass
class Trap:
    """Springs once, at the `nth` matching frame."""

    action: Literal["cut", "stall", "freeze"]
    name: str
    sender: str | None
    delivery_tag: int | None = None
    nth: int = 1

    def is_due(self, sender: str, method: Any) -> bool:
        if self.name != method.NAME or self.sender not in (None, sender):
            return False
        if self.delivery_tag is not None:
            tag = getattr(method, "delivery_tag", 0)
            covers = getattr(method, "multiple", False) and tag > self.delivery_tag
            if tag != self.delivery_tag and not covers:
                return False
        self.nth -= 1
        return self.nth == 0


@dataclass(eq=False)
class Line:
    """One client's connection through the link."""

    number: int
    writers: list[asyncio.StreamWriter]
    caller: Caller

    @property
    def is_cut(self) -> bool:
        return self.caller.ended is not None

    def sever(self, by: str) -> None:
        """Both ends read what had already crossed, and then find the connection ended."""
        if not self.is_cut:
            self.caller.ended, self.caller.ended_by = time.time(), by
        for writer in self.writers:
            with contextlib.suppress(OSError, RuntimeError):
                writer.write_eof() if writer.can_write_eof() else writer.close()

    def stop_at_each_write(self, group: int) -> None:
        """Have Linux stop this process group before the client's write returns. 0 ends that.

        Elsewhere the group is stopped once the link has read the frame, which is a little later.
        """
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError, ValueError):
                socket = self.writers[0].get_extra_info("socket")
                fcntl.fcntl(socket, fcntl.F_SETOWN, -group)
                fcntl.fcntl(socket, fcntl.F_SETSIG, signal.SIGSTOP)
                fcntl.fcntl(socket, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)


@dataclass
class Proxy:
    broker: pika.URLParameters
    rtt_ms: float
    bytes_to_record: int
    finds_callers: bool
    callers: dict[int, Caller] = field(default_factory=dict)
    cuts: int = 0
    armed: list[Trap] = field(default_factory=list)
    group_to_freeze: int = 0
    bursts: list[list[Any]] = field(default_factory=list)
    recorded_bytes: int = 0
    changes: int = 0
    lines: set[Line] = field(default_factory=set)
    flowing: asyncio.Event = field(default_factory=asyncio.Event)
    numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    async def carry_out(self, command: str, *arguments: Any) -> Any:
        match command:
            case "cut":
                self.cuts += 1
                for line in self.lines:
                    line.sever("link")
            case "delay":
                (self.rtt_ms,) = arguments
            case "arm":
                self.armed.append(Trap(*arguments))
            case "freeze_at":
                self.armed.append(Trap("freeze", arguments[0], "client"))
                self._watch_writes(arguments[1])
            case "disarm":
                armed, self.armed = self.armed, []
                self._signal(stop=False)
                self._watch_writes(0)
                return bool(armed)
            case "is_armed":
                return bool(self.armed)
            case "stall":
                self.flowing.clear()
            case "resume":
                self.flowing.set()
            case "is_stalled":
                return not self.flowing.is_set()
            case "bursts":
                return [Burst(*burst[:5]) for burst in self.bursts]
            case "callers":
                return self.callers
            case "changes":
                return self.changes
            case "is_recording":
                return self.recorded_bytes < self.bytes_to_record
            case "cuts":
                return self.cuts
        return None

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tls = self.broker.ssl_options
        with contextlib.closing(writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(
                self.broker.host, self.broker.port, ssl=tls.context if tls else None, limit=CHUNK
            )
            port = writer.get_extra_info("peername")[1]
            caller = Caller(_process_at(port) if self.finds_callers else 0)
            line = Line(next(self.numbers), [writer, far_writer], caller)
            self.callers[line.number] = caller
            self.lines.add(line)
            with contextlib.closing(far_writer):
                await asyncio.gather(
                    self._carry(line, "client", reader, far_writer),
                    self._carry(line, "broker", far_reader, writer),
                )
            self.lines.remove(line)

    async def _carry(
        self,
        line: Line,
        sender: str,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        """One direction. Reading runs ahead of writing, so the delay does not limit the rate."""
        in_flight: asyncio.Queue[tuple[float, list[Any] | None]] = asyncio.Queue()
        bytes_in_flight = 0

        async def deliver() -> None:
            nonlocal bytes_in_flight
            while True:
                due, burst = await in_flight.get()
                if due > time.monotonic():
                    await asyncio.sleep(due - time.monotonic())
                await self.flowing.wait()
                if burst is None:
                    return line.sever("link" if doomed else sender)
                bytes_in_flight -= len(burst[4])
                if not line.is_cut:
                    burst[3] = time.time()
                    self.changes += burst[5]
                    writer.write(burst[4])
                    with contextlib.suppress(OSError):
                        await writer.drain()

        def send(due: float, data: bytes, *, crosses: bool = True) -> None:
            nonlocal bytes_in_flight
            is_recorded = self.recorded_bytes < self.bytes_to_record
            burst = [line.number, sender, time.time(), None, data, is_recorded]
            if is_recorded:
                self.changes += 1
                self.recorded_bytes += len(data)
                self.bursts.append(burst)
            bytes_in_flight += len(data) if crosses else 0
            in_flight.put_nowait((due, burst if crosses else None))

        partial, doomed = b"", False
        delivering = asyncio.create_task(deliver())
        with contextlib.suppress(OSError):
            # Reading goes on after a cut: unread data would make the system reset the connection.
            while chunk := await reader.read(CHUNK):
                due = self._due()
                if doomed or line.is_cut:
                    continue
                data = partial + chunk
                whole = max(frame_ends(data), default=0)
                data, partial = data[:whole], data[whole:]
                cut_point = self._spring_traps(sender, data)
                self._signal(stop=False)  # If a freeze still waits, this was another frame.
                if cut_point is None:
                    send(due, data)
                else:
                    doomed = True
                    send(due, data[:cut_point])
                    send(due, data[cut_point:], crosses=False)
                while bytes_in_flight > MAX_BYTES_IN_FLIGHT and not delivering.done():
                    await asyncio.sleep(0.001)
        in_flight.put_nowait((self._due(), None))
        await delivering

    def _due(self) -> float:
        """When what enters now is to come out: half a round trip later."""
        return time.monotonic() + self.rtt_ms / 2000

    def _spring_traps(self, sender: str, data: bytes) -> int | None:
        """Returns where in the data to cut, if anywhere."""
        for start, frame in decode(data) if self.armed else ():
            method = getattr(frame, "method", None)
            due = [trap for trap in self.armed if method and trap.is_due(sender, method)]
            self.armed = [trap for trap in self.armed if trap not in due]
            actions = {trap.action for trap in due}
            if "stall" in actions:
                self.flowing.clear()
            if "freeze" in actions:
                self._signal(stop=True)
                self._watch_writes(0)
            if "cut" in actions:
                self.cuts += 1
                return start
        return None

    def _watch_writes(self, group: int) -> None:
        self.group_to_freeze = group
        for line in self.lines:
            line.stop_at_each_write(group)

    def _signal(self, *, stop: bool) -> None:
        if self.group_to_freeze:
            signal_group(self.group_to_freeze, signal.SIGSTOP if stop else signal.SIGCONT)


def _process_at(port: int) -> int:
    """Which of the processes that the link's owner started has this port, or else 0."""
    import psutil

    for process in psutil.Process(os.getppid()).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            sockets = process.net_connections("tcp4") if process.pid != os.getpid() else []
            if any(each.laddr[1:] == (port,) for each in sockets):
                return process.pid
    return 0


def main() -> None:
    """Commands arrive pickled on standard input, and each gets a pickled answer."""

    def answer(value: object) -> None:
        sys.stdout.buffer.write(pickle.dumps(value))
        sys.stdout.buffer.flush()

    url, *settings = pickle.load(sys.stdin.buffer)
    proxy = Proxy(pika.URLParameters(url), *settings)
    proxy.flowing.set()
    # select() sleeps to the microsecond, where epoll rounds up to a whole millisecond.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    server = loop.run_until_complete(
        asyncio.start_server(proxy.accept, "127.0.0.1", 0, limit=CHUNK)
    )
    threading.Thread(target=loop.run_forever, daemon=True).start()
    answer(server.sockets[0].getsockname()[1])
    with contextlib.suppress(EOFError):
        while True:
            command = proxy.carry_out(*pickle.load(sys.stdin.buffer))
            answer(asyncio.run_coroutine_threadsafe(command, loop).result())
    os._exit(0)


if __name__ == "__main__":
    main()
