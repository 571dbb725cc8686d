import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import roifile
import shapely
import tifffile
from scipy.ndimage import gaussian_filter

PIXEL = 0.65
RADIUS = 9
COUNTS = {"well-A1": 5, "well-A2": 7, "well-A3": 9, "well-A4": 6}


def micrograph(path, count):
    """Synthetic nuclei in the second channel, on an even glow in the first."""
    random, (y, x) = np.random.default_rng(count), np.mgrid[:128, :128]
    centres = np.transpose(np.divmod(np.arange(count), 3)) * 40 + random.integers(20, 28, (count, 2))
    nuclei = sum(np.hypot(y - row, x - column) <= RADIUS for row, column in centres)
    dapi = gaussian_filter(nuclei * random.normal(2000, 300, y.shape), 1) + random.normal(200, 20, y.shape)
    sizes = {"PhysicalSizeX": PIXEL, "PhysicalSizeY": PIXEL}
    metadata = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI"]}, **sizes}
    tifffile.imwrite(path, np.uint16([np.full(y.shape, 700), dapi]), metadata=metadata)


def test_the_micrographs_how_to(cli, commands, table):
    Path("pictures").mkdir()
    for name, count in COUNTS.items():
        micrograph(f"pictures/{name}.ome.tif", count)

    for command in commands("how-to-micrographs.md", steps=2):
        if command[0] == "measure":  # what the user does in Fiji
            added = roifile.ImagejRoi.frompoints([(1, 1), (8, 1), (8, 8), (1, 8)], name="0004-0004")
            roifile.roiwrite("fiji/well-A3.zip", [*roifile.roiread("fiji/well-A3.zip")[2:], added], mode="w")
            roifile.roiwrite("fiji/well-A4.zip", [added], mode="w")
        if command[0] == "train":
            shutil.copytree("pictures", "corrected")
            for name in COUNTS:
                shutil.copy(f"fiji/{name}.zip", "corrected")
        outcome = cli(*command)
        assert outcome.status == 0, (command, outcome.err)

    rows = table("fiji/cases.csv")
    assert {row["case"]: int(row["count"]) for row in rows} == COUNTS
    for row in rows:
        assert row["unit"] == "um"
        assert float(row["area"]) == pytest.approx(int(row["count"]) * np.pi * (RADIUS * PIXEL) ** 2, rel=0.2)
        features = json.loads(Path(f"qupath/{row['case']}.geojson").read_text())["features"]
        areas = [shapely.geometry.shape(feature["geometry"]).area * PIXEL**2 for feature in features]
        assert (len(areas), sum(areas)) == (int(row["count"]), pytest.approx(float(row["area"]), rel=1e-4))
    assert len(roifile.roiread("fiji/well-A1.zip")) == COUNTS["well-A1"]
    recounted = [(row["case"], int(row["count"])) for row in table("measured/cases.csv")]
    assert recounted == list((COUNTS | {"well-A3": 8, "well-A4": 1}).items())
    assert {float(row["mean_intensity_GFP"]) for row in table("measured/objects.csv")} == {700}
    assert {path.stem for path in Path("cells").glob("*.png")} == set(COUNTS)
    assert {row["case"] for row in table("cells/cases.csv")} == set(COUNTS)
