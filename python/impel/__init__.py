"""Trains and runs neural networks.

Each function is a command of the `impel` program. Its keywords are that command's flags, and it
returns what the command prints with --json.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from impel import _core, _values
from impel._core import Diverged, Error, InternalError, RunError
from impel.options import (
    EvaluateOptions,
    GenerateOptions,
    LoadAndGenerateOptions,
    LoadOptions,
    Path,
    PlanOptions,
    TrainOptions,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

__all__ = [
    "Chat",
    "Data",
    "Diverged",
    "Error",
    "Inputs",
    "InternalError",
    "Model",
    "Result",
    "Row",
    "RunError",
    "evaluate",
    "generate",
    "load",
    "plan",
    "predict",
    "train",
]
__version__ = _core.VERSION

Result: TypeAlias = dict[str, Any]
Row: TypeAlias = Mapping[str, object]
Data: TypeAlias = "Path | tuple[ArrayLike, ArrayLike] | Mapping[str, ArrayLike]"
Inputs: TypeAlias = "Path | Iterable[Path] | Row | Iterable[Row] | ArrayLike"
Chat: TypeAlias = Sequence[Mapping[str, str]]


class Model:
    """A trained model in memory, from `load`. Threads that share one take turns."""

    def __init__(self, model: Path, *, quiet: bool = False, **options: Unpack[LoadOptions]) -> None:
        self._name = os.fspath(model)
        self._model = _core.Model(self._name, _values.keywords(options), quiet)

    def __repr__(self) -> str:
        return f"impel.Model({self._name!r})"

    def predict(self, inputs: Inputs, *, out: Path | None = None) -> list[Result]:
        """A result for each picture, sample, row or text.

        `inputs` is a file, a folder, a text or a row as a dict; a list of those; a data frame; or
        an array whose first axis counts the samples. To a model of text a `str` is always a text,
        so give its files as `pathlib.Path`. `out` is the CSV file for a table's rows, or the folder
        for masks and boxes.
        """
        items, array, table = _values.inputs(inputs)
        texts = [each for each in items if isinstance(each, str)]
        if not texts or not self._model.takes_text():
            return self._model.predict(items, [], array, table, out)
        if len(texts) < len(items):
            raise TypeError("give either texts or files, not both")
        if isinstance(inputs, str) and os.path.isfile(inputs):
            warnings.warn(f"{inputs!r} is taken as a text; for the file, give a Path", stacklevel=2)
        return self._model.predict([], texts, None, "", out)

    def run(self, inputs: "Mapping[str, ArrayLike]") -> "dict[str, NDArray[Any]]":
        """The outputs of an ONNX model, by name, with no preparing of its inputs."""
        return self._model.run(_values.arrays(inputs))

    def generate(
        self,
        prompt: str | Chat,
        *,
        on_text: Callable[[str], object] | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Result:
        """Continues a text, or answers a chat: a list of `{"role": ..., "content": ...}`.

        `on_text` is given each piece as it is written. Without a `seed`, each call samples anew.
        """
        _values.check_callback("on_text", on_text)
        stream = None if on_text is None else lambda _, text: on_text(text)
        return self._model.generate([_values.prompt(prompt)], _values.keywords(options), stream)[0]

    def generate_batch(
        self, prompts: Sequence[str | Chat], **options: Unpack[GenerateOptions]
    ) -> list[Result]:
        """As `generate`, for several at once, which is faster."""
        if isinstance(prompts, str):
            raise TypeError("generate_batch takes a list of prompts")
        requests = [_values.prompt(each) for each in prompts]
        return self._model.generate(requests, _values.keywords(options), None)


def load(model: Path, *, quiet: bool = False, **options: Unpack[LoadOptions]) -> Model:
    """Opens a run's folder, a hub id or an ONNX file, to be asked many times."""
    return Model(model, quiet=quiet, **options)


def train(
    model: Path,
    data: Data,
    *,
    on_epoch: Callable[[Result], object] | None = None,
    quiet: bool = False,
    **options: Unpack[TrainOptions],
) -> Result:
    """Trains or fine-tunes a model, and saves it in the folder `result["out"]`.

    `data` is a path, a pair `(x, y)`, or arrays named as in an .npz file, such as `x_train` and
    `y_val`. Ctrl-C, or an exception in `on_epoch`, saves the run and is then raised; `resume=True`
    goes on from there.
    """
    _values.check_callback("on_epoch", on_epoch)
    return _core.train(os.fspath(model), *_values.data(data, options), on_epoch, quiet)


def evaluate(
    model: Path, data: Data, *, quiet: bool = False, **options: Unpack[EvaluateOptions]
) -> Result:
    """The loss and the metrics of a trained model, on data as `train` takes it."""
    return _core.evaluate(os.fspath(model), *_values.data(data, options), quiet)


def predict(
    model: Path,
    inputs: Inputs,
    *,
    out: Path | None = None,
    quiet: bool = False,
    **options: Unpack[LoadOptions],
) -> list[Result]:
    """`load`, and then `Model.predict`."""
    return load(model, quiet=quiet, **options).predict(inputs, out=out)


def generate(
    model: Path,
    prompt: str | Chat,
    *,
    on_text: Callable[[str], object] | None = None,
    quiet: bool = False,
    **options: Unpack[LoadAndGenerateOptions],
) -> Result:
    """`load`, and then `Model.generate`."""
    rest: dict[str, Any] = dict(options)
    of_load = LoadAndGenerateOptions.__optional_keys__ - GenerateOptions.__optional_keys__
    loading = {name: rest.pop(name) for name in of_load if name in rest}
    return load(model, quiet=quiet, **loading).generate(prompt, on_text=on_text, **rest)


def plan(
    model: Path, data: "Data | None" = None, *, quiet: bool = False, **options: Unpack[PlanOptions]
) -> Result:
    """The time, memory, energy and cost of a job, here or on a `gpu` that need not be."""
    named, keywords = (
        _values.data(data, options) if data is not None else ({}, _values.keywords(options))
    )
    return _core.plan(os.fspath(model), named, keywords, quiet)
