"""One RabbitMQ node: its files, its Erlang process, and waiting until it serves."""

import contextlib
import functools
import hashlib
import os
import random
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from labsupport.broker.address import MANAGEMENT_PORT_OFFSET, Address
from labsupport.broker.home import write_private
from labsupport.broker.install import ensure_installed
from labsupport.broker.management import Management
from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted
from labsupport.waiting import poll

CONFIG = Path(__file__).parent / "config"
LOOPBACK = "127.0.0.1"
BOOT_TIMEOUT = 120
DISTRIBUTION_PORT_OFFSET = 20_000
# macOS allows a shell 256 open files, which 30 seats use up. Erlang also sizes a table by this
# limit, so a huge one wastes gigabytes.
WITH_FILE_LIMIT = (
    'for n in 65536 10240 $(ulimit -Hn); do ulimit -Sn $n && break; done 2>&-; exec "$@"'
)

# Evaluates each line of standard input as Erlang. When the input ends, its owner has died.
TETHER = """spawn(fun() ->
    Input = open_port({fd, 0, 1}, [in, eof, {line, 4096}]),
    (fun Listen() -> receive
        {Input, {data, {eol, Line}}} ->
            {ok, Tokens, _} = erl_scan:string(Line),
            {ok, Expressions} = erl_parse:parse_exprs(Tokens),
            catch erl_eval:exprs(Expressions, []),
            Listen();
        {Input, eof} -> erlang:halt(0, [{flush, false}])
    end end)()
end)"""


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
    return next(filter(ports_are_free, candidates))


@dataclass(repr=False)
class Node:
    """`settings` are lines of rabbitmq.conf. A tethered node dies with the process that owns it."""

    name: str
    folder: Path
    address: Address
    cookie: str
    settings: Mapping[str, object] = field(default_factory=dict)
    erlang_flags: Sequence[str] = ()
    tethered: bool = True
    epmd_port: int | None = None
    config: Path = CONFIG
    alarm_was_raised: bool = False
    _child: subprocess.Popen[bytes] | None = None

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
        """Boot with whatever data the node had, unless it is running, and wait until it serves."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Begin to boot, without waiting."""
        if self.is_running:
            return
        program = ensure_installed() / "lib"
        self._write_config()
        with uninterrupted(), (self.folder / "console.log").open("wb") as console:
            self._child = subprocess.Popen(
                [
                    "/bin/sh",
                    "-c",
                    WITH_FILE_LIMIT,
                    "sh",
                    program / "erlang/bin/erl",
                    *self._flags(),
                ],
                env=self._environment(program, self._bootable_folder()),
                cwd=self.folder,
                stdin=subprocess.PIPE if self.tethered else subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,  # A kernel interrupt must not reach it.
            )
            write_private(self.folder / "process", str(self._child.pid))

    def wait_until_ready(self) -> None:
        """A node takes logins before its peers count it as running, and tell it of a new vhost."""

        def serves() -> bool:
            if not self.is_running:
                raise LabError(self._failure("stopped while it was starting"))
            with contextlib.suppress(LabError):
                return bool(self.api.get("health", "checks", "is-in-service"))
            return False

        poll(serves, BOOT_TIMEOUT, lambda: self._failure(f"did not start in {BOOT_TIMEOUT} s"))

    def stop(self) -> None:
        """Shut down cleanly, as an operator would."""
        if process := self.process:
            process.terminate()
            with contextlib.suppress(TimeoutError):
                poll(lambda: _has_ended(process), 60, str)
        self.kill()

    def kill(self) -> None:
        """SIGKILL: the node gets no chance to write anything down."""
        if process := self.process:
            process.kill()
            poll(lambda: _has_ended(process), 30, lambda: self._failure("survived SIGKILL"))
        if self._child:
            self._child.communicate()
            self._child = None
        self._drop_alias()

    def set_memory_alarm(self, raised: bool) -> None:
        """Raise a real alarm by setting the memory limit to nothing, or put the limit back."""
        self.alarm_was_raised = raised
        self._evaluate(f"vm_memory_monitor:set_vm_memory_high_watermark({0 if raised else 0.6}).")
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

    @property
    def log(self) -> Path:
        return self.folder / f"var/log/rabbitmq/{self.name}@localhost.log"

    def control(self, arguments: Sequence[str]) -> int:
        """Run rabbitmqctl on this terminal, against a lone node. What it exports is private."""
        program = ensure_installed() / "lib"
        flags = f"-boot start_clean -dist_listen false -erl_epmd_port {self._distribution_port}"
        flags += " +fnu -kernel standard_io_encoding unicode"
        environment = {**self._environment(program, self.folder), "ERL_FLAGS": flags}
        tool = [program / "erlang/bin/escript", program / "rabbitmq/escript/rabbitmqctl"]
        return subprocess.call([*tool, *arguments], env=environment, umask=0o077)

    @functools.cached_property
    def api(self) -> Management:
        address = self.address
        return Management(address.usual_management_url, address.user, address.password)

    @property
    def _distribution_port(self) -> int:
        return self.address.port + DISTRIBUTION_PORT_OFFSET

    def _evaluate(self, erlang: str) -> None:
        """Have a tethered node run one line of Erlang, which is far quicker than rabbitmqctl."""
        if not (self.is_running and self._child and self._child.stdin):
            raise LabError(f"The node {self.name} is not running. Call its start() first.")
        os.write(self._child.stdin.fileno(), f"{erlang}\n".encode())

    def _write_config(self) -> None:
        etc = self.folder / "etc/rabbitmq"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        shutil.copytree(self.config, etc, dirs_exist_ok=True, copy_function=shutil.copyfile)
        (etc / "conf.d").mkdir(exist_ok=True)
        settings = {
            "listeners.tcp.lab": self.address.endpoint,
            "management.tcp.ip": self.address.host,
            "management.tcp.port": self.address.port + MANAGEMENT_PORT_OFFSET,
            # Unlike the default, it tells two nodes on one machine apart and survives a rename.
            "cluster_name": f"rabbitlab-{hashlib.sha256(self.cookie.encode()).hexdigest()[:8]}",
            "default_user": self.address.user,
            "default_pass": self.address.password,
            **self.settings,
        }
        lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
        write_private(etc / "conf.d/node.conf", lines)
        write_private(self.folder / ".erlang.cookie", self.cookie)

    def _flags(self) -> list[str]:
        port = self._distribution_port
        # A lone node needs no epmd. Nodes of a cluster find each other through a shared one.
        listen = f"-kernel inet_dist_listen_min {port} -kernel inet_dist_listen_max {port}"
        # Schedulers that spin while idle would take CPU time from the client being measured.
        no_spinning = "+sbwt none +sbwtdcpu none +sbwtdio none"
        flags = (
            f"-noinput +fnl +B i +W w {no_spinning} -sname {self.name}@localhost -boot start_sasl "
            f"{listen if self.epmd_port else f'-erl_epmd_port {port}'} "
            "-syslog logger [] -syslog syslog_error_logger false "
            "-kernel prevent_overlapping_partitions false"
        )
        tether = ["-eval", TETHER] if self.tethered else []
        return [*flags.split(), *self.erlang_flags, *tether, "-s", "rabbit", "boot"]

    def _environment(self, program: Path, folder: Path) -> dict[str, str]:
        """Built from nothing, because a stray RABBITMQ_* or ERL_* variable breaks the boot."""
        environment = {
            "PATH": f"{program}/erlang/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(folder),
            "SYS_PREFIX": str(folder),
            "ERL_LIBS": f"{program}/rabbitmq/plugins",
            # Also read by the helper nodes of peer discovery, which would listen everywhere.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_CRASH_DUMP_SECONDS": "0",
            "RABBITMQ_HOME": f"{program}/rabbitmq",
            "RABBITMQ_NODENAME": f"{self.name}@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
        }
        if self.epmd_port:
            environment["ERL_EPMD_PORT"] = str(self.epmd_port)
        return environment

    def _bootable_folder(self) -> Path:
        """An apostrophe in the data path hangs the boot, so go through a link without one."""
        self._drop_alias()
        if "'" not in str(self.folder):
            return self.folder
        alias = Path(tempfile.mkdtemp(prefix="rabbitlab-", dir="/tmp")) / "node"
        alias.symlink_to(self.folder)
        (self.folder / "alias").symlink_to(alias)
        return alias

    def _drop_alias(self) -> None:
        note = self.folder / "alias"
        if note.is_symlink():
            with contextlib.suppress(OSError):
                note.readlink().unlink()
                note.readlink().parent.rmdir()
            note.unlink()

    def _failure(self, what: str) -> str:
        log = self.folder / "console.log"
        ending = log.read_text(encoding="utf-8", errors="replace").strip()[-600:]
        ending = ending.replace(self.address.password, "***")
        return f"RabbitMQ {what}. Run `./lab doctor`. The end of {log} says:\n{ending}"


def _has_ended(process: psutil.Process) -> bool:
    """A node that lost its parent stays a zombie until init collects it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
