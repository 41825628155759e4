import json
import stat
import sys

import httpx
import pytest
from jupyter_client.manager import start_new_kernel

import labsupport
from labsupport import ConfirmedPublisher, LabError
from labsupport.broker import handshake
from labsupport.broker.address import parse_url
from labsupport.broker.discovery import find_broker
from labsupport.sandbox import seat as caps
from labsupport.tools.classroom import Classroom
from labsupport.tools.room import status_table
from labsupport.waiting import poll
from support import ROOT, api_of, declare, rabbitlab, run, succeeded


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
            for _ in range(caps.SEAT_CONNECTIONS + 1):
                lab.connect()
        lab.reset()
        channel = lab.connect().channel()
        with lab.expect_close(406) as closed:
            for number in range(caps.SEAT_QUEUES + 1):
                channel.queue_declare(str(number), durable=True)
        assert "cap on queues" in str(closed.fault)
        with ConfirmedPublisher(lab.url) as publisher:
            for _ in range(caps.SEAT_QUEUE_MESSAGES + 5):
                publisher.publish("", "0", b"")
        with pytest.raises(LabError, match="reached a seat's cap"):
            lab.wait_for("0", ready=caps.SEAT_QUEUE_MESSAGES + 5, timeout=0.1)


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
            for _ in ("while it works", "while it rests"):
                with pytest.raises(LabError, match="Another lesson has your seat"):
                    first.counts("work")
                second.disconnect()
            first.close()
            assert second.counts("newer work").total == 0


def test_a_kernel_holds_its_seat_through_a_cell_or_a_worker_and_not_while_idle(seats, tmp_path):
    def take_the_seat():
        return run(sys.executable, "-c", "import labsupport; labsupport.open_lab('other').close()")

    def run_cell(source):
        assert kernel.execute_interactive(source)["content"]["status"] == "ok"

    manager, kernel = start_new_kernel(cwd=tmp_path)
    try:
        run_cell("import labsupport, time; lab = labsupport.open_lab('first')")
        # By default the kernel would skip a cell that comes just after the interrupt.
        kernel.execute("open('begun', 'w').close(); time.sleep(600)", stop_on_error=False)
        poll((tmp_path / "begun").exists, 30, str)
        assert "Another lesson has connections" in take_the_seat().stderr
        manager.interrupt_kernel()
        kernel.get_shell_msg(timeout=30)
        run_cell("worker = lab.worker(time.sleep, 600)")
        assert "Another lesson has connections" in take_the_seat().stderr
        run_cell("worker.kill()")
        succeeded(take_the_seat())
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_lesson_takes_its_own_lock_back_at_once(seats):
    with labsupport.open_lab("restless") as lab:
        declare(lab, "work")
        for _ in range(30):
            lab.disconnect()
            assert lab.counts("work").total == 0


def test_the_guard_needs_no_list_of_connections(seats, elsewhere):
    """RabbitMQ 4.3 lists a new connection only after some seconds."""
    with labsupport.open_lab("first") as first, ConfirmedPublisher(first.url):
        declare(first, "work")
        elsewhere._evaluate("ets:delete_all_objects(tracked_connection)")
        poll(lambda: not api_of(seats[0]).get("connections"), 30, str)
        with pytest.raises(LabError, match="Another lesson has connections"):
            labsupport.open_lab("second")
        assert first.counts("work").total == 0


def test_a_reset_ends_connections_and_exclusive_queues_that_the_lab_did_not_open(seats):
    with labsupport.open_lab("untidy") as lab:
        idle = handshake.connect(lab.address)
        lab.reset()
        poll(lambda: not idle.is_open, 30, lambda: "The connection is still open.")
        stray = handshake.connect(lab.address)
        stray.channel().queue_declare("mine", exclusive=True)
        lab.reset()
        assert lab.topology().text == "The vhost is empty." and not stray.is_open


def test_the_instructors_reset_ends_a_running_lesson_and_keeps_the_caps(room, seats, elsewhere):
    with labsupport.open_lab("busy") as lab:
        with lab.expect_disconnect():
            lab.connect().channel().queue_declare("mine", exclusive=True)
            room.reset("1")
        with pytest.raises(LabError, match="seat has been emptied"):
            lab.topology()
        lab.reset()
        assert lab.topology().text == "The vhost is empty."
    assert api_of(elsewhere.address).get("vhost-limits", "seat-01")[0]["value"]["max-queues"] == 100


def test_a_seat_that_was_removed_says_so(room, seats):
    lab = labsupport.open_lab("removed")
    room.remove()
    for use in (lab.reset, lambda: lab.counts("q"), lambda: labsupport.open_lab("removed")):
        with pytest.raises(LabError, match="changed or removed"):
            use()


def test_unacked_messages_past_the_cap_are_told_to_both_and_a_stream_is_capped(room, seats):
    with labsupport.open_lab("hoarder") as lab:
        declare(lab, "hoard")
        declare(lab, "log", queue_type="stream")
        lab.connect().channel().basic_consume("hoard", lambda *_: None)
        with ConfirmedPublisher(lab.url) as publisher:
            for queue in ["hoard"] * 140 + ["log"] * 300:
                publisher.publish("", queue, bytes(2**20))
        poll(lambda: room.status()[0]["at_cap"] == ["hoard"], 30, lambda: str(room.status()))
        assert "'hoard': 140 (AT ITS CAP)" in status_table(room.status())
        with pytest.raises(LabError, match="reached a seat's cap"):
            lab.wait_until(lambda: False, 0.1)
        poll(lambda: 0 < lab.counts("log").ready < 200, 30, lambda: str(lab.counts("log")))


def test_the_retention_of_lesson_21_outranks_a_seats_own_for_streams(seats):
    retention = {"max-length-bytes": 90_000, "stream-max-segment-size-bytes": 50_000}
    with labsupport.open_lab("retention") as lab:
        lab.set_policy("short-memory", "^recent$", retention)
        declare(lab, "recent", queue_type="stream")
        with ConfirmedPublisher(lab.url, window=1) as publisher:
            for number in range(1, 12):
                publisher.publish("", "recent", str(number).ljust(10_000))
        lab.wait_until(lambda: 0 < lab.counts("recent").ready < 11, 30)
        assert [int(body) for body in lab.drain("recent")] == list(range(6, 12))


def test_an_argument_that_is_not_text_troubles_neither_the_room_nor_a_reset(room, seats):
    with labsupport.open_lab("odd") as lab:
        with lab.connect() as connection:
            connection.channel().queue_declare("odd", durable=True, arguments={b"\xff": b"\xfe"})
            connection.channel().exchange_declare("odd", arguments={b"\xff": b"\xfe"})
        assert room.status()[0]["queues"] == {"odd": 0} and lab.counts("odd").total == 0
        lab.reset()
        assert lab.topology().text == "The vhost is empty."


def test_a_lost_record_changes_no_password_unless_asked(room, tmp_path):
    (old,) = room.create(1)
    (tmp_path / "home/classroom.json").unlink()
    create = ("classroom", "create", "--json", "--seats", 2)
    done = rabbitlab(*create)
    (added,) = json.loads(succeeded(done))
    assert added["seat"] == "seat-02" and "seat-01" in done.stderr
    assert handshake.log_in(parse_url(old.url))
    renewed, kept = json.loads(succeeded(rabbitlab(*create, "--replace-lost")))
    assert (
        kept == added and renewed["url"] != old.url and handshake.log_in(parse_url(renewed["url"]))
    )


def test_a_handout_is_private_ignored_by_git_and_complete(room, tmp_path):
    handout = tmp_path / "handout.txt"
    command = f"umask 022; '{sys.executable}' -m labsupport classroom create --seats 1 > {handout}"
    succeeded(run("sh", "-c", command))
    assert stat.S_IMODE(handout.stat().st_mode) == 0o600
    login = parse_url(room.create(1)[0].url)
    for line in (f"$env:RABBITLAB_URL='{login.url}'", f"Password:      {login.password}"):
        assert line in handout.read_text()
    for name in ("handout.txt", "seats.json"):
        succeeded(run("git", "check-ignore", name, cwd=ROOT))


def test_a_seat_cannot_manage_the_classroom(seats):
    assert "not an administrator" in rabbitlab("classroom", "remove").stderr
    assert handshake.log_in(seats[1])
