"""The examples of the tutorial and the Python API, as they are written but for their budgets."""

import re
import shlex
from pathlib import Path

import nestseg
from nestseg.workflows import demo

DOCS = Path(__file__).parents[2] / "docs"
SMALL = {"steps": 2, "encoder": "none", "width": 8}


def blocks(page, language=""):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.S | re.M)
    return [code for stated, code in found if stated == language]


def test_the_tutorial(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "TRAINING_CASES", 6)
    monkeypatch.setattr(demo, "train", lambda *paths, **_: nestseg.train(*paths, **SMALL))
    settings = " ".join(f"--set {name}={value}" for name, value in SMALL.items())
    for line in "".join(blocks("tutorial.md")).splitlines():
        outcome = cli(*shlex.split(line.replace("--time 1m", settings))[1:])
        assert outcome.status == 0, outcome.err
    for named in ("run/report.html", "masks/cases.csv", "masks/objects.csv", "masks/doubt.csv", "model.onnx"):
        assert (tmp_path / named).exists()


def test_the_python_api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("python.md", "python")).replace("steps=30", "steps=5, batch=2"), names := {})
    assert nestseg.load("monai.onnx").predict(names["images"][0]).shape == names["mask"].shape == (64, 64)
    assert b"validation Dice" in next((tmp_path / "logs").iterdir()).read_bytes()


def test_the_plan_s_page_names_every_field():
    page = (DOCS / "plan.md").read_text(encoding="utf-8")
    assert [name for name in nestseg.Plan.model_fields if f"`{name}`" not in page] == ["reasons"]


def test_every_link_between_pages_leads_somewhere():
    for page in (DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md", *DOCS.glob("*.md")):
        for file, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], (
                    page.name
                )
