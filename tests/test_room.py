"""What the instructor learns of the seats' verdicts and predictions."""

import csv
import io
import json
from dataclasses import replace

import nbformat
import pytest
from nbclient import NotebookClient

import labsupport
from labsupport import LabError
from labsupport.broker.address import parse_url
from labsupport.broker.discovery import find_broker
from labsupport.broker.handshake import brief_channel
from labsupport.learning import predictions, reporting
from labsupport.learning.lessons import find_lesson
from labsupport.learning.reporting import QUEUE, SeatReport
from labsupport.tools.classroom import Classroom
from support import api_of, rabbitlab, succeeded

QUESTION = "00-start-here/no-consumer"


@pytest.fixture
def room(elsewhere, monkeypatch):
    """`room.sit(1)` puts that seat in the environment. `room.command` is the instructor's."""
    monkeypatch.delenv("RABBITLAB_UNRECORDED", raising=False)
    classroom = Classroom(find_broker())
    seats = [parse_url(seat.url) for seat in classroom.create(3)]

    def sit(number):
        monkeypatch.setenv("RABBITLAB_URL", seats[number - 1].url)
        return seats[number - 1]

    classroom.sit = sit
    classroom.command = lambda *words: succeeded(
        rabbitlab("classroom", *words, RABBITLAB_URL=elsewhere.address.url)
    )
    yield classroom
    classroom.remove()


def attempt(lab, queue):
    def tell_warehouse(channel, text):
        channel.queue_declare("warehouse", durable=True)
        channel.basic_publish("", queue, text)

    return labsupport.check(lab, tell_warehouse)


def test_done_stuck_and_idle_are_told_apart_and_survive_a_reset(room):
    room.sit(1)
    with labsupport.open_lab("00-start-here") as lab:
        assert not attempt(lab, "wrong") and attempt(lab, "warehouse")
    room.sit(2)
    with labsupport.open_lab("00-start-here") as lab:
        assert not any(attempt(lab, "wrong") for _ in range(3))
        assert QUEUE not in lab.topology().text
    room.command("reset", 2)
    room.sit(3)
    with labsupport.open_lab("04-routing"):
        rows = json.loads(room.command("status", "--json"))
        lines = [" ".join(line.split()) for line in room.command("status").splitlines()[1:]]
    assert [row["lesson"] for row in rows] == ["00-start-here", "00-start-here", "04-routing"]
    assert [row["solved"] for row in rows] == [["00-start-here/tell_warehouse"], [], []]
    assert [bool(row["failing"]) for row in rows] == [False, True, False]
    assert lines[0].endswith("solved tell_warehouse")
    assert lines[1].endswith("FAILING tell_warehouse for 0 min (try 3)")


def test_each_failing_exercise_keeps_its_count_and_the_lesson_is_the_latest(room):
    room.sit(1)
    with labsupport.open_lab("13-prefetch"):
        for name in "abab":
            reporting.report_verdict("14-durability", name, solved=False)
        reporting.report_verdict("14-durability", "c", solved=True)
        row = room.status()[0]
        assert row["lesson"] == "14-durability"
        assert [(each["exercise"][-1], each["tries"]) for each in row["failing"]] == [
            ("b", 2),
            ("a", 2),
        ]
    with labsupport.open_lab("15-idempotency"):
        assert room.status()[0]["lesson"] == "15-idempotency"
        assert "FAILING" not in room.command("status")
    assert room.command("export").count(",failing") == 2


def test_an_untouched_exercise_to_mend_is_no_attempt(room, tmp_path):
    room.sit(1)
    notebook = nbformat.read(find_lesson("02"), 4)
    mend = next(cell for cell in notebook.cells if "def start_careful_packer" in cell.source)
    edited = nbformat.v4.new_code_cell(f"# My first try\n{mend.source}")
    notebook.cells = [notebook.cells[1], mend, edited]
    NotebookClient(notebook).execute(cwd=tmp_path)
    assert [each["tries"] for each in room.status()[0]["failing"]] == [1]


def test_the_tally_counts_first_answers_and_the_export_keeps_text_as_text(room):
    for seat, said in (1, "The queue keeps all three"), (2, "=1+1\x1b[2J"), (1, "a second try"):
        room.sit(seat)
        predictions.note(QUESTION, said, False)
    tally = room.command("tally", "0", 1)
    assert "2 of 3 seats" in tally and "\x1b" not in tally and "second try" not in tally
    assert "1 ██████████ The queue keeps all three" in " ".join(tally.split())
    rows = list(csv.DictReader(io.StringIO(room.command("export"))))
    assert [row["result"] for row in rows] == ["The queue keeps all three", "'=1+1?[2J", ""]


def test_a_seat_can_neither_read_anothers_report_nor_write_it(room):
    theirs, mine = room.sit(1), room.sit(2)
    SeatReport(solved=["a/b"]).store(api_of(theirs), theirs.vhost)
    with pytest.raises(LabError, match="Too few rights"):
        SeatReport.fetch(api_of(mine), theirs.vhost)
    with pytest.raises(LabError, match="Too few rights"):
        SeatReport().store(api_of(mine), theirs.vhost)
    assert room.reports()["seat-01"].solved == ["a/b"]


@pytest.mark.parametrize("junk", [b"\xff", b"[]", b'{"lesson": 1}', b"[" * 5000])
def test_junk_in_one_report_troubles_nobody(room, junk):
    seat = room.sit(1)
    predictions.note(QUESTION, "x", False)
    with brief_channel(seat) as channel:
        channel.basic_publish("", QUEUE, junk)
        channel.queue_declare(QUEUE, passive=True)
    assert room.command("status").count("seat-0") == 3


def test_a_lesson_works_the_same_if_reporting_fails(room, monkeypatch):
    seat = room.sit(1)
    with labsupport.open_lab("00-start-here") as lab:
        monkeypatch.setenv("RABBITLAB_URL", replace(seat, port=1).url)
        assert attempt(lab, "warehouse")
    assert room.reports()["seat-01"] == SeatReport()
