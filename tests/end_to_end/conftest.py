import json

import pytest

TINY = ("width=8", "depth=1", "encoder=none", "batch=2")


@pytest.fixture
def train(cli, tmp_path):
    """Train a tiny network for two steps, into `tmp_path / "run"`."""

    def run(data, *options):
        settings = [part for setting in TINY for part in ("--set", setting)]
        return cli("train", data, "--out", tmp_path / "run", "--steps", 2, *settings, *options)

    return run


@pytest.fixture
def journey(cli, train, tmp_path):
    """Inspect and train on `data`, predict `inputs` into `tmp_path / "out"`, and score the masks."""

    def run(data, *inputs):
        run, out = tmp_path / "run", tmp_path / "out"
        outcomes = [
            cli("inspect", data, "--json"),
            train(data),
            cli("predict", run, *(inputs or [data / "images"]), "--out", out),
            cli("evaluate", out, data, "--json"),
        ]
        for outcome in outcomes:
            assert outcome.status == 0, outcome.err
        classes = json.loads(outcomes[0].out)["classes"]
        assert list(json.loads(outcomes[-1].out)["classes"]) == list(map(str, classes))
        return classes

    return run
