"""Lets a process give other values to the constants that the source marks as `Tuned`.

The modules are changed as they are imported, so kernels are compiled with the new values.
"""

import ast
import importlib.machinery
import importlib.util
from pathlib import Path

_PACKAGE = Path(importlib.util.find_spec("streamml").origin).parent


def _tuned(tree):
    """Return a module's assignments of tuned constants, by name."""
    annotated = (node for node in tree.body if isinstance(node, ast.AnnAssign))
    return {n.target.id: n for n in annotated if ast.unparse(n.annotation).startswith("Tuned[")}


DEFAULTS = {
    name: eval(ast.unparse(node.value))
    for file in sorted(_PACKAGE.rglob("*.py"))
    for name, node in _tuned(ast.parse(file.read_text("utf-8"))).items()
}


def install(changes):
    """Change some constants. Call it before streamml is imported."""
    values = {name: type(DEFAULTS[name])(value) for name, value in changes.items()}
    loader = importlib.machinery.SourceFileLoader
    unchanged = loader.get_code

    def get_code(self, module):
        if module.partition(".")[0] != "streamml":
            return unchanged(self, module)
        tree = ast.parse(self.get_source(module))
        for name, node in _tuned(tree).items():
            if name in values:
                node.value = ast.Constant(values[name])
        return compile(ast.fix_missing_locations(tree), self.path, "exec")

    loader.get_code = get_code
