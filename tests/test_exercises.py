import ast
import functools

import nbformat
import pytest

import labsupport
from labsupport.learning.lessons import find_lesson, lessons
from support import EXERCISES, facts

REASON = "# Refused with: "


@functools.cache
def stubs(lesson):
    """The source of each exercise's function, as the learner first sees it."""
    cells = nbformat.read(lesson, as_version=4).cells
    trees = (ast.parse(c.source) for c in cells if "exercise" in c.metadata.get("tags", ()))
    # The cell ends with labsupport.check(lab, NAME).
    return {tree.body[-1].value.args[1].id: ast.unparse(tree.body[:-1]) for tree in trees}


def load(source, name, lab, path="<stub>"):
    namespace = {"__name__": "__main__", "lab": lab}
    exec(compile(source, path, "exec"), namespace)
    return namespace[name]


def reason_for(mistake):
    first_line = mistake.read_text(encoding="utf-8").splitlines()[0]
    assert first_line.startswith(REASON), f"{mistake.name} must say why it is refused."
    return first_line.removeprefix(REASON)


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_each_exercise_has_two_right_answers_and_three_different_mistakes(lesson):
    folder, names = EXERCISES / lesson.stem, set(stubs(lesson))
    assert len(names) >= (1 if lesson == lessons()[0] else 2)
    assert {path.name.split(".")[0] for path in folder.glob("*.*.py")} == names
    for name in names:
        assert (folder / f"{name}.solution.py").exists() and any(folder.glob(f"{name}.right-*.py"))
        assert len({*map(reason_for, folder.glob(f"{name}.mistake*.py"))}) >= 3, name


@pytest.fixture(scope="module")
def lab(broker, request):
    """A lesson's exercises share one, and its nodes, as they do in the notebook."""
    with labsupport.open_lab(request.param.stem, nodes=facts(request.param)["nodes"]) as lab:
        yield lab


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lab", "name"),
    [
        pytest.param(
            lesson,
            name,
            id=f"{lesson.name[:2]}-{name}",
            marks=pytest.mark.xdist_group(f"exercises-{lesson.stem}"),
        )
        for lesson in reversed(lessons())  # The longest first.
        for name in stubs(lesson)
    ],
    indirect=["lab"],
    scope="module",
)
def test_right_answers_pass_and_each_mistake_is_refused_for_its_reason(lab, name):
    source = stubs(find_lesson(lab.lesson))[name]
    stub = load(source, name, lab)
    # An exercise to mend starts from code that runs, and is wrong.
    expected = "unsolved" if "NotImplementedError" in source else "wrong"
    assert labsupport.check(lab, stub).status == expected
    assert f"def {name}(" in labsupport.solution(lab, stub).data
    for path in sorted((EXERCISES / lab.lesson).glob(f"{name}.*.py")):
        verdict = labsupport.check(lab, load(path.read_text(encoding="utf-8"), name, lab, path))
        is_mistake = ".mistake" in path.name
        assert verdict.status == ("wrong" if is_mistake else "solved"), (path.name, verdict)
        if is_mistake:
            assert reason_for(path) in " ".join(verdict.message.split()), path.name


def test_a_renamed_function_and_a_refusal_by_the_broker_are_explained(broker):
    def tell_warehouse(channel, text):
        channel.queue_declare("warehouse")

    with labsupport.open_lab("00-renamed") as lab:
        with pytest.raises(labsupport.LabError, match="are: tell_warehouse"):
            labsupport.check(lab, lambda channel, text: None)
        assert "with durable=True" in labsupport.check(lab, tell_warehouse).message
