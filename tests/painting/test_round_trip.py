"""What goes into a project comes out of it, and an edit changes nothing else."""

import nibabel
import numpy as np
import pytest
from PIL import Image
from random_segmentations import CODES, contents, random_segmentation

import nestseg
from nestseg import Project
from nestseg.datasets import open_dataset, open_masks
from nestseg.formats import find_scans, mask_format, read_labels
from nestseg.inference.prediction import Prediction
from nestseg.labels import MaskClass, Region, Segmentation
from nestseg.workflows.batch import Batch
from nestseg.workflows.case_files import CaseWriter
from nestseg.workflows.label import predict_all
from nestseg.workflows.mask_folder import MaskFolder

SHAPE, SLICE = (40, 30, 6), np.s_[0:40, 0:30, 2:3]


def read_back(images, masks):
    dataset = open_masks(images, masks)
    return dataset.read(dataset.cases[0])[1]


@pytest.fixture
def images(tmp_path):
    (folder := tmp_path / "images").mkdir()
    voxels = np.random.default_rng(0).integers(0, 200, SHAPE, np.uint8)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1, 2, 3, 1])), folder / "a.nii")
    return folder


@pytest.mark.parametrize("seed", range(24))
def test_any_segmentation_comes_out_of_an_untouched_project(images, tmp_path, seed):
    if seed % 2:
        Image.fromarray(nestseg.read(images / "a.nii").array[..., 0]).save(images / "a.png")
        (images / "a.nii").unlink()
    (source,) = find_scans([images])
    mask = random_segmentation(seed, source.read())
    Batch(MaskFolder(tmp_path / "in", CaseWriter(None), False), lambda *_: Prediction(mask)).run([source])
    project = Project(images, tmp_path / "project", masks=tmp_path / "in")
    assert contents(project.segmentation("a")) == contents(mask)
    assert contents(read_back(images, predict_all(project, "as-input")[0].parent)) == contents(mask)
    if mask.unlabelled is None:
        project.accept("a")
        assert contents(project.folder.segmentation("a", source.read())) == contents(mask)


@pytest.fixture
def chest(images, tmp_path):
    """A Slicer file: ribs in three pieces, a lung, and a tumour that lies half in the lung."""
    classes = [MaskClass(value=0)] + [
        MaskClass(value=value, name=name, colour=(value, 9, 200), code=code)
        for value, name, code in zip((3, 21, 52), ("ribs", "lung", "tumour"), CODES, strict=True)
    ]
    masks = np.zeros((4, *SHAPE), bool)
    masks[1, 2:38, [1, 2, 5, 6, 9, 10], 1:5] = masks[2, 5:30, 14:28, 1:5] = masks[3, 25:35, 18:22, 2:4] = True
    box = tuple(slice(0, length) for length in SHAPE)
    regions = [Region(index, box, masks[index]) for index in (2, 1, 3)]
    made = Segmentation.from_regions(nestseg.read(images / "a.nii"), classes, regions)
    (tmp_path / "in").mkdir()
    mask_format("slicer").write(tmp_path / "in/a.seg.nrrd", made)
    return lambda *names: Project(
        images,
        tmp_path / "project",
        names,
        masks=tmp_path / "in",
        mask_options={"background": "empty-slices"},
    ), made


def on_slice(*where):
    gesture = np.zeros((*SHAPE[:2], 1), bool)
    gesture[where] = True
    return gesture


def segments(project):
    mask = read_labels(predict_all(project, "slicer")[0])
    return sorted((mask.classes[each.class_index].name, int(each.inside.sum())) for each in mask.regions())


def test_segments_keep_their_names_values_colours_codes_and_overlaps(chest):
    project = chest[0]("heart")
    assert project.classes == ("heart", "ribs", "lung", "tumour") == chest[0]("heart").classes
    found = contents(read_labels(predict_all(project, "slicer")[0]))
    for part, wanted in contents(chest[1]).items():
        assert all(found[part][value] == wanted[value] for value in wanted)


def test_a_cut_changes_only_the_segment_that_was_cut(chest):
    project = chest[0]()
    project.cut("a", on_slice(12, np.s_[:4]), SLICE)
    assert segments(project) == [("lung", 1400), ("ribs", 88), ("ribs", 776), ("tumour", 80)]
    assert len(list(project.mask("a").regions())) == 6
    assert project.layers("a").origin == "an imported mask; objects that a person cut or joined"
    project.join("a", on_slice(np.s_[5:20], 1), SLICE)
    assert segments(project) == [("lung", 1400), ("ribs", 864), ("tumour", 80)]


def test_what_lies_beneath_stays_under_its_own_kind_of_stroke_and_when_that_is_deleted(chest):
    project = chest[0]()
    project.paint("a", np.where(on_slice(10, np.s_[15:20]), 3, 255), SLICE)
    assert segments(project) == [("lung", 1400), ("ribs", 864), ("tumour", 85)]
    project.paint("a", np.where(on_slice(26, np.s_[18:22]), 0, 255), SLICE)
    assert segments(project) == [("lung", 1396), ("ribs", 864), ("tumour", 81)]
    project.delete("a", on_slice(33, 20), SLICE)
    assert segments(project) == [("lung", 1396), ("ribs", 864), ("tumour", 5)]
    project.remove_class(3)
    assert segments(project) == [("lung", 1396), ("ribs", 864)]


def test_an_added_class_changes_no_object(images, tmp_path):
    (source,) = find_scans([images])
    forced = {"objects": True, "overlaps": False, "unlabelled": False, "undrawn": False}
    mask = random_segmentation(1, source.read(), **forced)
    mask = mask.reclassed(mask.classes[:2], [0] + [1] * (len(mask.classes) - 1))
    Batch(MaskFolder(tmp_path / "in", CaseWriter(None), False), lambda *_: Prediction(mask)).run([source])
    project = Project(images, tmp_path / "project", masks=tmp_path / "in")
    project.add_class("another")
    found = read_back(images, predict_all(project, "as-input")[0].parent)
    assert contents(found)["objects"] == contents(mask)["objects"]


def test_a_structure_that_nobody_drew_does_not_become_background(pictures, picture, tmp_path):
    for case, name, grey in (("a", "bar", 220), ("a", "dim", 150), ("d", "bar", 220)):
        (folder := tmp_path / "in" / case).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture == grey).save(folder / f"{name}.png")
    project = Project(pictures, tmp_path / "p", masks=tmp_path / "in", mask_options={"unlabelled": "missing"})
    project.accept("d")
    assert project.segmentation("d").undrawn == (2,) and not project.segmentation("a").undrawn
    assert any("dim" in note for note in Project(None, project).notes)
    assert [case.undrawn for case in open_dataset(project.folder.path).cases] == [(), (2,)]
    project.paint("d", np.where(picture == 150, 2, 255))
    assert project.segmentation("d").undrawn == ()
