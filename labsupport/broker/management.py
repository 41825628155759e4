"""RabbitMQ's management HTTP API."""

import contextlib
import json
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
from urllib3.exceptions import HTTPError, ProtocolError

from labsupport.errors import LabError

# Without these the API answers from statistics that are up to 5 s old.
FRESH = {"disable_stats": "true", "enable_queue_totals": "true"}
USUAL_CAUSES_OF_500 = "(as for a queue that is just going, or an argument that is not UTF-8)"
IN_A_VHOST = ("queues", "exchanges", "bindings", "consumers")
# The broker is reached directly, as AMQP is, whatever HTTP_PROXY says.
_pool = urllib3.PoolManager(maxsize=16, retries=False)


class RefusedError(LabError):
    """The API understood the request and said no."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        """The broker's own words, unless it is the login that it refused."""


class FailedError(RefusedError):
    """The API broke down over the request: status 500."""


def hang_up() -> None:
    """Close this process's idle connections."""
    _pool.clear()


class Management:
    """Each method takes the parts of a path under /api, and escapes them."""

    def __init__(self, url: str, user: str, password: str, patience: float = 30) -> None:
        self.url = url
        self._user, self._patience = user, patience
        self._has_answered = False
        self._headers = urllib3.make_headers(
            basic_auth=f"{user}:{password}", basic_auth_encoding="utf-8"
        )

    def get(self, *path: str, timeout: float = 0, fresh: bool = True, columns: str = "") -> Any:
        """The decoded answer, or None if there is no such thing.

        Name the `columns` wherever arguments are not needed: one whose name is not UTF-8 makes the
        broker fail the whole answer.
        """
        query = {**(FRESH if fresh else {}), **({"columns": columns} if columns else {})}
        response = self._request("GET", path, timeout, HTTPStatus.NOT_FOUND, query=query)
        if response.status == HTTPStatus.NOT_FOUND:
            return None
        try:
            return json.loads(response.data)
        except ValueError:
            raise self.missing() from None

    def put(self, *path: str, body: dict[str, Any]) -> None:
        self._request("PUT", path, 0, body=body)

    def post(self, *path: str, body: dict[str, Any]) -> Any:
        response = self._request("POST", path, 0, HTTPStatus.NOT_FOUND, body=body)
        return json.loads(response.data) if response.data else None

    def bind(self, vhost: str, binding: dict[str, Any]) -> None:
        """Takes a binding as the API lists it."""
        to = "q" if binding["destination_type"] == "queue" else "e"
        path = ("bindings", vhost, "e", binding["source"], to, binding["destination"])
        self._request("POST", path, 0, body={k: binding[k] for k in ("routing_key", "arguments")})

    def delete(self, *path: str) -> None:
        self._request("DELETE", path, 0, HTTPStatus.NOT_FOUND, query=FRESH)

    def alarms(self) -> list[str]:
        """The resources, such as "memory", for want of which the broker blocks publishers."""
        path = ("health", "checks", "alarms")
        answer = json.loads(self._request("GET", path, 10, HTTPStatus.SERVICE_UNAVAILABLE).data)
        return sorted({alarm["resource"] for alarm in answer.get("alarms", ())})

    def missing(self) -> LabError:
        return LabError(
            f"No management API at {self.url}. If the broker is running, enable it with "
            "`rabbitmq-plugins enable rabbitmq_management`, or set RABBITLAB_MANAGEMENT_URL to "
            "where it is."
        )

    def _request(
        self,
        method: str,
        path: tuple[str, ...],
        timeout: float,
        tolerate: int = 0,
        query: dict[str, str] | None = None,
        body: dict[str, Any] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        if {".", ".."} & set(path):  # However it is escaped, it would address something else.
            raise LabError("The management API cannot address a name of dots alone. Rename it.")
        escaped = "/".join(quote(part, safe="") for part in path)
        url = f"{self.url}/api/{escaped}?{urlencode(query or {})}".removesuffix("?")
        patience = urllib3.Timeout(connect=min(self._patience, 3), read=timeout or self._patience)
        send = partial(
            _pool.request, method, url, headers=self._headers, json=body, timeout=patience
        )
        try:
            try:
                response = send()
            except ProtocolError:  # RabbitMQ closes a connection that has been idle for 5 s.
                response = send()
        except HTTPError:
            raise (self._gone() if self._has_answered else self.missing()) from None
        self._has_answered, status = True, response.status
        said = response.data.decode(errors="replace") if status >= HTTPStatus.BAD_REQUEST else ""
        if status == HTTPStatus.UNAUTHORIZED and "Not_Authorized" in said:
            raise RefusedError(
                f"Wrong login: the broker no longer accepts {self._user!r} with that password. The "
                "login has been changed or removed, so ask whoever gave it to you."
            )
        if status == HTTPStatus.UNAUTHORIZED and path[0] in IN_A_VHOST and len(path) > 1:
            raise RefusedError(
                f"Too few rights: {self._user!r} may not look into the vhost {path[1]!r}. If it is "
                "yours and has just been reset, run the cell again."
            )
        if status == HTTPStatus.UNAUTHORIZED:
            raise RefusedError(
                f"Too few rights: the management API refused {self._user!r} access to "
                f"/api/{path[0]}. Use a login with the administrator tag, or a classroom seat."
            )
        if status >= HTTPStatus.BAD_REQUEST and status != tolerate:
            reason = text = said[:300] or USUAL_CAUSES_OF_500
            with contextlib.suppress(ValueError, LookupError, TypeError):
                reason = str(json.loads(response.data)["reason"])
            raise (FailedError if status == HTTPStatus.INTERNAL_SERVER_ERROR else RefusedError)(
                f"The broker refused {method} /api/{'/'.join(path)}: {status} {text}", reason
            )
        return response

    def _gone(self) -> LabError:
        return LabError(
            f"The broker at {self.url} has stopped answering. If it is yours, the lesson's first "
            "cell starts it again. If it is your instructor's, the class may have been closed."
        )
