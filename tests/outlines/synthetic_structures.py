"""Small synthetic structure sets, for the slices of `scans.synthetic_dicom`."""

import numpy as np
from pydicom import FileMetaDataset, uid
from scans.synthetic_dicom import FRAME_OF_REFERENCE, dataset, save


def contour(left, top, right, bottom, k=1, kind="CLOSED_PLANAR"):
    """Around these pixels of slice k, whose first pixel lies at (10, -20, 30 + 2k)."""
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5
    points = np.c_[corners * (0.75, 0.5) + (10, -20), [30 + 2 * k] * 4]
    return dataset(ContourGeometricType=kind, NumberOfContourPoints=4, ContourData=points.ravel().tolist())


def structure_set(folder, series="1.2.3.3", space=FRAME_OF_REFERENCE, open_ended=False, **structures):
    study = dataset(RTReferencedSeriesSequence=[dataset(SeriesInstanceUID=series)])
    made = dataset(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID="1.2.3.9",
        ReferencedFrameOfReferenceSequence=[
            dataset(FrameOfReferenceUID=space, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[dataset(ROINumber=n, ROIName=name) for n, name in enumerate(structures, 5)],
        ROIContourSequence=[
            dataset(ReferencedROINumber=n, ROIDisplayColor=[n, 0, 9], ContourSequence=contours)
            for n, contours in enumerate(structures.values(), 5)
        ][::-1],
    )
    for element in made.iterall():
        element.is_undefined_length = open_ended and element.VR == "SQ"
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return save(made, folder / "RS")
