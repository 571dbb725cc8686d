"""Small synthetic LIF and CZI files, with voxels of 0.1 × 0.2 × 1 µm. Images are (channels, z, y, x)."""

import struct
from itertools import product

import imagecodecs
import numpy as np

METRES = (1e-7, 2e-7, 1e-6)


def lif(path, images, codes=(1, 2, 3, 10), unit=""):
    """`codes` are the DimIDs of the axes, from the last and without channels. A fifth axis is a mosaic."""
    elements, blocks = "", b""
    for number, image in enumerate(images):
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" '
            f'Min="0" Max="1" Unit="{unit}" LUTName="{colour}" IsLUTInverted="0" BitInc="0" '
            f'BytesInc="{at * image.strides[-4]}">{dye}</ChannelDescription>'
            for at, (colour, dye) in enumerate(
                [
                    (
                        "Blue",
                        "<ChannelProperty><Key>DyeName</Key><Value>Leica/DAPI</Value></ChannelProperty>",
                    ),
                    ("Green", ""),
                ]
            )
        )
        steps = {1: METRES[0], 2: METRES[1], 3: -METRES[2], 4: 30, 5: 1e-8}
        axes = [(code, axis, steps.get(code, 1)) for code, axis in zip(codes, (-1, -2, -3, 0), strict=True)]
        axes = axes[: image.ndim - 1]
        dimensions = "".join(
            f'<DimensionDescription DimID="{code}" NumberOfElements="{image.shape[axis]}" Origin="0" '
            f'Length="{step * (image.shape[axis] - 1)}" Unit="{"s" if code == 4 else "m"}" BitInc="0" '
            f'BytesInc="{image.strides[axis]}"/>'
            for code, axis, step in axes
        )
        name = f"MemBlock_{number}"
        elements += (
            f'<Element Name="Series{number}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{image.nbytes}" MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(name), 0x2A, image.nbytes, 0x2A, len(name))
        blocks += name.encode("utf-16-le") + image.tobytes()
    xml = f'<LMSDataContainerHeader Version="2"><Element Name="x"><Children>{elements}</Children></Element>'
    xml += "</LMSDataContainerHeader>"
    path.write_bytes(
        struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks
    )
    return path


def _segment(name, content):
    return struct.pack("<16sqq", name, len(content), len(content)) + content


def czi(path, images, compression=0, letters="SZ", pyramid=False):
    """Each image is a scene, in two tiles. A `pyramid` adds an unmarked level at half the size."""
    body, entries = b"", []
    for scene, image in enumerate(images):
        for channel, z, tile, shrink in product(*map(range, (*image.shape[:2], 2)), (1, 2)[: 1 + pyramid]):
            whole = np.hsplit(image[channel, z], 2)[tile]
            pixels, (rows, columns) = whole[::shrink, ::shrink].copy(), whole.shape
            axes = {"X": (100 * scene * ("T" not in letters) + tile * columns - 7, columns), "Y": (3, rows)}
            axes |= {"C": (channel, 1), letters[1]: (z, 1), letters[0]: (scene, 1), "M": (tile, 1)}
            entry = struct.pack("<2siqii6xi", b"DV", 1, 544 + len(body), 0, compression, len(axes))
            entry += b"".join(
                struct.pack("<4siifi", a.encode(), *span, 0, -(-span[1] // shrink))
                for a, span in axes.items()
            )
            split = pixels.view(np.uint8).reshape(-1, 2).T.tobytes()
            data = {
                0: pixels.tobytes(),
                5: imagecodecs.zstd_encode(pixels.tobytes()),
                6: b"\3\1\1" + imagecodecs.zstd_encode(split),
            }[compression]
            body += _segment(b"ZISRAWSUBBLOCK", struct.pack("<iiq240s", 0, 0, len(data), entry) + data)
            entries.append(entry)
    sizes = "".join(
        f'<Distance Id="{a}"><Value>{m}</Value></Distance>' for a, m in zip("XYZ", METRES, strict=True)
    )
    xml = (
        f"<ImageDocument><Metadata><Scaling><Items>{sizes}</Items></Scaling><Information><Image><Dimensions>"
        '<Channels><Channel Name="DAPI"/><Channel Name="Green"/></Channels>'
        "</Dimensions></Image></Information></Metadata></ImageDocument>"
    )
    metadata = _segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml.encode())
    directory = _segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    start = 544 + len(body)
    header = _segment(b"ZISRAWFILE", struct.pack("<i48xqq444x", 1, start + len(metadata), start))
    path.write_bytes(header + body + metadata + directory)
    return path
