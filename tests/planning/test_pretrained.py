import threading

import huggingface_hub

from nestseg.networks.encoders import BACKBONES
from nestseg.planning import pretrained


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
