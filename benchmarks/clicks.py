"""How quickly clicks are answered while the project learns, and how much memory that takes.

    python benchmarks/clicks.py pictures TASK   # TASK/train has images/ and masks/
    python benchmarks/clicks.py ct              # a synthetic CT of 512×512×300
    python benchmarks/clicks.py slices TASK     # clicks a volume for SAM alone, slice by slice

The clicks are synthetic: each lies deepest in the mask's mistakes. Prints JSON.
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from scipy import ndimage

import nestseg
from nestseg.networks.device import Device
from nestseg.painting.live import LiveLearning
from nestseg.painting.prompts import Prompt, sam
from nestseg.painting.prompts.shapes import dice
from nestseg.painting.prompts.slices import Slices, resized
from nestseg.scans import Scan


def next_click(found, truth):
    depth = np.zeros(truth.shape, np.float32)
    for label in np.unique(truth[found != truth]):
        wrong = (truth == label) & (found != label)
        box = ndimage.find_objects(wrong.view(np.uint8))[0]
        depth[box] += ndimage.distance_transform_edt(np.pad(wrong[box], 1))[(slice(1, -1),) * truth.ndim]
    point = tuple(map(int, np.unravel_index(depth.argmax(), depth.shape)))
    return point, int(truth[point])


def spaced(folder, count):
    files = sorted(folder.iterdir())
    return [files[k] for k in np.linspace(0, len(files) - 1, count).astype(int)]


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return round(time.perf_counter() - start, 3)


def pictures(task, scratch):
    """Four clicks on each of twelve pictures, half a second apart."""
    project, clicks, waits = nestseg.Project(task / "train/images", scratch / "project"), [], []
    images, masks = (spaced(task / "train" / folder, 12) for folder in ("images", "masks"))
    with LiveLearning(project.model) as live:
        for image, mask in zip(images, masks, strict=True):
            truth = (np.array(Image.open(mask).convert("L")) > 0).astype(np.uint8)
            waits.append(timed(project.prepare, image.stem))
            for _ in range(4):
                prompt = Prompt(*next_click(project.segmentation(image.stem).labels, truth))
                time.sleep(0.5)
                clicks.append(timed(project.prompt, image.stem, prompt))
                live.wake()
            project.accept(image.stem)
            live.wake()
    return {
        "seconds_a_click": {"median": np.median(clicks), "95th percentile": np.percentile(clicks, 95)},
        "seconds_to_prepare": {"first": waits[0], "median": np.median(waits[1:])},
    }


def ct(_, scratch):
    i, j, k = np.indices((512, 512, 300), np.float32, sparse=True)
    organ = ((i - 200) / 90) ** 2 + ((j - 250) / 70) ** 2 + ((k - 150) / 60) ** 2 < 1
    body = ((i - 256) / 220) ** 2 + ((j - 256) / 160) ** 2 < 1
    values = np.where(organ, np.int16(120), np.where(body, np.int16(0), np.int16(-1000)))
    values += np.random.default_rng(0).integers(-25, 25, values.shape, np.int16)
    (scratch / "images").mkdir()
    nibabel.save(nibabel.Nifti1Image(values, np.diag([0.8, 0.8, 1, 1])), scratch / "images/ct.nii")
    del values
    project = nestseg.Project(scratch / "images", scratch / "project")
    return {
        "seconds_to_prepare": timed(project.prepare, "ct"),
        "seconds_to_first_mask": timed(project.prompt, "ct", Prompt((200, 250, 150), 1)),
        "dice": dice(project.segmentation("ct", wait=False).labels == 1, organ),
    }


def slices(task, _):
    """Up to 40 clicks on each of eight volumes, to a mean Dice of 0.85. A click changes only its slice."""
    network, counts, scores = sam.Sam(*sam.download(), Device.select()), [], []
    for path in spaced(task / "train/images", 8):
        image = nibabel.load(path)
        truth = np.asarray(nibabel.load(task / "train/masks" / path.name).dataobj).astype(np.uint8)
        stack = Slices(Scan(np.asarray(image.dataobj), image.affine))
        found, features, marks, logits = np.zeros_like(truth), {}, {}, {}
        for count in range(41):
            score = np.mean([dice(found == k, truth == k) for k in range(1, truth.max() + 1)])
            if score >= 0.85 or count == 40:
                break
            point, label = next_click(found, truth)
            index, place = stack.place(point)
            if index not in features:
                features[index] = network.encode(stack.picture(index, stack.whole, 512))
            own = logits.setdefault(index, {})
            for k in {label, int(found[point])} - {0}:
                marks.setdefault((index, k), []).append((*stack.whole.share(*place), int(k == label)))
                masks, quality = network.decode(features[index], marks[index, k], own.get(k), k not in own)
                own[k] = masks[quality.argmax()]
            shape = stack.whole.shape
            best = np.argmax([np.zeros(shape), *(resized(each, shape) for each in own.values())], 0)
            stack.stacked(found)[index] = np.array([0, *own])[best]
        counts.append(count)
        scores.append(score)
    return {"clicks": np.mean(counts), "dice": np.mean(scores)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["pictures", "ct", "slices"])
    parser.add_argument("task", type=Path, nargs="?")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures = globals()[given.what](given.task, Path(scratch))
    print(json.dumps(figures | {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}))
