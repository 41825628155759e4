"""What the workspace remembers, and `./lab progress` and `./lab review`."""

import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labsupport
from labsupport.learning import predictions
from labsupport.learning.lessons import find_lesson, lessons
from labsupport.learning.progress import Progress
from labsupport.learning.workspace import lay_out
from labsupport.tools.review import review
from support import nbval, rabbitlab, run, succeeded

SOLVE = """
import labsupport
def tell_warehouse(channel, text):
    channel.queue_declare("warehouse", durable=True)
    channel.basic_publish("", "warehouse", text)
with labsupport.open_lab("00-start-here") as lab:
    assert labsupport.check(lab, tell_warehouse)
"""
FORMAT_1 = b"""
{"format": 1, "time": 1.5, "kind": "verdict", "lesson": "04-routing", "name": "move_green", "status": "solved"}
{"format": 1, "time": 2.5, "kind": "prediction", "lesson": "04-routing", "name": "x", "said": 3, "right": false}"""  # noqa: E501


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("RABBITLAB_UNRECORDED", raising=False)
    lay_out(tmp_path / "workspace")
    monkeypatch.chdir(tmp_path / "workspace")
    return tmp_path / "workspace"


def solved(folder):
    return {row["lesson"]: row["solved"] for row in Progress(folder).rows() if row["solved"]}


@pytest.mark.slow
def test_a_learners_verdict_is_recorded_and_a_test_runs_is_not(broker, folder):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SOLVE)])
    succeeded(nbval(notebook, folder))
    succeeded(rabbitlab("record", folder / "lesson.ipynb"))
    succeeded(run(sys.executable, "-c", SOLVE, cwd=folder.parent))
    assert solved(folder) == {} and repr(labsupport.course_map()) == "Nothing is recorded yet."
    succeeded(run(sys.executable, "-c", SOLVE, cwd=folder))
    assert solved(folder) == {"00-start-here": ["tell_warehouse"]}
    assert repr(labsupport.course_map()).startswith("✔ 00-start-here           1 of 1 solved")


def test_the_command_has_a_row_for_each_lesson():
    rows = json.loads(succeeded(rabbitlab("progress", "--json")))
    assert [row["lesson"] for row in rows][: len(lessons())] == [each.stem for each in lessons()]
    assert all(isinstance(row["solved"], list) for row in rows)


def test_several_kernels_record_at_once(folder):
    script = """
import pathlib, sys
from labsupport.learning.progress import Progress
for n in range(200):
    Progress(pathlib.Path()).add("verdict", sys.argv[1], str(n), status="solved")
"""
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: succeeded(run(sys.executable, "-c", script, name)), "abcd"))
    assert [len(names) for names in solved(folder).values()] == [200] * 4


@given(st.binary(max_size=40) | st.builds(lambda cut: FORMAT_1[:cut], st.integers(0, 100)))
def test_damage_costs_only_the_damaged_line(tmp_path_factory, damage):
    folder = tmp_path_factory.mktemp("workspace")
    (folder / ".rabbitlab").mkdir()
    (folder / ".rabbitlab/progress.jsonl").write_bytes(FORMAT_1 + b"\n" + damage)
    Progress(folder).add("verdict", "01-simple", "send_order", status="solved")
    assert solved(folder) == {"01-simple": ["send_order"], "04-routing": ["move_green"]}
    assert Progress(folder).to_review() == {("04-routing", "x")}


def test_a_record_that_cannot_be_written_stops_no_lesson(broker, folder):
    (folder / ".rabbitlab/progress.jsonl").mkdir()
    succeeded(run(sys.executable, "-c", SOLVE, cwd=folder))


def test_review_asks_what_was_wrong_until_it_is_right(folder, monkeypatch, capsys):
    def answer(typed):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        review(folder)
        return " ".join(capsys.readouterr().out.split())

    choice, _, number, *_ = predictions.questions_in(find_lesson("01"))
    predictions.note("00-start-here/no-consumer", "The queue keeps all three", True)
    predictions.note(f"01-simple/{choice.name}", choice.choices[0], False)
    predictions.note(f"01-simple/{number.name}", 3, False)
    shown = answer("")
    assert "2 of 2" in shown and "01-simple.ipynb" in shown and "The answer:" not in shown
    assert "disconnected: 4 ready" in answer("\n\n")
    shown = answer(f"nine\n9\n {choice.choices.index(choice.answer) + 1}.\n5\n")
    assert shown.count("Right.") == shown.count("will come again") == 1
    assert "1 of 1" in answer("4\n") and answer("").startswith("Nothing to review")
    (row,) = (row for row in Progress(folder).rows() if row["lesson"] == "01-simple")
    assert (row["predicted"], row["predicted_right"], row["to_review"]) == (2, 0, 0)
