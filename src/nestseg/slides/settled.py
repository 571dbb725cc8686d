"""A predictor that searches for its scale, with one search and one brightness for all of a large image.

A doubtful object comes and goes with the least change to the network's input. So the image is cut into fixed
tiles, and each pixel is taken from just one: a block of whole tiles gets the logits that the image gets.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nestseg.inference.prediction import finish_prediction
from nestseg.inference.predictor import Predictor
from nestseg.inference.scale import at_found_scale, needs_wider_view, with_wider_view
from nestseg.inference.sliding_window import logit_planes
from nestseg.labels.numbering import sizes_of, usual_size
from nestseg.model.preprocessing import working_image
from nestseg.model.resampling import resize_plane
from nestseg.scans import Scan
from nestseg.scans.slide import within
from nestseg.slides.blocks import Layout

STRIDE, MARGIN = 960, 24
"""Of tiles, in the network's pixels. The first is a multiple of every network's stride."""


def tiles_at(*factors: float) -> Layout:
    """For an image that is enlarged by these factors on its way to the network."""
    return Layout([int(STRIDE / by) for by in factors], [max(int(MARGIN / by), 2) for by in factors])


@dataclass(frozen=True, kw_only=True)
class SettledPredictor(Predictor):
    sample: Scan
    """Tiles are normalised as this is, unless they are said to be part of another scan."""
    typical: np.ndarray | None = None
    """A working image that stands for the whole, which is never made."""
    adds_wider_view: bool = False
    usual_size: float = 0.0
    """Of an object, in the network's pixels."""

    @classmethod
    def on(cls, predictor: Predictor, sample: Scan, mosaic: Scan, flips: bool) -> Predictor:
        if not predictor.model.preprocessing.object_size:
            return predictor
        # Such a network takes no statistics over a tile, so it can take any size at once.
        tiling = predictor.model.tiling.model_copy(update={"size": (STRIDE + 2 * MARGIN,) * 2})
        model = predictor.model.model_copy(update={"tiling": tiling})
        wide = cls(model, predictor.engine, predictor.source, sample=sample)
        run = partial(wide._view, mosaic, flips, None)
        scale, image, logits = at_found_scale(run, model, False)
        if widens := needs_wider_view(logits, model):
            logits = with_wider_view(logits, run, scale)
        found = finish_prediction([logits], Scan(logits[0]), model).segmentation.numbered()
        usual = usual_size(sizes_of(found.layers[-1]))
        return replace(wide, typical=image, adds_wider_view=widens, usual_size=usual).at_scale(scale)

    def at_scale(self, scale: float) -> Predictor:
        finish = self.model.finish.model_copy(update={"usual_size": self.usual_size / scale**2})
        return Predictor.at_scale(
            replace(self, model=self.model.model_copy(update={"finish": finish})), scale
        )

    def logits(
        self, scan: Scan, flips: bool = False, part_of: Scan | None = None
    ) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        scale, whole = self.model.preprocessing.scale, np.empty((self.model.outputs, *scan.shape), "f4")
        for _, core, window in tiles_at(scale, scale).blocks(scan.shape):
            tile = replace(scan, array=scan.array[window])
            logits = (run := partial(self._view, tile, flips, part_of or self.sample))(scale)[1]
            logits = with_wider_view(logits, run, scale) if self.adds_wider_view else logits
            for into, output in zip(whole, logits, strict=True):
                into[core] = resize_plane(output, tile.shape)[within(core, window)]
        assert self.typical is not None
        return self.typical, iter([whole])

    def _view(
        self, scan: Scan, flips: bool, part_of: Scan | None, scale: float
    ) -> tuple[np.ndarray, np.ndarray]:
        image = working_image(scan, self.at_scale(scale).model.preprocessing, part_of, np.float32)
        return image, next(logit_planes(image, self, self.model, flips=flips))
