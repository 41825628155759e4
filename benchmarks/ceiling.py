"""The broker's own limit: frames encoded beforehand, and written to a bare socket."""

import socket
import time
from collections.abc import Iterator
from typing import Any

from pika import frame, spec

from labsupport.broker.address import Address
from labsupport.measuring.strategies import QUEUE

FRAME_MAX = 131_072


def bare_socket(
    address: Address, body: bytes, count: int, window: int, *, with_ids: bool = False
) -> float:
    """`with_ids` adds what ConfirmedPublisher makes the broker handle: an ID, and `mandatory`."""
    properties = spec.BasicProperties(delivery_mode=2, message_id="x" * 22 if with_ids else None)
    step = FRAME_MAX - 8
    parts = [
        frame.Method(1, spec.Basic.Publish(routing_key=QUEUE, mandatory=with_ids)),
        frame.Header(1, len(body), properties),
        *(frame.Body(1, body[start : start + step]) for start in range(0, len(body), step)),
    ]
    message = b"".join(part.marshal() for part in parts)
    full_window = memoryview(message * window)
    with socket.create_connection((address.host, address.port), timeout=60) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = _methods(line)
        _open_channel(line, answers, address)
        sent = confirmed = 0
        start = time.perf_counter()
        while confirmed < count:
            room = min(count, confirmed + window) - sent
            line.sendall(full_window[: room * len(message)])
            sent += room
            confirmed = max(confirmed, next(answers).delivery_tag)
        seconds = time.perf_counter() - start
        line.sendall(frame.Method(0, spec.Connection.Close(200, "", 0, 0)).marshal())
        next(answers)
    return seconds


def _open_channel(line: socket.socket, answers: Iterator[Any], address: Address) -> None:
    login = f"\0{address.user}\0{address.password}"
    tune = frame.Method(0, spec.Connection.TuneOk(1, FRAME_MAX, 0)).marshal()
    for request in (
        frame.ProtocolHeader().marshal(),
        frame.Method(0, spec.Connection.StartOk({}, "PLAIN", login, "en_US")).marshal(),
        tune + frame.Method(0, spec.Connection.Open(address.vhost)).marshal(),
        frame.Method(1, spec.Channel.Open()).marshal(),
        frame.Method(1, spec.Confirm.Select()).marshal(),
    ):
        line.sendall(request)
        next(answers)


def _methods(line: socket.socket) -> Iterator[Any]:
    buffer = b""
    while chunk := line.recv(65_536):
        buffer += chunk
        while (decoded := frame.decode_frame(buffer))[1]:
            buffer = buffer[decoded[0] :]
            yield getattr(decoded[1], "method", None)
