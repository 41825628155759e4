"""What the user asks of a crash test, checked before anything starts."""

import json
import os
import re
import secrets
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from labsupport.broker.node import Node
from labsupport.errors import LabError

PATIENCE = 12.0
MAX_SAMPLE_BYTES = 1_000_000
PLACE_FOR_ID = re.compile(r"\{\{ *id *\}\}|\$?\{id\}", re.IGNORECASE)
Command = str | Sequence[str | Path]


@dataclass(frozen=True)
class Plan:
    """What both kinds of test take. An empty `queue` is found from what the program does."""

    command: Sequence[str]
    queue: str
    effects: str
    definitions: str | Path | None
    vhost: str | None
    seed: int
    patience: float
    node: Node | None

    def __post_init__(self) -> None:
        if sys.platform == "win32":
            raise LabError("The crash test needs Linux, macOS or WSL 2.")
        if self.node and not getattr(self.node, "tethered", False):
            raise LabError("The crash test harms only a private node, such as lab.nodes[0].")
        if not 1 <= self.patience <= 600:
            raise LabError(f"The patience must be from 1 to 600 seconds, not {self.patience}.")


class Ids:
    """Twelve digits fit a text column, a 64-bit number and the end of a UUID.

    The first seven are new in each run, whatever the seed, so that old rows do no harm.
    """

    def __init__(self) -> None:
        self._run, self._count = 10**6 + secrets.randbelow(9 * 10**6), 0
        self._pattern = re.compile(rf"{self._run}\d{{5}}")

    def new(self) -> str:
        self._count += 1
        return f"{self._run}{self._count:05}"

    def within(self, text: str | bytes) -> list[str]:
        """A row may name its ID several times. A line with several IDs is a list of rows."""
        found = self._pattern.findall(text if isinstance(text, str) else text.decode("latin-1"))
        return found if len(set(found)) > 1 else found[:1]


def read_command(command: Command) -> list[str]:
    words = [command] if isinstance(command, str) else [os.fspath(word) for word in command]
    if len(words) == 1 and not shutil.which(words[0]):
        try:
            words = shlex.split(words[0])
        except ValueError as error:
            raise LabError(f"The program's command cannot be read: {error}.") from None
    if not words:
        raise LabError("Name the program after two dashes, as in `-- python worker.py`.")
    if not shutil.which(words[0]):
        if Path(words[0]).is_file():
            fix = f"Put its interpreter first, as in `python {words[0]}`."
        elif "=" in words[0]:
            fix = "To set a variable, put `env` first."
        else:
            fix = f"It is not on the PATH, and not a program in {Path.cwd()}."
        raise LabError(f"There is no command {words[0]!r}. {fix}")
    return words


def choose_drills(wanted: Sequence[str] | str, known: Sequence[str]) -> list[str]:
    """The first always runs, since it finds out how the program works."""
    text = wanted if isinstance(wanted, str) else ",".join(wanted)
    names = set(text.lower().replace(",", " ").replace("_", "-").split())
    for name in sorted(names - set(known)):
        raise LabError(f"There is no drill {name!r}. The drills are: {', '.join(known)}.")
    return [name for name in known if name in names or name == known[0] or not names]


def read_samples(path: str | Path) -> list[str]:
    """A JSON object, a JSON list of them, or else a body on each line."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_SAMPLE_BYTES + 1)
        if len(data) > MAX_SAMPLE_BYTES:
            raise LabError(f"{path} is over {MAX_SAMPLE_BYTES:,} bytes. A few samples are enough.")
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise LabError(f"The samples in {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise LabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    samples = _split(PLACE_FOR_ID.sub("{id}", text).strip())
    if not samples:
        raise LabError(f"{path} has no samples. Put a message's body on each line.")
    for sample in samples:
        if "{id}" not in sample:
            raise LabError(
                f"A sample in {path} has no place for the ID: {sample!r:.60}. Write {{id}} where "
                "the ID goes, and put each body on one line, unless the file is one piece of JSON."
            )
    return samples


def _split(text: str) -> list[str]:
    stand_in = str(10**24 + secrets.randbelow(10**24))  # JSON, whether it is quoted or not.
    try:
        whole = json.loads(text.replace("{id}", stand_in))
    except (ValueError, RecursionError):
        return [line.strip() for line in re.split("[\r\n]", text) if line.strip()]
    if not isinstance(whole, list):
        return [text]
    bodies = (each if type(each) is str else json.dumps(each, ensure_ascii=False) for each in whole)
    return [body.replace(stand_in, "{id}") for body in bodies]
