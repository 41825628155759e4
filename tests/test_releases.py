"""What users stored with a release still works. Each sample was written by that release's code."""

import json
import zipfile

import httpx
import nbformat
import pytest
from nbclient import NotebookClient

from labsupport.learning.lessons import find_lesson
from support import ROOT, code_of, environment, nbval, rabbitlab, succeeded

pytestmark = pytest.mark.slow
SAMPLES = ROOT / "tests/samples/8870392"
WORKSPACE = zipfile.Path(SAMPLES / "workspace.zip")


def saved(name):
    return nbformat.reads((WORKSPACE / name).read_text(encoding="utf-8"), as_version=4)


def is_run_anyway(name):
    """Today's lesson has the very same code, with at most some more before its closing cell."""
    *then, closing = code_of(saved(name))
    today = code_of(nbformat.read(find_lesson(name), 4))
    return [*today[: len(then)], today[-1]] == [*then, closing]


CHANGED_SINCE = [path.name for path in WORKSPACE.iterdir() if not is_run_anyway(path.name)]


@pytest.mark.parametrize("name", CHANGED_SINCE)
def test_a_saved_notebook_runs_to_its_end(broker, tmp_path, name):
    notebook = saved(name)
    client = NotebookClient(notebook, timeout=300)
    client.execute(cwd=tmp_path, env=environment(TQDM_DISABLE=1))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "error" not in [output.output_type for output in outputs]
    assert "Not solved yet" in str(outputs)


def test_its_seats_keep_their_slips_and_their_work_and_run_a_lesson(elsewhere, tmp_path):
    record = json.loads((SAMPLES / "home/classroom.json").read_bytes())
    ((_, passwords),) = record["brokers"].items()
    record["brokers"] = {elsewhere.api.get("overview")["cluster_name"]: passwords}
    (tmp_path / "home").mkdir()
    (tmp_path / "home/classroom.json").write_text(json.dumps(record))
    (tmp_path / "home/installation-id").write_bytes((SAMPLES / "home/installation-id").read_bytes())
    login = (elsewhere.address.user, elsewhere.address.password)
    definitions = json.loads((SAMPLES / "definitions.json").read_bytes())
    url = f"{elsewhere.api.url}/api/definitions"
    httpx.post(url, json=definitions, auth=login, trust_env=False).raise_for_status()
    slips = [f"amqp://{s}:{word}@{elsewhere.address.endpoint}/{s}" for s, word in passwords.items()]

    # Seat 1 still holds the lesson that its learner left open.
    succeeded(nbval(find_lesson("11"), tmp_path / "learner", RABBITLAB_URL=slips[0]))
    seats = json.loads(succeeded(rabbitlab("classroom", "create", "--seats", 2, "--json")))
    assert [seat["url"] for seat in seats] == slips
    status = json.loads(succeeded(rabbitlab("classroom", "status", "--json")))
    assert [row["queues"] for row in status] == [{}, {"work": 0}]
    succeeded(rabbitlab("classroom", "reset", 2))
    assert "Removed 2" in succeeded(rabbitlab("classroom", "remove"))
