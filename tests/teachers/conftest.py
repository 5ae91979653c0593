import pytest

import propray
from tests import toy


@pytest.fixture
def keys(encoders, tmp_path):
    """Recipe keys for a tiny run with a pool, and with files of classes, terms and test rows at hand."""
    (tmp_path / "classes.txt").write_text("toxic\nnot toxic\n")
    (tmp_path / "types.txt").write_text("\n".join(toy.INSULTS.values()))
    (tmp_path / "terms.csv").write_text('term,label\nvile crooks,"Name_Calling,Labeling"\ndisaster,Loaded\n')
    toy.write_jsonl(tmp_path / "pool.jsonl", [{"text": row.text} for row in toy.comments(120, 1)])
    toy.write_jsonl(tmp_path / "comments.jsonl", toy.comments(20, 2))
    toy.write_jsonl(tmp_path / "spans.jsonl", toy.documents(20, 2, sentences=1, typed=True))
    return {
        "backend": "local",
        "store": tmp_path / "store",
        "tracking.enabled": False,
        "data.pool": tmp_path / "pool.jsonl",
        "model": {"encoder": encoders["bert"], "max_tokens": 32},
        "train": {"lr": 5e-3, "head_lr": 5e-3, "precision": "fp32", "freeze_embeddings": False},
        "tag.precision": "fp32",
        "method.student_steps": 4,
    }


@pytest.fixture
def teach(keys, tmp_path):
    """Runs a built-in recipe with these keys of `method.teacher`, and any other keys."""

    def teach(recipe, teacher, other=(), output="out"):
        overrides = {**keys, "method.teacher": teacher, **dict(other)}
        return propray.run(f"cpu/{recipe}", overrides, output=tmp_path / output)

    return teach
