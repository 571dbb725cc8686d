import csv
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from scans.synthetic_dicom import series

import nestseg
from nestseg.errors import InputError
from nestseg.formats import read_labels
from nestseg.labels import class_colours
from nestseg.painting import predictions
from nestseg.painting.live import LiveLearning
from nestseg.painting.predictions import slice_box
from nestseg.painting.project import Project
from nestseg.workflows.label import offered_formats, predict_all, written


def marked(*where, shape=(40, 60)):
    array = np.zeros(shape, bool)
    array[where] = True
    return array


def stroke(value, *where):
    return np.where(marked(*where), value, 255)


def test_strokes_add_up_and_win_over_the_model(taught, picture, pictures, tmp_path):
    assert np.array_equal(taught.predict("b"), picture[::-1] > 20)
    taught.paint("a", stroke(0, np.s_[25:30], np.s_[5:15]))
    assert taught.predict("a").sum() == 450 and np.sum(taught.layers("a").labels() != 255) == 138
    assert taught.predict(pictures / "a.png").sum() == 450
    assert taught.predict(shutil.copy(pictures / "a.png", tmp_path)).sum() == 500
    taught.erase("a", marked(np.s_[25:]))
    assert taught.predict("a").sum() == 500


def test_an_accepted_mask_stays_and_is_recorded_as_the_models(taught):
    taught.accept("b")
    taught.paint("a", stroke(0, 30, 45))
    taught.learn(1)
    assert (taught.predict("b").sum(), taught.cases["b"], taught.cases["c"]) == (500, "accepted", "untouched")
    accepted, painted = taught.folder.record("b"), taught.folder.record("a")
    assert accepted.is_assisted and "the model's mask" in accepted.origin and not painted.is_assisted
    taught.undo("b")
    assert taught.cases["b"] == "untouched" and taught.folder.labelled_cases() == ["a"]
    taught.learn(1)
    assert list(taught.model.prepare().cases) == ["a"] and taught.predict("b").sum() == 400


def test_the_case_that_the_model_is_least_sure_of_is_suggested(taught, pictures):
    (pictures / "d.png").write_text("damaged")
    assert taught.suggest() == "c"
    taught.paint("c", stroke(0, 0, 0))
    assert taught.suggest() == "b"
    shutil.copy(pictures / "a.png", pictures / "d.png")
    for case in taught.cases:
        taught.accept(case)
    assert taught.suggest() is None


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda project: project.paint("a", np.zeros((60, 40))), r"has the grid \(40, 60\)"),
        (lambda project: project.paint("a", stroke(2, 0, 0)), "cannot be painted with 2"),
        (lambda project: project.paint("a", stroke(0.5, 0, 0)), "cannot be painted with 0.5"),
        (lambda project: project.paint("a", stroke(-1, 0, 0)), "cannot be painted with -1"),
        (lambda project: project.paint("../a", stroke(1, 0, 0)), "is no case"),
        (lambda project: project.predict("z"), "is no case"),
        (lambda project: project.learn(1), "nothing to learn"),
        (lambda project: project.add_class(" SPOT"), "is there already"),
        (lambda project: project.rename_class(1, ""), "no usable name"),
        (lambda project: project.rename_class(0, "x"), "does not exist"),
        (lambda project: project.remove_class(1), "is the only one"),
        (lambda project: project.remove_class(2), "does not exist"),
        (lambda project: project.recolour_class(1, (0, 0, 256)), "from 0 to 255"),
        (lambda project: project.go_back(), "has no starting model"),
        (lambda project: project.delete("a", marked(0, 0)), "has no object there"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(project, act, message):
    with pytest.raises(InputError, match=message):
        act(project)
    assert project.classes == ("spot",) and not project.folder.cases()


def test_one_label_alone_teaches_nothing(project):
    project.paint("a", stroke(1, 9, 9))
    with pytest.raises(InputError, match="background too"):
        project.learn(1)


def test_classes_are_added_and_renamed_and_the_first_command_still_opens_it(taught, pictures):
    assert taught.add_class("dim") == 2
    taught.rename_class(1, "bright")
    taught.paint("a", stroke(2, 30, 45))
    taught.learn(1)
    assert np.bincount(taught.predict("b").ravel()).tolist() == [1900, 400, 100]
    assert Project(pictures, taught, ["spot"]).classes == ("bright", "dim")
    assert Project(None, taught, "bright,dim,third").classes == ("bright", "dim", "third")
    with pytest.raises(InputError, match="differs from the project's classes"):
        Project(pictures, taught, ["dim", "bright"])


def test_objects_are_cut_joined_and_deleted_and_the_learner_is_told(taught):
    def sizes():
        return sorted(np.bincount(taught.mask("a").objects.ravel())[1:].tolist())

    with pytest.raises(InputError, match="cuts no object"):
        taught.cut("a", marked(np.s_[:9], 15))
    taught.cut("a", marked(np.s_[:18], 15))
    assert sizes() == [100, 100, 110, 190]
    taught.learn(1)
    case = taught.model.prepare().cases["a"]
    objects = case.mask.objects * case.told_apart
    assert len({0, objects[9, 9], objects[9, 30]}) == 3 and objects[30, 45] == 0
    taught.paint("a", stroke(1, 4, np.s_[5:35]))
    assert sizes() == pytest.approx([100, 100, 121, 209], abs=1)  # the new rim goes to the nearer piece
    taught.delete("a", marked(30, 45))
    taught.join("a", marked(np.s_[10:30], 8))
    assert sizes() == pytest.approx([209, 221], abs=1)
    taught.accept("a")
    assert len(np.unique(taught.layers("a")["objects"])) == 3


@pytest.mark.parametrize("axis", range(3))
def test_a_slab_gives_the_slice_that_the_whole_volume_does(
    quick, volumes, tmp_path, strokes, axis, monkeypatch
):
    monkeypatch.setattr(predictions, "WHOLE_VOXELS", 0)
    monkeypatch.setattr(predictions, "CONTEXT", 2)
    project, shape = Project(volumes, tmp_path / "project"), (60, 40, 9)
    project.paint("v", strokes.T[..., None], slice_box(shape, 2, 3))
    project.learn(1)
    box, whole = slice_box(shape, axis, 5), project.predict("v")
    assert whole.sum() == 2000 and whole[box].any()
    assert np.array_equal(project.mask("v", box).labels, whole[box])
    project.accept("v", box)
    assert project.cases["v"] == "painted" and 255 not in project.layers("v").labels()[box]
    assert whole[project.suggest_place().box].shape == (60, 40, 1)

    project.cut("v", marked(15, np.s_[:18], shape=(60, 40, 1)), slice_box(shape, 2, 4))
    assert sorted(np.bincount(project.mask("v").objects.ravel())[1:]) == [400, 400, 440, 760]


def test_learning_in_the_background_rests_until_there_is_news(project, strokes):
    project.paint("a", strokes)
    live = LiveLearning(project.model)
    assert [live._step(False) for _ in range(3)] == [True, False, False] and live.state == "resting"
    project.paint("b", strokes)
    assert live._step(False) and project.model.prepare().steps == 2


def test_every_format_is_written_with_the_strokes_and_says_who_made_each_mask(taught, pictures):
    taught.paint("a", stroke(0, np.s_[25:35], np.s_[5:15]))
    taught.accept("b")
    formats = [each.name for each in offered_formats(taught)]
    assert set(formats) == {"as-input", "slicer", "tiff", "imagej", "geojson"}
    for name in formats:
        masks = predict_all(taught, name)
        rows = list(csv.DictReader((masks[0].parent / "cases.csv").read_text().splitlines()))
        assert [(row["class_name"], float(row["area"])) for row in rows[:2]] == [("spot", 400), ("spot", 500)]
    out = taught.folder.path / "masks/as-input"
    assert np.array_equal(Image.open(out / "a.png"), taught.predict("a"))
    assert (out / "origins.csv").read_text().splitlines()[1:4] == [
        "a,painted,a person's strokes; the model",
        'b,accepted,"the model\'s mask, accepted by a person"',
        "c,untouched,the model",
    ]

    taught.undo("a")
    (pictures / "d.png").write_text("damaged")
    with pytest.raises(InputError, match=r"d\.png"):
        predict_all(taught, "as-input")
    assert nestseg.read(out / "a.png").array.sum() == 500


def test_a_ready_made_model_gives_the_first_masks(quick, pictures, tmp_path):
    Project(pictures, tmp_path / "project", model="nuclei")
    again = Project(None, tmp_path / "project")
    assert np.array_equal(again.predict("a") > 0, nestseg.load("nuclei").predict(pictures / "a.png") > 0)
    assert again.predict("a").max() == 1 and again.folder.settings().start == "nuclei"


def test_a_model_for_another_kind_of_scan_is_refused_at_once(volumes, tmp_path):
    with pytest.raises(InputError, match="is a volume, but the model learned from pictures"):
        Project(volumes, tmp_path / "project", model="nuclei")
    assert not (tmp_path / "project").exists()


def test_a_model_of_pictures_learns_from_a_stacks_painted_frames(quick, picture, strokes, tmp_path):
    tifffile.imwrite(tmp_path / "s.tif", np.stack([picture] * 5), photometric="minisblack")
    project = Project(tmp_path / "s.tif", tmp_path / "project", model="nuclei")
    for k in (1, 3):
        project.paint("s", strokes.T[..., None], slice_box((60, 40, 5), 2, k))
    project.go_forward()
    project.learn(1)
    assert project.predict("s").sum() == 2500
    project.undo("s")
    project.learn(1)
    (case,) = project.model.prepare().cases.values()
    assert np.array_equal(case.scan.array, picture) and np.array_equal(case.mask.partial_labels(), strokes)


def test_choices_can_change_until_the_first_stroke_and_bad_ones_are_never_kept(project, strokes):
    with pytest.raises(InputError, match="channel"):
        Project(None, project, channels="9")
    assert Project(None, project, ["cell"], pixel_size="2um").classes == ("cell",)
    project.paint("a", strokes)
    assert project.images.scan("b").pixel_spacing == (0.002, 0.002)
    with pytest.raises(InputError, match="is not what the project began with"):
        Project(None, project, pixel_size="3um")


def test_a_removed_class_takes_its_labels_along_and_the_others_keep_theirs(taught, pictures):
    taught.add_class("dim")
    taught.paint("a", stroke(2, 30, 45))
    taught.learn(1)
    taught.accept("b")
    colour = class_colours(taught.folder.settings().classes)[2]
    taught.remove_class(1)
    assert taught.classes == ("dim",) and class_colours(taught.folder.settings().classes)[1] == colour
    assert [taught.predict(case).sum() for case in "abd"] == [100, 100, 100]
    assert np.bincount(taught.strokes("a").ravel())[:3].tolist() == [44, 1, 0]
    assert taught.add_class("new") == 2 and len(set(class_colours(taught.folder.settings().classes))) == 3
    taught.paint("a", stroke(2, 0, 0))
    again = Project(pictures, taught, ["spot"])
    assert again.classes == ("dim", "new") and again.undo("a") and again.undo("a") and again.redo("a")
    assert np.bincount(again.strokes("a").ravel())[:3].tolist() == [44, 1, 0]


def test_a_class_is_written_in_its_new_colour(taught):
    taught.recolour_class(1, (10, 20, 30))
    assert read_labels(predict_all(taught, "slicer")[0]).classes[1].colour == (10, 20, 30)
    assert nestseg.read(predict_all(taught, "as-input")[0]).shape == (40, 60)


def test_the_background_brush_makes_two_objects_of_one(taught):
    taught.cut("a", marked(np.s_[:18], 15))
    taught.accept("a")
    taught.paint("a", stroke(0, np.s_[:18], 25))
    assert sorted(np.bincount(taught.mask("a").objects.ravel())[1:]) == [90, 90, 100, 100, 110]
    taught.cut("a", marked(np.s_[:18], 30))
    assert taught.mask("a").objects.max() == 6


def test_an_outline_round_fragments_makes_one_object_of_them(taught):
    taught.cut("a", marked(np.s_[:18], 15))
    taught.paint("a", stroke(1, np.s_[0:20], np.s_[0:40]))
    assert sorted(np.bincount(taught.mask("a").objects.ravel())[1:]) == [100, 100, 800]


def test_a_stroke_of_another_class_wins_within_an_object(taught):
    taught.cut("a", marked(np.s_[:18], 15))
    taught.paint("a", stroke(taught.add_class("other"), np.s_[5:8], np.s_[5:9]))
    assert np.bincount(taught.predict("a").ravel()).tolist() == [1900, 488, 12]


def test_the_results_are_those_of_todays_folder_and_say_when_they_are_not(taught, pictures):
    assert written(taught, "as-input") is None
    out = predict_all(taught, "as-input")[0].parent
    assert written(taught, "as-input") == (4, False)
    for change in (
        lambda: taught.paint("b", stroke(0, 0, 0)),
        lambda: taught.learn(1),
        lambda: taught.add_class("x"),
    ):
        change()
        assert written(taught, "as-input") == (4, True)
        predict_all(taught, "as-input")
    (pictures / "c.png").unlink()
    (pictures / "d.png").rename(pictures / "e.png")
    predict_all(taught, "as-input")
    assert [file.stem for file in sorted(out.glob("*.png"))] == ["a", "b", "e"]
    for table in ("cases.csv", "objects.csv", "doubt.csv", "origins.csv"):
        assert {row["case"] for row in csv.DictReader((out / table).read_text().splitlines())} == set("abe")
    assert written(taught, "as-input") == (3, False)


def test_only_the_mask_that_was_shown_is_accepted(taught):
    shown = taught.segmentation("b")
    taught.paint("a", stroke(0, 30, 45))
    taught.learn(1)
    assert taught.predict("b").sum() == 400
    taught.accept("b", shown=shown)
    assert taught.predict("b").sum() == 500


def test_the_origin_of_a_mask_is_told_truly(taught, picture):
    taught.cut("b", marked(np.s_[20:], 15))
    taught.paint("c", picture > 20)
    for case in "ac":
        taught.accept(case)
    assert [taught.layers(case).origin for case in "abc"] == [
        "the model's mask, corrected and accepted by a person",
        "objects that a person cut or joined",
        "a person's strokes, accepted",
    ]


def test_the_place_of_the_edit_that_undo_would_change_is_known(quick, volumes, tmp_path):
    project = Project(volumes, tmp_path / "project")
    project.paint("v", np.ones((2, 3, 1)), box := np.s_[4:6, 7:10, 8:9])
    assert (project.changed_box("v"), project.changed_box("v", forwards=True)) == (box, None)


def test_structure_sets_are_written_for_the_scans_that_can_have_them(volumes, tmp_path):
    series(volumes / "z", [0, 2, 4])
    project = Project(volumes, tmp_path / "project")
    for case in project.cases:
        project.paint(case, np.ones(project.images.scan(case).shape))
    assert "rtstruct" in [each.name for each in offered_formats(project)]
    with pytest.raises(InputError, match=r"v\.nii\.gz: is not DICOM"):
        predict_all(project, "rtstruct")
    assert [file.name for file in (project.folder.path / "masks/rtstruct").glob("*.dcm")] == ["z.dcm"]
