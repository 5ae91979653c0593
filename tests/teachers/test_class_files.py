import pytest

from propray.errors import DataError
from propray.formats.files.teacher_files import read_classes


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode())
        return read_classes(tmp_path / name)

    return read


@pytest.mark.parametrize("name", ["categories.json", "classes.txt", "classes"])
@pytest.mark.parametrize("content", ['[\r\n  "card_lost",\r\n  "a, b"\r\n]', '\ufeff["card_lost", "a, b"]'])
def test_a_json_list_gives_its_names_whatever_the_file_is_called(read, name, content):
    assert read(name, content) == {"card_lost": "", "a, b": ""}


def test_names_that_only_resemble_another_format_stay_names(read):
    names = ["[other]", "name", "label", "1 star", "1,000 or more", "-1", "Name_Calling,Labeling"]
    assert list(read("classes.txt", "\n".join(names))) == names


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.json", '{"0": "sport", "1": "world"}', "not a list of names"),
        ("a.json", '[{"label": "sport"}]', "not a list of names"),
        ("a.jsonl", '{"label": "sport"}\n{"label": "world"}\n', "not one JSON list"),
        ("a.json", '["sport", "\\ud83d"]', "surrogate"),
        ("a.json", '["sport", "Sport"]', "item 2: .* twice"),
        ("a.txt", "['sport', 'world']", "not one JSON list"),
        ("a.txt", "label,description\nsport,games\n", "line 1: .* header"),
        ("a.txt", "label\nsport\n", "line 1: .* header"),
        ("a.txt", "0,sport\n1,world\n", "line 1: .* not a class name"),
        ("a.yaml", "- sport\n- world\n", "line 1: .* not a class name"),
        ("a.csv", "label,name\n0,sport\n1,world\n", "not name. That leaves codes such as '0'"),
        ("a.csv", "label,desc\nLABEL_0,sport\nLABEL_1,world\n", "not desc. .* rename it to description"),
    ],
)
def test_any_other_file_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read(name, content)


def test_an_unread_column_is_named_unless_it_numbers_the_rows(read, capsys):
    assert read("a.csv", "id,name\n0,sport\n") == {"sport": ""} and not capsys.readouterr().err
    assert read("a.csv", "label,Meaning\nsport,games\n") == {"sport": ""}
    assert "Meaning" in capsys.readouterr().err
