"""An instructor's own lesson, exactly as docs/writing-a-lesson.md gives it, and `./lab record`."""

import base64
import io
import re

import nbformat
import pytest
from PIL import Image

import labsupport
from support import ROOT, nbval, rabbitlab, succeeded

pytestmark = pytest.mark.slow


@pytest.fixture
def lesson(broker, tmp_path):
    page = (ROOT / "docs/writing-a-lesson.md").read_text(encoding="utf-8")
    cells = []
    for place, source in re.findall(r"(?s)```python\n# (.*?)\n(.*?)```", page):
        if place.endswith(".py"):
            (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / place).write_text(source)
        else:
            cells.append(nbformat.v4.new_code_cell(source.strip()))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "receipts.ipynb")
    return tmp_path / "receipts.ipynb"


def record(lesson, change=lambda cells: None):
    notebook = nbformat.read(lesson, 4)
    change(notebook.cells)
    nbformat.write(notebook, lesson)
    return rabbitlab("record", lesson), nbformat.read(lesson, 4).cells


def test_the_example_is_recorded_validated_and_checked(lesson):
    done, cells = record(lesson)
    assert succeeded(done) == "Recorded receipts.ipynb\n" and not done.stderr
    assert cells[2].outputs[0].data["text/plain"].startswith("Not solved yet")
    succeeded(nbval(lesson, lesson.parent))

    def answer(cells):
        right = (lesson.parent / "exercises/receipts/declare_receipts.solution.py").read_text()
        sources = (right, right.replace(": 3", ": 4"))
        checked = (f"{each}\nlabsupport.check(lab, declare_receipts)" for each in sources)
        cells[2:3] = map(nbformat.v4.new_code_cell, checked)

    right, wrong = (cell.outputs[0].data["text/plain"] for cell in record(lesson, answer)[1][2:4])
    assert right.startswith("Solved.") and "observed: ['receipt 2'" in wrong


def test_only_a_changed_picture_gets_new_bytes_and_a_failure_changes_nothing(lesson):
    def picture(cells):
        return cells[1].outputs[0].data["image/png"]

    def encode_differently(cells):
        png = io.BytesIO()
        Image.open(io.BytesIO(base64.b64decode(picture(cells)))).save(png, "png", compress_level=1)
        cells[1].outputs[0].data["image/png"] = base64.b64encode(png.getvalue()).decode()
        stored.append(picture(cells))

    stored = [picture(record(lesson)[1])]
    assert picture(record(lesson, encode_differently)[1]) == stored[1] != stored[0]
    renamed = record(lesson, lambda c: c[1].update(source=c[1].source.replace("receipts", "x")))
    assert picture(renamed[1]) not in stored
    done, cells = record(lesson, lambda cells: cells[1].update(source="1 / 0"))
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr
    assert picture(cells) == picture(renamed[1])


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("lab.url", "shows a password"),
        ("print(lab.folder)", "the lab's folder"),
        ("with open('receipts.ipynb', 'a') as file: file.write(' ')", "was saved while it ran"),
    ],
)
def test_a_recording_stores_no_secret_and_overwrites_no_edit(lesson, source, told):
    done, cells = record(lesson, lambda cells: cells[1].update(source=source))
    assert done.returncode == 1 and told in done.stderr and not cells[1].outputs


def test_an_authors_mistake_is_neither_solved_nor_put_on_the_learner(lesson, monkeypatch):
    def declare_receipts(channel):
        pass

    monkeypatch.chdir(lesson.parent)
    checks = lesson.parent / "exercises/receipts/checks.py"
    with labsupport.open_lab("receipts") as lab:
        checks.write_text("def declare_receipts(lab, answer):\n    return False")
        with pytest.raises(labsupport.LabError, match="returned False"):
            labsupport.check(lab, declare_receipts)
        checks.write_text("def declare_receipts(lab, answer):\n    run_on_chanel()")
        assert "line 2 of checks.py: NameError" in labsupport.check(lab, declare_receipts).message
