"""What corrections to `--model nuclei` do to the pictures that nobody has touched.

    python benchmarks/painting_corrections.py careless DATA/nuclei/test/{images,instances}
    python benchmarks/painting_corrections.py careful DATA/fibroblasts/train/{images,masks}

The corrections are synthetic: they come from the numbered reference masks of the first 14 pictures.
`careless` makes twenty sequences of cuts, joins and deletions, of which some are mistaken. `careful` makes
every right one on three pictures, and then also outlines some missed objects there. Prints JSON.
"""

import argparse
import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.segmentation import find_boundaries

import nestseg
from nestseg.metrics.matching import match_objects, object_f1

PICTURES, CAREFUL_PICTURES = 14, 3


def right_edits(found, truth):
    """Each as a tool's name and its gesture."""
    errors = match_objects([found], [truth]).errors()
    nearest = truth[tuple(ndimage.distance_transform_edt(truth == 0, return_indices=True)[1])]
    merged = {np.bincount(found[truth == number]).argmax() for number in errors.merged}
    edits = [("cut", (found == number) & find_boundaries(nearest)) for number in merged]
    for number in errors.split:
        edits.append(("join", (truth == number) & np.isin(found, mostly_within(found, truth == number))))
    return edits + [("delete", found == number) for number in mostly_within(found, truth == 0)]


def mostly_within(found, region):
    sizes = np.bincount(found.ravel())
    return np.flatnonzero(2 * np.bincount(found[region], minlength=len(sizes))[1:] > sizes[1:]) + 1


def mistaken_edit(found, random):
    inside = found == random.choice(np.unique(found)[1:])
    tool = random.choice(["cut", "join", "delete"])
    if tool == "cut":
        row = round(np.nonzero(inside)[0].mean())
        return tool, inside & (np.arange(len(found)) == row)[:, None]
    if tool == "join" and (others := (found > 0) & ~inside).any():
        neighbour = found[others][ndimage.distance_transform_edt(~inside)[others].argmin()]
        return tool, inside | (found == neighbour)
    return "delete", inside


def scores(project, truths, cases):
    """Dice and object F1 for each case."""
    pairs = {case: (project.mask(case).objects, truths[case]) for case in cases}
    return {
        case: (2 * np.sum((a > 0) & (b > 0)) / (np.sum(a > 0) + np.sum(b > 0)), object_f1(a, b))
        for case, (a, b) in pairs.items()
    }


def outcome(project, truths, before):
    untouched = [case for case, state in project.cases.items() if state == "untouched"]
    means = [
        np.mean([each[case] for case in untouched], 0)
        for each in (before, scores(project, truths, untouched))
    ]
    dice, f1 = np.round(means, 3).T.tolist()
    return {"dice": dice, "object_f1": f1, "shown": project.shown_model}


def careless(new_project, truths, steps, sequences):
    before = scores(new_project(), truths, truths)
    for seed in range(sequences):
        project, random, made = new_project(), np.random.default_rng(seed), []
        wrong_share, cases = seed % 4 / 3, random.choice(list(truths), random.integers(1, 5), False).tolist()
        for case in cases:
            for _ in range(random.integers(1, 11)):
                found = project.mask(case).objects
                right = right_edits(found, truths[case]) if random.random() >= wrong_share else []
                if not found.any() or not (right or wrong_share):
                    break
                tool, gesture = right[random.integers(len(right))] if right else mistaken_edit(found, random)
                with suppress(nestseg.InputError):
                    getattr(project, tool)(case, gesture)
                    made.append(bool(right))
            if made:
                project.learn(3600, steps=steps // len(cases))
        yield {"right": sum(made), "mistaken": made.count(False)} | outcome(project, truths, before)


def careful(new_project, truths, steps, outlines):
    project, random = new_project(), np.random.default_rng(0)
    before, cases = scores(project, truths, truths), list(truths)[:CAREFUL_PICTURES]
    for case in cases:
        edits = right_edits(project.mask(case).objects, truths[case])
        false = np.any([gesture for tool, gesture in edits if tool == "delete"], 0)
        for tool, gesture in [*(edit for edit in edits if edit[0] != "delete"), ("delete", false)]:
            with suppress(nestseg.InputError):
                getattr(project, tool)(case, gesture)
    project.learn(3600, steps=steps)
    yield {"corrections": "cuts, joins and deletions"} | outcome(project, truths, before)
    for case in cases:
        chosen = random.permutation(np.unique(truths[case])[1:])[:outlines]
        project.paint(case, np.where(np.isin(truths[case], chosen), 1, 255))
    project.learn(3600, steps=steps)
    yield {"corrections": f"and {outlines} outlines on each"} | outcome(project, truths, before)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["careless", "careful"])
    parser.add_argument("images", type=Path)
    parser.add_argument("instances", type=Path)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--sequences", type=int, default=20)
    parser.add_argument("--outlines", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (images := Path(scratch) / "images").mkdir()
        files = [Path(shutil.copy(file, images)) for file in sorted(arguments.images.iterdir())[:PICTURES]]
        truths = {file.stem: np.array(Image.open(arguments.instances / file.name), int) for file in files}

        def new_project():
            return nestseg.Project(images, tempfile.mkdtemp(dir=scratch), model="nuclei")

        if arguments.what == "careless":
            results = careless(new_project, truths, arguments.steps, arguments.sequences)
        else:
            results = careful(new_project, truths, arguments.steps, arguments.outlines)
        for result in results:
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
