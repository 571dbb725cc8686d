"""Commands in a fresh process: with no torch, and with no connection."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from export.packages import foreign_package

WATCHED = """
import json, sys

def refuse_connections(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        attempts.append(event)
        raise OSError("no connection is allowed")

class Missing:
    def find_spec(name, path, target=None):
        if name in missing:
            raise ModuleNotFoundError(name=name)

attempts, statuses, (commands, missing) = [], [], json.loads(sys.argv[1])
sys.addaudithook(refuse_connections)
sys.meta_path.insert(0, Missing)
from nestseg.cli.app import main

for sys.argv[1:] in commands:
    try:
        main()
    except SystemExit as stopped:
        statuses.append(stopped.code)
print(json.dumps({"statuses": statuses, "attempts": attempts, "modules": list(sys.modules)}))
"""


def watched(commands, folder, missing=(), tracer=()):
    """With an empty home, and none of the variables that switch telemetry off."""
    (home := folder / "home").mkdir()
    kept = {name: os.environ[name] for name in os.environ if name.startswith(("PATH", "PYTHON", "OMP"))}
    job = json.dumps([[list(map(str, command)) for command in commands], missing])
    command = [*tracer, sys.executable, "-c", WATCHED, job]
    result = subprocess.run(
        command, env=kept | {"HOME": str(home)}, cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1]), result.stderr


def test_the_base_install_predicts_measures_evaluates_and_inspects(exported, nested_run, squares, tmp_path):
    commands = [
        ["predict", exported, squares / "images", "--out", "masks", "--overlays"],
        ["evaluate", "masks", squares / "masks", "--out", "scores"],
        ["measure", squares / "images", "masks", "--out", "sizes"],
        ["inspect", squares],
        ["train", squares, "--out", "run"],
        ["predict", nested_run.path, squares / "images", "--out", "more"],
        ["export", nested_run.path, "--out", "model.onnx"],
    ]
    seen, messages = watched(
        commands, tmp_path, ["huggingface_hub", "matplotlib", "onnx", "onnxscript", "SimpleITK", "torch"]
    )
    assert seen["statuses"] == [0, 0, 0, 0, 2, 2, 2] and messages.count("`train` extra") == 3


@pytest.mark.skipif(sys.platform != "linux", reason="strace is Linux's")
def test_no_command_opens_a_connection_or_leaves_an_identifier(nested_run, squares, tmp_path):
    assert shutil.which("strace"), "Install strace: without it, this test cannot see a library's connections"
    run = shutil.copytree(nested_run.path, tmp_path / "run")
    commands = [
        ["inspect", squares],
        ["train", squares, "--out", "tuned", "--init", run, "--steps", 2],
        ["prune", run],
        ["export", run, "--out", "model.onnx", "--level", 1, "--int8"],
        ["predict", "model.onnx", squares / "images", "--out", "masks"],
        ["evaluate", "masks", squares / "masks", "--out", "scores"],
        ["export", "model.onnx", "--out", "model.zip"],
        ["predict", "model.zip", squares / "images", "--out", "packaged"],
        ["predict", foreign_package(tmp_path / "foreign.zip"), squares / "images", "--out", "foreign"],
    ]
    # Python's hook cannot see what ONNX Runtime's own threads do. strace can, and it blocks the call too.
    calls = tmp_path / "calls"
    strace = ["strace", "-f", "--seccomp-bpf", "-o", calls, "-e", "trace=socket", "-e", "fault=socket"]
    seen, _ = watched(commands, tmp_path, tracer=strace)
    assert seen["statuses"] == [0] * len(commands) and not seen["attempts"]
    assert "exited with 0" in calls.read_text() and "AF_INET" not in calls.read_text()
    assert not [name for name in seen["modules"] if name.startswith(("openvino_telemetry", "nncf"))]
    assert not [file for file in (tmp_path / "home").rglob("*") if file.is_file()]
