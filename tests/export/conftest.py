import numpy as np
import pytest
from inference.toy_models import save, square

import nestseg

TINY = {"network": "ra-unet++", "encoder": "none", "width": 8, "depth": 2, "stride": 2, "dropout": 0.0}


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """Synthetic bright squares in noise, which a few steps learn."""
    folder, random = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0)
    for number in range(12):
        mask = square((32, 32), random.integers(2, 14, 2), random.integers(10, 17))
        save(folder / "masks" / f"patient{number}.png", mask // 200 * 255)
        save(
            folder / "images" / f"patient{number}.png",
            mask + random.integers(50, size=mask.shape, dtype="u1"),
        )
    return folder


@pytest.fixture(scope="session")
def nested_run(squares, tmp_path_factory):
    options = {"steps": 40, "patch": (32, 32), "batch": 4, "scale": 1, "validation_share": 0.25, "checks": 1}
    options |= {"optimiser": "adamw", "learning_rate": 0.02, "warmup": 3}
    return nestseg.train(squares, tmp_path_factory.mktemp("run"), **TINY, **options)


@pytest.fixture(scope="session")
def exported(nested_run, tmp_path_factory):
    from nestseg.workflows.export import export

    return export(nested_run, tmp_path_factory.mktemp("exported") / "model.onnx").path
