"""The command line, from arguments to files."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import gpucvi
from gpucvi.backend import cuda_problem
from gpucvi.cli.options import ExampleName
from gpucvi.io.examples import EXAMPLES
from gpucvi.neighbors.search_index import SearchIndex
from tests.cli.support import GROUPS, X, save

ROOT = Path(__file__).parents[2]


def test_select_writes_what_the_library_finds(run):
    names = ["=1+1", *(f"{i:04}" for i in range(119))]
    truth = np.where(np.arange(120) < 10, 0, GROUPS)
    y = np.r_[X[:5, 1], np.nan, X[6:, 1]]
    save(x=X[:, 0] + 0 * y, y=y, name=names, kind=[None, *truth[1:]], Class=GROUPS)
    status, out, err = run("select data.csv --id name --truth kind --out out --seed 3 --json")
    assert (status, err[0]) == (0, "Reading data.csv")

    best = gpucvi.select(np.delete(X, 5, axis=0), random_state=3)
    labels = pd.read_csv("out/labels.csv", dtype={"name": str})
    assert list(labels) == ["row", "cluster", "noise", "name"]
    assert labels.row.tolist() == list(range(120))
    assert labels.name.tolist() == ["'=1+1", *names[1:]]
    assert labels.loc[5, ["cluster", "noise"]].isna().all()
    np.testing.assert_array_equal(labels.cluster.drop(5), best.labels)
    np.testing.assert_array_equal(labels.noise.drop(5), best.noise)

    candidates = pd.read_csv("out/candidates.csv")
    assert candidates.name.tolist() == best.table.index.tolist()
    assert json.loads(candidates.params[0]) == best.table.params.iloc[0]

    result = json.loads(out)
    assert result == json.loads(Path("out/result.json").read_text())
    expected = {"format_version": 2, "n_clusters": 3, "seed": 3, "n_missing": 1, "name": best.name}
    assert {key: result[key] for key in expected} == expected
    assert result["columns"] == ["x", "y"]
    assert list(result["left_out"]) == ["name", "kind", "Class"]
    pair = np.delete(truth, [0, 5]), labels.cluster.drop([0, 5])
    assert result["truth"] == {
        "n_rows": 118,
        "ari": pytest.approx(adjusted_rand_score(*pair)),
        "nmi": pytest.approx(normalized_mutual_info_score(*pair)),
        "ca": pytest.approx(pd.crosstab(*pair).max().sum() / 118),
    }


def test_the_summary_shows_names_as_they_are(run, backend):
    save(**{"[red]x\x1b[2J": "word", "Record_ID": range(120)})
    status, out, _ = run(f"select data.csv --backend {backend}")
    assert status == 0
    assert out.startswith("3 clusters")
    assert r"'[red]x\x1b[2J' (constant)" in out
    assert "'Record_ID' (identifier)" in out
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_npy_with_a_file_of_truth(run):
    np.save("data.npy", X)
    np.savetxt("truth.txt", GROUPS)
    _, out, _ = run("select data.npy --truth truth.txt --json")
    assert json.loads(out)["truth"]["ari"] == 1


def test_only_the_same_command_may_write_again(run, monkeypatch):
    save()
    assert run("select data.csv --out out")[0] == run("select data.csv --out out")[0] == 0
    before = Path("out/result.json").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(gpucvi, "select", None)  # the refusal must come before the work
        assert "--force" in run("select data.csv --out out --seed 1")[2][-1]
        save(x=2 * X[:, 0])
        assert "--force" in run("select data.csv --out out")[2][-1]
    assert Path("out/result.json").read_bytes() == before
    assert run("select data.csv --out out --force")[0] == 0
    assert Path("out/result.json").read_bytes() != before


def test_the_examples_offered_are_those_that_exist():
    assert list(ExampleName) == list(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_are_solved(run, name):
    _, out, _ = run(f"select --example {name} --json")
    assert json.loads(out)["truth"]["ari"] > 0.95


@pytest.mark.parametrize("members", ["m*", "members.csv"])
def test_ensemble_of_given_members_marks_and_assigns_noise(run, members):
    noisy = np.where(np.arange(120) == 0, -1, GROUPS)
    given = {"m1": noisy, "m2": noisy, "m3": np.array(["a", "b", "b"])[GROUPS]}
    pd.DataFrame(given).to_csv("members.csv")
    save(**given if members == "m*" else {})
    assert run(f"ensemble data.csv --method dce_ivi --members {members} --out out")[0] == 0
    labels = pd.read_csv("out/labels.csv")
    assert labels.cluster.tolist() == GROUPS.tolist()
    assert labels.noise.tolist() == [1] + [0] * 119
    result = json.loads(Path("out/result.json").read_text())
    assert result["columns"] == ["x", "y"]
    assert [member["name"] for member in result["members"]] == list(given)


def test_ensemble_fits_its_own_members(run):
    save(kind=GROUPS)
    result = json.loads(run("ensemble data.csv --truth kind --json")[1])
    assert len(result["members"]) >= 5
    assert result["truth"]["ari"] == 1


def test_ensemble_in_which_every_row_is_noise(run):
    save(m1=-1, m2=-1, kind=GROUPS)
    status, out, _ = run(
        "ensemble data.csv --method dce_ivi --members m1,m2 --truth kind --out out"
    )
    assert status == 0
    assert out.startswith("No cluster")
    assert "Every row is noise" in out
    labels = pd.read_csv("out/labels.csv")
    assert labels.cluster.isna().all()
    assert labels.noise.all()
    assert json.loads(Path("out/result.json").read_text())["score"] is None


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("select", "either a FILE or --example"),
        ("select data.csv --example moons", "either a FILE or --example"),
        ("select --example moon", "'moons'"),
        ("select absent.csv", "absent.csv does not exist"),
        ("select data.csv --colums x", "--colums"),
        ("select data.csv --seed -1", "--seed"),
        ("select data.csv --decimal x", "--decimal must be"),
        ("select data.csv --criterion best", "'agreement'"),
        ("select data.csv --columns z", "no such column"),
        ("select data.csv --columns typo", "line 2, column 'typo' holds 'a'"),
        ("select data.csv --truth absent.txt", "neither a file nor a column"),
        ("select data.csv --truth word,gap", "one column of labels"),
        ("select data.csv --sheet one", "has no sheets"),
        ("select data.csv --ignore typo --metric haversine", "in that order, with --columns"),
        (
            "ensemble data.csv --method dce_ivi --ignore typo --members gap,word",
            "'gap' has no label for data.csv, line 2",
        ),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(run, command, message):
    save(word="a", gap=[None, *GROUPS[1:]], z1=GROUPS, typo=["a", *GROUPS[1:]])
    status, out, err = run(command + " --out out --json")
    (line,) = (line for line in err if not line.startswith("Reading"))
    assert status in (1, 2)
    assert line.startswith("error: ")
    assert message in line
    assert not out
    assert not Path("out").exists()


@pytest.mark.parametrize("command", ["doctor", "select --example moons"])
def test_cuda_never_falls_back(run, command):
    if cuda_problem() is None:
        pytest.skip("there is a GPU")
    status, out, err = run(command + " --backend cuda")
    assert (status, out) == (1, "")
    assert "cuda backend is not usable" in err[-1]


def test_doctor_checks_each_engine(run, backend):
    status, out, _ = run(f"doctor --backend {backend} --json")
    found = json.loads(out)
    passed = {check["name"] for check in found["checks"] if check["status"] == "ok"}
    assert status == 0, found["checks"]
    assert passed >= {f"{backend} tree", f"{backend} tiles"}
    assert ({"cuda kernels", "cuda indices"} <= set(passed)) == (backend == "cuda")
    assert found["versions"]["numpy"] == np.__version__


def test_doctor_fails_on_a_mismatch(run, monkeypatch):
    search = SearchIndex.search

    def faulty(index, *arguments):
        found = search(index, *arguments)
        found.costs[0, 0] += index.engine == "tiles"
        return found

    monkeypatch.setattr(SearchIndex, "search", faulty)
    status, out, err = run("doctor --backend cpu")
    assert (status, err[-1]) == (1, "error: Failed checks: cpu tiles.")
    assert "1 of 4907 distances differ" in out


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpucvi", "select", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--example" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pandas", "pyarrow", "sklearn"}


BUSY = """
import signal, sys, numba, gpucvi, gpucvi.cli
def select(X, progress, **options):
    numba.njit(lambda: 1)()
    progress("Busy")
    while True:
        pass
gpucvi.select = select
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(gpucvi.cli.main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_compiling_is_announced_and_ctrl_c_ends_cleanly(tmp_path):
    command = [sys.executable, "-c", BUSY, "select", "--example=moons", "--out", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            assert process.stderr.readline().startswith("Compiling")
            assert process.stderr.readline() == "Busy\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
            assert process.stderr.read() == "Interrupted; no result was written.\n"
        finally:
            process.kill()
    assert not (tmp_path / "out").exists()
