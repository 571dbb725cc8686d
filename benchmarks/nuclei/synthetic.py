"""Synthetic nuclei, tissue, stains and microscopes, drawn a batch at a time on torch's default device.

Maps are (batch, 1, side, side). `size` is each sample's nuclear diameter in pixels, (batch, 1, 1, 1).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

HAEMATOXYLIN, EOSIN, BLOOD, DAB = (0.65, 0.72, 0.3), (0.12, 0.92, 0.36), (0.1, 0.78, 0.62), (0.3, 0.57, 0.77)
"""Roughly how much red, green and blue each absorbs."""
TINTS = ((0, 0, 1), (0, 0.4, 1), (0, 1, 1), (0, 1, 0), (1, 0, 0), (1, 0, 1), (0.3, 0.3, 1))


class Cells(NamedTuple):
    objects: Tensor
    inside: Tensor
    """The share of each pixel that lies in a nucleus."""
    chromatin: Tensor
    """How much nuclear stain each pixel holds, about 1 in a dense nucleus."""
    cytoplasm: Tensor
    walls: Tensor


def uniform(like, low, high, channels=1):
    return low + (high - low) * torch.rand(len(like), channels, 1, 1)


def log_uniform(like, low, high, channels=1):
    return uniform(like, math.log(low), math.log(high), channels).exp()


def chance(like, share):
    return (uniform(like, 0, 1) < share).float()


def blurred(maps, sigma, stretch=1.0):
    """A Gaussian blur of each sample's own width, `stretch` times as long in a random direction."""
    side, angle = maps.shape[-1], uniform(maps, 0, math.pi)
    down, across = torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side)
    along, normal = down * angle.cos() + across * angle.sin(), across * angle.cos() - down * angle.sin()
    response = (-2 * (math.pi * sigma) ** 2 * ((along * stretch) ** 2 + normal**2)).exp()
    return torch.fft.irfft2(torch.fft.rfft2(maps) * response, (side, side))


def texture(like, grain, stretch=1.0):
    """Smooth noise of deviation 1."""
    noise = blurred(torch.randn_like(like[:, :1]), grain, stretch)
    return noise / noise.square().mean((2, 3), keepdim=True).sqrt().clamp(min=1e-6)


def warped(maps, grain, reach):
    side = maps.shape[-1]
    line = (torch.arange(side) + 0.5) * 2 / side - 1
    shifts = torch.cat([texture(maps, grain), texture(maps, grain)], 1) * reach * 2 / side
    grid = torch.stack(torch.meshgrid(line, line, indexing="xy")) + shifts
    return torch.nn.functional.grid_sample(maps, grid.movedim(1, -1), "bilinear", "reflection", False)


def _ellipses(size, side, presence):
    """Crowded, bent ellipses: each pixel's nearest, and its distance in radii to that and to the next."""
    count = side // 13 + 2
    blank, each = size.new_zeros(len(size), 1, side, side), count**2
    step = (size * log_uniform(size, 0.95, 1.7)).clamp(min=side / (count - 1))
    lattice = torch.cartesian_prod(torch.arange(count), torch.arange(count)).T[:, None, :, None, None]
    y, x = ((axis - (count - 1) / 2 + uniform(size, -0.33, 0.33, each)) * step for axis in lattice)
    radius = size / 2 * (torch.randn_like(y) * uniform(size, 0.08, 0.3)).clamp(-0.55, 0.55).exp()
    aspect = (torch.randn_like(y).abs() * log_uniform(size, 0.1, 0.45)).clamp(max=0.8).exp()
    angle = uniform(size, 0, math.pi) + torch.randn_like(y) * log_uniform(size, 0.2, 3)
    clustering = torch.sin((y * uniform(size, -1, 1) + x * uniform(size, -1, 1)) / size + uniform(size, 0, 7))
    is_absent = torch.rand_like(y) > presence * (1 + clustering * uniform(size, 0, 1))
    line = torch.arange(side) - (side - 1) / 2
    bend = size * uniform(size, 0.01, 0.06)
    rows, columns = (axis + texture(blank, size / 4) * bend for axis in (line[:, None], line))
    rows, columns = rows - y - 1e4 * is_absent, columns - x
    distances = torch.hypot(
        (rows * angle.cos() + columns * angle.sin()) / (radius * aspect),
        (columns * angle.cos() - rows * angle.sin()) / (radius / aspect),
    )
    first, nearest = distances.min(1, keepdim=True)
    return nearest, first, distances.scatter_(1, nearest, 1e6).amin(1, keepdim=True)


def cells(size, side, is_tissue):
    """Nuclei that are dense, speckled, or pale within a dark membrane, and the cells around them."""
    nearest, first, second = _ellipses(size, side, log_uniform(size, 0.12, 1.5))

    def own(low, high):
        values = low + (high - low) * torch.rand(len(size), (side // 13 + 2) ** 2)
        return values.gather(1, nearest.flatten(1)).view_as(first)

    # Where two nuclei would overlap, both are flattened.
    depth = torch.minimum(1 - first, (second - first) / 2)
    inside = ((1 - first) * size / 2 + 0.5).clamp(0, 1)
    is_pale = own(0, 1) < uniform(size, -0.3, 1.3) * (0.3 + 0.7 * is_tissue)
    body = torch.where(is_pale, own(0.2, 0.65), own(0.8, 1.1))
    membrane = (-((depth / uniform(size, 0.1, 0.28)) ** 2)).exp() * is_pale * uniform(size, 0.2, 0.7)
    membrane = membrane * (1 + 0.3 * texture(first, size / 8))
    grain = texture(first, (size * log_uniform(size, 0.025, 0.08)).clamp(min=0.6)) * uniform(size, 0.03, 0.2)
    foci = (texture(first, size * uniform(size, 0.05, 0.11)) - 1.3).clamp(0, 0.7)
    foci = foci * torch.where(is_tissue > 0, uniform(size, 0, 1.1), uniform(size, -0.8, 1.2))
    dome = 1 - uniform(size, 0, 0.6) * (1 - is_tissue) * first.clamp(max=1) ** 2
    seam = 1 - uniform(size, 0.1, 0.8) * (-(((second - first) * size / 3) ** 2)).exp()
    strength = (own(-1, 0.5) * uniform(size, 0.1, 0.9) * (1 - 0.5 * is_tissue)).exp()
    chromatin = (body + membrane + grain + foci).clamp(min=0.05) * dome * seam * strength * inside
    cytoplasm = ((uniform(size, 1.3, 3) * own(0.8, 1.2) - first) * 6).sigmoid() * own(0.6, 1.2)
    walls = (-(((second - first) * size / 3) ** 2)).exp() * (first > 1.15) * (first < 4)
    return Cells((nearest + 1.0) * (inside > 0.5), inside, chromatin, cytoplasm, walls)


def around(objects, inside, chromatin, size):
    """Real nuclei, with synthetic cytoplasm."""
    cytoplasm = ((blurred(inside, size / 2) - uniform(size, 0.03, 0.25)) * 30).sigmoid()
    return Cells(objects, inside, chromatin, cytoplasm, torch.zeros_like(inside))


def stroma(like, size):
    """Wavy fibres of collagen, between 0 and about 1."""
    fibres = texture(like, (size * log_uniform(size, 0.03, 0.14)).clamp(min=0.6), log_uniform(size, 1, 8))
    fibres = warped(fibres, size * 0.8, size * uniform(size, 0.05, 0.4))
    density = 0.6 + fibres * uniform(size, 0.05, 0.35) + texture(like, size * 0.7) * uniform(size, 0, 0.2)
    return density.clamp(min=0)


def _colour(like, absorption, spread):
    varied = torch.tensor(absorption).view(1, 3, 1, 1) + uniform(like, -spread, spread, 3)
    return torch.nn.functional.normalize(varied.clamp(min=0.02), dim=1)


def stained(cells, size):
    """A section under white light, as with haematoxylin and eosin or an antibody, in RGB of 0…1."""
    inside, outside = cells.inside, 1 - cells.inside
    near = (blurred(inside, size / 5) * 5).clamp(0, 1)
    gaps = texture(inside, size * log_uniform(size, 0.12, 1.2), log_uniform(size, 1, 4))
    tissue = 1 - ((gaps - uniform(size, 0, 2.5)) * log_uniform(size, 3, 15)).sigmoid() * (1 - near)
    granules = 1 + texture(inside, (size * 0.05).clamp(min=0.6)) * uniform(size, 0.03, 0.3)
    body = cells.cytoplasm.clamp(max=1)
    halo = 1 - chance(size, 0.25) * near * uniform(size, 0.3, 1)
    plasma = cells.cytoplasm * granules * uniform(size, 0.15, 1.1) * halo
    matrix = (stroma(inside, size) * (1 - body) + plasma + cells.walls * uniform(size, -0.5, 0.8)).clamp(
        min=0
    )
    matrix = matrix * tissue * (outside + inside * uniform(size, 0.2, 0.9))
    # Cytoplasm and fibres take up some of the nuclear stain too.
    blush = (matrix * uniform(size, 0, 0.3) + plasma * tissue * uniform(size, 0, 0.25)) * outside
    nuclear = (cells.chromatin + blush + 0.15 * inside) * log_uniform(size, 0.6, 2.4)
    # A section is thick, so all of it is mottled by what lies above and below.
    mottle = sum(texture(inside, (size * grain).clamp(min=0.7)) for grain in (0.04, 0.1, 0.25))
    mottle = (mottle * uniform(size, 0.02, 0.2)).exp()
    veil = tissue * log_uniform(size, 0.08, 0.9) * chance(size, 0.7) * (1 + cells.cytoplasm) / 2
    nuclear, matrix = nuclear * mottle.sqrt() + veil * mottle, matrix * mottle
    blood = texture(inside, size * uniform(size, 0.1, 0.2)) + texture(inside, size * 1.5) / 2
    blood = ((blood - 1.5) * 8).sigmoid() * (1 - near) * chance(size, 0.3) * uniform(size, 0.4, 1.5)
    is_antibody = chance(size, 0.12)
    is_brown = is_antibody * (torch.sin(cells.objects * 12.9898) > uniform(size, -1, 1)) * inside
    counterstain = torch.lerp(_colour(size, EOSIN, 0.15), _colour(size, DAB, 0.1), is_antibody)
    absorbed = (
        nuclear * torch.lerp(_colour(size, HAEMATOXYLIN, 0.17), _colour(size, DAB, 0.1), is_brown)
        + matrix * counterstain * log_uniform(size, 0.2, 1.8) * (1 - 0.6 * is_antibody)
        + blood * _colour(size, BLOOD, 0.08)
    )
    return (-absorbed).exp() * uniform(size, 0.88, 1, 3)


def fluorescent(cells, size):
    """Glowing nuclei in haze, among debris, and sometimes with other stains in the other colours."""
    inside, chromatin = cells.inside, cells.chromatin
    plasma = cells.cytoplasm * (0.4 + stroma(inside, size))
    haze = blurred(chromatin, size * log_uniform(size, 0.2, 1)) * uniform(size, 0, 0.7)
    debris = (texture(inside, (size * 0.04).clamp(min=0.6)) - uniform(size, 3, 5.5)).clamp(min=0) * 3
    glow = chromatin + haze + debris + plasma * (1 - inside) * chance(size, 0.35) * uniform(size, 0, 0.2)
    glow = glow + (1 + 0.5 * texture(inside, size * 2)) * log_uniform(size, 0.01, 0.3)
    glow = glow + torch.randn_like(glow) * glow.clamp(min=0).sqrt() * log_uniform(size, 0.01, 0.2)
    tint = torch.tensor(TINTS)[torch.randint(len(TINTS), (len(size),))][..., None, None]
    tint = torch.lerp(torch.ones_like(tint), tint, chance(size, 0.3))
    others = plasma * (1 - 0.7 * inside) * (tint == 0) * uniform(size, 0, 1, 3) * chance(size, 0.4)
    return ((glow * tint + others) * log_uniform(size, 0.3, 1.3)).clamp(0, 1)
