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
        settings = {}
        if count > 1:
            settings["cluster_formation.peer_discovery_backend"] = "classic_config"
            for name in names:
                settings[f"cluster_formation.classic_config.nodes.{name}"] = f"{name}@localhost"
        password, cookie = secrets.token_hex(16), secrets.token_hex(16)
        self.nodes = [
            Node(
                name,
                self._folder / name,
                Address(LOOPBACK, port, "rabbitlab", password),
                cookie,
                settings,
                f"{QUICK_TIMERS} {NO_VHOST_RESTARTS}".split(),
                epmd_port=self._epmd_port,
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
            node.launch()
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
