"""Make the file of the ready-made `nuclei` from the weights that train.py wrote.

python benchmarks/nuclei/package.py DATA/nuclei/train WEIGHTS src/nestseg/ready_made/nuclei.onnx
"""

import argparse
from pathlib import Path

import numpy as np
import synthetic
import torch
from safetensors.torch import load_file
from samples import Pictures, draw, photographed
from train import SETTINGS, new_network, read

from nestseg import Scan
from nestseg.deployment.graphs import Graph
from nestseg.deployment.quantising import quantised
from nestseg.inference.out_of_distribution import learn_distribution
from nestseg.labels import MaskClass
from nestseg.model.description import Finish, ModelDescription, Preprocessing, Tiling
from nestseg.model.preprocessing import working_image

DESCRIPTION = ModelDescription(
    network="lean-unet++",
    settings=SETTINGS,
    level=SETTINGS["depth"],
    classes=(MaskClass(value=0), MaskClass(value=1, name="nucleus")),
    separates_objects=True,
    preprocessing=Preprocessing(
        volume=False,
        channels=3,
        windows=(None,) * 3,
        stains=("DAPI", "Hoechst", "DRAQ", "DNA", "H2B", "nucle"),
        object_size=(13, 38),
    ),
    tiling=Tiling(size=(512, 512), multiple=(16, 16), mirror_axes=(0, 1)),
    finish=Finish(offsets=(0.0, 0.6), speck_share=0.06),
)


def trained_network(weights):
    network = new_network()
    network.load_state_dict(load_file(weights))
    return network.eval()


def familiar(pictures):
    """The real pictures, and synthetic ones in other stains. Size is no trait, as the scale is found."""
    size, recipe = torch.full((48, 1, 1, 1), 24.0), DESCRIPTION.preprocessing
    drawn = photographed(synthetic.stained(synthetic.cells(size, 160, torch.ones_like(size)), size), size)

    def learned(arrays):
        return learn_distribution(((scan, working_image(scan, recipe)) for scan in map(Scan, arrays)), recipe)

    likeness = learned(each for each in pictures if each.ndim == 3).traits["likeness"]
    every = learned([*pictures, *drawn.movedim(1, -1).numpy()])
    return every.model_copy(update={"traits": {"likeness": likeness}, "modalities": ("GM", "SM")})


def file_content(weights, cases):
    torch.manual_seed(0)
    description = DESCRIPTION.model_copy(update={"familiar": familiar([picture for picture, _ in cases])})
    graph = Graph.of(trained_network(weights), description)
    crops = draw(Pictures(*zip(*cases, strict=True)), 64, 128)[0].numpy()
    return graph.in_int8(quantised(graph.proto, np.split(crops, 16))).file_content()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "weights", "out"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    options.out.write_bytes(file_content(options.weights, read(options.data)))
