"""The vhost that a lesson plays in, and what it holds. The lab empties only one that it tagged."""

import hashlib
import os
from pathlib import Path

from labsupport.broker.discovery import Broker
from labsupport.broker.home import installation_id
from labsupport.errors import LabError
from labsupport.sandbox.base import Sandbox
from labsupport.sandbox.seat import SeatVhost, is_seat
from labsupport.sandbox.vhost import OwnVhost, is_administrator


def sandbox_for(broker: Broker, lesson: str) -> Sandbox:
    """Changes nothing on the broker."""
    # Neither a fresh copy of the notebook nor a test run in its folder may reset an open lesson.
    notebook = (os.environ.get("JPY_SESSION_NAME"), "PYTEST_VERSION" in os.environ)
    owner = (installation_id(), Path.cwd(), lesson, notebook)
    key = f"{lesson}-{hashlib.sha256(repr(owner).encode()).hexdigest()[:8]}"
    if is_administrator(broker):
        return OwnVhost(broker, f"rabbitlab-{key}")
    if is_seat(broker.api, broker.address.vhost):
        return SeatVhost(broker, key)
    raise LabError(
        f"Too few rights: {broker.address.user!r} cannot create a vhost, and the lab never works "
        "in one that it did not create. Use a login with the administrator tag or a classroom "
        "seat, or unset RABBITLAB_URL to use the lab's own broker."
    )
