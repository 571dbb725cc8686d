"""The checks that want a GPU, in parts of under ten minutes. They also run on a processor, slowly.

    python benchmarks/gpu.py step
    python benchmarks/gpu.py angiograms DATA --out runs/gpu

`step` times the full-size networks against plain float32 PyTorch. The other parts run a paper's recipe at
full length and score it on the test set. One that runs out of minutes stops, and goes on when called again.
"""

import argparse
import json
import sys
from pathlib import Path
from time import monotonic

import step_speed
from measuring import print_table

import nestseg
from nestseg.networks.device import Device
from nestseg.planning.choices import parse_assignments

SHAPES = {"ra-unet++": (4, 3, 96, 96), "seu2net": (4, 1, 512, 512)}
"""The batches of paper-nuclei and paper-liver."""
PUBLISHED_DICE = {"angiograms": 0.725, "nuclei": 0.859, "skin": 0.886}
"""Residual-Attention UNet++ (Li et al., 2022), on that paper's own splits."""


def paper(task, data, out, minutes, fields):
    deadline, run, predicted = monotonic() + 60 * minutes, out / task / "run", out / task / "predicted"

    def stop_in_time(progress):
        if monotonic() > deadline and progress.done < 1:
            print(f"{progress.done:.0%} done. Call this part again to go on.", file=sys.stderr)
            raise KeyboardInterrupt

    try:
        options = {"preset": f"paper-{task}", "resume": True, "watch": stop_in_time, **fields}
        nestseg.train(data / task / "train", run, **options)
    except KeyboardInterrupt:
        sys.exit(3)
    nestseg.predict(run, data / task / "test" / "images", predicted, overwrite=True)
    (scores,) = nestseg.evaluate(predicted, data / task / "test").to_json()["classes"].values()
    history = json.loads((run / "history.json").read_text())
    dice = "{mean:.3f} ({low:.3f} to {high:.3f})".format(**scores["dice"])
    row = f"paper-{task}", Device.select(), history["steps"], history["seconds"], dice, PUBLISHED_DICE[task]
    print_table(["Preset", "Device", "Steps", "Seconds", "Test Dice", "Published, on another split"], [row])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["step", *PUBLISHED_DICE])
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds TASK/train and TASK/test")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"))
    parser.add_argument("--minutes", type=float, default=8, help="of training in one call")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE", help="for a trial")
    parser.add_argument("--side", type=int, help="of the pictures in `step`; 96 by default on a processor")
    options = parser.parse_args()
    if options.part == "step":
        side = options.side or (None if Device.select().is_cuda else 96)
        step_speed.report({name: (*s[:2], side, side) if side else s for name, s in SHAPES.items()})
    elif options.data:
        paper(options.part, options.data, options.out, options.minutes, parse_assignments(options.set))
    else:
        parser.error("this part needs the data folder")
