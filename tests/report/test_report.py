"""What report.html says, and that its Python makes the same choice."""

import html
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gpucvi
from gpucvi.cli import main
from gpucvi.explain import Excerpt
from gpucvi.explain.sampling import cover_clusters
from gpucvi.report.selection import summarise
from gpucvi.report.verdict import judge, write_lead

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
    shown = re.sub("</t[dh]>", " ", shown)
    return " ".join(html.unescape(re.sub("<[^>]*>", "", shown)).split())


def run_code(page, **known):
    exec(html.unescape(re.search("<pre><code>(.*)</code></pre>", page, re.S)[1]), known)
    return known


def written(folder="out"):
    labels = pd.read_csv(f"{folder}/labels.csv").dropna(subset="cluster")
    return Path(folder, "report.html").read_text("utf-8"), labels


def drawn(page):
    return json.loads(re.search('id="map-data">(.*?)</script>', page, re.S)[1])


def test_the_answer_comes_first_and_the_candidates_last(best):
    page = best.to_html()
    parts = "150 rows fall into 3 clusters", "confidence", "Each dot", "What the 3 clusters are"
    more = "The 3 clusters side by side", "Reproduce", "What the terms mean", "behind the answer"
    places = [words(page).index(part) for part in (*parts, *more)]
    assert places == sorted(places)
    assert '<details id="candidates">' in page
    assert page.partition("<details")[2].count("<tr") == 1 + len(best.table)
    assert "Permission to use, copy, modify" in page  # as D3's licence asks


def test_clusters_are_described_in_the_users_units_with_or_without_the_data(best):
    medians = " ".join(f"{m:,.0f}" for m in FRAME.income.groupby(GROUPS).median())
    best.save("saved")
    for page in best.to_html(FRAME.iloc[:, ::-1]), best.to_html(), gpucvi.load("saved").to_html():
        assert all(text in words(page) for text in best.clusters.description)
        assert f"income {medians}" in words(page)
    assert gpucvi.load("saved").plot(ax=Figure().subplots()).get_title() == "3 clusters"


def test_a_result_with_only_landmarks_is_described_from_the_data():
    centred = FRAME - FRAME.mean()
    best = replace(gpucvi.select(centred, metric="cosine"), sampled=None)
    assert "income" not in words(best.to_html())
    assert "high income" in words(best.to_html(centred))


@pytest.mark.parametrize("kind", ["", "_cosine", "_ignored", "_pca"])
def test_a_result_of_format_1_has_a_page(kind):
    best = gpucvi.load(Path(__file__).parents[1] / f"fixtures/selection_format_1{kind}")
    for page in best.to_html(), best._repr_html_():
        assert f"What the {best.n_clusters} clusters are" in words(page)
        assert not re.search(r"\bnan\b|adjusted Rand", words(page))


def test_cells_show_their_marker_genes_and_not_their_barcodes():
    anndata = pytest.importorskip("anndata")
    counts = np.random.default_rng(0).poisson(1 + 30 * np.eye(3, 40)[GROUPS]).astype(np.float32)
    cells = anndata.AnnData(counts, obsm={"X_pca": X})
    cells.obs_names, cells.var_names = (
        [f"AAAC{n}" for n in range(150)],
        [f"G{n}x" for n in range(40)],
    )
    cells.write_h5ad("cells.h5ad")
    assert main(["select", "cells.h5ad", "--out=out"]) == 0
    page = written()[0]
    data = drawn(page)
    assert data["levels"][data["answer"]]["words"] == ["G0x", "G1x", "G2x"]
    assert "mean expression of a marker gene" in page
    assert "AAAC" not in page


def test_a_column_that_was_left_out_describes_no_cluster():
    table = FRAME.assign(secret=100.0 * GROUPS + X[:, 0], smokes=np.arange(150) % 2)
    table.to_csv("data.csv", index=False)
    assert main(["select", "data.csv", "--ignore=secret", "--out=out"]) == 0
    best, described = gpucvi.load("out"), words(written()[0]).partition("How this was found")[0]
    assert "income" in described
    for name in "secret", *(best.encoder.names[at] for at in best.view.ignored):
        assert name not in described


def test_one_cluster_offers_the_best_split_as_no_finding():
    best = gpucvi.select(np.random.default_rng(0).normal(size=(300, 4)))
    page, data = best.to_html(), drawn(best.to_html())
    assert "<h1>One cluster: no groups were found" in page
    assert "the best split. Of the splits that were tried" in words(page)
    assert "It is not a finding" in words(page)
    assert (data["levels"][data["answer"]]["tags"], data["noise"]) == ([], [])
    assert "Principal axis 1" in page  # a map of neighbours would show clumps
    assert "Cluster 0" not in words(best._repr_html_())
    first = words(re.search('<tr class="chosen">.*?</tr>', page)[0])
    assert first == f"one cluster 1 0.0% {best.confidence:.3f}"


@pytest.mark.parametrize(("rows", "k"), [(X, 3), (X, 5), (UNIFORM, 4)])
def test_an_imposed_number_is_no_finding(rows, k):
    said = words(gpucvi.select(rows, n_clusters=k).to_html())
    assert f"{k} clusters, as imposed" in said
    assert said.count("was imposed by n_clusters, and is not a finding") == 1
    assert not re.search("fall into|High confidence", said)


def test_doubtful_clusters_are_marked(best):
    unsure = replace(best, certainty=np.where(best.labels == 1, 0.2, 1.0))
    for page in unsure.to_html(), unsure._repr_html_():
        assert re.findall(r"Cluster (\d) doubtful", words(page)) == ["1"]
    assert ["doubtful" in row[2] for row in summarise(unsure).rows[1:]] == [False, True, False]


def test_the_terminal_the_card_and_the_page_say_the_same(capsys):
    FRAME.to_csv("data.csv", index=False)
    assert main(["select", "data.csv", "--out=out"]) == 0
    best = gpucvi.load("out")
    verdict = judge(best)
    for text in capsys.readouterr().out, words(best._repr_html_()), words(written()[0]):
        for part in write_lead(best), verdict.title, verdict.text, *best.clusters.description:
            assert part in " ".join(text.split())


def test_only_named_ids_and_text_are_held():
    table = FRAME.assign(
        name=[f"name-{row}" for row in range(150)],
        remark=[f"a remark of some length about thing{row}x" for row in range(150)],
    )
    table.to_csv("data.csv", index=False)
    assert main(["select", "data.csv", "--out=plain"]) == 0
    assert not re.search("name-1|thing1|This file holds", written("plain")[0])
    assert main(["select", "data.csv", "--id=name", "--text=remark", "--out=out"]) == 0
    page = written()[0]
    assert "holds the values of “name” and “remark” for 150 rows" in words(page)
    assert dict(drawn(page)["columns"]) == table[["name", "remark"]].to_dict("list")


def test_an_outlier_does_not_flatten_the_map():
    best = gpucvi.select(np.r_[X, [[1e6, 1e6]]], candidates=[np.r_[GROUPS, 0]], scale="raw")
    page = best.to_html()
    np.testing.assert_allclose(drawn(page)["frame"], np.c_[X.min(axis=0), X.max(axis=0)])
    assert "Far outside the frame: 1 dot." in words(page)


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        (UNIFORM, {}, "The 300 rows are best left together."),
        (np.ones((30, 3)), {}, "One cluster"),
        (X[:1], {}, "The 1 row is best left"),
        (UNIFORM, {"n_clusters": 4}, "Do not rely on this"),
        (X[:, :1] + 1e9, {}, "high column 0 (1,000,000,01"),
        (X, {"criterion": "cvibi", "random_state": None}, "the best by the cvibi index"),
        (X, {"algorithms": ["KMeans"], "n_clusters": range(4, 6), "scale": True}, "from KMeans"),
        (X, {"candidates": {"<b>": GROUPS, "flat": 0 * GROUPS}}, "2 candidates, the best is “<b>”"),
        (X, {"candidates": [GROUPS // 2], "scale": "standard"}, "only candidate is “0”"),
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
    table.loc[[0, 20], [*FRAME.columns, "kind"]] = np.nan  # rows that get no cluster
    table.to_csv("it's.csv", sep=";", decimal=",", index=False)
    assert main(["select", "it's.csv", "--out", "out", *options.split()]) == 0
    page, labels = written()
    again = run_code(page)
    assert len(again["labels"]) == len(table)
    assert np.flatnonzero(again["labels"] < 0).tolist() == [0, 20]
    assert again["labels"][labels.row].tolist() == labels.cluster.tolist()
    data = drawn(page)
    assert data["rows"] == labels.row.tolist()
    assert data["levels"][data["answer"]]["labels"] == labels.cluster.tolist()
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
    data = drawn(html)
    labels, places = np.array(data["levels"][0]["labels"]), np.c_[data["x"], data["y"]]
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort()[:, 1]
    assert (labels[nearest] == labels).mean() > 0.9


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


def test_a_million_rows_in_a_thousand_clusters_make_a_small_page(best):
    random, n_rows = np.random.default_rng(0), 1_000_000
    labels = np.r_[np.arange(1000), random.integers(0, 900, n_rows - 1000)]  # 100 have one row
    plane = random.normal(size=(1000, 2))[labels] + 0.01 * random.normal(size=(n_rows, 2))
    rows = cover_clusters([labels], 10_000, 0)
    texts = [f"{'<' * 200} topic{label} {'語' * 600}" for label in labels[rows]]
    anchors = np.zeros(n_rows, int)
    large = replace(
        best,
        n_clusters=1000,
        labels=labels,
        noise=labels == 3,
        certainty=random.random(n_rows),
        alternatives=[gpucvi.Alternative("other", 500, 5.0, labels // 2)],
        sampled=Excerpt(rows, plane[rows], anchors, texts=texts, plane=plane, axes=["x", "y"]),
    )
    file = large.report("large.html")
    page = file.read_text("utf-8")
    assert file.stat().st_size < 7_000_000  # which leaves room for three more levels
    assert [len(set(level["labels"])) for level in drawn(page)["levels"]] == [500, 1000]
    assert page.count('class="cluster"') == 1500
    assert "of the 1,000,000 rows, with some of every cluster" in page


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
        "fall into 3 clusters": best,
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


def test_the_python_reproduces_the_keywords():
    FRAME.assign(note=np.array(["red wine", "fresh fish", "old cheese"])[GROUPS]).to_csv("data.csv")
    assert main(["select", "data.csv", "--text=note", "--out=out"]) == 0
    best = gpucvi.load("out")
    assert "fish" in best.clusters.description[1]
    notes = pd.read_csv("data.csv").note
    for again in run_code(written()[0]), run_code(best.to_html(), X=FRAME, text=notes):
        assert again["best"].clusters.description.tolist() == best.clusters.description.tolist()


def test_one_outlier_does_not_flatten_the_plot():
    points = np.r_[X[:, :2], [[1e6, 1e6]]]
    best = gpucvi.select(points, candidates=[np.r_[GROUPS, 0]])
    ax = best.plot(ax=Figure().subplots())
    assert ax.dataLim.x1 == X[:, 0].max()
    assert ax.get_title().endswith("1 far row not shown")
