"""The slips that tell each learner how to take their seat."""

import shlex

from labsupport.broker.address import parse_url
from labsupport.tools.classroom import Seat


def handout(seats: list[Seat]) -> str:
    """A slip for each learner."""
    slips = list(map(_slip, seats))
    if seats and parse_url(seats[0].url).host in ("127.0.0.1", "localhost", "::1"):
        slips.append("These addresses work on this machine only. For a room, see --serve.\n")
    return f"{'-' * 72}\n".join(slips)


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
        f"Password:      {login.password}\n\n"
        "Your instructor sees your queues, which exercises you have solved or are failing, and\n"
        "what you predicted. Your code is never sent.\n"
    )
