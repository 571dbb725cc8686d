"""Folders of volumes, from `inspect` through `train` and `predict` to `evaluate`."""

import json
from dataclasses import replace

import nibabel
import numpy as np
from mask_files import write_mask
from PIL import Image
from scans.synthetic_dicom import ct_slice, save

import nestseg
from nestseg.formats import read, read_mask, write_array
from nestseg.labels import MaskClass
from nestseg.scans import Scan, align
from nestseg.scans.orientation import TURNS, index_map, turned

LABELS = np.zeros((24, 20, 8), np.uint8)
LABELS[5:19, 4:16, 1:7] = 1
LABELS[8:13, 6:11, 3:6] = 2
AFFINE = np.array([[0, -1.2, 0, 30], [1, 0, 0.2, -12], [0, 0, 2, 5], [0, 0, 0, 1]])
CLASSES = [MaskClass(value=0), MaskClass(value=1, name="liver"), MaskClass(value=2, name="tumour")]
SECRET = "Quillfeather"


def hounsfield(seed):
    noise = np.random.default_rng(seed).integers(-30, 30, LABELS.shape)
    return (np.array([-1000, 100, 30])[LABELS] + noise).astype(np.int16)


def series(folder, volume, patient):
    identity = {"PatientID": f"{SECRET}{patient}", "PatientName": SECRET, "SeriesInstanceUID": f"1.{patient}"}
    for k, plane in enumerate(volume.T):
        save(ct_slice(np.ascontiguousarray(plane), (0, 0, 2 * k), **identity), folder / f"IM{k}")
    return folder


def nifti(path, array, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(array, affine), path)
    return path


def test_dicom_with_segs_gives_segs_and_keeps_the_patient_out_of_everything_else(cli, journey, tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    for patient in (1, 2, 3):
        scan = read(series(data / f"images/p{patient}", hounsfield(patient), patient))
        write_mask(data / f"masks/p{patient}.dcm", LABELS, scan, CLASSES)
    assert journey(data) == [1, 2]
    written = [path for folder in (run, tmp_path / "out") for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in written if SECRET.encode() in path.read_bytes()]

    assert (
        cli("predict", run, data / "images", "--out", tmp_path / "segs", "--format", "dicom-seg").status == 0
    )
    seg, volume = read_mask(tmp_path / "segs/p3.dcm"), read_mask(tmp_path / "out/p3.nii.gz")
    assert np.array_equal(align(seg, scan), align(volume, scan))
    scores = [cli("evaluate", tmp_path / out, data / "masks", "--json").out for out in ("segs", "out")]
    dice = [[item["dice"] for item in json.loads(text)["classes"].values()] for text in scores]
    assert dice[0] == dice[1]


def test_a_series_for_each_structure_is_predicted_and_scored_as_it_lies(journey, tmp_path):
    data = tmp_path / "data"
    for patient in (1, 2):
        series(data / f"case{patient}/PATIENT_DICOM", hounsfield(patient), patient)
        for name, inside in (("liver", LABELS > 0), ("livertumor01", LABELS == 2)):
            series(data / f"case{patient}/MASKS_DICOM/{name}", inside * np.uint8(255), patient)
    assert journey(data, data) == [1, 2]


def test_nrrd_comes_back_as_nrrd_on_its_own_grid(journey, tmp_path):
    grid = Scan(LABELS, np.diag([-1, 1.2, 2, 1]))
    for seed, name in enumerate("ab"):
        write_array(tmp_path / f"data/images/{name}.nrrd", hounsfield(seed), grid)
        write_array(tmp_path / f"data/masks/{name}.seg.nrrd", LABELS, grid)
    assert journey(tmp_path / "data") == [1, 2]
    mask = read_mask(tmp_path / "out/a.nrrd")
    assert mask.shape == LABELS.shape
    assert np.allclose(mask.affine, grid.affine)


def test_mri_sequences_in_an_nnunet_folder_are_one_case(cli, journey, tmp_path):
    data = tmp_path / "data"
    for seed, (name, split) in enumerate((("mr_1", "Tr"), ("mr_2", "Tr"), ("mr_3", "Ts"))):
        nifti(data / f"labels{split}/{name}.nii.gz", LABELS)
        for channel, scale in enumerate((0.01, 40)):
            sequence = np.float32(scale) * (hounsfield(2 * seed + channel) + 1100)
            nifti(data / f"images{split}/{name}_000{channel}.nii.gz", sequence)
    (data / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "oedema": 1, "core": 2}}))
    assert journey(data, data / "imagesTs") == [1, 2]
    assert [path.name for path in (tmp_path / "out").glob("*.nii.gz")] == ["mr_3.nii.gz"]
    lone = cli("predict", tmp_path / "run", data / "imagesTs/mr_3_0001.nii.gz", "--out", tmp_path / "lone")
    assert lone.status == 2
    assert "1 channel" in lone.err


def test_a_ct_model_takes_any_axis_order_and_refuses_other_kinds(cli, journey, tmp_path):
    for seed, name in enumerate("ab"):
        nifti(tmp_path / f"data/images/{name}.nii", hounsfield(seed))
        nifti(tmp_path / f"data/masks/{name}.nii", LABELS)
    journey(tmp_path / "data")
    model, scan = nestseg.load(tmp_path / "run"), read(tmp_path / "data/images/a.nii")
    expected = model.analyse(scan, probabilities=True).probabilities
    assert np.ptp(expected) > 0
    for turn in TURNS:
        stored = replace(
            scan, array=turned(scan.array, turn), affine=scan.affine @ index_map(turn, scan.shape)
        )
        assert np.array_equal(model.analyse(stored, probabilities=True).probabilities, turned(expected, turn))

    Image.fromarray(LABELS[..., 3]).save(tmp_path / "picture.png")
    for other, cause in (
        (tmp_path / "picture.png", "is a picture"),
        (nifti(tmp_path / "windowed.nii", 100 * LABELS), "Hounsfield"),
    ):
        outcome = cli("predict", tmp_path / "run", other, "--out", tmp_path / "refused")
        assert outcome.status == 2
        assert cause in outcome.err
