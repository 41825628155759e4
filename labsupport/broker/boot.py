"""What a node boots from: its files, its command line and its environment."""

import contextlib
import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from labsupport.broker import shortcuts
from labsupport.broker.address import MANAGEMENT_PORT_OFFSET, Address
from labsupport.broker.home import write_private
from labsupport.broker.install import ensure_installed

DISTRIBUTION_PORT_OFFSET = 20_000
# macOS allows a shell 256 open files, which 30 seats use up. Erlang also sizes a table by this
# limit, so a huge one wastes gigabytes.
WITH_FILE_LIMIT = (
    'for n in 65536 10240 $(ulimit -Hn); do ulimit -Sn $n && break; done 2>&-; exec "$@"'
)
ON_LOOPBACK = "-kernel inet_dist_use_interface {127,0,0,1}"
# Schedulers that spin while idle would take CPU time from the client being measured.
NO_SPINNING = "+sbwt none +sbwtdcpu none +sbwtdio none"


@dataclass(repr=False)
class NodeSetup:
    """A node, apart from its process. `settings` are lines of rabbitmq.conf."""

    name: str
    folder: Path
    address: Address
    cookie: str
    settings: Mapping[str, object] = field(default_factory=dict)
    erlang_flags: Sequence[str] = ()
    epmd_port: int | None = None
    plugins: Sequence[str] = ()
    """If given, the only ones that it is shown. A boot reads the settings of each that it sees."""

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

    @property
    def _distribution_port(self) -> int:
        return self.address.port + DISTRIBUTION_PORT_OFFSET

    def _command(self, program: Path, *extra_flags: str) -> list[str | Path]:
        erlang: list[str | Path] = [program / "erlang/bin/erl", *self._flags(), *extra_flags]
        erlang += ["-eval", shortcuts.HALT_WHEN_STOPPED, "-eval", shortcuts.LOAD_CACHE]
        erlang += ["-s", "rabbit", "boot", "-eval", shortcuts.SAVE_CACHE]
        return ["/bin/sh", "-c", WITH_FILE_LIMIT, "sh", *erlang]

    def _write_config(self, config: Path) -> None:
        etc = self.folder / "etc/rabbitmq"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        shutil.copytree(config, etc, dirs_exist_ok=True, copy_function=shutil.copyfile)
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

    def _link_plugins(self, program: Path) -> None:
        for name in self.plugins:
            (plugin,) = program.glob(f"rabbitmq/plugins/{name}-*")
            (self.folder / "plugins").mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                (self.folder / "plugins" / plugin.name).symlink_to(plugin)

    def _flags(self) -> list[str]:
        port = self._distribution_port
        # A lone node needs no epmd. Nodes of a cluster find each other through a shared one.
        listen = f"-kernel inet_dist_listen_min {port} -kernel inet_dist_listen_max {port}"
        flags = (
            f"-noinput +fnl +B i +W w -sname {self.name}@localhost -boot start_sasl "
            f"{listen if self.epmd_port else f'-erl_epmd_port {port}'} "
            "-syslog logger [] -syslog syslog_error_logger false "
            "-kernel prevent_overlapping_partitions false"
        )
        return [*flags.split(), *self.erlang_flags]

    def _environment(self, program: Path, folder: Path) -> dict[str, str]:
        """Built from nothing, because a stray RABBITMQ_* or ERL_* variable breaks the boot."""
        environment = {
            "PATH": f"{program}/erlang/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(folder),
            "SYS_PREFIX": str(folder),
            "ERL_LIBS": f"{program}/rabbitmq/plugins",
            # Also read by the helper nodes of peer discovery.
            "ERL_AFLAGS": f"-start_epmd false {ON_LOOPBACK} {NO_SPINNING}",
            "ERL_CRASH_DUMP_SECONDS": "0",
            "RABBITMQ_HOME": f"{program}/rabbitmq",
            "RABBITMQ_NODENAME": f"{self.name}@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            shortcuts.CACHE_VARIABLE: str(program.with_name("boot-cache")),
        }
        if self.plugins:
            environment["RABBITMQ_PLUGINS_DIR"] = f"{folder}/plugins"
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
