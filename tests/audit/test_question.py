from types import SimpleNamespace

import pyarrow as pa
import pytest

from propray import Record
from propray.annotate.filtering.condition import parse_condition
from propray.audit.answers import answered_by_model, check_can_answer, read_answer
from propray.audit.question import Question
from propray.audit.sheet import Sheet, SheetRow
from propray.errors import ConfigError
from propray.formats.annotations.prob_columns import Prediction

SEVERAL = {name: Prediction(name, ["1", "b", "c"]) for name in ("labels", "probs")}
SCORER = {"score": Prediction("score", [])}


def question(condition, predictions):
    return Question.of([parse_condition(condition, predictions)], predictions)


@pytest.mark.parametrize(
    ("cell", "is_wanted"), [('["1", "b"]', True), ("1.0", True), ("['1', 'C']", False), ("[]", False)]
)
def test_several_labels_are_read_as_people_write_them(cell, is_wanted):
    asked = question("probs.1>0.5 and labels!=c", SEVERAL)
    assert asked.answer_column == "labels"
    assert asked.is_wanted(read_answer(SheetRow("key", "id", "text", cell), asked)) == is_wanted


def test_a_cut_keeps_the_rows_whose_score_reaches_it():
    asked = question("probs.1>0.5 and labels!=c or probs.b>0.9", SEVERAL)
    probs = [{"1": one, "b": other, "c": 0.0} for one, other in ((0.8, 0), (0.8, 0), (0.2, 0.7), (0.6, 0.6))]
    table = pa.table({"probs": probs, "labels": [["1"], ["1", "c"], ["b"], ["1", "b"]]})
    kept = parse_condition(asked.cut_at(0.65), SEVERAL).passes(table)
    assert kept.tolist() == (asked.scores(table) >= 0.65).tolist() == [True, False, True, False]


def test_a_scorer_answers_by_the_same_condition_and_leaves_a_persons_answers():
    asked = question("score>=3", SCORER)
    rows = [SheetRow("a", "a", "4"), SheetRow("b", "b", "2"), SheetRow("c", "c", "5", "no")]
    model = SimpleNamespace(
        predict=lambda records: [
            Record(one.id, one.text, columns={"score": float(one.text)}) for one in records
        ]
    )
    sheet = answered_by_model(Sheet("keep", "", [], rows), asked, model, SCORER, "big")
    assert [(row.answer, row.answered_by) for row in sheet.rows] == [
        ("yes", "big"),
        ("no", "big"),
        ("no", ""),
    ]
    with pytest.raises(ConfigError, match="cannot answer"):
        check_can_answer("topics", SEVERAL, asked)
