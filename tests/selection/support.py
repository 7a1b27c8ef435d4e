"""Data and a measure of agreement that the tests of select share."""

import numpy as np

import gpucvi

ari = gpucvi.adjusted_rand_score


def blobs(n=150, k=3, d=2, gap=12, seed=0):
    truth = np.arange(n) % k
    angles = 2 * np.pi * truth / k
    X = np.random.default_rng(seed).normal(size=(n, d))
    X[:, :2] += gap / (2 * np.sin(np.pi / k)) * np.c_[np.cos(angles), np.sin(angles)][:, :d]
    return X, truth
