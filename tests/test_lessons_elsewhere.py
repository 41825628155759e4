import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from labsupport import ConfirmedPublisher
from labsupport.broker.handshake import brief_channel
from labsupport.learning.lessons import find_lesson
from support import ON_ANY_BROKER, api_of, nbval, rabbitlab, succeeded

pytestmark = pytest.mark.slow
MEMORY_FOR_ONE_LEARNER = 400 * 2**20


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
    return queues, api.get("bindings"), api.get("permissions"), api.get("policies")


@pytest.mark.parametrize("role", ["administrator", "seat"])
@pytest.mark.parametrize("lesson", ON_ANY_BROKER, ids=lambda path: path.stem)
def test_a_lesson_passes_on_a_stock_broker_and_touches_nothing(
    seats, elsewhere, tmp_path, lesson, role
):
    before = belongings(elsewhere)
    assert ("/", "orders", 1) in before[0]
    url = seats[0]["url"] if role == "seat" else elsewhere.address.url
    succeeded(nbval(lesson, tmp_path, RABBITLAB_URL=url))
    assert belongings(elsewhere) == before
    assert not list((tmp_path / "home").glob("rabbitmq*"))


def test_30_seats_run_lesson_04_at_once(seats, tmp_path):
    def learn(seat):
        folder = tmp_path / seat["seat"]
        return nbval(find_lesson("04"), folder, RABBITLAB_URL=seat["url"], RABBITLAB_HOME=folder)

    at_once = max(2, psutil.virtual_memory().available // MEMORY_FOR_ONE_LEARNER)
    with ThreadPoolExecutor(at_once) as pool:
        assert len([succeeded(done) for done in pool.map(learn, seats)]) == 30
