import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from nestseg.networks.encoders import BACKBONES
from nestseg.planning import pretrained
from nestseg.planning.draft import Draft
from nestseg.planning.plan import Plan


def test_a_hub_that_never_answers_is_given_up_and_the_revision_is_pinned(monkeypatch):
    asked, over = [], threading.Event()
    monkeypatch.setattr(pretrained, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda *_, revision: asked.append(revision)
    )
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: over.wait())
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: "downloaded")
    assert pretrained.find_weights(BACKBONES["resnet18"].weights) is None
    over.set()
    assert [len(revision) for revision in asked] == [40]
    assert pretrained.find_weights(BACKBONES["resnet18"].weights).name == "downloaded"


def test_the_tests_have_a_model_cache_of_their_own():
    assert "nestseg-models-" in huggingface_hub.constants.HF_HUB_CACHE
    assert pretrained.find_weights(BACKBONES["resnet18"].weights) is None


def test_a_busy_hub_is_asked_again(tmp_path):
    answers = {"mock/busy": [429, 503], "mock/overrun": [429] * 4, "mock/missing": [404]}

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            left = answers.get(self.path[1:].partition("/resolve/")[0])
            self.send_response(left.pop(0) if left else 200)
            headers = {
                "X-Repo-Commit": "a" * 40,
                "ETag": "abc",
                "Content-Length": 7,
                "Retry-After": 0,
            }
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"weights")

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path)}
        settings |= {"HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        code = f"import {pretrained.__name__} as p; print([bool(p.find_weights(n)) for n in {[*answers]}])"
        done = subprocess.run(
            [sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True
        )
        hub.shutdown()
    assert done.stdout.strip() == "[True, False, False]" and not any(answers.values())


@pytest.mark.parametrize("choice", [{}, {"pretrained": None, "reasons": {"pretrained": "set"}}])
def test_no_reason_speaks_of_weights_that_the_run_does_without(monkeypatch, choice):
    monkeypatch.setattr(pretrained, "find_weights", lambda source: None)
    draft = Draft(Plan(**choice))
    draft.choose("it comes pretrained", encoder="resnet18")
    pretrained.choose_pretrained(draft)
    assert draft.plan.pretrained is None and "does without" in draft.plan.reasons["encoder"]
