"""Who is connected to a broker.

RabbitMQ 4.2.5 now and then keeps listing a connection that closed just after it opened. Such a
ghost cannot be deleted. Only the statistics tell it from a live one, and they lag by up to 5 s.
"""

import contextlib
import time

from labsupport.broker.management import Management, RefusedError
from labsupport.waiting import poll

CLOSING_SECONDS = 1
STATISTICS_SECONDS = 12
_ghosts: set[str] = set()


def anyone_connected(api: Management, vhost: str | None = None) -> bool:
    """Immediate when nobody is listed."""
    if _all_leave(api, vhost):
        return False
    deadline = time.monotonic() + STATISTICS_SECONDS
    first_listed = _listed(api, vhost)
    while listed := _listed(api, vhost):
        if listed & {each["name"] for each in api.get("connections", fresh=False)}:
            return True
        if time.monotonic() > deadline:
            _ghosts.update(listed & first_listed)
            return bool(listed - first_listed)
        time.sleep(0.2)
    return False


def close_connections(api: Management, vhost: str) -> None:
    for name in _listed(api, vhost):
        with contextlib.suppress(RefusedError):  # The answer is 500 if it was already closing.
            api.delete("connections", name)
    _all_leave(api, vhost)


def _all_leave(api: Management, vhost: str | None) -> bool:
    """A connection that has just closed takes a moment to leave the list."""
    with contextlib.suppress(TimeoutError):
        return poll(lambda: not _listed(api, vhost), CLOSING_SECONDS, str)
    return False


def _listed(api: Management, vhost: str | None) -> set[str]:
    # The API's own list for one vhost comes from the statistics.
    listed = api.get("connections")
    return {each["name"] for each in listed if vhost in (None, each["vhost"])} - _ghosts
