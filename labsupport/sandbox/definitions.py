"""Read one vhost's part of a definitions file, as any version of RabbitMQ exports it."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from labsupport.errors import LabError
from labsupport.sandbox.base import Facts

MAX_BYTES = 20 * 1024 * 1024
MAX_QUEUES = 2_000
MAX_ENTRIES = 20_000
EXPORT_AGAIN = "Export it again, with `rabbitmqctl export_definitions` or the management UI."
# Each field's default, or its type if it has none. Old exports lack most of the others.
FIELDS: dict[str, Facts] = {
    "queues": {"name": str, "durable": True, "auto_delete": False, "arguments": {}},
    "exchanges": {"name": str, "type": str, "durable": True, "auto_delete": False}
    | {"internal": False, "arguments": {}},
    "bindings": {"source": str, "destination": str, "destination_type": "queue"}
    | {"routing_key": "", "arguments": {}},
    "policies": {"name": str, "pattern": str, "definition": {}, "priority": 0, "apply-to": "all"},
}
NEVER_LOADED = ("users", "permissions", "topic_permissions", "parameters", "global_parameters")
IN_JSON = {str: "a text", bool: "true or false", int: "a whole number", dict: "an object"}


@dataclass(frozen=True)
class Definitions:
    vhost: str | None
    """None if the file does not name it."""
    default_queue_type: str
    entries: dict[str, list[Facts]]
    """For each section in FIELDS, with just those fields."""
    others: list[str]
    """A word for each further thing in the file, such as "users" or "shovel". Never its secrets."""


def read(path: str | Path, vhost: str | None = None) -> Definitions:
    if not isinstance(path, str | PathLike):
        raise LabError(f"Give the path of the definitions file, not a {type(path).__name__}.")
    try:
        with Path(path).expanduser().open("rb") as file:
            return parse(file.read(MAX_BYTES + 1), vhost)
    except OSError as error:
        raise LabError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except LabError as error:
        raise LabError(f"Nothing was loaded from {Path(path).name}. {error}") from None


def parse(data: bytes, vhost: str | None = None) -> Definitions:
    if len(data) > MAX_BYTES:
        raise LabError(f"The limit is {MAX_BYTES >> 20} MiB. Export one vhost alone.")
    try:
        export = json.loads(data)
        json.dumps(export, allow_nan=False, ensure_ascii=False).encode()  # Can it be sent on?
    except (ValueError, RecursionError) as error:
        raise LabError(f"It is not valid JSON: {error}. {EXPORT_AGAIN}") from None
    if not (isinstance(export, dict) and export.keys() & {*FIELDS, *NEVER_LOADED, "vhosts"}):
        raise LabError(f"It has no list of queues, exchanges or bindings. {EXPORT_AGAIN}")
    vhosts = {str(each.get("name")): each for each in _section(export, "vhosts")}
    used = {str(e["vhost"]) for kind in FIELDS for e in _section(export, kind) if e.get("vhost")}
    known = sorted(used | vhosts.keys())
    if vhost is None and len(used) > 1:
        raise LabError(f"It holds the vhosts {sorted(used)}. Choose one: vhost={min(used)!r}.")
    if vhost is not None and known and vhost not in known:
        raise LabError(f"It has no vhost {vhost!r}. Choose one of {known}.")
    vhost = vhost or min(used or known, default=None)

    def ours(kind: str) -> list[tuple[int, Facts]]:
        numbered = enumerate(_section(export, kind), 1)
        return [(n, each) for n, each in numbered if str(each.get("vhost") or vhost) == str(vhost)]

    entries = {kind: [_entry(kind, *numbered) for numbered in ours(kind)] for kind in FIELDS}
    if len(entries["queues"]) > MAX_QUEUES or sum(map(len, entries.values())) > MAX_ENTRIES:
        raise LabError(
            f"The limit is {MAX_QUEUES:,} queues, and {MAX_ENTRIES:,} entries of all kinds, in one "
            "vhost. Cut the file down to the part that you want to examine."
        )
    others = [str(each.get("component", kind)) for kind in NEVER_LOADED for _, each in ours(kind)]
    about = vhosts.get(str(vhost), export)  # An export of one vhost describes it at the top.
    places = (each for each in (about.get("metadata"), about) if isinstance(each, dict))
    types = (each.get("default_queue_type") for each in places)
    default = next((each for each in types if each in ("quorum", "stream")), "classic")
    return Definitions(vhost, default, entries, others)


def _section(export: Facts, kind: str) -> list[Facts]:
    entries = export.get(kind) or []
    if not (isinstance(entries, list) and all(isinstance(each, dict) for each in entries)):
        raise LabError(f"Its {kind!r} must be a list of objects. {EXPORT_AGAIN}")
    return entries


def _entry(kind: str, number: int, given: Facts) -> Facts:
    entry = {}
    for field, default in FIELDS[kind].items():
        wanted = str if default is str else type(default)
        value: Any = given.get(field)
        if value is None or value == []:  # Old brokers wrote an empty table as [].
            value = default
        where = f"In entry {number} of its {kind}, {field!r} must be"
        if not isinstance(value, wanted):
            raise LabError(f"{where} {IN_JSON[wanted]}. {EXPORT_AGAIN}")
        if isinstance(value, str) and field != "pattern" and len(value.encode()) > 255:
            raise LabError(f"{where} at most 255 bytes long. {EXPORT_AGAIN}")
        if isinstance(value, dict):
            value = {key: each for key, each in value.items() if each is not None}
        entry[field] = value
    return entry
