import json
import platform
import shutil

import pandas as pd
import pytest
from mlflow import MlflowClient

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.errors import ConfigError, DataError
from propray.nn.int8 import Int8Linear
from tests import toy
from tests.chat_server import chat_server

LOCAL = {"backend": "local", "precision": "fp32"}
HOSTILE = "<script>document.title='run'</script>"


@pytest.fixture(scope="module")
def project(text_recipe, tmp_path_factory):
    """A classifier, and a corpus whose column `truth` disagrees with it on every seventh row."""
    folder = tmp_path_factory.mktemp("audited")
    propray.run(text_recipe, {"store": folder / "store"}, output=folder / "run")
    rows = [
        {
            "id": row.id,
            "text": f"{row.text} {number} {HOSTILE[: 40 * (number % 7 == 0)]}",
            "truth": "toxic" if (row.label == "toxic") != (number % 7 == 0) else "not toxic",
        }
        for number, row in enumerate(toy.comments(400, 11))
    ]
    corpus = toy.write_jsonl(folder / "corpus.jsonl", rows)
    propray.tag(corpus, folder / "all", model=folder / "run", **LOCAL)
    propray.tag(corpus, folder / "kept", model=folder / "run", keep="probs.toxic>0.5", **LOCAL)
    return folder


def read(sheet):
    return pd.read_csv(sheet, dtype=str, keep_default_na=False)


def fill(sheet, answer=lambda frame: frame.truth, column="label"):
    frame = read(sheet)
    frame.assign(**{column: answer(frame)}).to_csv(sheet, index=False)


def tagged(project):
    return pd.read_parquet(project / "all").assign(toxic=lambda frame: frame.truth == "toxic")


def test_a_sheet_hides_the_model_and_a_census_gives_the_true_figures(project, command, browser, tmp_path):
    code, out, _ = command("audit", "draw", project / "kept", "sheet.csv", "--rows=100")
    assert code == 0 and "Fill in its column `label`" in out
    first = read("sheet.csv")
    assert {name for name in first if name[:6] != "audit_"} == {
        "id",
        "doc_id",
        "offset",
        "text",
        "label",
        "truth",
    }
    assert not first.label.any() and first.id.tolist() != sorted(first.id, key=lambda id: int(id[3:]))
    fill("sheet.csv")
    assert propray.audit_draw(project / "kept", "sheet.csv", 1000)["added"] == 300
    assert read("sheet.csv").label[:100].tolist() == first.truth.tolist()
    fill("sheet.csv")

    code, out, _ = command("audit", "score", project / "kept", "sheet.csv", "--min-precision=0.7", "--json")
    result, rows = json.loads(out), tagged(project)
    is_kept = rows.label == "toxic"
    truths = {"precision": rows.toxic[is_kept], "recall": is_kept[rows.toxic], "share": rows.toxic}
    for name, truth in truths.items():
        assert list(result[name].values()) == pytest.approx([truth.mean()] * 3)
    cut = propray.tag(project / "all", "cut", keep=result["cut"])
    assert cut["kept"] == result["at_cut"]["kept"] > result["kept"]
    assert (pd.read_parquet("cut").truth == "toxic").mean() >= 0.7
    gold = formats.read_labelled(source_of("sheet.csv"))
    assert {(one.text, one.label) for one in gold} == set(zip(rows.text, rows.truth, strict=True))

    page = browser.new_page()
    page.goto((tmp_path / "sheet.html").as_uri())
    assert page.title() == "kept: how right is the output?" and page.locator("script").count() == 0
    assert HOSTILE in page.locator(".mistakes").first.inner_text()
    assert result["cut"] in page.locator("#verdict").inner_text()


def test_unanswered_and_deleted_rows_are_counted_and_never_taken_for_a_no(project, tmp_path):
    propray.audit_draw(project / "kept", sheet := tmp_path / "sheet.csv", 100)
    with pytest.raises(DataError, match="No row has an answer"):
        propray.audit_score(project / "kept", sheet)
    read(sheet)[:90].assign(label=[" Toxic"] * 60 + [""] * 30).to_csv(sheet, index=False)
    result = propray.audit_score(project / "kept", sheet, min_precision=0.999)
    assert (result["answered"], result["unanswered"], result["precision"]["estimate"]) == (60, 40, 1)
    assert result["cut"] is None and result["more_rows"] > 0
    fill(sheet, lambda frame: frame.label.replace("", "toxc"))
    with pytest.raises(DataError, match=r"'toxc' is no answer\. Did you mean toxic"):
        propray.audit_score(project / "kept", sheet)


def test_a_sheet_of_another_output_cut_or_a_changed_output_is_refused(project, tmp_path):
    corpus, output, sheet = project / "corpus.jsonl", tmp_path / "top.parquet", tmp_path / "sheet.xlsx"
    propray.tag(corpus, output, model=project / "run", keep_top=0.2, by="probs.toxic", **LOCAL)
    assert propray.audit_draw(output, sheet, 20)["keep"].startswith("probs.toxic>=")
    before = sheet.read_bytes()
    with pytest.raises(ConfigError, match="Leave out --keep"):
        propray.audit_draw(output, sheet, keep="probs.toxic>0.1")
    propray.tag(corpus, output, model=project / "run", keep_top=0.3, by="probs.toxic", **LOCAL)
    for other in (output, project / "kept"):
        for step in (propray.audit_draw, propray.audit_score):
            with pytest.raises(DataError, match="drawn from another output"):
                step(other, sheet)
    assert sheet.read_bytes() == before


@pytest.mark.parametrize(
    ("keep", "is_kept", "is_right"),
    [
        (None, lambda rows: rows.label == "toxic", lambda rows: rows.toxic),
        ("probs.toxic<0.5", lambda rows: rows.label != "toxic", lambda rows: ~rows.toxic),
        ("confidence>0.3", lambda rows: rows.confidence > 0.3, lambda rows: rows.label == rows.truth),
        (
            "label=toxic and confidence>0.3",
            lambda rows: (rows.label == "toxic") & (rows.confidence > 0.3),
            lambda rows: rows.toxic,
        ),
    ],
)
def test_the_condition_decides_what_is_measured(project, tmp_path, keep, is_kept, is_right):
    propray.audit_draw(project / "all", sheet := tmp_path / "sheet.csv", 400, keep=keep)
    fill(sheet)
    result, rows = propray.audit_score(project / "all", sheet), tagged(project)
    assert result["kept"] == is_kept(rows).sum() > 0
    assert result["precision"]["estimate"] == pytest.approx(is_right(rows)[is_kept(rows)].mean())
    assert (result["accuracy"] is not None) == (keep == "confidence>0.3")
    other = result["other_cuts"][0]
    assert propray.tag(project / "all", tmp_path / "cut", keep=other["keep"])["kept"] == other["kept"]


def test_a_taggers_rows_are_answered_with_yes_or_no(toy_result, tmp_path):
    rows = [{"text": one.text, "truth": bool(one.spans)} for one in toy.documents(40, 9, sentences=1)]
    propray.tag(rows, tmp_path / "out", model=toy_result.model, **LOCAL)
    sheet = tmp_path / "sheet.csv"
    assert propray.audit_draw(tmp_path / "out", sheet)["keep"] == "spans>=1"
    assert "spans" not in read(sheet)
    fill(sheet, column="keep")
    share = propray.audit_score(tmp_path / "out", sheet)["share"]["estimate"]
    assert share == pytest.approx(sum(row["truth"] for row in rows) / 40)


def test_rows_that_the_model_was_trained_on_are_never_drawn(project, text_recipe, tmp_path):
    shutil.copytree(project / "run/model", model := tmp_path / "copy")
    train = formats.read_labelled(source_of(text_recipe.with_name("train.jsonl")))
    seen, unseen = [{"text": one.text.upper()} for one in train], [{"text": f"new {n}"} for n in range(30)]
    propray.tag(seen + unseen, tmp_path / "mixed", model=model, **LOCAL)
    sheet = tmp_path / "sheet.csv"
    assert propray.audit_draw(tmp_path / "mixed", sheet)["trained_on"] == len(seen)
    assert set(read(sheet).text) == {row["text"] for row in unseen}
    fill(sheet, lambda _: "toxic")
    result = propray.audit_score(tmp_path / "mixed", sheet, track=False)
    assert result["rows"] == 30 and result["share"]["low"] == 1
    propray.tag(seen, tmp_path / "seen", model=model, **LOCAL)
    with pytest.raises(DataError, match="trained on all the rows"):
        propray.audit_draw(tmp_path / "seen", tmp_path / "other.csv")


def test_a_language_model_answers_under_its_cap_and_the_result_says_so(project, encoders, command, tmp_path):
    (tmp_path / "classes.txt").write_text("toxic\nnot toxic\n")
    with chat_server() as server:
        teacher = {"classes": "classes.txt", "llm": {"url": server.url, "model": "stub-1"}}
        keys = {
            "method.teacher": teacher,
            "model": {"encoder": encoders["bert"], "max_tokens": 32},
            "method.iterations": 0,
        }
        propray.run("cpu/from_llm", keys | {"backend": "local", "tracking.enabled": False}, output="judge")
        flags = ["--rows=20", "--seed=1", "--answer-with=judge", f"--llm-url={server.url}"]
        code, _, error = command("audit", "draw", project / "kept", "a.csv", *flags, "--llm-max-requests=5")
        assert code == 2 and "max" in error and not server.bodies and not (tmp_path / "a.csv").exists()
        for sheet in ("a.csv", "b.csv"):
            assert command("audit", "draw", project / "kept", sheet, *flags)[0] == 0
        assert len(server.bodies) == 20
    code, out, _ = command("audit", "score", project / "kept", "a.csv", "b.csv")
    assert code == 0 and "From 20 answers" in out and "agreement with that model" in " ".join(out.split())
    with pytest.raises(ConfigError, match="agree with itself"):
        propray.audit_draw(project / "kept", "c.csv", answer_with=project / "run")


def test_an_audit_that_grows_stays_one_run_in_mlflow(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(project / "run/model", "copy")
    propray.tag(project / "corpus.jsonl", "out", model="copy", **LOCAL)
    places = []
    for _ in range(2):
        propray.audit_draw("out", "sheet.csv", 30)
        fill("sheet.csv")
        places.append((result := propray.audit_score("out", "sheet.csv"))["mlflow"])
    client, run_id = MlflowClient(places[0]["uri"]), places[0]["run_id"]
    metrics = client.get_run(run_id).data.metrics
    assert places[0] == places[1] and metrics["audit/answered"] == 60
    assert metrics["audit/precision/low"] == result["precision"]["low"]
    assert {file.path for file in client.list_artifacts(run_id)} == {"audit.html", "audit.json"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 needs x86-64")
def test_int8_is_refused_before_any_work_if_it_changes_the_decisions(project, tmp_path, monkeypatch, capsys):
    options = {"model": project / "run", "backend": "local", "precision": "int8"}
    assert propray.tag(project / "corpus.jsonl", tmp_path / "fine", **options)["rows"] == 400
    assert "rows with label=toxic and adds" in " ".join(capsys.readouterr().err.split())
    forward = Int8Linear.forward
    monkeypatch.setattr(Int8Linear, "forward", lambda self, inputs: 0 * forward(self, inputs))
    with pytest.raises(ConfigError, match="too far from fp32"):
        propray.tag(project / "corpus.jsonl", tmp_path / "coarse", **options)
    assert not list(tmp_path.glob("coarse/*.parquet"))
    assert propray.tag(project / "corpus.jsonl", tmp_path / "fine", **options)["rows"] == 400
