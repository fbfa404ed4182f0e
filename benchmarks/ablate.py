"""What it costs to change tuned constants, beside what another seed changes.

A change is `NAME`, which halves that constant, or `NAME=VALUE`, or several joined by commas. Each
row of the table is a difference from the defaults. suites.py says what the figures are.
"""

import functools
import multiprocessing
import warnings

import datasets
import harness
import suites
import tunable


def parsed(change):
    parts = (part.partition("=") for part in change.split(",") if part)
    return {name: float(value) if value else tunable.DEFAULTS[name] / 2 for name, _, value in parts}


def measure(options, task):
    """Run the suites, in a process of their own, since constants are read on import too."""
    warnings.simplefilter("ignore")
    tunable.install(parsed(task[0]))
    import streamml as sm

    rank = int(options.rank) if options.rank.isdigit() else options.rank or None
    make = functools.partial(getattr(sm, options.learner), seed=task[1], rank=rank)
    found = (getattr(suites, name)(options.data, make, sm) for name in options.suites)
    return {name: figure for figures in found for name, figure in figures.items()}


def read_ahead(options):
    """Read the data once, for all the processes."""
    for name in suites.NUMERIC if "feedback" in options.suites else ():
        suites.taught_halves(options.data, name, 0), suites.taught_halves(options.data, name, 1)
    for name in suites.STREAMS if {"classes", "hardship"} & set(options.suites) else ():
        datasets.raw(options.data, f"streams/{name}")
    if "classes" in options.suites:
        suites.group(options.data, "tables")


if __name__ == "__main__":
    defaults = {"suites": ["classes"], "changes": [""], "learner": "OnlineITML", "rank": ""}
    options = harness.arguments(__doc__, data=True, seeds=2, jobs=2, **defaults)
    tasks = [("", seed) for seed in range(options.seeds)] + [(c, 0) for c in options.changes if c]
    read_ahead(options)
    with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
        base, *others = pool.map(functools.partial(measure, options), tasks, chunksize=1)
    rows = [
        [change or f"seed {seed}", *(f"{found[name] - base[name]:+.2f}" for name in base)]
        for (change, seed), found in zip(tasks[1:], others, strict=True)
    ]
    harness.table(["Change", *base], [["none", *map(float, base.values())], *rows], digits=2)
