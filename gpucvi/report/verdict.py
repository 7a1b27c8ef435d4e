"""What a selection amounts to, in the words of the page, the notebook card and the terminal."""

import numpy as np

from gpucvi._runtime.wording import count
from gpucvi.data.frames import on_host
from gpucvi.data.partitions import GIVEN
from gpucvi.report.summary import Facts, Verdict
from gpucvi.report.wording import DOUBT, decimal
from gpucvi.selection.result import Alternative, Selection

_HIGH, _FAIR = 0.8, 0.55
_NO_GROUPS = (
    "The rows may differ widely, but no clear gap was found between one kind of row and another. "
    "Other columns could still have groups."
)


def is_imposed(best: Selection) -> bool:
    """Tell whether the number of clusters was the user's. Format 1 has it only in the options."""
    counts = best.options.get("n_clusters")
    return best.imposed or (counts is not None and len(np.unique(counts)) == 1)


def write_headline(best: Selection) -> str:
    """Name the answer."""
    answer = "One cluster" if best.n_clusters == 1 else count(best.n_clusters, "cluster")
    if is_imposed(best):
        return f"{answer}, as imposed"
    if not best.supported:
        return f"{answer}, not borne out by the data"
    return f"{answer}: no groups were found" if best.n_clusters == 1 else answer


def write_lead(best: Selection) -> str:
    """Say what the answer is, and where it comes from."""
    n_rows, imposed = int((on_host(best.labels) >= 0).sum()), is_imposed(best)
    rows, clusters = count(n_rows, "row"), count(best.n_clusters, "cluster")
    is_finding = bool(best.supported) and not imposed
    if best.n_clusters == 1:
        said = [f"The {rows} {'is' if n_rows == 1 else 'are'} {'best ' * is_finding}left together."]
    else:
        judge = f" by the {best.criterion} index" * (best.criterion != "agreement")
        n_tried = len(best.table) - len(best.skipped)
        winner = f"Of {n_tried:,} candidates, the best{' allowed one' * imposed}{judge}"
        winner = winner if n_tried > 1 else "The only candidate"
        origin = f"is “{best.name}”" if best.algorithm == GIVEN else f"comes from {best.algorithm}"
        said = [
            f"The {rows} {'fall' if is_finding else 'were split'} into {clusters}.",
            f"{winner} {origin}.",
        ]
    if imposed:
        told = [note for note in best.notes if "was imposed" in note]
        said += told or ["The number of clusters was imposed, and is not a finding."]
    return " ".join(said)


def judge(best: Selection) -> Verdict:
    """Say how far the answer can be trusted."""
    figure, is_one = f"{decimal(best.confidence)} of 1", best.n_clusters == 1
    if not best.supported:
        why = (
            "The data has groups, but the options rule them out."
            if is_one
            else "This is the best that was allowed, but the data does not bear it out."
        )
        return Verdict(f"Do not rely on this: confidence {figure}", why, True)
    if is_imposed(best) and not is_one:
        why = (
            "This is how closely the rows' grouping should match the true groups overall. It does "
            "not show that there are this many: a cluster may be part of a group, or hold several."
        )
        return Verdict(f"Confidence in an imposed split: {figure}", why, True)
    shown = round(best.confidence, 2)
    grade = 0 if shown >= _HIGH else 1 if shown >= _FAIR else 2
    splits = (
        "These clusters should closely match the true groups.",
        "These clusters should match the true groups in the main, but their borders and their "
        "number are open to doubt.",
        "These clusters may match the true groups only loosely. Take them as one reading of the "
        "data.",
    )
    whole = (
        "No split that was tried is clearer than what data without groups gives.",
        "The data probably has no groups, though weak ones cannot be ruled out.",
        "The data is nearly as likely to have weak groups as to have none.",
    )
    title = f"{('High', 'Moderate', 'Low')[grade]} confidence: {figure}"
    return Verdict(title, (whole if is_one else splits)[grade], grade == 2)


def name_level(best: Selection, level: Alternative) -> tuple[str, str]:
    """Return a few words for a level's part in the answer, and what to make of it."""
    if level.name == best.name:
        is_whole = best.n_clusters == 1 and best.supported and not is_imposed(best)
        offer = " If you need parts all the same, the best split is offered above the map."
        return "the answer", (_NO_GROUPS + offer * bool(best.alternatives)) * is_whole
    if best.n_clusters == 1:
        caution = " It is not a finding: any data can be cut into parts." * bool(best.supported)
        return "the best split", f"Of the splits that were tried, {level.name} came first.{caution}"
    role = "finer" if level.n_clusters > best.n_clusters else "coarser"
    role = "a variant" if level.n_clusters == best.n_clusters else role
    caution = " Its confidence is low." * bool(round(level.confidence, 2) < _FAIR)
    return role, f"This is another reading of the data, from {level.name}.{caution}"


def list_levels(best: Selection) -> Facts:
    """Name each level other than the answer, as certainty.csv numbers them."""
    facts = []
    for number, level in enumerate(best.alternatives, 1):
        role, text = name_level(best, level)
        figure = f", confidence {decimal(level.confidence)}" * (not np.isnan(level.confidence))
        told = f"{count(level.n_clusters, 'cluster')} ({role}){figure}"
        facts.append((f"Alternative {number}", told + f". {text}" * (best.n_clusters == 1)))
    return facts


def explain_terms(best: Selection) -> Facts:
    """Explain the terms of art that the page uses."""
    confidence = (
        "From 0 to 1: how closely a split is expected to match the true groups. It is an estimate "
        "of the adjusted Rand index, which is 1 for a perfect match and 0 for chance. "
    ) + (
        "For one cluster, it is the probability that the data has no groups."
        if best.n_clusters == 1
        else "A cluster's confidence is that of the answer, times the mean certainty of its rows."
    )
    if "confidence" not in best.table:  # a result in format 1
        confidence = "From 0 to 1: how well other algorithms and settings agree with the answer."
    terms = [
        ("Confidence", confidence),
        ("Candidate", "One clustering that was compared, such as an algorithm at one setting."),
        ("Row", "Rows are numbered from 0, in the order of the data, as in labels.csv."),
        ("Typical rows", "Those nearest to the middle of their cluster."),
    ]
    if best.n_clusters > 1:
        terms += [
            ("Certainty", "From 0 to 1: how far other algorithms keep a row with its cluster."),
            ("Doubtful", DOUBT),
            ("Noise", "Rows that belong to no cluster. Each is still counted in the nearest one."),
        ]
    if best.n_clusters > 1 and best.alternatives:
        terms.append(("Level", "The answer, or a coarser or finer clustering that is also likely."))
    if any(" view" in name for name in best.table.index[best.table.algorithm != GIVEN]):
        terms.append(("View", "One way of scaling the columns. Candidates were tried in several."))
    if any("vote" in note for note in best.notes):
        terms.append(("Vote", "The comparison of the candidates with each other."))
    return sorted(terms)
