import json
import socket
import sys
from dataclasses import replace

import pytest

import labsupport
from labsupport import ConfirmedPublisher, LabError
from labsupport.broker import discovery, install
from labsupport.broker.node import free_port
from labsupport.sandbox.vhost import ALL_RIGHTS
from support import PASSWORD, api_of, rabbitlab, run, stock_node, succeeded

# The command, but for its slow import of every package, which the first test has.
DOCTOR = """
from labsupport.cli import main
from labsupport.tools import doctor
doctor.PACKAGES = "sys"
main()
"""


def diagnosis(url, **changes):
    done = run(sys.executable, "-c", DOCTOR, "doctor", RABBITLAB_URL=url, **changes)
    assert done.returncode == 1 and not done.stderr and PASSWORD not in done.stdout
    (failure,) = (line for line in done.stdout.splitlines() if line.startswith("FAIL"))
    return failure


def test_a_sound_broker_passes(elsewhere):
    assert "FAIL" not in succeeded(rabbitlab("doctor"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: replace(a, port=free_port()), "Not running"),
        (lambda a: replace(a, port=a.port + 10_000), "Wrong port"),
        (lambda a: replace(a, tls=True), "TLS against plain"),
        (lambda a: replace(a, password=PASSWORD + "x"), "Wrong login"),
        (lambda a: replace(a, vhost="shop"), "Wrong vhost"),
    ],
)
def test_doctor_and_a_lesson_name_the_cause(elsewhere, monkeypatch, tmp_path, change, cause):
    url = change(elsewhere.address).url
    assert cause in diagnosis(url)
    monkeypatch.setenv("RABBITLAB_URL", url)
    with pytest.raises(LabError, match=cause):
        labsupport.open_lab("lesson")
    assert not list((tmp_path / "home").glob("rabbitmq*")), "it fell back to another broker"


def test_a_port_that_never_answers_is_the_wrong_port(elsewhere):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = replace(elsewhere.address, port=silent.getsockname()[1]).url
        assert "Wrong port" in diagnosis(url)


def test_no_management_api(elsewhere):
    nothing = f"http://127.0.0.1:{free_port()}"
    assert "No management API" in diagnosis(elsewhere.address.url, RABBITLAB_MANAGEMENT_URL=nothing)


@pytest.mark.parametrize("tags", ["", "management", "policymaker"])
def test_too_few_rights(elsewhere, tags):
    api = api_of(elsewhere.address)
    api.put("users", "app", body={"password": PASSWORD, "tags": tags})
    api.put("permissions", "/", "app", body=ALL_RIGHTS)
    assert "Too few rights" in diagnosis(replace(elsewhere.address, user="app").url)


def test_a_resource_alarm(elsewhere):
    elsewhere.set_memory_alarm(True)
    try:
        assert "Resource alarm: the broker is short of memory" in diagnosis(elsewhere.address.url)
    finally:
        elsewhere.set_memory_alarm(False)


def test_too_old_a_broker(elsewhere, monkeypatch):
    monkeypatch.setattr(discovery, "OLDEST_MAJOR_VERSION", 5)
    with pytest.raises(LabError, match=r"Too old a broker.*4\.2\.5"):
        discovery.find_broker()


def test_a_damaged_install(elsewhere):
    install.prefix().mkdir()
    (install.prefix() / "manifest.json").write_text(json.dumps({"lib/erlang/bin/erl": 100}))
    assert "Damaged install: lib/erlang/bin/erl" in diagnosis(elsewhere.address.url)


@pytest.mark.slow
def test_tls_and_ipv6_and_two_brokers_mixed_up(stock, tmp_path, monkeypatch):
    import trustme

    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "k.pem"
    )
    files = {"certfile": "k.pem", "keyfile": "k.pem", "cacertfile": "ca.pem"}
    settings = {
        "listeners.ssl.lab": f"127.0.0.1:{port}",
        "management.ssl.ip": "127.0.0.1",
        "management.ssl.port": port + 10_000,
        **{
            f"{side}.{key}": tmp_path / name
            for side in ("ssl_options", "management.ssl")
            for key, name in files.items()
        },
    }
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6):
            settings["listeners.tcp.six"] = f"::1:{port}"
    except OSError:
        pass  # This machine has no IPv6.
    with stock_node(settings=settings) as node:
        secure, management = (
            replace(node.address, port=port, tls=True),
            node.address.usual_management_url,
        )
        assert "Plain against TLS" in diagnosis(replace(secure, tls=False).url)
        assert "Untrusted certificate" in diagnosis(secure.url)
        assert "another broker" in diagnosis(stock.address.url, RABBITLAB_MANAGEMENT_URL=management)
        if "listeners.tcp.six" in settings:
            url = replace(node.address, host="::1", port=port).url
            succeeded(rabbitlab("doctor", RABBITLAB_URL=url, RABBITLAB_MANAGEMENT_URL=management))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("RABBITLAB_URL", secure.url)
        with labsupport.open_lab("tls") as lab, ConfirmedPublisher(lab.link().url) as publisher:
            publisher.publish("", "nowhere", "x")
            assert publisher.flush().returned == 1
