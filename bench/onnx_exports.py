"""Makes the ONNX files that are raced, each for a batch of one."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torchvision.models as tv
import transformers as hf
from huggingface_hub import hf_hub_download
from onnxruntime import quantization

RESNET = "microsoft/resnet-50"
IMAGE = (1, 3, 224, 224)


def export(model: Any, inputs: dict[str, torch.Tensor], file: Path) -> None:
    torch.onnx.export(
        model.eval(), tuple(inputs.values()), file, input_names=list(inputs), dynamo=False
    )


def pretrained_classifier(name: str, file: Path) -> None:
    model = hf.AutoModelForImageClassification.from_pretrained(name)
    export(model, {"input": torch.randn(IMAGE)}, file)


def random_classifier(build: Callable[[], Any], file: Path) -> None:
    model = build()
    # Without statistics of their own, its activations would fade to nothing.
    torch.optim.swa_utils.update_bn([torch.randn(4, *IMAGE[1:])], model)
    export(model, {"input": torch.randn(IMAGE)}, file)


def bert(file: Path) -> None:
    model = hf.BertForSequenceClassification.from_pretrained("google-bert/bert-base-uncased")
    ones = torch.ones(1, 128, dtype=torch.int64)
    mask = (torch.arange(128) < 100).long()[None]
    export(model, {"input_ids": ones, "attention_mask": mask}, file)


def quantize(source: Path, samples: Iterable[torch.Tensor], file: Path) -> None:
    """In the form that ONNX Runtime advises for x86: unsigned activations and signed weights."""
    feeds = ({"input": sample.numpy()} for sample in samples)
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            file,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def quantized_resnet(file: Path) -> None:
    quantize(made(file.with_name("resnet50.onnx")), torch.randn(4, *IMAGE), file)


def downloaded(model: str, file: Path) -> None:
    shutil.copyfile(hf_hub_download(model, "onnx/model.onnx"), file)


MAKERS: dict[str, Callable[[Path], None]] = {
    "resnet50": partial(pretrained_classifier, RESNET),
    "resnet50-int8": quantized_resnet,
    "bert-base": bert,
    "mobilenet-v2": partial(random_classifier, tv.mobilenet_v2),
    "vit-base": partial(pretrained_classifier, "google/vit-base-patch16-224"),
    "efficientnet-b0": partial(random_classifier, tv.efficientnet_b0),
    "convnext-tiny": partial(random_classifier, tv.convnext_tiny),
    "regnet-y-800mf": partial(random_classifier, tv.regnet_y_800mf),
    "googlenet": partial(
        random_classifier, partial(tv.googlenet, aux_logits=False, init_weights=False)
    ),
    "densenet121": partial(random_classifier, tv.densenet121),
    "minilm": partial(downloaded, "Xenova/all-MiniLM-L6-v2"),
}


def made(file: Path) -> Path:
    """Makes the model that `file` is named after, unless it is there."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        MAKERS[file.stem](file.with_suffix(".part"))
        file.with_suffix(".part").rename(file)
    return file
