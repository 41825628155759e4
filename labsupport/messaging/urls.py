"""Broker URLs, read the way people paste them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

import pika

SHAPE = "amqp://USER:PASSWORD@HOST:5672/VHOST"
WRAPPING = " \t\r\n\u00a0\u3000\u200b\ufeff'\"`<>\u2018\u2019\u201c\u201d"


@dataclass(frozen=True)
class BrokerUrl:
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

    def _host_with(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def _url_with(self, password: str) -> str:
        scheme = "amqps" if self.tls else "amqp"
        user, vhost = quote(self.user, safe=""), quote(self.vhost, safe="")
        return f"{scheme}://{user}:{password}@{self.endpoint}/{vhost}"


def read_url(text: object, called: str = "The URL") -> BrokerUrl:
    """No ValueError from here repeats any of the text, since any part may be a password."""
    if not isinstance(text, str):
        raise TypeError(f"{called} must be a str such as {SHAPE}, not {type(text).__name__}.")
    try:
        return _read(text.strip(WRAPPING))
    except ValueError as problem:
        raise ValueError(f"{called} {problem}. It should look like {SHAPE}") from None


def read_urls(urls: str | Sequence[str]) -> list[BrokerUrl]:
    """One broker, or the nodes of a cluster."""
    several = isinstance(urls, Iterable) and not isinstance(urls, str | bytes)
    if nodes := [read_url(url) for url in (urls if several else [urls])]:
        return nodes
    raise ValueError("Give at least one broker URL.")


def _read(text: str) -> BrokerUrl:
    scheme, separator, rest = text.partition("://")
    scheme = scheme.lower()
    if scheme in ("http", "https"):
        raise ValueError("is a web address, probably the management UI's")
    if not separator or scheme not in ("amqp", "amqps"):
        raise ValueError("does not start with amqp:// or amqps://")
    if re.search(r"[,;\s]amqps?://", rest, re.IGNORECASE):
        raise ValueError("needs exactly one host, and has several URLs in one string")
    if re.search(r"[/?#].*@", rest) or "#" in rest:
        raise ValueError(
            "is ambiguous: escape these characters in its password and vhost, writing / as %2F, "
            "? as %3F, # as %23 and @ as %40"
        )
    login, _, location = rest.rpartition("@")
    user, colon, password = (login or "guest:guest").partition(":")
    if not colon:
        raise ValueError("has a user but no password")
    host, port, path, query = _split_location(location)
    vhost = path.removeprefix("/").removesuffix("/")
    if "/" in vhost:
        raise ValueError("is ambiguous: its vhost has a slash in it, which must be written as %2F")
    tls = scheme == "amqps"
    port = port or (5671 if tls else 5672)
    found = BrokerUrl(
        host, port, unquote(user), unquote(password), unquote(vhost) or "/", tls, query
    )
    try:
        pika.URLParameters(found.url)
    except (ValueError, TypeError, SyntaxError, OSError):
        raise ValueError("has an option after the ? that pika does not accept") from None
    return found


def _split_location(location: str) -> tuple[str, int | None, str, str]:
    if location.split("/")[0].count(":") > 1 and not location.startswith("["):
        raise ValueError("is ambiguous: an IPv6 address needs brackets, as in [::1]:5672")
    try:
        parts = urlsplit(f"//{location}")
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")
    except ValueError:
        raise ValueError("has a host or a port that is not valid") from None
    if not host or re.search(r"[\s,]", host) or port == 0:
        raise ValueError("needs exactly one host, and a port from 1 to 65535")
    return host, port, parts.path, parts.query
