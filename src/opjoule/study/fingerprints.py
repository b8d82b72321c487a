"""Hashes that name finished work in .work/, so that a stage never picks up a stale result.

Code is hashed as its syntax tree, less docstrings. Starting from a piece of source, the hash
follows imports within opjoule, and takes from each module only the definitions that are named on
the way. So neither a comment nor a new function in models/blocks.py retrains anything.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file, sha256_json
from opjoule.study.layout import PACKAGE

TRAINING_CODE = "from opjoule.models.training import train"
CONVERSION_CODE = "import opjoule.study.export"
# The first only reads and writes files. What the second says of a task is in each key as a value.
NOT_FOLLOWED = ("opjoule.common", "opjoule.datasets.tasks")


def code_fingerprint(source: str, package: Path = PACKAGE) -> str:
    """Of `source`, the code of `package` that it can run, and the libraries' versions."""
    reached = reached_code(source, package)
    outlines = sorted(sha256_json(_outline(statements)) for statements in reached.values())
    return sha256_json([library_versions(), _outline(ast.parse(source)), outlines])


@cache
def library_versions() -> list[str]:
    try:
        return [version(name) for name in ("tensorflow", "keras", "ai-edge-litert")]
    except PackageNotFoundError as error:
        raise OpjouleError(
            f"{error}. Training needs the study's packages: run `make install`, or "
            '`pip install ".[study]"`.'
        ) from error


def reached_code(source: str, package: Path = PACKAGE) -> dict[str, list[ast.stmt]]:
    """By module: the definitions that `source` leads to, and the statements that define nothing."""
    reached: dict[str, dict[int, ast.stmt]] = defaultdict(dict)
    pending, seen = list(_imports(ast.parse(source))), set()
    while pending:
        module, name = wanted = pending.pop()
        if wanted in seen or module.startswith(NOT_FOLLOWED):
            continue
        seen.add(wanted)
        if name != "*" and _file(package, f"{module}.{name}"):
            pending.append((f"{module}.{name}", "*"))
        elif file := _file(package, module):
            for place, statement in enumerate(_statements(file.read_bytes(), file)):
                defined = _defined(statement)
                if place not in reached[module] and (name in ("*", defined) or not defined):
                    reached[module][place] = statement
                    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
                    pending += [*_imports(statement), *((module, each.id) for each in names)]
    return {module: [own[place] for place in sorted(own)] for module, own in reached.items()}


def _file(package: Path, module: str) -> Path | None:
    top, *parts = module.split(".")
    path = package.joinpath(*parts)
    files = (path / "__init__.py", path.with_suffix(".py")) if top == "opjoule" else ()
    return next((file for file in files if file.is_file()), None)


@cache
def _statements(content: bytes, file: Path) -> list[ast.stmt]:
    """Those that run, with an import of several names as one statement for each."""
    statements: list[ast.stmt] = []
    for node in ast.parse(content, file).body:
        match node:
            case ast.ImportFrom():
                statements += [ast.ImportFrom(node.module, [alias], 0) for alias in node.names]
            case ast.If(test=ast.Name("TYPE_CHECKING")) | ast.Expr(ast.Constant()):
                pass
            case _:
                statements.append(node)
    return statements


def _defined(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
        case ast.Import([alias]) | ast.ImportFrom(_, [alias]) if alias.name != "*":
            return alias.asname or alias.name.partition(".")[0]
    return None


def _imports(tree: ast.AST) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "*") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module or "", alias.name) for alias in node.names)


def _outline(node: Any) -> Any:
    """Unlike `ast.dump`, this leaves out empty fields, which each version of Python adds to."""
    match node:
        case ast.Constant(value):
            return repr(value)
        case ast.ImportFrom(module, names) if (module or "").startswith("opjoule"):
            return _outline(names)  # so that moving a module changes no key
        case ast.AST():
            fields = {name: _outline(value) for name, value in ast.iter_fields(node)}
            return [type(node).__name__, {name: own for name, own in fields.items() if own}]
        case list():
            return [_outline(each) for each in node if not _does_nothing(each)]
    return node


def _does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def split_files(splits: Path, *names: str) -> list[Path]:
    """All that `load_split` reads for the splits named."""
    if not (splits / "normalisation.json").is_file():
        raise OpjouleError(f"{splits} is not prepared. Run `dvc repro prepare` or `dvc pull`.")
    files = [path for name in names for path in sorted((splits / name).iterdir())]
    return [splits / "normalisation.json", *files]


def data_fingerprint(splits: Path, *names: str) -> str:
    return sha256_json([sha256_file(path) for path in split_files(splits, *names)])
