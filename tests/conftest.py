import re

import ipc_kernels  # noqa: F401
import pytest
from hypothesis import settings

import labsupport
from labsupport.broker.discovery import borrowed_broker
from labsupport.crashtest.stage import private_node
from shop import QUEUES
from support import stock_node

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# These start first, then the lessons, so that the run ends on short modules with every worker busy.
LONGEST = [
    "test_releases",
    "test_crashtest_verdicts",
    "test_laptop",
    "test_lessons_elsewhere",
    "test_exercises",
    "test_lessons_broken",
]
BOOT_A_NODE = {"private_lab", "node", "stock"}
"""A test with one of these fixtures is slow, with no need of a mark."""


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: a slow test that runs after the rest, by itself")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """One xdist worker runs all of a notebook or a module, unless its tests name other groups."""

    def turn(item):
        name = item.path.stem
        return LONGEST.index(name) if name in LONGEST else len(LONGEST) + name.startswith("test_")

    for item in items:
        if BOOT_A_NODE.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    yield  # To -m and -k.
    # A lesson on private nodes needs no second run there, if nbval compares each cell twice anyway.
    groups = {item.get_closest_marker("xdist_group").args[0] for item in items}
    items[:] = sorted((each for each in items if f"twice-{each.path.stem}" not in groups), key=turn)


@pytest.fixture(scope="session")
def broker():
    with borrowed_broker() as broker:
        yield broker


@pytest.fixture
def lab(broker, request):
    # The end of the name, which has the parameters.
    with labsupport.open_lab(re.sub(r"\W", "_", request.node.name)[-60:]) as lab:
        yield lab


@pytest.fixture
def shop(lab):
    QUEUES.declare_on(lab.url)
    return lab


@pytest.fixture(scope="module")
def private_lab():
    with labsupport.open_lab("private", nodes=1) as lab:
        yield lab


@pytest.fixture(scope="module")
def node():
    """For crash tests to share, in place of booting one each."""
    with private_node() as node:
        yield node


@pytest.fixture(scope="module")
def stock():
    """Someone else's broker: RabbitMQ's own defaults, with the management plugin."""
    with stock_node() as node:
        yield node


@pytest.fixture
def elsewhere(stock, monkeypatch, tmp_path):
    """The stock broker's URL in the environment, and a home of its own."""
    monkeypatch.setenv("RABBITLAB_URL", stock.address.url)
    monkeypatch.delenv("RABBITLAB_MANAGEMENT_URL", raising=False)
    monkeypatch.setenv("RABBITLAB_HOME", str(tmp_path / "home"))
    return stock
