"""Brings Python's values to the forms that the extension takes."""

import os
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from impel._core import Error


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def are_paths(values: Any) -> bool:
    """Whether it is a list of paths or of texts, rather than an array."""
    # A data frame would give the names of its columns.
    is_flat = isinstance(values, Sized) and getattr(values, "ndim", 1) == 1
    return is_flat and all(map(is_path, values))


def _word(value: Any) -> str:
    if hasattr(value, "item"):  # One of NumPy's scalars.
        value = value.item()
    if isinstance(value, bool):
        return "true" if value else "false"
    return os.fspath(value) if is_path(value) else str(value)


def keywords(options: Mapping[str, object]) -> dict[str, list[str]]:
    """Each option's values as words. One that is None is left out."""
    return {
        name: [_word(each) for each in value]
        if isinstance(value, Iterable) and not is_path(value)
        else [_word(value)]
        for name, value in options.items()
        if value is not None
    }


# As for .npy files.
_NEAREST_TYPES = {"f8": "f4", "f16": "f4", "i2": "i4", "u2": "i4", "u4": "i8", "u8": "i8"}


def array(value: Any) -> object:
    """What the extension can share, copied only if it has to be."""
    import numpy  # Here, since it takes longer to load than the `impel` command does to answer.

    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, numpy.ndarray)
    plain = numpy.from_dlpack(value) if is_foreign else numpy.asarray(value)
    if plain.dtype.kind not in "biuf":
        raise TypeError(f"an array must hold booleans, integers or floats, not {plain.dtype}")
    stored = plain.dtype.str[1:]
    if stored == "u8" and plain.max(initial=0) >= 2**63:
        raise Error(f"an array holds {plain.max()}, which is too large for i64")
    return numpy.require(plain, _NEAREST_TYPES.get(stored, stored), "CA")


def arrays(named: Mapping[str, object]) -> dict[str, object]:
    return {name: array(value) for name, value in named.items()}


def data(
    given: object, options: Mapping[str, object]
) -> tuple[dict[str, object], dict[str, list[str]]]:
    """The named arrays and the keywords of a job on `given`."""
    if is_path(given):
        return {}, keywords({**options, "data": given})
    if isinstance(given, tuple) and len(given) == 2:
        given = {"x": given[0], "y": given[1]}
    if not isinstance(given, Mapping) or not given:
        raise TypeError("the data must be a path, a pair of inputs and targets, or arrays by name")
    return arrays(given), keywords(options)


def prompt(given: str | Iterable[Mapping[str, str]]) -> str | list[tuple[str, str]]:
    if isinstance(given, str):
        return given
    messages = list(given)
    if not all(
        isinstance(each, Mapping) and {"role", "content"} <= each.keys() for each in messages
    ):
        raise TypeError("a prompt is a text, or a list of messages with a 'role' and a 'content'")
    return [(each["role"], each["content"]) for each in messages]
