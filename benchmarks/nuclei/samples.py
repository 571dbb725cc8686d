"""Training patches: real pictures at any scale, the same nuclei in other stains, and synthetic ones."""

import math

import numpy as np
import synthetic
import torch
import torch.nn.functional as F
from PIL import Image
from synthetic import blurred, chance, log_uniform, uniform

LEVELS = 3
"""Each picture is also kept at half and at a quarter of its size."""
SPECK_SHARE = 0.08


def kind_of(picture):
    """The data does not name its experiments, but their sizes and backgrounds tell them apart."""
    if picture.shape[:2] == (256, 320):
        return "stained"
    if np.median(picture) > 128:
        return "brightfield"
    return {(256, 256): "small", (520, 696): "screen"}.get(picture.shape[:2], "other")


def without_specks(objects):
    """Some masks number stray pixels as nuclei."""
    areas = np.bincount(objects.ravel())
    is_speck = areas < SPECK_SHARE * typical_area(objects)
    is_speck[np.concatenate([objects[0], objects[-1], objects[:, 0], objects[:, -1]])] = False
    return np.where(is_speck[objects], 0, objects)


def typical_area(objects):
    areas = np.sort(np.bincount(objects.ravel())[1:])
    return areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)]


class Pictures:
    """All pictures in one flat tensor, so that a whole batch is cut from them at once."""

    def __init__(self, pictures, objects):
        levels = [
            np.asarray(Image.fromarray(picture).convert("RGB").reduce(2**level))
            for picture in pictures
            for level in range(LEVELS)
        ]
        self.pixels, self.pixel_layout = _flattened(levels, np.uint8)
        self.objects, self.object_layout = _flattened([without_specks(each) for each in objects], np.int16)
        self.sizes = torch.tensor([2 * math.sqrt(typical_area(each) / math.pi) for each in objects])
        self.moments = torch.tensor([(each.mean(), each.std()) for each in levels[::LEVELS]]).float() / 255
        spots = [np.argwhere(each) / each.shape for each in objects]
        self.spots = torch.tensor(
            np.stack([each[np.arange(256) * len(each) // 256] for each in spots])
        ).float()
        ranges = [
            (np.median(picture[each == 0]), np.percentile(picture[each > 0], 85))
            for picture, each in zip(pictures, objects, strict=True)
        ]
        self.ranges = torch.tensor(ranges).float() / 255
        kinds = np.array([kind_of(picture) for picture in pictures])
        self.is_dark = torch.tensor(~np.isin(kinds, ["stained", "brightfield"]))
        self.is_stained = torch.tensor(kinds == "stained") if "stained" in kinds else self.is_dark
        self.weights = torch.tensor([np.sum(kinds == kind) ** -0.4 for kind in kinds]).float()

    def cut(self, size, side, among=1, exact_share=0.0):
        """Turned patches whose nuclei are `size` across: their pictures' numbers, colours and labels.

        Some are instead cut exactly, pixel for pixel, since interpolation smooths a camera's noise.
        """
        chosen = torch.multinomial(self.weights * among, len(size), replacement=True)
        own = self.sizes[chosen].view_as(size)
        is_exact = chance(size, exact_share)
        step = (own / size).clamp(0.3, 5) ** (1 - is_exact)
        shape = self.object_layout[chosen, 1:, None, None]
        on_nucleus = self.spots[chosen, torch.randint(256, chosen.shape)][..., None, None]
        centre = torch.lerp(uniform(size, 0, 1, 2), on_nucleus, chance(size, 0.7)) * shape
        line, angle = torch.arange(side) - (side - 1) / 2, uniform(size, 0, 2 * math.pi)
        rows = (line[:, None] + uniform(size, -0.4, 0.4) * side) * log_uniform(size, 0.87, 1.15) * step
        columns = (line + uniform(size, -0.4, 0.4) * side) * (2 * chance(size, 0.5) - 1) * step
        turned = [rows * angle.cos() + columns * angle.sin(), columns * angle.cos() - rows * angle.sin()]
        straight = torch.stack(torch.meshgrid(line, line, indexing="ij")) * (
            2 * uniform(size, 0, 1, 2).round() - 1
        )
        places = torch.lerp(centre + torch.cat(turned, 1), centre.round() + straight, is_exact) / shape
        # Some come from a coarser level than they need, as from a weaker objective.
        level = (step.log2() + 0.4).floor().clamp(min=0)
        level = level + chance(size, 0.3) * (own / 2**level > 11) * (1 - is_exact)
        layout = self.pixel_layout[chosen * LEVELS + level.flatten().clamp(max=LEVELS - 1).long()]
        colours = sum(self.pixels[at] * weight[..., None] for at, weight in _corners(places, layout))
        corners = [
            (self.objects[at, 0], weight) for at, weight in _corners(places, self.object_layout[chosen])
        ]
        inside = sum((objects > 0) * weight for objects, weight in corners)[:, None]
        weights = torch.stack([(objects > 0) * weight for objects, weight in corners], 1)
        objects = torch.stack([objects for objects, _ in corners], 1).gather(
            1, weights.argmax(1, keepdim=True)
        )
        sharpened = ((inside - 0.5) / step.clamp(max=1).sqrt() + 0.5).clamp(0, 1)
        return chosen, colours.movedim(-1, 1) / 255, objects.float() * (inside > 0.5), sharpened


def _flattened(arrays, dtype):
    """The pixels of all arrays, and for each its first pixel, height and width."""
    sizes = [array.shape[0] * array.shape[1] for array in arrays]
    layout = [(first, *array.shape[:2]) for first, array in zip(np.cumsum([0, *sizes]), arrays, strict=False)]
    flat = [array.reshape(size, -1).astype(dtype) for array, size in zip(arrays, sizes, strict=True)]
    return torch.tensor(np.concatenate(flat)), torch.tensor(np.array(layout))


def _corners(places, layout):
    """The four pixels around each place in 0…1, mirrored at the edges, with their bilinear weights."""
    first, shape = layout[:, 0, None, None], layout[:, 1:, None, None]
    places = (1 - (places % 2 - 1).abs()) * shape - 0.5
    for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
        at = places.floor() + torch.tensor(corner).view(2, 1, 1)
        weight = (1 - (places - at).abs()).prod(1)
        at = torch.minimum(at.long().clamp(min=0), shape - 1)
        yield first + at[:, 0] * shape[:, 1] + at[:, 1], weight


def _sizes(count):
    """Most are near the size that prediction brings nuclei to. The rest let it find that scale."""
    like = torch.empty(count)
    usual = torch.lerp(log_uniform(like, 14, 38), log_uniform(like, 8, 64), chance(like, 0.35))
    return torch.lerp(usual, log_uniform(like, 5, 110), chance(like, 0.12))


def _standardised(images):
    deviation, mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
    return (images - mean) / deviation.clamp(min=0.003)


def photographed(images, size):
    """Through another lens and camera, and standardised as if the patch lay in a larger picture."""
    is_grey, is_inverted = chance(size, 0.1), chance(size, 0.06)
    images = torch.lerp(images, images.mean(1, keepdim=True), is_grey)
    images = blurred(images, (size * log_uniform(size, 0.015, 0.07)).clamp(max=2.5))
    images = images + (images - blurred(images, 1.5)) * chance(size, 0.3) * uniform(size, 0, 1.5)
    noise = torch.lerp(torch.randn_like(images[:, :1]), torch.randn_like(images), _is_colour(images) / 2)
    images = (images + noise * log_uniform(size, 0.002, 0.025)).clamp(1e-4, 1) ** log_uniform(size, 0.7, 1.4)
    images = _standardised(images) * (1 - 2 * is_inverted * (1 - _is_colour(images)))
    return images * log_uniform(size, 0.7, 1.6) + uniform(size, -0.4, 0.4)


def _is_colour(images):
    return (
        (images.amax(1, keepdim=True) - images.amin(1, keepdim=True)).mean((2, 3), keepdim=True) > 1e-3
    ) * 1.0


def _real(pictures, count, side):
    size = _sizes(count)
    chosen, images, objects, inside = pictures.cut(size, side, exact_share=0.35)
    mean, deviation = pictures.moments[chosen].T[..., None, None, None]
    is_changed = chance(size, 0.6)
    gamma = log_uniform(size, 0.55, 1.6) ** is_changed
    images = images.clamp(min=1e-4) ** gamma
    mean, deviation = mean**gamma, ((mean + 2 * deviation) ** gamma - mean**gamma) / 2
    images = (images - mean) / deviation
    is_colour, is_cast = _is_colour(images), is_changed * chance(size, 0.3)
    spread = torch.maximum(is_colour * is_changed, is_cast)
    mixing = torch.eye(3) + (torch.rand(count, 3, 3) - 0.5) * 0.5 * spread[..., 0]
    images = torch.einsum("bij,bjyx->biyx", mixing, images) + uniform(size, -0.8, 0.8, 3) * spread
    images = torch.lerp(images, images.mean(1, keepdim=True), chance(size, 0.1))
    images = torch.lerp(
        images, blurred(images, size * uniform(size, 0.02, 0.08)), is_changed * chance(size, 0.3)
    )
    images = images + synthetic.texture(images, size * 3) * is_changed * log_uniform(size, 0.02, 0.4)
    images = images + torch.randn_like(inside) * is_changed * log_uniform(size, 0.01, 0.35)
    images = torch.lerp(images, _standardised(images), is_changed * chance(size, 0.3))
    images = images * log_uniform(size, 0.7, 1.4) + uniform(size, -0.2, 0.2)
    return images * (1 - 2 * chance(size, 0.06) * (1 - _is_colour(images))), objects, inside


def _restained(pictures, count, side, render):
    size = _sizes(count)
    chosen, images, objects, inside = pictures.cut(size, side, pictures.is_dark)
    low, high = pictures.ranges[chosen].T[..., None, None, None]
    chromatin = ((images[:, :1] - low) / (high - low).clamp(min=0.01)).clamp(0, 1.6)
    if render is synthetic.stained:  # a stain, unlike a glow, ends at the membrane
        chromatin = (0.2 + 0.8 * chromatin) * inside
    return (
        photographed(render(synthetic.around(objects, inside, chromatin, size), size), size),
        objects,
        inside,
    )


def _in_tissue(pictures, count, side):
    """Real stained pictures, under a synthetic counterstain."""
    size = _sizes(count)
    chosen, images, objects, inside = pictures.cut(size, side, pictures.is_stained)
    background = pictures.ranges[chosen, 0].view_as(size)
    chromatin = (images[:, :2].mean(1, keepdim=True) - background).abs()
    typical = (chromatin * inside).sum((2, 3), keepdim=True) / (inside.sum((2, 3), keepdim=True) + 1)
    cells = synthetic.around(
        objects, inside, (0.8 * chromatin / typical.clamp(min=0.15)).clamp(max=1.6), size
    )
    return photographed(synthetic.stained(cells, size), size), objects, inside


def _drawn(count, side, render):
    size = _sizes(count)
    cells = synthetic.cells(size, side, torch.full_like(size, render is synthetic.stained))
    return photographed(render(cells, size), size), cells.objects, cells.inside


def draw(pictures, count, side, real=8):
    """Images, and each pixel's share of background, core and rim. `real` weighs against 8 others."""
    share = count // (real + 8)
    parts = [
        _real(pictures, count - 8 * share, side),
        _restained(pictures, share, side, synthetic.stained),
        _restained(pictures, share, side, synthetic.fluorescent),
        _in_tissue(pictures, share, side),
        _drawn(4 * share, side, synthetic.stained),
        _drawn(share, side, synthetic.fluorescent),
    ]
    images, objects, inside = map(torch.cat, zip(*parts, strict=True))
    highest = F.max_pool2d(objects, 5, 1, 2)
    lowest = -F.max_pool2d(torch.where(objects > 0, -objects, -1e6), 5, 1, 2)
    rim = inside * (highest > lowest)
    return images.clamp(-20, 20), torch.cat([1 - inside, inside - rim, rim], 1)
