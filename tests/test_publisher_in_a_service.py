"""Threads, asyncio, forks, interrupts, deadlines and callbacks."""

import asyncio
import gc
import itertools
import multiprocessing
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pika
import pytest

import labsupport
from labsupport import ConfirmedPublisher, UnconfirmedError
from support import declare, interrupted, logged, outcomes, run, stored_ids, succeeded


def key_for(number):
    return "q" if number % 20 else "nowhere"


@pytest.mark.parametrize("kind", [TimeoutError, ValueError, SystemExit, KeyboardInterrupt])
def test_an_error_in_the_block_loses_nothing_that_was_taken(lab, kind):
    declare(lab, "q")
    with pytest.raises(kind) as caught, ConfirmedPublisher(lab.url) as publisher:
        for _ in range(3000):
            publisher.publish("", "q", "x")
        lost = publisher.publish("", "nowhere", "x")
        raise kind
    assert lab.counts("q").ready == 3000
    assert [failure.message_id for failure in caught.value.unconfirmed.failures] == [lost]


def test_one_that_is_never_closed_sends_its_messages_as_python_exits(lab):
    declare(lab, "q")
    program = f"""if True:
        from labsupport import ConfirmedPublisher
        publisher = ConfirmedPublisher({lab.url!r})
        for _ in range(3000):
            publisher.publish("", "q", "x")"""
    succeeded(run(sys.executable, "-c", program))
    assert lab.counts("q").ready == 3000


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_its_own_connection_ids_and_report(lab):
    declare(lab, "q")
    forking, link = multiprocessing.get_context("fork"), lab.link(100)
    answers = forking.Queue()

    def child():
        with ThreadPoolExecutor(8) as pool:
            ids = list(pool.map(lambda _: publisher.publish("", "q", "child"), range(8)))
        answers.put((ids, outcomes(publisher.flush(10)), publisher.connected))
        publisher.close()

    with ConfirmedPublisher(link.url) as publisher:
        ids = [publisher.publish("", "q", "unconfirmed at the fork")]
        for _ in range(2):
            forking.Process(target=child, daemon=True).start()
        for _ in range(2):
            theirs, report, connected = answers.get(timeout=30)
            assert report == (8, 0, 0, 0) and connected
            ids += theirs
        ids.append(publisher.publish("", "q", "after"))
        assert outcomes(publisher.flush()) == (2, 0, 0, 0)
        assert publisher.counters["reconnects"] == 0
    assert sorted(stored_ids(lab, "q")) == sorted(set(ids)) and len(set(ids)) == 18


@pytest.mark.parametrize("window", [1, 1000])
@pytest.mark.parametrize("method", ["publish", "publish_and_wait", "flush"])
def test_an_interrupt_at_any_point_leaves_the_books_right(lab, method, window):
    declare(lab, "q")
    told = []
    options = {"window": window, "timeout": 10, "on_outcome": lambda *pair: told.append(pair)}
    with ConfirmedPublisher(lab.url, **options) as publisher:
        arguments = () if method == "flush" else ("", "q", "x", pika.BasicProperties(headers={}))
        sure = []
        for nth in itertools.count(1):
            sure.append(publisher.publish("", "q", "before"))
            was_interrupted = interrupted(lambda: getattr(publisher, method)(*arguments), nth)
            sure.append(publisher.publish_and_wait("", "q", "after"))
            publisher.flush()
            if not was_interrupted:
                break
    stored = stored_ids(lab, "q")
    assert nth > 10 and publisher.counters["pending"] == 0
    assert told == [("confirmed", id) for id in stored] and set(sure) <= set(stored)


def test_each_request_thread_learns_its_own_messages_fate(lab):
    declare(lab, "q")

    def wait(number):
        try:
            return publisher.publish_and_wait("", key_for(number), str(number))
        except UnconfirmedError as error:
            assert outcomes(error.report) == (0, 1, 0, 0)
            assert [failure.body for failure in error.report.failures] == [b"%d" % number]

    def flush(number):
        message_id = publisher.publish("", key_for(number), str(number))
        report = publisher.flush()
        assert sum(outcomes(report)) == 1
        return message_id if report.confirmed else None

    with ConfirmedPublisher(lab.url) as publisher, ThreadPoolExecutor(8) as pool:
        for request in wait, flush:
            ids = list(pool.map(request, range(1000)))
            assert [bool(id) for id in ids] == [key_for(number) == "q" for number in range(1000)]
            assert sorted(stored_ids(lab, "q")) == sorted(filter(None, ids))


def test_a_thread_that_starts_during_anothers_flush_keeps_its_own_failure(lab):
    def request(number):
        publisher.publish("", "nowhere", str(number))
        bodies = [failure.body for failure in publisher.flush().failures]
        everyone.wait()
        return bodies

    with ConfirmedPublisher(lab.url) as publisher:
        for _ in range(30):
            everyone = threading.Barrier(6, timeout=30)
            with ThreadPoolExecutor(6) as pool:
                assert list(pool.map(request, range(6))) == [[b"%d" % n] for n in range(6)]


@pytest.mark.parametrize("flusher", ["main", "one that only flushes"])
def test_one_thread_can_flush_for_all(lab, flusher):
    declare(lab, "q")
    with ConfirmedPublisher(lab.url) as publisher, ThreadPoolExecutor(4) as pool:
        publisher.publish("", "q", "from the main thread")
        list(pool.map(lambda number: publisher.publish("", key_for(number), "x"), range(200)))
        with ThreadPoolExecutor(1) as other:
            report = (
                publisher.flush() if flusher == "main" else other.submit(publisher.flush).result()
            )
    assert outcomes(report) == (191, 10, 0, 0)


def test_one_callers_timeout_does_not_end_anothers_wait(lab):
    declare(lab, "q")
    link = lab.link()
    with ConfirmedPublisher(link.url) as publisher, ThreadPoolExecutor() as pool:
        link.stall()
        patient = pool.submit(publisher.publish_and_wait, "", "q", "patient")
        lab.wait_until(lambda: link.frames("Basic.Publish"))
        with pytest.raises(UnconfirmedError, match="after 1 s") as caught:
            publisher.publish_and_wait("", "q", "hasty", timeout=1)
        assert caught.value.report.failures[0].sent
        assert outcomes(publisher.flush(0)) == (0, 0, 0, 0)
        link.resume()
        assert patient.result() == stored_ids(lab, "q")[0]


def test_asyncio_awaits_each_outcome_and_its_loop_goes_on(lab):
    declare(lab, "q")
    link = lab.link()

    async def main():
        link.stall()
        waits = [publisher.publish_async("", key_for(number), "x") for number in range(100)]
        results = asyncio.gather(*waits, return_exceptions=True)
        # With the window full, a blocked loop would not get past this.
        await asyncio.to_thread(lab.wait_until, lambda: len(link.frames("Basic.Publish")) >= 5)
        assert publisher.counters["pending"] == 100 and len(link.frames("Basic.Publish")) == 5
        link.resume()
        return await results

    with ConfirmedPublisher(link.url, window=5) as publisher:
        results = asyncio.run(main())
    assert [each.report.returned for each in results[::20]] == [1] * 5
    assert [each for each in results if isinstance(each, str)] == stored_ids(lab, "q")


def test_with_the_broker_away_the_outcome_comes_and_the_message_is_never_sent(lab):
    declare(lab, "q")
    link, told = lab.link(), []
    with ConfirmedPublisher(link.url, timeout=1, on_outcome=lambda *p: told.append(p)) as publisher:
        link.cut()
        link.stall()
        lab.wait_until(lambda: not publisher.connected)
        late = publisher.publish("", "q", "late")
        assert lab.wait_until(lambda: told) == [("unknown", late)]
        link.resume()
        lab.wait_until(lambda: publisher.connected)
        publisher.publish_and_wait("", "q", "fresh", timeout=10)
        (failure,) = publisher.flush().failures
    assert not failure.sent and lab.drain("q") == ["fresh"]


def test_a_flush_that_runs_out_tells_never_sent_from_perhaps_stored(lab):
    declare(lab, "q")
    link = lab.link()
    with ConfirmedPublisher(link.url, resends=5) as publisher:
        link.stall()
        sent = [publisher.publish("", "q", "x") for _ in range(100)]
        lab.wait_until(lambda: len(link.frames("Basic.Publish")) == 100)
        # The first message to an exchange waits for those before it, and so do the rest.
        unsent = [publisher.publish("amq.direct", "q", "x"), publisher.publish("", "q", "x")]
        report = publisher.flush(0)
        link.resume()
        last = publisher.publish_and_wait("", "q", "x")
    assert outcomes(report) == (0, 0, 0, 102)
    assert [failure.message_id for failure in report.failures if not failure.sent] == unsent
    lab.wait_for("q", ready=101)
    assert set(stored_ids(lab, "q")) == {*sent, last}


def test_it_leaves_a_node_that_has_gone_silent_for_the_next(lab, caplog):
    declare(lab, "q")
    link = lab.link()
    with ConfirmedPublisher([link.url, lab.url]) as publisher:
        link.stall()
        with pytest.raises(UnconfirmedError):
            publisher.publish_and_wait("", "q", "into the silence", timeout=1)
        publisher.publish_and_wait("", "q", "round it")
        assert publisher.counters == {
            **{"confirmed": 1, "returned": 0, "nacked": 0, "unknown": 1},
            **{"resends": 0, "pending": 0, "reconnects": 1},
        }
    assert not publisher.connected and lab.drain("q") == ["round it"]
    assert any(link.address.endpoint in line for line in logged(caplog))
    assert lab.address.password not in "".join(logged(caplog))


def test_a_message_that_awaits_its_flush_does_not_keep_it_on_a_silent_node(lab):
    declare(lab, "q")
    link = lab.link()
    with ConfirmedPublisher([link.url, lab.url], resends=1) as publisher:
        link.stall()
        publisher.publish("", "q", "no deadline yet")
        with pytest.raises(UnconfirmedError):
            publisher.publish_and_wait("", "q", "into the silence", timeout=1)
        publisher.publish_and_wait("", "q", "round it", timeout=30)
    assert sorted(lab.drain("q")) == ["no deadline yet", "round it"]


@pytest.mark.slow
def test_a_queue_that_never_answers_costs_neither_the_connection_nor_the_window():
    with labsupport.open_lab("sick", nodes=3) as lab:
        declare(lab, "sick", queue_type="quorum")
        declare(lab, "sound")
        same_id = pika.BasicProperties(message_id="same")
        with ConfirmedPublisher(lab.url, window=2) as publisher:
            publisher.publish_and_wait("", "sick", "while it is well")
            lab.nodes[1].kill()
            lab.nodes[2].kill()
            for _ in range(6):
                with pytest.raises(UnconfirmedError):
                    publisher.publish_and_wait("", "sick", "x", same_id, timeout=0.3)
                publisher.publish_and_wait("", "sound", "x", timeout=5)
            assert publisher.counters["reconnects"] == 0


def test_an_interrupted_flush_leaves_its_failures_for_the_next(lab):
    with ConfirmedPublisher(lab.url) as publisher:
        for nth in itertools.count(1):
            lost, reports = publisher.publish("", "nowhere", "x"), []
            lab.wait_until(lambda: not publisher.counters["pending"])
            was_interrupted = interrupted(lambda: reports.append(publisher.flush()), nth)  # noqa: B023
            reports.append(publisher.flush())
            assert [failure.message_id for each in reports for failure in each.failures] == [lost]
            if not was_interrupted:
                break


def test_failures_that_on_outcome_got_are_neither_hoarded_nor_raised(lab):
    told = itertools.count()
    with ConfirmedPublisher(lab.url, window=100, on_outcome=lambda *_: next(told)) as publisher:
        tracemalloc.start()
        for number in range(5000):
            publisher.publish("", "nowhere", b"%10000d" % number)
        lab.wait_until(lambda: publisher.counters["returned"] == 5000)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert next(told) == 5000 and held < 10 * 2**20


def test_with_on_outcome_a_program_that_flushes_gets_every_failure(lab, caplog):
    with ConfirmedPublisher(lab.url, on_outcome=lambda *_: None) as publisher:
        reports = []
        for _ in range(2):
            for _ in range(200):
                publisher.publish("", "nowhere", b"x" * 65_536)
            lab.wait_until(lambda: not publisher.counters["pending"])
            reports.append(publisher.flush())
    first, second = reports
    assert first.returned == second.returned == len(second.failures) == 200
    assert any(f"counts {200 - len(first.failures)} failures" in line for line in logged(caplog))


@pytest.mark.parametrize("kind", [ValueError, SystemExit, KeyboardInterrupt])
def test_whatever_on_outcome_raises_is_logged_and_stops_nothing(lab, caplog, kind):
    declare(lab, "q")

    def fail(_outcome, _id):
        raise kind

    with ConfirmedPublisher(lab.url, on_outcome=fail) as publisher:
        for _ in range(3):
            publisher.publish("", "q", "x")
        assert publisher.flush().confirmed == 3
    assert [kind.__name__ in line for line in logged(caplog, "ERROR")] == [True] * 3


def test_an_on_outcome_that_blocks_does_not_hang_the_callers(lab):
    declare(lab, "q")
    entered, release = threading.Event(), threading.Event()

    def block(_outcome, _id):
        entered.set()
        release.wait(60)

    with ConfirmedPublisher(lab.url, on_outcome=block) as publisher, ThreadPoolExecutor() as pool:
        publisher.publish("", "q", "x")
        entered.wait(10)
        waiting = pool.submit(publisher.publish_and_wait, "", "q", "x", timeout=0)
        with pytest.raises(TimeoutError, match="on_outcome"):
            publisher.flush(0)
        assert waiting.exception().report.failures[0].sent
        release.set()


def test_closing_while_threads_publish_refuses_a_message_or_accounts_for_it(lab):
    declare(lab, "q")
    told, taken = [], []
    publisher = ConfirmedPublisher(lab.url, window=50, on_outcome=lambda _, id: told.append(id))

    def keep_publishing(_):
        deadline = time.monotonic() + 30
        with pytest.raises(RuntimeError, match="closed"):
            while time.monotonic() < deadline:
                taken.append(publisher.publish("", "q", "x"))

    with ThreadPoolExecutor(4) as pool:
        endings = pool.map(keep_publishing, range(4))
        lab.wait_until(lambda: len(told) > 200)
        publisher.close()
        list(endings)
    assert sorted(told) == sorted(taken)
