"""A pytest plugin that lets plain `pytest --nbval` validate a lesson, wherever its file is."""

import contextlib
import os
from collections.abc import Generator
from typing import Any

import pytest

from labsupport.errors import LabError
from labsupport.learning.progress import UNRECORDED

NBVAL_DEFAULT_TIMEOUT = 2000
CELL_TIMEOUT = 300
OUTPUT_TIMEOUT = 60  # nbval's own 5 s is too little on a busy machine.


def _is_lesson(item: pytest.Item) -> bool:
    notebook = getattr(item.parent, "nb", None)
    return notebook is not None and any("open_lab(" in cell.source for cell in notebook.cells)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    cells: list[Any] = list(filter(_is_lesson, items))
    for cell in cells:
        cell.output_timeout = OUTPUT_TIMEOUT
    lessons = {cell.parent for cell in cells}
    for lesson in lessons:
        # HTML holds what differs between brokers. Every output has a text form, which is compared.
        lesson.skip_compare += ("text/html",)
        os.environ[UNRECORDED] = "1"
        os.environ["TQDM_DISABLE"] = "1"  # A progress bar would count as an output.
    if lessons and config.option.nbval_cell_timeout == NBVAL_DEFAULT_TIMEOUT:
        config.option.nbval_cell_timeout = CELL_TIMEOUT


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    """Hold one broker for the whole run, and stop it afterwards if the run started it."""
    with contextlib.ExitStack() as stack:
        if any(map(_is_lesson, session.items)) and not session.config.option.collectonly:
            from labsupport.broker.discovery import borrowed_broker

            try:
                stack.enter_context(borrowed_broker())
            except LabError as error:
                pytest.exit(str(error), returncode=1)
        return (yield)
