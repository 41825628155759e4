"""One RabbitMQ node: its Erlang process, waiting until it serves, and the ways to harm it."""

import contextlib
import functools
import os
import random
import secrets
import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from labsupport.broker import tether
from labsupport.broker.address import MANAGEMENT_PORT_OFFSET
from labsupport.broker.boot import DISTRIBUTION_PORT_OFFSET, NodeSetup
from labsupport.broker.home import write_private
from labsupport.broker.install import ensure_installed
from labsupport.broker.management import Management, hang_up
from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted
from labsupport.waiting import poll

CONFIG = Path(__file__).parent / "config"
LOOPBACK = "127.0.0.1"
BOOT_TIMEOUT = 120
CLAIMS_KEPT = 16
# Of Khepri and the quorum queues on a node, those whose leader no majority vouches for.
UNSETTLED_LEADERS = (
    "Queues = [element(1, amqqueue:get_pid(Q)) || Q <- rabbit_amqqueue:list_by_type(quorum)], "
    "[N || N <- [rabbitmq_metadata | Queues], is_pid(whereis(N)), "
    "element(1, ra:consistent_query({N, node()}, fun erlang:is_tuple/1, 500)) /= ok]"
)
_claims: list[socket.socket] = []


def ports_are_free(port: int, ip: str = LOOPBACK) -> bool:
    """Whether a node could take this AMQP port, and the two that go with it."""
    for offset in (0, MANAGEMENT_PORT_OFFSET, DISTRIBUTION_PORT_OFFSET):
        try:
            socket.create_server((ip, port + offset)).close()
        except OSError:
            return False
    return True


def free_port() -> int:
    """All three ports lie below 32768, where no outgoing connection takes one by chance."""
    candidates = random.SystemRandom().sample(range(10_000, 12_700), 100)
    return next(port for port in candidates if ports_are_free(port) and _claim(port))


def _claim(port: int) -> bool:
    """A node leaves its ports free while it boots. The UDP port of that number keeps labs off."""
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind((LOOPBACK, port))
    except OSError:
        claim.close()
        return False
    _claims.append(claim)
    if len(_claims) > CLAIMS_KEPT:
        _claims.pop(0).close()
    return True


@dataclass(repr=False)
class Node(NodeSetup):
    """A tethered node dies with the process that owns it. `peers` names the rest of its cluster."""

    peers: Sequence[str] = ()
    tethered: bool = True
    config: Path = CONFIG
    alarm_was_raised: bool = False
    is_cut_off: bool = False
    _child: subprocess.Popen[bytes] | None = None
    _freezer: subprocess.Popen[bytes] | None = None

    def __repr__(self) -> str:
        return f"<Node {self.name}>"

    @property
    def process(self) -> psutil.Process | None:
        """Known by its working folder: an ID is reused, and a start time moves with the clock."""
        if self._child:
            self._child.poll()
        with contextlib.suppress(psutil.Error, OSError, ValueError):
            process = psutil.Process(int((self.folder / "process").read_bytes().split(b"-")[0]))
            if self.folder.samefile(process.cwd()):
                return process
        return None

    @property
    def is_running(self) -> bool:
        return self.process is not None

    def start(self) -> None:
        """Boot with whatever data the node had, or else thaw and heal it. Wait until it serves."""
        self.thaw()
        self.heal()
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Begin to boot, without waiting."""
        if self.is_running:
            return
        program = ensure_installed() / "lib"
        self._write_config(self.config)
        self._link_plugins(program)
        self.is_cut_off = False
        listener = ["-eval", tether.IN_ERLANG] if self.tethered else []
        with uninterrupted(), (self.folder / "console.log").open("wb") as console:
            self._child = subprocess.Popen(
                self._command(program, *listener),
                env=self._environment(program, self._bootable_folder()),
                cwd=self.folder,
                stdin=subprocess.PIPE if self.tethered else subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,  # A kernel interrupt must not reach it.
            )
            write_private(self.folder / "process", str(self._child.pid))

    def wait_until_launched(self) -> None:
        """Wait until its Erlang runs. RabbitMQ is then still to start."""
        with contextlib.suppress(LabError):  # `wait_until_ready` says what went wrong.
            self._evaluate("ok")

    def wait_until_ready(self) -> None:
        """A node takes logins before its peers count it as running, and tell it of a new vhost."""

        def serves() -> bool:
            if not self.is_running:
                raise LabError(self._failure("stopped while it was starting"))
            with contextlib.suppress(LabError, OSError):
                # It opens this port last, and a knock costs far less than a request.
                socket.create_connection((self.address.host, self.address.port), 3).close()
                return bool(self.api.get("health", "checks", "is-in-service"))
            return False

        poll(serves, BOOT_TIMEOUT, lambda: self._failure(f"did not start in {BOOT_TIMEOUT} s"))

    def stop(self) -> None:
        """Shut down cleanly, as an operator would. A frozen node is thawed for that."""
        self.thaw()
        if process := self.process:
            hang_up()  # It would wait a second for each idle HTTP client to leave.
            process.terminate()
            with contextlib.suppress(TimeoutError):
                poll(lambda: _has_ended(process), 60, str)
        self.kill()

    def kill(self) -> None:
        """SIGKILL: the node gets no chance to write anything down."""
        if process := self.process:
            process.kill()
            poll(lambda: _has_ended(process), 30, lambda: self._failure("survived SIGKILL"))
        self.thaw()
        if self._child:
            self._child.communicate()
            self._child = None
        self.is_cut_off = False
        self._drop_alias()

    def freeze(self) -> None:
        """SIGSTOP, until `thaw`. Its sockets stay open, and nothing answers on them."""
        process = self._require_running()
        with uninterrupted():
            self._freezer = self._freezer or tether.hold(tether.WHILE_FROZEN, str(process.pid))
        poll(
            lambda: process.status() == psutil.STATUS_STOPPED,
            30,
            lambda: f"The node {self.name} did not freeze. Run lab.reset().",
        )

    @uninterrupted()
    def thaw(self) -> None:
        """Let a frozen node go on from where it was. Does nothing to any other."""
        if self._freezer:
            tether.release(self._freezer)
            self._freezer = None

    def cut_off(self) -> None:
        """Close its connections to its peers, until `heal` or a restart. Clients still reach it."""
        if not self.peers:
            raise LabError(
                f"The node {self.name} has no peers to be cut off from. Use open_lab(lesson, "
                "nodes=3). To cut off a client, use lab.link()."
            )
        self._require_awake()
        self.is_cut_off = True
        # Nodes connect only if their cookies match. No other node has this one's name as its own.
        self._evaluate("erlang:set_cookie(node()), [erlang:disconnect_node(P) || P <- nodes()]")

    def heal(self) -> None:
        """Let a cut-off node reach its peers again. It takes a moment more to catch up."""
        if self.is_cut_off and self.is_running:
            # In the background, since a frozen peer would keep it waiting.
            connect = f"[spawn(net_kernel, connect_node, [P]) || P <- {self._peer_atoms}]"
            self._evaluate(f"erlang:set_cookie('{self.cookie}'), {connect}")
        self.is_cut_off = False

    def wait_until_joined(self) -> None:
        """Wait until it counts every peer as running, and knows all that the cluster has agreed."""
        missing = f"{self._peer_atoms} -- rabbit_nodes:list_running()"
        joined = f"{missing} == [] andalso rabbit_khepri:fence(1000) == ok"
        poll(
            lambda: self._evaluate(joined) == "true",
            BOOT_TIMEOUT,
            lambda: f"The node {self.name} did not rejoin its cluster. Run the first cell again.",
        )
        # A leader that has just come back may not know that it was replaced, and a request that
        # reaches it then is never answered. A damaged queue must not prevent its own removal.
        with contextlib.suppress(TimeoutError):
            poll(lambda: self._evaluate(UNSETTLED_LEADERS) == "[]", 10, str)

    def save_queue_names(self) -> None:
        """Call this after declaring a quorum queue on a node that is soon to be killed.

        RabbitMQ 4.2.5 takes up to a second to write down which folder is that queue's. If it is
        killed before then, the queue comes back broken.
        """
        names = "maps:get(names, ra_system:fetch(quorum_queues))"
        if (answer := self._evaluate(f"dets:sync(maps:get(directory_rev, {names}))")) != "ok":
            raise LabError(f"The node {self.name} could not save its queues' names: {answer}")

    def set_memory_alarm(self, raised: bool) -> None:
        """Raise a real alarm by setting the memory limit to nothing, or put the limit back."""
        self._require_awake()
        self.alarm_was_raised = raised
        self._evaluate(f"vm_memory_monitor:set_vm_memory_high_watermark({0 if raised else 0.6})")
        poll(
            lambda: bool(self.api.alarms()) == raised,
            20,
            lambda: f"The memory alarm on {self.name} did not change.",
        )

    @property
    def has_clients(self) -> bool:
        """Read from its sockets. The broker's own list of connections can be seconds old."""
        sockets = process.net_connections() if (process := self.process) else []
        port, in_use = self.address.port, psutil.CONN_ESTABLISHED
        return any(each.status == in_use and each.laddr[1:] == (port,) for each in sockets)

    @functools.cached_property
    def api(self) -> Management:
        address = self.address
        return Management(address.usual_management_url, address.user, address.password)

    @property
    def _peer_atoms(self) -> str:
        return str([f"{peer}@localhost" for peer in self.peers])  # Erlang quotes atoms alike.

    def _require_running(self) -> psutil.Process:
        if not (process := self.process):
            raise LabError(f"The node {self.name} is not running. Call its start() first.")
        return process

    def _require_awake(self) -> None:
        self._require_running()
        if self._freezer:
            raise LabError(f"The node {self.name} is frozen. Call its thaw() first.")

    def _evaluate(self, erlang: str) -> str:
        """The value of one line of Erlang on a tethered node: far quicker than rabbitmqctl."""
        self._require_awake()
        if not (self._child and self._child.stdin):
            raise LabError(f"The node {self.name} is not private. Use open_lab(lesson, nodes=1).")
        # The mark tells this answer from that to a call which was interrupted.
        file, mark = self.folder / "answer", secrets.token_hex(4)
        text = f'io_lib:format("~w {mark}", [catch begin {erlang} end])'
        file.touch()
        os.write(self._child.stdin.fileno(), f'file:write_file("answer", {text}).\n'.encode())

        def answer() -> str:
            self._require_running()
            return file.read_text(encoding="latin-1").rpartition(f" {mark}")[0]

        return poll(answer, 60, lambda: f"The node {self.name} does not answer. Run lab.close().")


def _has_ended(process: psutil.Process) -> bool:
    """A node that lost its parent stays a zombie until init collects it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
