"""The `rabbitlab` command, which `./lab` runs. Each command imports only what it needs."""

import contextlib
import json
import os
import stat
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from labsupport.errors import LabError
from labsupport.tools.crashtesting import app as crashtest_app

if TYPE_CHECKING:
    from labsupport.broker.discovery import Broker
    from labsupport.tools.classroom import Classroom

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
broker_app = typer.Typer(help="Start, stop or inspect the broker.", no_args_is_help=True)
classroom_app = typer.Typer(help="Seats for a workshop.", no_args_is_help=True)
app.add_typer(broker_app, name="broker")
app.add_typer(crashtest_app, name="crashtest")
app.add_typer(classroom_app, name="classroom")

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.callback(invoke_without_command=True)
def start(
    context: typer.Context,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="JupyterLab's port.")] = None,
) -> None:
    """Learn RabbitMQ by experiment. With no command, starts the broker and opens your lesson."""
    if context.invoked_subcommand is None:
        from labsupport.tools.launch import serve

        raise typer.Exit(serve(browser=browser, port=port))


@app.command()
def test(
    full: Annotated[bool, typer.Option("--full", help="Add the slow checks.")] = False,
) -> None:
    """Run the tests, and every lesson under strict nbval."""
    from labsupport.tools.testing import run_tests

    raise typer.Exit(run_tests(full=full))


@app.command()
def doctor() -> None:
    """Check the set-up, and say how to fix what is wrong."""
    from labsupport.tools.doctor import examine

    raise typer.Exit(0 if examine() else 1)


@app.command()
def fresh(lesson: str) -> None:
    """Add a fresh copy of a lesson beside your edited one."""
    from labsupport.learning.lessons import find_lesson
    from labsupport.learning.workspace import fresh_copy, workspace

    print(fresh_copy(find_lesson(lesson), workspace()))


@app.command()
def lessons() -> None:
    """Copy or refresh the lessons, and start nothing."""
    from labsupport.tools.launch import prepare_workspace

    print(f"Your lessons are in {prepare_workspace()}.")


@app.command()
def progress(as_json: Json = False) -> None:
    """Show what you have solved and predicted in each lesson."""
    from labsupport.learning.progress import CourseMap, Progress
    from labsupport.learning.workspace import workspace

    rows = Progress(workspace()).rows()
    print(json.dumps(rows, indent=1) if as_json else CourseMap(rows))


@app.command()
def review() -> None:
    """Ask again the predictions that you got wrong."""
    from labsupport.learning.workspace import workspace
    from labsupport.tools.review import review

    review(workspace())


@app.command()
def record(lessons: list[str]) -> None:
    """For authors: run lessons and store their outputs. Takes numbers, or notebooks' paths."""
    from labsupport.tools.recording import record_outputs

    record_outputs(lessons)


@app.command()
def bench(
    count: Annotated[int | None, typer.Option(help="Messages a run. Default: by speed.")] = None,
    size: Annotated[int, typer.Option(help="Bytes a message.")] = 100,
    batch: Annotated[int, typer.Option(help="Messages a batch.")] = 100,
    window: Annotated[int, typer.Option(help="Unconfirmed messages allowed.")] = 1000,
    rtt_ms: Annotated[float, typer.Option(help="Round-trip time to add.")] = 0,
    thorough: Annotated[bool, typer.Option("--thorough", help="More and longer runs.")] = False,
    as_json: Json = False,
) -> None:
    """Measure the confirm strategies, as lesson 09 does."""
    from labsupport.tools.bench import run_bench

    settings = {"size": size, "batch": batch, "window": window, "rtt_ms": rtt_ms}
    print(run_bench(count, settings, thorough=thorough, as_json=as_json))


@app.command()
def example(name: str) -> None:
    """Run checkout or worker, from examples/."""
    from labsupport.tools.examples import find_example, run_example

    run_example(find_example(name), _started_broker())


@broker_app.command("start")
def start_broker(as_json: Json = False) -> None:
    """Start the embedded broker, unless another one is in use."""
    _show_broker(_started_broker(), as_json)


@broker_app.command("stop")
def stop_broker() -> None:
    """Stop the embedded broker. Its durable queues and seats are kept."""
    from labsupport.broker import embedded

    embedded.stop()
    print("The embedded broker is stopped.")


@broker_app.command("status")
def broker_status(as_json: Json = False) -> None:
    """Say which broker the lessons would use. Exits 1 if none is running."""
    from labsupport.broker.discovery import running_broker

    _show_broker(running_broker(), as_json)


@broker_app.command("login")
def broker_login() -> None:
    """Show the management UI's address and login."""
    broker = _started_broker()
    login = broker.address
    _print_secret(f"Address:  {broker.api.url}\nUser:     {login.user}\nPassword: {login.password}")


@broker_app.command("logs")
def broker_logs(
    lines: Annotated[int, typer.Option("--lines", "-n", min=1, help="How many to show.")] = 100,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
) -> None:
    """Show the end of the embedded broker's log."""
    from labsupport.tools.operating import show_log

    show_log(lines, follow=follow)


@broker_app.command("ctl", context_settings={"ignore_unknown_options": True}, add_help_option=False)
def broker_ctl(arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run rabbitmqctl on the embedded broker, as in `ctl list_vhosts`."""
    from labsupport.tools.operating import run_rabbitmqctl

    raise typer.Exit(run_rabbitmqctl(arguments or ["help"]))


@broker_app.command("install")
def install_broker() -> None:
    """Install or repair the lab's own RabbitMQ, so that all lessons work offline."""
    from labsupport.broker.install import VERSION, install_or_repair

    print(f"RabbitMQ {VERSION} is installed in {install_or_repair()}")


@classroom_app.command("create")
def create_seats(
    seats: Annotated[int, typer.Option(help="How many learners.")],
    serve: Annotated[str, typer.Option(help="Listen at this address of this machine.")] = "",
    replace_lost: Annotated[
        bool, typer.Option("--replace-lost", help="New passwords for those not on record.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Create the seats that are missing, and print a handout."""
    from labsupport.tools.classroom import require_seat_count
    from labsupport.tools.handout import handout

    require_seat_count(seats)
    classroom = _classroom()
    known = classroom.create(seats, serve, replace_lost=replace_lost)
    _print_secret(json.dumps(list(map(asdict, known)), indent=1) if as_json else handout(known))
    if unknown := [name for name in classroom.names() if name not in {each.seat for each in known}]:
        print(
            f"No password is on record for {', '.join(unknown)}, so no slip was printed. Their old "
            "slips still work. To replace those, add --replace-lost.",
            file=sys.stderr,
        )


@classroom_app.command("status")
def seat_status(as_json: Json = False) -> None:
    """Show each seat's lesson, what it has solved or is failing, and its queues."""
    from labsupport.tools.room import status_table

    rows = _classroom().status()
    print(json.dumps(rows, indent=1) if as_json else status_table(rows))


@classroom_app.command("tally")
def tally_predictions(lesson: str, number: Annotated[int | None, typer.Argument()] = None) -> None:
    """Show what the room predicted in a lesson, or for its prediction of that number."""
    from labsupport.tools.room import tally

    print(tally(_classroom().reports(), lesson, number))


@classroom_app.command("export")
def export_results() -> None:
    """Print each seat's results as CSV."""
    from labsupport.tools.room import as_csv

    print(as_csv(_classroom().reports()), end="")


@classroom_app.command("reset")
def reset_seat(seat: str) -> None:
    """Close one seat's connections, and delete its queues and exchanges."""
    print(f"{_classroom().reset(seat)} is empty again.")


@classroom_app.command("remove")
def remove_seats() -> None:
    """Delete every seat that `create` made."""
    print(f"Removed {_classroom().remove()} seats.")


def _print_secret(text: str) -> None:
    """If it goes to a file, as in `> handout.txt`, only the owner may read that."""
    if os.name == "posix" and stat.S_ISREG(os.fstat(1).st_mode):
        with contextlib.suppress(OSError):  # A memory stick has no permissions.
            os.fchmod(1, 0o600)
    print(text)


def _started_broker() -> "Broker":
    from labsupport.broker.discovery import LEFT_RUNNING, find_broker

    broker = find_broker()
    if broker.started_here:
        print(LEFT_RUNNING, file=sys.stderr)
    return broker


def _classroom() -> "Classroom":
    from labsupport.tools.classroom import Classroom

    return Classroom(_started_broker())


def _show_broker(broker: "Broker | None", as_json: bool) -> None:
    if broker is None:
        stopped = dict.fromkeys(("kind", "version", "url", "management_url"))
        print(json.dumps(stopped) if as_json else "No broker is running. Run `./lab broker start`.")
        raise typer.Exit(1)
    facts = {"kind": broker.kind, "version": broker.version, "management_url": broker.api.url}
    if as_json:
        _print_secret(json.dumps({**facts, "url": broker.address.url}))
    else:
        print(f"RabbitMQ {broker.version} ({broker.kind}) at {broker.address.masked_url}")
        print(f"Management UI: {broker.api.url} (`./lab broker login` shows the login)")


def main() -> None:
    try:
        app(prog_name="rabbitlab")
    except LabError as error:
        sys.exit(str(error))
