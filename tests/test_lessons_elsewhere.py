"""The lessons away from the embedded broker, on which `pytest --nbval notebooks/` runs them."""

import copy
import json
import subprocess
import sys

import nbformat
import pytest

from labsupport import ConfirmedPublisher
from labsupport.broker.handshake import brief_channel
from labsupport.learning.lessons import find_lesson, lessons
from support import ON_ANY_BROKER, api_of, code_of, environment, nbval, rabbitlab, succeeded

pytestmark = pytest.mark.slow
NOTHING_LEFT = """
import psutil, threading
assert not psutil.Process().children(recursive=True)
names = [thread.name for thread in threading.enumerate()]
assert not [name for name in names if name.startswith(("pika-ioloop", "confirmed"))]
"""
# Opens the lesson, waits until all the others have too, and prints what each later cell shows.
LEARNER = """
import ast, json, sys
first, *rest = json.loads(sys.argv[1])
names = {"display": lambda value: print(repr(value))}
exec(first, names)
print("open", flush=True)
sys.stdin.readline()
for source in rest:
    *body, last = ast.parse(source).body
    exec(compile(ast.Module(body, []), "cell", "exec"), names)
    exec(compile(ast.Interactive([last]), "cell", "single"), names)
"""


@pytest.fixture(scope="module")
def seats(stock, tmp_path_factory):
    home = tmp_path_factory.mktemp("instructor")
    command = ("classroom", "create", "--seats", 30, "--json")
    with brief_channel(stock.address) as channel:
        channel.queue_declare("orders", durable=True)
    with ConfirmedPublisher(stock.address.url) as publisher:
        publisher.publish("", "orders", "a real order")
    done = rabbitlab(*command, RABBITLAB_URL=stock.address.url, RABBITLAB_HOME=home)
    return json.loads(succeeded(done))


def belongings(stock):
    api = api_of(stock.address)
    queues = [(q["vhost"], q["name"], q["messages"]) for q in api.get("queues")]
    assert ("/", "orders", 1) in queues
    return queues, *(api.get(kind) for kind in ("exchanges", "bindings", "permissions", "policies"))


def with_each_cell_twice(lesson):
    notebook = nbformat.read(lesson, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    notebook.cells = [copy.deepcopy(cell) for cell in code for _ in range(2)]
    notebook.cells.append(nbformat.v4.new_code_cell(NOTHING_LEFT))
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
    return notebook


@pytest.mark.parametrize("lesson", ON_ANY_BROKER, ids=lambda path: path.stem)
def test_in_a_seat_on_a_stock_broker_each_cell_runs_twice_and_nothing_is_left(
    seats, elsewhere, tmp_path, lesson
):
    before = belongings(elsewhere)
    succeeded(nbval(with_each_cell_twice(lesson), tmp_path, RABBITLAB_URL=seats[0]["url"]))
    assert belongings(elsewhere) == before
    assert not list((tmp_path / "home").glob("rabbitmq*"))


@pytest.mark.parametrize(
    "lesson",
    [
        pytest.param(lesson, id=lesson.stem, marks=pytest.mark.xdist_group(f"twice-{lesson.stem}"))
        for lesson in lessons()
        if lesson not in ON_ANY_BROKER
    ],
)
def test_on_private_nodes_each_cell_runs_twice_and_nothing_is_left(broker, tmp_path, lesson):
    succeeded(nbval(with_each_cell_twice(lesson), tmp_path))


def test_as_an_administrator_a_lesson_touches_nothing_else(seats, elsewhere, tmp_path):
    """Lesson 11 is the one that also sets a policy."""
    before = belongings(elsewhere)
    succeeded(nbval(find_lesson("11"), tmp_path))
    assert belongings(elsewhere) == before


@pytest.mark.alone
def test_30_seats_run_lesson_04_at_once(seats, tmp_path):
    notebook = nbformat.read(find_lesson("04"), as_version=4)
    outputs = [output for cell in notebook.cells[2:] for output in cell.get("outputs", ())]
    learners = [
        subprocess.Popen(
            [sys.executable, "-c", LEARNER, json.dumps(code_of(notebook))],
            env=environment(RABBITLAB_URL=seat["url"], RABBITLAB_HOME=tmp_path / seat["seat"]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for seat in seats
    ]
    try:
        assert [learner.stdout.readline() for learner in learners] == ["open\n"] * 30
        for learner in learners:
            learner.stdin.close()
        shown = [learner.stdout.read() for learner in learners]
    finally:
        for learner in learners:
            with learner:
                learner.kill()
    assert shown == ["".join(f"{each.data['text/plain']}\n" for each in outputs)] * 30
