"""What clicks and boxes change, with a stand-in for SAM that outlines a region of one grey."""

import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.painting.prompts import Prompt, Prompter
from nestseg.painting.prompts.posterior import depths
from nestseg.painting.prompts.sam import Features
from nestseg.painting.prompts.shapes import dice
from nestseg.painting.prompts.slices import Slices, Window, zoomed
from nestseg.painting.prompts.views import Encoder
from nestseg.scans import Scan


class OneGrey:
    encoded = 0

    def encode(self, picture):
        self.encoded += 1
        maps = [F.avg_pool2d(torch.tensor(picture).permute(2, 0, 1)[None] / 255, k) for k in (4, 8, 16)]
        return Features(maps, maps[2][0].permute(1, 2, 0))

    def decode(self, features, marks, mask=None, several=True):
        grey, marks = features.embeddings[0][0, 0].numpy(), np.array(marks)
        seeds = marks[marks[:, 2] == 1]
        cell = tuple(((seeds[0] if len(seeds) else marks[:2].mean(0))[:2] * len(grey)).astype(int))
        logits = 40 * (0.2 - np.abs(grey - grey[cell]))
        pieces = ndimage.label(logits > 0)[0]
        logits[(pieces > 0) & (pieces != pieces[cell])] = -8
        return np.stack([logits] * (3 if several else 1)), np.full(3 if several else 1, 0.9)


@pytest.fixture
def prompter():
    prompter = Prompter()
    prompter._encoder = Encoder(OneGrey())
    return prompter


def ball(shape, centre, radius):
    return (
        sum((axis - at) ** 2 for axis, at in zip(np.indices(shape, sparse=True), centre, strict=True))
        <= radius**2
    )


def scan_of(*masks, **fields):
    return Scan(sum(np.uint8(120) * mask for mask in masks), **fields)


def after(prompter, scan, shown, prompt, earlier=(), objects=None):
    labels = shown.astype(np.uint8)
    answer = prompter.answer(scan, labels.copy(), prompt, earlier, objects)
    labels[answer.box][answer.where] = answer.labels[answer.where]
    return labels


def test_a_click_adds_one_object_and_leaves_the_others_as_they_are(prompter):
    first, second, third = (ball((120, 200), (60, x), 22) for x in (35, 100, 165))
    ragged = first & (np.indices(first.shape).sum(0) % 7 > 0)
    labels = after(prompter, scan_of(first, second, third), ragged, Prompt((60, 100), 1))
    assert np.array_equal(labels[:, :65], ragged[:, :65])
    assert dice(labels[:, 65:] == 1, second[:, 65:]) > 0.93


def test_it_zooms_in_on_a_small_object(prompter):
    small = ball((900, 1200), (700, 300), 14)
    assert dice(after(prompter, scan_of(small), 0 * small, Prompt((700, 300), 2)) == 2, small) > 0.9


def test_a_click_on_the_background_takes_off_what_does_not_belong(prompter):
    disc = ball((120, 120), (60, 50), 25)
    shown = disc | ball(disc.shape, (60, 82), 16)
    assert dice(after(prompter, scan_of(disc), shown, Prompt((60, 86), 0)) == 1, disc) > 0.95


def test_a_class_within_another_survives_a_click_on_the_outer(prompter):
    disc, cup = (ball((128, 128), (64, 64), radius) for radius in (40, 18))
    labels = after(prompter, scan_of(disc), 2 * cup, Prompt((64, 93), 1))
    assert np.array_equal(labels == 2, cup) and dice(labels == 1, disc & ~cup) > 0.9


def test_a_neighbour_of_a_numbered_object_becomes_an_object_of_its_own(prompter):
    first, second = ball((100, 100), (50, 36), 12), ball((100, 100), (50, 58), 9)
    scan = Scan(np.uint8(120) * first + np.uint8(240) * second)
    answer = prompter.answer(scan, first.astype(np.uint8), Prompt((50, 57), 1), objects=first.astype(int))
    assert not first[answer.box][answer.where].any()
    assert 2 * (answer.piece & second[answer.box]).sum() / (answer.piece.sum() + second.sum()) > 0.85


def test_a_long_vessel_changes_only_near_the_click(prompter):
    vessel = np.zeros((100, 600), bool)
    vessel[48:53, 10:590] = True
    labels = after(prompter, scan_of(vessel), vessel, Prompt((50, 300), 0))
    changed = np.flatnonzero((labels != vessel).any(0))
    assert changed.min() > 240 and changed.max() < 360


@pytest.mark.parametrize("shape", [(1, 9), (7, 300), (64, 48), (20, 24, 5), (3, 30, 30)])
def test_every_click_is_obeyed_and_stays_so(prompter, shape):
    random = np.random.default_rng(0)
    values = ndimage.gaussian_filter(random.normal(size=shape), 2).astype(np.float32)
    scan, labels, earlier = Scan(values, np.eye(4) if len(shape) == 3 else None), np.zeros(shape), []
    for index in random.choice(values.size, 6, replace=False):
        prompt = Prompt(np.unravel_index(index, shape), int(random.integers(3)))
        labels = after(prompter, scan, labels, prompt, earlier)
        earlier.append(prompt)
        assert all(labels[each.point] == each.label for each in earlier)


def test_a_box_replaces_the_object_in_it_and_a_background_box_clears_it(prompter):
    disc, other = ball((120, 200), (60, 50), 25), ball((120, 200), (60, 150), 25)
    scan, shown = scan_of(disc, other), np.roll(disc, 5, 0) | other
    labels = after(prompter, scan, shown, Prompt((88, 78), 1, (32, 22)))
    assert dice(labels == 1, disc | other) > 0.97
    assert np.array_equal(after(prompter, scan, labels, Prompt((0, 0), 0, (119, 99))), other)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("is_box", [False, True])
def test_one_prompt_outlines_a_ball_through_the_slices_of_any_plane(prompter, axis, is_box):
    centre, across = np.array([24, 30, 20]), 13 * (np.arange(3) != axis)
    organ = ball((56, 60, 64), centre, 12)
    scan = scan_of(organ, ball(organ.shape, (24, 30, 50), 9), affine=np.eye(4))
    box = Prompt(tuple(centre - across), 1, tuple(centre + across))
    labels = after(prompter, scan, 0 * organ, box if is_box else Prompt(tuple(centre), 1, axis=axis))
    assert dice(labels == 1, organ) > 0.9


def test_few_of_many_thin_slices_are_encoded(prompter):
    organ = ball((96, 96, 200), (48, 48, 100), 36)
    labels = after(prompter, scan_of(organ, affine=np.eye(4)), 0 * organ, Prompt((48, 48, 100), 1))
    assert dice(labels == 1, organ) > 0.93 and prompter._encoder.sam.encoded < 22


def test_a_click_on_volumes_in_time_changes_its_own_time_point(prompter):
    organ = np.stack([ball((32, 32, 12), (16, 16, 6), 5)] * 3, -1)
    scan = scan_of(organ, affine=np.eye(4), time_axis=3)
    labels = after(prompter, scan, 0 * organ, Prompt((16, 16, 6, 1), 1))
    assert not labels[..., ::2].any() and dice(labels[..., 1] == 1, organ[..., 1]) > 0.8


@pytest.mark.parametrize("point", [(5, 20), (-1, 3), (2,), (1.5, 2)])
def test_a_point_off_the_grid_is_refused(prompter, point):
    with pytest.raises(InputError, match=r"not on the scan's grid \(10, 20\)"):
        after(prompter, Scan(np.zeros((10, 20))), np.zeros((10, 20)), Prompt(point, 1))


def test_a_click_goes_before_the_encoding_of_the_next_scan(prompter):
    disc, sam = ball((64, 64), (32, 32), 20), prompter._encoder.sam
    is_preparing, is_clicking, encode, order = threading.Event(), threading.Event(), sam.encode, []

    def in_turns(picture):
        if threading.current_thread() is preparing:
            is_preparing.set()
            is_clicking.wait(20)
            prompter._give_way()
        is_clicking.set()
        order.append(threading.current_thread())
        return encode(picture)

    sam.encode, given = in_turns, (prompter, scan_of(disc), 0 * disc, Prompt((32, 32), 1))
    preparing = threading.Thread(target=prompter.prepare, args=[scan_of(~disc)], daemon=True)
    clicking = threading.Thread(target=after, args=given, daemon=True)
    preparing.start()
    is_preparing.wait(20)
    clicking.start()
    preparing.join(40)
    assert order == [clicking, preparing]


def test_depths_are_close_to_euclidean():
    masks = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(11, 40, 50)), (0, 4, 4)) > 0
    exact = np.array([ndimage.distance_transform_edt(np.pad(each, 1))[1:-1, 1:-1] for each in masks])
    assert np.allclose(depths(masks, (20, 9)), (exact[:, 20, 9], exact.max((1, 2))), rtol=0.12, atol=0.8)


def test_a_zoomed_window_holds_its_object_and_lies_on_the_slice():
    random = np.random.default_rng(0)
    for _ in range(500):
        whole = Window(0, 0, *random.integers(1, 900, 2).tolist())
        first, second = (Window.at(random.integers(whole.shape).tolist()) for _ in range(2))
        window = zoomed(first.joined(second), whole, random.choice([1.35, 1.9]))
        assert whole.holds(window) and window.holds(first.joined(second))


@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_any_values_and_channels_become_a_picture_with_contrast(channels):
    values = np.tile(np.linspace(3000, 3001, 50, dtype=np.float32)[:, None, None], (1, 40, channels))
    values[20, 20] = np.nan
    slices = Slices(Scan(values.squeeze()))
    picture = slices.picture(0, slices.whole)
    assert picture.shape == (384, 384, 3) and picture[0].max() < 10 and picture[-1].min() > 245


def test_a_correction_mends_the_mistake_through_the_slices_and_spoils_little(prompter):
    organ, other = (ball((90, 60, 40), (at, 30, 20), 14) for at in (25, 68))
    scan, leak = scan_of(organ, other, affine=np.eye(4)), ball(organ.shape, (25, 47, 20), 8) & ~organ
    labels = after(prompter, scan, (organ | leak) + 2 * other, Prompt((25, 50, 20), 0))
    assert labels[leak].mean() < 0.2 and labels[organ].mean() > 0.97 and np.array_equal(labels == 2, other)

    lacking = organ & (np.indices(organ.shape)[0] > 31)
    labels = after(prompter, scan, organ & ~lacking, Prompt((35, 30, 20), 1))
    assert labels[lacking].mean() > 0.8 and dice(labels == 1, organ) > 0.95


def test_one_click_takes_a_stray_island_out_of_a_volume(prompter):
    organ, stray = ball((90, 60, 40), (25, 30, 20), 16), ball((90, 60, 40), (65, 30, 20), 6)
    labels = after(prompter, scan_of(organ, stray, affine=np.eye(4)), organ | stray, Prompt((65, 30, 20), 0))
    assert np.array_equal(labels, organ)


@pytest.mark.parametrize("outer", [17, 44])
def test_a_click_beside_a_cavity_finds_its_wall_and_does_not_take_an_organ_for_one(prompter, outer):
    cavity, whole = (np.dstack([ball((110, 110), (55, 55), radius)] * 5) for radius in (11, outer))
    scan = scan_of(cavity, whole, affine=np.diag([1, 1, 8, 1]))
    labels = after(prompter, scan, cavity, Prompt((55, 69, 2), 2))
    assert np.array_equal(labels == 1, cavity) and dice(labels == 2, whole & ~cavity) > 0.85
