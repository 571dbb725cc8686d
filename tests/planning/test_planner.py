"""The plan follows the data's measured properties, the budget and the user's choices."""

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from training.synthetic_cases import ball

from nestseg import Cases, InputError, Scan
from nestseg.datasets import open_dataset
from nestseg.model.preprocessing import working_labels
from nestseg.networks.complexity import count_parameters
from nestseg.networks.device import Device
from nestseg.planning import planner, pretrained
from nestseg.planning.choices import (
    gather_choices,
    parse_assignments,
    parse_duration,
    preset_names,
    requested_plan,
)


@pytest.fixture(autouse=True)
def steady_machine(monkeypatch):
    monkeypatch.setattr(pretrained, "find_weights", lambda source: source)
    monkeypatch.setattr(
        planner, "step_seconds", lambda network, shape, *_: shape[0] * count_parameters(network) / 1e8
    )


def pictures(folder, draw, side=128):
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for number in range(8):
        random = np.random.default_rng(number)
        mask = np.uint8(draw(*np.mgrid[:side, :side], random))
        Image.fromarray(mask).save(folder / f"masks/{number}.png")
        Image.fromarray(60 * mask + random.integers(0, 90, mask.shape, np.uint8)).save(
            folder / f"images/{number}.png"
        )
    return folder


def lines(rows, columns, random):
    return (rows + columns + random.integers(32)) % 32 < 4


def blob(rows, columns, random):
    return np.hypot(rows - 256 - random.integers(-40, 40), columns - 256 - random.integers(-40, 40)) < 150


def volumes(folder, shape, spacing, radius, *, hounsfield):
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - np.divide(shape, 2)) * spacing
    mask = np.uint8(np.linalg.norm(offsets, axis=-1) < radius)
    body = np.linalg.norm(offsets[..., :2], axis=-1) < 0.4 * shape[0] * spacing[0]
    for number in range(3):
        image = np.random.default_rng(number).normal(1000.0 * body + 100 * mask - 1000 * hounsfield, 15)
        for kind, array in (("images", image.astype(np.int16)), ("masks", mask)):
            nibabel.save(nibabel.Nifti1Image(array, np.diag([*spacing, 1])), folder / kind / f"{number}.nii")
    return folder


def planned(folder, spent=0, **options):
    request = requested_plan(gather_choices(None, options))
    dataset = open_dataset(folder, request)
    plan = planner.make_plan(request, dataset, dataset.cases, Device.select("cpu"), spent)
    return plan, planner.describe_model(plan, dataset, dataset.cases)


def test_thin_structures_keep_their_resolution_and_a_framed_object_does_not(tmp_path):
    thin, _ = planned(pictures(tmp_path / "thin", lines))
    framed, _ = planned(pictures(tmp_path / "framed", blob, 512))
    assert (thin.scale, thin.size, thin.stride) == (1, None, 2)
    assert framed.size[0] <= 160
    assert framed.stride == 4


@pytest.mark.parametrize("budget", [{"time": "48h"}, {"steps": 50_000}, {"epochs": 50_000}])
def test_a_longer_budget_buys_resolution_and_a_larger_model(tmp_path, budget):
    data = pictures(tmp_path, blob, 512)
    short, long = planned(data, time="1m")[0], planned(data, **budget)[0]
    assert (short.effort, short.frozen_stages, long.frozen_stages) == (0, 2, 0)
    assert (long.width, long.depth) > (short.width, short.depth)
    assert long.size >= short.size
    assert long.elastic > short.elastic


def photographs(folder, draw):
    for file in (pictures(folder, draw, 512) / "images").iterdir():
        Image.fromarray(np.array(Image.open(file))[..., None] // np.uint8([1, 2, 3])).save(file)
    return folder


def test_framed_objects_in_colour_get_the_transformer_once_it_has_the_steps(tmp_path, monkeypatch):
    data = photographs(tmp_path / "large", blob)
    plan, _ = planned(data, steps=600)
    assert (plan.effort, plan.encoder, plan.size, plan.tile) == (1, "dinov2-small", (224, 0), (224, 224))
    assert plan.pretrained == "facebook/dinov2-small" and plan.learning_rate * plan.encoder_rate < 1e-4
    assert planned(data, steps=400)[0].encoder == "resnet18"
    assert planned(photographs(tmp_path / "thin", lines), effort=1)[0].encoder == "resnet18"
    small = photographs(tmp_path / "small", lambda rows, columns, _: np.hypot(rows - 200, columns - 300) < 22)
    assert planned(small, effort=1)[0].encoder == "resnet18"
    assert planned(data, effort=1, encoder_rate=0.3)[0].encoder == "resnet18"
    monkeypatch.setattr(pretrained, "find_weights", lambda source: "resnet" in source)
    plan, _ = planned(data, steps=600)
    assert (plan.effort, plan.encoder, plan.encoder_rate) == (0, "resnet18", 0.3) and plan.pretrained


def test_black_padding_gives_an_object_no_side(tmp_path):
    def leftish(rows, columns, random):
        return np.hypot(rows - random.integers(100, 400), columns - 128) < 20

    data = photographs(tmp_path, leftish)
    assert planned(data)[0].flips == (0,)
    for file in (data / "images").iterdir():
        Image.fromarray(np.array(Image.open(file)) * (np.arange(512) < 256)[:, None]).save(file)
    assert planned(data)[0].flips == (0, 1)


def test_a_long_run_sees_a_thin_class_at_a_finer_stride_and_averages_mirror_images(tmp_path):
    short, long = (planned(pictures(tmp_path / str(n), lines, 512), effort=n)[0] for n in (1, 2))
    assert (long.stride, long.width, long.depth) == (2, 32, 3)
    assert long.average_flips and not short.average_flips


def test_the_highest_effort_sees_a_large_organ_in_3_d_at_full_resolution(tmp_path):
    plan, _ = planned(volumes(tmp_path, (160, 160, 80), (2, 2, 2), 60, hounsfield=True), effort=4)
    assert (plan.dims, plan.stride, plan.depth, plan.spacing) == (3, 1, 4, (2, 2, 2))
    assert np.prod(plan.patch) > 100**3


@pytest.mark.parametrize(
    ("spacing", "axis", "neighbours"), [((4.7, 4.7, 3), 2, 1), ((2, 2, 10), 2, 0), ((5, 2, 2), 0, 1)]
)
def test_slices_go_across_a_clearly_thick_axis_and_distant_ones_are_no_channels(
    tmp_path, spacing, axis, neighbours
):
    plan, _ = planned(volumes(tmp_path, (48, 48, 24), spacing, 30, hounsfield=False), dims=2)
    assert (plan.slice_axis, plan.neighbours) == (axis, neighbours)


def test_a_volume_is_not_mirrored_where_its_class_keeps_to_one_side():
    def flips(centre):
        mask = ball((32, 32, 24), centre, 4)
        return planned(Cases([Scan(head(n, 50)[0], np.eye(4)) for n in range(3)], [mask] * 3))[0].flips

    assert (flips((15.5, 16, 12)), flips((8, 16, 12))) == ((2,), ())


def test_blank_margins_are_not_skipped_where_a_class_lies_in_them():
    def skips(centre):
        scans = [Scan(head(n, 50)[0], np.eye(4)) for n in range(3)]
        return planned(Cases(scans, [ball((32, 32, 24), centre, 4)] * 3))[0].skip_blank

    assert (skips((16, 16, 12)), skips((2, 2, 2))) == (True, False)


def test_choices_stand_and_every_other_change_has_a_reason(tmp_path):
    plan, _ = planned(pictures(tmp_path, lines), batch=3, patch=(48, 32), stride=1, encoder="none")
    assert (plan.batch, plan.patch, plan.stride, plan.encoder, plan.pretrained) == (
        3,
        (48, 32),
        1,
        None,
        None,
    )
    assert plan.model_dump(exclude_defaults=True).keys() - {"reasons"} <= plan.reasons.keys()


def test_a_named_network_is_as_published_but_for_its_width(tmp_path):
    plan, _ = planned(pictures(tmp_path, lines), network="ra-unet++")
    assert plan.network_settings.keys() == {"width"}
    assert plan.pretrained is None


def test_weights_that_cannot_be_had_are_recorded_as_absent(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "find_weights", lambda source: None)
    plan, _ = planned(pictures(tmp_path, lines))
    assert plan.pretrained is None
    assert "from scratch" in plan.reasons["pretrained"]


def test_small_mri_is_seen_whole_and_thick_slices_are_not_pooled_first(tmp_path):
    plan, model = planned(volumes(tmp_path, (40, 40, 16), (1, 1, 4), 12, hounsfield=False))
    assert (plan.dims, plan.flips, plan.pooling[0]) == (3, (2,), (1, 2, 2))
    assert model.preprocessing.windows == (None,)


@pytest.mark.parametrize(("radius", "is_organ"), [(40, True), (6, False)])
def test_large_ct_is_windowed_and_only_an_organ_s_density_is_varied(tmp_path, radius, is_organ):
    plan, model = planned(volumes(tmp_path, (160, 160, 40), (2, 2, 4), radius, hounsfield=True))
    (window,) = model.preprocessing.windows
    assert (plan.dims, plan.neighbours, window.unit) == (*((2, 1) if is_organ else (3, 0)), "hounsfield")
    assert -200 < window.low < 100 < window.high < 400
    assert bool(plan.object_contrast) == is_organ


@pytest.mark.parametrize(("sides", "are_lesions"), [((2, 4, 8), True), ((5, 5, 6), False)])
def test_a_dark_class_in_an_organ_is_lesions_only_if_its_bulk_varies(tmp_path, sides, are_lesions):
    volumes(tmp_path, (64, 64, 32), (2, 2, 4), 40, hounsfield=True)
    for number, side in enumerate(sides):
        for kind, change in (("images", -60), ("masks", 1)):
            file = nibabel.load(tmp_path / kind / f"{number}.nii", mmap=False)
            array = np.asarray(file.dataobj)
            array[28 : 28 + side, 28 : 28 + side, 14:18] += change
            nibabel.save(nibabel.Nifti1Image(array, file.affine), file.get_filename())
    plan, _ = planned(tmp_path)
    assert plan.lesion_classes == ((1, 2) if are_lesions else None)
    assert max(plan.lesion_contrast) < 0


def test_a_budget_that_checking_has_used_up_is_refused(tmp_path):
    with pytest.raises(InputError, match="too little of --time"):
        planned(pictures(tmp_path, lines), spent=55, time="1m")


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("5m", 300), ("1h30m", 5400), ("2 min", 120)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["bach=4"], "nearest is batch"),
        (["batch=0"], "cannot be 0"),
        (["time=5x"], "not a duration"),
        (["steps=5", "epochs=5"], "only one"),
    ],
)
def test_bad_choices_name_their_remedy(assignments, message):
    with pytest.raises(InputError, match=message):
        gather_choices(None, parse_assignments(assignments))


@pytest.mark.parametrize("preset", preset_names())
def test_an_option_replaces_a_preset_s_budget(preset):
    assert gather_choices(preset, {"time": "2m"}).keys() & {"time", "steps", "epochs"} == {"time"}


def test_small_objects_beside_a_large_one_survive_the_working_resolution():
    mask = ball((512, 512), 220, 170)
    for number in range(10):
        mask |= ball(mask.shape, (40 + 45 * number, 470), 3.5)
    plan, model = planned(Cases([np.float32(mask) + seed for seed in range(2)], [mask] * 2))
    working = working_labels(np.uint8(mask), Scan(mask), model.preprocessing)
    assert plan.scale < 1
    assert ndimage.label(working)[1] == 11


def head(seed, tissue, air=0):
    body, organ = (ball((32, 32, 24), (16, 16, 12), radius) for radius in (14, 6))
    return np.where(body, np.random.default_rng(seed).normal(tissue * (1 + organ), tissue / 5), air), organ


def test_8_bit_mri_is_standardised_and_padded_ct_is_windowed_unless_that_is_switched_off():
    def cases(images):
        return Cases([Scan(image, np.eye(4)) for image in images], [head(0, 1)[1]] * 3)

    assert planned(cases(np.uint8(head(n, 60 + 40 * n)[0].clip(0, 255)) for n in range(3)))[0].window is None
    padded = cases(np.int16(np.where(np.arange(24) < 2, -8192, head(n, 40, -1000)[0])) for n in range(3))
    plan = planned(padded)[0]
    assert (plan.window_unit, plan.window[0] < 80 < plan.window[1] < 300) == ("hounsfield", True)
    assert planned(padded, window="none")[1].preprocessing.windows == (None,)


@pytest.mark.parametrize("millimetres", [4e-6, 2.5e-4, 100])
def test_a_spacing_keeps_its_digits_at_any_scale(millimetres):
    scans = [Scan(head(n, 50)[0], np.diag([millimetres] * 3 + [1])) for n in range(2)]
    assert planned(Cases(scans, [head(0, 1)[1]] * 2))[0].spacing == (millimetres,) * 3


@pytest.mark.parametrize(("radius", "is_large"), [(6, False), (100, True)])
def test_an_object_s_size_is_read_from_the_image_around_its_stroke(radius, is_large):
    strokes = np.full((300, 300), 255, np.uint8)
    strokes[150, 147:153], strokes[5, 20:200] = 1, 0
    images = [
        ball(strokes.shape, 150, radius) + np.random.default_rng(n).normal(0, 0.2, strokes.shape)
        for n in (0, 1)
    ]
    plan = planned(Cases(images, [strokes] * 2), unlabelled=255)[0]
    assert (plan.size, plan.scale, plan.probe) == ((128, 0) if is_large else None, 1, "dinov2-small")


def test_a_monolayer_is_planned_by_its_cells_and_not_by_their_union(tmp_path):
    def cells(rows, columns, random):
        return 1 + (rows + random.integers(32)) // 32 * 14 + columns // 32

    plan, model = planned(pictures(tmp_path, cells, 384), instances=True)
    assert plan.size is None
    assert 15 < 32 * plan.scale < 28
    assert model.target.finds_objects
    assert model.finish.edge_cores


def test_slender_classes_get_reach_in_place_of_detail(tmp_path):
    def grids(rows, columns, random):
        first, second = ((rows + shift) % 384 for shift in (0, 192))
        return sum(
            value * ((each < 160) & ((each % 16 < 6) | (columns < 6)))
            for value, each in ((1, first), (2, second))
        )

    assert planned(pictures(tmp_path / "two", grids, 384))[0].scale == pytest.approx(8 / 12, abs=0.02)
    assert planned(pictures(tmp_path / "one", lambda *given: grids(*given) > 0, 384))[0].scale == 1
