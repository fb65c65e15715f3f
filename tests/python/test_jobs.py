"""Python must give what the command line gives."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, TINY, pictures

import impel
from impel import options

ENCODER = "distilbert/distilbert-base-uncased"
DECODER = "openai-community/gpt2"


@pytest.fixture
def command(program):
    def run(*words):
        lines = subprocess.check_output([program, *words, "--json"]).splitlines()
        return [json.loads(line) for line in lines]

    return run


def roughly(result):
    """A model that is kept packs its weights, which changes the order of its sums."""
    return {
        key: pytest.approx(value, rel=1e-5) if isinstance(value, float) else value
        for key, value in result.items()
    }


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


class Foreign:
    """An array of some other library, which only DLPack can read."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_the_annotations_name_every_keyword_and_no_other():
    for name, keywords in impel._core.KEYWORDS.items():
        typed = getattr(options, name.title() + "Options")
        assert set(typed.__annotations__) == set(keywords) - {"data"}, name


def test_the_module_is_the_command_too():
    assert (
        subprocess.check_output([sys.executable, "-m", "impel", "--version"], text=True)
        == f"impel {impel.__version__}\n"
    )


def test_arrays_train_as_their_file_does(command, capfd):
    want = command(
        "train", "mlp", "--data", "mnist.npz", "--steps", "9", "--lr", "0.01", "--out", "a"
    )[0]
    capfd.readouterr()
    epochs = []
    got = impel.train(
        "mlp",
        np.load("mnist.npz"),
        steps=9,
        lr=np.float64(0.01),
        out=Path("b"),
        on_epoch=epochs.append,
        quiet=True,
    )
    assert capfd.readouterr() == ("", "")
    assert weights("b") == weights("a")
    assert got.keys() == want.keys() and got["val"] == want["val"]
    assert [epoch["epoch"] for epoch in epochs] == list(range(1, 10))
    assert epochs[got["best_epoch"] - 1]["val"]["loss"] == got["val"]["loss"]
    assert impel.evaluate("b", "mnist.npz") == command("eval", "a", "--data", "mnist.npz")[0]

    impel.train(
        "mlp", "mnist.npz", steps=1, labels=["a, b", "--c"], overwrite=False, resume=None, out="c"
    )
    assert "epoch 1/1" in capfd.readouterr().err
    assert impel.evaluate("c", pictures(4, 0))["labels"] == ["a, b", "--c"]


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(np.float64),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.int16),
        lambda x: x.astype(np.uint16),
        lambda x: x.astype(np.uint32),
        lambda x: x.astype(np.uint64),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        Foreign,
        lambda x: Foreign(np.asfortranarray(x)),
        np.asfortranarray,
        np.ndarray.tolist,
    ],
)
def test_any_form_of_an_array_gives_the_same(form):
    x = np.random.default_rng(0).integers(0, 9, (40, 3)).astype(np.float32)
    y = x[:, 0] > 4
    for out, inputs in ("a", x), ("b", form(x)):
        impel.train("mlp", (inputs, y), steps=2, out=out, quiet=True, no_report=True)
    assert weights("a") == weights("b")
    model = impel.load("a")
    assert [each["score"] for each in model.predict(form(x))] == [
        each["score"] for each in model.predict(x)
    ]


def test_each_kind_of_model_predicts_as_the_command_does(command):
    impel.train("mlp", "houses.csv", target="price", steps=5, out="prices", quiet=True)
    for model, inputs in [
        ("runs/photos", ["cat.jpg", "photos/val"]),
        ("model.onnx", ["cat.jpg"]),
        ("prices", ["new.csv"]),
        (ENCODER, ["the plot is dull", "superb"]),
        (ENCODER, [Path("reviews.csv")]),
    ]:
        loaded = impel.load(model)
        want = command("predict", model, *inputs)
        for got in loaded.predict(inputs), loaded.predict(inputs):
            for each in got:
                if "label" in each:
                    assert each.pop("probabilities")[each["index"]] == each["score"]
            assert list(map(roughly, got)) == want
        assert loaded.predict([]) == []

    impel.predict("prices", "new.csv", out="priced.csv")
    assert Path("priced.csv").read_text().startswith("rooms,age,price,predicted_price")
    with pytest.warns(match="give a Path"):
        assert impel.predict(ENCODER, "reviews.csv")[0]["input"] == "reviews.csv"
    assert impel.predict(ENCODER, np.array(["a", "b"]), embed=True)[1]["embedding"].shape == (32,)


def test_rows_in_memory_are_read_as_a_file_is():
    class Frame:
        ndim = 2

        def to_csv(self, index):
            return Path("rows.csv").read_text()

    Path("rows.csv").write_text("age,rooms\n3,4.5\n,2\n")
    impel.train("mlp", "houses.csv", target="price", steps=5, out="prices", quiet=True)
    model = impel.load("prices")
    rows = [{"age": np.int64(3), "rooms": 4.5}, {"rooms": 2, "age": float("nan")}]
    want = [each["value"] for each in model.predict(Path().glob("rows.csv"))]
    for given in rows, Frame():
        assert [each["value"] for each in model.predict(given)] == want
    assert model.predict(rows[0])[0]["value"] == pytest.approx(want[0], rel=1e-5)


def test_validation_may_be_a_pair_and_options_may_be_arrays():
    run = impel.train(
        "mlp",
        pictures(20, 0),
        val=pictures(6, 1),
        steps=1,
        lr=np.array(0.01),
        class_weights=np.ones(2),
        quiet=True,
    )
    assert run["val"]["samples"] == 6


def test_an_overshoot_in_one_picture_leaves_the_others_alone():
    model = impel.load("timm/resnet18.a1_in1k")
    x = pictures(2, 0)[0] / 255
    want = model.predict(x)[0]["score"]
    x[1, 0, 0] = 1.01
    assert model.predict(x)[0]["score"] == want


def test_spans_slice_the_text():
    Path("a.conll").write_text("é O\nin O\nOslo B-LOC\n\nOslo B-LOC\né O\n\n" * 20)
    impel.train("bert-base", "a.conll", steps=60, out="tagger", quiet=True, **TINY)
    (span,) = impel.predict("tagger", "é in Oslo")[0]["spans"]
    assert "é in Oslo"[span["begin"] : span["end"]] == "Oslo"


def test_masks_are_written_where_each_call_says():
    impel.train("unet", "scans", steps=1, out="masker", quiet=True, no_report=True)
    model = impel.load("masker")
    from_file = model.predict("new-scans", out="a")[0]
    from_array = model.predict(pictures(1, 2, 16)[0], out="b")[0]
    assert Path(from_file["mask"]).read_bytes() == Path(from_array["mask"]).read_bytes()


def test_an_onnx_model_is_read_once_and_takes_pictures_and_floats_in_any_order(capfd):
    model = impel.load("resnet18.onnx")
    Path("resnet18.onnx").unlink()
    floats = np.load("in.npz")["input"]
    picture = model.predict("cat.jpg")[0]["score"]
    assert model.predict(floats)[0]["score"] == impel.predict("model.onnx", floats)[0]["score"]
    assert model.predict("cat.jpg")[0]["score"] == picture
    assert "as they are" in capfd.readouterr().err


def test_a_graph_runs_on_named_arrays(command):
    path = ROOT / "examples/tiny/points.onnx"
    name = command("inspect", path)[0]["inputs"][0].split(": ")[0]
    x = np.random.default_rng(0).normal(size=(1, 2)).astype(np.float32)
    np.savez("x.npz", **{name: x})
    command("run", path, "--inputs", "x.npz", "--outputs", "y.npz")
    got = impel.load(path).run({name: Foreign(x)})
    assert got.keys() == np.load("y.npz").keys()
    for key, want in np.load("y.npz").items():
        np.testing.assert_allclose(np.from_dlpack(got[key]), want, rtol=1e-6)
        assert got[key].flags.writeable


def test_text_is_written_as_the_command_writes_it(command):
    flags = "--max-tokens", "9", "--temperature", "0.9", "--seed", "5"
    want = command("generate", DECODER, "--prompt", "the plot", *flags)[0]
    pieces = []
    got = impel.generate(
        DECODER, "the plot", max_tokens=9, temperature=0.9, seed=5, on_text=pieces.append
    )
    assert got == {key: want[key] for key in ("text", "tokens", "stopped_by")}
    assert "".join(pieces) == got["text"] != ""

    chat = "HuggingFaceTB/SmolLM2-135M-Instruct"
    want = command(
        "generate", chat, "--chat", "--prompt", "hi", "--max-tokens", "5", "--quantize", "int8"
    )[0]
    model = impel.load(chat, quantize="int8")
    both = model.generate_batch([[{"role": "user", "content": "hi"}], "so"], max_tokens=5)
    assert both[0]["tokens"] == want["tokens"]
    assert both[1] == model.generate("so", max_tokens=5)
    assert both[1] == impel.generate(chat, "so", max_tokens=5, quantize="int8", device="cpu")
    with pytest.raises(impel.Error, match="nowhere"):
        impel.generate(chat, "so", device="nowhere")


def test_samples_differ_unless_there_is_a_seed():
    model = impel.load(DECODER)
    assert len({model.generate("so", max_tokens=20, temperature=5)["text"] for _ in range(5)}) > 1


def test_a_plan_is_the_commands(command):
    want = command("plan", "cnn", "--gpu", "t4", "--batch-size", "8", "--ranks", "2")[0]
    assert impel.plan("cnn", gpu="t4", batch_size=8, ranks=2) == want
    assert impel.plan("cnn", pictures(100, 0), gpu="t4", epochs=2, batch_size=10)["steps"] == 16


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda: impel.load("runs/fashon"), impel.Error, "runs/fashion"),
        (lambda: impel.load("cnn"), impel.Error, "no trained weights"),
        (lambda: impel.train("cnn", "fashion", epoch=1), TypeError, "'epoch'"),
        (lambda: impel.train("cnn", "fashion", epochs=1.5), impel.Error, "not a whole number"),
        (lambda: impel.train("cnn", "fashion", epochs=[1, 2]), impel.Error, "one value"),
        (lambda: impel.train("cnn", "fashion", resume="no"), impel.Error, "true or false"),
        (lambda: impel.train("cnn", np.zeros(3)), TypeError, "a pair"),
        (lambda: impel.train("cnn", "fashion", class_weights={0: 1, 1: 5}), TypeError, "not dict"),
        (lambda: impel.train("cnn", "fashion", labels={"a", "b"}), TypeError, "not set"),
        (lambda: impel.train("cnn", "fashion", on_epoch=3), TypeError, "must be a function"),
        (lambda: impel.predict(ENCODER, {"text": "dull"}), impel.Error, "not rows"),
        (lambda: impel.predict(ENCODER, ["a", None]), TypeError, "all paths or texts"),
        (lambda: impel.predict(ENCODER, b"a"), TypeError, "cannot predict for bytes"),
        (lambda: impel.load(DECODER, max_length=4), impel.Error, "none of the options"),
        (lambda: impel.load(ENCODER, quantize="int8"), impel.Error, "leave quantize out"),
        (lambda: impel.load("model.onnx").run(np.zeros(1)), TypeError, "by name"),
        (lambda: impel.train("cnn", None), TypeError, "a pair"),
        (lambda: impel.train("mlp", ([[1.0]], ["cat"])), TypeError, "must hold"),
        (
            lambda: impel.train("mlp", (np.zeros((5, 2)), np.zeros(4))),
            impel.Error,
            "holds 4 samples",
        ),
        (
            lambda: impel.train("mlp", (np.full((9, 2), np.nan), np.arange(9) % 2)),
            impel.Error,
            "'x', sample",
        ),
        (
            lambda: impel.train("mlp", (np.zeros((1, 2)), np.uint64([2**63]))),
            impel.Error,
            "too large",
        ),
        (
            lambda: impel.train("mlp", "fashion", optimizer="sgd", lr=1e12),
            impel.Diverged,
            "diverged",
        ),
        (lambda: impel.train("gpt-tiny", pictures(8, 0)), impel.Error, "not arrays"),
        (lambda: impel.predict("runs/photos", "absent.png"), impel.Error, "absent.png"),
        (lambda: impel.predict(ENCODER, np.zeros((1, 2))), impel.Error, "not arrays"),
        (lambda: impel.predict(ENCODER, ["a", Path("b")]), TypeError, "either texts or files"),
        (lambda: impel.predict(DECODER, "a"), impel.Error, "writes text"),
        (lambda: impel.generate(ENCODER, "a"), impel.Error, "does not write"),
        (lambda: impel.generate(DECODER, ["a", "b"]), TypeError, "a list of messages"),
    ],
)
def test_a_mistake_is_raised_with_its_cause(call, kind, cause):
    with pytest.raises(kind, match=cause):
        call()
