"""Brings Python's values to the forms that the extension takes."""

import json
import os
from collections.abc import Iterable, Mapping, Set
from typing import Any

from impel._core import Error

# As for .npy files.
_NEAREST_TYPES = {"f8": "f4", "f16": "f4", "i2": "i4", "u2": "i4", "u4": "i8", "u8": "i8"}


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _plain(value: Any) -> Any:
    """NumPy's and PyTorch's values, as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def _word(name: str, value: object) -> str:
    value = _plain(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, int | float):
        return str(value)
    raise TypeError(
        f"{name} takes a number, a text, a path or a list of those, not {type(value).__name__}"
    )


def keywords(options: Mapping[str, object]) -> dict[str, list[str]]:
    """Each option's values as words. One that is None is left out."""
    given = {name: _plain(value) for name, value in options.items() if value is not None}
    return {
        name: [
            _word(name, each)
            for each in (value if isinstance(value, list | tuple | range) else [value])
        ]
        for name, value in given.items()
    }


def check_callback(name: str, function: object) -> None:
    if function is not None and not callable(function):
        raise TypeError(f"{name} must be a function")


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
    return numpy.require(plain, _NEAREST_TYPES.get(stored, stored), ["C", "A"])


def arrays(named: object) -> dict[str, object]:
    if not isinstance(named, Mapping):
        raise TypeError("give the arrays by name, in a dict")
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
    val = options.get("val")
    if isinstance(val, tuple) and len(val) == 2:
        given, options = {**given, "x_val": val[0], "y_val": val[1]}, {**options, "val": None}
    return arrays(given), keywords(options)


def inputs(given: Any) -> tuple[list[Any], object, str]:
    """What is to be predicted: paths or texts, or else an array, or else the text of a table."""
    if hasattr(given, "to_csv") and given.ndim == 2:  # A data frame.
        return [], None, given.to_csv(index=False)
    if is_path(given) or isinstance(given, Mapping):
        given = [given]
    holds_numbers = getattr(getattr(given, "dtype", None), "kind", "f") in "biuf"
    if holds_numbers and (hasattr(given, "__array__") or hasattr(given, "__dlpack__")):
        return [], array(given), ""
    if not isinstance(given, Iterable) or isinstance(given, bytes | Set):
        raise TypeError(
            f"cannot predict for {type(given).__name__}: give paths, texts, rows or an array"
        )
    items = list(given)
    if all(map(is_path, items)):
        return items, None, ""
    if all(isinstance(each, Mapping) for each in items):
        return (
            [],
            None,
            json.dumps(
                [{name: _cell(value) for name, value in row.items()} for row in items], default=str
            ),
        )
    try:
        return [], array(items), ""
    except TypeError:
        raise TypeError("a list must be all paths or texts, all rows, or all numbers") from None


def _cell(value: object) -> object:
    return None if value != value else _plain(value)  # NaN stands for a gap.


def prompt(given: str | Iterable[Mapping[str, str]]) -> str | list[tuple[str, str]]:
    if isinstance(given, str):
        return given
    messages = [
        (each.get("role"), each.get("content")) if isinstance(each, Mapping) else (None, None)
        for each in given
    ]
    pairs = [
        (role, text) for role, text in messages if isinstance(role, str) and isinstance(text, str)
    ]
    if len(pairs) < len(messages):
        raise TypeError(
            "a prompt is a text, or a list of messages with texts as 'role' and 'content'"
        )
    return pairs
