import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import propray
from propray import api
from propray.cli import display
from propray.errors import ConfigError
from tests import toy

NEW = ["the town met in a new school", "a disaster on monday", "the town voted for a road"]


def test_the_search_finds_the_rare_class_and_the_student_learns_it(student, texts, folder):
    silver = student.iterations[1]["silver"]
    searched = [
        row
        for file in (folder / "store/stages/predict").glob("*/??????.parquet")
        for row in pq.read_table(file, columns=["text", "label"]).to_pylist()
        if row["text"] in set(texts)
    ]
    found, everywhere = (
        sum(row["label"] == "toxic" for row in searched),
        sum("disaster" in t or "vile" in t for t in texts),
    )
    assert silver["searched"] == len({row["text"] for row in searched}) == 150
    assert found + silver["labels"]["toxic"] >= 0.9 * everywhere > 3 * silver["labels"]["toxic"]
    assert [record.label for record in propray.load(student.model).predict(NEW)] == [
        "local",
        "toxic",
        "other",
    ]


def test_the_run_reports_each_class_on_the_fair_sample_and_both_rates(student):
    training = student.iterations[1]["training"]
    held_out = training["held_out"]
    assert {label: own["rows"] for label, own in held_out["classes"].items()} == student.iterations[1][
        "silver"
    ]["labels"]
    assert held_out["rows"] == 500 and held_out["agreement"] > 0.97
    assert training["megabytes_per_second"] > 0 < training["teacher_megabytes_per_second"]
    assert "rows that it did not learn from" in " ".join(display.run(student.to_dict()).split())
    assert 'id="ngram-classes"' in Path(student.model).with_name("report.html").read_text()


def test_running_again_does_no_work(student, fast, terms, texts, folder, work):
    again = propray.run(folder / "student/recipe.yaml", output=folder / "student")
    assert again.iterations == student.iterations and not work["shards"]


def test_text_of_unknown_words_gets_no_sure_label(fast, terms, texts):
    """The teacher sets aside the rows without a term, which makes them off-task."""
    model = propray.load(fast("unsure", texts[:1200], {"method.teacher.terms": terms}).model)
    sure, plain, foreign = model.predict(
        [texts[next(n for n, t in enumerate(texts) if "school" in t)], NEW[2], "ποτέ ξανά αυτό"]
    )
    assert sure.columns["confidence"] > 0.8
    assert plain.columns["confidence"] < 0.3 > foreign.columns["confidence"]


def test_tag_predict_and_annotate_agree_without_torch(student, tmp_path):
    pq.write_table(pa.table({"text": NEW}), tmp_path / "in.parquet")
    script = f"""
import json, sys, propray, pyarrow as pa, pyarrow.parquet as pq
propray.tag("in.parquet", "out", model={student.model!r})
model = propray.load({student.model!r})
annotated = model.annotate(pa.table({{"text": [None, *{NEW!r}]}}))["probs.toxic"].to_pylist()
plain, by_rows = model.predict({NEW!r}), model.predict(iter({NEW!r}))
assert plain == by_rows and annotated[0] is None
assert [row["toxic"] for row in pq.read_table("out")["probs"].to_pylist()] == annotated[1:]
assert [record.probs["toxic"] for record in plain] == annotated[1:]
print(json.dumps(sorted({{"torch", "transformers", "ray"}} & set(sys.modules))))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == []


@pytest.fixture(scope="module")
def from_gold(fast, folder):
    """Models of each other kind, from gold alone."""
    comments = toy.comments(200, 1)
    both = [
        {"text": one.text, "labels": [word for word in ("disaster", "school") if word in one.text]}
        for one in comments
    ]
    golds = {"binary": comments, "several": both, "scores": toy.rated(200, 1)}
    keys = {"model.encoder": "ngrams", "method.iterations": 0, "data.test_share": 0.2}
    return {
        name: fast(
            name,
            [],
            {**keys, "data.train": toy.write_jsonl(folder / f"{name}-gold.jsonl", rows)},
            "cpu/regression" if name == "scores" else "cpu/classification",
        )
        for name, rows in golds.items()
    }


def test_it_learns_two_classes_several_labels_and_scores_from_gold(from_gold):
    assert all(result.test["score"] > 0.9 for result in from_gold.values())
    assert from_gold["scores"].test["mae"] < 10


def test_a_student_takes_its_task_from_its_teacher(from_gold, fast):
    texts = [record.text for record in toy.rated(300, 2)]
    result = fast("of-scores", texts, {"method.teacher": from_gold["scores"].model})
    assert result.iterations[1]["training"]["held_out"]["spearman"] > 0.95
    assert not Path(result.model).with_name("cascade").exists()


def test_the_export_predicts_as_the_model_does(student, from_gold, tmp_path, monkeypatch):
    from propray.text import ngrams

    # The copy of the loops would be compiled anew, so it is compared as a file and the original runs.
    monkeypatch.setitem(sys.modules, "ngrams", ngrams)
    for name, result in {"student": student, **from_gold}.items():
        assert api.export_model(result.model, tmp_path / name)["format"] == "python"
        assert (tmp_path / name / "ngrams.py").read_text() == Path(ngrams.__file__).read_text()
        source = (tmp_path / name / "predict.py").read_text()
        assert (
            "import propray" not in source
            and "from propray" not in source + Path(ngrams.__file__).read_text()
        )
        exec(source, module := {"__file__": tmp_path / name / "predict.py", "__name__": "predict"})
        texts = [*NEW, "", "ποτέ"]
        for found, record in zip(
            module["Model"]().predict(texts), propray.load(result.model).predict(texts), strict=True
        ):
            assert (found.get("label"), found.get("labels")) == (
                record.label,
                None if record.labels is None else list(record.labels),
            )
            assert found.get("probs", {}) == pytest.approx(record.probs or {}, abs=1e-5)
            assert {key: found[key] for key in record.columns} == pytest.approx(record.columns, abs=1e-4)


def test_damaged_weights_are_refused(student, tmp_path):
    from safetensors.numpy import load_file, save_file

    shutil.copytree(student.model, tmp_path / "model")
    tensors = load_file(file := tmp_path / "model/ngrams.safetensors")
    save_file({**tensors, "weights": np.ascontiguousarray(tensors["weights"][:5])}, file)
    with pytest.raises(ConfigError, match="damaged"):
        propray.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("recipe", "keys", "message"),
    [
        ("cpu/entities", {"model.encoder": "ngrams"}, "cannot mark spans"),
        ("cpu/classification", {"method.search_rounds": 1}, "is for students with"),
        ("cpu/classification", {"model": {"encoder": "ngrams", "tag_columns": ["pos"]}}, "the text alone"),
    ],
)
def test_what_ngrams_cannot_do_is_refused(fast, recipe, keys, message):
    with pytest.raises(ConfigError, match=message):
        fast("refused", ["text"], keys, recipe)


def test_a_sweep_compares_students_with_controls_and_check_estimates_them(from_gold, folder, tmp_path):
    pool = toy.write_jsonl(tmp_path / "pool.jsonl", [{"text": one.text} for one in toy.comments(200, 5)])
    keys = {"data.train": folder / "binary-gold.jsonl", "data.pool": pool, "data.test_share": 0.2}
    keys |= {"backend": "local", "tracking.enabled": False, "store": tmp_path / "store"}
    keys |= {"method": {"teacher": from_gold["binary"].model, "silver_size": 100, "search_rounds": 1}}
    _, estimate = api.check_recipe("cpu/fast", keys)["iterations"]
    assert estimate["silver_rows"] == 110 and estimate["tagging_seconds"] > 0
    grid = {"method.ratio": ["1:1", "1:9"]}
    assert propray.sweep("cpu/fast", grid, keys, output=tmp_path / "sweep", dry_run=True)["trainings"] >= 3
    swept = propray.sweep("cpu/fast", grid, keys, output=tmp_path / "sweep")
    assert [cell["error"] for cell in swept["cells"]] == [None, None]
    students = [setting for setting in swept["settings"] if setting["against"]]
    assert len(students) == 2 and all(setting["test"] > 0.9 for setting in students)
