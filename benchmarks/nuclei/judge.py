"""How well weights that train.py wrote hold on pictures of a kind that they never saw.

python benchmarks/nuclei/judge.py DATA/nuclei/train WEIGHTS [--leave-out KIND] [--also DATA/histology/train]
"""

import argparse
from pathlib import Path

import numpy as np
from package import DESCRIPTION, trained_network
from train import KINDS, read, split

from nestseg import Scan
from nestseg.datasets import open_dataset
from nestseg.deployment.graphs import Graph
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.metrics.overlap import dice_per_class


def mean_dice(predictor, cases):
    pairs = ((predict_scan([predictor], scan).labels, labels > 0) for scan, labels in cases)
    return np.mean([dice_per_class(found, labels.view(np.uint8), 2)[0] for found, labels in pairs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--leave-out", choices=KINDS)
    parser.add_argument("--also", type=Path, help="another folder of images and masks")
    options = parser.parse_args()
    predictor = Predictor(DESCRIPTION, Graph.of(trained_network(options.weights), DESCRIPTION).engine)
    judged = [
        (Scan(picture), objects) for picture, objects in split(read(options.data), options.leave_out)[1]
    ]
    print(f"{options.leave_out or 'validation'}: Dice {mean_dice(predictor, judged):.3f} on {len(judged)}")
    if options.also:
        other = open_dataset(options.also)
        print(f"{options.also}: Dice {mean_dice(predictor, map(other.load, other.cases)):.3f}")
