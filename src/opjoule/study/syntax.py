"""Hashing code by its syntax, so that comments, docstrings and layout do not count.

The unit is the file: a hash covers some files and, whole, every file that they import. An import by
name, through importlib, is not seen.
"""

import ast
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from opjoule.common.files import sha256_json
from opjoule.study.layout import PACKAGE

# By the name that is imported: the libraries whose version can change a result. The rest are
# left out, since teammates rarely have the same NumPy.
LIBRARIES = {
    "tensorflow": "tensorflow",
    "keras": "keras",
    "ai_edge_litert": "ai-edge-litert",
    "tflite_micro": "tflite-micro",
    "mlflow": "mlflow",
}


class Code(NamedTuple):
    files: list[Path]  # in the order that imports lead to them
    libraries: set[str]  # the other top-level modules that they import
    digest: str


def program_imports(start: str, within: str = "", stop_at: str = "") -> Code:
    """A module of opjoule, or a whole package, with what it imports. Paths are from the package.

    Imports are followed only to files `within` a folder, and never to the file `stop_at`.
    """
    path = PACKAGE / start
    return _follow(
        sorted(path.rglob("*.py")) if path.is_dir() else [path],
        [],
        lambda file: file.is_relative_to(PACKAGE / within) and file != PACKAGE / stop_at,
    )


def family_imports(file: Path, folders: Sequence[Path]) -> Code:
    """A family's file with its blocks and helpers, and the versions of libraries that it adds."""
    installed = [Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix, "lib")]
    editable = [  # as through PYTHONPATH or `pip install --editable`
        path
        for path in map(Path, filter(None, sys.path))
        if not (path.name.endswith("-packages") or any(map(path.is_relative_to, installed)))
    ]
    code = _follow([file], [*folders, *editable], lambda _: True)
    if added := code.libraries - {*sys.stdlib_module_names, *LIBRARIES, "numpy"}:
        names = sorted(name for module in added for name in _distributions().get(module, []))
        return code._replace(digest=sha256_json([code.digest, versions(names)]))
    return code


def versions(names: Iterable[str]) -> dict[str, str]:
    """Of those of these distributions that are installed."""
    return {name: found.version for name in names for found in _installed(name)}


@cache
def _installed(name: str) -> list[metadata.Distribution]:
    return list(metadata.distributions(name=name))[:1]


_distributions = cache(metadata.packages_distributions)


def _follow(start: list[Path], folders: Sequence[Path], enter: Callable[[Path], bool]) -> Code:
    files, libraries, digests = list(start), set(), []
    for file in files:  # which grows
        digest, imports = _read(file.read_bytes())
        digests.append(digest)
        for level, module in imports:
            found = _locate(file, level, module, folders)
            if found is None:
                libraries.add(module[0])
            files += [each for each in found or [] if each not in files and enter(each)]
    return Code(files, libraries, sha256_json(digests))


def _locate(
    importer: Path, level: int, module: Sequence[str], folders: Sequence[Path]
) -> list[Path] | None:
    """The files that run when `module` is imported, or None if it is a library."""
    if level:
        base = importer.parents[min(level, len(importer.parents)) - 1]
        return [*filter(Path.is_file, [base / "__init__.py"]), *_along(base, module)]
    if module[0] == "opjoule":
        return list(_along(PACKAGE, module[1:]))
    return next(filter(None, (list(_along(folder, module)) for folder in folders)), None)


def _along(folder: Path, module: Sequence[str]) -> Iterator[Path]:
    for name in module:
        if (file := folder / f"{name}.py").is_file():
            yield file
        if not (folder := folder / name).is_dir():
            return
        yield from filter(Path.is_file, [folder / "__init__.py"])


@cache
def _read(source: bytes) -> tuple[str, list[tuple[int, list[str]]]]:
    """A file's hash, and each import's leading dots and dotted name."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # whoever runs the file will name the fault
        return sha256_json(source.hex()), []
    return sha256_json(_outline(tree)), list(_imports(tree))


def _imports(node: ast.AST) -> Iterator[tuple[int, list[str]]]:
    if isinstance(node, ast.Import):
        yield from ((0, alias.name.split(".")) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        package = node.module.split(".") if node.module else []
        yield from ((node.level, [*package, alias.name]) for alias in node.names)
    elif not isinstance(node, ast.expr):  # which holds no import, and most of the nodes
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)


def _outline(node: Any) -> Any:
    """Unlike `ast.dump`, this leaves out empty fields, which each version of Python adds to."""
    if isinstance(node, list):
        return [_outline(each) for each in node if not _does_nothing(each)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, _outline(value)) for name, value in ast.iter_fields(node) if value)
        return [type(node).__name__, {name: own for name, own in fields if own}]
    return node


def _does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
