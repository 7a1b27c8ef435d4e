"""Consensus by its literal definitions. Members are rows of floats: -1 is noise, NaN left out."""

import itertools

import numpy as np


def random_members(seed, n=90, m=7, noise=0.0, gaps=0.0, k=6):
    """Return blurred slicings of a line, in which a third of the rows repeat others."""
    random = np.random.default_rng(seed)
    x = random.random(n) + random.normal(0, 0.08, (m, n))
    members = np.floor(x.clip(0, 0.999) * random.integers(2, k + 1, (m, 1)))
    members[random.random((m, n)) < noise] = -1
    members[random.random((m, n)) < gaps] = np.nan
    members[:, random.choice(n, n // 3)] = members[:, random.choice(n, n // 3)]
    return members


def pair_counts(members):
    """Return how many members join, and how many hold, each two rows."""
    joined = sum((a[:, None] == a) & (a >= 0) for a in members)
    held = sum(~np.isnan(a[:, None] + a) for a in members)
    return joined, held


def clustered(members):
    return 2 * (members >= 0).sum(axis=0) > (~np.isnan(members)).sum(axis=0)


def clusters(members):
    """Return (member, rows) for each cluster, a member's by first row."""
    return [
        (number, set(np.flatnonzero(a == value)))
        for number, a in enumerate(members)
        for value in dict.fromkeys(a[a >= 0])
    ]


def held_rows(member):
    return set(np.flatnonzero(~np.isnan(member)))


def jaccard(members):
    found = clusters(members)
    overlaps = np.zeros((len(found), len(found)))
    for (i, (a, x)), (j, (b, y)) in itertools.permutations(enumerate(found), 2):
        both = held_rows(members[a]) & held_rows(members[b])
        overlaps[i, j] = len(x & y) / max(len((x | y) & both), 1)
    return overlaps


def refined(members, measure):
    """Return the refined matrix of rows against clusters, with NaN where a member has no say."""
    found, J = clusters(members), jaccard(members)
    sums = np.zeros_like(J)
    for x, y in itertools.permutations(range(len(J)), 2):
        if found[x][0] == found[y][0]:
            for z in np.flatnonzero((J[x] > 0) & (J[y] > 0)):
                least, volume = min(J[x, z], J[y, z]), J[z].sum()
                sums[x, y] += {"wct": least, "wtq": 1 / volume, "csm": least / volume}[measure]
    similar = 0.9 * sums / (sums.max() or 1) + np.eye(len(J))
    R = np.full((members.shape[1], len(J)), np.nan)
    for x, y in itertools.product(range(len(J)), repeat=2):
        if found[x][0] == found[y][0]:
            R[list(found[x][1]), y] = similar[x, y]
    return R


def sme(cluster, own, other):
    """Match a cluster of the member `own` with the member `other`, on the rows that both hold."""
    both = held_rows(own) & held_rows(other)
    cluster, parts = cluster & both, [rows & both for _, rows in clusters([other])]
    if not cluster:
        return 0
    spread = sum(len(cluster & part) ** 2 / (len(cluster) * len(part)) for part in parts if part)
    return max(len(cluster & part) for part in parts) / len(cluster) * spread


def dsme_counts(members, reference):
    """Return the weighted joined counts, and the held counts, of the diverse half."""
    means = [np.mean([sme(c, a, reference) for _, c in clusters([a])]) for a in members]
    kept = members[np.argsort(means, kind="stable")[: (len(members) + 1) // 2]]
    joined = np.zeros((members.shape[1],) * 2)
    for number, rows in clusters(kept):
        joined[np.ix_(list(rows), list(rows))] += np.mean(
            [sme(rows, kept[number], b) for b in kept]
        )
    return joined, pair_counts(kept)[1]


def check_linkage(joined, held, of_rows, tree):
    """Replay a tree over groups: each merge must be a most similar pair, as ties allow several."""
    parts = np.eye(of_rows.max() + 1)[of_rows]
    joined, held = parts.T @ joined @ parts, parts.T @ held @ parts
    names = np.arange(len(joined))
    assert len(tree.pairs) == len(names) - 1
    for pair, similarity in zip(*tree, strict=True):
        a, b = names[pair]
        shares = joined / np.maximum(held, 1)
        np.fill_diagonal(shares, -1)
        np.testing.assert_allclose([shares[a, b], shares.max()], similarity, rtol=1e-13)
        for sums in joined, held:
            sums[a] += sums[b]
            sums[:, a] += sums[:, b]
            sums[b] = sums[:, b] = 0
        names[names == b] = a
