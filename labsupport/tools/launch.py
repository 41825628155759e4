"""Start JupyterLab and the broker side by side."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

from labsupport.broker.discovery import borrowed_broker
from labsupport.learning.workspace import lay_out, where_stopped, workspace

JUPYTER = Path(__file__).parent / "jupyter"
# Closing the terminal, or a `kill`, cleans up as Ctrl-C does.
QUIT_SIGNALS = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM))


def prepare_workspace() -> Path:
    folder = workspace()
    for name in lay_out(folder):
        print(f"There is a newer {name}. Yours is kept: `./lab fresh {name[:2]}` adds the new one.")
    return folder


def serve(*, browser: bool, port: int | None) -> int:
    folder = prepare_workspace()
    options = [
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{quote(where_stopped(folder).name)}",
        "--log-level=ERROR",
        f"--LabApp.app_settings_dir={JUPYTER / 'settings'}",
        f"--LabApp.extra_labextensions_path={JUPYTER / 'extensions'}",
        # The search for language servers takes seconds, and the lessons use none.
        "--LanguageServerManager.autodetect=False",
        # Otherwise each kernel warns, rightly, that its traffic can be read.
        "--MappingKernelManager.transport_encryption=auto",
        "-y",
        *["--no-browser"] * (not browser),
        *[f"--port={port}", "--ServerApp.port_retries=0"] * (port is not None),
        *["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    for number in QUIT_SIGNALS:
        signal.signal(number, _quit_once)
    jupyter = subprocess.Popen(
        [sys.executable, "-P", "-m", "jupyterlab", *options], cwd=folder, start_new_session=True
    )

    def stop_jupyter() -> None:
        jupyter.terminate()
        jupyter.wait()

    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        stack.callback(stop_jupyter)
        print(f"Your lessons are in {folder}. Starting the broker and JupyterLab...", flush=True)
        broker = stack.enter_context(borrowed_broker())
        # Again, to run first: while its kernels live, the broker counts as in use.
        stack.callback(stop_jupyter)
        print(f"RabbitMQ {broker.version} is ready ({broker.kind}). Ctrl-C quits.", flush=True)
        return jupyter.wait()
    return 0


def _quit_once(*_: object) -> None:
    """A second Ctrl-C would cut the clean-up short, and leave kernels and the broker running."""
    for number in QUIT_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(OSError):  # The terminal may be gone.
        os.write(sys.stdout.fileno(), b"\nStopping. This takes a few seconds.\n")
    raise KeyboardInterrupt
