"""Choose the broker: RABBITLAB_URL, else the compose broker, else the embedded one."""

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from labsupport.broker import embedded, handshake
from labsupport.broker.address import Address, parse_management_url, parse_url
from labsupport.broker.management import Management
from labsupport.errors import LabError

Kind = Literal["external", "compose", "embedded", "private"]
COMPOSE = Address("127.0.0.1", 5672, "rabbitlab", "rabbitlab-compose")
OLDEST_MAJOR_VERSION = 4
LEFT_RUNNING = "The embedded broker keeps running until `./lab broker stop`."


@dataclass(frozen=True)
class Broker:
    """A broker that has answered over both AMQP and HTTP."""

    kind: Kind
    address: Address
    api: Management
    version: str
    identity: str
    """The cluster's name, which is the same at any of its addresses."""
    tick: float
    """Seconds between a quorum queue's or a stream's reports of its counts."""
    started_here: bool = False


def find_broker() -> Broker:
    """The broker to use, installing and starting the embedded one if it comes to that."""
    if broker := _outside_broker():
        return broker
    node, started = embedded.start()
    return inspect("embedded", node.address, started_here=started)


def running_broker() -> Broker | None:
    """The broker that `find_broker` would choose, if it is up already."""
    if broker := _outside_broker():
        return broker
    node = embedded.running_node()
    return inspect("embedded", node.address) if node else None


@contextlib.contextmanager
def borrowed_broker() -> Iterator[Broker]:
    """A broker for a while. If it was started for this and nobody else uses it, it stops after."""
    broker = find_broker()
    try:
        yield broker
    finally:
        if broker.started_here and not embedded.stop(only_if_unused=True):
            print(f"Something else is using it. {LEFT_RUNNING}", file=sys.stderr)


def inspect(
    kind: Kind, address: Address, management_url: str = "", *, started_here: bool = False
) -> Broker:
    """Check that the lab can work with this broker."""
    server = handshake.log_in(address)
    version = str(server.get("version", "0"))
    if int(version.split(".")[0]) < OLDEST_MAJOR_VERSION:
        raise LabError(
            f"Too old a broker: {address.endpoint} runs version {version}, and the lessons need "
            f"RabbitMQ {OLDEST_MAJOR_VERSION}.0 or newer. Unset RABBITLAB_URL to use the lab's own."
        )
    api = Management(management_url or address.usual_management_url, address.user, address.password)
    overview = api.get("overview", timeout=5)
    if not isinstance(overview, dict) or "cluster_name" not in overview:
        raise api.missing()
    if overview["cluster_name"] != server.get("cluster_name"):
        raise LabError(
            f"The management API at {api.url} belongs to another broker than {address.endpoint}. "
            "Set RABBITLAB_MANAGEMENT_URL to the right one."
        )
    tuned = "rabbitlab" in overview.get("cluster_tags", ())
    return Broker(
        kind, address, api, version, overview["cluster_name"], 0.1 if tuned else 5.0, started_here
    )


def outside_kind() -> Kind | None:
    """Which broker comes before the embedded one, if any."""
    if os.environ.get("RABBITLAB_URL", "").strip():
        return "external"
    return "compose" if isinstance(handshake.attempt(COMPOSE, timeout=2), dict) else None


def external_login() -> tuple[Address, str] | None:
    """The address in RABBITLAB_URL, if that is set, and its management API's URL."""
    if not (url := os.environ.get("RABBITLAB_URL", "").strip()):
        return None
    address, given = parse_url(url), os.environ.get("RABBITLAB_MANAGEMENT_URL", "").strip()
    return address, parse_management_url(given) if given else address.usual_management_url


def _outside_broker() -> Broker | None:
    if login := external_login():
        return inspect("external", *login)
    return inspect("compose", COMPOSE) if outside_kind() else None
