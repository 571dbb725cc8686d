"""PNG, JPEG, BMP, GIF and the Netpbm family."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile

from nestseg.errors import InputError
from nestseg.formats.format import Codec, ScanFormat
from nestseg.scans.damage import DamageError
from nestseg.scans.orientation import EXIF_TURNS, upright
from nestseg.scans.scan import Scan
from nestseg.scans.values import check_size

# Files are often named for one format and saved in another, so each is tried. Image.open does the same,
# but warns about huge pictures before they can be refused.
OPENERS = (PngImageFile, JpegImageFile, BmpImageFile, PpmImageFile, GifImageFile)


def read(path: Path, as_mask: bool) -> Scan:
    if is_tiff(path):
        from nestseg.formats import tiff

        return tiff.read(path, as_mask)
    with _open(path) as picture:
        check_size(path, picture.size)
        if getattr(picture, "is_animated", False):
            raise InputError(path, "is an animation", "Save its frames as pictures, or as one TIFF")
        palette = None
        if picture.mode == "P" and as_mask:
            array, colours = np.array(picture), picture.getpalette() or []
            palette = tuple(zip(colours[0::3], colours[1::3], colours[2::3], strict=True))
        else:
            array = _pixels(picture, path)
            if array.ndim == 3 and array.shape[2] in (2, 4):
                array = without_alpha(array, as_mask)
        tag = picture.getexif().get(ExifTags.Base.Orientation) if "exif" in picture.info else None
    turn = tag if tag in EXIF_TURNS else 1
    array = np.ascontiguousarray(upright(array, turn))
    return Scan(array, palette=palette, lossy=picture.format == "JPEG", exif_orientation=turn)


def is_tiff(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) in (b"II", b"MM")


def _open(path: Path) -> ImageFile.ImageFile:
    for opener in OPENERS:
        with suppress(SyntaxError):
            return opener(path)
    raise DamageError("it does not begin as a picture does")


def _pixels(picture: ImageFile.ImageFile, path: Path) -> np.ndarray:
    """Grey or RGB, perhaps with alpha, going round Pillow where it would change the values."""
    decoder, _, offset, arguments = picture.tile[0] if picture.tile else (None, None, 0, None)
    if arguments in ("RGB;16B", "RGBA;16B", "LA;16B"):
        from imagecodecs import png_decode

        return png_decode(path.read_bytes())
    if decoder in ("ppm", "ppm_plain") and picture.mode != "1" and isinstance(arguments, tuple):
        return _netpbm(picture, path.read_bytes()[offset:], arguments[-1], is_text=decoder == "ppm_plain")
    if picture.mode == "I":
        return np.array(picture).astype(np.uint16)  # only 16-bit files open in this mode
    if picture.mode in ("P", "CMYK"):
        return np.array(picture.convert("RGBA"))
    array = np.array(picture)
    return array.astype(np.uint8) if picture.mode == "1" else array


def _netpbm(picture: Image.Image, body: bytes, maximum: int, is_text: bool) -> np.ndarray:
    shape = (picture.height, picture.width, *((3,) if picture.mode == "RGB" else ()))
    stored = np.dtype(">u2" if maximum > 255 else "u1")
    if is_text:
        values = np.array(b" ".join(line.partition(b"#")[0] for line in body.splitlines()).split(), np.uint16)
    else:
        values = np.frombuffer(body, stored, int(np.prod(shape)))
    return values.astype(stored.newbyteorder("=")).reshape(shape)


def without_alpha(array: np.ndarray, as_mask: bool) -> np.ndarray:
    """Drop the last channel. In a mask, what is transparent is background."""
    colour, alpha = array[..., :-1], array[..., -1]
    if as_mask and not (alpha.min() == alpha.max() > 0):
        is_plain = (colour == colour[(0,) * alpha.ndim]).all()
        if is_plain or (alpha.any() and not colour[alpha > 0].any()):  # or drawn in black
            return alpha.copy()
        if alpha.any():  # some programs save an alpha channel that they never filled
            colour = colour * (alpha > 0)[..., None]
    return np.ascontiguousarray(colour[..., 0] if colour.shape[-1] == 1 else colour)


def write(target: Path, mask: Scan) -> None:
    picture = Image.fromarray(mask.array)
    if mask.palette:
        picture.putpalette(np.array(mask.palette, np.uint8).tobytes())
    picture.save(target, "PNG", compress_level=1 if mask.array.size > 4_000_000 else 6)


ENDINGS = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm")
FORMATS = (
    ScanFormat("picture", "PNG, JPEG, BMP, GIF, PGM", ENDINGS, lambda: Codec(read, lambda _: ".png", write)),
)
