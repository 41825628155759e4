"""Run a lesson from the top, and store what it shows."""

import base64
import copy
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from PIL import Image

from labsupport.broker.discovery import borrowed_broker
from labsupport.broker.home import home
from labsupport.errors import LabError
from labsupport.learning.lessons import find_lesson
from labsupport.learning.progress import UNRECORDED
from labsupport.views.widget import WIDGET_VIEW

PNG = "image/png"
URL_WITH_PASSWORD = re.compile(r"amqps?://[^:/\s]+:[^*@\s]+@")


def record_outputs(names: list[str]) -> None:
    """Each is a notebook's path, or one of the course's lessons. A failure leaves it as it was."""
    paths = list(map(_path_of, names))
    with borrowed_broker():
        for path in paths:
            saved = path.read_bytes()
            notebook = _run(_read(path), path)
            if path.read_bytes() != saved:
                raise LabError(f"{path.name} was saved while it ran, and is left so. Record again.")
            _refuse_secrets(notebook, path)
            nbformat.write(notebook, path)
            print(f"Recorded {path.name}")


def _path_of(name: str) -> Path:
    if Path(name).is_file():
        return Path(name).resolve()
    if name.endswith(".ipynb") and not Path(name).name[:2].isdigit():
        raise LabError(f"There is no file {name}.")
    return find_lesson(name)


def _refuse_secrets(notebook: Any, path: Path) -> None:
    for cell in notebook.cells:
        shown = json.dumps(cell.get("outputs", ()), ensure_ascii=False)
        if URL_WITH_PASSWORD.search(shown) or str(home()) in shown:
            raise LabError(
                f"{path.name} was not changed: this cell shows a password or the lab's folder.\n"
                + cell.source
            )


def _read(path: Path) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise LabError(
            f"{path} is not a notebook. Give a lesson's number, or a .ipynb file."
        ) from None


def _run(stored: Any, path: Path) -> Any:
    notebook = copy.deepcopy(stored)
    client = NotebookClient(notebook, timeout=300, record_timing=False)
    client.store_widget_state, client.coalesce_streams = False, True
    try:
        client.execute(
            cwd=str(path.parent),
            env={**os.environ, "TQDM_DISABLE": "1", UNRECORDED: "1"},
            transport_encryption="auto",
        )
    except CellExecutionError as error:
        raise LabError(f"{path.name} failed, and was not changed.\n{error}") from None
    # Another matplotlib or zlib writes the same pixels as other bytes, which would flood the diff.
    known = {_pixels(data[PNG]): data[PNG] for data in _shown(stored) if PNG in data}
    for data in _shown(notebook):
        data.pop(WIDGET_VIEW, None)  # With no kernel behind it, it would hide its picture.
        if PNG in data:
            data.pop("text/html", None)  # A replay's player is large, and GitHub cannot run it.
            data[PNG] = known.get(_pixels(data[PNG]), data[PNG])
    return notebook


def _shown(notebook: Any) -> Iterator[dict[str, Any]]:
    return (output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ()))


def _pixels(png: str) -> tuple[tuple[int, int], bytes]:
    image = Image.open(io.BytesIO(base64.b64decode(png)))
    return image.size, image.convert("RGBA").tobytes()
