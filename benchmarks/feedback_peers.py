"""Classic online learners from pairs and triplets, on rows that were scaled beforehand.

Each takes rows, constraints and a step size, and returns the map to Euclidean space. A pair is
(first row, second row, 1 if similar), and a triplet is (anchor, positive, negative).
"""

import numba
import numpy as np

PROJECT_EVERY = 25  # rounds between two projections on the semidefinite cone


@numba.njit(cache=True)
def _root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0))).T)


@numba.njit(cache=True)
def pola(X, pairs, most):
    """Shalev-Shwartz, Singer and Ng 2004: passive-aggressive steps on a matrix and a threshold."""
    width = X.shape[1]
    matrix, threshold = np.eye(width), 1.5 * width
    for t, (i, j, similar) in enumerate(pairs):
        z, sign = X[i] - X[j], 2 * similar - 1
        loss = sign * (z @ matrix @ z - threshold) + 0.25 * width
        if loss > 0:
            step = min(loss / ((z @ z) ** 2 + 1), most / width)
            matrix -= sign * step * np.outer(z, z)
            threshold = max(threshold + sign * step * width, 1.0)
        if t % PROJECT_EVERY == 0:
            root = _root(matrix)
            matrix = root.T @ root
    return _root(matrix)


@numba.njit(cache=True)
def lego(X, pairs, eta):
    """Jain, Kulis, Dhillon and Grauman 2008, with the 5th and 95th percentiles for goals."""
    factor, lengths = np.eye(X.shape[1]), ((X[pairs[:, 0]] - X[pairs[:, 1]]) ** 2).sum(axis=1)
    near, far = np.percentile(lengths, 5), np.percentile(lengths, 95)
    eta /= np.median(lengths) ** 2
    for i, j, similar in pairs:
        image = factor @ (X[i] - X[j])
        distance, goal = image @ image, near if similar else far
        if distance > 1e-12 and (distance > goal) == (similar == 1):
            b = 1 - eta * goal * distance
            rho = 2 / (b + np.hypot(b, 2 * np.sqrt(eta) * distance))
            factor += np.outer((np.sqrt(rho) - 1) / distance * image, image @ factor)
    return factor


@numba.njit(cache=True)
def oasis(X, triplets, most):
    """Chechik, Sharma, Shalit and Bengio 2010, in its distance form, projected at the end."""
    width = X.shape[1]
    matrix = np.eye(width)
    for a, positive, negative in triplets:
        p, q = X[a] - X[positive], X[a] - X[negative]
        loss = 0.25 * width + p @ matrix @ p - q @ matrix @ q
        size = (p @ p) ** 2 + (q @ q) ** 2 - 2 * (p @ q) ** 2
        if loss > 0 and size > 1e-12:
            matrix += min(loss / size, most / width) * (np.outer(q, q) - np.outer(p, p))
    return _root(matrix)


def adapter(X, triplets, rate, sharpness=20.0, batch=16):
    """A linear map, trained by SGD on a logistic loss of cosines. Normalise its outputs."""
    weights = np.eye(X.shape[1])
    for start in range(0, len(triplets), batch):
        rows = X[triplets[start : start + batch].T]
        images = rows @ weights.T
        lengths = np.linalg.norm(images, axis=2, keepdims=True)
        a, p, n = units = images / lengths
        slopes = sharpness / (1 + np.exp(sharpness * (a * (p - n)).sum(axis=1, keepdims=True)))
        gradients = slopes * np.array([n - p, -a, a])
        gradients = (gradients - units * (gradients * units).sum(axis=2, keepdims=True)) / lengths
        weights -= rate * np.vstack(gradients).T @ np.vstack(rows)
    return weights
