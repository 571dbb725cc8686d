import csv
import io
import mimetypes
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scans.synthetic_dicom import series

import nestseg
from nestseg.inference import loading
from nestseg.viewer import uploads
from nestseg.viewer.app import create_app
from nestseg.viewer.viewing import Viewing
from nestseg.workflows import view
from nestseg.workflows.predict import predict

SLICE = "plane=0&slice=0&channel=0&model=0"


@pytest.fixture
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def connect(store):
    return lambda model=None, *inputs: create_app(Viewing(store, model, inputs), "t").test_client()


def drop(client, files):
    number = client.post("/t/uploads?files=1&bytes=1").json["upload"]
    for name, content in files.items():
        stored = client.put(f"/t/uploads/{number}", query_string={"name": name}, data=content)
        if stored.status_code != 200:
            return stored
    return client.post(f"/t/uploads/{number}")


def files_in(folder):
    return {f.relative_to(folder).as_posix(): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def numbers(client, address, kind):
    return np.frombuffer(client.get(f"/t/cases/1/{address}").data, kind)


@pytest.mark.parametrize(
    ("address", "headers", "status"),
    [
        ("/t/", {}, 200),
        ("/t/session", {"Host": "127.0.0.1:9000", "Origin": "http://127.0.0.1:9000"}, 200),
        ("/", {}, 403),
        ("/é/session", {}, 403),
        ("/other/static/main.js", {}, 403),
        ("/t/session", {"Host": "localhost.example"}, 403),
        ("/t/session", {"Origin": "http://localhost:9000"}, 403),
        ("/t/session", {"Origin": "null"}, 403),
        ("/t/static/../app.py", {}, 404),
        ("/t/cases/2", {}, 410),
        ("/t/cases/1/image?plane=0&slice=1&channel=0", {}, 404),
        ("/t/cases/1/image?plane=0&slice=-1&channel=0", {}, 400),
        ("/t/cases/1/mask?model=99", {}, 404),
    ],
)
def test_only_its_own_page_is_answered_and_only_with_what_it_was_given(
    connect, picture, address, headers, status
):
    answer = connect(None, picture).get(address, headers=headers)
    assert answer.status_code == status
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert answer.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("kind", ["picture", "volume"])
def test_downloads_are_what_predict_writes(connect, request, tmp_path, kind):
    run, scan = request.getfixturevalue(f"{kind}_run"), request.getfixturevalue(kind)
    (written,) = predict(run, scan, tmp_path / "masks")
    client = connect(run)
    drop(client, {scan.name: scan.read_bytes()})
    result = client.get("/t/cases/1/result?model=0").json
    assert len(result["objects"]) == 2
    query = f"?model=0&threshold={result['ownThreshold']}"
    assert client.get(f"/t/cases/1/mask{query}").data == written.read_bytes()
    assert client.get(f"/t/cases/1/table{query}").data == (tmp_path / "masks/objects.csv").read_bytes()


def test_at_another_threshold_the_downloads_are_what_is_shown(connect, picture_run, picture):
    client = connect(picture_run, picture)
    chances = numbers(client, f"probability/0?{SLICE}", "u1") / 255
    for threshold in (0.25, 0.7):
        shown = numbers(client, f"labels?{SLICE}&threshold={threshold}", "<u4")
        mask = Image.open(io.BytesIO(client.get(f"/t/cases/1/mask?model=0&threshold={threshold}").data))
        table = client.get(f"/t/cases/1/table?model=0&threshold={threshold}").text
        assert shown.any() and np.array_equal(shown, chances > threshold)
        assert np.array_equal(np.ravel(mask), 255 * shown)
        assert sum(float(row["area"]) for row in csv.DictReader(io.StringIO(table))) == shown.sum()
    assert client.get("/t/cases/1/mask?model=0&threshold=nan").status_code == 400


def test_a_picture_model_goes_through_a_stack_picture_by_picture(connect, picture_run, picture, tmp_path):
    spots = np.array(Image.open(picture))
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([spots, spots[::-1, ::-1]]), photometric="minisblack")
    client = connect(picture_run, tmp_path / "stack.tif")
    found = client.get("/t/cases/1/result?model=0&threshold=0.7").json["objects"]
    places = sorted(np.round([each["place"] for each in found]).tolist())
    assert places == [[0, 16, 20], [0, 36, 62], [1, 11, 17], [1, 31, 59]]
    assert numbers(client, f"gate/0?{SLICE}", "u1")[spots.argmax()] > 250


def test_an_exported_model_is_offered_by_name_and_has_gate_maps(connect, exported, picture, monkeypatch):
    monkeypatch.setattr(loading, "READY_MADE", exported.parent)
    client = connect(None, picture)
    assert client.get("/t/session").json["models"] == ["spots (ready-made)"]
    result = client.get("/t/cases/1/result?model=0").json
    assert (len(result["objects"]), len(result["gates"])) == (2, 4)

    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "train extra" in connect(None, picture).get("/t/cases/1/result?model=0").json["noGates"]


def test_a_dicom_folder_is_one_scan_without_patient_details_and_is_deleted_on_closing(
    connect, store, tmp_path
):
    series(tmp_path / "study" / "ct", [0, 2, 4])
    client = connect()
    assert drop(client, files_in(tmp_path) | {"study/README": b"notes"}).json == {
        "cases": [1],
        "problems": [],
    }
    assert client.get("/t/cases/1").json["spacing"] == [2, 0.5, 0.75]
    assert set(numbers(client, f"image?{SLICE}", "<f4")) == {40}
    told = client.get("/t/session").text + client.get("/t/cases/1").text
    assert "P-4711" not in told and "Synthetic" not in told
    client.delete("/t/cases/1")
    assert not list(store.iterdir())


def test_dicom_slices_picked_without_their_folder_are_one_scan(connect, tmp_path):
    client = connect()
    assert drop(client, files_in(series(tmp_path, [0, 2, 4]))).json == {"cases": [1], "problems": []}
    assert client.get("/t/cases/1").json["shape"] == [3, 5, 7]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cut.png": b"\x89PNG"}, "cut.png: cannot be read"),
        ({"notes.txt": b"words"}, "notes.txt: is in no format"),
        ({"a.txt": b"1", "b.txt": b"2"}, "What you dropped: holds no scans"),
        ({"letters/a.txt": b"1"}, "letters: holds no scans"),
        ({"../up.png": b"1"}, "../up.png: is no plain file name"),
        ({"/top.png": b"1"}, "/top.png: is no plain file name"),
        ({"empty.nrrd": b""}, "empty.nrrd: cannot be read"),
    ],
)
def test_a_bad_file_is_refused_under_its_own_name(connect, store, files, message):
    client = connect()
    answer = drop(client, files)
    if answer.status_code == 200 and answer.json["cases"]:
        answer = client.get("/t/cases/1")
    else:
        assert not files_in(store)
    assert (answer.text if answer.status_code == 422 else answer.json["problems"][0]).startswith(message)


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(connect):
    mimetypes.add_type("text/plain", ".js")
    assert connect().get("/t/static/main.js").mimetype == "text/javascript"


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("x.nhdr", "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 2 2\nencoding: raw\ndata file: {}\n"),
        ("x.mhd", "NDims = 2\nDimSize = 2 2\nElementType = MET_UCHAR\nElementDataFile = {}\n"),
    ],
)
def test_a_header_may_name_only_a_file_that_was_dropped_with_it(connect, tmp_path, name, header):
    elsewhere = tmp_path / "x.raw"
    elsewhere.write_bytes(b"1234")
    client = connect()
    assert "was not dropped beside it" in drop(client, {name: header.format(elsewhere)}).text
    drop(client, {name: header.format("x.raw"), "x.raw": bytes([1, 2, 3, 4])})
    assert numbers(client, f"image?{SLICE}", "<f4").tolist() == [1, 2, 3, 4]


def test_uploads_are_limited_together_and_refused_before_they_are_sent(connect, monkeypatch):
    monkeypatch.setattr(uploads, "MOST_BYTES", 100)
    client = connect()
    assert "limit" in client.post("/t/uploads?files=1&bytes=101").text
    assert "limit" in client.post(f"/t/uploads?files={uploads.MOST_FILES + 1}&bytes=1").text
    assert drop(client, {"a.png": bytes(60)}).status_code == 200
    assert "limit" in drop(client, {"b.png": bytes(60)}).text
    client.delete("/t/cases/1")
    assert drop(client, {"b.png": bytes(60)}).status_code == 200


def test_closing_a_scan_from_the_command_line_keeps_its_file(connect, picture):
    assert connect(None, picture).delete("/t/cases/1").status_code == 200
    assert nestseg.read(picture).shape == (48, 80)


def test_the_first_argument_is_a_model_only_if_it_is_one(picture_run, picture, tmp_path, monkeypatch):
    (tmp_path / "cells.onnx").touch()
    monkeypatch.setattr(loading, "READY_MADE", tmp_path)
    ready = tmp_path / "cells.onnx"
    assert view.model_and_inputs([picture_run, picture]) == (picture_run, [picture])
    assert view.model_and_inputs([Path("cells"), picture]) == (ready, [picture])
    assert view.model_and_inputs([picture, tmp_path]) == (None, [picture, tmp_path])
    assert [model.path for model in view.offered_models(picture_run)] == [picture_run, ready]


def test_a_project_is_a_model_and_alone_is_shown_on_its_own_images(picture, tmp_path_factory):
    project = nestseg.Project(picture.parent, tmp_path_factory.mktemp("project"), model="nuclei").folder.path
    assert view.model_and_inputs([project]) == (project, [picture.parent])
    assert view.model_and_inputs([project, picture]) == (project, [picture])
