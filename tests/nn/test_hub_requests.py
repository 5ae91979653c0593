"""What propray asks of the Hugging Face Hub, whose API allows few requests. A stand-in answers in-process."""

import hashlib
import shutil

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils._http import default_client_factory

from propray.nn.encoders import load_encoder, load_tokenizer

COMMIT = "0123456789" * 4


@pytest.fixture
def hub(encoders, tmp_path, monkeypatch):
    """Serves a folder as the repository `toy/bert`. Gives the folder, and the paths that were asked for."""
    folder, asked = shutil.copytree(encoders["bert"], tmp_path / "repository"), []

    def answer(request):
        asked.append(request.url.path)
        file = folder / request.url.path.removeprefix(f"/toy/bert/resolve/{COMMIT}/").lstrip("/")
        if not file.is_file():
            return httpx2.Response(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        data = file.read_bytes()
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(data).hexdigest()}
        return httpx2.Response(200, headers=headers, content=data)

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=httpx2.MockTransport(answer)))
    yield folder, asked
    huggingface_hub.set_client_factory(default_client_factory)


def test_a_pinned_encoder_never_calls_the_api_and_once_cached_asks_nothing(hub):
    folder, asked = hub
    wanted = load_tokenizer(str(folder))("The vile crooks")
    for cached in (False, True):
        asked.clear()
        assert load_tokenizer("toy/bert", COMMIT)("The vile crooks") == wanted
        load_encoder("toy/bert", COMMIT)
        assert not [path for path in asked if path.startswith("/api/")]
        assert bool(asked) != cached


def test_a_tokenizer_with_only_a_vocabulary_file_is_still_fetched(hub):
    folder, _ = hub
    tokenizer = load_tokenizer(str(folder))
    (folder / "vocab.txt").write_text("\n".join(tokenizer.convert_ids_to_tokens(range(len(tokenizer)))))
    (folder / "tokenizer.json").unlink()
    assert load_tokenizer("toy/bert", COMMIT)("The vile crooks") == tokenizer("The vile crooks")
