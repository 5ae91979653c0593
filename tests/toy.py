"""A task that a tiny random encoder learns in seconds: mark the insults among plain words."""

import json
import random
import string

import torch
from safetensors.torch import load_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoConfig, AutoModel, BertTokenizer, RobertaTokenizer, XLMRobertaTokenizer

from propray import Record, Span, paths
from propray.formats.files import parquet

KINDS = ("bert", "roberta", "xlm-roberta")
PLAIN = ["the", "town", "met", "on", "monday", "and", "voted", "for", "a", "new", "road", "school"]
INSULTS = {"vile crooks": "Name_Calling,Labeling", "disaster": "Loaded"}
GOOD = b'{"text": "fine", "spans": []}\n'
BAD_LINES = {
    "null": b'{"text": null}\n',
    "surrogate": b'{"text": "half \\ud83d"}\n',
    "not valid JSON": b'{"text": "cut\n',
    "limit of 5 MB": b'{"text": "' + b"x" * 20_000_000 + b'"}\n',
    "not UTF-8": b'{"text": "caf\xe9"}\n',
    "not a JSON object": b"12\n",
}


def save_encoder(kind, folder, width=32, more_words=()):
    words = [*PLAIN, *" ".join(INSULTS).split(), *more_words]
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if kind == "bert":
        letters = string.ascii_lowercase + string.digits
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *letters, *string.punctuation]
        pieces += [f"##{letter}" for letter in letters]
        tokenizer = BertTokenizer(vocab={piece: n for n, piece in enumerate(dict.fromkeys(pieces))})
    elif kind == "roberta":
        pieces = [*specials, *sorted(ByteLevel.alphabet()), "Ġa", '."']
        merges = [("Ġ", "a"), (".", '"')]
        tokenizer = RobertaTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}, merges=merges)
    else:
        pieces = ["▁", *(f"▁{word}" for word in words), *string.ascii_letters, *string.punctuation]
        tokenizer = XLMRobertaTokenizer(vocab=[(s, 0.0) for s in specials] + [(p, -1.0) for p in pieces])
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=64 if kind == "bert" else 66,
        pad_token_id=tokenizer.pad_token_id,
    )
    AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def write_vectors(path):
    words = [*PLAIN, *" ".join(INSULTS).split()]
    lines = [" ".join([word, *(str(int(word == other)) for other in words)]) for word in words]
    path.write_text("\n".join([f"{len(words)} {len(words)}", *lines]))
    return path


def documents(count, seed, sentences=3, typed=False, insults=INSULTS):
    rng = random.Random(seed)
    records = []
    for number in range(count):
        text, spans = "", []
        for _ in range(sentences):
            text += " ".join(rng.choices(PLAIN, k=rng.randint(1, 12)))
            if rng.random() < 0.6:
                insult = rng.choice(list(insults))
                spans.append(
                    Span(len(text) + 1, len(text) + 1 + len(insult), insults[insult] if typed else None)
                )
                text += f" {insult}"
            text += " " + " ".join(rng.choices(PLAIN, k=rng.randint(2, 12))) + ".\n"
        records.append(Record(f"{seed}-{number}", text, spans=spans))
    return records


def comments(count, seed, langs=(None,)):
    """Sentences that are `toxic` if they hold an insult. Languages take turns."""
    return [
        Record(
            one.id, one.text.strip(), lang=langs[n % len(langs)], label="toxic" if one.spans else "not toxic"
        )
        for n, one in enumerate(documents(count, seed, sentences=1))
    ]


def rated(count, seed, langs=(None,)):
    """Texts whose score falls from 150 to -50 with the share of their words that are insults."""
    rng, records = random.Random(seed), []
    for number in range(count):
        size = rng.randint(6, 14)
        insults = rng.randint(0, size)
        words = rng.sample([*["disaster"] * insults, *rng.choices(PLAIN, k=size - insults)], size)
        columns, lang = {"score": 150 - 200 * insults / size}, langs[number % len(langs)]
        records.append(Record(f"{seed}-{number}", " ".join(words), lang=lang, columns=columns))
    return records


def write_jsonl(path, rows):
    rows = [row.to_dict() if isinstance(row, Record) else row for row in rows]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_project(folder, encoder):
    write_jsonl(folder / "train.jsonl", documents(40, 1))
    write_jsonl(folder / "dev.jsonl", documents(7, 2, sentences=20))
    write_jsonl(folder / "test.jsonl", documents(10, 3))
    write_jsonl(
        folder / "pool.jsonl", [{"id": record.id, "text": record.text} for record in documents(80, 4)]
    )
    (folder / "toy.yaml").write_text(
        f"""\
backend: local
store: store
tracking: {{enabled: false}}
data: {{train: train.jsonl, dev: dev.jsonl, test: test.jsonl, pool: pool.jsonl}}
model: {{encoder: {encoder}, head: crf, max_tokens: 32}}
train: {{steps: 60, batch_size: 8, lr: 5e-3, eval_every: 30, precision: fp32, cpus: 1}}
tag: {{shard_rows: 25, precision: fp32}}
method: {{iterations: 2, silver_size: 100, ratio: "1:2"}}
"""
    )
    return folder / "toy.yaml"


def write_task(folder, encoder, task, langs=(None,)):
    """A recipe for a classifier or for regression on gold alone, with a pool at hand."""
    for seed, (role, count) in enumerate({"train": 120, "dev": 30, "test": 30, "pool": 60}.items()):
        rows = (
            documents(count // 2, seed, typed=True)
            if task == "span_classification"
            else (rated if task == "regression" else comments)(count, seed, langs)
        )
        write_jsonl(
            folder / f"{role}.jsonl",
            [{**r.to_dict(), "label": None} for r in rows] if role == "pool" else rows,
        )
    (folder / "task.yaml").write_text(
        f"""\
task: {task}
backend: local
store: store
tracking: {{enabled: false}}
data: {{train: train.jsonl, dev: dev.jsonl, test: test.jsonl, pool: pool.jsonl}}
model: {{encoder: {encoder}, max_tokens: 32}}
train: {{steps: 70, batch_size: 16, lr: 5e-3, eval_every: 100, dropout: 0, precision: fp32, cpus: 1}}
tag: {{precision: fp32}}
method: {{iterations: 0, silver_size: all, student_steps: same}}
"""
    )
    return folder / "task.yaml"


def weights(model):
    return load_file(f"{model}/encoder/model.safetensors") | load_file(f"{model}/head.safetensors")


def same_weights(left, right, tolerance=0.0):
    left, right = weights(left), weights(right)
    return all(torch.allclose(left[name], right[name], rtol=0, atol=tolerance) for name in left)


def marked(record):
    return [record.text[span.start : span.end] for span in record.spans]


def rows_in(folder):
    """What a plain glob of `tag`'s output gives."""
    return [row for name in shards_in(folder) for row in parquet.table(folder / name).to_pylist()]


def shards_in(folder):
    return sorted(name for name in paths.names(folder) if name.endswith(".parquet"))
