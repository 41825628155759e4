import json
import time

import httpx
import pytest

import labsupport
from labsupport import ConfirmedPublisher, LabError
from labsupport.broker import handshake, sandbox
from labsupport.broker.address import parse_url
from labsupport.broker.discovery import find_broker
from labsupport.course.classroom import Classroom
from labsupport.waiting import poll
from support import api_of, declare, rabbitlab, succeeded


@pytest.fixture
def room(elsewhere):
    classroom = Classroom(find_broker())
    yield classroom
    classroom.remove()


@pytest.fixture
def seats(room, monkeypatch):
    """Two seats, with the first one's URL in the environment."""
    addresses = [parse_url(seat.url) for seat in room.create(2)]
    monkeypatch.setenv("RABBITLAB_URL", addresses[0].url)
    return addresses


def test_create_again_keeps_seats_and_their_work(room):
    command = ("classroom", "create", "--json", "--seats")
    first = json.loads(succeeded(rabbitlab(*command, 2)))
    with handshake.brief_channel(parse_url(first[1]["url"])) as channel:
        channel.queue_declare("work", durable=True)
        with ConfirmedPublisher(first[1]["url"]) as publisher:
            publisher.publish("", "work", "x")
        again = json.loads(succeeded(rabbitlab(*command, 3)))
        status = room.status()[1]
        assert (status["seat"], status["queues"]) == ("seat-02", {"work": 1})
        assert status["connections"] >= 1
    assert again[:2] == first and len({parse_url(s["url"]).password for s in again}) == 3
    assert set(first[0]) == {"seat", "url", "management_url"}
    assert first[0]["url"] in succeeded(rabbitlab("classroom", "create", "--seats", 1))
    assert "'work': 1" in succeeded(rabbitlab("classroom", "status"))
    succeeded(rabbitlab("classroom", "reset", "2"))
    assert room.status()[1]["queues"] == {}


def test_a_format_1_record_still_opens(room, tmp_path):
    record = {"format": 1, "brokers": {find_broker().identity: {"seat-01": "from-last-term"}}}
    (tmp_path / "home/classroom.json").write_text(json.dumps(record))
    address = parse_url(room.create(1)[0].url)
    assert address.password == "from-last-term" and handshake.log_in(address)


def test_it_touches_only_what_it_made(room, elsewhere):
    api = api_of(elsewhere.address)
    api.put("vhosts", "seat-02", body={})
    try:
        with pytest.raises(LabError, match="did not create"):
            room.create(2)
        assert room.names() == []
        room.create(1)
        for name in ("seat-02", "/"):
            with pytest.raises(LabError, match="no seat"):
                room.reset(name)
        assert room.remove() == 1
        assert {each["name"] for each in api.get("vhosts")} == {"/", "seat-02"}
        assert [each["name"] for each in api.get("users")] == ["boss"]
    finally:
        api.delete("vhosts", "seat-02")


@pytest.mark.parametrize("count", [0, 501])
def test_a_senseless_number_of_seats_is_refused(room, count):
    done = rabbitlab("classroom", "create", "--seats", count)
    assert done.returncode == 1 and "from 1 to 500" in done.stderr


def test_only_the_embedded_broker_is_served_to_a_room(room):
    with pytest.raises(LabError, match="works with the embedded broker"):
        room.create(1, "127.0.0.2")


def test_a_seat_is_refused_anothers_queues_over_amqp_and_http(seats):
    mine, theirs = seats
    with handshake.brief_channel(theirs) as channel:
        channel.queue_declare("secret", durable=True)
        with pytest.raises(LabError, match="may not use the vhost"):
            handshake.connect(mine.in_vhost(theirs.vhost))
        api = api_of(mine)
        assert api.get("queues") == []
        assert [c for c in api.get("connections") if c["vhost"] == theirs.vhost] == []
        for attempt in (api.get, api.delete):
            with pytest.raises(LabError, match="Too few rights"):
                attempt("queues", theirs.vhost, "secret")


@pytest.mark.parametrize(
    "path",
    [
        "vhost-limits/seat-01/max-queues",
        "user-limits/seat-01/max-connections",
        "operator-policies/seat-01/seat-caps",
        "parameters/vhost-limits/seat-01/limits",
        "parameters/operator_policy/seat-01/seat-caps",
    ],
)
def test_a_seat_cannot_lift_its_caps(seats, path):
    seat = seats[0]
    url, login = f"{seat.usual_management_url}/api/{path}", (seat.user, seat.password)
    assert httpx.delete(url, auth=login, trust_env=False).status_code == 401


def test_each_cap_gives_a_clear_message(seats):
    with labsupport.open_lab("caps") as lab:
        with pytest.raises(LabError, match="Too many connections"):
            for _ in range(sandbox.SEAT_CONNECTIONS + 1):
                lab.connect()
        lab.reset()
        channel = lab.connect().channel()
        with lab.expect_close(406) as closed:
            for number in range(sandbox.SEAT_QUEUES + 1):
                channel.queue_declare(str(number), durable=True)
        assert "cap on queues" in str(closed.fault)
        with ConfirmedPublisher(lab.url) as publisher:
            for _ in range(sandbox.SEAT_QUEUE_MESSAGES + 5):
                publisher.publish("", "0", b"")
        with pytest.raises(LabError, match="reached a seat's cap"):
            lab.wait_for("0", ready=sandbox.SEAT_QUEUE_MESSAGES + 5, timeout=0.1)


def test_lessons_take_turns_in_a_seat(seats):
    with labsupport.open_lab("first") as first:
        declare(first, "work")
        declare(first, "..")
        with first.connect() as connection:
            connection.channel().exchange_bind("amq.topic", "amq.fanout")
        with first.connect(), pytest.raises(LabError, match="Another lesson has connections"):
            labsupport.open_lab("second")
        succeeded(rabbitlab("doctor"))
        assert first.counts("work").total == 0
        with labsupport.open_lab("second") as second:
            assert second.topology().text == "The vhost is empty."
            declare(second, "newer work")
            with pytest.raises(LabError, match="Another lesson has your seat"):
                first.counts("work")
            first.close()
            assert second.counts("newer work").total == 0


@pytest.mark.slow
def test_a_closed_connection_that_the_broker_still_lists_does_not_block_a_seat(seats, elsewhere):
    api = api_of(seats[0])
    with handshake.brief_channel(seats[0]):
        elsewhere._evaluate("persistent_term:put(ghosts, ets:tab2list(tracked_connection)).")
        time.sleep(1)
    poll(lambda: not api.get("connections") and not api.get("connections", fresh=False), 30, str)
    elsewhere._evaluate("ets:insert(tracked_connection, persistent_term:get(ghosts)).")
    try:
        poll(lambda: api.get("connections"), 5, lambda: "The ghost was not planted.")
        with labsupport.open_lab("haunted") as lab:
            assert lab.topology().text == "The vhost is empty."
    finally:
        elsewhere._evaluate("ets:delete_all_objects(tracked_connection).")


def test_a_seat_cannot_manage_the_classroom(seats):
    assert "not an administrator" in rabbitlab("classroom", "remove").stderr
    assert handshake.log_in(seats[1])
