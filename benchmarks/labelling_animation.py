"""Record the README's animation of `nestseg label`: click, accept, next.

    python benchmarks/labelling_animation.py TASK docs/pictures/labelling.webp

TASK holds `images/` and `masks/` of one class. The clicks are synthetic: each goes to the middle of the
thickest mistake, until Dice is 0.9 or eight are spent.
Every scan that Next leads to is shown, and waiting is cut out.
It needs Playwright and chromium, and prints the clicks that each scan took, and the seconds from a click,
and from Next, until the page has the mask.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import sync_playwright
from scipy import ndimage

SIZE, FOLDER_SIZE, GOOD_ENOUGH, MOST_CLICKS = (1100, 640), 24, 0.9, 8
ARROW = np.array([(0, 0), (0, 26), (6, 20), (11, 31), (16, 29), (11, 18), (19, 18)])
STAGE = '(await import("./static/slices.js")).stage'
UNTIL_NEW_MASK = f"""async () => {{
  const [stage, state] = [{STAGE}, () => `${{stage.slice?.path}} ${{stage.slice?.mask?.revision}}`];
  const before = state();
  window.waited = new Promise((resolve) => addEventListener("pointerup", async ({{ timeStamp }}) => {{
    const isWaiting = () =>
      (!stage.slice?.mask || state() === before) && document.getElementById("problem").hidden;
    while (isWaiting()) await new Promise((next) => setTimeout(next, 5));
    resolve(Math.round(performance.now() - timeStamp) / 1000);
  }}, {{ once: true, capture: true }}));
}}"""


class Recording:
    def __init__(self, page):
        self.page, self.frames, self.pointer, self.caption = page, [], (SIZE[0] / 2, SIZE[1] / 2), ""
        self.seconds = {"click": [], "#accept": [], "#suggest": []}

    def settle(self):
        self.page.wait_for_timeout(500)
        self.page.locator("main:not([data-busy]) #stage:not(.preparing)").wait_for()

    def hold(self, milliseconds, towards=None):
        """The page as it stands, and then the pointer on its way."""
        shot = Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")
        box = self.page.locator("#stage").bounding_box()
        draw, font = ImageDraw.Draw(shot), ImageFont.load_default(22)
        corner = box["x"] + 18, box["y"] + 14
        bounds = np.add(draw.textbbox(corner, self.caption, font), (-10, -8, 10, 8))
        draw.rounded_rectangle(bounds.tolist(), 8, "white")
        draw.text(corner, self.caption, "black", font)
        path = np.linspace(self.pointer, towards, 5) if towards else [self.pointer]
        for step, point in enumerate(path):
            frame = shot.copy()
            ImageDraw.Draw(frame).polygon((ARROW + point).ravel().tolist(), "white", "black", 2)
            self.frames.append((frame, milliseconds if not step else 150 if step == 4 else 40))
        self.pointer = towards or self.pointer

    def press(self, button, after):
        box = self.page.locator(button).bounding_box()
        self.hold(after, (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))
        self.timed(button, lambda: self.page.click(button))

    def click(self, share, is_inside):
        box = self.page.evaluate(f"async () => {STAGE}.box")
        canvas = self.page.locator("#canvas").bounding_box()
        x = canvas["x"] + box["x"] + share[1] * box["width"]
        y = canvas["y"] + box["y"] + share[0] * box["height"]
        self.hold(500, (x, y))
        self.timed("click", lambda: self.page.mouse.click(x, y, button="left" if is_inside else "right"))

    def timed(self, name, action):
        self.page.evaluate(UNTIL_NEW_MASK)
        action()
        self.seconds[name].append(self.page.evaluate("waited"))
        self.settle()

    def shown(self, shape):
        digits = self.page.evaluate(f"async () => {STAGE}.slice.codes.map(Math.sign).join('')")
        return np.reshape(list(digits), shape) == "1"

    def label(self, truth, number):
        """Returns the clicks that it took."""
        for clicks in range(MOST_CLICKS + 1):
            self.caption = f"Scan {number}: {clicks} click{'s' * (clicks != 1)}"
            mask = self.shown(truth.shape)
            if 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) >= GOOD_ENOUGH or clicks == MOST_CLICKS:
                break
            mistakes = (np.pad(each, 1) for each in (truth & ~mask, mask & ~truth))
            depth = sum(map(ndimage.distance_transform_edt, mistakes))[1:-1, 1:-1]
            point = np.unravel_index(depth.argmax(), depth.shape)
            self.click(np.add(point, 0.5) / truth.shape, truth[point])
        self.press("#accept", 700)
        return clicks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scans", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=5, help="of learning after each accepted scan")
    given = parser.parse_args()
    images = sorted((given.task / "images").iterdir())
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        (folder := Path(scratch, "images")).mkdir()
        for image in images[:: len(images) // FOLDER_SIZE][:FOLDER_SIZE]:
            shutil.copy(image, folder)
        options = ["--out", Path(scratch, "project"), "--classes", "lesion", "--no-browser"]
        command = [sys.executable, "-m", "nestseg", "label", folder, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                browser = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"), args=["--disable-gpu"]
                )
                page = browser.new_page(viewport={"width": SIZE[0], "height": SIZE[1]})
                page.set_default_timeout(300_000)
                page.goto(server.stdout.readline().strip())
                recording, counts = Recording(page), []
                recording.settle()
                page.uncheck("#show-table")
                page.evaluate("document.getElementById('panel').scrollTop = 0")
                for number in range(1, given.scans + 1):
                    name = page.text_content("#case :checked")
                    truth = np.array(Image.open(next((given.task / "masks").glob(f"{name}*")))) > 0
                    counts.append(recording.label(truth, number))
                    print(name, counts[-1], file=sys.stderr)
                    page.wait_for_timeout(1000 * given.seconds)
                    recording.press("#suggest", 200)
            except KeyboardInterrupt:
                pass  # what has been recorded is written
            finally:
                server.kill()
    (first, *rest), durations = zip(*recording.frames, strict=True)
    first.save(given.out, save_all=True, append_images=rest, duration=durations, loop=0, quality=60, kmax=999)
    print({"clicks": counts, "seconds": recording.seconds, "bytes": given.out.stat().st_size})


if __name__ == "__main__":
    main()
