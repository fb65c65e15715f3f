"""The keywords of each function.

Each is a flag of the command line, so `batch_size` is --batch-size, and `impel COMMAND --help` says
what it means.
"""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Path: TypeAlias = str | os.PathLike[str]
Columns: TypeAlias = str | int | Sequence[str | int]
Names: TypeAlias = str | Sequence[str]
Numbers: TypeAlias = float | Sequence[float]
Optimizer: TypeAlias = Literal["adamw", "sgd", "lamb", "lars"]


class _Execution(TypedDict, total=False):
    device: str
    precision: Literal["auto", "fp32", "tf32", "bf16", "fp16"]
    threads: int
    deterministic: bool


class _Reading(_Execution, total=False):
    batch_size: int
    image_size: int
    text: Columns
    prefix: str
    max_length: int


class _Targets(TypedDict, total=False):
    target: Columns
    task: str


class _Preparing(_Reading, total=False):
    labels: Sequence[str] | Path
    tokenizer: Path
    mean: Numbers
    std: Numbers
    resize: int


class _Training(_Targets, total=False):
    val: "Path | tuple[ArrayLike, ArrayLike]"
    epochs: int
    steps: int
    micro_batch_size: int
    memory: int | str
    optimizer: Optimizer
    lora: int
    freeze: bool


class TrainOptions(_Preparing, _Training, total=False):
    out: Path
    resume: bool
    overwrite: bool
    checkpoint_every: int
    no_report: bool
    monitor: str
    patience: int
    keep: Literal["best", "last"]
    classes: int
    class_weights: Iterable[float] | Literal["balanced"]
    channels: int
    augment: Names
    freeze_names: Names
    freeze_batch_norm: bool
    lr: float
    schedule: Literal["one-cycle", "cosine", "linear", "constant"]
    warmup: int
    weight_decay: float
    label_smoothing: float
    clip: float
    seed: int
    lora_alpha: float
    lora_dropout: float
    lora_targets: Names
    merge: bool
    preset: Literal["small", "base"]
    layers: int
    width: int
    heads: int
    inner: int
    dropout: float
    vocabulary: int


class EvaluateOptions(_Preparing, _Targets, total=False):
    beams: int


class _Loading(_Execution, total=False):
    quantize: Literal["bf16", "int8", "int4"]


class LoadOptions(_Preparing, _Loading, total=False):
    embed: bool
    threshold: float
    overlap: float


class GenerateOptions(TypedDict, total=False):
    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    seed: int
    repetition_penalty: float
    beams: int
    length_penalty: float
    ignore_generation_config: bool
    stop: Names
    stop_ids: Sequence[int]
    batch_size: int


class LoadAndGenerateOptions(_Loading, GenerateOptions, total=False):
    pass


class PlanOptions(_Reading, _Training, total=False):
    mode: Literal["train", "infer", "decode"]
    seq_len: int
    ranks: int
    gpus: int
    tensor_parallel: int
    shard: Literal["none", "optimizer", "gradients", "weights"]
    bf16_gradients: bool
    local_batch_norm: bool
    gpu: str
    catalogue: Path
    compare: bool
    by: Literal["time", "cost", "energy"]
    budget: float
    deadline: str
    kwh_price: float
    html: Path
