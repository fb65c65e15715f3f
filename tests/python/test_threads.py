"""The GIL, Ctrl-C, and exceptions in callbacks."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import pictures

import impel

DECODER = "openai-community/gpt2"


def test_another_thread_runs_during_training_and_its_ctrl_c_saves_the_run():
    # The thread can see the checkpoint, and so end the run, only if training lets go of the GIL.
    def interrupt():
        while not Path("run/model.safetensors").exists():
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        impel.train("mlp", "fashion", epochs=10**6, out="run", quiet=True)
    assert impel.evaluate("run", "fashion")["samples"] == 20


@pytest.mark.parametrize(
    "job", [impel.evaluate, lambda model, data, **more: impel.predict(model, data[0], **more)]
)
def test_a_signal_ends_scoring_and_predicting(job):
    x, y = pictures(200_000, 0)
    x = x.astype(np.float32)
    impel.train("cnn", (x[:20], y[:20]), steps=1, out="run", quiet=True)
    x[-1] = np.nan  # So a job that gets to the end raises another error.
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as raised:
        job("run", (x, y), batch_size=1)
    assert raised.value.__context__ is None


def test_a_run_that_a_callback_ends_resumes_to_the_same_bits():
    def stop(epoch):
        if epoch["epoch"] == 2:
            raise LookupError("enough")

    settings = {"epochs": 5, "batch_size": 16, "quiet": True, "resume": True}
    impel.train("mlp", "fashion", out="whole", **settings)
    with pytest.raises(LookupError, match="enough\nThe run is saved in broken"):
        impel.train("mlp", "fashion", out="broken", on_epoch=stop, **settings)
    epochs = []
    impel.train("mlp", "fashion", out="broken", on_epoch=epochs.append, **settings)
    assert [each["epoch"] for each in epochs] == [3, 4, 5]
    assert (
        Path("broken/model.safetensors").read_bytes()
        == Path("whole/model.safetensors").read_bytes()
    )


def test_a_model_outlives_what_its_callbacks_do():
    model = impel.load(DECODER)
    want = model.generate("the", max_tokens=6)
    with pytest.raises(ZeroDivisionError):
        model.generate("the", on_text=lambda _: 1 / 0)
    with pytest.raises(impel.Error, match="own callback"):
        model.generate("the", on_text=model.generate)
    assert model.generate("the", max_tokens=6) == want


def test_threads_may_share_a_model():
    model = impel.load("runs/fashion")
    x = pictures(32, 5)[0]

    def score(i):
        return model.predict(x[i : i + 1])[0]["score"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score, range(32))) == list(map(score, range(32)))


@pytest.mark.parametrize(
    "on_epoch",
    [
        "begun.set()",
        "begun.set() or threading.Event().wait()",
        "begun.set() or sum(1 for _ in range(10**12))",
    ],
)
def test_python_exits_cleanly_while_a_daemon_thread_trains(on_epoch):
    script = f"""
import threading, impel
begun = threading.Event()
settings = dict(epochs=10**6, out="run", quiet=True, on_epoch=lambda _: {on_epoch})
threading.Thread(target=impel.train, args=("mlp", "fashion"), kwargs=settings, daemon=True).start()
begun.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def first_score(seed):
    return impel.predict("runs/fashion", pictures(64, seed)[0], threads=2)[0]["score"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_of_fork_has_threads_of_its_own():
    want = first_score(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(first_score, [1]).get(timeout=120) == want
