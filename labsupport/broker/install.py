"""Install RabbitMQ and Erlang from conda-forge into the lab's folder."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from labsupport.broker.home import home, write_private
from labsupport.errors import LabError

VERSION = "4.2.5"
ERL = "lib/erlang/bin/erl"
PROGRAM_FILES = ("lib/erlang/**/*", "lib/rabbitmq/**/*", "lib/*.so*", "lib/*.dylib")


def prefix() -> Path:
    return home() / f"rabbitmq-{VERSION}"


def damaged_files() -> list[str]:
    """The program files that are missing or have changed in size since the install."""
    root = prefix()
    try:
        sizes = json.loads(_manifest().read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return [_manifest().name]
    return [name for name, size in sizes.items() if _size(root / name) != size]


def is_damaged() -> bool:
    return prefix().exists() and bool(damaged_files())


def ensure_installed() -> Path:
    """Install, unless that has been done to the end."""
    return prefix() if _manifest().exists() and (prefix() / ERL).exists() else install_or_repair()


def install_or_repair() -> Path:
    """Checks every program file. The broker's data lives elsewhere."""
    if sys.platform == "win32":
        raise LabError(
            "The lab cannot run its own RabbitMQ on native Windows. Run the course in WSL 2. "
            "Lessons 00-13 and 15 also work with `docker compose up -d --wait` or RABBITLAB_URL."
        )
    if damaged_files():
        # In a process of its own, since a notebook's kernel already runs an event loop.
        done = subprocess.run(
            [sys.executable, "-P", "-m", "labsupport.broker.install"],
            capture_output=True,
            text=True,
        )
        if damaged_files():
            reason = (done.stderr.strip() or "The installer was stopped").splitlines()[-1]
            raise LabError(
                f"RabbitMQ could not be installed. {reason}. The first run needs a network: check "
                "your connection and HTTPS_PROXY, or name a conda-forge mirror in "
                "RABBITLAB_CHANNEL. To install nothing, set RABBITLAB_URL to a broker."
            )
    return prefix()


def _manifest() -> Path:
    """Written last, so that it also marks the install as complete."""
    return prefix() / "manifest.json"


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None


async def _download() -> None:
    import httpx
    import rattler

    channel = rattler.Channel(os.environ.get("RABBITLAB_CHANNEL", "").strip() or "conda-forge")
    try:
        # rattler retries for a long time when there is no network, so ask once first.
        httpx.head(f"{channel.base_url}noarch/repodata.json.zst", timeout=5)
    except httpx.TransportError:
        sys.exit("conda-forge cannot be reached")
    root, cache = prefix(), home() / "rabbitmq-downloads"
    for leftover in (root, cache):
        shutil.rmtree(leftover, ignore_errors=True)
    records = await rattler.solve(
        [channel],
        [f"rabbitmq-server =={VERSION}"],
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, root, cache_dir=cache / "packages", show_progress=False)
    shutil.rmtree(cache)
    files = (path for pattern in PROGRAM_FILES for path in root.glob(pattern) if path.is_file())
    sizes = {str(path.relative_to(root)): _size(path) for path in files}
    write_private(_manifest(), json.dumps(sizes))


if __name__ == "__main__":
    with FileLock(home() / "install.lock"):
        if damaged_files():
            asyncio.run(_download())
