"""What a user wrote and stored with the first release must go on working. Never change this test.

`python test_version_1.py` made the folder, with version 0.1.0.
"""

import shutil
from pathlib import Path

import pytest

import impel

STORED = Path(__file__).resolve().parents[1] / "compatibility/commands_1"


def train_reviews(folder, **more):
    sizes = {"layers": 1, "width": 8, "heads": 1, "inner": 8, "vocabulary": 280, "max_length": 32}
    return impel.train(
        "bert-base",
        folder / "reviews.csv",
        out=folder / "reviews",
        epochs=8,
        lr=0.02,
        batch_size=8,
        dropout=0,
        threads=1,
        quiet=True,
        **sizes,
        **more,
    )


def test_a_run_on_text_goes_on(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "stored")
    epochs = []
    run = train_reviews(folder, resume=True, on_epoch=epochs.append)
    assert [each["epoch"] for each in epochs] == [3, 4, 5, 6, 7, 8]
    assert run["status"] == "finished" and run["val"]["accuracy"] == 1
    assert impel.predict(run["out"], "the plot is superb")[0]["label"] == "good"


def test_a_model_of_a_table_predicts_what_it_did():
    results = impel.load(STORED / "prices").predict(STORED / "houses.csv")
    saved = [
        float(line.split(",")[-1]) for line in (STORED / "priced.csv").read_text().splitlines()[1:]
    ]
    assert [each["value"] for each in results] == pytest.approx(saved, rel=1e-4)


def make():
    def stop(epoch):
        if epoch["epoch"] == 2:
            raise InterruptedError

    STORED.mkdir()
    moods = {"dull": "bad", "awful": "bad", "superb": "good", "moving": "good"}
    rows = [
        f"{lead}the {part} is {word},{mood}\n"
        for word, mood in moods.items()
        for part in ("plot", "music", "cast", "end")
        for lead in ("", "so ", "and ", "but ")
    ]
    (STORED / "reviews.csv").write_text("text,label\n" + "".join(rows))
    with pytest.raises(InterruptedError):
        train_reviews(STORED, on_epoch=stop, no_report=True)

    cities = "Oslo", "Lima", "Rome"
    rows = [
        f"{i % 7 or ''},{cities[i % 3]},2020-{1 + i % 12:02}-05,{100 + i % 7 * 30.5 + i}\n"
        for i in range(40)
    ]
    (STORED / "houses.csv").write_text("rooms,city,sold,price\n" + "".join(rows))
    impel.train("mlp", STORED / "houses.csv", target="price", out=STORED / "prices", no_report=True)
    shutil.rmtree(STORED / "prices/resume")
    impel.predict(STORED / "prices", STORED / "houses.csv", out=STORED / "priced.csv")
    for events in STORED.glob("*/events.*"):
        events.unlink()


if __name__ == "__main__":
    make()
