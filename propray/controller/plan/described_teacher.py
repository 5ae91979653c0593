"""Checks and builds a first teacher that the recipe describes with class names, terms or a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from propray import progress
from propray.controller.plan.external_models import model_digest
from propray.controller.plan.iteration import Iteration
from propray.errors import ConfigError, DataError, first_few
from propray.formats.annotations.labels import label_key
from propray.formats.files.teacher_files import Term, read_classes, read_rubric, read_terms
from propray.gold.checks import MAX_LABELS
from propray.gold.gold import Gold
from propray.gold.splits import classes_in
from propray.metrics.scores import is_scored, scores_of
from propray.models import folder as model_folder
from propray.models.teachers.prompts import Prompt, Question
from propray.models.teachers.response_cache import ANSWERS, ResponseCache
from propray.paths import to_path
from propray.recipe.schema import Recipe
from propray.recipe.tasks import SCORE
from propray.recipe.teacher import Teacher
from propray.records import Record
from propray.store.files import digest, write_json
from propray.text.hashing import stable_hash

_LONGEST_EXAMPLE = 1500


@dataclass(frozen=True)
class DescribedTeacher:
    """The keys under `method.teacher`, with the content of their files."""

    keys: Teacher
    classes: dict[str, str]
    """The description of each label, which may be empty."""
    terms: Sequence[Term] = ()
    prompt: Prompt | None = None

    def texts_to_ask(self, records: Sequence[Record], recipe: Recipe) -> list[str]:
        """Return the distinct texts that a language model is asked about in order to label the records."""
        prompt = self.prompt
        assert prompt is not None
        texts = (
            record.text[start:end]
            for record in records
            for start, end in prompt.pieces(record.text, record.lang, recipe.data.unit)
        )
        return list(dict.fromkeys(texts))

    def response_cache(self, recipe: Recipe) -> ResponseCache | None:
        """Return the store's answers to the teacher's prompt, if the teacher is a language model."""
        if not (self.keys.llm and self.prompt):
            return None
        llm = self.keys.llm
        return ResponseCache(to_path(recipe.store) / ANSWERS, llm, str(llm.model), self.prompt)

    def check_loaded_file(self, cache: ResponseCache) -> None:
        """Refuse a llama.cpp server that has changed its model, even if all stages are in the store."""
        from propray.models.teachers.client import Client

        if cache.loaded_file and (llm := self.keys.llm) and self.prompt:
            cache.check_loaded_file(Client(llm, str(llm.model), self.prompt, cache).loaded_file())

    def digest(self, planned: Iteration) -> str:
        """Return a digest of all that decides the teacher's labels."""
        keys = self.keys
        settings = _decoding_settings(planned.settings)
        if keys.llm and self.prompt:
            return digest(keys.llm.server, keys.llm.model, asdict(self.prompt), settings)
        if keys.terms:
            terms = [term[:3] for term in self.terms]
            return digest("reads_punctuation", terms, keys.case_sensitive, keys.unmatched, settings)
        model = model_digest(keys.nli) if keys.nli else (planned.encoder_digest, planned.settings)
        return digest(keys.kind, model, self.classes, keys.template, settings)

    def write(self, planned: Iteration, folder: Path) -> None:
        """Write the teacher as a model folder."""
        from propray.models.teachers import class_names, nli, terms

        keys, recipe = self.keys, planned.recipe
        template = keys.template or (nli.DEFAULT_TEMPLATE if keys.nli else "{}")
        sentences = {
            label: class_names.class_sentence(label, self.classes.get(label, ""), template)
            for label in planned.settings["labels"]
        }
        details: dict[str, Any]
        if keys.llm and self.prompt:
            details = {"model": keys.llm.model, "prompt": asdict(self.prompt)}
        elif keys.terms:
            terms.write_terms(self.terms, folder)
            details = {"case_sensitive": keys.case_sensitive, "unmatched": self._unmatched}
            details["reads_punctuation"] = True
        elif keys.nli:
            nli.write_nli_model(keys.nli, recipe.method.trust_remote_code, folder)
            details = {"hypotheses": sentences}
        else:
            class_names.write_nearest_class_model(sentences, recipe.model, planned.settings, folder)
            return
        description = {"format": model_folder.FORMAT, "kind": keys.kind, "task": recipe.task}
        settings = _decoding_settings(planned.settings)
        write_json(folder / model_folder.SETTINGS, {**description, **details, "settings": settings})

    @property
    def _unmatched(self) -> str | None:
        """The label of a text without a match, as the other labels and the gold spell it."""
        folded = label_key(self.keys.unmatched or "")
        return next((label for label in self.classes if label_key(label) == folded), None)


def read_teacher(recipe: Recipe, keys: Teacher, gold: Gold) -> DescribedTeacher:
    """Read the teacher's files, and refuse a teacher that does not fit the recipe or the gold."""
    from propray.models.teachers.terms import check_patterns

    _check_keys(recipe, keys, gold)
    if recipe.task_info.scores_texts:
        return DescribedTeacher(keys, {}, prompt=_score_prompt(keys, gold))
    records = [record for split in gold.splits.values() for record in split.records]
    gold_labels = {label_key(label): label for record in records for label in classes_in(record) if label}

    def as_in_gold(label: str) -> str:
        return gold_labels.get(label_key(label), label)

    terms = []
    if keys.terms:
        terms = read_terms(path := to_path(keys.terms))
        check_patterns(terms, path)
        spellings = {label: as_in_gold(label) for label in {term.label for term in terms}}
        terms = [term._replace(label=spellings[term.label]) for term in terms]
        classes = dict.fromkeys(sorted(spellings.values()), "")
        if keys.unmatched and label_key(keys.unmatched) not in map(label_key, classes):
            classes[as_in_gold(keys.unmatched)] = ""
    else:
        path = to_path(str(keys.classes))
        classes = {as_in_gold(name): meaning for name, meaning in read_classes(path).items()}
    has_untyped_spans = any(span.label is None for record in records for span in record.spans or ())
    if has_untyped_spans and recipe.model.typed is not False:
        raise DataError(
            f"{path} gives spans a label, and some of the gold's spans have none. "
            "Label them, or add --set model.typed=false --set metric=overlap."
        )
    _check_labels(recipe, gold, str(path), list(classes), list(gold_labels.values()))
    if keys.nli:
        _check_nli(keys.nli, recipe.method.trust_remote_code)
    return DescribedTeacher(keys, classes, terms, _prompt(recipe, keys, gold, classes))


def _check_keys(recipe: Recipe, keys: Teacher, gold: Gold) -> None:
    task, method = recipe.task_info, recipe.method
    if task.scores_texts and not (keys.llm and keys.rubric and keys.scale):
        raise ConfigError(
            "A teacher of scores is a language model with a rubric and a scale. Set method.teacher.llm, "
            "method.teacher.rubric=FILE and method.teacher.scale=[LOWEST,HIGHEST]."
        )
    if not task.scores_texts and bool(keys.classes) == bool(keys.terms):
        raise ConfigError(
            "The teacher needs either class names or terms. Set one of method.teacher.classes=FILE and "
            "method.teacher.terms=FILE."
        )
    kinds_by_key = {
        "nli": ("nli",),
        "llm": ("llm",),
        "template": ("embeddings", "nli"),
        "case_sensitive": ("terms",),
        "unmatched": ("terms",) if task.labels_texts else (),
        **dict.fromkeys(("rubric", "scale"), ("llm",) if task.scores_texts else ()),
    }
    for key, kinds in kinds_by_key.items():
        if getattr(keys, key) and keys.kind not in kinds:
            raise ConfigError(
                f"method.teacher.{key} does nothing when {keys.kind} teach {task.name}. Remove it."
            )
    for key, example in (("url", "http://localhost:8000/v1"), ("model", "NAME")):
        if keys.llm and not getattr(keys.llm, key):
            raise ConfigError(
                f"The language model has no {key}. Add --set method.teacher.llm.{key}={example}."
            )
    if task.reads_spans or (task.finds_spans and keys.kind in ("embeddings", "nli")):
        raise ConfigError(
            f"This teacher cannot do {task.name}. Class names label whole texts; terms and language models "
            "also find spans."
        )
    if keys.kind == "embeddings" and is_multi_label(recipe, gold):
        raise ConfigError("Embeddings choose one class a text. For several, set method.teacher.nli or llm.")
    if method.name != "self_training" or method.teacher_labels or recipe.model.tagger:
        raise ConfigError(
            "A teacher from class names or terms is for the method self_training, and takes no "
            "method.teacher_labels or model.tagger."
        )


def _check_labels(recipe: Recipe, gold: Gold, path: str, labels: list[str], gold_labels: list[str]) -> None:
    if len(labels) > MAX_LABELS:
        raise DataError(f"{path} has {len(labels):,} distinct labels, and the limit is {MAX_LABELS:,}.")
    if recipe.task_info.labels_texts and len(labels) < 2 and not is_multi_label(recipe, gold):
        raise DataError(
            f"{path} has only the label {labels[0]}, and a classifier needs two. Add another, or for terms "
            "name the label of all other texts with --set method.teacher.unmatched=NAME."
        )
    missing = sorted(set(gold_labels) - set(labels))
    if gold_labels and len(missing) == len(gold_labels):
        raise DataError(
            f"{path} has the labels {first_few(labels)}, and the gold has {first_few(missing)}. "
            "Use the gold's names; a table of classes can give each a description."
        )
    if missing:
        progress.warn(f"The gold has {first_few(missing)}, which {path} lacks.")


def _check_nli(name: str, trusted: bool) -> None:
    from propray.models.teachers.nli import entailment_outputs
    from propray.nn.encoders import classifier_config

    entailment_outputs(name, classifier_config(name, trusted)[1])


def _prompt(recipe: Recipe, keys: Teacher, gold: Gold, classes: Mapping[str, str]) -> Prompt | None:
    if not keys.llm:
        return None
    question: Question = "labels" if is_multi_label(recipe, gold) else "label"
    examples = _examples(gold.training_records, list(classes), keys.llm.examples)
    return Prompt.of(
        "spans" if recipe.task_info.finds_spans else question, classes, keys.llm.instructions, examples
    )


def _score_prompt(keys: Teacher, gold: Gold) -> Prompt:
    assert keys.llm and keys.rubric and keys.scale
    (lowest, highest), records = keys.scale, [*gold.training_records, *gold.scored_records]
    if outside := [score for score in scores_of(records).tolist() if not lowest <= score <= highest]:
        raise DataError(
            f"The gold has the score {outside[0]:g}, and method.teacher.scale is from {lowest} to {highest}. "
            "Put the gold and the rubric on one scale."
        )
    examples = _examples(gold.training_records, [], keys.llm.examples)
    return Prompt.for_scores(read_rubric(to_path(keys.rubric)), keys.scale, keys.llm.instructions, examples)


def _examples(records: Sequence[Record], labels: Sequence[str], count: int) -> list[Record]:
    """Return a fixed choice of short rows, taking one of each label or whole score in turn."""
    by_label: dict[Any, list[Record]] = {}
    for record in sorted(records, key=lambda record: stable_hash(record.text, 0, "examples")):
        names = set(classes_in(record))
        if len(record.text) <= _LONGEST_EXAMPLE and names <= set(labels):
            kind = round(record.columns[SCORE]) if is_scored(record) else min(names, default=None)
            by_label.setdefault(kind, []).append(record)
    examples = list(filter(None, chain.from_iterable(zip_longest(*by_label.values()))))
    if len(examples) < count:
        raise ConfigError(
            f"method.teacher.llm.examples is {count}, but data.train has {len(examples)} rows "
            f"with the teacher's labels and at most {_LONGEST_EXAMPLE:,} characters. Lower it."
        )
    return examples[:count]


def is_multi_label(recipe: Recipe, gold: Gold) -> bool:
    records = (record for split in gold.splits.values() for record in split.records)
    return recipe.data.multi_label is True or any(record.labels is not None for record in records)


def _decoding_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the task settings that a teacher without one of propray's networks needs."""
    kept = {key: settings[key] for key in ("labels", "unit", "metric")}
    if "independent" not in settings:
        return {**kept, "operating_point": {}}
    return kept | {key: settings[key] for key in ("independent", "positive", "operating_point")}
