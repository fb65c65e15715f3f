import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

_Keywords: TypeAlias = Mapping[str, Sequence[str]]
_Arrays: TypeAlias = Mapping[str, object]
_Path: TypeAlias = str | os.PathLike[str]

VERSION: str
KEYWORDS: dict[str, list[str]]

class Error(Exception): ...
class InternalError(Error): ...
class RunError(Error): ...
class Diverged(RunError): ...

def train(
    model: str,
    arrays: _Arrays,
    keywords: _Keywords,
    on_epoch: Callable[[dict[str, Any]], object] | None,
    quiet: bool,
) -> dict[str, Any]: ...
def evaluate(
    model: str, arrays: _Arrays, keywords: _Keywords, quiet: bool, /
) -> dict[str, Any]: ...
def plan(model: str, arrays: _Arrays, keywords: _Keywords, quiet: bool, /) -> dict[str, Any]: ...

class Model:
    def __init__(self, model: str, keywords: _Keywords, quiet: bool, /) -> None: ...
    def takes_text(self) -> bool: ...
    def predict(
        self,
        files: Sequence[_Path],
        texts: Sequence[str],
        array: object,
        table: str,
        out: _Path | None,
    ) -> list[dict[str, Any]]: ...
    def run(self, arrays: _Arrays, /) -> dict[str, Any]: ...
    def generate(
        self,
        prompts: Sequence[str | Sequence[tuple[str, str]]],
        keywords: _Keywords,
        on_text: Callable[[int, str], object] | None,
    ) -> list[dict[str, Any]]: ...
