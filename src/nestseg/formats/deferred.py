"""The formats whose libraries take long to import, and so are imported only for their own files."""

import re
from collections.abc import Callable
from pathlib import Path

from nestseg.formats.format import Codec, MaskFormat, OutlineFormat, ScanFormat
from nestseg.labels import Segmentation
from nestseg.outlines import Outlines
from nestseg.scans import Scan

STRUCTURE_SET = re.compile(
    rb"(\x02\0\x02\0|\x08\0\x16\0).{4}1\.2\.840\.10008\.5\.1\.4\.1\.1\.481\.3", re.DOTALL
)


def _nifti_or_png(is_volume: Callable[..., bool]) -> Callable[..., str]:
    return lambda *scan: ".nii.gz" if is_volume(*scan) else ".png"


def _nifti() -> Codec:
    from nestseg.formats import label_table, nifti

    return Codec(nifti.read, lambda _: ".nii.gz", nifti.write, label_table.segments)


def _tiff() -> Codec:
    from nestseg.formats import tiff
    from nestseg.formats.tiff import labels

    ending = _nifti_or_png(tiff.is_volume)
    return Codec(
        tiff.read, ending, labels.write, labels.segments, tiff.image_count, tiff.main_file, tiff.slide
    )


def _scanners() -> Codec:
    from nestseg.formats import tiff
    from nestseg.formats.slides import read_whole

    return Codec(lambda path, _: read_whole(tiff.scanned(path)), lambda _: ".png", slide=tiff.scanned)


def _zarr() -> Codec:
    from nestseg.formats.slides import ome_zarr

    ending = _nifti_or_png(ome_zarr.is_volume)
    return Codec(ome_zarr.read, ending, image_count=ome_zarr.image_count, slide=ome_zarr.slide)


def _microscopes() -> Codec:
    from nestseg.formats import microscopes

    return Codec(microscopes.read, _nifti_or_png(microscopes.is_volume), image_count=microscopes.image_count)


def _dicom() -> Codec:
    from nestseg.formats import dicom
    from nestseg.formats.dicom import seg_reading
    from nestseg.formats.slides import read_whole
    from nestseg.formats.slides.dicom import slide

    def read(path: Path, as_mask: bool) -> Scan:
        return read_whole(found) if (found := slide(path)) else dicom.read(path, as_mask)

    return Codec(read, _nifti_or_png(dicom.is_volume), segments=seg_reading.segments, slide=slide)


def _write_tiff(target: Path, segmentation: Segmentation) -> None:
    from nestseg.formats.tiff.labels import write_segments

    write_segments(target, segmentation)


def _write_seg(target: Path, segmentation: Segmentation) -> None:
    from nestseg.formats.dicom.seg_writing import write

    write(target, segmentation)


def _read_structures(path: Path) -> list[Outlines]:
    from nestseg.formats.rtstruct.reading import read

    return [read(path)]


def _write_structures(target: Path, segmentation: Segmentation) -> None:
    from nestseg.formats.rtstruct.writing import write

    write(target, segmentation)


def _referable(name: str) -> Callable[[Path | None], None]:
    def check(path: Path | None) -> None:
        from nestseg.formats.dicom.referring import check_referable

        check_referable(path, name)

    return check


FORMATS = (
    ScanFormat("tiff", "TIFF", (".ome.tif", ".ome.tiff", ".tif", ".tiff", ".lsm"), _tiff),
    ScanFormat("microscopes", "ND2, CZI, LIF", (".nd2", ".czi", ".lif"), _microscopes),
    ScanFormat("scanners", "SVS, NDPI", (".svs", ".ndpi"), _scanners),
    ScanFormat("zarr", "OME-Zarr", (".ome.zarr", ".zarr"), _zarr),
    ScanFormat("dicom", "DICOM", (".dcm", ".dicom", ".ima"), _dicom),
    ScanFormat("nifti", "NIfTI", (".nii", ".nii.gz", ".hdr"), _nifti),
    OutlineFormat("a DICOM structure set", _read_structures, ".dcm", STRUCTURE_SET),
    MaskFormat("dicom-seg", "DICOM SEG", ".dcm", _write_seg, check=_referable("dicom-seg")),
    MaskFormat("rtstruct", "DICOM structure set", ".dcm", _write_structures, check=_referable("rtstruct")),
    MaskFormat("tiff", "TIFF", ".tif", _write_tiff, lacks=("overlaps",), holds_volumes_in_time=True),
)
