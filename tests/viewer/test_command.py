import json
import os
import socket
import subprocess
import sys
import urllib.request

import pytest

from nestseg.errors import InputError
from nestseg.viewer.server import open_viewer


def test_view_segments_on_loopback_without_torch_and_cleans_up_when_ended(
    exported, picture, tmp_path_factory
):
    temporary = tmp_path_factory.mktemp("temporary")
    without_torch = "import sys; sys.modules['torch'] = None; from nestseg.cli.app import main; main()"
    command = [sys.executable, "-c", without_torch, "view", exported, picture, "--no-browser"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as viewer:
        try:
            url = viewer.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"{url}cases/1/result?model=0") as answer:
                assert len(json.load(answer)["objects"]) == 2
            assert [folder.stat().st_mode & 0o777 for folder in temporary.iterdir()] == [0o700]
        finally:
            viewer.terminate()
    assert viewer.returncode == 0
    assert not list(temporary.iterdir())


def test_a_missing_input_is_refused_before_serving(tmp_path):
    with pytest.raises(InputError, match="does not exist"), open_viewer(None, [tmp_path / "no.png"]):
        pass


def test_a_port_in_use_is_refused():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match="is in use"),
        open_viewer(None, [], taken.getsockname()[1]),
    ):
        pass
