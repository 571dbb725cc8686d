import pytest
import torch

from nestseg.networks import build_network
from nestseg.networks.complexity import count_parameters


def test_pruning_saves_what_the_paper_reports():
    with torch.device("meta"):
        counts = [count_parameters(build_network("ra-unet++", classes=1).prune(n)) for n in (1, 2, 3, 4)]
    assert counts == [109_875, 560_057, 2_422_901, 9_944_041]
    assert 100 * (1 - counts[2] / counts[3]) == pytest.approx(75.635, abs=0.05)
    assert 100 * (1 - counts[0] / counts[3]) == pytest.approx(98.915, abs=0.05)


@pytest.mark.parametrize("settings", [{}, {"stride": 2}, {"stride": 2, "encoder": "resnet18"}], ids=str)
def test_a_pruned_network_gives_that_head_of_the_full_one(settings):
    torch.manual_seed(0)
    network = build_network("ra-unet++", width=4, **settings).eval()
    x = torch.randn(1, 3, 19, 27)
    with torch.no_grad():
        network.training = True  # every head, while the layers stay in evaluation mode
        heads = network(x)
        for level, head in zip((4, 3, 2, 1), heads, strict=True):
            pruned = build_network("ra-unet++", width=4, **settings)
            pruned.load_state_dict(network.state_dict())
            assert torch.equal(pruned.prune(level).eval()(x), head)
            assert head.shape == (1, 2, 19, 27)
