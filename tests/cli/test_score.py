"""`gpucvi score`, from arguments to files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import gpucvi
from gpucvi.cli import main
from tests.cli.support import GROUPS, X, save

NOISY = np.where(np.arange(120) % 7, GROUPS, -1)


def test_the_table_gives_directions_and_marks_the_best(run):
    save(run2=GROUPS % 2, run3=GROUPS, run1=0)
    status, out, _ = run("score data.csv --labels run* --indices Silhouette,davies-bouldin")
    rows = {line.split()[0]: line.split()[1:] for line in out.splitlines() if line}
    assert (status, rows["better"], rows["clusters"]) == (0, ["run2", "run3", "run1"], [*"231"])
    for name, better in ("silhouette", "higher"), ("davies_bouldin", "lower"):
        two, three = (getattr(metrics, f"{name}_score")(X, a) for a in (GROUPS % 2, GROUPS))
        assert rows[name] == [better, f"{two:.5g}", "*", f"{three:.5g}", "-"]
    assert "only one cluster" in out


def test_many_candidates_go_into_blocks_that_fit(run):
    save(**{f"candidate_{k}": np.arange(120) % k for k in range(2, 13)})
    out = run("score data.csv --labels candidate* --indices calinski_harabasz")[1]
    headers = [line.split()[1:] for line in out.splitlines() if line.lstrip().startswith("better")]
    assert [name for names in headers for name in names] == [f"candidate_{k}" for k in range(2, 13)]


def test_files_columns_gaps_and_partial_truth(run, backend):
    complete, known = np.arange(120) != 5, np.arange(120) >= 10
    save(y=np.where(complete, X[:, 1], np.nan), mine=NOISY, kind=np.where(known, GROUPS, np.nan))
    Path("first").mkdir()
    cluster = pd.Series(GROUPS % 2, dtype="Int64").where(complete)
    earlier = pd.DataFrame({"row": range(120), "cluster": cluster, "noise": cluster * 0})
    earlier.to_csv("first/labels.csv", index=False)
    np.save("more.npy", np.c_[GROUPS, np.arange(120) % 4])
    command = (
        "score data.csv --labels mine --labels first/labels.csv --labels more.npy --truth kind"
    )
    status, out, _ = run(f"{command} --noise exclude --backend {backend} --json --out scores")
    result = json.loads(out)
    assert (status, result["columns"], result["n_missing"]) == (0, ["x", "y"], 1)
    assert result == json.loads(Path("scores/result.json").read_text())
    table = pd.read_csv("scores/scores.csv", index_col="name")
    assert list(table.index) == ["mine", "first/labels.csv", "more.npy:1", "more.npy:2"]
    arrays = NOISY, GROUPS % 2, GROUPS, np.arange(120) % 4
    for labels, row in zip(arrays, result["candidates"], strict=True):
        expected = gpucvi.silhouette_score(X[complete], labels[complete])
        assert [row["silhouette"], table.silhouette[row["name"]]] == pytest.approx([expected] * 2)
        assert row["adjusted_rand"] == metrics.adjusted_rand_score(GROUPS[known], labels[known])
    assert result["indices"]["adjusted_rand"] == {"better": "higher", "best": ["more.npy:1"]}
    assert "--force" in run(f"{command} --out scores")[2][-1]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "--labels"),
        ("--labels mine --indices dun", 1, "not 'dun'"),
        ("--labels mine --indices purity", 1, "give --truth"),
        ("--labels mine --indices bic --metric manhattan", 1, "cannot use"),
        ("--labels absent.csv", 1, "neither a file nor a column"),
        ("--labels gaps", 1, "no label for data.csv, line 4"),
        ("--labels short.npy", 1, "3 rows of labels"),
    ],
)
def test_mistakes_get_one_line(run, arguments, status, message):
    save(mine=GROUPS, gaps=np.where(np.arange(120) == 2, np.nan, GROUPS))
    np.save("short.npy", [0, 1, 1])
    found, out, err = run(f"score data.csv {arguments}")
    assert (found, out) == (status, "")
    assert message in err[-1]


def test_subclusters_keep_their_spelling_and_other_clusterings_are_no_features(run):
    save(mine=np.array(["1.1", "1.10", "2"])[GROUPS], leiden=GROUPS // 2)
    result = json.loads(run("score data.csv --labels mine --indices silhouette --json")[1])
    expected = metrics.silhouette_score(X, GROUPS)
    assert result["candidates"][0]["silhouette"] == pytest.approx(expected)


def test_a_results_folder_serves_as_labels(run):
    save()
    assert run("ensemble data.csv --method eac --n-clusters 3 --n-members 3 --out first")[0] == 0
    status, out, _ = run("score data.csv --labels first --indices silhouette --json")
    (found,) = json.loads(out)["candidates"]
    assert (status, found["name"], found["n_clusters"]) == (0, "first", 3)


def test_columns_parted_by_spaces_get_a_hint(run):
    status, _, error = run("score data.csv --labels run1 run2")
    assert status == 2
    assert "join columns with commas" in error[-1]


def test_negative_numbers_in_the_truth_are_classes(tmp_path, capsys):
    rows = "".join(f"{row / 7},{row % 3},{-1 - row % 3}\n" for row in range(30))
    (tmp_path / "data.csv").write_text("x,found,known\n" + rows)
    options = ["--labels=found", "--truth=known", "--indices=adjusted_rand", "--json"]
    assert main(["score", str(tmp_path / "data.csv"), *options, "--backend=cpu"]) == 0
    assert json.loads(capsys.readouterr().out)["candidates"][0]["adjusted_rand"] == 1
