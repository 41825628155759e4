"""Broker URLs, read the way people paste them."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, urlsplit

import pika

from labsupport.errors import LabError

SHAPE = "amqp://USER:PASSWORD@HOST:5672/VHOST"
# RabbitMQ's usual ports pair up this way (5672 and 15672), and the lab's own nodes follow suit.
MANAGEMENT_PORT_OFFSET = 10_000
WRAPPING = " \t\r\n\u00a0\u3000\u200b\ufeff'\"`<>\u2018\u2019\u201c\u201d"


@dataclass(frozen=True)
class Address:
    """Where an AMQP client connects, and as whom."""

    host: str
    port: int
    user: str
    password: str = field(repr=False)
    vhost: str = "/"
    tls: bool = False
    query: str = field(default="", repr=False)

    @property
    def endpoint(self) -> str:
        return self._host_with(self.port)

    @property
    def url(self) -> str:
        return self._url_with(quote(self.password, safe="")) + (self.query and f"?{self.query}")

    @property
    def masked_url(self) -> str:
        return self._url_with("***")

    @property
    def usual_management_url(self) -> str:
        port = self.port + MANAGEMENT_PORT_OFFSET
        scheme = "https" if self.tls else "http"
        return f"{scheme}://{self._host_with(port if port <= 65_535 else 15_672)}"

    def in_vhost(self, vhost: str) -> "Address":
        return replace(self, vhost=vhost)

    def _host_with(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def _url_with(self, password: str) -> str:
        scheme = "amqps" if self.tls else "amqp"
        user, vhost = quote(self.user, safe=""), quote(self.vhost, safe="")
        return f"{scheme}://{user}:{password}@{self.endpoint}/{vhost}"


def parse_url(text: str) -> Address:
    """Read RABBITLAB_URL. No error repeats any of it, since any part may be a mistyped password."""
    scheme, separator, rest = text.strip(WRAPPING).partition("://")
    scheme = scheme.lower()
    if scheme in ("http", "https"):
        raise _bad_url("is a web address, probably the management UI's")
    if not separator or scheme not in ("amqp", "amqps"):
        raise _bad_url("does not start with amqp:// or amqps://")
    if re.search(r"[/?#].*@", rest) or "#" in rest:
        raise _bad_url(
            "is ambiguous: escape these characters in its password and vhost, writing / as %2F, "
            "? as %3F, # as %23 and @ as %40"
        )
    login, _, location = rest.rpartition("@")
    user, colon, password = (login or "guest:guest").partition(":")
    if not colon:
        raise _bad_url("has a user but no password")
    host, port, path, query = _split_location(location)
    vhost = path.removeprefix("/").removesuffix("/")
    if "/" in vhost:
        raise _bad_url("is ambiguous: its vhost has a slash in it, which must be written as %2F")
    tls = scheme == "amqps"
    port = port or (5671 if tls else 5672)
    address = Address(
        host, port, unquote(user), unquote(password), unquote(vhost) or "/", tls, query
    )
    try:
        pika.URLParameters(address.url)
    except (ValueError, TypeError, SyntaxError, OSError):
        raise _bad_url("has an option after the ? that pika does not accept") from None
    return address


def parse_management_url(text: str) -> str:
    """Read RABBITLAB_MANAGEMENT_URL, which is often copied from a browser's address bar."""
    match = re.fullmatch(
        r"(https?)://([^/?#@\s]+)(/[^?#@\s]*?)??(?:/api)?/*(?:#.*)?", text.strip(WRAPPING), re.I
    )
    if not match:
        raise LabError(
            "RABBITLAB_MANAGEMENT_URL should look like http://HOST:15672, with no login in it: "
            "the login comes from RABBITLAB_URL."
        )
    return f"{match[1].lower()}://{match[2]}{match[3] or ''}"


def _split_location(location: str) -> tuple[str, int | None, str, str]:
    if location.split("/")[0].count(":") > 1 and not location.startswith("["):
        raise _bad_url("is ambiguous: an IPv6 address needs brackets, as in [::1]:5672")
    try:
        parts = urlsplit(f"//{location}")
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")
    except ValueError:
        raise _bad_url("has a host or a port that is not valid") from None
    if not host or re.search(r"[\s,]", host) or port == 0:
        raise _bad_url("needs exactly one host, and a port from 1 to 65535")
    return host, port, parts.path, parts.query


def _bad_url(problem: str) -> LabError:
    return LabError(f"RABBITLAB_URL {problem}. It should look like {SHAPE}")
