import nbformat
import pytest

from labsupport.learning.lessons import find_lesson
from support import nbval


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lesson", "sound", "broken"),
    [
        ("04", '"north": ["orange"], "south"', '"north": ["oragne"], "south"'),
        ("05", '"pager": ["*.error"]', '"pager": ["#.error"]'),
        ("02", "channel.basic_ack(method.delivery_tag)", "pass"),
        ("10", "channel.basic_ack(3, multiple=True)", "pass"),
        ("11", '"x-dead-letter-exchange": "dead-letters", ', ""),
        ("08", "if answer.multiple", "if False"),
    ],
)
def test_nbval_fails_a_broken_copy(broker, tmp_path, lesson, sound, broken):
    notebook = nbformat.read(find_lesson(lesson), as_version=4)
    cell = next(c for c in notebook.cells if c.cell_type == "code" and sound in c.source)
    cell.source = cell.source.replace(sound, broken, 1)
    done = nbval(notebook, tmp_path)
    assert done.returncode == 1
    assert "Notebook cell execution failed" in done.stdout
