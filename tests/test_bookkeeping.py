import pika
from hypothesis import given
from hypothesis import strategies as st

from labsupport.messaging.confirms import Unconfirmed
from labsupport.messaging.outgoing import Outgoing
from labsupport.workers.journal import Event
from labsupport.workers.ledger import Ledger

STEPS = st.tuples(
    st.sampled_from(["publish", "publish", "publish", "ack", "nack", "return"]),
    st.integers(0, 50),
    st.booleans(),
)


@given(st.lists(STEPS, max_size=120))
def test_any_mix_of_answers_settles_each_message_once_and_rightly(steps):
    book = Unconfirmed(window=1000, window_bytes=1000)
    published, open_numbers, returned = 0, [], set()
    expected, observed = {}, []
    for kind, pick, multiple in steps:
        if kind == "publish":
            published += 1
            open_numbers.append(published)
            assert book.add(Outgoing(f"id-{published}", "", "", b"", pika.BasicProperties()))
        elif open_numbers:
            number = open_numbers[pick % len(open_numbers)]
            if kind == "return":
                returned.add(number)
                book.mark_returned(f"id-{number}", "312")
                continue
            covered = [n for n in open_numbers if n == number or (multiple and n < number)]
            open_numbers = [n for n in open_numbers if n not in covered]
            expected |= {f"id-{n}": (kind, n in returned) for n in covered}
            observed += [(m.id, (kind, bool(m.returned))) for m in book.settle(number, multiple)]
            assert book.settle(number, multiple) == []
    assert observed == list(expected.items())
    unanswered = book.split_at_close(ConnectionError()).perhaps_stored
    assert [each.id for each in unanswered] == list(book.by_id) == [f"id-{n}" for n in open_numbers]


def ledger_of(*pairs):
    return Ledger(Event(kind, id, "test", 0, {}) for kind, id in pairs)


def test_the_ledger_of_a_known_day():
    stories = {
        1: "confirmed delivered processed",
        2: "unknown confirmed delivered processed delivered processed",
        3: "nacked",
        4: "confirmed",
        5: "confirmed delivered dead-lettered",
        6: "unknown nacked",
        7: "confirmed queued",
    }
    ledger = ledger_of(
        *((kind, id) for id, story in stories.items() for kind in ["accepted", *story.split()])
    )
    assert {column: ledger.ids(column) for column in ledger.table()} == {
        "accepted": [1, 2, 3, 4, 5, 6, 7],
        "confirmed": [1, 2, 4, 5, 7],
        "refused": [3],
        "unknown": [6],
        "processed": [1, 2],
        "delivered again": [2],
        "processed twice": [2],
        "dead-lettered": [5],
        "lost": [3, 4, 6],
        "lost though confirmed": [4],
    }


KINDS = ["accepted", "confirmed", "nacked", "returned", "unknown", "processed", "dead-lettered"]


@given(st.lists(st.tuples(st.sampled_from(KINDS), st.integers(0, 8))))
def test_a_ledger_gives_one_outcome_and_finds_or_loses_each_message(pairs):
    ledger = ledger_of(*pairs)
    assert repr(ledger) == repr(ledger_of(*reversed(pairs)))
    answered = {id for kind, id in pairs if kind in ("confirmed", "nacked", "returned", "unknown")}
    assert ledger["confirmed"] + ledger["refused"] + ledger["unknown"] == len(answered)
    for id in ledger.ids("accepted"):
        found = ("processed", id) in pairs or ("dead-lettered", id) in pairs
        assert (id in ledger.ids("lost")) != found
