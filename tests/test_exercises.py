import ast

import nbformat
import pytest

import labsupport
from labsupport.learning.lessons import find_lesson, lessons
from support import EXERCISES, facts

REASON = "# Refused with: "


def stubs(lesson):
    """The source of each exercise's function, as the learner first sees it."""
    cells = nbformat.read(lesson, as_version=4).cells
    trees = (ast.parse(c.source) for c in cells if "exercise" in c.metadata.get("tags", ()))
    return {tree.body[0].name: ast.unparse(tree.body[0]) for tree in trees}


def load(source, name):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace[name]


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_each_exercise_has_a_solution_and_a_mistake(lesson):
    names = set(stubs(lesson))
    assert len(names) >= (1 if lesson == lessons()[0] else 2)
    for kind in ("solution", "mistake*"):
        files = (EXERCISES / lesson.stem).glob(f"*.{kind}.py")
        assert {path.name.split(".")[0] for path in files} == names


@pytest.mark.parametrize(
    ("lesson", "name"),
    [
        pytest.param(
            lesson,
            name,
            id=f"{lesson.name[:2]}-{name}",
            marks=[pytest.mark.slow] * bool(facts(lesson)["nodes"]),
        )
        for lesson in lessons()
        for name in stubs(lesson)
    ],
)
def test_the_solution_passes_and_each_mistake_is_refused_for_its_reason(broker, lesson, name):
    folder = EXERCISES / lesson.stem
    solution = (folder / f"{name}.solution.py").read_text(encoding="utf-8")
    cases = [(stubs(lesson)[name], "unsolved", name)]
    for path in folder.glob(f"{name}.mistake*.py"):
        source = path.read_text(encoding="utf-8")
        assert source.startswith(REASON), f"{path.name} must say why it is refused."
        cases.append((source, "wrong", source.splitlines()[0].removeprefix(REASON)))
    with labsupport.open_lab(lesson.stem, nodes=facts(lesson)["nodes"]) as lab:
        for source, status, words in [*cases, (solution, "solved", "Solved.")]:
            verdict = labsupport.check(lab, load(source, name))
            assert verdict.status == status, verdict
            assert words in " ".join(verdict.message.split())
        assert labsupport.solution(lab, load(solution, name)).data == solution


def test_a_renamed_function_and_a_refusal_by_the_broker_are_explained(broker):
    def tell_warehouse(channel, text):
        channel.queue_declare("warehouse")

    with labsupport.open_lab(find_lesson("00").stem) as lab:
        with pytest.raises(labsupport.LabError, match="are: tell_warehouse"):
            labsupport.check(lab, lambda channel, text: None)
        assert "with durable=True" in labsupport.check(lab, tell_warehouse).message
