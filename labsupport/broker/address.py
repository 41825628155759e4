"""The addresses in RABBITLAB_URL and RABBITLAB_MANAGEMENT_URL."""

import re
from dataclasses import replace

from labsupport.errors import LabError
from labsupport.messaging.urls import WRAPPING, BrokerUrl, read_url

# RabbitMQ's usual ports pair up this way (5672 and 15672), and the lab's own nodes follow suit.
MANAGEMENT_PORT_OFFSET = 10_000


class Address(BrokerUrl):
    """A broker's URL, and the others that the lab works out from it."""

    @property
    def usual_management_url(self) -> str:
        port = self.port + MANAGEMENT_PORT_OFFSET
        scheme = "https" if self.tls else "http"
        return f"{scheme}://{self._host_with(port if port <= 65_535 else 15_672)}"

    def in_vhost(self, vhost: str) -> "Address":
        return replace(self, vhost=vhost)


def parse_url(text: str) -> Address:
    try:
        return Address(**vars(read_url(text, called="RABBITLAB_URL")))
    except ValueError as error:
        raise LabError(str(error)) from None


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
