"""Takes a .tflite file's bytes out of the C array that firmware keeps it in, as from `xxd -i`."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from opjoule.graph.model import GraphError

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")
MAX_SOURCE_BYTES = 2**27

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_CHARACTER = r"'(?:[^'\\\n]|\\.)++'"
_COMMENT = r"/\*.*?(?:\*/|\Z)|//[^\n]*"
_DIRECTIVE = r"#(?![ \t]*define)[^\n]*"  # a macro may hold the array
_NOT_CODE = re.compile(rf"({_STRING}|{_CHARACTER})|{_COMMENT}|{_DIRECTIVE}", re.DOTALL)
_LITERAL = re.compile(rf"{_CHARACTER}|-?\b(?:0[xX][0-9a-fA-F]+|0[bB][01]+|\d{{1,20}})")
_VALUES = re.compile(rf"\{{((?:{_CHARACTER}|[^{{}}';])*+)(\}}?)|=\s*((?:{_STRING}\s*)++)")
_NAME = re.compile(r"(\w+)\s*(?:\[[^\]]*\]|=\s*\{*\s*$|\{*\s*$)")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]+|[0-7]{1,3}|.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_DECLARATION_CHARACTERS = 300
_MARK = b"TFL3"


def array_content(path: Path) -> bytes:
    """The one array in the source that is a .tflite file."""
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise GraphError(
            f"is larger than the {MAX_SOURCE_BYTES:,} bytes that a C array's file may have. "
            "Give the .tflite file"
        )
    # C is ASCII, whose UTF-16 from PowerShell's `>` differs only by its zero bytes.
    text = path.read_bytes().replace(b"\0", b"").decode("ascii", "ignore")
    code = _NOT_CODE.sub(lambda match: match[1] or " ", re.sub(r"\\\r?\n", "", text))
    if not re.search("[{;]", code):  # what `xxd -i < model.tflite` writes, for an #include
        code = f"{{{code}}}"
    models = {content: name for name, content in _models(code)}
    if not models:
        raise GraphError(
            "holds no array that is a .tflite model. If it only declares one, name the .c or .cc "
            "file that defines it"
        )
    if len(models) > 1:
        names = ", ".join(models.values())
        raise GraphError(f"holds {len(models)} models ({names}). Give each a file of its own")
    ((content, name),) = models.items()
    stated = re.search(rf"\b{name}_(?:len|length|size)\s*=\s*(\d+)\b", code, re.IGNORECASE)
    if stated and int(stated[1]) > len(content):
        raise GraphError(f"is cut off: {name} has {len(content):,} of its {int(stated[1]):,} bytes")
    return content


def _models(code: str) -> Iterator[tuple[str, bytes]]:
    """The name and the bytes of each array that bears a .tflite file's mark."""
    for array in _VALUES.finditer(code):
        numbers, closed, strings = array.groups()
        content = _text_bytes(strings) if strings else _number_bytes(numbers)
        if content[4:8] == _MARK:
            before = code[max(array.start() - _DECLARATION_CHARACTERS, 0) : array.start()]
            named = _NAME.search(before.rpartition(";")[2])
            name = named[1] if named else "its array"
            if not (strings or closed):
                raise GraphError(f"is cut off: {name} has no closing brace")
            yield name, content


def _text_bytes(strings: str) -> bytes:
    return b"".join(map(_unquoted, re.findall(_STRING, strings)))


def _unquoted(literal: str) -> bytes:
    """Of a string or a character."""
    parts = _ESCAPE.split(literal[1:-1])
    parts[1::2] = map(_escaped, parts[1::2])
    return "".join(parts).encode("latin-1")


def _escaped(escape: str) -> str:
    if escape[0] in "01234567":
        return chr(int(escape, 8) % 256)
    return chr(int(escape[1:], 16) % 256) if escape[1:] else _CONTROLS.get(escape, escape)


def _number_bytes(numbers: str) -> bytes:
    """Of bytes, or of little-endian words if the mark is found in those. Otherwise empty."""
    start = [_number(found[0]) for found in islice(_LITERAL.finditer(numbers), 8)]
    for width in (1, 2, 4, 8):
        if _packed(start, width)[4:8] == _MARK:
            return _packed(list(map(_number, _LITERAL.findall(numbers))), width)
    return b""


def _packed(values: list[int], width: int) -> bytes:
    return b"".join([(value % 256**width).to_bytes(width, "little") for value in values])


def _number(literal: str) -> int:
    if literal[0] == "'":
        return _unquoted(literal)[0]
    if not literal.lstrip("-").isdigit():
        return int(literal, 0)
    return int(literal, 8 if re.fullmatch("-?0[0-7]+", literal) else 10)
