"""A progress bar that leaves nothing behind, on a terminal or in a saved notebook."""

import html
import os
import sys
from typing import Any

from labsupport.interrupts import uninterrupted


class _LineInCell:
    """A file for tqdm. Its own widget would be saved, and show an error after a reload."""

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({"text/html": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        line = html.escape(text.strip())
        self._output.update({"text/html": line and f"<pre>{line}</pre>"}, raw=True)


def progress_bar(runs: int) -> Any:
    """A context manager. Call its `update()` after each run."""
    with uninterrupted():
        from tqdm import tqdm

    quiet = bool(os.environ.get("TQDM_DISABLE"))
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    file: Any = _LineInCell() if hasattr(shell, "kernel") and not quiet else None
    return tqdm(desc="measuring", total=runs, unit="run", leave=False, file=file, disable=quiet)
