"""The public signatures are pinned in public_api.txt. Run this file to write that file again.

A line that goes or changes needs its upgrade step in CHANGELOG.md.
"""

import dataclasses
import inspect

from helpers import ROOT

import streamml as sm

PINNED = ROOT / "tests" / "public_api.txt"
PROTOCOLS = {"__call__", "__contains__", "__iter__", "__len__"}


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def members(cls):
    """Yield what this package gives the class, and leave out what River or scikit-learn do."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("streamml")]
    for name in sorted({name for base in ours for name in vars(base)}):
        member = inspect.getattr_static(cls, name)
        if name.startswith("_") and name not in PROTOCOLS:
            continue
        if isinstance(member, property):
            yield name
        elif inspect.isfunction(member) and member.__module__.startswith("streamml"):
            yield name + signature(member)


def lines():
    for module in sm, sm.batch, sm.parallel, sm.plot:
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(thing) and issubclass(thing, Exception):
                yield f"{path}: {thing.__base__.__name__}"
            elif thing is sm.Learner:
                yield path
            elif dataclasses.is_dataclass(thing) and not hasattr(thing, "fit"):
                yield from (f"{path}.{field.name}" for field in dataclasses.fields(thing))
            else:
                yield path + signature(thing)
            if inspect.isclass(thing):
                yield from (f"{path}.{member}" for member in members(thing))


def test_the_public_signatures_are_the_pinned_ones():
    assert list(lines()) == PINNED.read_text().splitlines()


def test_the_package_shows_no_other_name():
    shown = {name for name, value in vars(sm).items() if not inspect.ismodule(value)}
    assert {name for name in shown if not name.startswith("_")} == set(sm.__all__)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text().splitlines()
    assert [name for name in sm.__all__ if f"::: streamml.{name}" not in reference] == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in lines()))
