import pandas as pd
import pytest

from propray import formats
from propray.audit.sheet import Sheet, SheetRow, read_sheet, write_sheet
from propray.errors import ConfigError, DataError
from propray.recipe.data import Source

ROWS = [
    SheetRow("audit-1-1", "007", "=1+1, he said\nand left", columns={"topic": "maths", "keep": "mine"}),
    SheetRow("audit-1-2", "b", "Grüße", columns={"topic": "post", "keep": "too"}),
    SheetRow("audit-1-3", "c", "NA", columns={"topic": "none", "keep": "and this"}),
]
SHEET = Sheet("label", "Which label?", ["health", "other"], ROWS)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.tsv", "sheet.xlsx"])
def test_a_sheet_keeps_its_texts_and_columns_while_answers_are_saved(tmp_path, name):
    path = tmp_path / name
    write_sheet(SHEET, path)
    write_sheet(read_sheet(path).with_answers({"audit-1-2": "health"}), path)
    sheet = read_sheet(path)
    assert (sheet.answer_column, sheet.question, sheet.choices) == ("label", "Which label?", SHEET.choices)
    assert [(row.key, row.id, row.text) for row in sheet.rows] == [(r.key, r.id, r.text) for r in ROWS]
    assert [row.answer for row in sheet.rows] == ["", "health", ""]
    assert (sheet.rows[0].columns["topic"], sheet.rows[0].columns["input_keep"]) == ("maths", "mine")
    gold = formats.read_labelled(Source(path=[str(path)]))
    assert [(record.text, record.label) for record in gold if record.label] == [("Grüße", "health")]


def test_a_sheet_may_be_sorted_and_saved_with_semicolons(tmp_path):
    write_sheet(SHEET.with_answers({"audit-1-1": " Health "}), tmp_path / "sheet.csv")
    frame = pd.read_csv(tmp_path / "sheet.csv", dtype=str, keep_default_na=False)
    frame.iloc[::-1, ::-1].rename(columns=str.title).to_csv(tmp_path / "saved.csv", sep=";", index=False)
    sheet = read_sheet(tmp_path / "saved.csv")
    assert [(row.key[-1], row.answer) for row in sheet.rows] == [("3", ""), ("2", ""), ("1", "Health")]
    assert sheet.choices == SHEET.choices


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nhello,a\n", "line 2 has no audit_row"),
        ("text,audit_row\nhello,audit-1-1\n", "needs one column of answers"),
    ],
)
def test_another_table_is_not_taken_for_a_sheet(tmp_path, content, message):
    (tmp_path / "other.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        read_sheet(tmp_path / "other.csv")


def test_a_sheet_is_named_like_one(tmp_path):
    with pytest.raises(ConfigError, match=r"End its name in \.csv"):
        write_sheet(SHEET, tmp_path / "sheet.parquet")
