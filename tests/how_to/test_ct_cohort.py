from pathlib import Path

import nrrd
import numpy as np
import pytest
from outlines.masks import drawn
from outlines.synthetic_structures import contour, structure_set
from scans.synthetic_dicom import ct_slice, save

from nestseg.formats import read

VOXEL = 0.5 * 0.75 * 2
LIVER_NAMES = ("Liver", "LIVER", "liver_new", "Liver", "Liver", "Liver")


def patient(folder, number):
    """A synthetic CT in which the organs are boxes. Returns them, and its UIDs."""
    boxes = {"liver": (3, 4, 14 + number % 3, 18), "spleen": (19, 8 + number % 2, 26, 17)}
    uids = {
        f"{name}UID": f"1.2.{number}.{n}" for n, name in enumerate(("SeriesInstance", "FrameOfReference"))
    }
    for k in range(8):
        pixels = np.pad(np.full((20, 28), -80.0), 2, constant_values=-1000)
        for (left, top, right, bottom), value in zip(boxes.values(), (60, 200), strict=True):
            pixels[top:bottom, left:right] = value if 2 <= k < 6 else -80
        pixels += np.random.default_rng([number, k]).normal(0, 5, pixels.shape)
        made = ct_slice(pixels.astype(np.int16), (10, -20, 30 + 2 * k), **uids)
        made.PatientID, made.StudyInstanceUID = f"P{number}", f"1.2.{number}"
        save(made, folder / f"{k}.dcm")
    return boxes, uids.values()


def volume(left, top, right, bottom):
    return (right - left) * (bottom - top) * 4 * VOXEL


def volumes(rows):
    return {
        (row["case"][:10], row["class_name"].lower()): float(row["volume"]) for row in rows if row["volume"]
    }


def test_the_ct_how_to(cli, commands, table):
    in_cohort, in_new = {}, {}
    for number, liver in enumerate(LIVER_NAMES, 1):
        folder = Path(f"cohort/patient-0{number}")
        boxes, uids = patient(folder / "CT", number)
        if number == 4:
            del boxes["spleen"]
        in_cohort |= {(folder.name, name): volume(*box) for name, box in boxes.items()}
        names = {"liver": liver, "spleen": "Spleen"}
        organs = {names[name]: [contour(*box, k) for k in range(2, 6)] for name, box in boxes.items()}
        body = [contour(2, 2, 30, 22, k) for k in range(8)]
        structure_set(folder, *uids, BODY=body, **organs).rename(folder / "RS.dcm")
    for number in (41, 42):
        boxes, _ = patient(Path(f"new/patient-{number}"), number)
        in_new |= {(f"patient-{number}", name): volume(*box) for name, box in boxes.items()}

    first, *others = commands("how-to-ct-cohort.md", steps=120)
    question = cli(*first)
    assert question.status == 2
    assert all(
        word in question.out + question.err for word in ("liver_new", "Spleen", "--unlabelled missing")
    )
    for command in others:
        outcome = cli(*command)
        assert outcome.status == 0, (command, outcome.err)

    assert Path("run/report.html").exists() and len(table("results/doubt.csv")) == 2
    assert volumes(table("drawn/cases.csv")) == pytest.approx(in_cohort)
    predicted = volumes(table("results/cases.csv"))
    assert predicted == pytest.approx(in_new, rel=0.25)
    assert volumes(table("corrected/cases.csv")) == predicted
    header = nrrd.read_header("results/patient-41.seg.nrrd")
    assert {header[f"Segment{n}_Name"].lower() for n in range(2)} == {"liver", "spleen"}
    for segment in drawn("structures/patient-41.dcm", read("new/patient-41")):
        assert segment.inside.sum() * VOXEL == pytest.approx(predicted["patient-41", segment.name.lower()])
