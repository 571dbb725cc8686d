"""How fast `predict nuclei` takes a synthetic slide, in how much memory, and whether its seams show.

python benchmarks/slides.py PICTURES OUT --gigapixels 1                 # all tissue
python benchmarks/slides.py PICTURES OUT --gigapixels 10 --tissue 0.1
python benchmarks/slides.py PICTURES OUT --seams                        # object F1 against the whole picture
python benchmarks/slides.py PICTURES OUT --volume 8 --model MODEL       # an OME-Zarr volume of 8 GB
python benchmarks/slides.py PICTURES OUT --gigapixels 10 --tissue 0.1 --page   # `view`, in Chromium

PICTURES is a folder of stained sections of at least 768 pixels a side.
OpenVINO is kept out, as in the base install.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from functools import cache
from itertools import product
from math import isqrt
from pathlib import Path

import numpy as np
import tifffile
from imagecodecs import jpeg8_encode
from PIL import Image

sys.modules["openvino"] = None

import nestseg  # noqa: E402
from nestseg.formats import read_mask  # noqa: E402
from nestseg.labels.numbering import shared_pixels, sizes_of  # noqa: E402
from nestseg.slides import segmenting  # noqa: E402

TILE, SIDE, GLASS = 256, 768, 243
CALIBRATION = {"resolution": (4e4, 4e4), "resolutionunit": "centimeter"}
FIRST_TILE = """async () => {
  const canvas = document.getElementById("slide-canvas");
  while (!canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data[3])
    await new Promise(requestAnimationFrame);
}"""
NEW_VIEW = """async (keys) => {
  const [began, ask, decode] = [performance.now(), fetch, createImageBitmap];
  let waiting = 0, ended;
  fetch = (where, how) => ((waiting += where.includes("/tile")), ask(where, how));
  createImageBitmap = (blob) => decode(blob).finally(() => waiting--);
  const canvas = document.getElementById("slide-canvas");
  for (const key of keys) canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
  for (let calm = 0; calm < 2; calm = waiting ? 0 : calm + 1) {
    await new Promise(requestAnimationFrame);
    if (!calm) ended = performance.now();
  }
  [fetch, createImageBitmap] = [ask, decode];
  return ended - began;
}"""


def mosaic(folder, count=4):
    files = sorted(folder.iterdir())
    pictures = [
        np.asarray(Image.open(files[at % len(files)]).convert("RGB"))[:SIDE, :SIDE] for at in range(count**2)
    ]
    return np.vstack([np.hstack(pictures[row::count]) for row in range(count)])


def write_slide(target, pattern, gigapixels, tissue):
    """Each distinct tile is encoded once. The tissue is a square in the middle."""
    side = isqrt(int(gigapixels * 1e9)) // TILE * TILE
    low = int(side * (1 - tissue**0.5) / 2)
    high = low + int(side * tissue**0.5)
    with tifffile.TiffWriter(target, bigtiff=True) as tiff:
        for step in (1, 4, 16, 64):
            small = np.asarray(Image.fromarray(pattern).reduce(step))

            @cache
            def encoded(rows, columns, small=small):
                tile = np.full((TILE, TILE, 3), GLASS, np.uint8)
                ys, xs = (
                    np.arange(start, start + stop - first) % len(small)
                    for start, first, stop in (rows, columns)
                )
                tile[slice(*rows[1:]), slice(*columns[1:])] = small[np.ix_(ys, xs)]
                return jpeg8_encode(tile, 85)

            spans = []
            for start in range(0, side // step, TILE):
                first, stop = np.clip([low // step - start, high // step - start], 0, TILE).tolist()
                spans.append(((start + first) % len(small), first, stop) if stop > first else (0, 0, 0))
            tiff.write(
                (encoded(*pair) for pair in product(spans, spans)),
                shape=(side // step, side // step, 3),
                dtype="u1",
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="rgb",
                **({"subifds": 3, **CALIBRATION} if step == 1 else {"subfiletype": 1}),
            )
    return side**2 / 1e6, (high - low) ** 2 / 1e6


def seams(pattern, out):
    segmenting.ONE_BLOCK = 0  # or a slide this small would have none
    with tifffile.TiffWriter(out / "slide.tif") as tiff:
        tiff.write(pattern, tile=(TILE, TILE), subifds=1, **CALIBRATION)
        tiff.write(pattern[::4, ::4], tile=(TILE, TILE), subfiletype=1)
    whole = nestseg.load("nuclei").predict(pattern)
    for tiles in (segmenting.TILES_IN_BLOCK, 1):
        segmenting.TILES_IN_BLOCK = tiles
        blocks = read_mask(
            nestseg.predict("nuclei", out / "slide.tif", out / "masks", overwrite=True)[0]
        ).array
        first, second, counts = shared_pixels(blocks, whole)
        matched = np.count_nonzero(3 * counts > sizes_of(blocks)[first] + sizes_of(whole)[second])
        score = 2 * matched / (int(blocks.max()) + whole.max())
        print(f"{blocks.max()} objects in blocks of {tiles}² tiles, {whole.max()} whole: F1 {score:.3f}")


def page(slide, model):
    """From the command to the first tile, and from a key to the last tile of each new view."""
    from playwright.sync_api import sync_playwright

    command = [sys.executable, "-m", "nestseg", "view", model, slide, "--no-browser"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        tab, began = browser.new_page(viewport={"width": 1400, "height": 900}), time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                tab.goto(server.stdout.readline())
                tab.evaluate(FIRST_TILE)
                print(f"open in {time.perf_counter() - began:.2f} s; new views in ms:", end="")
                for keys in [["+"]] * 7 + [["ArrowRight"] * 7, ["ArrowDown"] * 4] * 2:
                    tab.wait_for_timeout(500)
                    print(f" {tab.evaluate(NEW_VIEW, keys):.0f}", end="")
                print()
            finally:
                server.terminate()


def write_volume(target, gigabytes):
    """Bright balls in 16 bits, as OME-Zarr. One chunk is written, and the others are links to it."""
    import zarr

    chunk = (np.linalg.norm(np.indices((64, 256, 256)).T % 64 - 32, axis=-1).T < 10) * np.uint16(900) + 100
    counts = (max(round(gigabytes * 1e9 / chunk.nbytes / 64), 1), 8, 8)
    group = zarr.open_group(target, mode="w", zarr_format=2)
    array = group.create_array(
        "0", shape=np.multiply(counts, chunk.shape).tolist(), chunks=chunk.shape, dtype="u2"
    )
    array[:64, :256, :256] = chunk
    for place in list(np.ndindex(counts))[1:]:
        (target / "0" / ".".join(map(str, place))).hardlink_to(target / "0/0.0.0")
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1]}]}
    axes = [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "zyx"]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
    return (array.size / 1e6,) * 2


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("pictures", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--gigapixels", type=float, default=1)
    parser.add_argument("--tissue", type=float, default=1)
    parser.add_argument("--seams", action="store_true")
    parser.add_argument("--page", action="store_true")
    parser.add_argument("--volume", type=float, metavar="GIGABYTES")
    parser.add_argument("--model", default="nuclei")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.seams:
        return seams(mosaic(options.pictures, 6), options.out)
    segmenting.ONE_BLOCK = 0
    if options.volume:
        pixels, tissue = write_volume(slide := options.out / "volume.zarr", options.volume)
    else:
        slide = options.out / "slide.tif"
        pixels, tissue = write_slide(slide, mosaic(options.pictures), options.gigapixels, options.tissue)
    if options.page:
        return page(slide, options.model)
    began, cpu = time.perf_counter(), time.process_time()
    kind = "tiff" if options.volume else "geojson"
    nestseg.predict(options.model, slide, options.out / "masks", format=kind, overwrite=True)
    took, cpu = time.perf_counter() - began, time.process_time() - cpu
    with (options.out / "masks/objects.csv").open() as rows:
        count = sum(1 for _ in rows) - 1
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{pixels:,.0f} megapixels, {tissue:,.0f} of tissue, {count:,} nuclei: {took:.1f} s, ",
        end="",
    )
    print(f"{cpu:.1f} CPU s, {tissue / took:.2f} megapixels of tissue a second, {memory:.2f} GB")


if __name__ == "__main__":
    main()
