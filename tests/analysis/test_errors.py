import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from propray import Record, Span
from propray.analysis.error_features import lower_tail_p_values, worsening_features
from propray.analysis.outcomes import Outcome, outcomes_of
from tests import toy

HOSTILE = "<script>$x_{</script>"


def analysed(command, predicted, gold):
    paths = [toy.write_jsonl(Path(f"{n}.jsonl"), records) for n, records in enumerate((predicted, gold))]
    return json.loads(command("analyze", "errors", *paths, "--json")[1])


def test_spans_are_found_fully_partly_or_not_at_all_and_text_stays_text(command, browser):
    text = f"aaaa bbbb cccc dddd {HOSTILE}"
    gold = [
        Record("r", text, spans=[Span(0, 4, "A"), Span(5, 9, "A"), Span(10, 14, HOSTILE), Span(15, 19, "A")])
    ]
    found = analysed(
        command, [Record("r", text, spans=[Span(0, 7, "A"), Span(10, 14, "A"), Span(20, 28, "A")])], gold
    )
    assert found["labels"]["A"] == {"count": 3, "fully": 1, "partly": 1, "missed": 1}
    assert found["confusion"] == {"A": {"A": 2, "(nothing)": 1}, HOSTILE: {"A": 1}}
    assert found["predicted"] == {"count": 3, "fully": 0, "partly": 1, "missed": 2}
    page = browser.new_page()
    page.goto(Path("errors.html").resolve().as_uri())
    assert page.locator("script").count() == 0 and page.locator("img").evaluate("i => i.naturalWidth") > 500
    assert page.locator("mark").all_inner_texts() == [
        *(f"cccc{HOSTILE}", "ccccA"),
        "dddd",
        *("bbbbA", "aaaa bbA"),
        "<script>",
    ]
    assert analysed(command, [Record("r", text, spans=[Span(10, 14)])], gold)["labels"][HOSTILE]["fully"] == 1


def test_the_page_shows_as_many_examples_as_are_asked_for(command):
    for name, label in (("predicted", "b"), ("gold", "a")):
        toy.write_jsonl(Path(f"{name}.jsonl"), [Record(str(n), "text", label=label) for n in range(30)])
    for flags, shown in ((), 10), (["--examples=25"], 25), (["--examples=99"], 30):
        assert command("analyze", "errors", "predicted.jsonl", "gold.jsonl", *flags)[0] == 0
        assert Path("errors.html").read_text().count("<li ") == shown


def test_labels_on_the_same_offsets_match_in_any_order():
    predicted, gold = (
        [Record("r", "abc", spans=[Span(0, 2, name) for name in names])] for names in ("CA", "AB")
    )
    assert [(one.label, one.other, one.share) for one in outcomes_of(predicted, gold).gold] == [
        ("A", "A", 1),
        ("B", "C", 0),
    ]


def test_without_ties_p_is_scipys_and_for_right_or_wrong_near_fishers():
    rng = np.random.default_rng(0)
    scores = rng.random(200) - 0.2 * (np.arange(200) < 20)
    wanted = stats.mannwhitneyu(scores[:20], scores[20:], alternative="less", method="asymptotic").pvalue
    assert lower_tail_p_values(scores, range(200), [range(20)])[0] == pytest.approx(wanted)
    right = np.ones(1000)
    right[6:56] = 0
    exact = stats.fisher_exact([[4, 6], [46, 944]], "greater").pvalue
    assert exact / 2 < lower_tail_p_values(right, range(1000), [range(10)])[0] < exact * 3


def test_a_planted_feature_is_found_and_among_hundreds_of_idle_ones_few_are():
    rng = np.random.default_rng(0)

    def features(harm):
        texts = [
            " ".join(f"w{n}" for n in rng.integers(0, 300, 6)) + (" not" if row < 30 else "")
            for row in range(600)
        ]
        wrong = rng.random(600) < 0.1 + harm * (np.arange(600) < 30)
        outcomes = [
            Outcome("", text, text, None, "x", 1.0 - bad, None)
            for text, bad in zip(texts, wrong, strict=True)
        ]
        return worsening_features({"gold": outcomes})

    worst, *others = features(0.6)
    assert worst["feature"] == "not" and worst["corrected_p"] == worst["p"] * (1 + len(others)) < 0.01
    assert len(others) > 200 and sum(features(0)[0]["corrected_p"] < 0.05 for _ in range(40)) <= 3


def test_the_words_of_one_hard_document_do_not_stand_out():
    def features(document_of):
        texts = ["zebra" if n < 20 else "horse" for n in range(600)]
        gold = [Record(str(n), text, document_of(n), label="a") for n, text in enumerate(texts)]
        labels = ["b" if n < 20 or n % 10 == 0 else "a" for n in range(600)]
        predicted = [Record(one.id, one.text, label=label) for one, label in zip(gold, labels, strict=True)]
        return worsening_features({"gold": outcomes_of(predicted, gold).gold})[0]

    assert features(str)["corrected_p"] < 0.001 and features(lambda n: str(n // 20))["corrected_p"] > 0.05


def test_a_run_is_analysed_from_its_own_folder_and_no_other_page_is_replaced(command, toy_result):
    out = Path(toy_result.model).parent
    found = json.loads(command("analyze", "errors", out, "--on=dev", "--json")[1])
    assert found["overall"]["count"] == toy_result.dev["gold_spans"] and (out / "errors.html").is_file()
    Path("mine.html").write_text("mine")
    assert (
        command("analyze", "errors", out, "--output=mine.html")[0] == 2
        and Path("mine.html").read_text() == "mine"
    )


def test_ptc_dev_has_the_counts_of_the_papers_table(command, real_data):
    gold = real_data / "ptc2020/dev-task-flc-tc.labels"
    for name in ("si-dev-overlapping.tsv", "tc-dev.tsv"):
        found = json.loads(command("analyze", "errors", real_data / "predictions" / name, gold, "--json")[1])
        counts = [counts["count"] for counts in (found["overall"], *found["labels"].values())]
        assert sorted(counts, reverse=True)[:4] == [1063, 325, 183, 145]
        right = [counts["fully"] / counts["count"] for counts in found["labels"].values()]
        assert right == sorted(right)
    assert found["overall"]["fully"] / 1063 == pytest.approx(0.558796, abs=0.003)
