"""How quickly `nestseg label` answers, how much memory it takes, and whether kills lose edits.

    python benchmarks/painting.py picture|ct|folder|kills

The scans and the strokes are synthetic. All but `kills` need Playwright and chromium. Prints JSON.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

import nestseg

SAM_SECONDS = 7
# (down, across, radius), as shares of the slice. The targets and the decoys differ only a little.
TARGETS = [(0.3, 0.3, 0.09), (0.7, 0.3, 0.07)]
DECOYS = [(0.3, 0.7, 0.08), (0.7, 0.7, 0.08)]
PLAIN = (0.57, 0.5, 0.05)
FIRST_STROKES = {"1": [(0.3, 0.25), (0.3, 0.35)], "0": [(0.5, 0.2), (0.5, 0.8)]}
PATIENCE = 60
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

WATCH = """async () => {
  const { stage } = await import("./static/slices.js");
  Object.assign(window, { stage, delays: [] });
  stage.canvas.addEventListener("pointermove", ({ buttons, timeStamp }) => {
    const painted = () => delays.push(performance.now() - timeStamp);
    if (buttons) requestAnimationFrame(() => scheduler.postTask(painted, { priority: "user-blocking" }));
  });
  stage.canvas.addEventListener("pointerup", ({ timeStamp }) => (window.lifted = timeStamp));
  window.place = () => {
    const [{ x, y }, { box }] = [stage.canvas.getBoundingClientRect(), stage];
    return [y + box.y, x + box.x, box.height, box.width];
  };
  /** The share of a disc's unpainted pixels that are in the mask. */
  window.covered = ([down, across, radius]) => {
    const { codes, strokes, shape: [rows, columns] } = stage.slice;
    let [inside, all] = [0, 0];
    for (let y = down - radius; y < down + radius; y += radius / 16) {
      for (let x = across - radius; x < across + radius; x += radius / 16) {
        const at = Math.floor(y * rows) * columns + Math.floor(x * columns);
        if (Math.hypot(y - down, x - across) > radius || strokes[at] !== 255) continue;
        all++;
        inside += codes[at] > 0;
      }
    }
    return inside / all;
  };
}"""
UNTIL = """async ([conditions, patience]) => {
  const holds = ([disc, low, high]) => low <= covered(disc) && covered(disc) <= high;
  while (performance.now() - lifted < 1000 * patience) {
    if (conditions.every(holds)) return Math.round(performance.now() - lifted) / 1000;
    await new Promise((resolve) => setTimeout(resolve, 30));
  }
  return null;
}"""


def synthetic_slice(side, rng):
    down, across = np.mgrid[:side, :side] / side
    plane = np.where(np.hypot(down - 0.5, across - 0.5) < 0.48, 0.0, -1000.0)
    for discs, level in ((TARGETS, 130), (DECOYS, 95)):
        for y, x, radius in discs:
            plane[np.hypot(down - y, across - x) < radius] = level
    return plane + rng.normal(0, 15, plane.shape)


def write_pictures(folder, count, side):
    rng = np.random.default_rng(0)
    folder.mkdir()
    for index in range(count):
        Image.fromarray((synthetic_slice(side, rng) + 60).clip(0, 255).astype(np.uint8)).save(
            folder / f"{index}.png"
        )
    return folder


def write_ct(folder):
    rng = np.random.default_rng(0)
    folder.mkdir()
    planes = [synthetic_slice(512, rng).astype(np.int16) for _ in range(30)]
    nibabel.save(
        nibabel.Nifti1Image(np.stack(planes * 10).T, np.diag([-0.8, -0.8, 1.5, 1])), folder / "ct.nii"
    )
    return folder


@contextmanager
def labelling(images, out, figures):
    """Yields the process and its address. Its peak memory is added to `figures`."""
    command = [sys.executable, "-m", "nestseg", "label", images, "--out", out, "--no-browser"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        yield process, process.stdout.readline().strip()
    finally:
        os.kill(process.pid, 9)
        figures["peak_gb"] = round(os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9, 2)


def draw(page, key, ends):
    """In about a second, as a hand would."""
    page.keyboard.press(key)
    box = page.evaluate("place()")
    for index, (y, x) in enumerate(box[:2] + np.linspace(*ends, 30) * box[2:]):
        page.mouse.move(x, y)
        if not index:
            page.mouse.down()
        time.sleep(0.02)
    page.mouse.up()


def correct(page, disc):
    """Contradict the mask within a disc. Gives the seconds until a quarter of the rest of it has followed."""
    time.sleep(3)
    is_inside, (y, x, radius) = page.evaluate("disc => covered(disc)", disc) > 0.5, disc
    draw(page, "0" if is_inside else "1", [(y, x - radius / 2), (y, x + radius / 2)])
    before = page.evaluate("disc => covered(disc)", disc)
    low, high = (0, before - 0.25) if is_inside else (before + 0.25, 1)
    if low > high:
        return "it had changed by itself"
    return page.evaluate(UNTIL, [[[disc, low, high]], PATIENCE / 3])


def paint(images, out):
    """The first strokes begin as soon as the scan is shown, so they may wait for the network to load."""
    from playwright.sync_api import sync_playwright

    figures = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, began = browser.new_page(viewport={"width": 1366, "height": 768}), time.monotonic()
        with labelling(images, out, figures) as (_, address):
            page.goto(address)
            page.locator("main:not([data-busy]) #geometry:not(:empty)").wait_for(timeout=1000 * PATIENCE)
            figures["opens_s"] = round(time.monotonic() - began, 2)
            page.evaluate(WATCH)
            page.keyboard.press("b")
            for key, ends in FIRST_STROKES.items():
                draw(page, key, ends)
            figures["first_mask_s"] = page.evaluate(
                UNTIL, [[[TARGETS[0], 0.5, 1], [PLAIN, 0, 0.5]], PATIENCE]
            )
            page.evaluate("delays.length = 0")
            figures["corrections_s"] = [correct(page, disc) for disc in (*DECOYS, TARGETS[1])]
            delays = np.percentile(page.evaluate("delays"), (50, 95, 100)).round().tolist()
            figures["stroke_ms"] = dict(zip(("median", "p95", "worst"), delays, strict=True))
    return figures


def kills(folder, count, tool):
    """Edits are sent without a pause, each on a pixel of its own, so most kills fall within a save."""
    images, out, rng, saved = (
        write_pictures(folder / "images", 2, 256),
        folder / "project",
        random.Random(0),
        {},
    )
    lost, places = set(), iter(rng.sample(range(256**2), 256**2))
    for turn in range(count):
        with labelling(images, out, {}) as (process, address):
            image = json.load(direct.open(f"{address}cases/0/record"))["image"]
            # Every twentieth lives long enough to be learning, and to have saved a model.
            life = rng.uniform(0, 1 if turn % 20 else 30) + SAM_SECONDS * (tool == "click")
            threading.Timer(life, os.kill, [process.pid, 9]).start()
            with suppress(OSError, HTTPException):
                for place in places:
                    point = [(index + 0.5) / 256 for index in divmod(place, 256)]
                    stroke = {"tool": tool, "value": place % 2, "points": [point], "radii": [1e-4, 1e-4]}
                    where = f"{address}cases/0/gesture?plane=0&slice=0&image={image}"
                    direct.open(where, json.dumps(stroke).encode()).read()
                    saved[place] = place % 2
        project = nestseg.Project(images, out)
        strokes = project.layers("0")["clicks" if tool == "click" else "strokes"].ravel()
        lost |= {place for place, value in saved.items() if strokes[place] != value}
        project.predict("1")  # the model, if there is one, still opens
    while project.undo("0"):
        pass
    return {
        "kills": count,
        "saved": len(saved),
        "lost": len(lost),
        "all_undone": project.cases["0"] == "untouched",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["picture", "ct", "folder", "kills"])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--tool", choices=["brush", "click"], default="brush", help="for kills")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if arguments.what == "kills":
            figures = kills(folder, arguments.kills, arguments.tool)
        elif arguments.what == "folder":
            figures = {
                n: paint(write_pictures(folder / str(n), n, 256), folder / f"p{n}") for n in (200, 2000)
            }
        else:
            is_ct = arguments.what == "ct"
            images = write_ct(folder / "images") if is_ct else write_pictures(folder / "images", 8, 1000)
            figures = paint(images, folder / "project")
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
