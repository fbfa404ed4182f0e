"""Print a digest of all that each pinned model answers along a stream.

A change that should alter no result prints the same lines before and after, on one machine.
"""

import hashlib

import pinned_models as pinned

ROWS = 2600  # past the window's second growth, and the settling of the scales


def trace(name):
    model, digest = pinned.taught(name, 1), hashlib.sha256()
    for i in range(1, 1 if name in pinned.SOLVERS else ROWS):
        if hasattr(model, "predict_one"):
            digest.update(repr(model.predict_one(pinned.row(i))).encode())
        pinned.step(name, model, i)
        if i % 37 == 0:
            digest.update(repr(pinned.answers(model, name, i + 2)).encode())
    digest.update(repr(pinned.answers(model, name)).encode())
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    for name in pinned.MODELS | pinned.MODELS_SINCE_2 | pinned.WRAPPED | pinned.SOLVERS:
        print(name, trace(name), flush=True)
