"""A checkpoint saves work, and never gives a wrong result."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpucvi
from gpucvi._runtime import files
from gpucvi._runtime.errors import TooLargeError, UndefinedScoreError
from gpucvi.cli import main
from gpucvi.parallel import runner
from gpucvi.parallel.keys import digest
from gpucvi.parallel.results import decode_result, encode_result
from tests.workers import Stripes

GROUPS = np.arange(150) % 3
X = np.random.default_rng(0).normal(size=(150, 2)) + 6 * GROUPS[:, None]
COUNTS = [2, 3, 4, 5]


def sweep(folder, data=X, model=None, counts=COUNTS, **options):
    """Check a sweep against one without a checkpoint, and return how many settings it fitted."""
    model, fitted = model or gpucvi.KMeans(), []
    found = gpucvi.sweep(
        data, model, n_clusters=counts, checkpoint=folder, progress=fitted.append, **options
    )
    expected = gpucvi.sweep(data, model, n_clusters=counts)
    pd.testing.assert_frame_equal(found.table, expected.table)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)
    return len(fitted)


def test_only_what_is_missing_is_fitted(tmp_path, backend):
    assert sweep(tmp_path, backend=backend) == 4
    assert sweep(tmp_path, backend=backend) == 0
    assert sweep(tmp_path, counts=[5, 6, 2, 999], backend=backend) == 2
    with ThreadPoolExecutor(2) as pool:
        assert sweep(tmp_path, counts=[999, 7, 6], backend=backend, executor=pool) == 1
    assert sweep(tmp_path, counts=[7], backend=backend) == 0


def test_another_jobs_results_are_never_used(tmp_path, monkeypatch):
    sweep(tmp_path)
    nudged = X.copy()
    nudged[77, 1] = np.nextafter(nudged[77, 1], 0)
    for data in nudged, X[::-1], X.astype(np.float32), X.reshape(100, 3):
        assert sweep(tmp_path, data) == 4
    for change in {"random_state": 1}, {"metric": "cosine"}, {"tol": 1.0001e-4}:
        assert sweep(tmp_path, model=gpucvi.KMeans(**change)) == 4
    assert sweep(tmp_path, pd.DataFrame(X)) == 0
    monkeypatch.setattr(runner, "code_digest", lambda: "another version")
    assert sweep(tmp_path) == 4


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own[:200] + bytes([own[200] ^ 1]) + own[201:],
        lambda own, other: other,
    ],
)
def test_a_damaged_file_is_recomputed(tmp_path, damage):
    sweep(tmp_path)
    first, second, *_ = tmp_path.iterdir()
    first.write_bytes(damage(first.read_bytes(), second.read_bytes()))
    assert [sweep(tmp_path), sweep(tmp_path)] == [1, 0]


def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path, monkeypatch):
    sweep(tmp_path, counts=[2, 3])

    def write_half(file, content, sync):
        file.write_bytes(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(files, "write_new", write_half)
        with pytest.raises(OSError, match=r"checkpoint in .* No space left.* Make room"):
            sweep(tmp_path)
    assert [file.suffix for file in tmp_path.iterdir()] == [".task"] * 2
    assert sweep(tmp_path) == 2


def test_a_killed_write_is_cleared_away_by_the_next_run(tmp_path):
    (tmp_path / ".gpucvi-0123.partial").write_bytes(b"half")
    sweep(tmp_path)
    assert {file.suffix for file in tmp_path.iterdir()} == {".task"}


def test_bad_checkpoints_are_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="cannot be written"):
        sweep(tmp_path / "file")
    with pytest.raises(TypeError, match="path of a folder, not True"):
        sweep(True)
    with pytest.raises(TypeError, match="cannot tell whether <function"):
        gpucvi.stability(X, lambda rows: rows[:, 0] > 3, checkpoint=tmp_path)


def test_a_lack_of_memory_is_not_kept(tmp_path, monkeypatch):
    def score():
        return gpucvi.evaluate(X, [GROUPS], indices="silhouette", checkpoint=tmp_path)

    def fail(*_):
        raise MemoryError("8 GB")

    with monkeypatch.context() as patch:
        patch.setattr("gpucvi.indices.internal.pairwise.survey_pairs", fail)
        assert "Out of memory" in score().reason.iloc[0]
    assert score().silhouette.iloc[0] == gpucvi.silhouette_score(X, GROUPS)


@pytest.mark.parametrize("noise", ["assign", "exclude"])
def test_evaluate_goes_on_from_its_scores(tmp_path, noise):
    given = [GROUPS, GROUPS // 2, np.where(X[:, 0] < 0, -1, GROUPS), 0 * GROUPS]
    options = {"indices": ["silhouette", "dbcv", "bic", "ball_hall", "cvibi"], "noise": noise}
    expected = gpucvi.evaluate(X, given, **options)
    for is_first in True, False:
        stages = []
        table = gpucvi.evaluate(X, given, checkpoint=tmp_path, progress=stages.append, **options)
        pd.testing.assert_frame_equal(table, expected, check_exact=True)
        assert (table.attrs, bool(stages)) == (expected.attrs, is_first)
    table = gpucvi.evaluate(X, given[::-1], checkpoint=tmp_path, **options)
    pd.testing.assert_frame_equal(table, gpucvi.evaluate(X, given[::-1], **options))


@pytest.mark.parametrize("method", [gpucvi.KMeans(4), Stripes(3), "selection"])
def test_stability_goes_on_from_its_resamples(tmp_path, method):
    frame, stages = pd.DataFrame(X, columns=["a", "b"]), []
    data = X if isinstance(method, Stripes) else frame
    method = gpucvi.select(frame) if method == "selection" else method
    gpucvi.stability(data, method, n_resamples=3, checkpoint=tmp_path)
    found = gpucvi.stability(
        data, method, n_resamples=5, checkpoint=tmp_path, progress=stages.append
    )
    expected = gpucvi.stability(data, method, n_resamples=5)
    pd.testing.assert_frame_equal(found.jaccard, expected.jaccard, check_exact=True)
    assert sorted(stages) == ["Resample 4 of 5", "Resample 5 of 5"]


def test_results_come_back_exactly():
    arrays = [np.array(v, np.int32) for v in ([-1, 127], [128], [-129], [2**31 - 1], [])]
    errors = [UndefinedScoreError("a"), TooLargeError("b"), ValueError("c")]
    plain = [None, 0.1 + 0.2, -np.inf, 2**70, "é", []]
    back = decode_result(encode_result([arrays, errors, plain]).content)
    for actual, expected in zip(back[0], arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert (repr(back[1]), back[2]) == (repr(errors), plain)


def test_different_values_have_different_digests():
    values = [1, 1.0, True, "1", None, [1], [[1]], [[], 1], ["a", "b"], ["ab"], {"a": 1}, {"b": 1}]
    values += [np.zeros(2), np.zeros((2, 1)), np.zeros(2, int), np.array(["a"], object)]
    values += [np.random.RandomState(0), np.random.RandomState(1), np.mean, np.median, Stripes(3)]
    assert len(set(map(digest, values))) == len(values)
    assert digest(np.asfortranarray(X)) == digest(X)


COMMAND = ["select", "data.csv", "--out", "out", "--resume"]
# The command, killed just before its nth move of a file into place.
DYING = """
import itertools, os, signal, sys
from gpucvi.cli import main
moves, replace = itertools.count(1), os.replace
def move(source, target):
    if "out" in os.fspath(target).split(os.sep) and sys.argv[1] in os.fspath(target):
        if next(moves) == int(sys.argv[2]):
            os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)
os.replace = move
main(sys.argv[3:])
"""


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=["a", "b"]).to_csv("data.csv", index=False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.usefixtures("job")
def test_a_killed_command_resumes_to_the_same_files():
    assert main(COMMAND[:-1]) == 0
    expected = contents("out")
    shutil.rmtree("out")
    # The last two are before and after the switch to the new files.
    for moment in (".task", "60"), ("result.json", "1"), ("result.json", "2"):
        dying = [sys.executable, "-c", DYING, *moment, *COMMAND]
        assert subprocess.run(dying, capture_output=True).returncode == -signal.SIGKILL
        assert len(list(Path("out").glob("checkpoint-*/*.task"))) >= 50
    assert Path("out/labels.csv").exists()
    assert main(COMMAND) == 0
    assert contents("out") == expected


@pytest.mark.usefixtures("job")
def test_a_finished_command_exits_at_once_and_guards_its_folder(monkeypatch, capsys):
    assert main(COMMAND) == 0
    expected = contents("out")
    monkeypatch.setattr(gpucvi, "select", None)
    capsys.readouterr()
    assert main([*COMMAND, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(expected["result.json"])
    assert main([*COMMAND, "--seed", "1"]) == 1
    assert "another command" in capsys.readouterr().err
    assert contents("out") == expected
    Path("out/labels.csv").write_text("mine")
    assert main(COMMAND) == 1
    assert "labels.csv has changed" in capsys.readouterr().err
    assert main(["select", "data.csv", "--resume"]) == 2
    assert "give --out" in capsys.readouterr().err
