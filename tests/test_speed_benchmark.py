"""The speed benchmark runs, and leaves no public function out."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpucvi
from benchmarks.speed import peers, runner, tables
from benchmarks.speed.case import Case, Side


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured on Linux")
def test_a_case_is_timed_beside_a_peer_and_compared(tmp_path):
    words = ["peers", "v_measure_score", "--scale", "0.001", "--json", tmp_path / "speed.json"]
    run = [sys.executable, "-m", "benchmarks.speed", *words]
    output = subprocess.check_output(run, cwd=Path(__file__).parents[1], text=True)
    (record,) = json.loads((tmp_path / "speed.json").read_text())["cases"]
    assert "| v_measure_score | 1,000 labels, k=100 |" in output
    assert re.fullmatch(r"equal|differ by \de-1\d", record["peer"]["answers"])
    assert record["ours"]["whole"] > record["ours"]["extra"] >= 0


def test_a_seed_draws_its_own_cases_every_time():
    def draw(seed):
        run = [sys.executable, "-m", "benchmarks.speed", "drawn", "--list", "--seed", seed]
        return subprocess.check_output(run, cwd=Path(__file__).parents[1])

    assert draw("1") == draw("1") != draw("2")


def test_every_public_function_and_estimator_has_a_case():
    named = {word for case in peers.CASES for word in re.findall(r"\w+", case.name)}
    public = {name: getattr(gpucvi, name) for name in gpucvi.__all__}
    work = {
        name
        for name, item in public.items()
        if hasattr(item, "fit") or (callable(item) and not isinstance(item, type))
    }
    work -= {"limits"}  # it holds settings, and computes nothing
    assert {name for name in work - named if not name.startswith("plot_")} == set()


def test_two_libraries_that_take_the_same_call_are_timed_apart(tmp_path, monkeypatch):
    def time_side(stage, group, number, place, *_):
        return {"times": [place + 1], "seconds": place + 1, "answer": 0}

    class Worker:
        alive = True

        def __init__(self, environment=()):
            self.run = lambda limit, function, *arguments: function(None, *arguments)
            self.close = lambda: None

    monkeypatch.setattr(runner, "time_side", time_side)
    monkeypatch.setattr(runner, "Worker", Worker)
    case = Case("work", None, print, (Side("NumPy", "numpy", print),))
    record = runner.Runner(tmp_path, 1, 1, False).run("peers", 0, case, 10)
    assert (record["ours"]["seconds"], record["peer"]["seconds"]) == (1, 2)


def test_the_summary_counts_the_shortest_cases_too():
    common = {"input": "", "measure": "speed", "floor": None, "goal": None}
    records = [
        common | {"name": name, "ours": {"times": [ours], "seconds": ours}, "peer": {"seconds": t}}
        for name, ours, t in [("long", 1, 8), ("short", 0.002, 0.001)]
    ]
    text = "\n".join(tables.summary(records))
    assert "Geometric mean: 2.00x" in text
    assert "Losses among them: short 0.50x." in text
