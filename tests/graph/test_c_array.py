import numpy as np
import pytest

import opjoule
from opjoule.graph.file import ModelFile
from tests.graph.tiny import tiny_model


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    raw = tiny_model(tmp_path_factory.mktemp("c") / "m.tflite", width=4).read_bytes()
    return raw + bytes(-len(raw) % 8)


def listed(content, form="0x{:02x}", dtype="u1"):
    values = [form.format(value) for value in np.frombuffer(content, dtype).tolist()]
    return ",\n".join(", ".join(values[at : at + 12]) for at in range(0, len(values), 12))


def quoted(content, form):
    rows = (content[at : at + 16] for at in range(0, len(content), 16))
    return "\n".join('"' + "".join(map(form.format, row)) + '"' for row in rows)


def xxd(content, name="model_tflite"):
    array = f"unsigned char {name}[] = {{\n{listed(content)}\n}};\n"
    return f"{array}unsigned int {name}_len = {len(content)};\n"


FORMS = {
    "xxd": xxd,
    "xxd from standard input": listed,
    "upper case, suffixes and a last comma": lambda c: f"uint8_t m[]={{{listed(c, '0X{:X}U')},}};",
    "decimal, of a stated size": lambda c: f"const uint8_t m[{len(c)}] = {{{listed(c, '{}')}}};",
    "signed": lambda c: f"const signed char m[] = {{{listed(c, '{}', 'i1')}}};",
    "casts": lambda c: f"const char m[] = {{{listed(c, '(uint8_t)0x{:x}')}}};",
    "characters": lambda c: "char m[] = {" + ",".join(f"'\\x{each:x}'" for each in c) + "};",
    "words": lambda c: f"const uint32_t m[] = {{{listed(c, '0x{:08x}u', '<u4')}}};",
    "hexadecimal strings": lambda c: "const char m[] =\n" + quoted(c, "\\x{:02x}") + ";",
    "octal strings": lambda c: "const char* m =\n" + quoted(c, "\\{:o}") + ";",
    "std::array": lambda c: f"constexpr std::array<uint8_t, {len(c)}> m{{{{{listed(c)}}}}};",
    "a macro": lambda c: "#define MODEL {" + listed(c).replace("\n", "\\\n") + "}\n",
    "among other things": lambda c: (
        "/* Don't edit {1, 2}. © */\n#ifndef M_H\n#define M_H\n#include <stdint.h>\n"
        'namespace app {\nconst char* labels[] = {"yes // no", "}"};\nfloat mean[] = {0.5f, 09.};\n'
        f"/* {xxd(c[:-8], 'old')} */\n"
        "alignas(16) const uint8_t model[] __attribute__((aligned(16))) PROGMEM = {\n"
        + listed(c).replace("\n", " // 0x00, row 7\n")
        + "};\n}\n#endif\n"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_writing_the_array_gives_the_files_bytes(tmp_path, content, form):
    (path := tmp_path / "model.cc").write_text(FORMS[form](content))
    assert ModelFile.of(path).content() == content


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_header_from_windows_is_counted_under_its_own_name(tmp_path, content, encoding):
    (path := tmp_path / "MODEL.H").write_text(xxd(content), encoding, newline="\r\n")
    counts = opjoule.profile(path)
    assert (counts.file, counts.macs, counts.file_bytes) == (str(path), 11_552, len(content))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda c: "extern const unsigned char model[];\n", "file that defines it"),
        (lambda c: xxd(c, "a") + xxd(c + bytes(8), "b"), r"2 models \(a, b\)"),
        (lambda c: xxd(c)[:-200], "no closing brace"),
        (lambda c: xxd(c).replace("0x00, ", "", 40), "no array"),
        (lambda c: xxd(c).replace(f"= {len(c)};", f"= {len(c) + 12};"), "cut off"),
    ],
)
def test_a_source_without_one_whole_model_is_refused(tmp_path, content, source, cause):
    (path := tmp_path / "model.h").write_text(source(content))
    with pytest.raises(opjoule.OpjouleError, match=cause):
        opjoule.profile(path)
