"""The real network, small and from scratch, for a number of steps."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from training.synthetic_cases import ball, dice, discs

import nestseg
from nestseg import Project, Scan
from nestseg.labels import MaskClass, Segmentation
from nestseg.networks.device import Device
from nestseg.networks.dinov2 import TOKENS
from nestseg.networks.probe import LinearProbe
from nestseg.painting import model, online_training, planning, predictions
from nestseg.training.cases import CaseStore
from nestseg.training.probing import ProbeFitter

IMAGES, MASKS = discs(3, side=32)
SMALL = {"encoder": None, "width": 8, "depth": 1, "batch": 2, "learning_rate": 0.02, "warmup": 5}
CENTRES = (14, 14), (14, 46), (46, 14)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(planning, "ALWAYS", planning.ALWAYS | SMALL | {"patch": (32, 32), "probe": None})
    monkeypatch.setattr(model, "WARMING_STEPS", 30)


def learn(project, steps):
    project.learn(600, steps=steps)


def stroked(mask, index=1):
    painted, (row, column) = np.full(mask.shape, 255, np.uint8), np.argwhere(mask).mean(0).astype(int)
    painted[row - 1 : row + 1, column - 4 : column + 4], painted[1:3, 4:28] = index, 0
    return painted


@pytest.fixture
def painted(tmp_path):
    """Bright discs in a and c, and a dark one in b."""
    (images := tmp_path / "images").mkdir()
    for name, image in zip("abc", (IMAGES[0], -IMAGES[1], IMAGES[2]), strict=True):
        np.save(images / f"{name}.npy", image)
    project = Project(images, tmp_path / "project", ["bright"])
    project.paint("a", stroked(MASKS[0]))
    learn(project, 80)
    return project


def test_it_learns_from_strokes_keeps_that_for_a_new_class_and_goes_on_after_a_restart(painted):
    before = painted.predict("c")
    assert dice(before, MASKS[2]) > 0.7 and np.array_equal(nestseg.load(painted).predict(IMAGES[2]), before)
    assert painted.add_class("dark") == 2 and np.array_equal(painted.predict("c"), before)

    again = Project(None, painted)
    again.paint("b", stroked(MASKS[1], 2))
    learn(again, 1)
    assert dice(again.predict("c") == 1, MASKS[2]) > 0.6
    learn(again, 100)
    assert dice(again.predict(Scan(-IMAGES[2])) == 2, MASKS[2]) > 0.6
    assert list(again.model.prepare()._trainer.cases.by_name).count("b") == 1

    again.remove_class(1)
    for steps in (1, 60):
        assert dice(again.predict(Scan(-IMAGES[2])) == 1, MASKS[2]) > 0.6
        learn(again, steps)
    assert [each.name for each in nestseg.load(again).description.classes[1:]] == ["dark"]


def test_undo_takes_back_what_a_mistaken_stroke_taught(painted):
    before = painted.predict("c")
    painted.paint("a", np.zeros((32, 32)))
    painted.paint("b", stroked(MASKS[1]))
    learn(painted, 40)
    assert dice(painted.predict("c"), before) < 0.5
    painted.undo("a")
    assert np.array_equal(painted.predict("c"), before)
    assert np.array_equal(nestseg.load(painted).predict(IMAGES[2]), before)


def test_accepted_masks_are_a_floor_under_later_strokes(painted):
    painted.paint("a", MASKS[0])
    painted.accept("a")
    learn(painted, 40)
    painted.paint("c", np.where(MASKS[2], 0, 255))
    painted.paint("b", np.where(MASKS[1], 255, 1))
    for _ in range(4):
        learn(painted, 10)
        assert dice(painted.predict(Scan(IMAGES[0])), MASKS[0]) > 0.85


def test_the_first_cut_does_not_show_a_network_that_knows_no_objects_yet(painted):
    before = painted.predict("c")
    painted.cut("a", np.arange(32) == np.full((32, 1), np.argwhere(MASKS[0])[:, 1].mean().round()))
    learn(painted, 5)
    assert np.array_equal(painted.predict("c"), before)
    learn(painted, 60)
    assert painted.segmentation("c").has_objects and dice(painted.predict("c"), MASKS[2]) > 0.7


def test_a_run_s_network_is_tuned_and_stays_the_floor_under_a_mistaken_stroke(painted, tmp_path):
    before = painted.predict("c")
    second = Project(tmp_path / "images", tmp_path / "second", model=painted)
    second.paint("a", np.where(stroked(MASKS[0]) == 1, 0, 255))
    learn(second, 2)
    newest = second.model.snapshots.newest.predict(Scan(IMAGES[2]), second.folder.settings())
    assert dice(newest.labels, before) > 0.7
    learn(second, 40)
    assert np.array_equal(second.predict("c"), before)


def test_a_volume_s_unpainted_slices_get_pseudo_labels(volumes, strokes, tmp_path, monkeypatch):
    monkeypatch.setattr(online_training, "FIRST_GUIDED_STEP", 3)
    monkeypatch.setattr(predictions, "QUICK_VOXELS", 0)
    project = Project(volumes, tmp_path / "project")
    project.paint("v", strokes.T[..., None], np.s_[0:60, 0:40, 3:4])
    learn(project, 5)
    labelled = (project.model.prepare()._trainer.cases.by_name["v"].pseudo_labels[0] != 255).any((1, 2))
    assert 1 < labelled.sum() < len(labelled)


@pytest.fixture
def stained(tmp_path):
    """Five pictures of three nuclei, and of a dim square that the ready-made model does not take for one."""
    (images := tmp_path / "images").mkdir()
    random, squares = np.random.default_rng(0), np.zeros((64, 64), bool)
    squares[34:60, 34:60] = True
    for name in "abcde":
        nuclei = np.any([ball((64, 64), centre + random.uniform(-3, 3, 2), 8) for centre in CENTRES], 0)
        pixels = ndimage.gaussian_filter(60 + 150.0 * nuclei - 45 * squares, 1) + random.normal(
            0, 4, (64, 64)
        )
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(images / f"{name}.png")
    return Project(images, tmp_path / "project", model="nuclei"), squares


def at(point):
    return ball((64, 64), point, 1)


def test_corrections_to_a_real_starting_model_leave_the_other_pictures_as_they_were(stained):
    project, _ = stained
    before = {case: project.mask(case).objects for case in "cde"}
    assert all(each[centre] for each in before.values() for centre in CENTRES)
    project.cut("a", ball((64, 64), CENTRES[0], 14) & (np.arange(64) == 14))
    project.delete("a", at(CENTRES[1]))
    project.delete("b", at(CENTRES[0]) | at(CENTRES[2]))
    learn(project, 60)
    for opened in (project, Project(None, project)):
        assert all(np.array_equal(opened.mask(case).objects, before[case]) for case in before)
        assert opened.shown_model.startswith("nuclei, the starting model") and opened.can_go_forward
    assert np.array_equal(nestseg.load(project).predict(project.images.scan("c")) > 0, before["c"] > 0)
    assert project.model.prepare()._pseudo_labels.guide.model is project.model.start

    project.go_forward()
    assert not np.array_equal(project.mask("c").objects, before["c"]) and project.can_go_back
    project.go_back()
    assert np.array_equal(Project(None, project).mask("c").objects, before["c"])


@pytest.mark.parametrize("is_reopened", [False, True])
def test_a_network_takes_over_where_it_has_done_better_until_that_is_undone(stained, is_reopened):
    project, squares = stained
    before = project.predict("e")
    for case in "abcd":
        project.paint(case, squares)
        project.accept(case)
    learn(project, 100)
    assert project.shown_model == "the project's model" and dice(project.predict("e"), squares) > 0.8
    project = Project(None, project) if is_reopened else project
    project.undo("a")
    assert np.array_equal(project.predict("e"), before) and not (project.folder.path / "model.json").exists()


def test_the_probe_learns_which_region_is_meant_from_frozen_features(painted):
    store, probe = CaseStore(painted.model.shown().predictor.model), LinearProbe(2)
    probe.embedding.normal_(generator=torch.Generator().manual_seed(0))
    probe.norm[0] = 1
    scan, classes = Scan(IMAGES[0]), [MaskClass(value=0), MaskClass(value=1)]
    store.put("a", scan, Segmentation.from_labels(scan, classes, stroked(MASKS[0])))
    ProbeFitter(probe, Device.select("cpu", "float32"), flips=(0, 1)).fit(store)
    other = ball((2 * TOKENS,) * 2, (10, 22), 7)
    assert dice(probe(torch.tensor(3.0 * other - 0.4).float()[None, None])[0].argmax(0), other) > 0.7


def test_samples_are_inverted_only_for_a_folder_of_dark_and_bright_grounds():
    fluorescent, mottled = Scan(200 * MASKS[0]), Scan(np.random.default_rng(0).random((32, 32)))
    assert planning.Grounds([lambda: Scan(255 - fluorescent.array)]).are_mixed([fluorescent])
    assert not planning.Grounds([lambda: mottled, lambda: Scan(0 * MASKS[0])]).are_mixed([fluorescent])
