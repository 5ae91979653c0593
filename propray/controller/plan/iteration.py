"""One iteration of a plan: its recipe, its task settings, its pinned encoder and its length."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from propray import paths
from propray.errors import ConfigError, suggest
from propray.formats.files import synonyms
from propray.models.folder import encoder_files
from propray.paths import to_path
from propray.recipe.method import Method
from propray.recipe.model import ModelConfig, is_word_vector_file
from propray.recipe.schema import Recipe
from propray.recipe.values import NGRAMS
from propray.records import Record
from propray.store import contents
from propray.store.files import digest
from propray.training.mixer import steps_to_read_silver

_DEFAULT_EPOCHS = 3


@dataclass(frozen=True)
class Iteration:
    """The resolved recipe, task settings and input digests for one iteration or phase of a plan."""

    recipe: Recipe
    """The recipe with this iteration's overrides applied."""
    settings: dict[str, Any]
    encoder_digest: str
    inputs_digest: str
    """The digest of the encoder, and of the synonyms and tagger that training reads."""


def training_steps(recipe: Recipe, iteration: int, gold: int, silver: int) -> int:
    """Return the number of training steps for an iteration.

    `recipe` is the iteration's own recipe, and `gold` and `silver` are numbers of examples.
    """
    train, method = recipe.train, recipe.method
    upsampled_silver = silver * method.upsample

    def steps_for_epochs(examples: int) -> int:
        return max(
            train.min_steps, math.ceil((train.epochs or _DEFAULT_EPOCHS) * examples / train.batch_size)
        )

    steps = train.steps or steps_for_epochs(gold)
    overridden = any({"steps", "epochs"} & set(override.train) for override in method.changes_at(iteration))
    if iteration == 0 or overridden or method.student_steps == "same":
        return train.steps or steps_for_epochs(gold or upsampled_silver)
    if isinstance(method.student_steps, int):
        return method.student_steps
    share = method.gold_share(iteration, gold, silver)
    return max(steps, steps_to_read_silver(upsampled_silver, share, train.batch_size))


def class_shares(method: Method, settings: Mapping[str, Any]) -> list[float] | None:
    """Return the share of each label that `method.balance` asks for, or None if it is off."""
    if method.balance == "none" or (method.balance == "auto" and settings["independent"]):
        return None
    labels = settings["labels"]
    if settings["independent"]:
        raise ConfigError("method.balance is for one label per text, and the gold is multi-label. Remove it.")
    if isinstance(method.balance, str):
        weights = [1.0] * len(labels) if method.balance == "uniform" else settings["shares"]
    elif unknown := sorted(set(method.balance) - set(labels)):
        raise ConfigError(
            f"method.balance: the gold has no label {unknown[0]}. {suggest(unknown[0], labels)}"
        )
    elif missing := [label for label in labels if label not in method.balance]:
        raise ConfigError(f"method.balance gives no share for {missing[0]}. Give one for every class.")
    else:
        weights = [method.balance[label] for label in labels]
    return [weight / sum(weights) for weight in weights]


def plan_iteration(
    recipe: Recipe, labelled: Sequence[Record], tagger: tuple[str, list[str]] | None
) -> Iteration:
    """Derive an iteration's task settings from labelled records, and pin its encoder's revision.

    `tagger` is the digest and the labels of `model.tagger`, if the recipe names one.
    """
    from propray.nn.pooling_files import load_pooling
    from propray.tasks import TASKS

    model, train = recipe.model, recipe.train
    if train.workers != "auto" and train.workers > train.batch_size:
        raise ConfigError(
            f"train.batch_size ({train.batch_size}) is shared by all workers. Lower train.workers."
        )
    settings = TASKS[recipe.task].settings_for(recipe, labelled)
    # This refuses shares that do not fit the labels.
    class_shares(recipe.method, settings)
    inputs: list[Any] = []
    if tagger and recipe.task_info.tagger_gives == "tags":
        inputs, settings["tagger_labels"] = [tagger[0]], tagger[1] or [""]
    commit, version = _encoder_version(model)
    if recipe.task_info.has_baseline and not (is_word_vector_file(model.encoder) or recipe.uses_ngrams):
        # This refuses a pooling that the baseline and the head could not follow.
        load_pooling(model.encoder, commit)
    if graph_encoder := recipe.method.graph_encoder:
        # An encoder that cannot be loaded is refused before the teacher is trained.
        _encoder_version(ModelConfig(encoder=graph_encoder, max_tokens=min(model.max_tokens, 32)))
    if train.augment.method == "synonyms":
        files = synonyms.files(to_path(str(train.augment.synonyms)))
        inputs += [(paths.entry(file), contents.sample(file)) for file in files]
    pinned = recipe.model_copy(update={"model": model.model_copy(update={"revision": commit})})
    return Iteration(pinned, settings, version, digest(version, inputs))


def _encoder_version(model: ModelConfig) -> tuple[str | None, str]:
    """Check the encoder, and return its commit on the hub, if it has one, and its digest."""
    if model.encoder == NGRAMS:
        return None, NGRAMS
    from propray.nn import encoders

    encoder_path = to_path(model.encoder)
    if is_word_vector_file(model.encoder):
        if not encoder_path.is_file():
            raise ConfigError(f"There is no file of word vectors {encoder_path}. Correct model.encoder.")
        file = paths.entry(encoder_path), contents.sample(encoder_path)
        return None, digest(file, model.vocabulary, model.gru_size)
    commit = encoders.hub_commit(model.encoder, model.revision)
    encoders.check_weights(model.encoder, commit)
    longest = encoders.longest_input(encoders.load_config(model.encoder, commit))
    if longest and model.max_tokens > longest:
        raise ConfigError(
            f"{model.encoder} reads at most {longest} tokens. Set model.max_tokens={longest} or less."
        )
    files = [] if commit else list(map(paths.entry, encoder_files(encoder_path)))
    hashes = [contents.whole(file.path) for file in files if isinstance(file.path, Path)]
    return commit, digest(model.encoder, commit, digest([*files, *hashes]))
