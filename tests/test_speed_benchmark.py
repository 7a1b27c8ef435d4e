"""The speed benchmark runs, and leaves no public function out."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpucvi
from benchmarks.speed import peers


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured on Linux")
def test_a_case_is_timed_beside_a_peer_and_compared(tmp_path):
    words = ["peers", "v_measure_score", "--scale", "0.001", "--json", tmp_path / "speed.json"]
    run = [sys.executable, "-m", "benchmarks.speed", *words]
    output = subprocess.check_output(run, cwd=Path(__file__).parents[1], text=True)
    (record,) = json.loads((tmp_path / "speed.json").read_text())["cases"]
    assert "| v_measure_score | 1,000 labels, k=100 |" in output
    assert re.fullmatch(r"equal|differ by \de-1\d", record["peer"]["answers"])
    assert record["ours"]["whole"] > record["ours"]["extra"] >= 0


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
