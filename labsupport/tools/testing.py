"""Run the tests and the lessons."""

import subprocess
import sys

from labsupport.broker.discovery import borrowed_broker
from labsupport.learning.lessons import CHECKOUT, NOTEBOOKS

# Half of the time goes in waiting for timers, so this many keep two cores busy.
WORKERS = 4


def run_tests(*, full: bool) -> int:
    """A wheel has the lessons and not tests/, so there this validates the lessons alone."""
    pytest = [sys.executable, "-P", "-m", "pytest", "-q", "--nbval", "--nbval-current-env"]
    # tests/conftest.py makes the groups, and puts them in order.
    side_by_side = [f"-n{WORKERS}", "--dist=loadgroup", "--no-loadscope-reorder"]
    if not CHECKOUT:
        runs = [["-p", "no:cacheprovider", f"--rootdir={NOTEBOOKS}"]]
    elif full:
        runs = [[*side_by_side, "-m", "not alone"], ["-m", "alone"]]
    else:
        runs = [[*side_by_side, "-m", "not slow and not alone"]]
    with borrowed_broker():
        statuses = [subprocess.call([*pytest, *each], cwd=CHECKOUT or NOTEBOOKS) for each in runs]
    return next(filter(None, statuses), 0)
