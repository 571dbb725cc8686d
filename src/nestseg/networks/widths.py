"""Scaling a network whose published first stage has 64 channels."""

PUBLISHED_WIDTH = 64


def scaled(channels: int, width: int) -> int:
    """What a published layer of `channels` has when the first stage has `width`.

    Layers narrower than the first stage keep a multiple of 8, which CPUs compute much faster.
    """
    exact = channels * width / PUBLISHED_WIDTH
    if channels >= PUBLISHED_WIDTH:
        return round(exact)
    return min(width, 8 * max(1, round(exact / 8)))
