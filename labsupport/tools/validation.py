"""Run the tests, and store a lesson's outputs."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from labsupport.broker.discovery import borrowed_broker
from labsupport.errors import LabError
from labsupport.learning.lessons import CHECKOUT, NOTEBOOKS
from labsupport.views.widget import WIDGET_VIEW


def run_tests(*, full: bool) -> int:
    """A wheel has the lessons and not tests/, so there this validates the lessons alone."""
    pytest = [sys.executable, "-P", "-m", "pytest", "-q", "--nbval", "--nbval-current-env"]
    if CHECKOUT:
        # Most of the time goes in waiting for the broker, so two files run at once.
        pytest += ["-n2", "--dist=loadscope", *["-m", "not slow"] * (not full)]
    else:
        pytest += ["-p", "no:cacheprovider", f"--rootdir={NOTEBOOKS}"]
    with borrowed_broker():
        return subprocess.call(pytest, cwd=CHECKOUT or NOTEBOOKS)


def record_outputs(lessons: list[Path]) -> None:
    """Run each lesson from the top and store what it shows. A failure leaves its file as it was."""
    with borrowed_broker():
        for lesson in lessons:
            notebook = nbformat.read(lesson, as_version=4)
            client = NotebookClient(notebook, timeout=300, record_timing=False)
            client.store_widget_state, client.coalesce_streams = False, True
            try:
                client.execute(cwd=str(lesson.parent), env={**os.environ, "TQDM_DISABLE": "1"})
            except CellExecutionError as error:
                raise LabError(f"{lesson.name} failed, and was not changed.\n{error}") from None
            for cell in notebook.cells:
                for output in cell.get("outputs", ()):
                    # A stored widget has no kernel behind it, and would hide its picture.
                    output.get("data", {}).pop(WIDGET_VIEW, None)
            nbformat.write(notebook, lesson)
