"""Each right answer is tied to its experiment's stored output, which nbval compares."""

import re
import sys

import nbformat
import pytest

from labsupport.learning.lessons import lessons
from labsupport.learning.predictions import questions_in
from support import ROOT, run, succeeded


def role(cell):
    tags = cell.metadata.get("tags", ())
    marks = {
        "q": "prediction" in cell.metadata,
        "x": "experiment" in tags,
        "e": "explanation" in tags,
    }
    return next((mark for mark, has in marks.items() if has), cell.cell_type[0])


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_each_question_has_an_experiment_an_explanation_and_its_evidence(lesson):
    cells, questions = nbformat.read(lesson, 4).cells, questions_in(lesson)
    assert re.fullmatch("([mc]|qxc*e)*", "".join(map(role, cells)))
    assert [role(cell) == "q" for cell in cells] == ["**Predict.**" in c.source for c in cells]
    assert len({question.name for question in questions}) == len(questions)
    for question in questions:
        assert question.lesson == lesson.stem and question.truth
        assert question.evidence, f"The output no longer shows the answer to {question.name}."
        if question.choices:
            assert 2 <= len(set(question.choices)) == len(question.choices) <= 5
            assert question.answer in question.choices
        else:
            assert type(question.answer) is int
            assert re.search(rf"\b{question.answer}\b", question.evidence.replace(",", ""))


def test_the_page_of_beliefs_is_up_to_date():
    generated = succeeded(run(ROOT / ".ci/beliefs", PYTHON=sys.executable))
    assert (ROOT / "docs/beliefs.md").read_text(encoding="utf-8") == generated
