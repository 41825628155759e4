"""HTTP on connections that are kept for the next request.

The lab polls, and with httpx each request and each process's start cost several times as much.
"""

import contextlib
import http.client
import ssl
import time
from collections import defaultdict, deque
from typing import NamedTuple
from urllib.parse import urlsplit

IDLE_SECONDS = 2  # RabbitMQ hangs up after 5.
FAILURES = (OSError, http.client.HTTPException, UnicodeError)
_idle: defaultdict[str, deque[tuple[float, http.client.HTTPConnection]]] = defaultdict(deque)


class Response(NamedTuple):
    status: int
    text: str


class Site:
    """Any thread may use it. It is reached directly, as AMQP is, whatever HTTP_PROXY says."""

    def __init__(self, url: str, headers: dict[str, str], connect_timeout: float) -> None:
        self._url, self._headers, self._connect_timeout = url, headers, connect_timeout
        self._trust = ssl.create_default_context() if url.startswith("https") else None

    def request(self, method: str, path: str, body: bytes | None, timeout: float) -> Response:
        """Raises one of FAILURES if no answer comes."""
        connection = self._take_idle() or self._connect()
        try:
            connection.sock.settimeout(timeout)
            connection.request(method, urlsplit(self._url).path + path, body, self._headers)
            answer = connection.getresponse()
            response = Response(answer.status, answer.read().decode(errors="replace"))
        except BaseException:
            connection.close()
            raise
        if connection.sock:
            _idle[self._url].append((time.monotonic(), connection))
        return response

    def hang_up(self) -> None:
        """Close all of this process's idle connections to the site."""
        while connection := self._take_idle():
            connection.close()

    def _connect(self) -> http.client.HTTPConnection:
        place, timeout = urlsplit(self._url).netloc, self._connect_timeout
        connection = (
            http.client.HTTPSConnection(place, timeout=timeout, context=self._trust)
            if self._trust
            else http.client.HTTPConnection(place, timeout=timeout)
        )
        connection.connect()
        return connection

    def _take_idle(self) -> http.client.HTTPConnection | None:
        with contextlib.suppress(IndexError):
            while True:
                since, connection = _idle[self._url].pop()
                if time.monotonic() - since < IDLE_SECONDS and _is_open(connection):
                    return connection
                connection.close()
        return None


def _is_open(connection: http.client.HTTPConnection) -> bool:
    """Between requests there is nothing to read, unless it is the end."""
    connection.sock.setblocking(False)
    try:
        connection.sock.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False
