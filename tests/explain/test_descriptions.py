"""What `Selection.clusters` and `Selection.profiles` say."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gpucvi
from gpucvi.cli import main
from gpucvi.data import sampling
from gpucvi.data.preprocessing import fit_encoder
from gpucvi.data.rows import read_rows
from gpucvi.explain import describe_clusters, read_texts, take_excerpt
from gpucvi.explain.columns import list_ignored
from gpucvi.explain.terms import count_words

FIXTURES = Path(__file__).parents[1] / "fixtures"
TOPICS = "my card was declined", "how do I top up", "when is the next flight"


def explain(X, labels, text=None, metric=None, **options):
    """Describe given labels, without the time that choosing them takes."""
    encoder, encoded = fit_encoder(X, metric=metric)
    seen = read_rows(encoded.X, encoder.encoded_metric, "cpu")
    own = labels if encoded.usable is None else labels[encoded.usable]
    texts = read_texts(X, text, encoded)
    excerpt = take_excerpt(X, encoder, encoded, seen, [own], texts=texts, **options)
    return describe_clusters(excerpt, encoded.spread(own, -1))


def customers(n=600):
    """Six segments, of which the first three spend little and differ in other columns only."""
    random, labels = np.random.default_rng(0), np.arange(n) % 6

    def column(means, spread):
        return (np.array(means)[labels] + random.normal(0, spread, n)).round()

    table = {
        "wine": column([40, 40, 40, 500, 900, 1300], 10),
        "meat": column([20, 20, 20, 300, 500, 700], 5),
        "income": column([30, 30, 30, 60, 75, 90], 2) * 1000,
        "visits": column([20, 5, 5, 10, 10, 10], 2),
        "channel": np.array(["web", "web", "shop", "web", "shop", "post"])[labels],
    }
    return pd.DataFrame(table), labels


def vectors(n=90, width=40):
    random, labels = np.random.default_rng(0), np.arange(n) % 3
    return random.normal(size=(3, width))[labels] * 3 + random.normal(size=(n, width)), labels


def cells(n=120):
    anndata = pytest.importorskip("anndata")
    random, labels = np.random.default_rng(0), np.arange(n) % 3
    rates = np.ones((n, 60))
    for cluster in range(3):
        rates[labels == cluster, 5 * cluster : 5 * cluster + 5] = 30
    adata = anndata.AnnData(csr_array(random.poisson(rates).astype(np.float32)))
    adata.var_names = [f"{'ABCDEFGHIJKL'[at // 5]}{at % 5}" for at in range(60)]
    return adata, labels


def test_near_clusters_are_told_apart_by_the_columns_that_part_them():
    traits = explain(*customers()).traits
    named = [{trait.column for trait in found} for found in traits]
    assert "visits" in named[0]
    assert {"visits", "channel"} <= named[1]
    assert "channel" in named[2]
    assert len({frozenset((t.column, t.side or t.low) for t in found) for found in traits}) == 6


def test_a_trait_holds_for_most_rows_in_the_columns_own_units():
    table, labels = customers()
    for cluster, traits in enumerate(explain(table, labels).traits):
        assert 1 <= len(traits) <= 3
        for trait in traits:
            column = table[trait.column]
            if trait.column == "channel":
                has = column == trait.low
            else:
                has = column.between(*(float(end.replace(",", "")) for end in trait[2:4]))
            assert has[labels == cluster].mean() == pytest.approx(trait.share)
            assert has[labels != cluster].mean() == pytest.approx(trait.others, abs=0.01)
            assert trait.share >= 0.8


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_profiles_are_the_medians_and_shares_without_the_gaps(library):
    table, labels = customers()
    table.loc[::7, "wine"], table.loc[::11, "channel"], table.loc[5, :] = np.nan, None, None
    X = table if library == "pandas" else pytest.importorskip("polars").from_pandas(table)
    found = explain(X, labels)
    groups = table.groupby(labels)
    numbers = ["wine", "meat", "income", "visits"]
    np.testing.assert_allclose(found.profiles[numbers], groups[numbers].median())
    shares = pd.crosstab(labels, table.channel, normalize="index").add_prefix("channel=")
    np.testing.assert_allclose(found.profiles[shares.columns], shares)
    assert found.clusters["size"].tolist() == [100] * 5 + [99]


def test_names_may_repeat_beside_a_column_that_is_left_out():
    X, labels = vectors(width=3)
    table = pd.DataFrame(np.c_[X, labels], columns=["a", "a", "b", "class"])
    np.testing.assert_allclose(
        explain(table, labels).profiles, pd.DataFrame(X).groupby(labels).median()
    )


def test_clusters_with_the_same_traits_are_told_apart_by_their_typical_rows():
    labels = np.arange(300) % 3
    colours = np.where((labels == 2) | (np.arange(300) == 0), "red", "blue")
    first, second, third = explain(pd.DataFrame({"colour": colours}), labels).clusters.description
    assert first.startswith("colour is blue (99%); like rows 3, ")
    assert second.startswith("colour is blue; like rows 1, ")
    assert third == "colour is red"


def test_ordered_categories_and_places_keep_their_terms():
    labels, random = np.arange(80) % 2, np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "lat": np.array([48.0, -33.0])[labels] + random.normal(0, 0.1, 80),
            "lon": np.array([2.0, 151.0])[labels] + random.normal(0, 0.1, 80),
            "tier": pd.Categorical.from_codes(2 * labels, ["basic", "plus", "gold"], True),
        }
    )
    found = explain(table, labels)
    np.testing.assert_allclose(found.profiles[["lat", "lon"]], [[48, 2], [-33, 151]], atol=0.1)
    assert found.profiles.tier.tolist() == ["basic", "gold"]
    assert "tier is gold" in found.clusters.description[1]


def test_columns_that_played_no_part_are_never_traits():
    table, labels = customers()
    table["class"] = labels
    ignored = [at for at, name in enumerate(fit_encoder(table)[0].names) if name[0] in "cw"]
    assert set(list_ignored(fit_encoder(table)[0], ignored)) == {"wine", "channel"}
    found = explain(table, labels, ignored=ignored)
    assert found.profiles.columns.tolist() == ["meat", "income", "visits"]
    assert {t.column for traits in found.traits for t in traits} <= {"meat", "income", "visits"}
    assert found.clusters.description.is_unique


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X,
        lambda X: pd.DataFrame(X).add_prefix("embedding "),
        lambda X: pd.DataFrame(X).add_prefix("PC"),
        lambda X: pd.DataFrame(X / np.linalg.norm(X, axis=1, keepdims=True)).add_prefix("V"),
        lambda X: pd.DataFrame({"vector": list(X)}),
        lambda X: csr_array(np.tile(X, 3)),
    ],
    ids=["array", "embedding", "components", "unit length", "column of vectors", "sparse"],
)
def test_vectors_are_described_by_typical_rows(form):
    X, labels = vectors()
    found = explain(form(X), labels)
    assert found.profiles.shape == (3, 0)
    for cluster, (rows, text) in enumerate(found.clusters[["typical_rows", "description"]].values):
        assert labels[rows].tolist() == [cluster] * 3
        assert text == "like rows {}, {}, {}".format(*rows)


@pytest.mark.parametrize("stem", ["gene", "x."])
def test_numbered_measurements_describe_clusters_unless_there_is_a_text(stem):
    X, labels = vectors()
    table = pd.DataFrame(X).add_prefix(stem)
    assert explain(table, labels).clusters.description.str.contains(stem, regex=False).all()
    assert explain(table, labels, np.array(TOPICS)[labels]).profiles.shape == (3, 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, bool])
@pytest.mark.parametrize("width", [1, 2, 5])
def test_narrow_types_are_described_as_their_values_are(dtype, width):
    X, labels = vectors(width=width)
    X = (X > 0 if dtype is bool else 127 * abs(X) / abs(X).max()).astype(dtype)
    narrow, wide = (gpucvi.select(A, candidates=[labels]) for A in (X, X.astype(np.float32)))
    assert narrow.clusters.description.tolist() == wide.clusters.description.tolist()
    pd.testing.assert_frame_equal(narrow.profiles, wide.profiles)
    np.testing.assert_array_equal(narrow.layout, wide.layout)


def test_texts_are_split_into_words_once_for_all_levels(monkeypatch):
    X, labels = vectors()
    best, calls = gpucvi.select(X, text=np.array(TOPICS)[labels], candidates=[labels]), []
    monkeypatch.setattr(
        "gpucvi.explain.excerpt.count_words", lambda texts: calls.append(1) or count_words(texts)
    )
    assert best.describe().terms[2][0] == best.describe(labels // 2).terms[1][0] == "flight"
    assert len(calls) == 1


def test_typical_rows_are_nearest_to_the_median():
    X, labels = vectors(width=3)
    distances = np.linalg.norm(X - np.median(X[labels == 1], axis=0), axis=1)
    distances[labels != 1] = np.inf
    assert explain(X, labels).clusters.typical_rows[1] == distances.argsort()[:3].tolist()


def test_the_numbered_questions_of_a_survey_are_columns():
    labels = np.arange(90) % 2
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (90, 40))).add_prefix("Q")
    answers["Q7"] = 1 + 4 * labels
    assert explain(answers, labels).clusters.description[1].startswith("Q7 is 5")


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda texts: "message"])
def test_keywords(form):
    X, labels = vectors()
    texts = [f"Please, {TOPICS[c]}? Ticket {row}" for row, c in enumerate(labels)]
    table = pd.DataFrame({"vector": list(X), "message": [None, *texts[1:]]}, range(90, 0, -1))
    terms = explain(table, labels, form(texts)).terms
    assert set(terms[0][:2]) == {"card", "declined"}
    assert terms[2][0] == "flight"
    assert {"top", "up"} <= set(terms[1])
    assert not {"please", "ticket"} & {word for words in terms for word in words}


def test_texts_without_words_leave_the_typical_rows():
    X, labels = vectors()
    found = explain(X, labels, [None, np.nan, "?"] * 30)
    assert found.clusters.description.str.startswith("like rows").all()


@pytest.mark.parametrize(
    ("text", "message"),
    [("nope", "exactly one column"), (["a"], "length 1, but X has 90"), (3, "a column's name")],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpucvi.select(vectors()[0], text=text)


@pytest.mark.parametrize("backed", [False, True])
def test_marker_genes(backed, tmp_path):
    adata, labels = cells()
    if backed:
        adata.write_h5ad(tmp_path / "cells.h5ad")
        adata = pytest.importorskip("anndata").read_h5ad(tmp_path / "cells.h5ad", backed="r")
    found = explain(adata, labels)
    assert [sorted(genes) for genes in found.terms] == [
        [f"{c}{n}" for n in range(5)] for c in "ABC"
    ]
    assert found.profiles.B0.idxmax() == 1


def test_a_sample_covers_every_cluster(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_SIZE", 100)
    labels = np.r_[np.zeros(5000, int), np.arange(1, 21).repeat(4)]
    X = np.random.default_rng(0).normal(size=(len(labels), 3)) + 20 * labels[:, None]
    found = explain(X, labels)
    assert found.clusters["size"].tolist() == [5000] + [4] * 20
    assert all(found.traits)
    assert found.clusters.description.is_unique


@pytest.fixture(scope="module")
def chosen():
    table, labels = customers(180)
    table["note"] = [f"{TOPICS[c % 3]} {row}" for row, c in enumerate(labels)]
    table.loc[3, :] = None
    return table, gpucvi.select(table, text="note")


def test_the_table_of_a_selection(chosen):
    _, best = chosen
    clusters, labelled = best.clusters, best.labels >= 0
    assert clusters.index.name == "cluster"
    assert clusters.columns.tolist() == ["size", "confidence", "typical_rows", "description"]
    groups = pd.Series(best.certainty[labelled]).groupby(best.labels[labelled])
    np.testing.assert_array_equal(clusters["size"], groups.size())
    np.testing.assert_allclose(clusters.confidence, best.confidence * groups.mean())
    assert all((best.labels[rows] == c).all() for c, rows in clusters.typical_rows.items())


def test_other_labels_of_the_same_rows(chosen):
    table, best = chosen
    labels = np.where(best.labels < 0, -1, table.wine > 200)
    found = best.describe(labels)
    assert found.profiles.wine.tolist() == table.groupby(labels).wine.median()[[0, 1]].tolist()
    assert found.clusters.confidence.isna().all()
    with pytest.raises(ValueError, match="180 rows were clustered"):
        best.describe(labels[1:])
    with pytest.raises(ValueError, match="number the clusters from 0"):
        best.describe(labels.astype(str))


def test_saving_keeps_descriptions_and_the_map(chosen, tmp_path):
    _, best = chosen
    best.save(tmp_path)
    again = gpucvi.load(tmp_path)
    pd.testing.assert_frame_equal(again.clusters, best.clusters)
    pd.testing.assert_frame_equal(again.profiles, best.profiles)
    np.testing.assert_array_equal(again.layout, best.layout)
    assert np.flatnonzero(np.isnan(best.layout[:, 0])).tolist() == [3]
    written = pd.read_csv(tmp_path / "clusters.csv", index_col="cluster")
    assert written.description.tolist() == best.clusters.description.tolist()
    assert written.typical_rows.map(json.loads).tolist() == best.clusters.typical_rows.tolist()


@pytest.mark.parametrize("width", [2, 4])
def test_later_changes_to_the_data_change_nothing(width):
    X, labels = vectors(width=width)
    texts = [TOPICS[c] for c in labels]
    untouched, best = gpucvi.select(X.copy(), text=list(texts)), gpucvi.select(X, text=texts)
    X[:], texts[:] = 0, []
    pd.testing.assert_frame_equal(best.clusters, untouched.clusters)
    np.testing.assert_array_equal(best.layout, untouched.layout)


@pytest.mark.parametrize("X", [[[1.0, 2.0, 3.0]], [[1.0, 2.0, 3.0]] * 30, [[1.0], [2.0]]])
def test_one_cluster(X):
    best = gpucvi.select(X)
    assert best.clusters.description.tolist() == ["all rows"]
    assert best.layout.shape == (len(X), 2)
    assert np.isfinite(best.layout).all()


@pytest.mark.parametrize("kind", ["", "_cosine", "_ignored", "_pca"])
def test_format_1_is_described_from_its_landmarks(kind, tmp_path):
    best = gpucvi.load(FIXTURES / f"selection_format_1{kind}")
    assert best.clusters["size"].tolist() == np.bincount(best.labels).tolist()
    assert best.clusters.description.is_unique
    assert np.isfinite(best.layout).all()
    assert best.profiles.columns.tolist() == {"": ["a", "b"], "_ignored": ["x", "y", "id"]}.get(
        kind, []
    )
    best.save(tmp_path)
    pd.testing.assert_frame_equal(gpucvi.load(tmp_path).clusters, best.clusters)


def descriptions_in(folder):
    with (folder / "clusters.csv").open(encoding="utf-8", newline="") as file:
        return [line["description"] for line in csv.DictReader(file)]


def test_a_description_stays_text_in_a_spreadsheet(tmp_path):
    labels = np.arange(60) % 2
    table = pd.DataFrame({"=1+1": np.array(["a", "b"])[labels]})
    gpucvi.select(table, candidates=[labels]).save(tmp_path)
    assert descriptions_in(tmp_path) == ["'=1+1 is a", "'=1+1 is b"]


def test_the_command_takes_a_column_of_text(tmp_path, capsys):
    X, labels = vectors()
    file = tmp_path / "messages.csv"
    pd.DataFrame(X).add_prefix("e").assign(message=np.array(TOPICS)[labels]).to_csv(file)
    command = ["select", str(file), "--n-clusters", "3", "--out", str(tmp_path / "out")]
    assert not main([*command, "--text", "message"])
    assert descriptions_in(tmp_path / "out")[2].startswith("flight")
    assert "message" not in gpucvi.load(tmp_path / "out").columns
    assert main([*command, "--text", "mesage"])
    assert "Did you mean 'message'" in capsys.readouterr().err


def test_the_command_reads_markers_and_the_umap_beside_principal_components(tmp_path):
    adata, _ = cells()
    adata.obsm["X_pca"], adata.obsm["X_umap"] = vectors(120, 5)[0], vectors(120, 2)[0]
    adata.write_h5ad(file := tmp_path / "cells.h5ad")
    assert not main(["select", str(file), "--n-clusters", "3", "--out", str(tmp_path / "out")])
    in_python = gpucvi.select(adata, n_clusters=3)
    assert descriptions_in(tmp_path / "out") == in_python.clusters.description.tolist()
    assert in_python.clusters.description[1].startswith("B")
    for best in in_python, gpucvi.load(tmp_path / "out"):
        np.testing.assert_array_equal(best.layout, adata.obsm["X_umap"])
