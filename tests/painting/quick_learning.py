"""A learner that takes no time, for tests of everything but learning."""

import numpy as np

from nestseg.inference.predictor import Predictor
from nestseg.labels import MaskClass
from nestseg.model.description import ModelDescription, Preprocessing, Tiling, Window


class NearestBrightness:
    """Gives each pixel the class that was painted on the most similar grey."""

    wants_guide, planned_steps = False, 1000

    def __init__(self):
        self.cases, self.is_settled, self.steps, self._model = {}, True, 0, None

    def set_cases(self, cases, classes, known):
        self.is_settled &= cases == self.cases or not cases
        self.cases, self.classes = cases, classes

    def go_on_from(self, model):
        self._model, self.is_settled = None, not self.cases

    def leave_out(self, names):
        pass

    def follow(self, guide):
        pass

    def familiar(self, recipe):
        return None

    def step(self):
        """One is enough, so it says that there is no more to learn."""
        pairs = [(case.scan.array, case.mask.partial_labels()) for case in self.cases.values()]
        greys = [
            np.unique(np.concatenate([image[labels == index] for image, labels in pairs]))
            for index in range(len(self.classes))
        ]
        volume = any(case.scan.is_volume for case in self.cases.values())

        def engine(images):
            values = (images + 3) * 42.5
            return np.stack(
                [-np.abs(values - np.append(each, 1e4)[:, None, None]).min(1) / 9 for each in greys], 1
            )

        description = ModelDescription(
            network="unet",
            settings={},
            classes=[MaskClass(value=index) for index in range(len(greys))],
            preprocessing=Preprocessing(volume=volume, channels=1, windows=(Window(low=0, high=255),)),
            tiling=Tiling(size=(256, 256), multiple=(1, 1)),
        )
        self._model, self.is_settled, self.steps = Predictor(description, engine), True, self.steps + 1
        return False

    def model(self):
        return self._model
