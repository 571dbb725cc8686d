"""Small synthetic slides in each format."""

import json

import numpy as np
import pytest
import tifffile
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, VLWholeSlideMicroscopyImageStorage, generate_uid

LABEL = np.full((40, 50, 3), 7, np.uint8)


def halved(array):
    return array[::2, ::2]


def svs(path, array, mpp=0.5):
    header = "Aperio Image Library v12\n" + (f"x|AppMag = 20|MPP = {mpp}" if mpp else "")
    options = {"metadata": None, "photometric": "rgb" if array.ndim == 3 else "minisblack"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(array, tile=(64, 64), compression="zlib", description=header, **options)
        tiff.write(array[::8, ::8], description=header, **options)
        tiff.write(halved(array), tile=(64, 64), compression="zlib", description=header, **options)
        tiff.write(LABEL, description="Aperio Image Library v12\nlabel 50x40", subfiletype=1, metadata=None)
    return path


def ome_tiff(path, array):
    """With planes for channels, and a label as converters keep it."""
    metadata = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Channel": {"Name": list("abc")}}
    options = {"tile": (64, 64), "photometric": "minisblack"}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(np.moveaxis(array, 2, 0), subifds=1, metadata=metadata, **options)
        tiff.write(np.moveaxis(halved(array), 2, 0), subfiletype=1, **options)
        tiff.write(LABEL, metadata={"Name": "label image"})
    return path


def ome_zarr(path, array, axes="yxc", version=2):
    group = pytest.importorskip("zarr").open_group(path, mode="w", zarr_format=version)
    datasets = []
    for at in range(2):
        level = array[tuple(slice(None, None, 2**at if axis in "yx" else 1) for axis in axes)]
        group.create_array(str(at), data=level, chunks=(64,) * array.ndim)
        scale = [0.5 * 2**at if axis in "yx" else 1 for axis in axes]
        datasets.append({"path": str(at), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    named = [{"name": a} | ({"type": "channel"} if a == "c" else {"unit": "micrometer"}) for a in axes]
    stated = {"multiscales": [{"axes": named, "datasets": datasets}]}
    group.attrs.update(stated if version == 2 else {"ome": stated})
    return path


def _item(**fields):
    item = Dataset()
    item.update(fields)
    return item


def dicom_slide(folder, array):
    pytest.importorskip("wsidicom")
    folder.mkdir()
    uids = {name: generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    for at, (kind, pixels) in enumerate([("LABEL", LABEL), ("VOLUME", array), ("VOLUME", halved(array))]):
        (rows, columns), spacing = pixels.shape[:2], 0.0005 * max(at, 1)
        padded = np.pad(pixels, [(0, -rows % 64), (0, -columns % 64), (0, 0)])
        tiles = padded.reshape(-1, 64, padded.shape[1] // 64, 64, 3).swapaxes(1, 2).reshape(-1, 64, 64, 3)
        measures = _item(PixelSpacing=[spacing] * 2, SliceThickness=0.001)
        file = _item(
            **uids,
            SOPClassUID=VLWholeSlideMicroscopyImageStorage,
            SOPInstanceUID=generate_uid(),
            Modality="SM",
            ImagedVolumeWidth=0.14,
            ImagedVolumeHeight=0.1,
            ImagedVolumeDepth=1,
            ImageType=["ORIGINAL", "PRIMARY", kind, "NONE"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixRows=rows,
            TotalPixelMatrixColumns=columns,
            TotalPixelMatrixFocalPlanes=1,
            NumberOfOpticalPaths=1,
            OpticalPathSequence=[_item(OpticalPathIdentifier="1")],
            SharedFunctionalGroupsSequence=[_item(PixelMeasuresSequence=[measures])],
        )
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        file.set_pixel_data(tiles, "RGB", 8)
        file.save_as(folder / f"{at}.dcm", enforce_file_format=True)
    return folder


def annotations(path, boxes):
    """Each box is (class, left, top, right, bottom)."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[[a, b], [c, b], [c, d], [a, d], [a, b]]]},
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for name, a, b, c, d in boxes
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
