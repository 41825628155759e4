"""A slip in a lesson fails nbval in the cell where it shows, with words that say what to change."""

import nbformat
import pytest

from labsupport.learning.lessons import find_lesson
from support import code_of, nbval

DIFFERS = "Cell outputs differ"
NO_ACK = ("channel.basic_ack(method.delivery_tag)", "pass")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lesson", "slip", "fails_at", "told"),
    [
        ("04", ('"north": ["orange"], "s', '"north": ["oragne"], "s'), "workshops = ", DIFFERS),
        ("05", ('"pager": ["*.error"]', '"pager": ["#.error"]'), "keys = [", DIFFERS),
        ("08", ('("", "invoices", body)', '("", "invoice", body)'), "run(single", "routing key"),
        ("10", NO_ACK, "ledgers, replays", "That is the whole prefetch"),
        ("11", ('"dead-letters", **', '"dead-letter", **'), '"order 1")', "which does not exist"),
        ("12", ('data["cents"] <=', 'data["cent"] <='), "def run_the", "KeyError('cent')"),
        ("13", NO_ACK, "def one_packer", "That is the whole prefetch"),
        ("19", ("time.sleep(5)  #", 'time.sleep("5")  #'), "teams = {", "TypeError"),
        ("20", NO_ACK, "start_with(CHANGES)", "That is the whole prefetch"),
        ("21", ("stored + step", "stored + 2"), "ledgers = {}", DIFFERS),
        ("22", ("open_shop(leader=node2)", "open_shop(leader=node3)"), "for column in", DIFFERS),
        ("23", ('v2", "shop", KEY)', 'v2", "shop", "order")'), "plans = {", DIFFERS),
        ("24", ("route('orders'", "route('order'"), "for key in", "Try orders"),
    ],
)
def test_a_slip_is_caught_and_explained(broker, tmp_path, lesson, slip, fails_at, told):
    notebook = nbformat.read(find_lesson(lesson), as_version=4)
    cell = next(c for c in notebook.cells if c.cell_type == "code" and slip[0] in c.source)
    cell.source = cell.source.replace(*slip, 1)
    number = next(n for n, source in enumerate(code_of(notebook)) if fails_at in source)
    done = nbval(notebook, tmp_path)
    assert f"FAILED lesson.ipynb::Cell {number} " in done.stdout
    # nbval quotes the cell's source too, which must not be what has the words.
    assert told in done.stdout.replace(code_of(notebook)[number], "")
