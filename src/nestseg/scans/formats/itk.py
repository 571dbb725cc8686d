"""NRRD and MetaImage, through SimpleITK."""

from math import prod
from pathlib import Path

import numpy as np
import SimpleITK

from nestseg.scans.names import format_of
from nestseg.scans.scan import LPS_TO_RAS, Scan
from nestseg.scans.values import check_size, gather, time_series, true_values


def read(path: Path, as_mask: bool) -> Scan:
    header = _header(path)
    size, axes = header.GetSize(), header.GetDimension()
    channels = prod(size[3:]) * header.GetNumberOfComponents()
    check_size(path, size[:3], channels)
    fields = {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()}
    if channels > 1 and any(key.startswith("NRRD_kinds") and fields[key] == "time" for key in fields):
        raise time_series(path, channels)
    image = header.Execute()
    stored = SimpleITK.GetArrayViewFromImage(image)
    if axes == 2:
        across, down = header.GetSpacing()
        return Scan(true_values(stored.copy()), pixel_spacing=(down, across))
    stored = np.moveaxis(stored.reshape(prod(size[3:]), *size[2::-1], -1), 0, -1)
    slices = gather(map(true_values, stored), size[2]).reshape(*size[2::-1], channels).swapaxes(0, 2)
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(header.GetDirection(), (axes, axes)) * header.GetSpacing())[:3, :3]
    affine[:3, 3] = header.GetOrigin()[:3]
    return Scan(slices if channels > 1 else slices[..., 0], LPS_TO_RAS @ affine, label_names=_names(fields))


def _header(path: Path) -> SimpleITK.ImageFileReader:
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _names(fields: dict[str, str]) -> dict[int, str]:
    """The names of segments, as 3D Slicer saves them."""
    segments = [key.removesuffix("LabelValue") for key in fields if key.endswith("_LabelValue")]
    return {int(fields[f"{s}LabelValue"]): fields[f"{s}Name"] for s in segments if f"{s}Name" in fields}


def write(target: Path, array: np.ndarray, like: Scan) -> None:
    stored = array.swapaxes(0, 2) if like.is_volume else array
    image = SimpleITK.GetImageFromArray(stored, isVector=array.ndim > len(like.shape))
    if like.spacing:
        image.SetSpacing(like.spacing if like.is_volume else like.spacing[::-1])
    if like.affine is not None:
        affine = LPS_TO_RAS @ like.affine
        image.SetDirection((affine[:3, :3] / image.GetSpacing()).ravel().tolist())
        image.SetOrigin(affine[:3, 3].tolist())
    elif like.source and like.source.is_file() and format_of(like.source) == "itk":
        header = _header(like.source)
        image.SetDirection(header.GetDirection())
        image.SetOrigin(header.GetOrigin())
    try:
        SimpleITK.WriteImage(image, str(target), useCompression=True)
        del image
        _header(target).Execute()  # ITK's NRRD writer does not notice a full disk
    except RuntimeError as error:
        raise OSError("the file came out incomplete") from error
