"""The method behind every timing: warm up, interleave the repeats, keep each run as a row."""

from __future__ import annotations

import itertools
import numbers
import os
import platform
import random
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pika
import psutil

from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted

if TYPE_CHECKING:
    import pandas as pd

MAX_COMBINATIONS = 200


def combinations(factors: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each factor is one value, or several to be tried in turn."""
    levels = [
        list(dict.fromkeys(value))
        if isinstance(value, Iterable) and not isinstance(value, str)
        else [value]
        for value in factors.values()
    ]
    found = list(itertools.islice(itertools.product(*levels), MAX_COMBINATIONS + 1))
    if not 1 <= len(found) <= MAX_COMBINATIONS:
        raise LabError(f"Give each setting a value, and at most {MAX_COMBINATIONS} combinations.")
    return [dict(zip(factors, values, strict=True)) for values in found]


def repeat(
    run: Callable[..., Mapping[str, Any]], *, repeats: int = 3, at_once: int = 1, **factors: Any
) -> pd.DataFrame:
    """Call `run` with each combination of the factors: once to warm up, then `repeats` times.

    `at_once` lets that many combinations run side by side, on threads. It is for runs that mostly
    wait, and that share no queue.
    """
    return interleave(run, combinations(factors), repeats, run, at_once)


def interleave(
    run: Callable[..., Mapping[str, Any]],
    settings: list[dict[str, Any]],
    repeats: int,
    warm_up: Callable[..., object],
    at_once: int = 1,
) -> pd.DataFrame:
    """Round after round over all the settings, so that a busy moment is shared among them.

    Each round has another order, or one setting would always run while the broker tidies up after
    the same neighbour.
    """
    with uninterrupted():  # A half-imported library would stay broken until the kernel restarts.
        import pandas as pd
        from tqdm import tqdm  # As text. Its widget would be saved, and break at a reload.

    for name, amount in ("repeats", repeats), ("at_once", at_once):
        if not isinstance(amount, numbers.Integral) or amount < 1:
            raise LabError(f"{name} must be a whole number, 1 or more, not {amount!r}.")
    rows = {}

    def take_turn(number: int, place: int) -> None:
        setting = settings[place]
        if number:
            rows[number, place] = {**setting, "repeat": number, **run(**setting)}
        else:
            warm_up(**setting)

    chance, places = random.Random(0), range(len(settings))
    runs, quiet = len(settings) * (repeats + 1), bool(os.environ.get("TQDM_DISABLE"))
    bar = tqdm(desc="measuring", total=runs, unit="run", leave=False, disable=quiet)
    with bar, ThreadPoolExecutor(at_once) as pool:
        each = map if at_once == 1 else pool.map  # An interrupt reaches only this thread.
        for number in range(repeats + 1):
            for _ in each(partial(take_turn, number), chance.sample(places, len(places))):
                bar.update()
    return pd.DataFrame([rows[turn] for turn in sorted(rows)])


def pooled_settings(results: pd.DataFrame, *by: str) -> list[str]:
    """The settings that differ within a group, whose median would then describe none of them."""
    columns = list(results.columns)
    for column in set(by) - set(columns):
        raise LabError(f"These results have no column {column!r}. They have: {', '.join(columns)}.")
    pooled: list[str] = []
    for setting in columns[: columns.index("repeat")] if "repeat" in columns else ():
        is_saved_index = setting.startswith("Unnamed: ")
        if not is_saved_index and results.groupby([*by, *pooled])[setting].nunique().max() > 1:
            pooled.append(setting)
    return pooled


def summary(results: pd.DataFrame, *by: str) -> pd.DataFrame:
    """Messages a second: the median, lowest and highest run. Each setting gets a row of its own."""
    groups: Any = results.groupby([*by, *pooled_settings(results, *by)], sort=False)
    table: pd.DataFrame = (
        groups["rate"].agg(median="median", lowest="min", highest="max").round().astype(int)
    )
    latencies = [column for column in ("p50_ms", "p99_ms") if column in results]
    return table.join(groups[latencies].median().round(2)) if latencies else table


def machine() -> dict[str, Any]:
    """What a figure cannot be read without."""
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.*)", info.read_text(encoding="utf-8"))
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "python": platform.python_version(),
        "pika": pika.__version__,
    }
