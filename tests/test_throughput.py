import json
import threading

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import labsupport
from labsupport import LabError, measure, repeat
from labsupport.measuring.strategies import QUEUE, STRATEGIES, Route, Trial, by_strategy
from labsupport.measuring.throughput import counted_queue
from support import environment, rabbitlab, succeeded


def test_every_strategy_gives_tidy_rows_that_survive_csv(lab, tmp_path):
    results = measure(lab, queue=["classic", "quorum"], count=25, batch=10, window=10)
    assert len(results) == len(STRATEGIES) * 2 * 3
    assert set(results["count"]) == {25} and set(results["rabbitmq"]) == {lab.broker.version}
    assert list(results["p99_ms"].isna()) == list(results["strategy"] == "no confirms")
    results.to_csv(tmp_path / "runs.csv", index=False)
    assert list(pd.read_csv(tmp_path / "runs.csv")["rate"]) == pytest.approx(list(results["rate"]))


def test_the_clock_runs_until_the_broker_has_answered(lab):
    results = measure(lab, count=3, rtt_ms=20)
    round_trips = results["strategy"].isin(["single", "transaction"]) * 2 + 1
    assert (results["seconds"] >= round_trips * 0.020).all()


def test_repeats_are_interleaved_after_a_warm_up():
    calls = []
    results = repeat(lambda x: calls.append(x) or {"call": len(calls)}, x=["a", "b"], repeats=2)
    assert [sorted(calls[start : start + 2]) for start in (0, 2, 4)] == [["a", "b"]] * 3
    assert list(results["x"]) == list("abab") == [calls[call - 1] for call in results["call"]]
    assert sorted(results["call"]) == [3, 4, 5, 6]


def test_runs_at_once_overlap_and_give_the_same_rows():
    meeting = threading.Barrier(3, timeout=30)
    results = repeat(lambda x: {"place": meeting.wait()}, x=[1, 2, 3], repeats=2, at_once=3)
    assert list(results["x"]) == [1, 2, 3] * 2 and sorted(results["place"]) == [0, 0, 1, 1, 2, 2]
    with pytest.raises(ZeroDivisionError):
        repeat(lambda x: {"rate": 1 / x}, x=[1, 0], at_once=2)
    with pytest.raises(LabError, match="at_once must be"):
        repeat(dict, x=1, at_once=0)


def test_the_progress_bar_leaves_no_widget_in_a_saved_notebook():
    source = "import labsupport; rows = labsupport.repeat(lambda x: {}, x=[1, 2])"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    NotebookClient(notebook).execute(env=environment(TQDM_DISABLE=None))
    outputs = notebook.cells[0].outputs
    assert {output.output_type for output in outputs} == {"stream"}
    assert not "".join(output.text for output in outputs).split("\r")[-2].strip()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_run_with_a_time_limit_counts_what_it_sent(lab, strategy):
    trial = Trial(strategy, "quorum", 10, batch=7, window=5, persistent=True, rtt_ms=0)
    with Route(lab.address) as route:
        for _ in range(2):
            with counted_queue(lab.address, "quorum", None):
                sent, _ = route.time(trial, 10**9, limit=0.01)
                assert lab.counts(QUEUE).ready == sent > 0


def test_a_run_that_lost_messages_is_void(lab):
    with pytest.raises(LabError, match="void"), counted_queue(lab.address, "classic", 1):
        pass


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"count": 0}, "count must be"),
        ({"size": [100, -1]}, "size must be"),
        ({"window": 0}, "window must be"),
        ({"batch": 2.5}, "batch must be"),
        ({"rtt_ms": -1}, "rtt_ms must be"),
        ({"rtt_ms": "5"}, "rtt_ms must be"),
        ({"persistent": "no"}, "persistent"),
        ({"size": 2**25}, "limit for one message"),
        ({"count": 10**9}, "too much for one run"),
        ({"strategy": "async"}, "Choose from"),
        ({"window": []}, "Give each setting a value"),
    ],
)
def test_bad_settings_are_refused(lab, setting, reason):
    with pytest.raises(LabError, match=reason):
        measure(lab, **setting)


def test_runs_on_a_shared_broker_are_capped(elsewhere):
    with labsupport.open_lab("shared") as lab, pytest.raises(LabError, match="may be shared"):
        measure(lab, count=10_001)


def test_bench_prints_json_or_a_table(broker):
    rows = json.loads(succeeded(rabbitlab("bench", "--count", 20, "--json")))
    assert {row["strategy"] for row in rows} == set(STRATEGIES)
    assert "median" in succeeded(rabbitlab("bench", "--count", 20))
    refused = rabbitlab("bench", "--size", 0)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)


@pytest.mark.parametrize(
    ("strategy", "most"), [("single", 1), ("transaction", 1), ("batch", 7), ("asynchronous", 5)]
)
def test_each_strategy_waits_as_its_name_says(lab, strategy, most):
    link = lab.link(rtt_ms=10)
    with counted_queue(lab.address, "classic", 30):
        trial = Trial(strategy, "classic", 10, batch=7, window=5, persistent=True, rtt_ms=0)
        _, latencies = by_strategy(link.address, trial, 30)
    assert len(latencies) == 30 and min(latencies) >= 0.010
    sent = answered = 0
    ahead = []
    for frame in link.frames("Basic.Publish", "Basic.Ack", "Tx.CommitOk"):
        sent += frame.name == "Basic.Publish"
        if frame.sender == "broker":
            answered = getattr(frame.method, "delivery_tag", answered + 1)
        ahead.append(sent - answered)
    assert max(ahead) == most
