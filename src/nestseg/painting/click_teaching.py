"""Keeping the click tools' lessons the same as a project's accepted masks."""

from collections.abc import Callable

import numpy as np

from nestseg.errors import InputError
from nestseg.painting.cases import PaintedCase, PaintedCases
from nestseg.painting.prompts import Prompter


class ClickTeacher:
    def __init__(self, device: str | None) -> None:
        self._device, self.problem = device, ""
        self.forget()

    def forget(self) -> None:
        self.prompter, self._taught = Prompter(self._device), dict[str, PaintedCase]()

    def learn(self, seconds: float) -> None:
        try:
            self.prompter.learn(seconds)
        except InputError as error:  # SAM cannot be had any more, which must not stop the network
            self.forget()
            self.problem = str(error)

    def hand_over(self, cases: PaintedCases, rival: Callable[[str, PaintedCase], np.ndarray | None]) -> bool:
        """Returns whether a lesson was taken back. `rival` gives the network's mask of a new case.

        Only a project that has clicks or boxes loads SAM.
        """
        loaded = cases.loaded.values()
        has_clicks = self._taught or any("prompted" in each.record.layers for each in loaded)
        accepted = {
            name: part
            for each in loaded
            for name, part in each.parts.items()
            if has_clicks and not self.problem and {"accepted", "imported"} & {*each.record.layers}
        }
        withdrawn = self._taught.keys() - accepted.keys()
        for name in withdrawn:
            self.prompter.remove_case(name)
        for name, part in accepted.items():
            if self._taught.get(name) is not part:
                self.prompter.set_case(name, part.scan, part.mask.partial_labels(), rival(name, part))
        self._taught = accepted
        return bool(withdrawn)
