"""Workers, and the events that they and the notebook record."""

import ctypes
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import labsupport
from labsupport import LabError, record
from labsupport.waiting import poll


def test_what_a_worker_recorded_survives_sigkill(lab):
    def work():
        record("step", 1, note=b"bytes")
        labsupport.crash()
        record("step", 2)

    worker = lab.worker(work, name="Ann")
    assert worker.join() is None and worker.was_killed
    assert [(e.id, e.who, e.details) for e in lab.events()] == [(1, "Ann", {"note": "bytes"})]


def test_a_workers_result_and_exception_reach_the_notebook(lab):
    assert lab.worker(lambda a, b: a + b, 2, 3).join() == 5
    lab.worker(lambda: {}["address"])
    with pytest.raises(LabError, match="KeyError: 'address'"):
        lab.wait_until(lambda: False)


def test_misuse_of_workers_is_explained(lab):
    with pytest.raises(LabError, match=r"lab\.url"):
        lab.worker(lambda: lab.counts("q"))
    with pytest.raises(LabError, match="cannot travel"):
        lab.worker(print, lab.connect())
    with pytest.raises(LabError, match="only in a worker"):
        labsupport.crash()


@pytest.mark.parametrize("id", [("order", 1), ("a", ("b", 2)), "a\nb", 7])
def test_an_event_keeps_its_id(lab, id):
    record("accepted", id)
    assert lab.ledger().ids("lost") == [id]


def test_numpy_numbers_count_as_pythons(lab):
    for number in np.arange(3):
        record("accepted", number, share=np.float32(0.5))
        record("processed", int(number))
    assert (lab.ledger()["processed"], lab.ledger()["lost"]) == (3, 0)
    assert lab.events()[0].details == {"share": 0.5}


def test_one_id_in_two_forms_is_refused_and_not_called_lost(lab):
    record("accepted", 1)
    record("processed", b"1")
    with pytest.raises(LabError, match="both 1 and '1'"):
        lab.ledger()
    lab.reset()
    record("accepted", (1, 2))
    record("processed", ("1", "2"))
    with pytest.raises(LabError, match="recorded as both"):
        lab.ledger()


def test_an_exception_in_a_workers_thread_reaches_the_notebook(lab):
    def work():
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start()
        thread.join()

    with pytest.raises(LabError, match="ZeroDivisionError"):
        lab.worker(work).join()


def test_events_are_exact_while_threads_and_workers_record_and_read(lab):
    def write(name):
        for number in range(3000):
            record("processed", (name, number))

    def read():
        while not finished.is_set():
            lab.events()

    finished = threading.Event()
    workers = [lab.worker(write, name) for name in "ab"]
    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        list(pool.map(write, "cd"))
        for worker in workers:
            worker.join()
        finished.set()
        for reader in readers:
            reader.result()
    ids = [event.id for event in lab.events()]
    for name in "abcd":
        assert [number for who, number in ids if who == name] == list(range(3000))


def test_events_keep_their_order_across_processes_when_the_clock_is_set_back(lab, monkeypatch):
    record("step", 1)
    lab.worker(record, "step", 2).join()
    monkeypatch.setattr(time, "time", lambda: 0.0)
    record("step", 3)
    assert [event.id for event in lab.events()] == [1, 2, 3]


@pytest.mark.parametrize(
    ("die", "how"),
    [(lambda: ctypes.string_at(0), "Segmentation"), (lambda: os._exit(0), "status 0")],
)
def test_a_worker_that_breaks_down_is_an_error(lab, die, how):
    worker = lab.worker(die)
    with pytest.raises(LabError, match=how):
        lab.wait_until(lambda: False)
    assert not worker.was_killed


@pytest.mark.parametrize("end", ["kill", "crash", "return"])
def test_a_workers_child_ends_with_it(lab, end):
    def work():
        record("child", subprocess.Popen(["sleep", "600"]).pid)
        {"kill": labsupport.run_until_stopped, "crash": labsupport.crash, "return": int}[end]()

    worker = lab.worker(work)
    lab.wait_for_events("child")
    worker.kill() if end == "kill" else worker.join()

    def is_gone():
        try:
            return psutil.Process(lab.events()[0].id).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    poll(is_gone, 10, lambda: "The child lives on.")
