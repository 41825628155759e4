"""examples/, and messaging/ as a copy in an environment that has no labsupport."""

import contextlib
import itertools
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import labsupport
from labsupport.broker.node import free_port
from labsupport.sandbox.vhost import lasting_vhost
from labsupport.waiting import poll
from support import ROOT, environment, rabbitlab, run, succeeded

UV = (sys.executable, "-m", "uv")


@pytest.fixture
def start(tmp_path):
    """Starts a program in tmp_path, with its output in a file there, and ends it afterwards."""
    started = []

    def start(*command, **changes):
        log = tmp_path / f"{len(started)}.log"
        with log.open("wb") as output:
            options = {"cwd": tmp_path, "stdout": output, "stderr": output}
            process = subprocess.Popen(command, env=environment(**changes), **options)
        process.output = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        process.terminate()
        process.wait(60)


def service_folder(folder, *packages):
    """The examples and a copy of messaging/, with a Python that has only these packages."""
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "labsupport/messaging", folder / "messaging")
    python = folder / "venv/bin/python"
    succeeded(run(sys.executable, "-m", "venv", "--without-pip", folder / "venv"))
    succeeded(run(*UV, "pip", "install", "--python", python, *packages))
    assert "No module named" in run(python, "-c", "import labsupport", cwd=folder).stderr
    return python


def status_of(client, method, path, **options):
    try:
        return client.request(method, path, **options).status_code
    except httpx.TransportError:
        return None


def charges(folder):
    with contextlib.closing(sqlite3.connect(folder / "charges.db", timeout=30)) as db:
        return Counter(order for (order,) in db.execute("SELECT order_id FROM charges"))


def wait(condition, process):
    poll(condition, 90, process.output)


def ends_cleanly(worker):
    worker.send_signal(signal.SIGTERM)
    return worker.wait(30) == 0 and "Stopped" in worker.output()


def test_each_starts_with_one_command_and_an_order_is_charged_once(
    broker, start, tmp_path, request, monkeypatch
):
    # A home of its own, so that this is not the vhost of the examples that a learner runs.
    monkeypatch.setenv("RABBITLAB_URL", broker.address.url)
    monkeypatch.setenv("RABBITLAB_HOME", str(tmp_path / "home"))
    vhost = lasting_vhost(broker, "examples").vhost
    request.addfinalizer(lambda: broker.api.delete("vhosts", vhost))
    command, port = (sys.executable, "-m", "labsupport", "example"), free_port()
    checkout = start(*command, "checkout", PORT=port)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        wait(lambda: status_of(client, "GET", "/health") == 200, checkout)
        for body, status in [
            *[('{"id": "a", "cents": 5}', 202)] * 2,
            *((body, 400) for body in ("", "[]", '{"id": "b"}', '{"id": "b", "cents": true}')),
        ]:
            assert status_of(client, "POST", "/orders", content=body) == status
    worker = start(*command, "worker")
    wait(lambda: "Had charged 'a'" in worker.output(), worker)
    assert ends_cleanly(worker) and charges(tmp_path) == {"a": 1}


def test_an_unknown_example_is_refused_with_the_list():
    assert "checkout, worker" in rabbitlab("example", "shop").stderr


@pytest.mark.slow
def test_a_copy_beside_an_old_pika_names_the_version_that_it_needs(tmp_path):
    python = service_folder(tmp_path, "pika==1.3.2")
    complaint = run(python, "-c", "import messaging", cwd=tmp_path).stderr
    assert "needs pika 1.5.2" in complaint and "this is pika 1.3.2" in complaint


@pytest.mark.slow
def test_under_gunicorn_through_a_node_kill_and_three_deploys_each_202_is_charged_once(
    start, tmp_path
):
    python = service_folder(tmp_path, "pika>=1.5.2,<1.6", "gunicorn>=27,<28")
    answers, numbers, done, live = {}, itertools.count(), threading.Event(), {}

    def deploy():
        """The new release takes the traffic, and the old one gets SIGTERM with work in hand."""
        port, settings = free_port(), {"AMQP_URL": " ".join(lab.urls), "PYTHONPATH": None}
        options = f"--preload --workers 2 --threads 8 --bind 127.0.0.1:{port} --no-control-socket"
        web = start(python, "-m", "gunicorn", *options.split(), "checkout:app", **settings)
        worker = start(python, "worker.py", **settings)
        wait(lambda: status_of(client, "GET", f"http://127.0.0.1:{port}/health") == 200, web)
        wait(lambda: "Waiting for orders" in worker.output(), worker)
        old = live.copy()
        live.update(web=web, worker=worker, url=f"http://127.0.0.1:{port}/orders")
        if old:
            old["web"].terminate()
            assert ends_cleanly(old["worker"]) and old["web"].wait(60) == 0

    def customer():
        while not done.is_set():
            order = {"id": f"order-{next(numbers)}", "cents": 2400}
            for _ in range(2):  # A second try, as a customer would.
                answers[order["id"]] = status_of(client, "POST", live["url"], json=order)
                if answers[order["id"]] == 202:
                    break

    def take_orders(count):
        goal = list(answers.values()).count(202) + count
        wait(lambda: list(answers.values()).count(202) >= goal, live["web"])

    with (
        labsupport.open_lab("examples", nodes=3) as lab,
        httpx.Client(trust_env=False, timeout=30, headers={"Connection": "close"}) as client,
    ):
        deploy()
        with ThreadPoolExecutor(12) as pool:
            customers = [pool.submit(customer) for _ in range(12)]
            try:
                # The first node has every connection, and the queues' leaders.
                for event in deploy, lab.nodes[0].kill, deploy, lab.nodes[0].start, deploy:
                    take_orders(400)
                    event()
                take_orders(400)
            finally:
                done.set()
        for each in customers:
            each.result()
        accepted = {order for order, status in answers.items() if status == 202}
        wait(lambda: accepted <= charges(tmp_path).keys(), live["worker"])
        lab.wait_for("orders", ready=0, unacked=0)
        assert ends_cleanly(live["worker"]) and lab.counts("orders.parked").total == 0
        assert set(charges(tmp_path).values()) == {1}
        assert set(answers.values()) <= {202, 503}
        print(Counter(answers.values()))

        lab.nodes[1].kill()
        lab.nodes[2].kill()
        assert status_of(client, "POST", live["url"], json={"id": "late", "cents": 1}) == 503
