"""A pytest plugin. Jupyter picks a kernel's TCP ports well before it binds them, so kernels that
start together on one machine can take each other's. Socket files of their own cannot clash.
"""

import secrets
import tempfile

from jupyter_client.manager import KernelManager

jupyters_own = KernelManager.__init__


def with_socket_files(manager, **options):
    stem = f"{tempfile.gettempdir()}/kernel-{secrets.token_hex(6)}"
    jupyters_own(manager, **options, transport="ipc", ip=stem)


KernelManager.__init__ = with_socket_files
