"""A learner that takes no time, for tests of everything but learning."""

import numpy as np

from nestseg.inference.predictor import Predictor
from nestseg.labels import MaskClass
from nestseg.model.description import ModelDescription, Preprocessing, Tiling, Window


class NearestBrightness:
    """Gives each pixel the class that was painted on the most similar grey."""

    def __init__(self):
        self.cases, self.is_settled, self.lessons, self._model = {}, True, 0, None

    def set_classes(self, classes):
        self.classes, self.is_settled = classes, not self.cases

    def set_case(self, name, scan, labels, objects=None):
        self.cases[name], self.volume, self.is_settled = (scan.array, labels, objects), scan.is_volume, False

    def remove_case(self, name):
        del self.cases[name]
        self.is_settled = not self.cases

    def learn(self, seconds):
        greys = [
            np.unique(np.concatenate([image[labels == index] for image, labels, _ in self.cases.values()]))
            for index in range(len(self.classes) + 1)
        ]

        def engine(images):
            values = (images + 3) * 42.5
            return np.stack(
                [-np.abs(values - np.append(each, 1e4)[:, None, None]).min(1) / 9 for each in greys], 1
            )

        description = ModelDescription(
            network="unet",
            settings={},
            classes=[MaskClass(value=index) for index in range(len(greys))],
            preprocessing=Preprocessing(volume=self.volume, channels=1, windows=(Window(low=0, high=255),)),
            tiling=Tiling(size=(256, 256), multiple=(1, 1)),
        )
        self._model, self.is_settled, self.lessons = Predictor(description, engine), True, self.lessons + 1

    def model(self):
        return self._model

    def save(self):
        pass
