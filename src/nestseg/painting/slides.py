"""A project's slides. Each part of one that is painted is a case like any other."""

from functools import lru_cache
from math import log2

from nestseg.model.inputs import with_model_channels
from nestseg.painting.model import ProjectModel
from nestseg.painting.predictions import Snapshot
from nestseg.scans import Scan
from nestseg.scans.choices import choose_channels
from nestseg.scans.slide import Box, Slide
from nestseg.slides.regions import Regions
from nestseg.slides.segmenting import SlideSegmenter, settle

SHORTEST_SIDE, LONGEST_SIDE = 256, 1024


class ProjectSlides:
    def __init__(self, model: ProjectModel) -> None:
        self.model, self.images = model, model.images
        self.segmenter = lru_cache(1)(self._segmenter)

    def regions(self, case: str) -> dict[str, tuple[Box, int]]:
        """Those of a slide that have labels."""
        records, sources = self.model.history.records(), self.images.sources
        return {
            name: source.region
            for name, source in sources.items()
            if source.region and source.slide_name == case and name in records and records[name].layers
        }

    def region_at(self, case: str, slide: Slide, screen: Box, step: int) -> tuple[Box, int]:
        """The one that has labels in the middle of the screen, or else a new one around that."""
        middle = [(span.start + span.stop) // 2 for span in screen]
        for box, own in self.regions(case).values():
            if all(span.start <= at // own < span.stop for span, at in zip(box, middle, strict=True)):
                return box, own
        step, spans = self._step(slide, step), list[slice]()
        for span, at, length in zip(screen, middle, slide.shape_at(step), strict=True):
            side = min(max((span.stop - span.start) // step, SHORTEST_SIDE), LONGEST_SIDE, length)
            start = min(max(at // step - side // 2, 0), length - side)
            spans.append(slice(start, start + side))
        return tuple(spans), step

    def _step(self, slide: Slide, shown: int) -> int:
        """A model knows one magnification: the first labels', the starting model's, or the screen's."""
        for case in self.model.cases.parts.values():
            if case.scan.pixel_spacing and slide.pixel_spacing:
                return 2 ** max(round(log2(case.scan.pixel_spacing[0] / slide.pixel_spacing[0])), 0)
        model = self.model.shown()
        if not slide.pixel_spacing or (model and not model.predictor.model.preprocessing.pixel_size):
            return 1  # a model then counts the slide's own pixels
        with self.model.turn():
            return self.segmenter(slide, model).step if model else shown

    def _segmenter(self, slide: Slide, model: Snapshot) -> SlideSegmenter:
        channels, recipe = self.model.folder.settings().channels, model.predictor.model.preprocessing

        def choose(scan: Scan) -> Scan:
            return with_model_channels(choose_channels(scan, channels) if channels else scan, recipe)

        return settle(slide, [model.predictor], choose, Regions())
