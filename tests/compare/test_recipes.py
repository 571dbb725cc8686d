import nibabel
import numpy as np
import pytest

import nestseg
from nestseg.networks import NETWORKS, default_settings
from nestseg.planning.choices import gather_choices, preset_names
from nestseg.planning.plan import Plan
from nestseg.training.optimisers import learning_rate

pytestmark = pytest.mark.usefixtures("no_run_reports")


@pytest.mark.parametrize("network", NETWORKS)
def test_every_network_trains_and_predicts(network, pictures, tiny, tmp_path):
    depth = "depth" in default_settings(network) and (3 if "u2net" in network else 1)
    fields = tiny | {"network": network, "depth": depth or None, "patch": (64, 64), "checks": 1}
    run = nestseg.train(pictures / "train", tmp_path, **fields)
    mask = nestseg.load(run).predict(np.random.default_rng(0).random((37, 29)))
    assert mask.shape == (37, 29)
    assert set(np.unique(mask)) <= {0, 255}


@pytest.fixture
def volumes(tmp_path):
    """Three CT scans of a liver with a tumour."""
    mask = np.zeros((16, 16, 4), np.uint8)
    mask[2:14, 2:14], mask[5:10, 5:10, 1:3] = 1, 2
    for number in range(3):
        image = np.random.default_rng(number).normal(np.array([-1000, 120, 60])[mask], 10).astype(np.int16)
        for kind, array in (("images", image), ("masks", mask)):
            (tmp_path / "ct" / kind).mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(array, np.eye(4)), tmp_path / "ct" / kind / f"{number}.nii")
    return tmp_path / "ct"


@pytest.mark.parametrize("preset", [name for name in preset_names() if name.startswith("paper-")])
def test_every_paper_preset_starts_from_scratch_and_unaugmented(preset, pictures, volumes, tmp_path):
    is_liver = preset == "paper-liver"
    small = {"steps": 1, "width": 8, "depth": 3 if is_liver else 1, "size": (32, 32), "patch": (32, 32)}
    run = nestseg.train(volumes if is_liver else pictures / "train", tmp_path / "run", preset=preset, **small)
    plan = run.plan
    assert (plan.batch, plan.dropout, plan.encoder, plan.pretrained) == (4, None, None, None)
    assert not any([plan.flips, plan.transpose, plan.warp_share, plan.contrast, plan.colour, plan.noise])
    assert list(run.validation["classes"]) == ["2" if is_liver else "255"]


@pytest.mark.parametrize(
    ("task", "side", "epochs"), [("skin", 256, 150), ("nuclei", 96, 150), ("angiograms", 300, 250)]
)
def test_the_first_papers_presets_hold_its_figures(task, side, epochs):
    plan = Plan(**gather_choices(f"paper-{task}", {}))
    assert (plan.size, plan.patch, plan.epochs) == ((side, side), (side, side), epochs)
    assert (plan.network, plan.width, plan.loss, plan.optimiser) == ("ra-unet++", None, "bce+dice", "adam")
    assert {learning_rate(plan, step, step / 100) for step in range(100)} == {3e-4}


def test_the_second_papers_rate_follows_its_equation_8():
    plan = Plan(**gather_choices("paper-liver", {}))
    rates = [learning_rate(plan, step, step / plan.steps) for step in (0, 2700, 5400, 9000)]
    assert rates == pytest.approx([0.0015, 0.00075, 0, 0.001125])
    assert (plan.network, plan.loss, plan.optimiser, plan.checks) == ("seu2net", "0.7ce+0.3dice", "sgd", 10)
