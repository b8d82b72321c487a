"""Where the manual's pages lie, so that a message can name one that its reader can open."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def beside_the_package(name: str) -> Path:
    """A folder of the repository's root. The wheel carries it inside the package."""
    packed = _PACKAGE / name
    return packed if packed.is_dir() else _PACKAGE.parents[1] / name


def page(name: str, section: str = "") -> str:
    return f"{beside_the_package('docs') / name}.md" + f"#{section}" * bool(section)
