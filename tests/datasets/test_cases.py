import json
import shutil

import numpy as np
import pytest
from datasets.reading import labels_of
from PIL import Image

from nestseg.datasets import DataOptions, decoding, open_dataset
from nestseg.datasets.synthetic import write_synthetic
from nestseg.labels import MaskClass, Segmentation, default_colour
from nestseg.report.overlays import overlay
from nestseg.scans import Scan
from nestseg.store import ArrayStore


def test_channels_follow_content_not_storage(folder_of, put, square):
    folder = folder_of([square] * 2)
    put("images/0.png", np.dstack([square] * 3))
    assert open_dataset(folder).channels == 1
    put("images/0.png", shape=(48, 48, 3))
    assert open_dataset(folder).channels == 3


def test_volumes_are_measured_in_ras_order_over_finite_values(put, tmp_path):
    affine = np.diag([1.0, 2, 3, 1])[:, [2, 0, 1, 3]]
    image = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
    image[0, 0, :2] = np.nan, np.inf
    put("images/a.nii", image, affine)
    put("masks/a.nii", (image > 50).astype(np.uint8), affine)
    [case] = open_dataset(tmp_path).cases
    assert (case.shape, case.spacing, case.intensity) == ((5, 6, 4), (1, 2, 3), (2, 119))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_store_spares_decoding(folder_of, labels, tmp_path, monkeypatch, threads):
    monkeypatch.setattr(decoding, "THREADS", threads)
    volume = np.dstack([labels, labels.T])
    folder = folder_of([volume] * 9, ending=".nii", under="data")
    plain, stored = open_dataset(folder), open_dataset(folder, store=ArrayStore(tmp_path))
    assert (stored.cases, stored.fingerprint) == (plain.cases, plain.fingerprint)
    assert open_dataset(folder, DataOptions(labels="2")).fingerprint != plain.fingerprint
    images = [plain.read(case)[0].array for case in plain.cases]
    shutil.rmtree(folder)
    for case, image in zip(stored.cases, images, strict=True):
        assert np.array_equal(stored.read(case)[0].array, image)
        assert np.array_equal(labels_of(stored, case), volume)


def test_inspect_reports_and_draws_without_overwriting(cli, tmp_path):
    write_synthetic(tmp_path / "data", 3, seed=0)
    arguments = ("inspect", tmp_path / "data", "--out", tmp_path / "out")
    report = json.loads(cli(*arguments, "--json").out)
    assert (report["cases"], report["classes"], report["problems"]) == (3, [255], [])
    assert (np.array(Image.open(report["contact_sheet"]))[..., 2] < 60).any()
    assert cli(*arguments).status == 2
    assert "Class 255" in cli(*arguments, "--overwrite").out


def test_inspect_prints_its_report_before_exit_2(cli, folder_of, put, square, tmp_path):
    assert json.loads(cli("inspect", tmp_path, "--json").out)["cases"] == 0
    put("images/alone.png")
    outcome = cli("inspect", folder_of([square]), "--json")
    assert outcome.status == 2
    assert "alone.png: has no mask" in json.loads(outcome.out)["problems"][0]


def test_a_volume_is_shown_upright_by_its_most_labelled_slice():
    labels = np.zeros((20, 10, 4), np.uint8)
    labels[12:18, 6:9, 3] = 1  # at the patient's right and front
    scan, classes = (
        Scan(np.zeros(labels.shape), np.diag([1.0, 4, 2, 1])),
        [MaskClass(value=0), MaskClass(value=1)],
    )
    picture = np.array(overlay(scan, Segmentation.from_labels(scan, classes, labels)))
    rows, columns = np.nonzero((picture == default_colour(1)).all(axis=-1))
    assert picture.shape == (512, 256, 3)
    assert rows.max() < 256
    assert columns.max() < 128
