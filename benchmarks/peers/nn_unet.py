"""nnU-Net for a fixed time, with every allowance that helps it on a processor.

    python benchmarks/peers/nn_unet.py TASK SECONDS OUT

Planning and preprocessing are not counted, its rate decays over the budget, its batch is 2, and it trains on
every training case. It predicts without mirroring. Masks go to OUT.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import torch
from PIL import Image

from nestseg.datasets import open_dataset

DATASET = "Dataset001_peer"
IN_3D = {"hippocampus"}
CT = {"liver"}


def convert(task, raw):
    """Write the task in nnU-Net's layout, and return its dataset.json."""
    training, test = open_dataset(task / "train"), open_dataset(task / "test")
    ending = ".nii.gz" if training.is_volume else ".png"

    def save(file, array, scan, mode):
        file.parent.mkdir(parents=True, exist_ok=True)
        if scan.is_volume:
            nibabel.save(nibabel.Nifti1Image(array, scan.affine), file)
        else:
            Image.fromarray(array).convert(mode).save(file)

    for dataset, suffix in ((training, "Tr"), (test, "Ts")):
        for case in dataset.cases:
            scan, reference = dataset.read(case)
            mode = "RGB" if training.channels == 3 else "L"
            save(raw / f"images{suffix}" / f"{case.name}_0000{ending}", scan.array, scan, mode)
            save(raw / f"labels{suffix}" / f"{case.name}{ending}", reference.labels, scan, "L")
    description = {
        "channel_names": {str(n): "CT" if task.name in CT else "zscore" for n in range(training.channels)},
        "labels": {f"class{n}" if n else "background": n for n in range(len(training.classes))},
        "numTraining": len(training.cases),
        "file_ending": ending,
    }
    (raw / "dataset.json").write_text(json.dumps(description))
    return description


def planned_trainer(work, configuration, description):
    # nnU-Net reads its folders from the environment when it is imported.
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    planning.extract_fingerprints([1], num_processes=2)
    planning.plan_experiments([1])
    planning.preprocess([1], configurations=[configuration], num_processes=[2])
    plans = json.loads((work / "preprocessed" / DATASET / "nnUNetPlans.json").read_bytes())
    plans["configurations"][configuration]["batch_size"] = 2
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112  # augmenting processes would take the cores
    plans["continue_training"] = False
    return nnUNetTrainer(plans, configuration, "all", description, torch.device("cpu"))


def train(trainer, seconds):
    trainer.on_train_start()
    trainer.network.train()
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    deadline, steps = time.monotonic() + seconds, 0
    while (left := deadline - time.monotonic()) > 0:
        trainer.optimizer.param_groups[0]["lr"] = trainer.initial_lr * np.power(left / seconds, 0.9)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    print(f"{steps} steps")


def predict(trainer, description, images, out):
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    trainer.set_deep_supervision_enabled(False)
    predictor = nnUNetPredictor(use_mirroring=False, device=trainer.device, allow_tqdm=False)
    managers, weights = (trainer.plans_manager, trainer.configuration_manager), [trainer.network.state_dict()]
    predictor.manual_initialization(trainer.network, *managers, weights, description, "nnUNetTrainer", None)
    began = time.monotonic()
    predictor.predict_from_files_sequential(str(images), str(out))
    print(f"Predicting took {time.monotonic() - began:.0f} s")


def main():
    task, seconds, out = Path(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3])
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ |= {f"nnUNet_{name}": str(work / name) for name in ("raw", "preprocessed", "results")}
        os.environ["nnUNet_compile"] = "false"  # noqa: SIM112
        description = convert(task, work / "raw" / DATASET)
        trainer = planned_trainer(work, "3d_fullres" if task.name in IN_3D else "2d", description)
        train(trainer, seconds)
        predict(trainer, description, work / "raw" / DATASET / "imagesTs", out)


if __name__ == "__main__":
    main()
