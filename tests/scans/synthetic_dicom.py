"""Small synthetic DICOM files."""

import numpy as np
from pydicom import Dataset, uid

AXIAL = (1, 0, 0, 0, 1, 0)
STUDY, FRAME_OF_REFERENCE = "1.2.3.1", "1.2.3.2"


def dataset(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def image(pixels, photometric="MONOCHROME2", bits=None, **attributes):
    made = dataset(
        SOPClassUID=uid.CTImageStorage,
        Modality="CT",
        PatientID="P-4711",
        PatientName="Synthetic",
        StudyInstanceUID=STUDY,
        SeriesInstanceUID="1.2.3.3",
    )
    made.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    made.update(attributes)
    return made


def save(made, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    made.save_as(path, enforce_file_format=True)
    return path


def ct_slice(pixels, position, orientation=AXIAL, **attributes):
    geometry = {
        "ImagePositionPatient": [round(float(value), 5) for value in position],
        "ImageOrientationPatient": [round(float(value), 7) for value in orientation],
        "PixelSpacing": [0.5, 0.75],
        "SliceThickness": 1,
        "FrameOfReferenceUID": FRAME_OF_REFERENCE,
    }
    return image(pixels, **geometry | attributes)


def series(folder, heights, orientation=AXIAL, travel=None, prefix="", **attributes):
    """Slices of 5×7 whose value is ten times their height, without endings and numbered backwards."""
    travel = np.cross(orientation[:3], orientation[3:]) if travel is None else np.array(travel)
    for index, height in enumerate(heights):
        pixels = np.full((5, 7), round(10 * height), np.int16)
        position = (10, -20, 30) + height * travel
        made = ct_slice(pixels, position, orientation, InstanceNumber=len(heights) - index, **attributes)
        save(made, folder / f"{prefix}IM{index * 7 % 11}")
    return folder


def enhanced(path, heights):
    """One file whose frames each have their own position and intercept."""
    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=list(AXIAL))],
        PixelMeasuresSequence=[dataset(PixelSpacing=[0.5, 0.75], SliceThickness=1)],
    )
    frames = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=[10, -20, 30 + height])],
            PixelValueTransformationSequence=[dataset(RescaleSlope=1, RescaleIntercept=10 * height)],
        )
        for height in heights
    ]
    made = image(
        np.zeros((len(heights), 5, 7), np.uint16),
        SOPClassUID=uid.EnhancedCTImageStorage,
        FrameOfReferenceUID=FRAME_OF_REFERENCE,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )
    return save(made, path)


def cine(path, frames):
    kind = uid.XRayAngiographicImageStorage
    return save(image(frames, SOPClassUID=kind, Modality="XA", ImagerPixelSpacing=[0.2, 0.3]), path)


def radiograph(path, pixels, **attributes):
    kind = uid.ComputedRadiographyImageStorage
    return save(image(pixels, SOPClassUID=kind, Modality="CR", **attributes), path)
