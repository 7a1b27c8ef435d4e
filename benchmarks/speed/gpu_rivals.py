"""The work of the GPU cases in plain CuPy or PyTorch, as a careful user would write it.

Distances come from matrix products in the input's type, so these are not exact, and ours are.
"""

from benchmarks.speed.case import Side
from benchmarks.speed.rivals import ITERATIONS

_TILE_CELLS = 1 << 28


def _tiles(X, others=None):
    """Yield slices of rows, with their squared distances to all `others`. For either library."""
    others = X if others is None else others
    squares, step = (others * others).sum(1), max(_TILE_CELLS // len(others), 1)
    for start in range(0, len(X), step):
        rows = slice(start, start + step)
        tile = (-2 * X[rows]) @ others.T
        tile += squares
        tile += (X[rows] * X[rows]).sum(1)[:, None]
        yield rows, tile


def _centred(torch, d):
    X = torch.from_dlpack(d.X)
    return X - X.mean(0)


def _kd_tree(spatial, d):
    return spatial.KDTree(d.X).query(d.X, 13)[0][:, -1].mean()


def _neighbors(torch, d):
    last = [tile.topk(13, largest=False).values[:, -1] for _, tile in _tiles(_centred(torch, d))]
    return torch.cat(last).sqrt().mean().item()


def _spanning_tree(torch, d):
    """Borůvka's algorithm, with a pass over all pairs in each round."""
    X = _centred(torch, d)
    everyone = parts = torch.arange(len(X), device=X.device)
    length = 0.0
    while (parts != parts[0]).any():
        found = [
            tile.masked_fill_(parts[rows, None] == parts, torch.inf).min(1)
            for rows, tile in _tiles(X)
        ]
        costs, heads = (torch.cat(side) for side in zip(*found, strict=True))
        ranks = costs.argsort().argsort()
        least = torch.full_like(parts, len(X)).scatter_reduce(0, parts, ranks, "amin")
        tails = everyone[ranks == least[parts]]
        parents, own = everyone.clone(), parts[tails]
        parents[own] = parts[heads[tails]]
        joins = (parents[parents[own]] != own) | (parents[own] < own)
        parents[own[~joins]] = own[~joins]
        length += costs[tails[joins]].clamp(min=0).sqrt().sum().item()
        for _ in range(len(X).bit_length()):
            parents = parents[parents]
        parts = parents[parts]
    return length


def _lloyd(torch, d):
    X = _centred(torch, d)
    centres = X[: d.k].clone()
    for _ in range(ITERATIONS + 1):
        labels = torch.addmm((centres * centres).sum(1), X, centres.T, alpha=-2).argmin(1)
        sums = torch.zeros_like(centres).index_add_(0, labels, X)
        centres = sums / labels.bincount(minlength=d.k).clamp(min=1)[:, None]
    return labels


def _silhouette(cupy, d):
    X, y, total = d.X - d.X.mean(axis=0), d.y, 0.0
    belongs = (y[:, None] == cupy.arange(d.k)).astype(X.dtype)
    sizes = belongs.sum(axis=0)
    for rows, tile in _tiles(X):
        sums = cupy.sqrt(cupy.maximum(tile, 0, out=tile), out=tile) @ belongs
        own = (sums * belongs[rows]).sum(axis=1) / (sizes[y[rows]] - 1)
        other = cupy.where(belongs[rows] > 0, cupy.inf, sums / sizes).min(axis=1)
        total += float(((other - own) / cupy.maximum(own, other)).sum())
    return total / len(X)


def _calinski_harabasz(torch, d):
    X, y = torch.from_dlpack(d.X), torch.from_dlpack(d.y)
    sizes = y.bincount()[:, None]
    centres = X.new_zeros(d.k, X.shape[1]).index_add_(0, y, X) / sizes
    within = (X - centres[y]).square_().sum()
    between = (sizes * (centres - X.mean(0)) ** 2).sum()
    return (between / within).item() * (len(X) - d.k) / (d.k - 1)


def _adjusted_rand(torch, d):
    y, z = torch.from_dlpack(d.y), torch.from_dlpack(d.z)
    table = (y * d.k + z).bincount(minlength=d.k**2).reshape(d.k, d.k).cpu().numpy()
    both, first, second, every = (
        float((counts * (counts - 1) // 2).sum())
        for counts in (table, table.sum(0), table.sum(1), table.sum())
    )
    chance = first * second / every
    return (both - chance) / ((first + second) / 2 - chance)


def _coassociation(cupy, d):
    votes = [labels[:, None] == cupy.arange(int(labels.max()) + 1) for labels in d.members]
    votes = cupy.concatenate(votes, axis=1).astype(cupy.float32)
    shares = votes @ votes.T
    shares /= len(d.members)
    return shares[::500]


KD_TREE = Side("CuPy's KDTree", "cupyx.scipy.spatial", _kd_tree)
NEIGHBORS = Side("PyTorch", "torch", _neighbors)
SPANNING_TREE = Side("PyTorch", "torch", _spanning_tree)
LLOYD = Side("PyTorch", "torch", _lloyd)
SILHOUETTE = Side("CuPy", "cupy", _silhouette)
CALINSKI_HARABASZ = Side("PyTorch", "torch", _calinski_harabasz)
ARI = Side("PyTorch", "torch", _adjusted_rand)
COASSOCIATION = Side("CuPy", "cupy", _coassociation)
