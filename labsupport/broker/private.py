"""Throwaway nodes that a lesson may kill. They die with the process that started them."""

import secrets
import shutil
import subprocess

from labsupport.broker import tether
from labsupport.broker.address import Address
from labsupport.broker.home import scratch_folder
from labsupport.broker.install import ensure_installed
from labsupport.broker.node import LOOPBACK, Node, free_port
from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted

MAX_NODES = 5
# Internal timers, shortened so that a demonstration takes seconds and not minutes.
QUICK_TIMERS = (
    "-rabbit channel_tick_interval 200 -rabbit dead_letter_worker_publisher_confirm_timeout 1000"
)
# Ten seconds after a node returns, RabbitMQ starts every vhost on every node again. If a reset is
# deleting one just then, the new vhost of that name loses its folder, and cannot start.
NO_VHOST_RESTARTS = "-rabbit vhost_process_reconciliation_enabled false"
PLUGINS = ("rabbit", "rabbitmq_management", "rabbitmq_management_agent", "rabbitmq_web_dispatch")


class PrivateNodes:
    """One node, or a cluster of them, on loopback. Nothing runs until `restore`."""

    def __init__(self, count: int) -> None:
        if not 1 <= count <= MAX_NODES:
            raise LabError(f"A lesson can have 1 to {MAX_NODES} private nodes, not {count}.")
        self._folder = scratch_folder()
        self._epmd: subprocess.Popen[bytes] | None = None
        ports: set[int] = set()
        while len(ports) <= count:
            ports.add(free_port())
        spare_port, *node_ports = ports
        self._epmd_port = spare_port if count > 1 else None
        names = [f"node{number}" for number in range(1, count + 1)]
        password, cookie = secrets.token_hex(16), secrets.token_hex(16)
        self.nodes = [
            Node(
                name,
                self._folder / name,
                Address(LOOPBACK, port, "rabbitlab", password),
                cookie,
                {} if name == names[0] else _joining(name, names[0]),
                f"{QUICK_TIMERS} {NO_VHOST_RESTARTS}".split(),
                epmd_port=self._epmd_port,
                plugins=PLUGINS,
                peers=[other for other in names if other != name],
            )
            for name, port in zip(names, node_ports, strict=True)
        ]

    def restore(self) -> None:
        """Undo every fault. Nodes boot side by side, since a lone member waits for a majority."""
        if self._epmd_port and not self._epmd:
            self._start_epmd()
        for node in self.nodes:
            node.thaw()
            node.heal()
            if not node.is_running:
                node.launch()
                if node is self.nodes[0] and node.peers:
                    node.wait_until_launched()  # New nodes join the one that is oldest.
        for node in self.nodes:
            node.wait_until_ready()
            if node.alarm_was_raised:
                node.set_memory_alarm(False)
        # A new vhost is started only on the nodes that are in touch at that moment.
        for node in self.nodes:
            if node.peers:
                node.wait_until_joined()

    @uninterrupted()
    def discard(self) -> None:
        for node in self.nodes:
            node.kill()
        if self._epmd:
            tether.release(self._epmd)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start_epmd(self) -> None:
        """The registry through which the nodes find each other."""
        epmd = ensure_installed() / "lib/erlang/bin/epmd"
        options = ["-address", LOOPBACK, "-port", str(self._epmd_port)]
        with uninterrupted():
            self._epmd = tether.hold(tether.WHILE_RUNNING, epmd, *options)


def _joining(name: str, founder: str) -> dict[str, object]:
    """The founder looks for nobody, since each look starts another Erlang."""
    return {
        "cluster_formation.peer_discovery_backend": "classic_config",
        "cluster_formation.classic_config.nodes.1": f"{founder}@localhost",
        "cluster_formation.classic_config.nodes.2": f"{name}@localhost",
        "cluster_formation.discovery_retry_interval": 200,
        "cluster_formation.discovery_retry_limit": 150,
    }
