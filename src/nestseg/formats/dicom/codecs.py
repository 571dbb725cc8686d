"""A pydicom plugin for the syntaxes that it otherwise needs a GPL library or further packages for."""

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner

from nestseg.scans.damage import DamageError

JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
SYNTAXES = (*JPEG, uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
END_OF_IMAGE = b"\xff\xd9"


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytearray:
    if END_OF_IMAGE not in encoded[-16:]:  # libjpeg would make up the rest
        raise DamageError("the frame ends early")
    if runner.transfer_syntax in JPEG:
        # The same space in and out leaves the conversion of colours to pydicom.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        values = imagecodecs.jpeg8_decode(encoded, colorspace=space, outcolorspace=space)
    else:
        values = imagecodecs.jpeg2k_decode(encoded)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("bits_allocated", 8 * values.itemsize)
    runner.set_option("planar_configuration", 0)
    return bytearray(values.tobytes())
