"""Choosing the device. The cards are stand-ins, so that this runs anywhere."""

import pytest
import torch

from nestseg import InputError
from nestseg.networks.device import Device


@pytest.fixture
def cards(monkeypatch):
    def install(capability, built=("sm_75", "sm_80", "sm_90a", "compute_90"), count=4):
        current = [0]
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        for name, stand_in in {
            "is_available": lambda: count > 0,
            "device_count": lambda: count,
            "set_device": current.append,
            "current_device": lambda: current[-1],
            "get_device_capability": lambda _: capability,
            "get_device_name": lambda _: "Tesla V100",
            "get_arch_list": lambda: list(built),
            "is_bf16_supported": lambda **_: capability >= (8, 0),
        }.items():
            monkeypatch.setattr(torch.cuda, name, stand_in)

    return install


@pytest.mark.parametrize(
    ("capability", "precision"),
    [((7, 5), torch.float16), ((8, 9), torch.bfloat16), ((12, 0), torch.bfloat16)],
)
def test_the_local_rank_picks_the_card_and_the_card_the_precision(cards, capability, precision):
    cards(capability)
    assert Device.select(local_rank=2) == Device(torch.device("cuda", 2), precision)


def test_what_is_asked_for_wins(cards):
    cards((9, 0))
    assert str(Device.select(precision="float32")) == "cuda in float32"
    assert str(Device.select("cpu", "float16")) == "cpu in float16"


@pytest.mark.parametrize(("capability", "built"), [((7, 0), ["sm_75", "compute_90"]), ((12, 0), ["sm_90"])])
def test_a_card_that_the_build_has_no_code_for_is_passed_over_or_refused(cards, caplog, capability, built):
    cards(capability, built)
    assert Device.select().where.type == "cpu"
    assert "no code for the Tesla V100" in caplog.text
    with pytest.raises(InputError, match="no code for the Tesla V100"):
        Device.select("cuda")


@pytest.mark.parametrize(
    ("count", "asked", "message"),
    [
        (0, {"device": "cuda"}, "no NVIDIA GPU"),
        (0, {"device": "mps"}, "no Apple GPU"),
        (0, {"device": "gpu"}, "cuda, mps, cpu"),
        (0, {"precision": "half"}, "float32, bfloat16, float16"),
        (2, {"local_rank": 2}, "has 2 GPU"),
    ],
)
def test_what_is_absent_is_refused(cards, count, asked, message):
    cards((9, 0), count=count)
    with pytest.raises(InputError, match=message):
        Device.select(**asked)
