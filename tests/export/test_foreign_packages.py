"""Other people's BioImage.IO packages as a MODEL."""

import io
import zipfile

import numpy as np
import pytest
from export.packages import FREE, axes, foreign_package, linear_graph, through_core
from inference.toy_models import save, square
from onnx import helper
from scipy import ndimage

import nestseg
from nestseg.workflows.view import model_and_inputs

STEPS = [
    {"id": "scale_range", "kwargs": {"min_percentile": 2, "max_percentile": 99, "axes": ["x", "y"]}},
    {"id": "scale_linear", "kwargs": {"gain": 4, "offset": -2}},
]


def texture(shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape), 1)
    return (100 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def monai_graph(dims, channels):
    """An untrained U-Net, with its channels last."""
    import torch
    from monai.networks.nets import UNet

    class ChannelsLast(UNet):
        def forward(self, x):
            return (
                super()
                .forward(x.permute(0, dims + 1, *range(1, dims + 1)))
                .permute(0, *range(2, dims + 2), 1)
            )

    torch.manual_seed(0)
    network, names = (
        ChannelsLast(dims, channels, 3, (4, 8, 8), (2, 2), bias=False).eval(),
        dict(enumerate("bijk"[: dims + 1])),
    )
    example = (torch.zeros(1, *[16] * dims, channels),)
    torch.onnx.export(
        network, example, saved := io.BytesIO(), dynamo=False, input_names=["x"], dynamic_axes={"x": names}
    )
    return saved.getvalue()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("letters", "shape", "size", "options"),
    [
        ("bxyc", (40, 56, 3), FREE, {}),
        ("bxyc", (45, 70, 3), 32, {"blocksize_parameter": 1}),
        ("byzxc", (16, 24, 20, 1), FREE, {}),
    ],
)
def test_a_monai_network_gives_what_bioimageio_core_gives(letters, shape, size, options, tmp_path):
    image = {"axes": axes(letters, "rgb"[: shape[-1]], size), "preprocessing": STEPS}
    output = {
        "axes": axes(letters, ["gland", "background", "duct"], halo=4),
        "postprocessing": [{"id": "softmax"}],
    }
    package = foreign_package(tmp_path / "a.zip", monai_graph(len(shape) - 1, shape[-1]), image, output)
    array = texture(shape)
    scan = nestseg.Scan(array[..., 0], np.diag([-1, 1, -1, 1])) if len(shape) == 4 else nestseg.Scan(array)
    expected = np.array([1, 0, 2])[
        through_core(package, array, "xyzc" if scan.is_volume else "yxc", **options).argmax(0)
    ]
    model = nestseg.load(package)
    assert [each.name for each in model.description.classes] == [None, "gland", "duct"]
    assert len(np.unique(expected)) == 3 and np.array_equal(model.predict(scan), expected)


def test_a_package_predicts_is_viewed_and_starts_a_painting_project(cli, tmp_path):
    package, image = (
        foreign_package(tmp_path / "a.zip"),
        save(tmp_path / "images" / "a.png", square((21, 30))),
    )
    zipfile.ZipFile(package).extractall(tmp_path / "unpacked")
    for model in (package, tmp_path / "unpacked"):
        assert cli("predict", model, image, "--out", out := tmp_path / f"{model.stem}-masks").status == 0
        assert np.array_equal(nestseg.read(out / "a.png").array, square((21, 30)) > 0)
        assert model_and_inputs([model, image]) == (model, [image])
    project = nestseg.Project(image.parent, tmp_path / "project", model=package)
    assert np.array_equal(project.segmentation("a").labels, square((21, 30)) > 0)


def test_outputs_mean_what_the_package_says(tmp_path):
    def found(graph, output):
        package = foreign_package(tmp_path / "a.zip", graph, output=output)
        return nestseg.load(package).analyse(bands).segmentation

    bands, two = np.tile(np.repeat(np.uint8([0, 50, 200]), 8), (16, 1)), [(1, -25), (1, -100)]
    nested = found(linear_graph(two, helper.make_node("Sigmoid", ["z"], ["y"])), {"axes": axes("bcyx", "ab")})
    assert np.array_equal(nested.mask(1), bands > 0) and np.array_equal(nested.mask(2), bands == 200)
    assert np.array_equal(found(linear_graph([(1, 0)]), {"data": {"values": [0, 50, 200]}}).values, bands)
    binarised = {"postprocessing": [{"id": "binarize", "kwargs": {"threshold": 20}}]}
    assert np.array_equal(found(linear_graph([(1, 0)]), binarised).labels, bands > 0)
    halved = helper.make_node("AveragePool", ["z"], ["y"], kernel_shape=[2, 2], strides=[2, 2])
    assert np.array_equal(
        found(linear_graph([(1, -125)], halved), {"axes": axes("bcyx", "a", scale=2)}).labels, bands == 200
    )
    valid, shorter = helper.make_node("AveragePool", ["z"], ["y"], kernel_shape=[5, 5]), axes("bcyx", "a")
    for axis in shorter[2:]:
        axis["size"]["offset"] = -4
    assert np.array_equal(found(linear_graph([(1, -125)], valid), {"axes": shorter}).labels, bands == 200)


def test_format_0_4_is_read(tmp_path):
    shape = {"reference_tensor": "raw", "scale": [1, 1, 1, 1], "offset": [0, 0, 0, 0]}
    tensor = {"axes": "bcyx", "data_type": "float32"}
    steps = [{"name": "zero_mean_unit_variance", "kwargs": {"mode": "per_dataset", "axes": "xy"}}]
    package = foreign_package(
        tmp_path / "a.zip",
        linear_graph([(1, 0)]),
        format_version="0.4.10",
        authors=[{"name": "nestseg's tests"}],
        license="MIT",
        test_inputs=["in.npy"],
        test_outputs=["out.npy"],
        timestamp="2020-01-01T00:00:00",
        inputs=[
            tensor
            | {"name": "raw", "shape": {"min": [1, 1, 8, 8], "step": [0, 0, 4, 4]}, "preprocessing": steps}
        ],
        outputs=[tensor | {"name": "found", "shape": shape}],
    )
    model = nestseg.load(package)
    for brightness in (1000, 0):  # one scan's statistics do not carry over to the next
        assert np.array_equal(model.predict(square().astype(np.uint16) + brightness), square() > 0)


def test_values_that_the_input_cannot_hold_are_refused(tmp_path):
    steps = [{"id": "ensure_dtype", "kwargs": {"dtype": kind}} for kind in ("uint8", "float32")]
    model = nestseg.load(
        foreign_package(tmp_path / "a.zip", image={"data": {"type": "uint8"}, "preprocessing": steps})
    )
    assert model.predict(square()).sum() == 25
    with pytest.raises(nestseg.InputError, match="takes uint8"):
        model.predict(square().astype(np.uint16) * 2)


def weights(source):
    return {"weights": {"onnx": {"source": source, "opset_version": 17}}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights": {"pytorch_state_dict": {"source": "net.pt"}}}, "pickles are never run"),
        (
            {
                "output": {
                    "postprocessing": [
                        {"id": "custom", "source": "a.py", "callable": "f", "sha256": "0" * 64}
                    ]
                }
            },
            "never run",
        ),
        ({"image": {"output_of": "another-model"}}, "other inputs"),
        (weights("../net.onnx"), "leaves its folder"),
        (weights("/net.onnx"), "leaves its folder"),
        ({"documentation": "../README.md"}, "leaves its folder"),
        ({"files": {"../more.txt": ""}}, "leaves its folder"),
        (weights("https://example.invalid/net.onnx"), "downloads nothing"),
        (weights("other.onnx"), "lacks its file"),
        ({"files": {"net.onnx": linear_graph([(2, 0)])}}, "SHA-256"),
        ({"graph": b"no graph"}, "damaged"),
        ({"files": {"rdf.yaml": "inputs: ["}}, "damaged"),
        ({"name": 3}, "invalid description"),
        ({"output": {"axes": axes("bcyx", "abc")}}, "does not run as it is described"),
    ],
)
def test_a_bad_package_is_refused_with_the_reason(change, cause, tmp_path):
    with pytest.raises(nestseg.InputError, match=cause):
        nestseg.load(foreign_package(tmp_path / "a.zip", **change))


def test_a_cut_or_altered_archive_and_a_link_out_of_a_folder_are_refused(tmp_path):
    whole = (package := foreign_package(tmp_path / "a.zip")).read_bytes()
    zipfile.ZipFile(package).extractall(folder := tmp_path / "unpacked")
    (folder / "net.onnx").symlink_to((folder / "net.onnx").rename(tmp_path / "net.onnx"))
    with pytest.raises(nestseg.InputError, match="leaves its folder"):
        nestseg.load(folder)
    for content in (whole[:-40], whole.replace(b"Synthetic", b"synthetic"), b""):
        package.write_bytes(content)
        with pytest.raises(nestseg.InputError, match="damaged"):
            nestseg.load(package)
