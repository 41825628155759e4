import os
import shutil
import sys
from pathlib import Path

import pytest

from support import ROOT, offline, run, succeeded

pytestmark = pytest.mark.slow
UV = (sys.executable, "-m", "uv")


@pytest.fixture
def clone(tmp_path):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path / "Ann's 课程 clone"
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), succeeded(listing).split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
        succeeded(run("git", *command, cwd=folder))
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_lays_out_lessons_and_runs_them(
    broker, clone, tmp_path, source
):
    plain = clone.rename(tmp_path / "clone")
    package = f"git+{plain.as_uri()}"
    if source == "wheel":
        succeeded(run(*UV, "build", "--out-dir", tmp_path, cwd=plain))
        (package,) = tmp_path.glob("*.whl")
    scripts, desk = tmp_path / "venv/bin", tmp_path / "desk"
    succeeded(run(sys.executable, "-m", "venv", "--without-pip", scripts.parent))
    succeeded(run(*UV, "pip", "install", "--python", scripts / "python", package))
    shutil.rmtree(plain)
    desk.mkdir()
    succeeded(run(scripts / "rabbitlab", "fresh", "00", cwd=desk))
    lesson = desk / "workspace/00-start-here.ipynb"
    succeeded(run(scripts / "jupyter", "execute", "--inplace", lesson, cwd=desk))
    assert "order 1: a teapot'" in lesson.read_text() and "Not solved yet" in lesson.read_text()


def test_the_lab_script_sets_itself_up_once_and_then_works_offline(clone):
    without_network = run(*offline(), clone / "lab", "--help", UV_NO_CACHE=1)
    assert without_network.returncode == 1 and "needs a network" in without_network.stderr
    assert "classroom" in succeeded(run(clone / "lab", "--help"))
    succeeded(run(*offline(), clone / "lab", "fresh", "4"))
    assert (clone / "workspace/04-routing.ipynb").exists()
    assert succeeded(run("git", "status", "--porcelain", cwd=clone)) == ""


def test_a_clone_with_windows_line_ends_asked_for_has_none(clone, tmp_path):
    succeeded(run("git", "clone", "-c", "core.autocrlf=true", clone, tmp_path / "windows"))
    assert b"\r" not in (tmp_path / "windows/lab").read_bytes()


def test_the_mirror_in_pip_conf_is_used(clone, tmp_path):
    """In a network with no way out, and with uv at hand, the installer names what it tried."""
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = http://127.0.0.1:9/our-mirror/\n")
    stray = {name: None for name in os.environ if name.startswith(("PIP_", "UV_"))}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = {**stray, "PIP_CONFIG_FILE": tmp_path / "pip.conf", "UV_NO_CACHE": 1, "PATH": path}
    assert run(*offline(), clone / "lab", "--help", **settings).returncode == 1
    log = (clone / ".venv/install.log").read_text()
    assert "our-mirror" in log
