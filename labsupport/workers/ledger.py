"""The table that ends every failure experiment, counted from what was recorded."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING

from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted
from labsupport.workers.journal import Event

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "accepted",
    "confirmed",
    "refused",
    "unknown",
    "processed",
    "delivered again",
    "processed twice",
    "dead-lettered",
    "lost",
    "lost though confirmed",
)
KINDS = (
    *("accepted", "confirmed", "returned", "nacked", "unknown"),
    *("delivered", "processed", "dead-lettered", "queued"),
)


class Ledger:
    """`ledger["lost"]` is a count of messages, and `ledger.ids("lost")` says which.

    It reads events of the KINDS. "queued" means found still waiting, and so not lost.
    """

    def __init__(self, events: Iterable[Event]) -> None:
        seen: defaultdict[str, list[Hashable]] = defaultdict(list)
        for event in events:
            seen[event.kind].append(event.id)
        _require_one_spelling(seen)
        accepted, confirmed = set(seen["accepted"]), set(seen["confirmed"])
        processed, dead = set(seen["processed"]), set(seen["dead-lettered"])
        # Of a message's attempts, a confirm outranks a silence, and a silence outranks a refusal.
        unknown = set(seen["unknown"]) - confirmed
        refused = {*seen["returned"], *seen["nacked"]} - confirmed - unknown
        lost = accepted - processed - dead - set(seen["queued"])
        again, twice = _repeated(seen["delivered"]), _repeated(seen["processed"])
        sets = (accepted, confirmed, refused, unknown, processed, again, twice, dead, lost)
        self._ids = dict(zip(COLUMNS, (*sets, lost & confirmed), strict=True))

    def __getitem__(self, column: str) -> int:
        return len(self._column(column))

    def ids(self, column: str) -> list[Hashable]:
        # Shorter first, so that "order-9" comes before "order-10".
        return sorted(self._column(column), key=lambda id: (len(str(id)), str(id)))

    def table(self, *columns: str) -> pd.DataFrame:
        return compare({"messages": self}, *columns)

    def __repr__(self) -> str:
        return ", ".join(f"{column} {self[column]}" for column in COLUMNS)

    def _column(self, column: str) -> set[Hashable]:
        if column not in self._ids:
            raise LabError(f"A ledger has no column {column!r}. It has: {', '.join(COLUMNS)}.")
        return self._ids[column]


def compare(ledgers: Mapping[str, Ledger], *columns: str) -> pd.DataFrame:
    """One row for each experiment."""
    with uninterrupted():
        import pandas as pd

    shown = list(columns or COLUMNS)
    rows = [[ledger[column] for column in shown] for ledger in ledgers.values()]
    return pd.DataFrame(rows, index=list(ledgers), columns=shown)


def _require_one_spelling(seen: Mapping[str, list[Hashable]]) -> None:
    """Accepted as 1 and processed as "1" would count as lost."""
    counted = [ids for kind, ids in seen.items() if kind in KINDS]
    types = set().union(*(map(type, ids) for ids in counted))
    if dict in types:
        raise LabError("An event's ID is a dictionary. Record a number or a text that names it.")
    if len(types) > 1 or tuple in types:
        spellings: dict[Hashable, Hashable] = {}
        for id in set().union(*counted):
            if (other := spellings.setdefault(_as_text(id), id)) is not id:
                both = " and ".join(sorted(map(repr, (id, other)), reverse=True))
                raise LabError(
                    f"One message was recorded as both {both}, which a ledger would count as two. "
                    "Record IDs in one form: a body of bytes becomes text."
                )


def _as_text(id: Hashable) -> Hashable:
    return tuple(map(_as_text, id)) if isinstance(id, tuple) else str(id)


def _repeated(ids: list[Hashable]) -> set[Hashable]:
    return {id for id, times in Counter(ids).items() if times > 1}
