"""A row of data is never taken for a header, and a title is skipped with a warning."""

import csv

import openpyxl
import pytest

from propray import formats
from propray.api.inputs import source_of
from propray.errors import DataError


def saved(folder, content, suffix):
    path = folder / f"table.{suffix}"
    if suffix == "csv":
        path.write_text(content)
        return path
    book = openpyxl.Workbook()
    for cells in csv.reader(content.splitlines()):
        book.active.append(cells)
    book.save(path)
    return path


def texts(path, **options):
    return [record.text for record in formats.read_labelled(source_of(path, **options))]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "content",
    [
        "body,type\nlook at this,image\nsee you,text\nthe invoice,text\n",
        "body,type\nsee you,Text\nlook,image\n",
        "body,type\n\nsee you,text\nlook,image\n",
        ",body,type\n0,see you,text\n1,look,image\n",
        "body,type,note\nsee you,text,\nlook,image,x\n",
        "My table\nbody,type\nsee you,text\nlook,image\n",
        "body;type\ncall, text, or write;image\nlook;image\n",
        'body,type\n"first line\n\ntext\nlast line",image\n',
        "body\ntext\nlook at this\n",
        "message body\nlook at this\ntext\nsee you\n",
        "body,unit\nten of them,tokens\nlook,image\n",
    ],
)
def test_a_table_without_the_text_column_is_refused_whatever_its_cells_hold(tmp_path, content, suffix):
    if suffix == "xlsx":
        content = content.replace("call, text, or write;", '"call, text, or write",').replace(";", ",")
    with pytest.raises(DataError, match=r"body.*--text-column"):
        texts(saved(tmp_path, content, suffix))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "content",
    [
        "My table\ntext,label\na,x\nb,y\n",
        "Report,\nExported on May 3, 2020, by Ana\n,\ntext,label\na,x\nb,y\n",
        "Author,Ana,\nid,text,label\n1,a,x\n2,b,y\n",
        "My comments\ntext\na\nb\n",
        "Comments\n\ntext\na\nb\n",
    ],
)
def test_a_title_is_skipped_with_a_warning(tmp_path, capsys, content, suffix):
    assert texts(saved(tmp_path, content, suffix)) == ["a", "b"]
    assert "title" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("see you at five,text\nlook,image\n", 2),
        ("hello,text\nlook,image\nbye,text\n", 3),
        ("comment,label\nlook,image\nbye,text\n", 2),
    ],
)
def test_numbered_columns_lose_no_first_row_that_has_a_word_of_a_header(tmp_path, content, count):
    assert len(texts(saved(tmp_path, content, "csv"), text_column="1", label_column="2")) == count
