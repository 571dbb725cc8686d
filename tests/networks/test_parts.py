import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from nestseg.networks import build_network
from nestseg.networks.attention import attention_block
from nestseg.networks.canny import canny
from nestseg.networks.complexity import count_flops, count_parameters
from nestseg.networks.dnlnet import DisentangledNonLocal
from nestseg.networks.layers import resize_by_products
from nestseg.networks.nested_blocks import ByteDropout
from nestseg.networks.vgg import unpool


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("channels", [2, 8])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_resizing_by_products_is_bilinear(channels, layout):
    for old, new in torch.randint(1, 20, (20, 2, 2)).tolist():
        x = torch.randn(3, channels, *old).to(memory_format=layout)
        torch.testing.assert_close(resize_by_products(x, *new), F.interpolate(x, new, mode="bilinear"))


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize(("kind", "factor"), [("none", 1), ("se", 1.5), ("cbam", 1.25), ("bam", 1.5)])
def test_undecided_attention_adds_a_weighted_copy_to_its_input(kind, factor, dims):
    block = attention_block(kind, dims, 8, 2)
    for parameter in block.parameters():
        torch.nn.init.zeros_(parameter)
    x = torch.randn(2, 8, *[5] * dims)
    torch.testing.assert_close(block(x), factor * x)


def test_the_se_ratio_is_a_setting():
    with torch.device("meta"):
        assert count_parameters(build_network("seu2net", attention_ratio=4)) == 44_009_318 + 220_976


def test_unpooling_equals_torchs():
    x = torch.randn(2, 3, 7, 9)
    pooled, places = F.max_pool2d(x, 2, ceil_mode=True, return_indices=True)
    assert torch.equal(unpool(pooled, places, x), F.max_unpool2d(pooled, places, 2, output_size=(7, 9)))


def test_the_non_local_block_sums_a_whitened_pairwise_term_and_a_unary_one():
    block, x = DisentangledNonLocal(8).eval(), torch.randn(1, 8, 3, 5)
    query, key, value, unary = (
        f(x)[0].flatten(1) for f in (block.query, block.key, block.value, block.unary)
    )
    similarity = (query - query.mean(1, True)).T @ (key - key.mean(1, True)) / (4**0.5 * 0.05)
    context = value @ (similarity.softmax(1) + unary.softmax(1)).T
    torch.testing.assert_close(block(x), x + block.out(context.view(1, 4, 3, 5)))


def test_canny_draws_a_thin_line_on_a_strong_step_and_none_on_a_lone_weak_one():
    image = torch.zeros(1, 1, 12, 30)
    image[..., 10:], image[..., 20:] = 245, 255
    expected = torch.zeros_like(image)
    expected[..., 9] = 1
    assert torch.equal(canny(image), expected)
    assert torch.equal(canny(image.mT / 100 - 1), expected.mT)


def test_a_fresh_fcn_carries_its_input_to_the_deepest_layer():
    network = build_network("fcn", width=8).eval()
    deepest = torch.nn.Sequential(*network.groups, network.dense)(torch.randn(2, 3, 16, 16))
    assert (deepest[0] - deepest[1]).std() > 0.05


@pytest.mark.parametrize(("name", "grid"), [("dnlnet", (40, 56)), ("unet", (19, 27)), ("unet", (5, 9, 8))])
def test_flops_agree_with_torchs_counter_and_leave_the_network_alone(name, grid):
    network = build_network(name, width=4, **({"dims": 3} if len(grid) == 3 else {}))
    flops = count_flops(network, (1, 3, *grid))
    assert network.training
    assert not any(parameter.is_meta for parameter in network.parameters())
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network.to("meta").eval()(torch.empty(1, 3, *grid, device="meta"))
    assert flops == counter.get_total_flops()


def test_no_se_block_starts_dead():
    for _ in range(50):
        block = attention_block("se", 2, 16, 16)
        block(torch.randn(2, 16, 8, 8).relu()).sum().backward()
        assert all(parameter.grad.any() for parameter in block.parameters())


@pytest.mark.parametrize(("name", "settings"), [("ra-unet++", {}), ("lean-unet++", {"dropout": 0.5})])
def test_dropout_halves_the_two_widest_rows_only(name, settings):
    network, dropped = build_network(name, width=4, depth=3, **settings), set()
    for module in network.modules():
        if isinstance(module, ByteDropout):
            module.register_forward_hook(
                lambda _, x, y: dropped.add(
                    (y.shape[1], round(2 * float((y != 0).sum() / (x[0] != 0).sum())))
                )
            )
    network(torch.randn(4, 3, 32, 32))
    assert dropped == {(4, 2), (8, 2), (16, 1), (32, 1)}
