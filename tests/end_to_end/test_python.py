"""The Python API, as a plain script uses it."""

import subprocess
import sys

from nestseg.datasets.synthetic import write_synthetic

SCRIPT = """
import nestseg

print(nestseg.inspect("data")["cases"])
run = nestseg.train("data", "run", steps=2, width=8, depth=1, encoder="none", batch=2)
masks = nestseg.predict(run, "data/images", "out")
image = f"data/images/{masks[0].name}"
print((nestseg.load(run).predict(image) == nestseg.read(masks[0]).array).all())
print(*nestseg.evaluate("out", "data/masks").classes)
"""


def test_a_script_without_a_main_guard_runs_once_from_inspect_to_evaluate(tmp_path):
    write_synthetic(tmp_path / "data", 3, seed=0)
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["3", "True", "255"]), done.stderr
