"""Loads Hugging Face encoders and tokenizers.

A model's custom code runs only if it is trusted, and pickled weights are never loaded.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import transformers
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)
from transformers.utils import cached_file, logging

from propray.errors import ConfigError
from propray.nn import gru  # noqa: F401  (It registers its encoder with transformers.)
from propray.paths import S3Path, cached_local_copy, to_path
from propray.recipe.tasks import TASK_INFO, TaskInfo

# transformers imports a model's modules on first use, which is not safe from two threads.
_import_lock = threading.RLock()
_REMEDIES = {
    "encoder": "Set model.encoder to",
    "model": "Name a propray model, or give a classifier as",
}
_TOKENIZER_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
_DROPOUT_KEYS = ("dropout", "dropout_prob", "dropout_rate", "pdrop")
SAFE_LOADING: dict[str, Any] = {"use_safetensors": True, "use_kernels": False}
"""Options for every `from_pretrained` of a model. Without them transformers may unpickle weights, and on
CUDA it downloads activation kernels from the Hub and runs them."""


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers' progress bars and its report on the unused pretraining head."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def _loading(name: str, role: str = "encoder") -> Iterator[str]:
    """Yield a name that transformers can load, and raise a `ConfigError` if loading it fails.

    transformers cannot read S3, so a folder there is mirrored to disk first.
    """
    try:
        with _import_lock, quiet_transformers():
            folder = to_path(name) if "://" in name else None
            yield str(cached_local_copy(folder)) if isinstance(folder, S3Path) else name
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"Cannot load the {role} {name}: {' '.join(str(error).strip().splitlines()[:2])}\n"
            f"{_REMEDIES[role]} a Hugging Face name or a folder, with safetensors weights and a tokenizer."
        ) from None


def hub_commit(name: str, revision: str | None) -> str | None:
    """Return the Hub commit that `revision` points to now, or None if `name` is a folder."""
    with _loading(name) as source:
        config = cached_file(source, "config.json", revision=revision)
    return None if Path(source).is_dir() else Path(str(config)).parent.name


def encoder_file(name: str, revision: str | None, file: str) -> Path | None:
    """Return one of the encoder's files on disk, or None if it has no such file."""
    with _loading(name) as source:
        found = cached_file(source, file, revision=revision, _raise_exceptions_for_missing_entries=False)
    return Path(found) if found else None


def check_weights(name: str, revision: str | None) -> None:
    """Raise a `ConfigError` unless the encoder has safetensors weights."""
    files = ("model.safetensors", "model.safetensors.index.json")
    with _loading(name) as source:
        if not any(encoder_file(source, revision, file) for file in files):
            raise ValueError(
                "it has no safetensors weights. If you trust its pickled ones, load it and its tokenizer "
                "with transformers, and write both to a folder with save_pretrained."
            )


def load_config(name: str, revision: str | None) -> Any:
    with _loading(name) as source:
        return AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)


def load_tokenizer(name: str, revision: str | None = None, trusted: bool = False) -> Any:
    with _loading(name) as source:
        # Even for a pinned and cached tokenizer, transformers lists the repository through the Hub's API,
        # which has a low rate limit. Fetching files by name does not use the API.
        wanted = _TOKENIZER_FILES if revision and not trusted else ()
        cached = [file for file in wanted if encoder_file(source, revision, file)]
        tokenizer = AutoTokenizer.from_pretrained(
            source, revision=revision, trust_remote_code=trusted, local_files_only="tokenizer.json" in cached
        )
        if not tokenizer.is_fast:
            raise ValueError("its tokenizer gives no offsets.")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer files.")
        return tokenizer


def longest_input(config: Any) -> int | None:
    """Return how many tokens the position embeddings allow, or None if the config sets no limit.

    RoBERTa's family spends two positions on padding.
    """
    positions = getattr(config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    return positions - 2 if positions % 8 == 2 else positions


def is_causal(config: Any) -> bool:
    """Return whether a token sees only those before it, so that the first token knows nothing of the text."""
    is_language_model = config.model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    is_masked_too = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return getattr(config, "is_decoder", False) or (is_language_model and not is_masked_too)


def load_encoder(
    name: str, revision: str | None = None, dropouts: tuple[float, float] | None = None
) -> PreTrainedModel:
    """Load a pretrained encoder in fp32.

    `dropouts` are the hidden and the attention dropout, whatever the architecture calls them.
    """
    config = load_config(name, revision)
    for key, value in config.to_dict().items():
        if dropouts and key.endswith(_DROPOUT_KEYS) and value is not None:
            hidden_dropout, attention_dropout = dropouts
            is_attention = "attention" in key or "attn" in key
            setattr(config, key, attention_dropout if is_attention else hidden_dropout)
    with _loading(name) as source:
        return _load_whole(AutoModel, source, False, "pooler", revision=revision, config=config)


def _load_whole(model_class: Any, source: str, trusted: bool, unused: str = "", **options: Any) -> Any:
    """Load a model in fp32, and refuse it if it lacks any weights but those of its `unused` part."""
    model, report = model_class.from_pretrained(
        source,
        dtype="float32",
        trust_remote_code=trusted,
        output_loading_info=True,
        **SAFE_LOADING,
        **options,
    )
    # transformers would fill missing weights at random, as when a model's custom code has not run.
    if missing := [key for key in report["missing_keys"] if not (unused and unused in key)]:
        raise ValueError(f"it has no weights for {min(missing)}.")
    return model


def classifier_config(name: str, trusted: bool) -> tuple[TaskInfo, Any]:
    """Return the task that a transformers classifier performs, and its configuration."""
    with _loading(name, "model") as source:
        config_dict = PreTrainedConfig.get_config_dict(source)[0]
        custom_classes = config_dict.get("auto_map", {})
        architectures = config_dict.get("architectures") or []
        # Untrusted, transformers would silently put a stock class in place of the model's own.
        if custom_classes and not trusted:
            raise ConfigError(
                f"{name} comes with Python code of its own, which was not run. If you trust it, "
                "pass --trust-remote-code, or set method.trust_remote_code in a recipe."
            )
        for class_name, task in product((*architectures, *custom_classes), TASK_INFO.values()):
            if task.hf_architecture and class_name.endswith(task.hf_architecture):
                return task, AutoConfig.from_pretrained(source, trust_remote_code=trusted)
        raise ValueError(
            f"it is a {architectures[0] if architectures else 'bare model'}, not a token or text classifier."
        )


def load_classifier(name: str, trusted: bool) -> Any:
    task, _ = classifier_config(name, trusted)
    # For `main`, transformers would ask an outside service to convert pickled weights.
    commit = hub_commit(name, None)
    with _loading(name, "model") as source:
        model_class = getattr(transformers, f"AutoModel{task.hf_architecture}")
        return _load_whole(model_class, source, trusted, revision=commit).eval()
