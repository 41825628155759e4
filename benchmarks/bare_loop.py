"""pika's own I/O loop with nothing on top, which the bare clients share."""

from collections.abc import Callable
from typing import Any

import pika


def run_select_connection(url: str, on_channel: Callable[[Any], None]) -> None:
    """Until the connection is closed."""

    def on_open(opened: Any) -> None:
        opened.channel(on_open_callback=on_channel)

    connection: Any = pika.SelectConnection(
        pika.URLParameters(url),
        on_open_callback=on_open,
        on_close_callback=lambda *_: connection.ioloop.stop(),
    )
    connection.ioloop.start()
    connection.ioloop.close()
