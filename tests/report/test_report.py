"""What report.html says, and that its Python makes the same choice."""

import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gpucvi
from gpucvi.cli import main
from gpucvi.data.preprocessing import Encoder
from gpucvi.report.traits import find_traits

GROUPS = np.arange(150) % 3
X = np.random.default_rng(0).normal(size=(150, 2)) + 12 * np.eye(3, 2)[GROUPS]
UNIFORM = np.random.default_rng(0).random((300, 2))
FRAME = pd.DataFrame({"income": 5e4 + 2000 * X[:, 0], "age": 30 + X[:, 1], "kids": X[::-1, 0] % 1})


@pytest.fixture(scope="module")
def best():
    return gpucvi.select(FRAME)


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def words(page):
    shown = re.sub(r"<(style|script|svg).*?</\1>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub("<[^>]*>", "", shown)).split())


def run_code(page, **known):
    exec(html.unescape(re.search("<pre><code>(.*)</code></pre>", page, re.S)[1]), known)
    return known


def written(folder="out"):
    labels = pd.read_csv(f"{folder}/labels.csv").dropna(subset="cluster")
    return Path(folder, "report.html").read_text("utf-8"), labels


def test_the_answer_comes_first_and_nothing_is_fetched(best):
    page = best.to_html()
    parts = "150 rows fall into 3 groups", "confidence", "Each dot", "Other ways", "What sets"
    places = [words(page).index(part) for part in (*parts, "The candidates", "Reproduce")]
    assert places == sorted(places)
    assert not re.search(r"https?:|src=|url\(|@import", page)
    assert page.count("<tr") == 1 + len(best.table)


def test_clusters_are_described_in_the_users_units_with_or_without_the_data(best):
    assert best.scale == "standard"
    low, high = np.sort(FRAME.income[GROUPS == 0])[[5, -6]]
    best.save("saved")
    for page in best.to_html(FRAME.iloc[:, ::-1]), best.to_html(), gpucvi.load("saved").to_html():
        assert f"Cluster 0 50 rows, 33% income is high: {low:,.0f} to {high:,.0f}" in words(page)
        assert "kids is" not in words(page)
    assert gpucvi.load("saved").plot(ax=Figure().subplots()).get_title() == "3 clusters"


def test_a_view_that_loses_the_units_asks_for_the_data():
    best = gpucvi.select(FRAME - FRAME.mean(), metric="cosine")
    assert "give the data" in words(best.to_html())
    assert "income is high" in words(best.to_html(FRAME - FRAME.mean()))


@pytest.mark.parametrize("seed", range(5))
def test_traits_match_their_definition(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 4, 200)
    rows = (random.normal(size=(200, 6)) + 3 * random.normal(size=(4, 6))[labels]).round()
    # The clusters stand for different multiples of their sampled rows.
    copies = np.array([1, 5, 2, 1])
    found = find_traits(rows, labels, np.bincount(labels) * copies, "abcdef", range(4))
    assert any(found.values())
    for cluster, traits in found.items():
        own = np.sort(rows[labels == cluster], axis=0)
        others = np.repeat(rows, copies[labels] * (labels != cluster), axis=0)
        low, high = own[len(own) // 10], own[-1 - len(own) // 10]
        shares = ((others >= low) & (others <= high)).mean(axis=0)
        for trait in traits:
            j = "abcdef".index(trait.column)
            assert (float(trait.low), float(trait.high)) == (low[j], high[j])
            assert trait.others == pytest.approx(shares[j])
        assert not traits or traits[0].others <= shares.min() + 0.01


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        (UNIFORM, {}, "One cluster The 300 rows are best left as one group."),
        (np.ones((30, 3)), {}, "One cluster"),
        (X[:1], {}, "The 1 row is best left"),
        (UNIFORM, {"n_clusters": 4}, "Do not rely on this"),
        (X[:, :1] + 1e9, {}, "column 0 is high: 1,000,000,01"),
        (X, {"criterion": "cvibi", "random_state": None}, "Judged by the cvibi index"),
        (X, {"algorithms": ["KMeans"], "n_clusters": range(4, 6), "scale": True}, "from KMeans"),
        (X, {"candidates": {"<b>": GROUPS, "flat": 0 * GROUPS}}, "2 candidates is “<b>”"),
        (X, {"candidates": [GROUPS // 2], "scale": "standard"}, "1 candidate is “0”"),
    ],
)
def test_the_librarys_python_reproduces_the_choice(rows, options, said):
    best = gpucvi.select(rows, **options)
    page = best.to_html()
    assert said in words(page)
    assert "nan" not in re.findall("[a-z]+", re.sub("<script.*", "", page, flags=re.S))
    again = run_code(page, X=rows, candidates=options.get("candidates"))
    np.testing.assert_array_equal(again["labels"], best.labels)
    assert again["best"].options == best.options
    pd.testing.assert_frame_equal(again["best"].table, best.table)
    best.plot(ax=Figure().subplots())


@pytest.mark.parametrize(
    "options", ["", "--columns age,income --seed 4 --n-clusters 5", "--ignore age --truth kind"]
)
def test_the_commands_python_reads_the_same_file_and_columns(options):
    table = FRAME.assign(kind=np.array(list("abc"))[GROUPS], id=range(150))
    table.loc[7, "income"] = np.nan
    table.to_csv("it's.csv", sep=";", decimal=",", index=False)
    assert main(["select", "it's.csv", "--out", "out", *options.split()]) == 0
    page, labels = written()
    again = run_code(page)
    assert again["X"].index.tolist() == labels.row.tolist()
    assert again["labels"].tolist() == labels.cluster.tolist()
    pd.testing.assert_frame_equal(again["best"].table, gpucvi.load("out").table)


def test_many_columns_are_not_listed():
    pd.DataFrame(np.tile(X, 20)).add_prefix("v").to_csv("wide.csv", index=False)
    assert main(["select", "wide.csv", "--ignore", "v3", "--out", "out"]) == 0
    assert "read_features('wide.csv', ignore=['v3'])" in words(written()[0])
    assert run_code(written()[0])["X"].shape == (150, 39)


def test_the_default_ensembles_python():
    assert main(["ensemble", "--example", "moons", "--out", "out"]) == 0
    page, labels = written()
    found = run_code(page)["labels"]
    assert (found < 0).tolist() == labels.noise.astype(bool).tolist()
    assert gpucvi.adjusted_rand_score(found[found >= 0], labels.cluster[found >= 0]) == 1


def test_an_ensemble_is_drawn_as_its_members_saw_the_columns():
    random, groups = np.random.default_rng(0), np.arange(150) % 3
    rows = random.normal(size=(150, 4)) + 12 * np.eye(3, 4)[groups]
    np.save("data.npy", rows * [1, 1, 1, 1e4])
    assert main(["ensemble", "data.npy", "--out", "out"]) == 0
    html = Path("out/report.html").read_text()
    assert "fitted with the columns standardised" in html
    assert "100% of variance" not in html


@pytest.mark.parametrize(
    "command",
    [
        "select data.csv --candidates a,b --id name --header",
        "ensemble data.csv --members a,b",
        "ensemble data.csv --members a --members b --method mcla --clusters 2",
        "ensemble data.csv --method eac --n-members 4 --ignore a,b --seed 2",
    ],
)
def test_other_commands_are_repeated_whole(command):
    names = [f"n{number}" for number in range(150)]
    FRAME.assign(a=GROUPS, b=GROUPS // 2, name=names).to_csv("data.csv", index=False)
    assert main([*command.split(), "--out", "out"]) == 0
    run_code(written()[0])
    pd.testing.assert_frame_equal(written("again")[1], written()[1])


@pytest.mark.parametrize(("n_rows", "width"), [(1_000_000, 3), (20_000, 768)])
def test_a_large_result_makes_a_small_page(best, n_rows, width):
    random = np.random.default_rng(0)
    labels = random.integers(0, 150, n_rows)
    rows = random.random((n_rows, width), np.float32) + labels[:, None].astype(np.float32)
    large = replace(
        best,
        n_clusters=150,
        labels=labels,
        noise=labels == 3,
        alternatives=[gpucvi.Alternative("other", 75, 5.0, labels // 2)] * 3,
        view=type(best.view)(),
        encoder=Encoder.for_numbers(width, None, "euclidean"),
    )
    file = large.report("large.html", rows)
    assert file.stat().st_size < 1_000_000
    assert "100 largest of 150" in words(file.read_text("utf-8"))


def test_only_a_report_is_overwritten(best):
    best.report("new/report.html")
    assert best.report("new/report.html").read_text("utf-8") == best.to_html()
    Path("mine.html").write_text("mine")
    with pytest.raises(FileExistsError, match="force=True"):
        best.report("mine.html")
    assert Path("mine.html").read_text() == "mine"
    assert best.report("mine.html", force=True).stat().st_size > 1000
    with pytest.raises(ValueError, match="is a folder"):
        best.report("new")
    with pytest.raises(ValueError, match="149 rows, but 150"):
        best.to_html(FRAME[1:])


def test_results_show_in_a_notebook(best):
    by_k = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(2, 6))
    results = {
        "fall into 3 groups": best,
        "KMeans(n_clusters=5)": by_k,
        "chain_sum": gpucvi.cvibi(X, {"<script>": by_k}),
        "agreement": gpucvi.fit_consensus(by_k),
        "expected_log_within": gpucvi.gap_statistic(X, max_clusters=3, n_references=2),
        "pac": gpucvi.resampled_consensus(X, n_clusters=[2, 3], n_resamples=3),
        "pixels": gpucvi.segment(100.0 * GROUPS.reshape(10, 15)),
        "Stability": gpucvi.stability(X, gpucvi.KMeans(3), n_resamples=3),
    }
    for said, result in results.items():
        fragment = result._repr_html_()
        assert said in words(fragment)
        assert not re.search("<(script|html|body)", fragment)


def test_a_repeated_command_reads_the_same_array():
    labels = np.arange(40) % 2
    rows = np.random.default_rng(0).normal(size=(40, 2)) + 9 * labels[:, None]
    np.savez("two.npz", rows=rows, other=rows[::-1], mine=labels)
    assert main(["select", "two.npz", "--array=rows", "--candidates=mine", "--out=out"]) == 0
    run_code(Path("out/report.html").read_text(encoding="utf-8"))
    assert Path("again/labels.csv").read_bytes() == Path("out/labels.csv").read_bytes()
