import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nestseg.errors import InputError
from nestseg.formats import find_scans
from nestseg.metrics.matching import match_objects
from nestseg.painting import shapes
from nestseg.painting.predictions import slice_box
from nestseg.painting.project import Project
from nestseg.scans import Scan

SAVED = Path(__file__).parent / "saved"


def dot(row, column, value=1):
    strokes = np.full((40, 60), 255, np.uint8)
    strokes[row, column] = value
    return strokes


def test_any_edits_match_plain_arrays_and_are_undone_and_redone_after_a_restart(volumes, tmp_path):
    rng, shape, out = np.random.default_rng(0), (60, 40, 9), tmp_path / "project"
    project, states = Project(volumes, out, ["one", "two"]), [np.full(shape, 255, np.uint8)]
    for step in range(12):
        box, state = slice_box(shape, step % 3, [0, shape[step % 3] - 1][step // 6]), states[-1].copy()
        where = rng.random(state[box].shape) < 0.5
        if step % 4 == 3:
            project.erase("v", where, box)
            state[box][where] = 255
        else:
            strokes = np.where(where, rng.integers(3, size=where.shape), 255)
            state[box][where] = strokes[where]
            project.paint("v", strokes, box)
        for axis in range(3):
            has_labels = (state != 255).any(tuple({0, 1, 2} - {axis}))
            assert np.array_equal(project.labelled_slices("v", axis), has_labels)
        states += [state] if (state != states[-1]).any() else []
    project = Project(None, out)
    for move, expected in ((project.undo, states[-2::-1]), (project.redo, states[1:])):
        for state in expected:
            assert move("v") and np.array_equal(project.layers("v").labels(), state)
        assert not move("v")
    project.undo("v")
    project.undo("v")
    project.erase("v")
    assert not project.redo("v") and project.cases == {"v": "untouched"}


@pytest.mark.parametrize("failing", range(2))
def test_a_full_disk_at_any_write_leaves_the_saved_strokes(project, monkeypatch, failing):
    project.paint("a", dot(1, 1))
    calls, replace = iter(range(9)), Path.replace

    def until_full(path, target):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", until_full)
    with pytest.raises(InputError, match="No space left"):
        project.paint("a", dot(2, 2))
    again = Project(None, project)
    assert np.array_equal(again.layers("a").labels(), dot(1, 1))
    assert not list(project.folder.path.rglob(".partial*"))
    again.paint("a", dot(3, 3))
    assert again.undo("a") and again.undo("a") and again.cases["a"] == "untouched"


def test_two_painters_at_once_keep_each_others_strokes(project):
    painters = project, Project(None, project)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda row: painters[row % 2].paint("a", dot(row, 0)), range(10)))
    assert project.predict("a").sum() == 10


def test_a_changed_image_is_refused_until_the_user_decides(taught, pictures, picture, strokes):
    Image.fromarray(picture).save(pictures / "a.png", compress_level=0)
    assert taught.predict("a").sum() == 500  # the same values in another file
    Image.fromarray(picture[::-1]).save(pictures / "a.png")
    for act in (lambda: taught.paint("a", dot(0, 0)), lambda: Project(None, taught).learn(1)):
        with pytest.raises(InputError, match="has changed since it was painted"):
            act()
    taught.keep_strokes("a")
    assert np.array_equal(taught.layers("a").labels(), strokes)

    Image.fromarray(picture[:30]).save(pictures / "a.png")
    with pytest.raises(InputError, match="changed its size"):
        taught.keep_strokes("a")
    aside = taught.set_aside("a")
    assert taught.cases["a"] == "untouched"
    Image.fromarray(picture[::-1]).save(pictures / "a.png")
    shutil.copytree(aside, taught.folder.path, dirs_exist_ok=True)
    assert np.array_equal(taught.layers("a").labels(), strokes) and taught.undo("a")


def test_it_opens_after_either_or_both_have_moved(project, pictures, tmp_path):
    project.paint("a", dot(1, 1))
    (deep := tmp_path / "far/away").mkdir(parents=True)
    assert Project(None, project.folder.path.rename(deep / "project")).predict("a").sum() == 1
    pictures.rename(deep / "scans")
    with pytest.raises(InputError, match="Say where they are now"):
        Project(None, deep / "project")
    Project(deep / "scans", deep / "project")
    assert Project(None, deep.rename(tmp_path / "near") / "project").predict("a").sum() == 1


def test_no_other_folder_is_taken_for_the_project_or_its_images(project, pictures, volumes):
    before = {file: file.read_bytes() for file in pictures.iterdir()}
    project.paint("a", dot(1, 1))
    with pytest.raises(InputError, match="holds other files"):
        Project(pictures, pictures)
    with pytest.raises(InputError, match="holds none of the scans that were painted"):
        Project(volumes, project)
    assert {file: file.read_bytes() for file in pictures.iterdir()} == before
    assert Project(None, project).cases["a"] == "painted"


def test_a_damaged_file_spoils_only_its_case_and_is_not_written_over(project):
    project.paint("a", dot(1, 1))
    project.folder.labels_file("a").write_bytes(b"PK")
    project.paint("b", dot(1, 1))
    with pytest.raises(InputError, match=r"a\.npz: is missing or damaged"):
        project.paint("a", dot(2, 2))
    assert project.folder.labels_file("a").read_bytes() == b"PK" and project.cases["b"] == "painted"
    assert "a.npz: is missing or damaged" in project.model.problems[0]


def test_version_1_opens_and_a_newer_one_is_refused(tmp_path):
    folder = shutil.copytree(SAVED, tmp_path / "saved") / "project"
    project = Project(None, folder)
    assert (project.classes, project.cases) == (("bar", "square"), {"a": "painted", "b": "accepted"})
    assert np.bincount(project.mask("b").objects.ravel()).tolist() == [2100, 110, 190]
    assert project.layers("a").labels()[[9, 19, 0], 9].tolist() == [1, 0, 255]
    assert project.redo("a") and project.predict("a")[30, 45] == 2
    text = project.folder.settings_file.read_text()
    project.folder.settings_file.write_text(text.replace('"format_version": 2', '"format_version": 3'))
    with pytest.raises(InputError, match="Upgrade nestseg"):
        Project(None, folder)


def test_version_1_keeps_its_model_its_objects_and_its_history(tmp_path):
    """The masks are those that version 1 itself gave."""
    saved = shutil.copytree(SAVED, tmp_path / "saved")
    project, masks = (
        Project(saved / "images", saved / "learned", ["spot"]),
        np.load(saved / "learned-masks.npz"),
    )
    assert (project.classes, project.cases) == (("bright",), {"a": "painted", "b": "imported"})
    assert np.array_equal(project.predict(Scan(project.images.scan("a").array[:, ::-1])), masks["flipped"])
    for case in "ab":
        assert (
            match_objects(project.mask(case).layers, [masks[case]]).counts().scores()["panoptic_quality"] == 1
        )
    project.learn(60, steps=2)
    assert np.mean(project.predict("a") == (masks["a"] > 0)) > 0.98
    assert project.undo("a") and "objects" not in project.layers("a").runs


def test_a_brush_covers_what_lies_within_its_radius_of_the_path():
    rng, centres = np.random.default_rng(1), np.moveaxis(np.indices((30, 50)) + 0.5, 0, -1)
    for _ in range(10):
        points, radii = rng.uniform(-10, 55, (2, 2)), rng.uniform(2, 8, 2)
        path = np.linspace(*points, 400)[:, None, None]
        distance = np.linalg.norm((centres - path) / radii, axis=-1).min(0)
        covered = shapes.brushed(points, radii, (30, 50))
        assert covered[distance < 0.99].all() and not covered[distance > 1.01].any()
    assert np.argwhere(shapes.brushed(np.array([[3.9, 7.1]]), np.full(2, 0.01), (9, 9))).tolist() == [[3, 7]]


def test_a_project_among_its_images_adds_no_scans_to_them(pictures):
    Project(pictures, pictures / "project").paint("a", dot(1, 1))
    assert [source.name for source in find_scans([pictures])] == list("abcd")
