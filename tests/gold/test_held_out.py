"""What reaches dev and test: copies, rows without ids, `data.split_by` and `data.transductive`."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import propray
from propray import Record
from propray.api.inputs import recipe_of
from propray.gold.gold import read_gold
from propray.gold.splits import Grouping, fold, part_of, split, split_by_class
from propray.text.hashing import stable_hash
from propray.text.near_copies import copy_key
from tests import toy

TEXTS = st.lists(st.text("ab É字😀", min_size=1, max_size=3), min_size=1, max_size=30)
LABELLED = [{"text": f"row {n}", "label": "ab"[n % 2]} for n in range(200)]


@pytest.fixture
def splits(tmp_path):
    def read(rows, keys=None, name="gold.jsonl", recipe="cpu/classification"):
        train = toy.write_jsonl(tmp_path / name, rows) if name else pd.DataFrame(rows)
        shares = {"data.dev_share": 0.2, "data.test_share": 0.2, "store": tmp_path}
        gold = read_gold(recipe_of(recipe, {"data.train": train, **shares, **(keys or {})}))
        return {role: part.records for role, part in gold.splits.items()}

    return read


def texts_of(sides):
    return [{record.text for record in side} for side in sides]


@given(TEXTS, st.sampled_from(["{}", "gold.csv:{}"]), st.sampled_from(["document", "row"]), st.integers(0, 9))
def test_copies_stay_on_one_side_and_no_row_is_lost(texts, id_form, by, seed):
    copies = [*texts, *(f" {text.upper()}\u200b" for text in texts)]
    rows = [Record(id_form.format(n), text, label="ab"[n % 2]) for n, text in enumerate(copies)]
    for sides in (
        split(rows, seed, 0.3, 0.3, Grouping(by)),
        split_by_class(rows, seed, 0.4, Grouping(by)),
        fold(rows, seed, 2, 0, Grouping(by)),
    ):
        side_of = {record.id: number for number, side in enumerate(sides) for record in side}
        numbers = [side_of[row.id] for row in rows]
        assert numbers[: len(texts)] == numbers[len(texts) :]


@given(TEXTS, TEXTS, st.randoms())
def test_a_row_without_an_id_keeps_its_side_through_any_edit_of_its_file(texts, added, random):
    edited = random.sample([*texts[1:], *added], len(texts) - 1 + len(added))
    before, after = (
        texts_of(split([Record(f"{name}:{n}", text) for n, text in enumerate(rows)], 0, 0.3, 0.3, Grouping()))
        for name, rows in (("gold.csv", texts), ("v2/renamed", edited))
    )
    assert [side & set(edited) for side in before] == [side & set(texts) for side in after]


@given(TEXTS)
def test_a_copy_with_a_later_id_moves_no_row(texts):
    rows = [Record(str(n), text) for n, text in enumerate(texts * 2)]
    before, after = (split(part, 0, 0.3, 0.3, Grouping()) for part in (rows[: len(texts)], rows))
    assert [side[: len(old)] for old, side in zip(before, after, strict=True)] == list(before)


def test_copies_are_equal_across_case_spacing_and_unicode_forms_only():
    assert copy_key("Cafe\u0301 \uff21\u00a0b") == copy_key("café a\nB")
    assert copy_key("今天 天气") == copy_key("今天天气")
    assert copy_key("ok 😀") != copy_key("ok 😡")


def test_a_share_of_the_training_rows_does_not_depend_on_their_order():
    first, second = (
        part_of([Record(f"g.csv:{n}", row["text"]) for n, row in enumerate(rows)], 0, 0.3, Grouping())
        for rows in (LABELLED, LABELLED[::-1])
    )
    assert len(first) == 60 and texts_of([first]) == texts_of([second])


def test_a_frame_a_file_and_an_edited_copy_have_the_same_test_rows(splits):
    (test,) = texts_of([splits(LABELLED)["test"]])
    edited = [{"text": "new", "label": "a"}, *LABELLED[::-1]]
    for name in ("renamed.jsonl", None):
        assert texts_of([splits(edited, name=name)["test"]])[0] - {"new"} == test


def test_conll_documents_keep_their_side_when_the_file_is_renamed_and_reordered(tmp_path):
    documents = [f"-DOCSTART- O\n\nAnn B-PER\nsaw O\n{n} O\n\nIt O\nwas O\n{n} O\n\n" for n in range(40)]
    tests = []
    for name, order in (("a.conll", documents), ("b.conll", documents[::-1])):
        (tmp_path / name).write_text("".join(order))
        gold = read_gold(recipe_of("cpu/entities", {"data.train": tmp_path / name, "data.test_share": 0.3}))
        tests.append(gold.test.records)
    assert texts_of(tests)[0] == texts_of(tests)[1]


def test_repeated_texts_are_all_used_and_none_is_both_learned_and_scored(splits):
    sides = splits([{"id": n, **row} for n, row in enumerate(LABELLED * 4)]).values()
    assert sum(map(len, sides)) == 800 and sum(map(len, texts_of(sides))) == 200


@pytest.mark.parametrize("text", ["yes", "今天天气很好我们一起去公园散步吧"])
def test_a_copy_of_a_row_in_a_named_test_set_is_not_learned(splits, tmp_path, text):
    row = {"text": text, "label": "a"}
    keys = {"data.test": toy.write_jsonl(tmp_path / "test.jsonl", [row]), "data.dev_share": 0}
    assert len(splits([*LABELLED, row], keys)["train"]) == 200
    assert len(splits([*LABELLED, row], keys | {"format": 1})["train"]) == 201


def sentences(texts):
    spans = [{"start": 0, "end": 1, "label": "X"}, {"start": 2, "end": 3, "label": "Y"}]
    return [
        {"id": f"{n}-{part}", "doc_id": f"d{n}", "text": text.format(n), "spans": spans}
        for n in range(60)
        for part, text in enumerate(texts)
    ]


def test_a_sentence_that_documents_share_is_not_learned_by_a_tagger(splits):
    sides = splits(sentences(["a b {}", "a b read more"]), recipe="cpu/entities")
    train, test = texts_of([sides["train"], sides["test"]])
    assert len(train) > 20 and "a b read more" in test - train


@pytest.mark.parametrize(("by", "whole"), [("document", ["doc_id", "id"]), ("row", ["id"]), ("span", [])])
def test_split_by_says_what_stays_whole(splits, by, whole):
    keys = {
        "task": "span_classification",
        "data.split_by": by,
        "data.folds": None,
        "data.pick_on_test": False,
    }
    sides = splits(sentences(["a b {}", "c d {}"]), keys, recipe="technique_single").values()
    for name, count in (("doc_id", 60), ("id", 120)):
        on_sides = sum(len({getattr(record, name) for record in side}) for side in sides)
        assert (on_sides == count) == (name in whole)
    spans = [(record.id, span.start) for side in sides for record in side for span in record.spans]
    assert len(spans) == len(set(spans)) == 240


def test_format_1_splits_by_file_and_line(splits):
    wanted = [
        f"gold.jsonl:{n}" for n in range(1, 201) if stable_hash(f"gold.jsonl:{n}", 0, "split") > 0.8 * 2**64
    ]
    assert [record.id for record in splits(LABELLED, {"format": 1})["test"]] == wanted


@pytest.mark.parametrize(("transductive", "units"), [(False, 0), (True, 5)])
def test_test_text_stays_in_the_pool_only_if_transductive_and_dev_text_never(
    text_recipe, tmp_path, transductive, units
):
    lines = {
        role: (text_recipe.parent / f"{role}.jsonl").read_text().splitlines() for role in ("dev", "test")
    }
    other = '{"text": "a text that no gold has"}'
    (tmp_path / "pool.jsonl").write_text("\n".join([other, *lines["dev"][:3], *lines["test"][:5]]))
    keys = {
        "data.pool": tmp_path / "pool.jsonl",
        "data.transductive": transductive,
        "store": tmp_path / "store",
    }
    keys |= {"method.iterations": 1, "train.steps": 1, "method.student_steps": 1}
    result = propray.run(text_recipe, keys, output=tmp_path / "out")
    assert (result.pool["units"], result.transductive) == (1 + units, transductive)
