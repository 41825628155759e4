"""The embedded broker: one node for each user, shared by all of that user's kernels."""

import contextlib
import json
import os
import secrets
import socket
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from filelock import FileLock

from labsupport.broker.address import MANAGEMENT_PORT_OFFSET, Address
from labsupport.broker.home import drop_ended, home, private_folder, write_private
from labsupport.broker.node import LOOPBACK, Node, free_port, ports_are_free
from labsupport.errors import LabError
from labsupport.waiting import poll


@dataclass(frozen=True)
class State:
    """What the broker keeps across restarts."""

    port: int = field(default_factory=free_port)
    password: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    cookie: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    served_at: str = ""
    """Where it listens for a classroom, in place of 127.0.0.1."""


def running_node() -> Node | None:
    """The embedded node if it is up. Starts and installs nothing."""
    if not _state_file().exists():
        return None
    node = _node(_load())
    return node if node.is_running else None


def log_file() -> Path:
    if _state_file().exists() and (log := _node(_load()).log).exists():
        return log
    raise LabError("The embedded broker has no log yet. Run `./lab broker start`.")


def start() -> tuple[Node, bool]:
    """The running node, and whether this call started it. The caller now counts as a user."""
    with _lock():
        (_users() / f"{os.getpid()}-user").touch()
        node = running_node()
        if node and not _is_local(node.address.host):
            node.stop()  # The laptop has left the classroom's network.
            node = None
        started = node is None
        if node is None:
            state = _load() if _state_file().exists() else State()
            if not ports_are_free(state.port):
                state = replace(state, port=free_port())
            if state.served_at and not ports_are_free(state.port, state.served_at):
                state = replace(state, served_at="")
            write_private(_state_file(), json.dumps(asdict(state)))
            node = _node(state)
        try:
            node.start()
        except BaseException:
            if started:
                node.stop()
            raise
        return node, started


def stop(*, only_if_unused: bool = False) -> bool:
    """Returns whether the broker is now stopped."""
    with _lock():
        if node := running_node():
            others = drop_ended(_users()) - {os.getpid()}
            if only_if_unused and (_load().served_at or others or not _clients_leave(node)):
                return False
            node.stop()
        return True


def serve_at(ip: str) -> None:
    """Restart to listen at this address, or on loopback again if it is empty."""
    with _lock():
        state = _load()
        if state.served_at == ip:
            return
        if ip and not ports_are_free(state.port, ip):
            raise LabError(
                f"Cannot serve at {ip}: it is not this machine's IPv4 address, or another program "
                f"has port {state.port} or {state.port + MANAGEMENT_PORT_OFFSET} there."
            )
        _node(state).stop()
        write_private(_state_file(), json.dumps(asdict(replace(state, served_at=ip))))
    start()


def _is_local(ip: str) -> bool:
    try:
        socket.create_server((ip, 0)).close()
    except OSError:
        return False
    return True


def _clients_leave(node: Node) -> bool:
    """A client that has just ended takes a moment to close."""
    with contextlib.suppress(TimeoutError):
        return poll(lambda: not node.has_clients, 1, str)
    return False


def _users() -> Path:
    return private_folder("embedded", "users")


def _lock() -> FileLock:
    return FileLock(home() / "embedded.lock")


def _state_file() -> Path:
    return home() / "embedded" / "state.json"


def _load() -> State:
    try:
        return State(**json.loads(_state_file().read_text(encoding="utf-8")))
    except (ValueError, TypeError):
        raise LabError(
            f"Damaged install: {_state_file()} cannot be read. Move the folder that holds it "
            "aside, and the lab starts a new, empty broker. Your notebooks are not in it."
        ) from None


def _node(state: State) -> Node:
    address = Address(state.served_at or LOOPBACK, state.port, "rabbitlab", state.password)
    return Node("rabbitlab", _state_file().parent, address, state.cookie, tethered=False)
