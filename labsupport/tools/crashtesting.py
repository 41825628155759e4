"""The `crashtest` commands and their options."""

import functools
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from labsupport.errors import LabError

CANNOT_JUDGE = 2
app = typer.Typer(help="Put your own program through faults.", no_args_is_help=True)

Program = Annotated[list[str] | None, typer.Argument(metavar="-- PROGRAM ARGS...")]
Queue = Annotated[str, typer.Option(help="Its queue. Needed only if it uses several.")]
Definitions = Annotated[Path | None, typer.Option(help="A management export to load first.")]
Vhost = Annotated[str | None, typer.Option(help="Which vhost of that export.")]
Drills = Annotated[list[str] | None, typer.Option("--drill", help="Run only this. May repeat.")]
Seed = Annotated[int, typer.Option(help="Picks the faults' places.")]
Patience = Annotated[float | None, typer.Option(help="Seconds to wait for it. Default: 12.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command(context_settings={"allow_interspersed_args": False})
def consumer(
    command: Program = None,
    queue: Queue = "",
    effects: Annotated[str, typer.Option(help="Shell command: an ID a line for each effect.")] = "",
    messages: Annotated[Path | None, typer.Option(help="Sample bodies, each with {id}.")] = None,
    exchange: Annotated[str, typer.Option(help="Send through this exchange.")] = "",
    routing_key: Annotated[str, typer.Option(help="Default: the queue's name.")] = "",
    definitions: Definitions = None,
    vhost: Vhost = None,
    drills: Drills = None,
    seed: Seed = 1,
    patience: Patience = None,
    as_json: Json = False,
) -> None:
    """Test a consumer that reads AMQP_URL. Exits 0 if it passed, 1 if it failed, else 2."""
    _run("consumer", **locals())


@app.command(context_settings={"allow_interspersed_args": False})
def publisher(
    command: Program = None,
    queue: Queue = "",
    effects: Annotated[str, typer.Option(help="Shell command: the IDs that it said yes to.")] = "",
    request: Annotated[str, typer.Option(help="Shell command that places the order {id}.")] = "",
    definitions: Definitions = None,
    vhost: Vhost = None,
    drills: Drills = None,
    seed: Seed = 1,
    patience: Patience = None,
    as_json: Json = False,
) -> None:
    """Test a publisher that reads AMQP_URL. Exits 0 if it passed, 1 if it failed, else 2."""
    _run("publisher", **locals())


def _run(kind: str, command: list[str] | None, as_json: bool, **options: Any) -> None:
    from labsupport import crashtest

    given = {name: value for name, value in options.items() if value is not None}
    say = functools.partial(print, file=sys.stderr)
    try:
        report = getattr(crashtest, kind)(command or [], say=say, **given)
    except Exception as error:  # Status 1 must always mean that a drill failed.
        if not isinstance(error, LabError):
            sys.excepthook(type(error), error, error.__traceback__)
        say(f"Not judged. {error}")
        if as_json:
            print(json.dumps({"kind": kind, "verdict": "not judged", "error": str(error)}))
        raise typer.Exit(CANNOT_JUDGE) from None
    print(report.as_json() if as_json else f"\n{report}")
    raise typer.Exit(report.exit_status)
