"""Runs a model that propray has exported to ONNX. It needs neither propray nor torch.

    from predict import Model
    Model().predict(["One text.", {"text": "Otro texto.", "lang": "es"}])

As a script, it reads one text from each line of stdin and prints one line of JSON for each.
"""

import json
import os
import runpy
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, pairwise, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import regex
import tokenizers

# onnxruntime reports to its makers unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

Row = Mapping[str, Any]
Range = tuple[int, int]


class Model:
    """The exported model in `folder`, which by default is the one that holds this file.

    Each call of the network uses `threads` threads, or with 0 all cores. A tagger that reads a sentence at a
    time needs the package sentencex, unless `split_sentences` is false: then each line is one sentence.
    """

    def __init__(
        self, folder: str | Path = Path(__file__).parent, *, threads: int = 0, split_sentences: bool = True
    ) -> None:
        if not tokenizers.__version__.startswith("0."):
            raise ImportError(
                f"This model needs a release of tokenizers before 1.0, and found {tokenizers.__version__}. "
                "Run `pip install -r requirements.txt` in its folder."
            )
        onnxruntime.disable_telemetry_events()
        self._predictor = Predictor(Path(folder), threads, split_sentences)

    def predict(self, texts: Iterable[str | Row]) -> list[dict[str, Any]]:
        """Return a dict for each text, with `spans`, with `label` or `labels` and `probs`, or with `score`.

        A text is a string, or a dict with `text`, and with `lang` or columns of tags if the model reads them.
        """
        if isinstance(texts, str | Mapping) or hasattr(texts, "columns"):
            raise TypeError("predict takes a list of texts. Give it [text], or a table's column of texts.")
        rows = [text if isinstance(text, Mapping) else {"text": text} for text in texts]
        for number, row in enumerate(rows):
            if not isinstance(text := row.get("text"), str) or regex.search("[\ud800-\udfff]", text):
                raise ValueError(f"Text {number} is {text!r:.60}, which is not a valid Unicode string.")
        return list(map(self._predictor.predict, rows))


class Predictor:
    """One network, an ensemble that averages its members, or a chain that runs them in turn."""

    def __init__(self, folder: Path, threads: int, split_sentences: bool) -> None:
        self.settings = settings = json.loads((folder / "settings.json").read_bytes())
        self.members = [Predictor(folder / name, threads, split_sentences) for name in settings["members"]]
        if not self.members:
            self.network = Network(folder, settings, threads)
        if settings["predicts"] == "spans":
            self.splitter = Splitter(settings, split_sentences)
            self.terms = TermList(folder) if (folder / "terms.json").is_file() else None

    def predict(self, row: Row) -> dict[str, Any]:
        settings = self.settings
        if settings["kind"] == "chain":
            return self._through(self.members, row)
        if settings["predicts"] == "spans":
            units = self.splitter.words_by_unit(row)
            if self.members:
                emissions = np.log(self.scores(row) + 1e-30).astype(np.float32)
            else:
                emissions = self.network.emissions(row["text"], units)
            spans = find_spans(row["text"], units, emissions, settings)
            return {"spans": self.terms.laid_over(spans, row["text"]) if self.terms else spans}
        scores = self.scores(row)
        if settings["predicts"] == "score":
            return {"score": float(scores[0])}
        prediction = choose_labels(scores[:-1], settings)
        prediction["confidence"] = _confidence(prediction, scores[-1], settings)
        if settings.get("ranking"):
            prediction["ranking_score"] = self._ranking_score(row, prediction["probs"][settings["positive"]])
        return prediction

    def scores(self, row: Row) -> np.ndarray:
        """Return what an ensemble averages: the probabilities of words' tags, or a text's `text_scores`."""
        if self.settings["kind"] == "chain":
            return self.members[-1].scores({**row, **self._through(self.members[:-1], row)})
        if self.members:
            return self._weighted_sum(row, "weights")
        if self.settings["predicts"] != "spans":
            return self.network.text_scores(row)
        units = self.splitter.words_by_unit(row)
        emissions = self.network.emissions(row["text"], units)
        for part in _parts(units):
            for layer in emissions:
                layer[part] = np.exp(log_marginals(layer[part], self.settings))
        return emissions

    @staticmethod
    def _through(members: list["Predictor"], row: Row) -> dict[str, Any]:
        prediction: dict[str, Any] = {}
        for member in members:
            prediction |= member.predict({**row, **prediction})
        return prediction

    def _weighted_sum(self, row: Row, key: str) -> Any:
        weights = self.settings[key].get(_base_language(row), self.settings[key]["*"])
        pairs = zip(weights, self.members, strict=True)
        return sum(weight * member.scores(row) for weight, member in pairs if weight)

    def _ranking_score(self, row: Row, probability: float) -> float:
        """Nudge the probability along its trend over the members, and weigh it by the row's language."""
        settings, ranking = self.settings, self.settings["ranking"]
        trends = np.zeros(3) + (self._weighted_sum(row, "trend") if settings["trend"] else 0)
        trend = float(trends[settings["labels"].index(settings["positive"])])
        nudged = probability + ranking["nudge"] * trend * (probability if trend < 0 else 1 - probability)
        return nudged * ranking["multipliers"].get(_base_language(row), 1.0)


class Network:
    """The tokenizer and the ONNX graph. The graph reads one window at a time, so no text affects another."""

    def __init__(self, folder: Path, settings: Row, threads: int) -> None:
        self.settings, self.room = settings, settings["tokens"]["room"]
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        # "<mask>" in a text is six characters, and not the special token.
        self.tokenizer.encode_special_tokens = True
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Threads that spin between calls would slow down whatever else needs the cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])

    def emissions(self, text: str, units: list[list[Range]]) -> np.ndarray:
        """Return the score of each word's tags, as (layers, words, tags).

        A word is read at its first token. Windows overlap by a third, and each gives half the shared words.
        """
        layers, tags = self.settings["layers"], len(self.settings["transitions"]["start"])
        table = np.empty((sum(map(len, units)), layers * tags), np.float32)
        for words, part in zip(units, _parts(units), strict=True):
            ids, token_ends = self._tokenize(text[words[0][0] : words[-1][1]])
            starts = [start - words[0][0] for start, _ in words]
            tokens = np.searchsorted(np.maximum.accumulate(token_ends), starts, "right")
            tokens = tokens.clip(max=max(0, len(ids) - 1))
            first = done = 0
            while done < len(words):
                begin, border = tokens[first], (first + done) // 2
                done = int(np.searchsorted(tokens, begin + self.room))
                positions = tokens[first:done] - begin + len(self.settings["tokens"]["prefix"])
                scores = self._run(ids[begin : begin + self.room], positions=positions.astype(np.int64))[0]
                table[part][border:done] = scores[border - first :]
                first = int(np.searchsorted(tokens, begin + self.room * 2 // 3))
        return table.reshape(-1, layers, tags).transpose(1, 0, 2)

    def text_scores(self, row: Row) -> np.ndarray:
        """Return the score, or the labels' probabilities and then the familiarity, over a text's windows."""
        ids, room, policy = self._tokenize(row["text"])[0], self.room, self.settings["long_text"]
        if len(ids) <= room or policy == "start":
            windows = [ids[:room]]
        elif policy == "ends":
            windows = [ids[: room - room // 2] + ids[-(room // 2) :]]
        else:
            starts = np.linspace(0, len(ids) - room, -(-len(ids) // room)).astype(int)
            windows = [ids[start : start + room] for start in starts]
        inputs = {"features": _features(row, self.settings)} if self.settings["features"] else {}
        outputs = [self._run(window, **inputs) for window in windows]
        joined = join_windows(np.array([scores[0] for scores, *_ in outputs], float), self.settings)
        familiarity = max((float(rest[0][0, 0]) for _, *rest in outputs if rest), default=1.0)
        return joined if self.settings["predicts"] == "score" else np.append(joined, familiarity)

    def _tokenize(self, text: str) -> tuple[list[int], list[int]]:
        """Return the id and the end of each token."""
        encoding, tokens = self.tokenizer.encode(text, add_special_tokens=False), self.settings["tokens"]
        ids = [tokens["unknown"] if token in tokens["special"] else token for token in encoding.ids]
        return ids, [end for _, end in encoding.offsets]

    def _run(self, ids: list[int], **inputs: np.ndarray) -> list[np.ndarray]:
        tokens = self.settings["tokens"]
        window = np.array([[*tokens["prefix"], *(ids or [tokens["unknown"]]), *tokens["suffix"]]], np.int64)
        outputs = self.session.run(None, {"input_ids": window, **inputs})
        if not np.isfinite(outputs[0]).all():
            raise RuntimeError("The model gave NaN or infinite scores.")
        return outputs


class Splitter:
    """Cuts a text into units, which are sentences, paragraphs or the whole, and those into words."""

    def __init__(self, settings: Row, split_sentences: bool) -> None:
        self.unit, self.segment = settings["unit"], None
        self.patterns = {
            name: regex.compile(pattern, regex.V1) for name, pattern in settings["patterns"].items()
        }
        if self.unit == "sentence" and split_sentences:
            try:
                from sentencex import segment
            except ImportError:
                raise ImportError(
                    "This model reads a sentence at a time. Run `pip install -r requirements.txt` to get "
                    "sentencex, or pass split_sentences=False if each line of your texts is one sentence."
                ) from None
            self.segment = segment

    def words_by_unit(self, row: Row) -> list[list[Range]]:
        text = row["text"]
        ends = list(self._unit_ends(text, _language(row) or "en"))
        units = (
            self.patterns["visible"].search(text, start, end)
            for start, end in zip([0, *ends], [*ends, len(text)], strict=True)
        )
        return [
            [word.span() for word in self.patterns["word"].finditer(text, *unit.span())]
            for unit in units
            if unit
        ]

    def _unit_ends(self, text: str, lang: str) -> Iterator[int]:
        if self.unit == "paragraph":
            yield from (match.end() for match in self.patterns["blank_line"].finditer(text))
        elif self.unit == "sentence":
            for line in self.patterns["line"].finditer(text):
                position = line.start()
                for sentence in map(str.strip, self.segment(lang, line[0])[:-1] if self.segment else ()):
                    if (start := text.find(sentence, position, line.end())) >= 0:
                        position = start + len(sentence)
                        yield position
                yield line.end()


class TermList:
    """The terms and patterns of a tagger that learned from them."""

    def __init__(self, folder: Path) -> None:
        stored, matching = (
            json.loads((folder / "terms.json").read_bytes()),
            runpy.run_path(f"{folder}/matching.py"),
        )
        self.terms, self.longest = stored["terms"], matching["longest_matches"]
        # The matcher numbers the patterns after the plain terms.
        self.positions = sorted(range(len(self.terms)), key=lambda position: self.terms[position][2])
        plain, patterns = ([term[0] for term in self.terms if term[2] is kind] for kind in (False, True))
        self.matcher = matching["Matcher"](plain, patterns, stored["case_sensitive"])

    def laid_over(self, spans: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
        """Return the matches, each with its first term's label, and the spans that overlap none."""
        labels: dict[Range, str | None] = {}
        for start, end, entry in sorted(
            self.longest(self.matcher(text)), key=lambda one: self.positions[one[2]]
        ):
            labels.setdefault((start, end), self.terms[self.positions[entry]][1])
        covered = {position for edges in labels for position in range(*edges)}
        spans = [span for span in spans if covered.isdisjoint(range(span["start"], span["end"]))]
        for (start, end), label in labels.items():
            spans.append({"start": start, "end": end, "label": label, "score": 1.0, "text": text[start:end]})
        return sorted(spans, key=lambda span: (span["start"], span["end"]))


def find_spans(text: str, units: list[list[Range]], emissions: np.ndarray, settings: Row) -> list[Any]:
    """Decode each unit whole, and apply the operating point. Each layer is a sequence of tags of its own."""
    spans: list[dict[str, Any]] = []
    for layer, table in enumerate(emissions):
        for words, part in zip(units, _parts(units), strict=True):
            classes, begins, probs = _decode(table[part], settings)
            borders = [*np.flatnonzero(begins | (np.diff(classes, prepend=-1) != 0)), len(words)]
            spans += [
                {
                    "start": words[first][0],
                    "end": words[last - 1][1],
                    "label": (settings["labels"] or [None])[layer + classes[first] - 1],
                    "score": round(float(probs[first:last, classes[first]].mean(dtype=float)), 6),
                }
                for first, last in pairwise(borders)
                if classes[first]
            ]
    _include_punctuation(text, spans, settings["punctuation"])
    joined = _join(spans, settings["operating_point"]["gap"])
    return [{**span, "text": text[span["start"] : span["end"]]} for span in joined]


def _decode(emissions: np.ndarray, settings: Row) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each word's class, whether it begins a span, and the probabilities (words, classes).

    Class 0 and tag 0 are O. Class k has the tags B and I at 2k - 1 and 2k.
    """
    decoder, bias = settings["operating_point"]["decoder"], np.float32(settings["operating_point"]["bias"])
    log_tags = log_marginals(emissions, settings)
    tag_probs = np.exp(log_tags)
    probs = np.hstack([tag_probs[:, :1], tag_probs[:, 1::2] + tag_probs[:, 2::2]]).clip(max=1)
    biases = bias * (np.arange(emissions.shape[1]) > 0)
    if decoder == "marginals":
        with np.errstate(divide="ignore"):
            classes = (np.log(probs) + biases[: probs.shape[1]]).argmax(1)
        each = np.arange(len(classes))
        return classes, log_tags[each, 2 * classes - 1] > log_tags[each, 2 * classes], probs
    tags = viterbi(emissions + biases, settings) if decoder == "viterbi" else (log_tags + biases).argmax(1)
    return (tags + 1) // 2, tags % 2 == 1, probs


def viterbi(emissions: np.ndarray, settings: Row) -> np.ndarray:
    """Return the best legal sequence of tags: (words, tags) -> (words,)."""
    start, step, end = (np.array(scores, np.float32) for scores in settings["transitions"].values())
    best = [start + emissions[0]]
    for scores in emissions[1:]:
        best.append(((best[-1] - best[-1].max())[:, None] + step).max(0) + scores)
    path = [(best.pop() + end).argmax()]
    for scores in reversed(best):
        path.append((step[:, path[-1]] + scores).argmax())
    return np.array(path[::-1])


def log_marginals(emissions: np.ndarray, settings: Row) -> np.ndarray:
    """Return the log-probability of each word's tags, as (words, tags). A CRF sums over all legal paths."""
    weights = np.exp(emissions.astype(float) - emissions.max(1, keepdims=True)).clip(1e-100)
    if settings["has_crf"]:
        start, step, end = (np.exp(scores) for scores in settings["transitions"].values())
        forward, backward = [_normalised(start * weights[0])], [end]
        for following, preceding in zip(weights[1:], weights[:0:-1], strict=True):
            forward.append(_normalised(forward[-1] @ step * following))
            backward.append(_normalised(step @ (preceding * backward[-1])))
        weights = np.array(forward) * backward[::-1]
    return np.log(_normalised(weights).clip(1e-100)).astype(np.float32)


def _include_punctuation(text: str, spans: list[dict[str, Any]], characters: str) -> None:
    """Widen each span over these characters next to it, but not into a neighbouring span."""
    for span, following in zip_longest(spans, spans[1:]):
        ceiling = following["start"] if following and following["start"] >= span["end"] else len(text)
        while span["end"] < ceiling and text[span["end"]] in characters:
            span["end"] += 1
    for previous, span in pairwise([{"end": 0}, *spans]):
        floor = previous["end"] if previous["end"] <= span["start"] else 0
        while span["start"] > floor and text[span["start"] - 1] in characters:
            span["start"] -= 1


def _join(spans: list[dict[str, Any]], gap: int) -> list[dict[str, Any]]:
    """Sort the spans, and join those of one label that lie at most `gap` characters apart."""
    joined, latest = [], dict[str | None, dict[str, Any]]()
    for span in sorted(spans, key=lambda span: (span["start"], span["end"])):
        if (last := latest.get(span["label"])) and span["start"] - last["end"] <= gap:
            last.update(end=max(last["end"], span["end"]), score=max(last["score"], span["score"]))
        else:
            latest[span["label"]] = span
            joined.append(span)
    return joined


def join_windows(windows: np.ndarray, settings: Row) -> np.ndarray:
    """Return a text's probabilities or score, from those of its windows: (windows, labels) -> (labels,)."""
    if settings["long_text"] != "max":
        return windows.mean(0)
    if settings["predicts"] == "score" or settings["independent"]:
        return windows.max(0)
    if settings["positive"] is None:
        return _normalised(windows.max(0))
    return windows[windows[:, settings["labels"].index(settings["positive"])].argmax()]


def choose_labels(probabilities: np.ndarray, settings: Row) -> dict[str, Any]:
    probs = dict(zip(settings["labels"], probabilities.tolist(), strict=True))
    positive, threshold = settings["positive"], settings["operating_point"].get("threshold")
    if settings["independent"]:
        return {"labels": [label for label in probs if probs[label] >= threshold], "probs": probs}
    if positive is None:
        return {"label": max(probs, key=probs.__getitem__), "probs": probs}
    (negative,) = probs.keys() - {positive}
    return {"label": positive if probs[positive] >= threshold else negative, "probs": probs}


def _confidence(prediction: Row, familiarity: float, settings: Row) -> float:
    """Return the probability that the prediction is right, which is low for a text of no class."""
    calibration = settings.get("confidence", {"temperature": 1, "everything_else": None})
    chosen = prediction["labels"] if settings["independent"] else [prediction["label"]]
    probs, power = np.array(list(prediction["probs"].values())), 1 / calibration["temperature"]
    is_chosen = np.isin(settings["labels"], chosen)
    if settings["independent"]:
        right = np.where(is_chosen, probs, 1 - probs)
        sureness = (right**power / (right**power + (1 - right) ** power)).prod()
    else:
        sureness = _normalised(probs**power)[is_chosen].sum()
    return float(sureness * (familiarity if set(chosen) - {calibration["everything_else"]} else 1))


def _features(row: Row, settings: Row) -> np.ndarray:
    """Return which tags the row has, in its columns or as the labels of its spans, as (1, features)."""
    present = {span.get("label") or "" for span in row.get("spans") or ()}
    for column in settings["tag_columns"]:
        if column not in row:
            raise ValueError(f"This model reads tags. Give each text as a dict with 'text' and {column!r}.")
        cell = row[column]
        if isinstance(cell, str) and cell.lstrip().startswith("["):
            with suppress(ValueError):
                cell = json.loads(cell)
        tags = cell if isinstance(cell, list) else str(cell or "").split()
        present |= {f"{column}={tag}" for tag in tags}
    return np.array([[feature in present for feature in settings["features"]]], np.float32)


def _parts(units: list[list[Range]]) -> list[slice]:
    """Return where each unit's words lie among those of the whole text."""
    return [slice(*pair) for pair in pairwise(accumulate(map(len, units), initial=0))]


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(-1, keepdims=True)


def _language(row: Row) -> str:
    return lang if isinstance(lang := row.get("lang"), str) else ""


def _base_language(row: Row) -> str:
    return regex.split("[-_]", _language(row).strip().lower())[0]


if __name__ == "__main__":
    model = Model()
    for line in sys.stdin:
        print(json.dumps(model.predict([line.removesuffix("\n")])[0]), flush=True)
