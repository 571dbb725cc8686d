import shutil

import numpy as np
import pytest
from PIL import Image

from nestseg import InputError
from nestseg.planning.plan import Plan
from nestseg.workflows.comparing.data import open_data
from nestseg.workflows.comparing.plans import shared_capacity
from nestseg.workflows.comparing.variants import Trial, list_trials, list_variants, parse_axes


def trials(**choices):
    return [Trial("only", choices)]


def test_values_are_parted_at_commas_outside_brackets():
    assert parse_axes(["loss=ce, 0.7ce+0.3dice", "learning_rate=1e-3,0.01", "size=none,[64,64]"]) == {
        "loss": ["ce", "0.7ce+0.3dice"],
        "learning_rate": [0.001, 0.01],
        "size": ["none", [64, 64]],
    }


def test_there_is_a_trial_of_every_combination_for_every_seed_and_fold():
    variants = list_variants(
        {"network": ["unet", "default"], "loss": ["ce", "dice"]}, {"folds": 3, "seed": 5}
    )
    assert list(variants) == ["unet loss=ce", "unet loss=dice", "default loss=ce", "default loss=dice"]
    trials = list_trials(variants, seeds=2)
    assert len({trial.folder_name("data") for trial in trials}) == 24
    assert {(c.choices["seed"], c.choices["fold"]) for c in trials} == {
        (s, f) for s in (5, 6) for f in range(3)
    }


def test_default_leaves_the_network_to_the_planner_even_under_a_preset():
    variants = list_variants({"network": ["default", "unet"]}, {"preset": "paper-skin"})
    assert [choices.get("network") for choices in variants.values()] == [None, "unet"]


def test_two_tables_name_their_common_run_alike():
    tables = [
        ({"network": ["seu2net"], "attention": ["se", "bam"]}, {}),
        ({"network": ["seu2net", "unet"]}, {}),
    ]
    first, second = ({c.folder_name("data") for c in list_trials(list_variants(*t), 1)} for t in tables)
    assert len(first & second) == 1


def test_different_times_share_their_validation_cases():
    variants = list_variants({"time": ["1m", "1h"]}, {})
    assert len({choices["most_validation_cases"] for choices in variants.values()}) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], ["nothing to compare"]),
        (["--networks", "unet,unt,segnt"], ["unt: no network", "segnt: no network"]),
        (["--networks", "unet,unet"], ["is the same as"]),
        (["--networks", "seu2net,unet", "--vary", "attention=se,bam"], ["unet: this network has no setting"]),
        (["--vary", "loss=ce,focal"], ["cannot be 'focal'"]),
        (["--vary", "los=ce,dice"], ["The nearest is loss"]),
        (["--vary", "loss"], ["FIELD=A,B"]),
        (["--vary", "loss=ce,dice", "--set", "loss=bce"], ["contradicts"]),
        (["--vary", "seed=1,2"], ["--seeds"]),
        (["--vary", "split_seed=1,2"], ["must share their cases"]),
        (["--vary", "dims=2,3"], ["only for volumes"]),
        (["--seeds", "0"], ["1 or more"]),
        (["--seeds", "1000000000"], ["the limit is 1,000"]),
        (["--folds", "7"], ["too few"]),
        (["--seeds", "2", "--set", "all_cases=true"], ["no case to score"]),
        (["--seeds", "2", "--precision", "half"], ["float32"]),
    ],
)
def test_a_bad_comparison_is_refused_before_anything_is_written(cli, pictures, tmp_path, options, said):
    outcome = cli("compare", pictures / "train", "--out", tmp_path / "out", *options)
    assert outcome.status == 2
    assert all(words in outcome.err for words in said)
    assert not (tmp_path / "out").exists()


def test_seeds_and_losses_get_one_width_however_the_timing_falls(pictures, tmp_path, monkeypatch):
    data, timings = open_data(pictures / "train", None, trials()), iter([Plan(width=64), Plan(width=8)])
    monkeypatch.setattr("nestseg.workflows.comparing.plans._plan", lambda *_: next(timings))
    choices = {"network": "unet", "time": 60.0, "patch": (32, 32)}
    changes = [{}, {"seed": 1, "loss": "ce"}, {"network": "segnet"}]
    assert [shared_capacity(choices | each, data, "cpu", tmp_path)["width"] for each in changes] == [
        64,
        64,
        8,
    ]


def test_batch_sizes_are_compared_at_one_width(pictures, tmp_path, monkeypatch):
    def timed(choices, *_):
        return Plan(width=128 // choices.get("batch", 8))

    data = open_data(pictures / "train", None, trials())
    monkeypatch.setattr("nestseg.workflows.comparing.plans._plan", timed)
    for batch in (2, 16):
        choices = {"time": 60.0, "batch": batch}
        assert shared_capacity(choices, data, "cpu", tmp_path, varies_batch=True)["width"] == 16


def test_a_test_image_that_is_also_trained_on_is_refused(pictures, tmp_path):
    test = shutil.copytree(pictures / "test", tmp_path / "test")
    for kind in ("images", "masks"):
        shutil.copy(pictures / "train" / kind / "synthetic_004.png", test / kind / "copy.png")
    with pytest.raises(InputError, match=r"copy\.png: is a test case.*synthetic_004"):
        open_data(pictures / "train", test, trials())


@pytest.mark.parametrize(("pattern", "group"), [("vol{}_z{}", None), ("case{}_{}", None), ("x{}-{}", r"x\d")])
def test_a_patient_on_both_sides_is_refused(pictures, tmp_path, pattern, group):
    data = shutil.copytree(pictures, tmp_path / "data")
    for file in list(data.glob("*/*/*.png")):
        is_test = file.parts[-3] == "test"
        file.rename(file.with_stem(pattern.format(int(file.stem[-1]) + 5 * is_test, int(is_test))))
    with pytest.raises(InputError, match="same image or patient") as refusal:
        open_data(data / "train", data / "test", trials(group=group))
    assert len(refusal.value.problems) == 1


def test_test_masks_may_spell_the_one_class_differently_but_not_add_another(pictures, tmp_path):
    test = shutil.copytree(pictures / "test", tmp_path / "test")
    drawn = {file: np.array(Image.open(file)) // 255 for file in sorted(test.glob("masks/*"))}
    for file, mask in drawn.items():
        Image.fromarray(mask).save(file)
    cases = open_data(pictures / "train", test, trials())
    assert np.array_equal(cases.read(cases.test[-1])[1].labels, mask)
    mask[:10] = 2
    Image.fromarray(mask).save(file)
    with pytest.raises(InputError, match="lacks"):
        open_data(pictures / "train", test, trials())
