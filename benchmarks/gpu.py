"""A training step of each paper's network on that paper's batch, beside plain float32 PyTorch.

python benchmarks/gpu.py
"""

from step_speed import report

if __name__ == "__main__":
    report({"ra-unet++": (4, 3, 96, 96), "seu2net": (4, 1, 512, 512)})
