"""The models that are checked. A new one adds a row here, and its twin in workloads.py."""

from dataclasses import dataclass
from pathlib import Path

BUNDLE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Model:
    name: str
    least_speedup: float  # Over PyTorch's best mode.
    data: str = ""  # What scripts/gpu-bundle calls its folder.
    epochs: int = 0  # Of the short training run.
    sizes: tuple[object, ...] = ()  # Flags for a large card, the batch size first.

    def data_folder(self, tiny: bool) -> Path:
        return BUNDLE / "data" / (f"{self.data}-tiny" if tiny else self.data)


MODELS = [
    Model("mlp", 1.5, "fashion-mnist", epochs=3),
    Model("cnn", 1.5, "fashion-mnist", epochs=3),
]

# These are only timed, on random data.
LARGE_MODELS = [
    Model("resnet50", 1.1, sizes=("--batch-size", 256)),
    Model("unet", 1.1, sizes=("--batch-size", 32, "--image-size", 256)),
    Model("bert-large", 1.1, sizes=("--batch-size", 128)),
    Model("gpt2", 1.1, sizes=("--batch-size", 32, "--seq-len", 1024)),
]

PRECISIONS = ["fp32", "tf32", "bf16", "fp16"]
