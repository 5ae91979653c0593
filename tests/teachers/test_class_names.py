import json

import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline

import propray
from propray.errors import ConfigError, DataError
from propray.formats.files.teacher_files import read_classes
from propray.models.teachers import class_names

TEXTS = ["the town met", "vile crooks voted for a road", "a new school", "a disaster on monday"]


def test_the_teacher_gives_the_class_of_the_nearest_embedding(teach, encoders, tmp_path):
    (tmp_path / "classes.csv").write_text("label,description\ninsult,vile crooks\nnew_school,\n")
    keys = {"method.iterations": 0, "model.max_tokens": 64}
    result = teach("from_class_names", {"classes": tmp_path / "classes.csv"}, keys)
    encoder, tokenizer = (kind.from_pretrained(encoders["bert"]) for kind in (AutoModel, AutoTokenizer))

    def mean(text):
        return encoder(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1)

    # A random encoder gives all texts a shared direction.
    center = sum(map(mean, class_names._UNRELATED_TEXTS)) / len(class_names._UNRELATED_TEXTS)

    def embed(text):
        return mean(text) - center

    for record in propray.load(result.model, precision="fp32").predict(TEXTS):
        cosines = [
            torch.cosine_similarity(embed(record.text), embed(t)) for t in ("vile crooks", "new school")
        ]
        expected = (12 * torch.cat(cosines)).softmax(0).tolist()
        assert [record.probs["insult"], record.probs["new_school"]] == pytest.approx(expected, abs=1e-3)


def test_without_gold_the_report_shows_agreement_and_claims_no_score(teach, work, tmp_path):
    (tmp_path / "classes.csv").write_text(
        "label,description\ntoxic,vile crooks disaster\nnot toxic,town road school\n"
    )
    result = teach("from_class_names", {"classes": tmp_path / "classes.csv"}, {"method.control": True})
    (job,) = work["trainings"]
    assert str(job.warm_start) == result.iterations[0]["model"]
    student = result.iterations[1]
    assert result.best_iteration == 1 and result.test is None and student["control"] is None
    assert (
        student["training"]["drawn"]["gold"] == 0
        and student["agreement"]["rows"] == student["silver"]["rows"]
    )
    page = (tmp_path / "out/report.html").read_text()
    assert "no gold was held out" in page and "Agreement with the teacher" in page
    assert "silver alone" in (tmp_path / "out/model/README.md").read_text()


def test_gold_is_mixed_in_and_gives_the_labels_its_spelling(teach, tmp_path):
    (tmp_path / "classes.txt").write_text("Toxic\nNot Toxic\n")
    other = {"data.train": tmp_path / "comments.jsonl", "method.control": True}
    result = teach("from_class_names", {"classes": tmp_path / "classes.txt"}, other)
    assert result.iterations[1]["training"]["drawn"]["gold"] == 16 and result.iterations[1]["control"]
    assert set(propray.load(result.model).predict(TEXTS)[0].probs) == {"toxic", "not toxic"}


def test_a_changed_file_makes_a_new_teacher_and_a_stored_recipe_runs_again(teach, work, tmp_path):
    teacher, test = {"classes": tmp_path / "classes.txt"}, {"data.test": tmp_path / "comments.jsonl"}
    first = teach("from_class_names", teacher, test)
    assert all(entry["test"]["rows"] == 20 for entry in first.iterations)
    assert "gold-only" not in (tmp_path / "out/report.html").read_text()
    propray.run(tmp_path / "out/recipe.yaml", output=tmp_path / "again")
    assert len(work["trainings"]) == 1
    (tmp_path / "classes.txt").write_text("toxic\nnot toxic\nroad\n")
    assert teach("from_class_names", teacher, test).iterations[0]["model"] != first.iterations[0]["model"]


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_nli_teacher_gives_the_scores_of_the_transformers_pipeline(teach, encoders, tmp_path, multi_label):
    outputs = dict(enumerate(["contradiction", "neutral", "entailment"]))
    options = {"label2id": {name: index for index, name in outputs.items()}, "initializer_range": 0.5}
    config = AutoConfig.from_pretrained(encoders["bert"], id2label=outputs, **options)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path / "nli")
    AutoTokenizer.from_pretrained(encoders["bert"]).save_pretrained(tmp_path / "nli")
    teacher = {"classes": tmp_path / "classes.txt", "nli": tmp_path / "nli", "template": "a {}"}
    result = teach("from_class_names", teacher, {"data.multi_label": multi_label})
    reference = pipeline("zero-shot-classification", str(tmp_path / "nli"))
    for record in propray.load(result.iterations[0]["model"], precision="fp32").predict(TEXTS):
        expected = reference(
            record.text, list(record.probs), hypothesis_template="a {}", multi_label=multi_label
        )
        assert record.probs == pytest.approx(
            dict(zip(expected["labels"], expected["scores"], strict=True)), abs=1e-4
        )


@pytest.mark.parametrize(
    "teacher, other, message",
    [
        ({"classes": None}, {}, "either class names or terms"),
        ({"clases": "x"}, {}, "Did you mean method.teacher.classes"),
        ({"case_sensitive": True}, {}, "case_sensitive does nothing"),
        ({}, {"data.multi_label": True}, "one class a text"),
        ({}, {"method.silver_size": "2x", "method.min_silver": 0}, "Give a number"),
        ({"classes": "nowhere.txt"}, {}, "There is no file"),
        ({"classes": "types.txt"}, {"data.test": "comments.jsonl"}, "Use the gold's names"),
    ],
)
def test_a_teacher_that_cannot_work_is_refused(teach, monkeypatch, tmp_path, teacher, other, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ConfigError, DataError), match=message):
        teach("from_class_names", {"classes": "classes.txt", **teacher}, other)


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.csv", "label,description\nsports,games\nworld,\n"),
        ("a.csv", "\ufeffOur classes\r\n\r\nName ; Description\r\nsports;games\r\n;\r\nworld;\r\n"),
        ("a.tsv", "description\tclass\ngames\tsports\n\tworld\n"),
    ],
)
def test_tables_of_classes_are_read_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_classes(tmp_path / name) == {"sports": "games", "world": ""}


@pytest.mark.parametrize(
    "content, message",
    [("a\n\nA\n", "line 3: .* twice"), ("a\tgames\n", "line 1: .* table"), ("\n", "no class")],
)
def test_a_bad_list_of_classes_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "classes.txt").write_text(content)
    with pytest.raises(DataError, match=message):
        read_classes(tmp_path / "classes.txt")


def test_check_needs_no_gold(keys, command, tmp_path):
    settings = [f"--set={key}={json.dumps(value, default=str)}" for key, value in keys.items()]
    code, out, _ = command(
        "check", "cpu/from_class_names", *settings, "--set=method.teacher.classes=classes.txt"
    )
    assert code == 0 and "There is no gold." in out and "ready to run" in out
