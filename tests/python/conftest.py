"""Small made-up data, under the manual's names, and tiny models in place of the hub's."""

import contextlib
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

import impel

ROOT = Path(__file__).resolve().parents[2]
TINY = {"layers": 1, "width": 32, "heads": 2, "vocabulary": 300, "dropout": 0, "lr": 0.01}


def pictures(count, seed, side=8):
    """Noise, with the top or the bottom half brighter."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    images = random.integers(0, 90, (count, side, side), dtype=np.uint8)
    images[labels == 0, : side // 2] += 150
    images[labels == 1, side // 2 :] += 150
    return images, labels


def write_png(path, image):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", image.shape[1], image.shape[0], 8, 0, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def write_pictures(folder):
    for part, count in ("train", 24), ("val", 8):
        for i, (image, label) in enumerate(zip(*pictures(count, count, 16), strict=True)):
            write_png(folder / "photos" / part / ("ants", "bees")[label] / f"{i}.png", image)
    for i, image in enumerate(pictures(6, 1, 16)[0]):
        write_png(folder / f"scans/images/{i}.png", image)
        write_png(folder / f"scans/masks/{i}.png", (image > 120).astype(np.uint8))
    for name in "shirt.png", "cat.jpg", "new-photos/a.png", "new-scans/a.png":
        write_png(folder / name, pictures(1, 2, 16)[0][0])

    x, y = pictures(80, 3)
    np.savez(folder / "mnist.npz", x_train=x[:60], y_train=y[:60], x_test=x[60:], y_test=y[60:])
    for name in "fashion", "digits":
        (folder / name).mkdir()
        shutil.copy(folder / "mnist.npz", folder / name)


def write_tables(folder):
    rooms, age = np.random.default_rng(4).uniform(1, 9, (2, 100))
    rows = "".join(f"{a:.2f},{b:.2f},{50 * a - b:.1f}\n" for a, b in zip(rooms, age, strict=True))
    for name in "houses", "sold", "new", "new-houses":
        (folder / f"{name}.csv").write_text("rooms,age,price\n" + rows)
    (folder / "housing.csv").write_text("rooms,age,median_house_value\n" + rows)
    np.save(folder / "table.npy", rooms)
    np.savez(folder / "weights.npz", rooms=rooms)


def write_texts(folder):
    reviews = (ROOT / "examples/tiny/train.tsv").read_text()
    (folder / "reviews.csv").write_text(reviews.replace("\t", ","))
    lines = [line.split("\t")[0] + "\n" for line in reviews.splitlines()[1:]]
    for name in "corpus.txt", "book.txt":
        (folder / name).write_text("".join(lines * 8))
    (folder / "multi30k").mkdir()
    (folder / "multi30k/train.en").write_text("".join(lines[:40]))
    (folder / "multi30k/train.de").write_text("".join(lines[:40]).upper())


def write_models():
    """A folder goes before a hub id of the same name."""
    shutil.copytree(ROOT / "tests/vision_models/golden/timm_basic", "timm/resnet18.a1_in1k")
    encoder, decoder = "distilbert/distilbert-base-uncased", "openai-community/gpt2"
    impel.train("bert-base", "reviews.csv", out=encoder, steps=120, quiet=True, **TINY)
    impel.train(
        "gpt-tiny",
        "corpus.txt",
        out=decoder,
        steps=30,
        max_length=512,
        batch_size=2,
        quiet=True,
        **TINY,
    )
    shutil.copytree(encoder, encoder + "-finetuned-sst-2-english")
    shutil.copytree(encoder, "models/bert")
    shutil.copytree(decoder, "HuggingFaceTB/SmolLM2-135M-Instruct")
    Path("HuggingFaceTB/SmolLM2-135M-Instruct/chat_template.jinja").write_text("<|im_start|>")
    impel.train("cnn", "fashion", out="runs/fashion", steps=30, quiet=True)
    impel.train("cnn", "photos", out="runs/photos", steps=30, quiet=True)


@pytest.fixture(scope="session")
def program():
    return Path(impel.__file__).with_name("bin") / "impel"


@pytest.fixture(scope="session")
def samples(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("samples")
    write_pictures(folder)
    write_tables(folder)
    write_texts(folder)
    with contextlib.chdir(folder):
        write_models()
        for name in "model.onnx", "resnet18.onnx":
            subprocess.run([program, "export", "runs/photos", "--to", name], check=True)
        np.savez("in.npz", input=np.zeros((1, 1, 16, 16), np.float32))
    return folder


@pytest.fixture(autouse=True)
def among_samples(samples, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
