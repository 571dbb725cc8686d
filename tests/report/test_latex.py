import shutil
import subprocess

import pytest

from nestseg.metrics.intervals import Estimate
from nestseg.report.latex import as_latex
from nestseg.report.sections import Table

NAMES = [
    "attention-unet++ loss=0.7ce+0.3dice learning_rate=0.001",
    "Rückenmark α 中 & 50%",
    "MY_PRESET_WITH_A_LONG_NAME.TOML",
]
WIDE = Table(
    "Scores of ü and 中",
    ["Higher", "Lower", *(f"Score {n} (mm)" for n in range(7))],
    [[NAMES[n % 3], NAMES[n % 2], *[Estimate(-0.123, -0.456, 0.789)] * 6, n * 1001] for n in range(20)],
)


def test_a_wide_table_goes_on_in_further_ones_that_repeat_its_names():
    first, *others = as_latex(WIDE).split(r"\begin{table}")[1:]
    assert others and "Score 6" not in first
    assert all("(continued)" in part and "Higher" in part for part in others)
    assert "".join([first, *others]).count("0.789") == 6 * 20


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdfLaTeX is not installed")
def test_latex_sets_any_name_within_the_page(tmp_path):
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (tmp_path / "paper.tex").write_text(document % as_latex(*[WIDE] * 8), encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert (done.returncode, b"Overfull" in done.stdout, b"too large" in done.stdout) == (0, False, False)
