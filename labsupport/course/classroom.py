"""Seats for a workshop: a login, a vhost and caps for each learner, on one broker."""

import ipaddress
import json
import re
import secrets
import shlex
from dataclasses import dataclass, replace
from typing import Any

from filelock import FileLock

from labsupport.broker import embedded, sandbox
from labsupport.broker.address import parse_url
from labsupport.broker.discovery import Broker, find_broker
from labsupport.broker.home import home, installation_id, write_private
from labsupport.broker.node import LOOPBACK
from labsupport.broker.sandbox import SEAT_TAG
from labsupport.errors import LabError

MAX_SEATS = 500
RECORD_FORMAT = 1


@dataclass(frozen=True)
class Seat:
    seat: str
    url: str
    management_url: str


class Classroom:
    """The broker says which seats exist, by their tags. A private file keeps their passwords."""

    def __init__(self, broker: Broker) -> None:
        if not sandbox.is_administrator(broker):
            raise LabError(
                f"Too few rights: {broker.address.user!r} is not an administrator. To manage "
                "seats, unset RABBITLAB_URL or give it an administrator's login."
            )
        self._broker, self._api = broker, broker.api
        # Marks this instructor's seats, so that two classes on one broker leave each other alone.
        self._owner = f"rabbitlab-class-{installation_id()}"
        self._file = home() / "classroom.json"
        self._lock = FileLock(home() / "classroom.lock")

    def create(self, count: int, serve_at: str = "") -> list[Seat]:
        """Make sure of seats 1 to `count`. Existing seats keep their passwords and their work."""
        require_seat_count(count)
        names = [f"seat-{number:02}" for number in range(1, count + 1)]
        with self._lock:
            users, vhosts = self._ownership("users"), self._ownership("vhosts")
            if taken := [n for n in names if not (users.get(n, True) and vhosts.get(n, True))]:
                raise LabError(
                    f"The broker has a user or vhost named {taken[0]!r} that this classroom did "
                    "not create, so nothing was changed. Remove it, or use another broker."
                )
            passwords = self._passwords()
            if serve_at:
                self._serve(serve_at.strip())
            names = sorted({*names, *self.names()}, key=_number)
            unknown = [name for name in names if name not in passwords]
            passwords |= {name: secrets.token_hex(8) for name in unknown}
            self._save(passwords)
            for name in names:
                if name in unknown or name not in users:
                    login = {"password": passwords[name], "tags": f"management,{self._owner}"}
                    self._api.put("users", name, body=login)
                self._furnish(name, exists=name in vhosts)
        return [self._seat(name, passwords[name]) for name in names]

    def names(self) -> list[str]:
        owned = (self._ownership(kind).items() for kind in ("users", "vhosts"))
        return sorted({name for pairs in owned for name, ours in pairs if ours}, key=_number)

    def status(self) -> list[dict[str, Any]]:
        connections, queues = self._api.get("connections"), self._api.get("queues")
        return [
            {
                "seat": name,
                "connections": sum(each["vhost"] == name for each in connections),
                "queues": {q["name"]: q.get("messages", 0) for q in queues if q["vhost"] == name},
            }
            for name in self.names()
        ]

    def reset(self, seat: str) -> str:
        """Empty one seat, known as 7, 07 or seat-07. Its login stays."""
        match = re.fullmatch(r"(?:seat[-_ ]?)?(\d{1,4})", seat.strip().lower())
        name = f"seat-{int(match[1]):02}" if match else seat
        if not self._ownership("vhosts").get(name):
            raise LabError(f"This classroom has no seat {seat!r}. See `./lab classroom status`.")
        sandbox.empty_vhost(self._api, self._broker.address.in_vhost(name))
        return name

    def remove(self) -> int:
        """Delete the seats and their work, and stop serving the room."""
        with self._lock:
            names = self.names()
            for kind in ("users", "vhosts"):
                for name, ours in self._ownership(kind).items():
                    if ours:
                        self._api.delete(kind, name)
            self._save({})
            if self._broker.kind == "embedded":
                embedded.serve_at("")
        return len(names)

    def _ownership(self, kind: str) -> dict[str, bool]:
        return {each["name"]: self._owner in each["tags"] for each in self._api.get(kind)}

    def _furnish(self, name: str, *, exists: bool) -> None:
        """Caps come before rights, and each step can be repeated after an interruption."""
        api = self._api
        if not exists:
            sandbox.create_vhost(api, name, f"{SEAT_TAG},{self._owner}")
        api.put("vhost-limits", name, "max-queues", body={"value": sandbox.SEAT_QUEUES})
        api.put("user-limits", name, "max-connections", body={"value": sandbox.SEAT_CONNECTIONS})
        api.put("user-limits", name, "max-channels", body={"value": sandbox.SEAT_CHANNELS})
        # No `overflow` here: it would override a lesson's own.
        size = {
            "max-length": sandbox.SEAT_QUEUE_MESSAGES,
            "max-length-bytes": sandbox.SEAT_QUEUE_BYTES,
        }
        caps = {"pattern": ".*", "apply-to": "queues", "definition": size}
        api.put("operator-policies", name, "seat-caps", body=caps)
        for policy, body in sandbox.SEAT_POLICIES.items():
            api.put("policies", name, policy, body=body)
        for user in (name, self._broker.address.user):
            api.put("permissions", name, user, body=sandbox.ALL_RIGHTS)

    def _serve(self, ip: str) -> None:
        if self._broker.kind != "embedded":
            raise LabError(
                "--serve works with the embedded broker, whose passwords are all random. Unset "
                "RABBITLAB_URL and stop the compose broker, whose login is public."
            )
        try:
            usable = not ipaddress.IPv4Address(ip).is_unspecified
        except ValueError:
            usable = False
        if not usable:
            raise LabError(f"--serve needs this machine's IPv4 address in the room, not {ip!r}.")
        embedded.serve_at("" if ip == LOOPBACK else ip)
        self._broker = find_broker()
        self._api = self._broker.api

    def _seat(self, name: str, password: str) -> Seat:
        address = replace(self._broker.address, user=name, password=password, vhost=name, query="")
        return Seat(name, address.url, self._api.url)

    def _records(self) -> dict[str, Any]:
        if not self._file.exists():
            return {"format": RECORD_FORMAT, "brokers": {}}
        try:
            records: dict[str, Any] = json.loads(self._file.read_bytes())
        except ValueError:
            records = {}
        if not isinstance(records, dict) or records.get("format") != RECORD_FORMAT:
            raise LabError(
                f"{self._file} is damaged, or from a newer release. If you move it aside, "
                "`classroom create` gives each seat a new password and keeps its work."
            )
        return records

    def _passwords(self) -> dict[str, str]:
        return dict(self._records()["brokers"].get(self._broker.identity, {}))

    def _save(self, passwords: dict[str, str]) -> None:
        records = self._records()
        records["brokers"][self._broker.identity] = passwords
        write_private(self._file, json.dumps(records, indent=1))


def require_seat_count(count: int) -> None:
    if not 1 <= count <= MAX_SEATS:
        raise LabError(f"--seats must be from 1 to {MAX_SEATS}, not {count}.")


def handout(seats: list[Seat]) -> str:
    """A slip for each learner."""
    slips = []
    for seat in seats:
        settings = [f"RABBITLAB_URL={shlex.quote(seat.url)}"]
        if seat.management_url != parse_url(seat.url).usual_management_url:
            settings.append(f"RABBITLAB_MANAGEMENT_URL={shlex.quote(seat.management_url)}")
        slips.append(
            f"{seat.seat}: in your copy of RabbitMQ Lab, run\n\n    {' '.join(settings)} ./lab\n\n"
            f"The management UI is at {seat.management_url}, with the same user and password.\n"
        )
    if slips and parse_url(seats[0].url).host in ("127.0.0.1", "localhost", "::1"):
        slips.append("These addresses work on this machine only. For a room, see --serve.\n")
    return f"{'-' * 72}\n".join(slips)


def status_table(rows: list[dict[str, Any]]) -> str:
    # Learners choose queue names, so repr keeps control characters off the instructor's terminal.
    lines = [
        f"{row['seat']:10}{row['connections']:>11}  "
        + ", ".join(f"{name!r}: {depth}" for name, depth in row["queues"].items())
        for row in rows
    ]
    heading = f"{'seat':10}connections  queues and their depths"
    return "\n".join([heading, *lines]) if rows else "No seats. Run `./lab classroom create`."


def _number(name: str) -> tuple[int, str]:
    return len(name), name
