"""PyTorch's twins of Impel's built-in models."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

Batch = tuple[torch.Tensor, torch.Tensor]


def mlp() -> Any:
    stages = OrderedDict(
        flatten=nn.Flatten(),
        fc1=nn.Linear(784, 256),
        relu1=nn.ReLU(inplace=True),
        fc2=nn.Linear(256, 128),
        relu2=nn.ReLU(inplace=True),
        fc3=nn.Linear(128, 10),
    )
    return nn.Sequential(stages)


def cnn() -> Any:
    stages = OrderedDict(
        conv1=nn.Conv2d(1, 32, 3, padding=1),
        relu1=nn.ReLU(inplace=True),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(32, 64, 3, padding=1),
        relu2=nn.ReLU(inplace=True),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        fc1=nn.Linear(64 * 7 * 7, 128),
        relu3=nn.ReLU(inplace=True),
        fc2=nn.Linear(128, 10),
    )
    return nn.Sequential(stages)


def double_convolution(before: int, after: int) -> Any:
    stages = OrderedDict(
        conv1=nn.Conv2d(before, after, 3, padding=1, bias=False),
        bn1=nn.BatchNorm2d(after),
        relu1=nn.ReLU(inplace=True),
        conv2=nn.Conv2d(after, after, 3, padding=1, bias=False),
        bn2=nn.BatchNorm2d(after),
        relu2=nn.ReLU(inplace=True),
    )
    return nn.Sequential(stages)


class Unet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256]
        self.down = nn.ModuleList(map(double_convolution, [3, *widths], widths))
        self.bottom = double_convolution(256, 512)
        self.upsample = nn.ModuleList(nn.ConvTranspose2d(2 * each, each, 2, 2) for each in widths)
        self.up = nn.ModuleList(double_convolution(2 * each, each) for each in widths)
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for level in reversed(range(len(skips))):
            x = self.up[level](torch.cat([skips[level], self.upsample[level](x)], 1))
        return self.head(x)


# These libraries are imported only where they are needed, since they add to the peak memory.


def resnet50() -> Any:
    import torchvision

    return torchvision.models.resnet50()


def resnet_name(name: str) -> str:
    """From torchvision's name for a tensor to that of transformers, which Impel uses."""
    *path, layer, leaf = (
        name.replace("downsample.0", "conv0").replace("downsample.1", "bn0").split(".")
    )
    if layer == "fc":
        return f"classifier.1.{leaf}"
    kind = "convolution" if layer.startswith("conv") else "normalization"
    if not path:
        return f"resnet.embedder.embedder.{kind}.{leaf}"
    unit = "shortcut" if layer.endswith("0") else f"layer.{int(layer[-1]) - 1}"
    return f"resnet.encoder.stages.{int(path[0][-1]) - 1}.layers.{path[1]}.{unit}.{kind}.{leaf}"


def bert(layers: int, width: int) -> Any:
    import transformers

    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        attn_implementation="sdpa",
    )
    return transformers.BertForSequenceClassification(config)


def gpt2() -> Any:
    import transformers

    config = transformers.GPT2Config(
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
        use_cache=False,
        activation_function="gelu_pytorch_tanh",
        attn_implementation="sdpa",
    )
    return transformers.GPT2LMHeadModel(config)


@dataclass(frozen=True)
class Workload:
    build: Callable[[], Any]
    batch_size: int
    size: int  # The side of an image, or the tokens of a text.
    classes: int
    channels: int = 0  # Of an image.
    vocabulary: int = 0  # Of a text.
    labels_each_place: bool = False
    has_convolutions: bool = False
    is_small: bool = False
    impel_name: Callable[[str], str] = str  # Of a tensor.

    def random_batch(self) -> Batch:
        places = (self.batch_size, *[self.size] * (1 if self.vocabulary else 2))
        labels = torch.randint(self.classes, places if self.labels_each_place else places[:1])
        if self.vocabulary:
            return torch.randint(self.vocabulary, places), labels
        return torch.randn(self.batch_size, self.channels, *places[1:]), labels

    def loss(self, model: Any, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if self.vocabulary:
            return nn.functional.cross_entropy(
                model(inputs).logits.flatten(0, -2), labels.flatten()
            )
        return nn.functional.cross_entropy(model(inputs), labels)

    def optimizer(self, model: Any, fused: bool) -> Any:
        how = {"fused": fused, "foreach": not fused}
        if self.vocabulary:
            return torch.optim.AdamW(model.parameters(), lr=1e-4, **how)
        return torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, **how)


WORKLOADS = {
    "mlp": Workload(mlp, 64, 28, 10, channels=1, is_small=True),
    "cnn": Workload(cnn, 64, 28, 10, channels=1, has_convolutions=True, is_small=True),
    "resnet50": Workload(
        resnet50, 8, 224, 1000, channels=3, has_convolutions=True, impel_name=resnet_name
    ),
    "unet": Workload(Unet, 4, 128, 2, channels=3, labels_each_place=True, has_convolutions=True),
    "bert-base": Workload(partial(bert, 12, 768), 4, 128, 2, vocabulary=30522),
    "bert-large": Workload(partial(bert, 24, 1024), 4, 128, 2, vocabulary=30522),
    "gpt2": Workload(gpt2, 4, 128, 50257, vocabulary=50257, labels_each_place=True),
}
