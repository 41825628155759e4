"""Run the tests and the lessons."""

import subprocess
import sys

from labsupport.broker.discovery import borrowed_broker
from labsupport.learning.lessons import CHECKOUT, NOTEBOOKS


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
