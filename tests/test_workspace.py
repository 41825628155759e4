import re
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import nbformat
import pytest

from labsupport import LabError
from labsupport.learning import workspace
from labsupport.learning.lessons import find_lesson, lessons
from labsupport.learning.workspace import FOLD, fresh_copy, lay_out, where_stopped
from support import ROOT, run


def test_copies_are_valid_and_give_nothing_away(tmp_path):
    lay_out(tmp_path)
    for lesson in lessons():
        copy, original = (nbformat.read(path, 4) for path in (tmp_path / lesson.name, lesson))
        nbformat.validate(copy)
        for ours, theirs in zip(copy.cells, original.cells, strict=True):
            unfolded = re.sub("(?s)^" + FOLD.format("(.*?)"), r"\1", ours.source)
            assert unfolded.split() == theirs.source.split()
        assert not any(cell.get("outputs") for cell in copy.cells)


def test_each_explanation_is_folded_and_nothing_else(tmp_path):
    for cell in nbformat.read(fresh_copy(find_lesson("05"), tmp_path), 4).cells:
        is_folded = cell.source.startswith(FOLD.partition("{")[0])
        assert is_folded == ("explanation" in cell.metadata.get("tags", ()))


def change(path, edit):
    notebook = nbformat.read(path, 4)
    edit(notebook)
    nbformat.write(notebook, path)


WORK = {
    "edited": lambda notebook: notebook.cells[0].update(source="my note"),
    "added": lambda notebook: notebook.cells.append(nbformat.v4.new_code_cell()),
    "run": lambda notebook: notebook.cells[1].update(execution_count=1),
    "predicted": lambda notebook: notebook.cells[6].metadata.update(my_prediction={"said": 1}),
}


@pytest.mark.parametrize("work", WORK)
def test_after_a_pull_only_untouched_copies_refresh_and_the_rest_are_told_once(tmp_path, work):
    ZipFile(ROOT / "tests/samples/8870392/workspace.zip").extractall(tmp_path)
    mine, opened = tmp_path / "00-start-here.ipynb", tmp_path / "01-simple.ipynb"
    change(mine, WORK[work])
    change(opened, lambda notebook: notebook.metadata.language_info.update(version="3.14"))
    before = mine.read_bytes()
    assert lay_out(tmp_path) == ["00-start-here"] and lay_out(tmp_path) == []
    assert mine.read_bytes() == before and where_stopped(tmp_path) == mine
    assert opened.read_bytes() == fresh_copy(find_lesson("01"), tmp_path).read_bytes()


def test_a_later_change_to_a_lesson_is_told_again(tmp_path, monkeypatch):
    course = [shutil.copy(lesson, tmp_path) for lesson in lessons()[:2]]
    monkeypatch.setattr(workspace, "lessons", lambda: list(map(Path, course)))
    folder = tmp_path / "workspace"
    lay_out(folder)
    assert where_stopped(folder).name == "00-start-here.ipynb"
    change(folder / "01-simple.ipynb", WORK["run"])
    assert lay_out(folder) == [] and where_stopped(folder).name == "01-simple.ipynb"
    for text in ("better", "better still"):
        for lesson in course:
            change(lesson, lambda notebook, text=text: notebook.cells[0].update(source=text))
        assert lay_out(folder) == ["01-simple"]
        assert nbformat.read(folder / "00-start-here.ipynb", 4).cells[0].source == text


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
    room = fresh_copy(lessons()[0], tmp_path / "elsewhere").stat().st_size
    script = f"""
import pathlib, resource
from labsupport.learning.workspace import lay_out
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
lay_out(pathlib.Path({str(tmp_path)!r}))
"""
    assert "a disk with room" in run(sys.executable, "-B", "-c", script).stderr
    assert 0 < len(list(tmp_path.glob("*.ipynb*"))) < len(lessons())
    lay_out(tmp_path)
    for lesson in lessons():
        nbformat.validate(nbformat.read(tmp_path / lesson.name, 4))
