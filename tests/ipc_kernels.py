"""A pytest plugin. Jupyter picks a kernel's TCP ports well before it binds them, so kernels that
start together on one machine can take each other's. Socket files in their own folders cannot clash.
"""

from jupyter_client.manager import KernelManager

KernelManager.transport.default_value = "ipc"
