"""A lesson's facts are in its metadata. Whatever repeats them must agree."""

import ast
import itertools
import re

import nbformat
import pytest

from labsupport.learning.lessons import lessons
from support import ROOT, code_of, facts


def parts():
    return itertools.groupby(lessons(), lambda lesson: facts(lesson)["part"])


def test_the_readmes_table():
    rows = []
    for part, members in parts():
        rows.append(f"| | **{part}** | | |")
        for lesson in members:
            row = "| {number} | [{title}](notebooks/{file}) | {summary} | {minutes} |"
            rows.append(row.format(number=lesson.name[:2], file=lesson.name, **facts(lesson)))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert "---:|\n" + "\n".join(rows) + "\n\n" in readme
    assert f"in {len(lessons())} Jupyter notebooks" in readme


def test_the_course_map():
    def link(lesson):
        return f"[{lesson.name[:2]} {facts(lesson)['title']}]({lesson.name})"

    rows = (f"| **{part}** | {' · '.join(map(link, members))} |" for part, members in parts())
    prose = "\n".join(cell.source for cell in nbformat.read(lessons()[0], 4).cells)
    assert "---|\n" + "\n".join(rows) + "\n\n" in prose


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_a_lesson_agrees_with_its_facts_and_has_no_bare_assertion(lesson):
    notebook, known = nbformat.read(lesson, 4), facts(lesson)
    assert notebook.cells[0].source.startswith(f"# {lesson.name[:2]} · {known['title']}")
    assert f"**{known['minutes']} minutes" in notebook.cells[0].source
    nodes = f", nodes={known['nodes']}" * bool(known["nodes"])
    assert f'open_lab("{lesson.stem}"{nodes})' in code_of(notebook)[0]
    statements = ast.walk(ast.parse("\n".join(code_of(notebook))))
    assert not [ast.unparse(e) for e in statements if isinstance(e, ast.Assert) and not e.msg]


def test_the_docs_name_the_lessons_that_need_private_nodes():
    *others, last = (lesson.name[:2] for lesson in lessons() if facts(lesson)["nodes"])
    for page in ("README.md", "docs/setup.md", "docs/teaching.md"):
        text = " ".join((ROOT / page).read_text(encoding="utf-8").split())
        assert re.search(f"Lessons {', '.join(others)} and {last} ", text), page
