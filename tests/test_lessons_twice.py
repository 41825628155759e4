import copy

import nbformat
import pytest

from labsupport.learning.lessons import lessons
from support import nbval, succeeded

BEFORE_CLOSING = "api, vhost, own = lab.broker.api, lab.address.vhost, lab.broker.kind == 'private'"
NOTHING_LEFT = """
import psutil, threading
assert own or api.get("vhosts", vhost) is None
assert not psutil.Process().children(recursive=True)
names = [thread.name for thread in threading.enumerate()]
assert not [name for name in names if name.startswith(("pika-ioloop", "confirmed"))]
"""


@pytest.mark.slow
@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_each_cell_gives_its_stored_output_twice_and_nothing_is_left(broker, lesson, tmp_path):
    notebook = nbformat.read(lesson, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    cells = [copy.deepcopy(cell) for cell in code for _ in range(2)]
    cells.insert(-2, nbformat.v4.new_code_cell(BEFORE_CLOSING))
    cells.append(nbformat.v4.new_code_cell(NOTHING_LEFT))
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    notebook.cells = cells
    succeeded(nbval(notebook, tmp_path))
