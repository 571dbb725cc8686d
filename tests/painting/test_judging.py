"""When a network may replace the starting model, with masks in place of models."""

from types import SimpleNamespace

import numpy as np
import pytest

from nestseg.inference.prediction import Prediction
from nestseg.labels import Segmentation
from nestseg.painting.judging import Judge

SPOTS = np.zeros((40, 60), np.uint8)
SPOTS[::4, ::4] = 1
KEPT = SPOTS * (np.arange(60) < 30)
FLOOD = np.uint8(np.broadcast_to(np.arange(60) < 30, SPOTS.shape))
SURE, LOST = 0.05, 0.3


def model_of(masks, doubt=0.0):
    """The picture a gets the first mask, and any other the last."""

    def predict(scan, settings, box=()):
        labels = masks[0 if scan.source.stem == "a" else -1]
        return Prediction(Segmentation(scan, settings.classes, (labels,)), doubt=doubt)

    return SimpleNamespace(predict=predict)


@pytest.mark.parametrize(
    ("deleted", "doubt", "masks", "takes_over"),
    [
        (SPOTS - KEPT, SURE, [KEPT], True),
        (SPOTS - KEPT, SURE, [KEPT, 0 * KEPT], False),
        (SPOTS - KEPT, SURE, [FLOOD], False),
        (SPOTS - KEPT, LOST, [FLOOD], True),
        (SPOTS - KEPT, LOST, [FLOOD | 1], False),
        (SPOTS, LOST, [0 * KEPT], False),
    ],
    ids=["as corrected", "ruins another", "adds to a sure mask", "adds to a lost one", "all", "nothing"],
)
def test_deletions_on_a_held_out_picture(project, deleted, doubt, masks, takes_over):
    project.paint("a", np.where(deleted, 0, 255))
    project.model.catch_up()
    judge = Judge(model_of([SPOTS], doubt), {"b": lambda: project.images.scan("b")})
    arguments = project.model.cases.parts, ["a"], project.folder.settings()
    assert judge.beats_start(model_of(masks), *arguments) == takes_over
