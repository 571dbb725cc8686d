"""Each form of model opens, and damaged weights are refused."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from inference.toy_models import description, save, square, toy_file
from safetensors.torch import load_file, save_file
from safetensors.torch import save as to_bytes

import nestseg
from nestseg.inference.loading import ready_made
from nestseg.inference.torch_engine import untrained_network
from nestseg.model.description import OWN
from nestseg.model.digests import DIGEST_METADATA, with_digest
from nestseg.model.run_folder import RunFolder, write_record
from nestseg.project_folder import Link, ProjectFolder, ProjectSettings

VERSION_1 = Path(__file__).parents[1] / "end_to_end/saved/version-1"


def two_folds(folder):
    """A run whose members have constant logits, of 0 against 3 and 0 against -1."""
    tiny = {"network": "unet", "settings": {"width": 8, "depth": 1}, "members": 2}
    model, run = description().model_copy(update=tiny), RunFolder(folder)
    network = untrained_network(model)
    for member, lead in zip(network.members, (3.0, -1.0), strict=True):
        head = [each for each in member.modules() if isinstance(each, torch.nn.Conv2d)][-1]
        head.weight.data.zero_()
        head.bias.data = torch.tensor([0, lead])
    folder.mkdir()
    write_record(run.description, model)
    run.weights.write_bytes(with_digest(to_bytes(network.state_dict(), DIGEST_METADATA)))
    return run


def test_the_folds_of_a_run_average_their_logits(tmp_path):
    model = nestseg.load(two_folds(tmp_path / "run").path)
    assert np.unique(model.analyse(square(), probabilities=True).probabilities) == round(
        255 / (1 + np.exp(-1))
    )


def test_a_run_of_the_users_own_module_opens_from_its_graph(tmp_path):
    run = RunFolder(tmp_path)
    toy_file(run.graph)
    write_record(run.description, description().model_copy(update={"network": OWN}))
    np.testing.assert_array_equal(nestseg.load(tmp_path).predict(square()) > 0, square() > 0)


def test_a_project_that_has_learned_nothing_is_the_model_that_it_began_from(tmp_path, model):
    project = ProjectFolder(tmp_path)
    settings = ProjectSettings(images=Link.to(tmp_path, tmp_path), class_names=("lesion",))
    project.settings_file.write_text(settings.model_dump_json())
    with pytest.raises(nestseg.InputError, match="has learned nothing yet"):
        nestseg.load(tmp_path)
    project.settings_file.write_text(
        settings.model_copy(update={"start": Link.to(model, tmp_path)}).model_dump_json()
    )
    np.testing.assert_array_equal(nestseg.load(tmp_path).predict(square()) > 0, square() > 0)


@pytest.mark.parametrize(
    "damage", [bytes(1024), np.full(256, np.nan, np.float32).tobytes()], ids=["zeros", "NaN"]
)
@pytest.mark.parametrize("form", ["run", "export", "version 1 run", "version 1 export"])
def test_a_damaged_block_of_weights_is_refused(cli, tmp_path, out, form, damage):
    if form == "run":
        file = two_folds(tmp_path / "run").weights
    elif form == "version 1 run":
        file = RunFolder(shutil.copytree(VERSION_1 / "run", tmp_path / "run")).weights
    else:
        file = Path(
            shutil.copy(ready_made()["skin"] if form == "export" else VERSION_1 / "model.onnx", tmp_path)
        )
    content = bytearray(file.read_bytes())
    at = len(content) * 2 // 3 // 4 * 4
    content[at : at + len(damage)] = damage
    file.write_bytes(content)
    model = file if "export" in form else file.parent
    result = cli("predict", model, save(tmp_path / "in/a.png", square()), "--out", out)
    assert result.status == 2 and file.name in result.err and "damaged" in result.err
    assert not list(out.glob("*.png"))


@pytest.mark.parametrize(
    "where", [np.s_[0, 0, 0, 0], np.s_[:]], ids=["one infinity", "a small layer of zeros"]
)
def test_weights_that_were_saved_again_after_their_damage_are_refused(tmp_path, where):
    run = RunFolder(shutil.copytree(VERSION_1 / "run", tmp_path / "run"))
    weights = {name: each.clone() for name, each in load_file(run.weights).items()}
    kernel = min((each for each in weights.values() if each.ndim == 4), key=torch.numel)
    kernel[where] = 0 if where == np.s_[:] else np.inf
    save_file(weights, run.weights)
    with pytest.raises(nestseg.InputError, match="is damaged"):
        nestseg.load(run.path)


def test_logits_that_are_no_numbers_do_not_pass_for_an_empty_mask(tmp_path):
    model = nestseg.load(toy_file(tmp_path / "m.onnx", lines=((0, 0), (np.nan, 0))))
    with pytest.raises(nestseg.InputError, match="not numbers"):
        model.predict(square())
