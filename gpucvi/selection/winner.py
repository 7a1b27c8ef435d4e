"""Choosing the answer from the ranked candidates: a winner and its levels, or one cluster."""

from typing import NamedTuple

import pandas as pd

from gpucvi.data.rows import Rows
from gpucvi.selection.describe import Figures
from gpucvi.selection.finish import one_cluster_entry
from gpucvi.selection.options import Options
from gpucvi.selection.pool import Entry, Pool
from gpucvi.selection.rank import Ranking, choose_levels
from gpucvi.selection.table import explain_no_winner, order_candidates


class Choice(NamedTuple):
    """The winner, and what qualifies it."""

    winner: Entry
    confidence: float
    supported: bool
    has_groups: bool
    free_count: int | None  # if the number of clusters was imposed, the one that would have won
    levels: list[tuple[Entry, float]]  # the other answers, each with its confidence
    table: pd.DataFrame


def choose_winner(
    pool: Pool,
    figures: Figures,
    ranking: Ranking,
    unlimited: Ranking,
    data: Rows,
    options: Options,
    given: bool,
) -> Choice:
    """Choose among the user's candidates if they were `given`, and otherwise among the pool's.

    `unlimited` is the ranking without `min_cluster_size`, which may be what hides the groups.
    """
    table, contenders = order_candidates(pool, figures, ranking, data, options, given)
    may_be_one = options.allows(1) and (not given or options.criterion == "cvibi")
    if not contenders and not may_be_one:
        raise explain_no_winner(table, options, given)
    by_row = {each.row: each.entry for each in reversed(contenders)}
    if contenders and (ranking.has_groups or not may_be_one or options.criterion != "agreement"):
        winner, row = contenders[0]
        confidence, supported = float(ranking.confidence[row]), ranking.supports(row)
        rows = choose_levels(figures, ranking.score, row, list(by_row)[::-1])
    else:
        winner, confidence = one_cluster_entry(pool), unlimited.no_groups
        supported, rows = not unlimited.has_groups, [each.row for each in contenders[:1]]
    is_imposed = options.fewest == options.most or not options.allows(unlimited.free_count)
    free_count = unlimited.free_count if is_imposed else None
    levels = [(by_row[row], float(ranking.confidence[row])) for row in rows]
    return Choice(winner, confidence, supported, ranking.has_groups, free_count, levels, table)
