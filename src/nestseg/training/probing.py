"""Fitting a network's linear probe to the labelled pictures. That is quick, so each change refits it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nestseg.networks.device import Device
from nestseg.networks.dinov2 import TOKENS
from nestseg.networks.probe import LinearProbe
from nestseg.training.cases import CaseStore, PreparedCase
from nestseg.training.optimisers import LBFGS

MOST_CASES = 48
MOST_TOKENS = 4000
GAIN, DECAY, ITERATIONS = 10.0, 6e-3, 25
FRAMED_TRUST = 4.0
"""For a large object, the probe's logits count this much beside the network's. For small ones, once."""
VIEWS: tuple[tuple[int, ...], ...] = ((), (-1, -2))
"""The axes that each view of a picture mirrors."""


class ProbeFitter:
    def __init__(self, probe: LinearProbe, device: Device, flips: tuple[int, ...]) -> None:
        self.probe, self.device = probe, device
        self._views = list(dict.fromkeys(tuple(axis for axis in view if axis + 2 in flips) for view in VIEWS))
        self._features: dict[str, tuple[np.ndarray, Tensor]] = {}
        """For each case, the image that they were made from."""
        self._seen: dict[str, PreparedCase] | None = None
        self._fitted: list[np.ndarray] = []

    def fit(self, store: CaseStore) -> None:
        """Unless the labels are as they were."""
        if self._seen is store.by_name:
            return
        self._seen = store.by_name
        labelled = [
            (name, case) for name, case in store.by_name.items() if case.is_labelled and not case.undrawn
        ]
        chosen = dict(labelled[-MOST_CASES:])
        before, self._fitted = self._fitted, [case.encoded for case in chosen.values()]
        if not chosen or list(map(id, before)) == list(map(id, self._fitted)):
            return
        self._features = {name: (case.image, self._features_of(name, case)) for name, case in chosen.items()}
        features = torch.cat([features for _, features in self._features.values()])
        trust = FRAMED_TRUST if store.description.preprocessing.size else 1.0
        for at, outputs in enumerate(map(list, store.description.target.softmaxes)):
            shares = torch.cat([self._shares(case.encoded[at], len(outputs)) for case in chosen.values()])
            rows = shares.sum(1).nonzero()[:, 0]
            rows = rows[:: len(rows) // MOST_TOKENS + 1]
            fitted = _logistic_regression(
                features[rows].float(), shares[rows] / shares[rows].sum(0).clamp(min=1e-6)
            )
            for own, value in zip((self.probe.weight, self.probe.bias), fitted, strict=True):
                # The layers share the background's output, so each class is stated against it.
                own[outputs] = trust * (value - value[:1]).to(own)

    def _features_of(self, name: str, case: PreparedCase) -> Tensor:
        image, features = self._features.get(name, (None, None))
        if image is case.image and features is not None:
            return features
        picture = torch.from_numpy(np.array(case.image[:, 0]))
        views = torch.stack([picture.flip(axes) for axes in self._views]).to(self.device.where)
        with torch.no_grad(), self.device.autocast():
            return self.probe.features(views).flatten(0, 2).half().cpu()

    def _shares(self, places: np.ndarray, classes: int) -> Tensor:
        """Of each token, the part that each class is painted on."""
        one_hot = torch.from_numpy(places == np.arange(classes)[:, None, None]).float()
        shares = F.adaptive_avg_pool2d(one_hot, TOKENS)
        shares /= shares.sum((1, 2), keepdim=True) + 0.5  # each picture counts alike, however much is painted
        return torch.cat([shares.flip(axes).flatten(1).T for axes in self._views])


def _logistic_regression(features: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """`weights` is how much each row counts for each class."""
    rows = GAIN * F.pad(features, (0, 1), value=0.5)
    solution = torch.zeros(weights.shape[1], rows.shape[1], requires_grad=True)
    optimiser = LBFGS([solution], max_iter=ITERATIONS, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        fit = ((rows @ solution.T).log_softmax(1) * weights).sum() / weights.sum()
        (loss := DECAY * solution.square().sum() - fit).backward()
        return loss

    optimiser.step(objective)
    return GAIN * solution.detach()[:, :-1], GAIN * 0.5 * solution.detach()[:, -1]
