"""Writing, reading and measuring many synthetic objects in each format, and a large structure set.

python benchmarks/outlines.py

Reading and measuring is `nestseg.measure`, from the files to the tables.
"""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from measuring import hardware, print_table
from pycocotools import mask as coco_masks
from pydicom import Dataset, uid
from skimage.segmentation import expand_labels

import nestseg
from nestseg.formats import ScanSource, mask_format, read
from nestseg.labels import MaskClass, Segmentation
from nestseg.outlines.tracing import trace

PITCH = 20
WRITTEN = ("as-input", "tiff", "slicer", "imagej", "geojson")
READ_ONLY = ("coco polygons", "coco run lengths", "labelme")


def nuclei(count):
    """Round objects about 18 pixels wide, many of which touch."""
    side = int(np.ceil(count**0.5))
    places = np.array(np.divmod(np.arange(count), side)) * PITCH
    seeds = np.zeros((side * PITCH,) * 2, np.int32)
    seeds[tuple(places + np.random.default_rng(0).integers(6, 14, places.shape))] = np.arange(1, count + 1)
    return expand_labels(seeds, 9)


def organs():
    """A body on 200 slices of 512×512, with 29 wavy organs that each reach through them all."""
    x, y = np.ogrid[:512, :512]
    labels = np.zeros((512, 512, 200), np.uint8, order="F")
    for k in range(200):
        labels[:, :, k] = np.hypot(x - 256, y - 256) < 250
        for n in range(29):
            radius = 20 + 6 * np.sin(k / 15 + n)
            labels[(x - 106 - n % 6 * 60) ** 2 + (y - 136 - n // 6 * 60) ** 2 < radius**2, k] = n + 2
    return labels


def save_series(folder, pixels):
    folder.mkdir(parents=True)
    shared = {
        f"{name}UID": uid.generate_uid() for name in ("StudyInstance", "SeriesInstance", "FrameOfReference")
    }
    for k in range(pixels.shape[2]):
        made = Dataset()
        made.update(
            shared | {"SOPClassUID": uid.CTImageStorage, "Modality": "CT", "PixelSpacing": [0.9766] * 2}
        )
        made.ImagePositionPatient, made.ImageOrientationPatient = [-250, -250, 2.5 * k], [1, 0, 0, 0, 1, 0]
        made.set_pixel_data(pixels[:, :, k].T.astype(np.int16, order="C"), "MONOCHROME2", 16)
        made.save_as(folder / f"{k}.dcm", enforce_file_format=True)


def save_as_annotated(folder, name, objects):
    """The formats that nestseg only reads."""
    height, width = objects.shape
    rings = [pieces[0][0] for pieces in trace(objects).values()]
    if name == "labelme":
        shapes = [{"label": "nucleus", "points": ring.tolist()} for ring in rings]
        document = {"shapes": shapes, "imageHeight": height, "imageWidth": width}
    else:
        parts = [[ring.ravel().tolist()] for ring in rings]
        if name == "coco run lengths":
            packed = coco_masks.frPyObjects([part for (part,) in parts], height, width)
            parts = [each | {"counts": each["counts"].decode()} for each in packed]
        document = {
            "images": [{"id": 1, "file_name": "case.tif", "height": height, "width": width}],
            "categories": [{"id": 1, "name": "nucleus"}],
            "annotations": [{"image_id": 1, "category_id": 1, "segmentation": part} for part in parts],
        }
    (folder / "case.json").write_text(json.dumps(document))


def seconds(clock, source, name, labels, classes, objects):
    """To write (or None), and to read and measure. What is measured must be what was written."""
    with tempfile.TemporaryDirectory() as temporary:
        masks, out, writing = Path(temporary, "masks"), Path(temporary, "out"), None
        masks.mkdir()
        if name in READ_ONLY:
            save_as_annotated(masks, name, objects)
        else:
            made, form = Segmentation.from_labels(read(source), classes, labels, objects), mask_format(name)
            began = clock()
            form.write(form.path(masks, ScanSource("case", (source,))), made)
            writing = clock() - began
        began = clock()
        nestseg.measure(source.parent, masks, out, **({"instances": True} if objects is not None else {}))
        reading = clock() - began
        with (out / "cases.csv").open(encoding="utf-8-sig") as stream:
            count = sum(int(row["count"]) for row in csv.DictReader(stream))
        assert count == (labels if objects is None else objects).max(), (name, count)
        return writing, reading


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=10_000, help="also timed with ten times as many")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy with other work")
    options = parser.parse_args()
    clock, times = time.process_time if options.cpu_time else time.perf_counter, {}
    classes = [MaskClass(value=0), MaskClass(value=1, name="nucleus")]
    with tempfile.TemporaryDirectory() as temporary:
        for count in (10, options.objects, 10 * options.objects):  # the first pays for the imports
            objects, source = nuclei(count), Path(temporary, str(count), "case.tif")
            source.parent.mkdir()
            tifffile.imwrite(source, (objects % 200).astype(np.uint8))
            for name in (*WRITTEN, *READ_ONLY):
                try:
                    times[name, count] = seconds(clock, source, name, np.uint8(objects > 0), classes, objects)
                except nestseg.InputError as error:
                    print(f"{name}, {count:,} objects: {error}")
        labels, source = organs(), Path(temporary, "ct", "case")
        save_series(source, labels)
        classes = [MaskClass(value=value, name=f"organ {value}") for value in range(31)]
        structures = seconds(clock, source, "rtstruct", labels, classes, None)

    def cells(writing, reading):
        return (
            "" if writing is None else f"{writing:.1f}",
            f"{reading:.1f}",
            f"{(writing or 0) + reading:.1f}",
        )

    rows = []
    for name in (*WRITTEN, *READ_ONLY):
        few, many = times[name, options.objects], times.get((name, 10 * options.objects))
        growth = f"{sum(filter(None, many)) / sum(filter(None, few)):.1f}×" if many else "Refused"
        rows.append((f"{name}, {options.objects:,} objects", *cells(*few), growth))
    rows.append(("rtstruct, 30 organs on 200 slices", *cells(*structures), ""))
    print_table(("Format", "Write, s", "Read and measure, s", "In all, s", "Ten times the objects"), rows)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
