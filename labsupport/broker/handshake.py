"""Try an AMQP login, and tell apart the ways in which it fails."""

import contextlib
import socket
import ssl
from collections.abc import Callable, Iterator
from typing import Any

import pika
from pika.exceptions import AMQPError

from labsupport.broker.address import Address
from labsupport.errors import LabError
from labsupport.waiting import poll

PATIENCE = 3.0
PATIENCE_WHEN_BUSY = 30.0  # Once the port is known to speak AMQP, waiting is worth it.
AMQP_GREETING = b"AMQP\x00\x00\x09\x01"
TLS_ALERT = b"\x15"


class BusyError(LabError):
    """The port speaks AMQP, and the login did not finish in time."""


def attempt(address: Address, timeout: float = PATIENCE) -> dict[str, Any] | BaseException:
    """Log in and out again. Returns the server's properties, or why it failed."""
    parameters = pika.URLParameters(address.url)
    parameters.connection_attempts = 1
    parameters.socket_timeout = parameters.stack_timeout = timeout
    result: dict[str, Any] | BaseException = TimeoutError()

    def opened(connection: Any) -> None:
        nonlocal result
        result = dict(connection.server_properties)
        connection.close()

    def failed(connection: Any, error: BaseException) -> None:
        nonlocal result
        result = error
        connection.ioloop.stop()

    def closed(connection: Any, _reason: BaseException) -> None:
        connection.ioloop.stop()

    connection = pika.SelectConnection(parameters, opened, failed, closed)
    connection.ioloop.call_later(timeout + 1, connection.ioloop.stop)
    connection.ioloop.start()
    connection.ioloop.close()
    return result


def log_in(address: Address) -> dict[str, Any]:
    """The server's properties, or an error with the cause and the fix."""
    for patience in (PATIENCE, PATIENCE_WHEN_BUSY):
        result = attempt(address, patience)
        if not isinstance(result, BaseException):
            return result
        if not isinstance(error := explain(address, result), BusyError):
            break
    raise error


def connect(
    address: Address, name: str | None = None, on_close: Callable[..., None] | None = None
) -> pika.Connection:
    """A plain pika.Connection, or an error with the cause and the fix."""
    parameters = pika.URLParameters(address.url)
    if name:
        parameters.client_properties = {"connection_name": name}
    try:
        return pika.Connection(parameters, on_close_callback=on_close, timeout=15)
    except Exception as error:  # pika's ways of failing to connect share no base class.
        raise explain(address, error) from None


@contextlib.contextmanager
def brief_channel(address: Address) -> Iterator[Any]:
    """A channel on a connection of its own, with no consumers to wind down when it closes."""
    connection = connect(address)
    try:
        yield connection.channel()
    finally:
        close_at_once(connection)


def close_at_once(connection: pika.Connection) -> None:
    """Called from any other thread than pika's own, `close` spends 50 ms waiting for consumers."""
    with contextlib.suppress(AMQPError, TimeoutError):
        connection.add_callback_threadsafe(connection.close)
        poll(lambda: connection.is_closed, PATIENCE, str)


def explain(address: Address, error: BaseException) -> LabError:
    """Turn pika's failure to connect into a cause and a fix."""
    reply, where, user = repr(error), address.endpoint, address.user
    if "ACCESS_REFUSED" in reply:
        return LabError(
            f"Wrong login: the broker at {where} refused the user {user!r} with that password. "
            "Check both in RABBITLAB_URL, where a % is written as %25. If they worked before, the "
            "login has been changed or removed since."
        )
    if "connection limit" in reply:
        return LabError(
            f"Too many connections: {user!r} has reached the broker's limit. "
            "Run lab.reset(), or shut down the kernels of lessons that you have finished."
        )
    if "not found" in reply and address.vhost.startswith("rabbitlab-"):
        return LabError("This lesson's vhost has been deleted. Run the lesson's first cell again.")
    if "NOT_ALLOWED" in reply and "not found" in reply:
        return LabError(
            f"Wrong vhost: the broker at {where} has none named {address.vhost!r}. "
            "Check the last part of RABBITLAB_URL. The default vhost is written as %2F."
        )
    if "NOT_ALLOWED" in reply:
        return LabError(
            f"Too few rights: {user!r} may not use the vhost {address.vhost!r} at {where}. "
            "Check the last part of RABBITLAB_URL, or ask for permissions in that vhost."
        )
    if (trouble := _trouble_with_port(address)) is None:
        return BusyError(f"Busy: the broker at {where} did not finish the login. Try again.")
    return LabError(trouble)


def _trouble_with_port(address: Address) -> str | None:
    """The failure came before the login, so see what is on the port. None if it speaks AMQP."""
    where = address.endpoint
    try:
        line = socket.create_connection((address.host, address.port), timeout=2)
    except socket.gaierror:
        return f"Unknown host: {address.host!r} does not resolve. Check it in RABBITLAB_URL."
    except ConnectionRefusedError:
        return (
            f"Not running: nothing listens at {where}. Start the broker (running a lesson's first "
            "cell starts the embedded one), or correct the host and port in RABBITLAB_URL."
        )
    except OSError:
        return f"No answer from {where}. Check the host in RABBITLAB_URL, and any VPN or firewall."
    with line:
        try:
            answer = _greet(line, address)
        except ssl.SSLCertVerificationError as error:
            return (
                f"Untrusted certificate at {where}: {error.verify_message}. Use the host name "
                "that the certificate gives, and point SSL_CERT_FILE at your own authority's file."
            )
        except ssl.SSLError:
            return (
                f"TLS against plain: {where} did not accept TLS. "
                "Start RABBITLAB_URL with amqp://, or use the TLS port (usually 5671)."
            )
        except OSError:
            answer = b""
    if answer.startswith(TLS_ALERT):
        return (
            f"Plain against TLS: {where} expects TLS. "
            "Start RABBITLAB_URL with amqps://, or use the plain port (usually 5672)."
        )
    if answer.startswith(b"\x01"):
        return None
    if not answer:
        return (
            f"Wrong port, or a broker in trouble: {where} takes a connection and says nothing. "
            "Check the port in RABBITLAB_URL. If it is right, read the broker's log: it may be "
            "frozen, or out of open files."
        )
    stranger = "a web server, perhaps the management UI" if answer == b"HTTP" else "not AMQP"
    return (
        f"Wrong port: what listens at {where} is {stranger}. "
        "Put the AMQP port (usually 5672) in RABBITLAB_URL."
    )


def _greet(line: socket.socket, address: Address) -> bytes:
    if options := pika.URLParameters(address.url).ssl_options:
        line = options.context.wrap_socket(line, server_hostname=address.host)
    with line:
        # The blank line makes a web server answer too.
        line.sendall(AMQP_GREETING + b"\r\n\r\n")
        return line.recv(4)
