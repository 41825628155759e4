"""Run All of each lesson, kernel start included: in this checkout, and at an earlier commit.

Each side has its own environment and its own embedded broker, unless RABBITLAB_URL names one.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
RUN_ALL = """
import sys, time, nbclient, nbformat
client = nbclient.NotebookClient(nbformat.read(sys.argv[1], as_version=4), timeout=600)
start = time.perf_counter()
client.execute()
print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Checkout:
    folder: Path
    home: Path

    def lessons(self) -> dict[str, Path]:
        return {path.name[:2]: path for path in sorted(self.folder.glob("notebooks/*.ipynb"))}

    def run_all(self, lesson: str) -> float:
        return float(self.run("python", "-c", RUN_ALL, self.lessons()[lesson]))

    def run(self, *command: str | Path) -> str:
        environment = {**os.environ, "RABBITLAB_HOME": str(self.home)}
        environment["PATH"] = f"{self.folder / '.venv/bin'}{os.pathsep}{environment['PATH']}"
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # A learner has the bytecode cache.
        done = subprocess.run(
            command, cwd=self.folder / "notebooks", env=environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{command[-1]} failed in {self.folder}:\n{done.stderr[-2000:]}")
        return done.stdout


@contextlib.contextmanager
def ready(folder: Path) -> Iterator[Checkout]:
    """Installed, with its broker up, and warmed by one lesson that is not timed."""
    with tempfile.TemporaryDirectory() as home:
        checkout = Checkout(folder, Path(home))
        checkout.run(folder / "lab", "--help")
        embedded = "from labsupport.broker import embedded; embedded"
        try:
            checkout.run("python", "-c", f"{embedded}.start()")
            checkout.run_all("01")
            yield checkout
        finally:
            checkout.run("python", "-c", f"{embedded}.stop()")


@contextlib.contextmanager
def clone_at(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for step in (["clone", "-q", str(ROOT), "."], ["checkout", "-q", commit]):
            if subprocess.call(["git", *step], cwd=folder):
                sys.exit(f"Could not check out {commit}. Give a commit that this repository has.")
        yield Path(folder)


def show(name: str, seconds: list[float]) -> None:
    ratio = f"{seconds[1] / seconds[0]:8.2f}" if len(seconds) == 2 else ""
    print(f"{name:8}", *(f"{each:8.1f}" for each in seconds), ratio, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", help="such as 09 13 (default: all that both have)")
    parser.add_argument("--commit", default="8870392", help="to compare with (default: 8870392)")
    parser.add_argument("--alone", action="store_true", help="time only this checkout's lessons")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folders = (
            {} if options.alone else {options.commit: stack.enter_context(clone_at(options.commit))}
        )
        folders["now"] = ROOT
        sides = [stack.enter_context(ready(folder)) for folder in folders.values()]
        known = [each for each in sides[0].lessons() if each in sides[-1].lessons()]
        if unknown := set(options.lessons) - set(known):
            parser.error(f"there is no lesson {min(unknown)}. Choose from: {' '.join(known)}")
        print("lesson  ", *(f"{name:>8}" for name in folders), "" if options.alone else "   ratio")
        rows = []
        for lesson in options.lessons or known:
            rows.append([side.run_all(lesson) for side in sides])
            show(lesson, rows[-1])
        show("total", [sum(column) for column in zip(*rows, strict=True)])


if __name__ == "__main__":
    main()
