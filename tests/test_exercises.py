import ast
import importlib

import nbformat
import pytest

import labsupport
from labsupport.learning.lessons import SOLUTIONS, find_lesson, lessons
from support import NEED_PRIVATE_NODES, ROOT

WRONG_ANSWERS = ROOT / "tests/wrong_answers"


def stubs(number):
    """The source of each exercise's function, as the learner first sees it."""
    cells = nbformat.read(find_lesson(number), as_version=4).cells
    trees = (ast.parse(c.source) for c in cells if "exercise" in c.metadata.get("tags", ()))
    return {tree.body[0].name: ast.unparse(tree.body[0]) for tree in trees}


def load(source, name):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace[name]


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_each_exercise_has_a_check_a_solution_and_a_wrong_answer(lesson):
    number = lesson.name[:2]
    names = set(stubs(number))
    assert len(names) >= (1 if number == "00" else 2)
    for folder in (SOLUTIONS, WRONG_ANSWERS):
        assert {path.stem[3:] for path in folder.glob(f"{number}-*.py")} == names
    checks = importlib.import_module(f"labsupport.course.checks.lesson_{number}")
    assert names <= set(vars(checks))


@pytest.mark.parametrize(
    "solution",
    [
        pytest.param(
            path, id=path.stem, marks=[pytest.mark.slow] * (path.name[:2] in NEED_PRIVATE_NODES)
        )
        for path in sorted(SOLUTIONS.glob("*.py"))
    ],
)
def test_the_solution_passes_and_the_stub_and_a_wrong_answer_do_not(broker, solution):
    number, name = solution.stem.split("-", 1)
    sources = {
        "unsolved": stubs(number)[name],
        "wrong": (WRONG_ANSWERS / solution.name).read_text(encoding="utf-8"),
        "solved": solution.read_text(encoding="utf-8"),
    }
    nodes = 3 if number == "16" else int(number in NEED_PRIVATE_NODES)
    with labsupport.open_lab(f"{number}-exercises", nodes=nodes) as lab:
        for status, source in sources.items():
            verdict = labsupport.check(lab, load(source, name))
            print(verdict)
            assert verdict.status == status, verdict
        assert labsupport.solution(lab, load(source, name)).data == sources["solved"]


def test_a_renamed_function_is_explained(broker):
    with labsupport.open_lab("00-renamed") as lab, pytest.raises(labsupport.LabError) as caught:
        labsupport.check(lab, lambda channel, text: None)
    assert "tell_warehouse" in str(caught.value)
