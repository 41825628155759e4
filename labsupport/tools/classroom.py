"""Seats for a workshop: a login, a vhost and caps for each learner, on one broker."""

import contextlib
import ipaddress
import json
import re
import secrets
import time
from dataclasses import dataclass, replace
from typing import Any

from filelock import FileLock

from labsupport.broker import embedded
from labsupport.broker.discovery import Broker, find_broker
from labsupport.broker.home import home, installation_id, write_private
from labsupport.broker.management import RefusedError
from labsupport.broker.node import LOOPBACK
from labsupport.errors import LabError
from labsupport.learning.reporting import QUEUE as REPORT_QUEUE
from labsupport.learning.reporting import SeatReport
from labsupport.sandbox import seat as caps
from labsupport.sandbox.base import OWN_PREFIX
from labsupport.sandbox.vhost import ALL_RIGHTS, create_vhost, delete_vhost, is_administrator
from labsupport.waiting import poll

MAX_SEATS = 500
RECORD_FORMAT = 1
FILES_FOR_THE_BROKER, FILES_FOR_A_SEAT = 100, 12


@dataclass(frozen=True)
class Seat:
    seat: str
    url: str
    management_url: str


class Classroom:
    """The broker says which seats exist, by their tags. A private file keeps their passwords."""

    def __init__(self, broker: Broker) -> None:
        if not is_administrator(broker):
            raise LabError(
                f"Too few rights: {broker.address.user!r} is not an administrator. To manage "
                "seats, unset RABBITLAB_URL or give it an administrator's login."
            )
        self._broker, self._api = broker, broker.api
        # Marks this instructor's seats, so that two classes on one broker leave each other alone.
        self._owner = f"rabbitlab-class-{installation_id()}"
        self._file = home() / "classroom.json"
        self._lock = FileLock(home() / "classroom.lock")

    def create(self, count: int, serve_at: str = "", *, replace_lost: bool = False) -> list[Seat]:
        """Make sure of seats 1 to `count`. Existing seats keep their passwords and their work.

        A seat whose password is not on record is left out of the result, or with `replace_lost`
        is given another.
        """
        require_seat_count(count)
        self._require_open_files(count)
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
            wanting = (name for name in names if replace_lost or name not in users)
            unknown = [name for name in wanting if name not in passwords]
            passwords |= {name: secrets.token_hex(8) for name in unknown}
            self._save(passwords)
            for name in names:
                if name in unknown or name not in users:
                    login = {"password": passwords[name], "tags": f"management,{self._owner}"}
                    self._api.put("users", name, body=login)
                self._set_up_vhost(name, exists=name in vhosts)
        return [self._seat(name, passwords[name]) for name in names if name in passwords]

    def names(self) -> list[str]:
        return sorted({*self._ours("users"), *self._ours("vhosts")}, key=_number)

    def reports(self, *seats: str) -> dict[str, SeatReport]:
        """Of these seats, or else of all."""
        listed = self._api.get("queues", columns="vhost,name")
        reporting = {each["vhost"] for each in listed if each["name"] == REPORT_QUEUE}
        reports = {name: SeatReport() for name in seats or self.names()}
        for name in reporting & reports.keys():
            with contextlib.suppress(RefusedError):  # One seat's odd queue must not hide the room.
                reports[name] = SeatReport.fetch(self._api, name)
        return reports

    def status(self) -> list[dict[str, Any]]:
        opened = caps.lessons_in_seats(self._api)
        rows = {s: _row(s, report, opened.get(s, "")) for s, report in self.reports().items()}
        for connection in self._api.get("connections", columns="vhost"):
            if row := rows.get(connection["vhost"]):
                row["connections"] += 1
        # The statistics know sizes and streams. The fresh list knows the rest, and overrides them.
        queues: dict[tuple[str, str], dict[str, Any]] = {}
        for fresh in (False, True):
            for queue in self._api.get("queues", fresh=fresh, columns=caps.SIZE_COLUMNS):
                queues.setdefault((queue["vhost"], queue["name"]), {}).update(queue)
        for (vhost, name), queue in queues.items():
            if (row := rows.get(vhost)) and not name.startswith(OWN_PREFIX):
                row["queues"][name] = queue.get("messages", 0)
                row["at_cap"] += [name] * caps.is_at_cap(queue)
        return list(rows.values())

    def reset(self, seat: str) -> str:
        """Empty one seat, known as 7, 07 or seat-07. Its login and its report stay."""
        match = re.fullmatch(r"(?:seat[-_ ]?)?(\d{1,4})", seat.strip().lower())
        name = f"seat-{int(match[1]):02}" if match else seat
        if name not in self.names() or not self._ownership("vhosts").get(name, True):
            raise LabError(f"This classroom has no seat {seat!r}. See `./lab classroom status`.")
        report = self.reports(name)[name]
        # This closes every connection, even one that the broker does not list yet.
        delete_vhost(self._api, name)
        self._set_up_vhost(name, exists=False)
        report.store(self._api, name)
        return name

    def remove(self) -> int:
        """Delete the seats and their work, and stop serving the room."""
        with self._lock:
            names = self.names()
            for name in self._ours("users"):
                self._api.delete("users", name)
            for name in self._ours("vhosts"):
                delete_vhost(self._api, name)
            self._save({})
            if self._broker.kind == "embedded":
                embedded.serve_at("")
        return len(names)

    def _ownership(self, kind: str) -> dict[str, bool]:
        return {each["name"]: self._owner in each["tags"] for each in self._api.get(kind)}

    def _ours(self, kind: str) -> list[str]:
        return [name for name, is_ours in self._ownership(kind).items() if is_ours]

    def _require_open_files(self, seats: int) -> None:
        def limit() -> int:
            """A broker that has only just started has no statistics yet."""
            nodes = self._api.get("nodes", fresh=False, columns="running,fd_total")
            return int(min(node.get("fd_total", 0) for node in nodes if node["running"]))

        needed = FILES_FOR_THE_BROKER + FILES_FOR_A_SEAT * seats
        with contextlib.suppress(TimeoutError):
            if (allowed := poll(limit, 6, str)) < needed:
                raise LabError(
                    f"{seats} seats need about {needed:,} open files, and the broker may have "
                    f"{allowed:,}. Raise its hard limit (`ulimit -Hn`), and start it again."
                )

    def _set_up_vhost(self, name: str, *, exists: bool) -> None:
        """Caps come before rights, and each step can be repeated after an interruption."""
        api = self._api
        if not exists:
            create_vhost(api, name, f"{caps.SEAT_TAG},{self._owner}")
        api.put("vhost-limits", name, "max-queues", body={"value": caps.SEAT_QUEUES})
        api.put("user-limits", name, "max-connections", body={"value": caps.SEAT_CONNECTIONS})
        api.put("user-limits", name, "max-channels", body={"value": caps.SEAT_CHANNELS})
        for kind, policies in ("operator-policies", caps.CAPS), ("policies", caps.SEAT_POLICIES):
            for policy, body in policies.items():
                api.put(kind, name, policy, body=body)
        for user in (name, self._broker.address.user):
            api.put("permissions", name, user, body=ALL_RIGHTS)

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
                "the seats keep their logins and their work."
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


def _row(seat: str, report: SeatReport, opened: str) -> dict[str, Any]:
    now = int(time.time())
    return {
        "seat": seat,
        "lesson": opened if opened not in ("", report.lesson_in_seat) else report.lesson or opened,
        "solved": report.solved,
        "failing": [
            {"exercise": exercise, "seconds": max(0, now - since), "tries": tries}
            for exercise, (since, tries) in reversed(report.failing.items())
        ],
        "connections": 0,
        "queues": {},
        "at_cap": [],
    }


def _number(name: str) -> tuple[int, str]:
    return len(name), name
