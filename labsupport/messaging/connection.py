"""What pika's public interface lacks. Every use of its private parts is in here."""

from typing import Any

import pika
import pika.channel


class UnreadableProperties(pika.BasicProperties):
    """Empty, in place of properties whose headers nest deeper than pika will decode."""

    REASON = "its headers nest more than 32 deep, which pika cannot read"


class Connection(pika.SelectConnection):
    def abort(self) -> None:
        """Close the socket. `close` waits for a reply, which a blocked broker never sends."""
        if not self.is_closed:
            self._terminate_stream(ConnectionAbortedError("the broker did not answer the close"))

    def _create_channel(self, channel_number: int, on_open_callback: Any) -> pika.channel.Channel:
        return _Channel(self, channel_number, on_open_callback)


class _Channel(pika.channel.Channel):
    """Hands over a message with unreadable headers, where pika would reject it or disconnect."""

    def _on_deliver(self, method_frame: Any, header_frame: Any, body: bytes) -> None:
        if header_frame.decode_error:
            _mark_unreadable(header_frame)
        super()._on_deliver(method_frame, header_frame, body)

    def _on_getok(self, method_frame: Any, header_frame: Any, body: bytes) -> None:
        if header_frame.decode_error:
            _mark_unreadable(header_frame)
        super()._on_getok(method_frame, header_frame, body)


def _mark_unreadable(header_frame: Any) -> None:
    header_frame.properties, header_frame.decode_error = UnreadableProperties(), None


def spare_channel(channel: Any) -> Any:
    """Another channel beside one of pika.Connection or of BlockingConnection."""
    return (getattr(channel, "_wrapper", None) or channel.connection).channel()
