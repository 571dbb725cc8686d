"""Synthetic films of cells that move, divide and leave."""

from itertools import count, pairwise

import numpy as np
from scipy.spatial import KDTree


def synthetic_film(seed, frames=12, side=160, cells=40, speed=2.5, radius=6.0):
    """(frames, rows, columns) of true numbers. Both daughters of a division have new ones."""
    random, numbers = np.random.default_rng(seed), count(1)
    places, moves = random.uniform(0, side, (cells, 2)), random.normal(0, speed, (cells, 2))
    radii, own = random.uniform(0.8, 1.2, cells) * radius, np.array([next(numbers) for _ in range(cells)])
    pixels, film = np.moveaxis(np.indices((side, side)), 0, -1), []
    for _ in range(frames):
        for _ in range(10):  # cells push each other aside
            apart = places[:, None] - places
            gaps = np.linalg.norm(apart, axis=-1) + 1e-9
            places += (apart * ((0.9 * (radii[:, None] + radii) - gaps).clip(0) / gaps)[..., None]).sum(1) / 3
        distances, nearest = KDTree(places).query(pixels)
        film.append(own[nearest] * (distances < radii[nearest]))
        moves = 0.7 * moves + random.normal(0, 0.7 * speed, moves.shape)
        places, radii = places + moves, radii * 1.01
        for at in np.flatnonzero(random.random(len(own)) < 0.02):
            offset = 0.7 * radii[at] * np.array([np.cos(angle := random.uniform(0, np.pi)), np.sin(angle)])
            radii[at], own[at], places[at] = 0.75 * radii[at], next(numbers), places[at] - offset
            places, moves = np.vstack([places, places[at] + 2 * offset]), np.vstack([moves, moves[at]])
            radii, own = np.append(radii, radii[at]), np.append(own, next(numbers))
        stays = (abs(places - side / 2) < side / 2 + radius).all(1)
        places, moves, radii, own = places[stays], moves[stays], radii[stays], own[stays]
    return np.array(film, np.uint16)


def numbered_afresh(film, seed=0):
    """As a program that sees one frame at a time would number them."""
    random, frames = np.random.default_rng(seed), []
    for frame in film:
        present, places = np.unique(np.append(0, frame), return_inverse=True)
        frames.append(np.append(0, 1 + random.permutation(len(present) - 1))[places[1:]].reshape(frame.shape))
    return np.array(frames, np.uint16)


def links(film, truth):
    """Each frame, with a true object of it and one of the next that have one number in `film`."""
    owners = [
        dict(zip(a[b > 0].tolist(), b[b > 0].tolist(), strict=True)) for a, b in zip(film, truth, strict=True)
    ]
    return {
        (k, now[n], then[n])
        for k, (now, then) in enumerate(pairwise(owners))
        for n in now.keys() & then.keys()
    }
