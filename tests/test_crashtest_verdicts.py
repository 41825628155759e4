"""Sound programs pass, and each flaw fails its own drill. RABBITLAB_SEEDS=10 repeats it all."""

import os
import sys

import pytest

from flaws import FLAWED, SOUND
from labsupport import crashtest
from labsupport.broker.node import free_port
from labsupport.learning.lessons import find_lesson
from support import ROOT, run, succeeded

pytestmark = pytest.mark.slow
each_seed = pytest.mark.parametrize("seed", range(1, int(os.getenv("RABBITLAB_SEEDS", "1")) + 1))


@pytest.fixture(scope="module", autouse=True)
def amqplib(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    succeeded(run("npm", "install", "--no-audit", "--prefix", folder, "amqplib@2.4.6"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_PATH", str(folder / "node_modules"))
        yield


@each_seed
@pytest.mark.parametrize("case", SOUND, ids=str)
def test_a_sound_program_passes_every_drill(node, tmp_path, case, seed):
    report = case.run(tmp_path, node=node, seed=seed)
    assert report.verdict == "passed", str(report)
    assert all(each.messages and (each.lost, each.twice) == (0, 0) for each in report.drills)


@each_seed
@pytest.mark.parametrize("case", FLAWED, ids=str)
def test_a_flaw_fails_its_drill_with_its_cause(node, tmp_path, case, seed):
    report = case.run(tmp_path, node=node, seed=seed, patience=3)
    assert report.failed == [case.drill], str(report)
    assert report[case.drill].cause.name == case.cause, str(report)
    assert find_lesson(report[case.drill].cause.lesson)


def example(name, **variables):
    settings = {"PYTHONPATH": ROOT / "labsupport", **variables}
    words = (f"{name}={value}" for name, value in settings.items())
    return ["env", *words, sys.executable, ROOT / "examples" / name]


def test_the_example_worker_passes(node, tmp_path):
    db = tmp_path / "charges.db"
    rows = f"sqlite3.connect('{db}').execute('SELECT order_id FROM charges')"
    effects = f'{sys.executable} -Ic "import sqlite3; [print(*row) for row in {rows}]"'
    report = crashtest.consumer(example("worker.py", CHARGES_DB=db), effects=effects, node=node)
    assert report.verdict == "passed", str(report)
    assert report["poison"].notes == ["The bad message is in orders.parked."]


def test_the_example_checkout_passes(node):
    port = free_port()
    order = '{"id": "{id}", "cents": 2400}'
    request = f"curl -fsS --noproxy '*' 127.0.0.1:{port}/orders -d '{order}'"
    report = crashtest.publisher(example("checkout.py", PORT=port), request=request, node=node)
    assert report.verdict == "passed", str(report)
