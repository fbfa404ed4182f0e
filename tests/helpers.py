"""Streams and plain references that several test files use."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np

from streamml._base.component import Component
from streamml._memory.pending import Pending
from streamml._persistence.codec import encode

ROOT = Path(__file__).parent.parent


def dicts(X):
    return [{f"f{j}": value for j, value in enumerate(row)} for row in np.asarray(X).tolist()]


def stream(n=600, d=6, seed=0):
    """Rows in odd units, whose class (of four) depends on the first two features alone."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, d))
    return Z * 10.0 ** np.linspace(-2, 3, d), (2 * (Z[:, 0] > 0) + (Z[:, 1] > 0)).tolist()


def predictions(model, rows, targets):
    made = []
    for x, y in zip(rows, targets, strict=True):
        made.append(model.predict_one(x))
        model.learn_one(x, y)
    return made


def hits(model, rows, targets):
    pairs = zip(predictions(model, rows, targets), targets, strict=True)
    return np.array([made == target for made, target in pairs])


def trained(model, n=300, d=6):
    X, y = stream(n, d)
    model.learn_many(dicts(X), y)
    return model


def state_of(model, digests=True):
    """All that a model has learned, as it would save it, in a form that compares bit for bit.

    The rows that wait for their labels are left out, since each prediction adds to them.
    Without `digests`, so is the spelling in which each sample was given.
    """
    arrays = []
    saved = Component.saved

    def saved_fields(component):
        return saved(component) if digests else saved(component) | {"digests": None}

    with (
        mock.patch.object(Pending, "saved", lambda pending: {}),
        mock.patch.object(Component, "saved", saved_fields),
    ):
        return json.dumps(encode(model, arrays)), [array.tobytes() for array in arrays]


def logdet_divergence(A, B):
    ratio = np.linalg.solve(B, A)
    return np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(A)


def squared(Z, matrix):
    return np.einsum("...i,ij,...j->...", Z, matrix, Z)


def mahalanobis(rows, query, matrix):
    return np.sqrt(np.maximum(squared(np.asarray(rows) - query, matrix), 0))


def random_definite(rng, d):
    factor = rng.normal(size=(d, d))
    return factor.T @ factor / d + 0.2 * np.eye(d)


def run_python(*arguments, cwd=None, **environment):
    """Run Python in a new process, and return what it printed."""
    path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    variables = os.environ | {"PYTHONPATH": path} | environment
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=variables,
        cwd=cwd,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
