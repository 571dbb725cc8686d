"""What holds for every network in the registry."""

import json

import pytest
import safetensors.torch
import torch

from nestseg.errors import InputError
from nestseg.networks import NETWORKS, build_network, default_settings
from nestseg.networks.complexity import count_parameters

# Three channels, two classes, and no bias in front of a batch norm.
PUBLISHED_PARAMETERS = {
    "ra-unet++": 9_944_272,
    "lean-unet++": 7_190_748,
    "seu2net": 44_065_666,
    "seu2net-small": 1_136_454,
    "u2net": 44_009_318,
    "u2net-small": 1_131_814,
    "unet++": 9_159_912,
    "attention-unet++": 9_387_568,
    "unet": 31_037_698,
    "attention-unet": 34_870_826,
    "unet3+": 26_968_130,
    "fcn": 134_270_278,
    "segnet": 29_436_226,
    "ddrnet23": 20_146_626,
    "dnlnet": 50_011_237,
    "gscnn": 39_398_716,
}


@pytest.fixture(scope="module", params=NETWORKS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def network(name):
    torch.manual_seed(0)
    return build_network(name, channels=2, classes=3, width=4)


def test_the_command_counts_the_published_sizes(cli):
    table = json.loads(cli("networks", "--json").out)
    assert {name: row["parameters"] for name, row in table.items()} == PUBLISHED_PARAMETERS
    assert all(row["flops"] > 1e10 for row in table.values())


def test_width_scales_the_whole_network(name, network):
    share = (4 / default_settings(name)["width"]) ** 2
    # The narrowest layers shrink less than the others.
    assert count_parameters(network) < 6 * share * PUBLISHED_PARAMETERS[name]


@pytest.mark.parametrize("grid", [(37, 53), (1, 3)])
def test_evaluation_gives_logits_on_the_grid_of_any_input(network, grid):
    with torch.no_grad():
        logits = network.eval()(torch.zeros(1, 2, *grid))
    assert logits.shape == (1, 3, *grid)
    assert logits.isfinite().all()


def test_a_batch_of_one_small_picture_trains_every_parameter(network):
    network.train().zero_grad()
    outputs = network(torch.randn(1, 2, 7, 5))
    expected = [(1, 3, 7, 5)] * len(network.output_weights) + [(1, 1, 7, 5)] * network.predicts_edges
    assert [each.shape for each in outputs] == expected
    sum(each.square().mean() for each in outputs).backward()
    assert [
        key for key, p in network.named_parameters() if p.grad is None or not p.grad.isfinite().all()
    ] == []


def test_it_runs_in_bfloat16_and_channels_last(network):
    network.train().to(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = network(torch.randn(2, 2, 9, 11).to(memory_format=torch.channels_last))
    network.to(memory_format=torch.contiguous_format)
    assert all(each.isfinite().all() for each in outputs)


def test_saved_settings_and_weights_rebuild_it(name, network):
    settings = json.loads(json.dumps(default_settings(name) | {"width": 4}))
    rebuilt = build_network(name, channels=2, classes=3, **settings)
    rebuilt.load_state_dict(safetensors.torch.load(safetensors.torch.save(network.state_dict())))
    x = torch.randn(1, 2, 16, 16)
    with torch.no_grad():
        torch.testing.assert_close(rebuilt.eval()(x), network.eval()(x))


@pytest.mark.parametrize("family", ["ra-unet++", "seu2net", "unet"])
def test_the_3d_forms_spare_the_axis_of_thick_slices(family):
    network = build_network(family, 1, 3, width=4, depth=3, dims=3, pooling=[(1, 2, 2)] * 3)
    grids = set()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm3d):
            module.register_forward_hook(lambda _module, _inputs, output: grids.add(output.shape[2:]))
    assert network(torch.randn(1, 1, 3, 9, 13))[0].shape == (1, 3, 3, 9, 13)
    assert {grid[0] for grid in grids} == {3}
    assert (3, 3, 4) in grids


def test_a_misspelt_name_gets_the_nearest_and_all_the_others():
    with pytest.raises(InputError, match=r"nearest is seu2net; .*ra-unet\+\+.*gscnn"):
        build_network("SEU2-Net")


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("fcn", {"dims": 3}, "no setting 'dims'"),
        ("unet++", {"gated": True}, "no setting 'gated'"),
        ("unet", {"width": 0}, "width cannot be 0"),
        ("unet", {"width": "wide"}, "width cannot be 'wide'"),
        ("unet", {"classes": 0}, "classes cannot be 0"),
        ("unet", {"dims": 3, "pooling": [(2, 2)] * 4}, "3 factors"),
        ("unet", {"pooling": [(2, 2)]}, "4 entries"),
        ("ra-unet++", {"pooling": [(2, 2)]}, "4 entries"),
        ("seu2net", {"pooling": [(2, 2)]}, "5 entries"),
        ("seu2net", {"attention": "eca"}, "'none', 'se', 'cbam' or 'bam'"),
        ("seu2net", {"depth": 7}, "between 3 and 6"),
        ("ra-unet++", {"dropout": 1}, "dropout cannot be 1"),
        ("ra-unet++", {"encoder": "vgg"}, "resnet18"),
        ("ra-unet++", {"encoder": "resnet18", "dims": 3}, "2-D"),
    ],
)
def test_impossible_settings_are_refused(family, settings, message):
    with pytest.raises(InputError, match=message):
        build_network(family, **settings)
