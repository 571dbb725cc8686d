"""What is learned from pixels that nobody has labelled."""

from collections.abc import Sequence

from nestseg.errors import InputError
from nestseg.planning.draft import Draft
from nestseg.planning.profile import LabelledCase, Profile

MANY_PAINTED_CASES = 50


def choose_partial_losses(draft: Draft, profile: Profile, cases: Sequence[LabelledCase]) -> None:
    if not (draft.plan.partial_labels or any(case.unlabelled or case.undrawn for case in cases)):
        return
    if draft.plan.network == "gscnn":
        raise InputError("gscnn", "would learn edges from unlabelled pixels", "Choose another --network")
    draft.overrule("what nobody has labelled is never taken for a label", partial_labels=True)
    if profile.is_painted:
        reason = "between strokes, like neighbours agree, and what is like no stroke is background"
        # Smoothness shrinks thin objects, unless many strokes hold them.
        smoothness, prior = (6.0, 0.05) if len(cases) >= MANY_PAINTED_CASES else (2.0, 0.2)
        draft.choose(reason, smoothness=smoothness, background_prior=prior)
