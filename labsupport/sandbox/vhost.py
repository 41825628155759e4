"""A vhost for one lesson alone, which takes an administrator's login."""

import contextlib

from labsupport.broker.address import Address
from labsupport.broker.discovery import Broker
from labsupport.broker.home import installation_id
from labsupport.broker.management import Management
from labsupport.errors import LabError
from labsupport.sandbox.base import Facts, Sandbox

LESSON_TAG = "rabbitlab"
ALL_RIGHTS = {"configure": ".*", "write": ".*", "read": ".*"}


class OwnVhost(Sandbox):
    def __init__(self, broker: Broker, vhost: str) -> None:
        super().__init__(broker, broker.address.in_vhost(vhost))
        self._is_claimed = False

    def claim(self) -> None:
        if not self._is_claimed:
            self._set_up(exists=self._exists())

    def reset(self) -> None:
        self.release()
        self._set_up(exists=False)

    def release(self) -> None:
        self._is_claimed = False
        self.hang_up()
        if self._exists():
            delete_vhost(self.api, self.address.vhost)

    def policies(self) -> dict[str, Facts]:
        return {each["name"]: each for each in self.api.get("policies", self.address.vhost)}

    def set_policy(self, name: str, policy: Facts) -> None:
        self.api.put("policies", self.address.vhost, name, body=policy)

    def _set_up(self, *, exists: bool) -> None:
        if not exists:
            create_vhost(self.api, self.address.vhost, LESSON_TAG)
        self.api.put("permissions", self.address.vhost, self.address.user, body=ALL_RIGHTS)
        self._is_claimed = True

    def _exists(self) -> bool:
        name = self.address.vhost
        vhost = self.api.get("vhosts", name)
        if vhost and LESSON_TAG not in vhost["tags"]:
            raise LabError(
                f"The broker has a vhost named {name!r} that the lab did not create, so the "
                "lab leaves it alone. Run the lesson from another folder to get another name."
            )
        return bool(vhost)


def lasting_vhost(broker: Broker, purpose: str) -> Address:
    """A vhost that this installation's programs share, and that keeps what it holds."""
    if not is_administrator(broker):
        raise LabError(
            f"Too few rights: {broker.address.user!r} cannot create a vhost for the {purpose}. "
            "Unset RABBITLAB_URL to use the lab's own broker."
        )
    vhost = OwnVhost(broker, f"rabbitlab-{purpose}-{installation_id()[:8]}")
    vhost.claim()
    return vhost.address


def is_administrator(broker: Broker) -> bool:
    return "administrator" in broker.api.get("whoami")["tags"]


def create_vhost(api: Management, name: str, tags: str) -> None:
    api.put("vhosts", name, body={"tags": tags, "default_queue_type": "classic"})


def delete_vhost(api: Management, name: str) -> None:
    # If a quorum queue is deleted while it elects a leader, as after a restart, RabbitMQ 4.2.5 can
    # lose at-least-once dead-lettering for the whole node. A purge waits for the election.
    for queue in api.get("queues", name, columns="name,type") or ():
        if queue["type"] == "quorum":
            with contextlib.suppress(LabError):
                api.delete("queues", name, queue["name"], "contents")
    api.delete("vhosts", name)
