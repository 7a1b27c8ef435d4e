"""`gpucvi ensemble` with each method, from data and from labels alone."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpucvi.cli.ensemble import MethodName
from gpucvi.ensemble import cuts
from gpucvi.ensemble.consensus import fit_consensus
from gpucvi.ensemble.merger import METHODS
from tests.cli.support import GROUPS, save
from tests.reference.dense_consensus import random_members

MEMBERS = pd.DataFrame(random_members(0, 120, 4, noise=0.15, gaps=0.1).T, columns=list("abcd"))


def test_the_command_offers_every_method():
    assert tuple(MethodName) == METHODS


@pytest.mark.parametrize("method", METHODS[:-1])
def test_a_file_of_labels_gives_what_the_library_finds(run, method):
    MEMBERS.assign(name=[f"s{i}" for i in range(120)]).to_csv("runs.csv")
    command = f"ensemble --members runs.csv --method {method} --clusters 3 --id name --out out"
    status, out, _ = run(command)
    assert status == 0
    assert "left without a cluster" in out
    found, labels = (
        fit_consensus(MEMBERS, method=method, n_clusters=3),
        pd.read_csv("out/labels.csv"),
    )
    assert list(labels) == ["row", "cluster", "noise", "agreement", "name"]
    assert labels.cluster.fillna(-1).tolist() == found.labels.tolist()
    np.testing.assert_allclose(labels.agreement, found.row_agreement)
    result = json.loads(Path("out/result.json").read_text())
    assert [member["name"] for member in result["members"]] == list("abcd")
    assert result["cluster_agreement"] == found.clusters.agreement.tolist()
    assert pd.read_csv("out/candidates.csv")["size"].tolist() == result["cluster_sizes"]


def test_label_columns_need_no_measurements(run):
    pd.DataFrame({"m1": GROUPS, "m2": GROUPS, "kind": GROUPS}).to_csv("runs.csv", index=False)
    for command in "runs.csv --members m* --method wct", "--members runs.csv":
        result = json.loads(run(f"ensemble {command} --truth kind --json")[1])
        assert (result["truth"]["ari"], len(result["members"]), result["exact"]) == (1, 2, True)


def test_members_come_from_several_files_and_results(run):
    save(mine=GROUPS)
    np.save("other.npy", GROUPS // 2)
    assert run("ensemble data.csv --method eac --clusters 3 --n-members 3 --out first")[0] == 0
    out = run("ensemble data.csv --method eac --members mine,other.npy --members first --json")[1]
    assert [each["name"] for each in json.loads(out)["members"]] == ["mine", "other.npy", "first"]
    alone = json.loads(run("ensemble --members first/labels.csv --json")[1])
    assert ([each["name"] for each in alone["members"]], alone["n_clusters"]) == (["cluster"], 3)


def test_a_row_of_totals_is_no_row_of_members(run):
    Path("runs.csv").write_text("name,a,b\np,0,1\nq,0,1\nr,1,0\nTotal,1,2\n")
    assert "holds totals" in run("ensemble --members runs.csv")[2][-1]


@pytest.mark.parametrize("method", METHODS[:-1])
def test_a_data_file_gets_k_means_members(run, method):
    save(kind=GROUPS)
    command = f"ensemble data.csv --method {method} --clusters 3 --n-members 9 --truth kind --json"
    result = json.loads(run(command)[1])
    assert (result["method"], len(result["members"]), result["truth"]["ari"]) == (method, 9, 1)


def test_an_approximation_by_cspa_is_shown(run, monkeypatch):
    monkeypatch.setattr(cuts, "WHOLE_GRAPH", 5)
    MEMBERS.to_csv("runs.csv")
    assert "Not exact" in run("ensemble --members runs.csv --method cspa --clusters 2")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("data.csv --clusters 3", "--clusters is not for dce_ivi"),
        ("--members data.csv --method dce_ivi", "needs the data"),
        ("--members a,b", "must name a file"),
        ("--members data.csv", "no column of labels"),
        ("--method eac", "either a FILE or --example"),
        ("data.csv --members x --method eac --n-members 3", "is for fitted members"),
        ("data.csv --members x --method eac --columns y", "reads only the --members"),
        ("data.csv --method hgpa", "error: The method 'hgpa' needs mtkahypar"),
    ],
)
def test_errors(run, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "mtkahypar", None)
    save()
    status, _, errors = run(f"ensemble {options} --out out")
    assert status != 0
    assert message in errors[-1]
    assert not Path("out").exists()
