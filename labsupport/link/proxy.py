"""The faulty link's process. Apart from the kernel's, it keeps time while a client is busy."""

import asyncio
import contextlib
import itertools
import os
import pickle
import selectors
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import pika

from labsupport.link.frames import Burst, decode, frame_ends

CHUNK = 256 * 1024
MAX_BYTES_IN_FLIGHT = 64 * 1024 * 1024
MAX_BYTES_RECORDED = 256 * 1024 * 1024


@dataclass
class Cut:
    """Cuts a connection in place of the `nth` matching frame."""

    name: str
    sender: str | None
    delivery_tag: int | None
    nth: int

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
    is_cut: bool = False

    def sever(self) -> None:
        """Both ends read what had already crossed, and then find the connection ended."""
        self.is_cut = True
        for writer in self.writers:
            with contextlib.suppress(OSError, RuntimeError):
                writer.write_eof() if writer.can_write_eof() else writer.close()


@dataclass
class Proxy:
    broker: pika.URLParameters
    delay: float
    recording: bool
    cuts: int = 0
    armed: list[Cut] = field(default_factory=list)
    bursts: list[list[Any]] = field(default_factory=list)
    recorded_bytes: int = 0
    lines: set[Line] = field(default_factory=set)
    flowing: asyncio.Event = field(default_factory=asyncio.Event)
    numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    async def carry_out(self, command: str, *arguments: Any) -> Any:
        match command:
            case "cut":
                self.cuts += 1
                for line in self.lines:
                    line.sever()
            case "cut_at":
                self.armed.append(Cut(*arguments))
            case "stall":
                self.flowing.clear()
            case "resume":
                self.flowing.set()
            case "bursts" if self.recorded_bytes <= MAX_BYTES_RECORDED:
                return [Burst(*burst) for burst in self.bursts]
            case "cuts":
                return self.cuts
        return None

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tls = self.broker.ssl_options
        with contextlib.closing(writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(
                self.broker.host, self.broker.port, ssl=tls.context if tls else None, limit=CHUNK
            )
            line = Line(next(self.numbers), [writer, far_writer])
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
                    return line.sever()
                bytes_in_flight -= len(burst[4])
                if not line.is_cut:
                    burst[3] = time.time()
                    writer.write(burst[4])
                    with contextlib.suppress(OSError):
                        await writer.drain()

        def send(due: float, data: bytes, *, crosses: bool = True) -> None:
            nonlocal bytes_in_flight
            burst = [line.number, sender, time.time(), None, data]
            if self.recording and self.recorded_bytes <= MAX_BYTES_RECORDED:
                self.recorded_bytes += len(data)
                self.bursts.append(burst)
            bytes_in_flight += len(data) if crosses else 0
            in_flight.put_nowait((due, burst if crosses else None))

        delivering = asyncio.create_task(deliver())
        partial, doomed = b"", False
        with contextlib.suppress(OSError):
            # Reading goes on after a cut: unread data would make the system reset the connection.
            while chunk := await reader.read(CHUNK):
                due = time.monotonic() + self.delay
                if doomed or line.is_cut:
                    continue
                data = partial + chunk
                whole = max(frame_ends(data), default=0)
                data, partial = data[:whole], data[whole:]
                if (start := self._cut_point(sender, data)) is None:
                    send(due, data)
                else:
                    doomed = True
                    send(due, data[:start])
                    send(due, data[start:], crosses=False)
                while bytes_in_flight > MAX_BYTES_IN_FLIGHT and not delivering.done():
                    await asyncio.sleep(0.001)
        in_flight.put_nowait((time.monotonic() + self.delay, None))
        await delivering

    def _cut_point(self, sender: str, data: bytes) -> int | None:
        for start, frame in decode(data) if self.armed else ():
            method = getattr(frame, "method", None)
            if due := [cut for cut in self.armed if method and cut.is_due(sender, method)]:
                self.armed = [cut for cut in self.armed if cut not in due]
                self.cuts += 1
                return start
        return None


def main() -> None:
    """Commands arrive pickled on standard input, and each gets a pickled answer."""

    def answer(value: object) -> None:
        sys.stdout.buffer.write(pickle.dumps(value))
        sys.stdout.buffer.flush()

    url, rtt_ms, recording = pickle.load(sys.stdin.buffer)
    proxy = Proxy(pika.URLParameters(url), rtt_ms / 2000, recording)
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
