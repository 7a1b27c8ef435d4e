"""Each point's nearest admissible point: read from its list where possible, else searched for."""

from gpucvi.backend.types import Array, Neighbors, Rule
from gpucvi.data.dataset import Dataset


def no_matches(data: Dataset, wanted: Array | None = None) -> Neighbors:
    """Return the state in which nothing is known; `wanted` masks the positions to be matched."""
    xp = data.xp
    costs = xp.zeros(data.n_rows) if wanted is None else xp.where(wanted, 0.0, xp.inf)
    return Neighbors(xp.full(data.n_rows, -1, xp.int32), costs)


def update_matches(
    data: Dataset,
    rule: Rule,
    lists: Neighbors,
    best: Neighbors,
    bounds: Array | None = None,
    enough: float | None = None,
) -> Neighbors:
    """Bring `best` up to date in place, and return it; the arguments are those of `lists.scan`.

    With `bounds`, only a point that holds its component's cheapest match is sure to get it. With
    `enough` too, a component is spared the search if it holds any match of at most that cost.
    """
    xp = data.xp
    queries = data.backend.lists.scan(lists, data.rows, rule, best, bounds)
    if enough is not None and rule.components is not None and len(queries):
        served = xp.zeros(data.n_rows, bool)
        served[rule.components[(best.positions >= 0) & (best.costs <= enough)]] = True
        queries = queries[~served[rule.components[queries]]]
    if len(queries):
        positions, costs = (part[0] for part in data.index.search(1, rule, queries, bounds))
        if bounds is not None and rule.components is not None:
            # Racing threads may leave a bound above one that a query was pruned with.
            components = rule.components[queries]
            data.backend.arrays.lower_at(bounds, components, costs)
            costs = xp.where(positions < 0, xp.nextafter(bounds[components], xp.inf), costs)
        best.positions[queries], best.costs[queries] = positions, costs
    return best
