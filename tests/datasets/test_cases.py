import json

import numpy as np
import pytest
from PIL import Image

from nestseg.datasets import DataOptions, open_dataset, surveying
from nestseg.datasets.synthetic import write_synthetic
from nestseg.report.overlays import CLASS_COLOURS, overlay
from nestseg.scans import Scan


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
def test_the_cache_spares_decoding_until_a_file_changes(
    folder_of, put, labels, tmp_path, monkeypatch, threads
):
    monkeypatch.setattr(surveying, "THREADS", threads)
    volume = np.dstack([labels, labels.T])
    folder, cache = folder_of([volume] * 9, ending=".nii", under="data"), tmp_path / "cache"
    plain, first = open_dataset(folder), open_dataset(folder, cache=cache)
    with monkeypatch.context() as patch:
        patch.delattr(surveying, "read_image")
        again = open_dataset(folder, cache=cache)
        assert open_dataset(folder, DataOptions(labels="2"), cache).fingerprint != first.fingerprint
    assert again.cases == plain.cases
    assert again.fingerprint == first.fingerprint == plain.fingerprint
    for case in plain.cases:
        image, mask = again.load(case)
        assert np.array_equal(image.array, plain.load(case)[0].array)
        assert np.array_equal(mask, volume)

    put("data/masks/0.nii", volume[::-1])
    changed = open_dataset(folder, cache=cache)
    assert changed.fingerprint != first.fingerprint
    assert np.array_equal(changed.load(changed.cases[0])[1], volume[::-1])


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
    picture = np.array(overlay(Scan(np.zeros(labels.shape), np.diag([1.0, 4, 2, 1])), labels))
    rows, columns = np.nonzero((picture == CLASS_COLOURS[0]).all(axis=-1))
    assert picture.shape == (512, 256, 3)
    assert rows.max() < 256
    assert columns.max() < 128
