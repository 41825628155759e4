import re
import sys

import nbformat
import pytest

from labsupport import LabError
from labsupport.learning.lessons import find_lesson, lessons
from labsupport.learning.workspace import FOLD, fresh_copy, lay_out
from support import run


def test_copies_are_valid_and_give_nothing_away(tmp_path):
    lay_out(tmp_path)
    for lesson in lessons():
        copy, original = (nbformat.read(path, 4) for path in (tmp_path / lesson.name, lesson))
        nbformat.validate(copy)
        for ours, theirs in zip(copy.cells, original.cells, strict=True):
            unfolded = re.sub("(?s)^" + FOLD.format("(.*?)"), r"\1", ours.source)
            assert unfolded.split() == theirs.source.split()
        assert not any(cell.get("outputs") for cell in copy.cells)


def test_an_answer_is_folded_and_the_next_question_is_not(tmp_path):
    cells = nbformat.read(fresh_copy(find_lesson("05"), tmp_path), 4).cells
    (cell,) = (cell for cell in cells if "A payment failed" in cell.source)
    folded, visible = cell.source.split("</details>")
    assert "A payment failed" in folded and "## At the edges" in visible


def test_a_learners_work_is_never_overwritten(tmp_path):
    lesson = find_lesson("04")
    for name in (lesson.name, "lab"):
        (tmp_path / name).write_text("mine")
    lay_out(tmp_path)
    names = [fresh_copy(lesson, tmp_path).name for _ in range(2)]
    assert names == ["04-routing-fresh-1.ipynb", "04-routing-fresh-2.ipynb"]
    assert (tmp_path / lesson.name).read_text() == (tmp_path / "lab").read_text() == "mine"


@pytest.mark.parametrize(
    "name", ["4", "04", " Routing", "04-routing", "workspace/04-routing.ipynb"]
)
def test_a_lesson_is_found_as_people_name_it(name):
    assert find_lesson(name).stem == "04-routing"


@pytest.mark.parametrize("name", ["", "99", "route"])
def test_an_unknown_lesson_lists_the_known_ones(name):
    with pytest.raises(LabError, match="00-start-here"):
        find_lesson(name)


def test_a_full_disk_leaves_no_broken_notebook(tmp_path):
    script = f"""
import pathlib, resource
from labsupport.learning.workspace import lay_out
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
lay_out(pathlib.Path({str(tmp_path)!r}))
"""
    assert "a disk with room" in run(sys.executable, "-B", "-c", script).stderr
    assert 0 < len(list(tmp_path.iterdir())) < len(lessons())
    lay_out(tmp_path)
    for lesson in lessons():
        nbformat.validate(nbformat.read(tmp_path / lesson.name, 4))
