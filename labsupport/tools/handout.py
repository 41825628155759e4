"""What the instructor reads, and what the learners are given."""

import shlex
from typing import Any

from labsupport.broker.address import parse_url
from labsupport.tools.classroom import Seat


def handout(seats: list[Seat]) -> str:
    """A slip for each learner."""
    slips = list(map(_slip, seats))
    if seats and parse_url(seats[0].url).host in ("127.0.0.1", "localhost", "::1"):
        slips.append("These addresses work on this machine only. For a room, see --serve.\n")
    return f"{'-' * 72}\n".join(slips)


def status_table(rows: list[dict[str, Any]]) -> str:
    # Learners choose queue names, so repr keeps control characters off the instructor's terminal.
    lines = [
        f"{row['seat']:10}{row['connections']:>11}  "
        + ", ".join(
            f"{name!r}: {depth}" + " (AT ITS CAP)" * (name in row["at_cap"])
            for name, depth in row["queues"].items()
        )
        for row in rows
    ]
    heading = f"{'seat':10}connections  queues and their depths"
    return "\n".join([heading, *lines]) if rows else "No seats. Run `./lab classroom create`."


def _slip(seat: Seat) -> str:
    login = parse_url(seat.url)
    settings = {"RABBITLAB_URL": seat.url}
    if seat.management_url != login.usual_management_url:
        settings["RABBITLAB_MANAGEMENT_URL"] = seat.management_url
    posix = "".join(f"{name}={shlex.quote(value)} " for name, value in settings.items())
    doubled = {name: value.replace("'", "''") for name, value in settings.items()}
    powershell = "".join(f"$env:{name}='{value}'; " for name, value in doubled.items())
    return (
        f"{seat.seat}: in your copy of RabbitMQ Lab, on Linux, macOS or WSL 2, run\n\n"
        f"    {posix}./lab\n\n"
        "On Windows, in PowerShell, run `pip install -r requirements.txt` once, and then\n\n"
        f"    {powershell}rabbitlab\n\n"
        f"Management UI: {seat.management_url}\n"
        f"User:          {login.user}\n"
        f"Password:      {login.password}\n"
    )
