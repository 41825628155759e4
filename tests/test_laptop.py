"""The embedded broker, on machines that are not tidy."""

import contextlib
import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import yaml

from labsupport.broker import handshake, install
from labsupport.broker.address import parse_url
from labsupport.broker.discovery import COMPOSE
from labsupport.broker.node import CONFIG
from labsupport.waiting import poll
from support import (
    ROOT,
    api_of,
    environment,
    jupyter_lab,
    new_node,
    offline,
    rabbitlab,
    run,
    succeeded,
)

FIRST_MESSAGE = """
import labsupport, os
with labsupport.open_lab(f"first-{os.getpid()}") as lab, lab.connect() as connection:
    channel = connection.channel()
    channel.queue_declare("q", durable=True)
    channel.basic_publish("", "q", "hello")
    assert channel.basic_get("q")[2] == b"hello"
    print(lab.broker.kind, lab.address.port)
"""
slow = pytest.mark.slow


def first_message(*prefix, **changes):
    return run(*prefix, sys.executable, "-c", FIRST_MESSAGE, **changes)


def status():
    return json.loads(succeeded(rabbitlab("broker", "status", "--json")))


def node_process(home):
    return psutil.Process(int((home / "embedded/process").read_text()))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home, with an awkward name."""
    if isinstance(handshake.attempt(COMPOSE), dict):
        pytest.skip("the compose broker is up, and would be used")
    path = tmp_path / "Ann's 实验 home"
    monkeypatch.setenv("RABBITLAB_HOME", str(path))
    monkeypatch.delenv("RABBITLAB_URL", raising=False)
    yield path
    rabbitlab("broker", "stop")
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture(scope="module")
def programs():
    return install.ensure_installed()


@pytest.fixture
def installed_home(programs, home):
    """For the tests that are not about the install, and leave it as it is."""
    install.prefix().symlink_to(programs)


@slow
def test_eight_kernels_at_once_share_one_private_loopback_broker(home):
    stray = {"RABBITMQ_NODENAME": "x@y", "RABBITMQ_NODE_PORT": "1", "ERL_FLAGS": "-bad flag"}
    with ThreadPoolExecutor(8) as pool:
        answers = set(pool.map(lambda _: succeeded(first_message(**stray)), range(8)))
    facts = status()
    assert answers == {f"embedded {parse_url(facts['url']).port}\n"}
    assert set(facts) == {"kind", "version", "url", "management_url"}
    assert [user["name"] for user in api_of(parse_url(facts["url"])).get("users")] == ["rabbitlab"]
    listening = [c for c in node_process(home).net_connections() if c.status == "LISTEN"]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    assert stat.S_IMODE((home / "embedded").stat().st_mode) == 0o700
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        nowhere = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        succeeded(first_message(HTTP_PROXY=nowhere, http_proxy=nowhere, ALL_PROXY=nowhere))


@slow
def test_it_recovers_from_a_kill_taken_ports_and_damage_and_keeps_its_data(home):
    succeeded(rabbitlab("broker", "start"))
    address = parse_url(status()["url"])
    api_of(address).put("queues", "/", "kept", body={"durable": True})
    node_process(home).kill()
    assert rabbitlab("broker", "status").returncode == 1
    assert succeeded(first_message()) == f"embedded {address.port}\n"
    succeeded(rabbitlab("broker", "stop"))
    (install.prefix() / "lib/erlang/bin/erl").unlink()
    assert "Damaged install" in rabbitlab("doctor").stdout
    with socket.create_server(("127.0.0.1", address.port)):
        succeeded(first_message())
    assert api_of(parse_url(status()["url"])).get("queues", "/", "kept")


@slow
def test_an_interrupted_install_is_redone_and_then_works_offline(home):
    installer = subprocess.Popen([sys.executable, "-m", "labsupport.broker.install"])
    poll(lambda: (install.prefix() / "lib").exists(), 600, str)
    installer.kill()
    installer.wait()
    assert install.is_damaged()
    succeeded(rabbitlab("broker", "install"))
    assert succeeded(first_message(*offline())).startswith("embedded")


def test_no_network_at_the_first_install_is_one_short_message(home):
    done = run(*offline(), sys.executable, "-m", "labsupport", "broker", "start")
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert "needs a network" in done.stderr


@slow
@pytest.mark.parametrize("password", [COMPOSE.password, "someone-elses"])
def test_the_compose_port_is_used_only_with_the_labs_login(tmp_path, password):
    install.ensure_installed()
    ours = password == COMPOSE.password
    if not ours:
        (tmp_path / install.prefix().name).symlink_to(install.prefix())
    script = f"""
import dataclasses, os, support
from labsupport.broker import discovery, embedded
with support.stock_node(address=dataclasses.replace(discovery.COMPOSE, password={password!r})):
    os.environ["RABBITLAB_HOME"] = {str(tmp_path)!r}
    exec({FIRST_MESSAGE!r})
    embedded.stop()
"""
    kind = succeeded(run(*offline(), sys.executable, "-c", script, RABBITLAB_URL=None)).split()[0]
    assert kind == ("compose" if ours else "embedded")
    assert bool(list(tmp_path.glob("rabbitmq*"))) != ours


def test_the_compose_file_agrees_with_the_code():
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["rabbitmq"]
    assert service["image"] == f"rabbitmq:{install.VERSION}-management"
    assert list(service["environment"].values()) == [COMPOSE.user, COMPOSE.password]
    assert service["ports"] == [f"{COMPOSE.endpoint}:5672", "127.0.0.1:15672:15672"]
    mounted = {ROOT / volume.split(":")[0] for volume in service["volumes"][1:]}
    assert mounted == set(CONFIG.iterdir())


@slow
def test_a_borrowed_broker_stops_unless_someone_else_uses_it(installed_home):
    succeeded(rabbitlab("doctor"))
    assert rabbitlab("broker", "status").returncode == 1
    script = f"""
import subprocess, sys
from labsupport.broker.discovery import borrowed_broker
with borrowed_broker():
    user = {FIRST_MESSAGE + "input()"!r}
    other = subprocess.Popen([sys.executable, "-uc", user], stdin=-1, stdout=-1)
    other.stdout.readline()
other.kill()
"""
    assert "keeps running" in run(sys.executable, "-c", script).stderr
    assert status()["kind"] == "embedded"


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_serving_a_room_is_explicit_and_ends_with_the_classroom(installed_home):
    create = ("classroom", "create", "--seats", 1, "--json")
    assert "127.0.0.2" not in succeeded(rabbitlab(*create))
    assert "IPv4 address" in rabbitlab(*create, "--serve", "0.0.0.0").stderr
    with socket.create_server(("127.0.0.2", parse_url(status()["url"]).port)):
        assert "Cannot serve" in rabbitlab(*create, "--serve", "127.0.0.2").stderr
    (seat,) = json.loads(succeeded(rabbitlab(*create, "--serve", "127.0.0.2")))
    address = parse_url(seat["url"])
    assert address.host == "127.0.0.2" and status()["kind"] == "embedded"
    stop_if_unused = "from labsupport.broker import embedded; embedded.stop(only_if_unused=True)"
    succeeded(run(sys.executable, "-c", stop_if_unused))
    assert succeeded(first_message(RABBITLAB_URL=seat["url"])).startswith("external")
    for login in ("guest:guest", f"{COMPOSE.user}:{COMPOSE.password}"):
        assert (
            "Wrong login"
            in first_message(RABBITLAB_URL=f"amqp://{login}@{address.endpoint}").stderr
        )
    succeeded(rabbitlab("classroom", "remove"))
    assert "Not running" in first_message(RABBITLAB_URL=seat["url"]).stderr


@slow
@pytest.mark.parametrize(
    "lesson",
    [
        "lab = labsupport.open_lab('16', nodes=3); lab.worker(time.sleep, 600); lab.link()",
        "lab = labsupport.open_lab('18', nodes=1)\n"
        "threading.Thread(target=capstone.storm, args=[lab, 100_000]).start()\n"
        "time.sleep(5)",
    ],
    ids=["cluster", "capstone"],
)
def test_nothing_outlives_a_killed_kernel(lesson):
    imports = "import labsupport, threading, time; from labsupport.course import capstone"
    script = f"{imports}\n{lesson}\nprint(flush=True); time.sleep(600)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, env=environment()) as kernel:
        assert kernel.stdout.readline() == os.linesep.encode()
        children = psutil.Process(kernel.pid).children(recursive=True)
        kernel.kill()
    assert len(children) >= 5

    def survivors():
        found = []
        for child in children:
            with contextlib.suppress(psutil.Error):
                found += [child.name()] * (child.status() != psutil.STATUS_ZOMBIE)
        return found

    poll(lambda: not survivors(), 10, lambda: f"Still running: {survivors()}")


def lab_with_file_limit(limit, *arguments):
    command = (sys.executable, "-m", "labsupport", *arguments)
    return run("sh", "-c", f'ulimit {limit}; exec "$@"', "sh", *command)


@slow
def test_a_low_limit_on_open_files_is_raised_or_else_named(installed_home):
    succeeded(lab_with_file_limit("-Sn 256", "classroom", "create", "--seats", 100))
    succeeded(rabbitlab("classroom", "remove"))
    succeeded(rabbitlab("broker", "stop"))
    refused = lab_with_file_limit("-n 256", "classroom", "create", "--seats", 30)
    assert refused.returncode == 1 and "ulimit -Hn" in refused.stderr


@slow
def test_an_operator_gets_the_log_and_rabbitmqctl(home):
    assert "broker start" in rabbitlab("broker", "logs").stderr
    assert "broker start" in rabbitlab("broker", "ctl", "status").stderr
    succeeded(rabbitlab("broker", "start"))
    succeeded(rabbitlab("broker", "ctl", "add_vhost", "订单"))
    listed = succeeded(rabbitlab("broker", "ctl", "list_vhosts", "--formatter", "json"))
    assert {"name": "订单"} in json.loads(listed)
    assert rabbitlab("broker", "ctl", "list_nonsense").returncode == 64
    poll(lambda: "Adding vhost '订单'" in succeeded(rabbitlab("broker", "logs")), 15, str)
    assert succeeded(rabbitlab("broker", "logs", "-n", 3)).count("\n") == 3
    elsewhere = rabbitlab("broker", "ctl", "status", RABBITLAB_URL="amqp://u:p@127.0.0.1:1")
    assert elsewhere.returncode == 1 and "Unset RABBITLAB_URL" in elsewhere.stderr


def test_a_node_is_known_without_a_clock(stock, monkeypatch):
    monkeypatch.setattr(psutil, "boot_time", lambda: 0.0)
    assert stock.is_running
    stranger = new_node()
    (stranger.folder / "process").write_text(str(stock.process.pid))
    assert not stranger.is_running


@slow
def test_three_quick_interrupts_stop_everything_and_no_kernel_warns(installed_home, tmp_path):
    with jupyter_lab(tmp_path) as (server, url):
        assert any("is ready" in line for line in server.stdout)
        api = httpx.Client(base_url=f"{url}/api", params={"token": "test"}, trust_env=False)
        api.post("/kernels", timeout=60).raise_for_status()
        children = psutil.Process(server.pid).children(recursive=True)
        (kernel,) = (child for child in children if "ipykernel_launcher" in child.cmdline())
        poll(kernel.net_connections, 60, str)  # It would warn before it opens its sockets.
        assert "Password" in succeeded(run("./lab", "broker", "login", cwd=tmp_path / "workspace"))
        for _ in range(3):
            server.send_signal(signal.SIGINT)
            time.sleep(0.1)
        said = server.communicate(timeout=120)[0]
    assert server.returncode == 0 and "encryption" not in said and "keeps running" not in said
    assert rabbitlab("broker", "status").returncode == 1
