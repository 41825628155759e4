"""A pytest plugin. Jupyter picks a kernel's TCP ports well before it binds them, so kernels that
start together on one machine can take each other's. Socket files of their own cannot clash.
"""

import secrets
import tempfile

from jupyter_client.manager import KernelManager

KernelManager.transport.default_value = "ipc"
KernelManager._ip_default = lambda _: f"{tempfile.gettempdir()}/kernel-{secrets.token_hex(6)}"
