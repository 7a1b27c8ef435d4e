"""What `gpucvi select` can be told, and the folder that it shares with the library."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpucvi
from gpucvi.cli import main

GROUPS = np.arange(160) % 4
CENTRES = np.array([[0, 0], [9, 0], [60, 60], [69, 60]])
X = CENTRES[GROUPS] + np.random.default_rng(0).normal(size=(160, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)
    return lambda command: (main(["select", *command.split()]), *capsys.readouterr())


def test_the_folder_loads_and_predicts_from_the_file(run):
    frame = FRAME.assign(name=[f"n{row}" for row in range(160)])[["name", "b", "a"]]
    frame.loc[5, "a"] = np.nan
    frame.to_csv("data.csv", index=False)
    status, out, _ = run("data.csv --id name --out out")
    best, rows = gpucvi.load("out"), pd.read_csv("out/certainty.csv")
    assert status == 0
    np.testing.assert_array_equal(best.predict(pd.read_csv("data.csv")), best.labels)
    np.testing.assert_array_equal(best.predict(FRAME), GROUPS)
    np.testing.assert_array_equal(pd.read_csv("out/labels.csv").cluster, best.labels)
    np.testing.assert_array_equal(rows.alternative_1, best.alternatives[0].labels)
    np.testing.assert_allclose(rows.certainty, best.certainty, atol=5.1e-4)

    result = json.loads(Path("out/result.json").read_text())
    assert (result["scale"], result["supported"]) == (best.scale, True)
    assert [each["name"] for each in result["alternatives"]] == [a.name for a in best.alternatives]
    assert "Alternative 1" in out
    assert f"{best.alternatives[0].n_clusters} clusters (" in out
    with pytest.raises(ValueError, match="force=True"):  # it would drop the names in labels.csv
        best.save("out")


def test_unnamed_columns_are_matched_as_pandas_numbers_them(run):
    FRAME.assign(kind=GROUPS).to_csv("data.csv", index=False, header=False)
    assert run("data.csv --truth 3 --out out")[0] == 0
    best = gpucvi.load("out")
    np.testing.assert_array_equal(best.predict(pd.read_csv("data.csv", header=None)), GROUPS)
    np.testing.assert_array_equal(best.predict(X), GROUPS)


def test_options_reach_the_library(run):
    _, out, _ = run(
        "data.csv --n-clusters 2-3 --algorithms kmeans,tree-cut --algorithms HDBSCAN --scale "
        "standard --min-cluster-size 10 --time-budget 1e-9 --criterion Davies-Bouldin --json"
    )
    result = json.loads(out)
    assert result["options"] == {
        **result["options"],
        "criterion": "davies_bouldin",
        "n_clusters": [2, 3],
        "algorithms": ["KMeans", "TreeCut", "HDBSCAN"],
        "min_cluster_size": 10,
        "scale": "standard",
        "time_budget": 1e-9,
    }
    assert result["n_clusters"] == 2
    assert result["skipped"]
    assert any("standardised" in note for note in result["notes"])
    assert run("data.csv --n-clusters 5")[1].startswith("5 clusters")


@pytest.mark.parametrize("where", ["leiden_*", "labels.csv"])
def test_candidates_are_judged_by_name(run, where):
    given = pd.DataFrame({"leiden_0.1": np.arange(160) % 3, "leiden_0.5": GROUPS})
    given.to_csv("labels.csv", index=False)
    if where == "leiden_*":
        FRAME.join(given).to_csv("data.csv", index=False)
    result = json.loads(run(f"data.csv --candidates {where} --json")[1])
    assert (result["name"], result["columns"]) == ("leiden_0.5", ["a", "b"])
    out = " ".join(run(f"data.csv --candidates {where} --n-clusters 3")[1].split())
    assert "is “leiden_0.1”" in out
    assert "Do not rely on this" in out
    assert "The winner has no support" in out
    status, _, err = run("data.csv --candidates labels.csv --out . --force")
    assert (status, "an input of this command" in err) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--n-clusters 0", "--n-clusters must be"),
        ("--n-clusters 5-2", "--n-clusters must be"),
        ("--n-clusters few", "--n-clusters must be"),
        ("--n-clusters 500", "160 rows, too few"),
        ("--algorithms birch", "'KMeans'"),
        ("--algorithms kmeans --candidates a", "leave out it or --candidates"),
        ("--candidates absent", "no such column"),
        ("--time-budget nan", "--time-budget must be"),
        ("--scale standard --metric cosine", "changes the angles"),
    ],
)
def test_an_error_names_its_cause_and_writes_nothing(run, options, message):
    status, out, err = run(f"data.csv --out out {options}")
    assert (status in (1, 2), out) == (True, "")
    assert message in err.splitlines()[-1]
    assert not Path("out").exists()


def test_columns_left_out_as_codes_are_named_by_their_headings(run):
    FRAME.assign(smokes=np.random.default_rng(0).integers(2, size=160)).to_csv(
        "data.csv", index=False
    )
    assert run("data.csv --out out")[0] == 0
    assert "left out: smokes." in Path("out/result.json").read_text()
