import json
import subprocess
import sys
import urllib.request

import pytest

from nestseg.painting.live import LiveLearning
from nestseg.painting.project import Project
from nestseg.viewer.app import create_app
from nestseg.viewer.labelling import Labelling

STROKE = {"tool": "brush", "value": 1, "points": [[0.26, 0.26]], "radii": [0.001, 0.001]}


def test_a_second_label_is_refused_and_a_kill_loses_no_saved_stroke(cli, pictures, tmp_path):
    arguments = ["label", pictures, "--out", tmp_path / "project", "--no-browser", "--classes"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [sys.executable, "-m", "nestseg", *arguments, "spot"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        try:
            case = f"{first.stdout.readline().strip()}cases/0"
            second = cli(*arguments, "spot,another")
            image = json.load(direct.open(f"{case}/record"))["image"]
            direct.open(f"{case}/gesture?plane=0&slice=0&image={image}", json.dumps(STROKE).encode()).close()
        finally:
            first.kill()
    assert second.status == 2 and "is open in another `nestseg label`" in second.err
    project = Project(pictures, tmp_path / "project")
    assert project.classes == ("spot",) and project.predict("a")[10, 15] == 1 and project.undo("a")


@pytest.mark.parametrize(
    ("changes", "headers", "status"),
    [
        ({}, {}, 200),
        ({}, {"Origin": "http://localhost:9000"}, 403),
        ({"value": 2}, {}, 422),
        ({"points": []}, {}, 400),
        ({"points": [[1e30, 0]]}, {}, 400),
        ({"radii": [0, 0]}, {}, 400),
        ({"image": 1}, {}, 409),
    ],
)
def test_only_a_sound_stroke_from_its_own_page_on_the_shown_image_is_saved(project, changes, headers, status):
    client = create_app(Labelling(project, LiveLearning(project.model)), "t").test_client()
    image = changes.get("image") or client.get("/t/cases/0/record").json["image"]
    where = f"/t/cases/0/gesture?plane=0&slice=0&image={image}"
    assert client.post(where, json=STROKE | changes, headers=headers).status_code == status
    assert (project.cases["a"] == "painted") == (status == 200)
