"""Examples for a model that has no frozen bank: the user's own, or seeded ones."""

import math
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from opjoule.bench.faults import NotDeployed
from opjoule.bench.inputs import Array, convert_inputs
from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import Port

MAX_EXAMPLES = 120  # as many as a frozen bank holds
SEEDED_EXAMPLES = 16
MAX_BANK_BYTES = 256 * 2**20
MAX_NPZ_BYTES = 2**30  # unpacked; a .npy file is mapped, so it may be any size
_UNREADABLE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error)


def seeded_bank(ports: Sequence[Port], seed: int) -> list[Array]:
    random = np.random.default_rng(seed % 2**64)
    count = min(SEEDED_EXAMPLES, _examples_that_fit(ports))
    return [_seeded(port, (count, *port.shape), random) for port in ports]


def holds_indices(port: Port) -> bool:
    """Wide plain integers are mostly indices, lengths or shapes, so only 0 and 1 are seeded."""
    return port.dtype in ("int32", "uint32", "int64", "uint64") and not port.scale


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a .npz file by name, or the one array of a .npy file."""
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_NPZ_BYTES:
                raise OpjouleError(
                    f"{path} unpacks to more than 1 GiB. Only the first {MAX_EXAMPLES} examples "
                    "are used, so save just those."
                )
            return {name: np.asarray(array) for name, array in loaded.items()}
    except OSError as error:
        raise OpjouleError(f"{path} cannot be read: {error.strerror}.") from error
    except _UNREADABLE as error:
        raise OpjouleError(
            f"{path} is not a whole .npy or .npz file of plain arrays. Save the examples again "
            "with numpy.save or numpy.savez, as numbers and not as Python objects."
        ) from error


def fit_bank(arrays: Mapping[str, Array], ports: Sequence[Port]) -> list[Array]:
    """For each input, the user's first examples in its shape and type."""
    chosen = _assign(arrays, ports)
    banks = [_examples(array, port) for array, port in zip(chosen, ports, strict=True)]
    if len(counts := {len(bank) for bank in banks}) > 1:
        raise OpjouleError(f"the arrays hold {sorted(counts)} examples. Give each input as many")
    count = min(MAX_EXAMPLES, _examples_that_fit(ports))
    return [_typed(bank[:count], port) for bank, port in zip(banks, ports, strict=True)]


def _dtype(port: Port) -> np.dtype[np.generic]:
    try:
        dtype: np.dtype[np.generic] = np.dtype("S8" if port.dtype == "string" else port.dtype)
    except TypeError:
        detail = f"Its input {port.name!r} is {port.dtype}, which cannot be fed from Python"
        raise NotDeployed("input", detail) from None
    return dtype


def _examples_that_fit(ports: Sequence[Port]) -> int:
    example_bytes = sum(math.prod(port.shape) * _dtype(port).itemsize for port in ports)
    if example_bytes > MAX_BANK_BYTES:
        detail = f"One input takes {example_bytes / 2**20:,.0f} MiB, and the limit is 256 MiB"
        raise NotDeployed("input", detail)
    return MAX_BANK_BYTES // max(example_bytes, 1)


def _seeded(port: Port, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    dtype = _dtype(port)
    if dtype.kind in "fc":
        return random.standard_normal(shape, np.float32).astype(dtype, copy=False)
    if dtype.kind in "iu" and not holds_indices(port):
        limits = np.iinfo(port.dtype)
        signal: Array = random.integers(limits.min, limits.max, shape, port.dtype, endpoint=True)
        return signal
    return random.integers(0, 2, shape, np.uint8).astype(dtype)


def _assign(arrays: Mapping[str, Array], ports: Sequence[Port]) -> list[Array]:
    """By name; else in order, if saved without names; else by shape, if that leaves no doubt."""
    # The converter calls a signature's input `x` something like `serving_default_x:0`.
    short = [re.sub(r"^serving_default_|:\d+$", "", port.name) for port in ports]
    in_order = [f"arr_{index}" for index in range(len(ports))]
    for names in ([port.name for port in ports], short):
        if set(names) <= set(arrays):
            return [arrays[name] for name in names]
    if set(in_order) == set(arrays):
        return [arrays[name] for name in in_order]
    if len(arrays) == len(ports) == 1:
        return list(arrays.values())
    fitting = [[name for name, array in arrays.items() if _fits(array, port)] for port in ports]
    names = [candidates[0] for candidates in fitting if len(candidates) == 1]
    if len(set(names)) == len(ports):
        return [arrays[name] for name in names]
    needed = ", ".join(f"{name} {port.shape}" for name, port in zip(short, ports, strict=True))
    held = ", ".join(f"{name} {array.shape}" for name, array in arrays.items()) or "nothing"
    raise OpjouleError(f"it holds {held}. Save a .npz file with these names: {needed}")


def _fits(array: Array, port: Port) -> bool:
    """Axes of length 1, such as a batch or a single channel, may be there or not."""
    have, need = ([size for size in shape if size != 1] for shape in (array.shape, port.shape))
    return array.size > 0 and (have == need or (have[1:] == need and have[0] == len(array)))


def _examples(array: Array, port: Port) -> Array:
    if not _fits(array, port):
        wanted = ", ".join(map(str, ["N", *port.shape[port.shape[:1] == (1,) :]]))
        raise OpjouleError(
            f"its array has shape {array.shape}, and input {port.name!r} takes {port.shape}. "
            f"Save N examples in the shape ({wanted})"
        )
    return array.reshape(-1, *port.shape)


def _typed(bank: Array, port: Port) -> Array:
    """Floats are real values, quantised where need be. Other types are taken as they are."""
    dtype, source = _dtype(port), bank.dtype
    if dtype.kind == "S" and source.kind in "SU":
        return np.char.encode(bank) if source.kind == "U" else np.array(bank)
    if source.kind in "fc" and not np.isfinite(bank).all():
        raise OpjouleError("it holds NaN or infinite values. Remove those examples")
    if source.name == dtype.name:
        return np.array(bank, dtype, order="C")
    quantised = bool(port.scale) and dtype.kind in "iu"
    if source.kind == "f" and quantised:
        return convert_inputs(bank, dtype, port.scale, port.zero_point)
    if source.kind in "biuf" and not quantised and dtype.kind != "S":
        with np.errstate(invalid="ignore", over="ignore"):
            cast = np.array(bank, dtype, order="C")
        if np.isfinite(cast).all() if dtype.kind in "fc" else np.array_equal(cast, bank):
            return cast
    raise OpjouleError(
        f"its {source.name} values do not suit the {port.dtype} input {port.name!r}. Save them as "
        + (f"floats to have them quantised, or as {port.dtype}" if quantised else port.dtype)
    )
