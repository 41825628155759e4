"""AMQP frames as the faulty link saw them, read with pika's own decoder."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pika import frame as pika_frame

GREETING = b"AMQP"
_HEADER = struct.Struct(">BHL")
_OVERHEAD = _HEADER.size + 1


class Burst(NamedTuple):
    """Whole frames that entered the link together."""

    connection: int
    sender: str
    sent: float
    arrived: float | None
    data: bytes


@dataclass
class Caller:
    """One connection through the link."""

    pid: int
    """Of the child process that made it, if the link was asked to find out. Otherwise 0."""
    ended: float | None = None
    ended_by: str = ""
    """"client", "broker" or "link"."""


@dataclass(slots=True)
class Frame:
    """One method, with the properties and body that followed it if it carries a message."""

    connection: str
    """The connection's name, or "client 1", "client 2"... if it has none."""
    sender: str
    """"client" or "broker"."""
    channel: int
    name: str
    """Such as "Basic.Publish"."""
    method: Any
    sent: float
    arrived: float | None
    """None if the link was cut before it got across."""
    properties: Any = None
    body: bytes = b""
    line: int = 0
    """Counts the link's connections, so it tells apart two that have one name."""


def frame_ends(data: bytes) -> Iterator[int]:
    """Where each whole frame ends. Far cheaper than decoding it."""
    end = 0
    while end + _OVERHEAD <= len(data):
        is_greeting = end == 0 and data.startswith(GREETING)
        end += _OVERHEAD + (0 if is_greeting else _HEADER.unpack_from(data, end)[2])
        if end <= len(data):
            yield end


def decode(data: bytes) -> Iterator[tuple[int, Any]]:
    """Each of these whole frames as pika's object, with the offset at which it starts."""
    start = 0
    for end in frame_ends(data):
        yield start, pika_frame.decode_frame(data[start:end])[1]
        start = end


def assemble(bursts: Iterable[Burst]) -> list[Frame]:
    frames: list[Frame] = []
    names: dict[int, str] = {}
    latest: dict[tuple[int, str, int], Frame] = {}
    for number, sender, sent, arrived, data in bursts:
        for _, raw in decode(data):
            stream = (number, sender, raw.channel_number if hasattr(raw, "channel_number") else 0)
            if isinstance(raw, pika_frame.Method):
                method: Any = raw.method
                if method.NAME == "Connection.StartOk":
                    method.response = None  # It holds the password.
                    names[number] = method.client_properties.get("connection_name")
                who = names.get(number) or f"client {number}"
                latest[stream] = Frame(
                    who, sender, stream[2], method.NAME, method, sent, arrived, line=number
                )
                frames.append(latest[stream])
            elif stream in latest and isinstance(raw, pika_frame.Header):
                latest[stream].properties = raw.properties
            elif stream in latest and isinstance(raw, pika_frame.Body):
                latest[stream].body += raw.fragment
    return frames
