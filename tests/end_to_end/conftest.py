import json

import pytest

TINY = ("width=8", "depth=1", "encoder=none", "batch=2")


@pytest.fixture
def train(cli, tmp_path):
    """Train a tiny network for a few steps, into `tmp_path / "run"`."""

    def run(data, *options, steps=2):
        settings = [part for setting in TINY for part in ("--set", setting)]
        return cli("train", data, "--out", tmp_path / "run", "--steps", steps, *settings, *options)

    return run


@pytest.fixture
def journey(cli, train, tmp_path):
    """Inspect and train on `data`, predict `inputs` into `tmp_path / "out"`, and score the masks."""

    def run(data, *inputs, least_dice=0.6):
        run, out = tmp_path / "run", tmp_path / "out"
        outcomes = [
            cli("inspect", data, "--json"),
            train(data, "--set", "learning_rate=0.02", "--set", "warmup=5", steps=60),
            cli("predict", run, *(inputs or [data / "images"]), "--out", out),
            cli("evaluate", out, data, "--json"),
        ]
        for outcome in outcomes:
            assert outcome.status == 0, outcome.err
        classes = json.loads(outcomes[0].out)["classes"]
        assert list(json.loads(outcomes[-1].out)["classes"]) == list(map(str, classes))
        assert json.loads(outcomes[-1].out)["mean_dice"] > least_dice
        return classes

    return run
