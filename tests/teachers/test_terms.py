import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import propray
from propray import api
from propray.cli import display
from propray.errors import DataError
from propray.formats.files.teacher_files import Term, read_terms
from propray.models.teachers.terms import TermFinder
from propray.store.files import read_json, write_json
from propray.text.matching import Matcher
from propray.text.units import BLANK_LINE, words
from propray.training.transforms.relabelling import Relabeller
from tests import toy

TEXT = st.text(st.sampled_from("abAßİ́é-中 \n😀"), max_size=14)


@given(st.lists(TEXT, min_size=1, max_size=4), TEXT, st.booleans())
def test_matches_equal_those_of_comparing_every_run_of_words(terms, around, case_sensitive):

    def folded(text):
        parts = [text[start:end] for start, end in words(text)]
        return [unicodedata.normalize("NFC", part if case_sensitive else part.casefold()) for part in parts]

    text = f"{around} {terms[0].upper()}{around}{terms[-1]}"
    ranges, text_words = words(text), folded(text)
    expected = {
        (ranges[first][0], ranges[first + len(term) - 1][1], entry)
        for entry, term in enumerate(map(folded, terms))
        for first in range(len(ranges))
        if term and text_words[first : first + len(term)] == term
    }
    assert set(Matcher(terms, (), case_sensitive, reads_punctuation=False)(text)) == expected
    if not BLANK_LINE.search(text):
        assert set(Matcher(terms, (), case_sensitive)(text)) == expected


def found(terms, text, case_sensitive=False):
    matches = TermFinder([Term(*term, line=n) for n, term in enumerate(terms)], case_sensitive)(text)
    return [(text[start:end], matched[0].label) for (start, end), matched in matches.items()]


def test_the_longest_match_wins_and_parts_of_words_do_not_match():
    terms = [("new york", "city", False), ("york times square", "place", False), ("cat", "pet", False)]
    assert found(terms, "New York\nTimes Square: cats, a CAT, bobcat.") == [
        ("York\nTimes Square", "place"),
        ("CAT", "pet"),
    ]
    assert found(terms, "a CAT or a cat", case_sensitive=True) == [("cat", "pet")]


def test_patterns_count_characters_and_respect_word_edges():
    terms = [(r"\d+ ?mg", "dose", True), ("5 mg", "listed", False)]
    assert found(terms, "😀é 20 MG, x30 mg, 5 mg, 7mgs") == [("20 MG", "dose"), ("5 mg", "dose")]
    assert len(found(terms, "take 20 mg " * 2000)) == 2000


@pytest.mark.parametrize(
    "term, text, expected",
    [
        ("Crohn's", "Crohn\u2019s or Crohn\u02bcs", ["Crohn\u2019s", "Crohn\u02bcs"]),
        ("Crohn\u2019s", "Crohn's", ["Crohn's"]),
        ("X-ray", "X\u2011ray, X\u2013ray, X\u2014ray", ["X\u2011ray", "X\u2013ray"]),
        ("aspirin", "as\u00adpi\u00adrin", ["as\u00adpi\u00adrin"]),
        ("rin", "aspi\u00adrin", []),
        ("5 mg", "2.5 mg, .5 mg, 2,5 mg, 1/5 mg or 2. 5 mg", ["5 mg"]),
        ("type 2", "type 2.5, type 2,000, type 2. Type 2, 3", ["type 2", "Type 2"]),
        ("2.5 mg", "2.5 mg, 1.2.5 mg, on day 2. 5 mg more", ["2.5 mg"]),
        ("COX-1", "COX-1/2", ["COX-1"]),
        (".NET", "the end. Net, the end . net, and .NET", [".NET"]),
        ("St. John", "St. John or St.John", ["St. John", "St.John"]),
        ("E.coli", "E. coli", ["E. coli"]),
        ("J.K. Rowling", "J. K. Rowling", ["J. K. Rowling"]),
        ("B.Sc", "Take plan B. Sc is scandium", []),
        ("heart attack", "heart\r\nattack, heart\r\n\r\nAttack", ["heart\r\nattack"]),
    ],
)
def test_a_term_matches_other_typography_but_no_part_of_a_number_or_two_sentences(term, text, expected):
    assert [matched for matched, _ in found([(term, "x", False)], text)] == expected


def test_patterns_match_other_typography_and_no_part_of_a_number():
    text = "2.5 mg, 1,000 mg, 1 000 mg, 1\u202f500 mg, 1/2 mg, and on day 3 200 mg"
    assert found([(r"\d+ ?mg", "dose", True)], text) == [("200 mg", "dose")]
    for pattern in (r"\pL+'s", "\\pL+\u2019s"):
        assert found([(pattern, "x", True)], "Crohn\u2019s") == [("Crohn\u2019s", "x")]


def test_a_term_list_of_format_1_matches_as_it_did(teach, tmp_path):
    (tmp_path / "terms.csv").write_text("term,label\n5 mg,dose\nCrohn's,disease\n")
    folder = Path(teach("from_terms", {"terms": tmp_path / "terms.csv"}, {"data.pool": None}).model)

    def matched():
        return [span.text for span in propray.load(folder).predict(["2.5 mg for Crohn\u2019s"])[0].spans]

    assert matched() == ["Crohn\u2019s"]
    description = read_json(folder / "propray.json") | {"format": 1}
    del description["reads_punctuation"]
    write_json(folder / "propray.json", description)
    assert matched() == ["5 mg"]


def test_a_pattern_that_would_backtrack_for_ever_just_does_not_match():
    assert found([("(a+)+b", "x", True)], "a" * 100_000) == []


@pytest.mark.parametrize(
    "content, message",
    [
        ("term,label,regex\nfine,a,\n(open,a,true\n", "line 3: .* regular expression"),
        ("term,label,regex\n(?<=a)b,a,yes\n", "line 2: .* look-around"),
        ("term,label\nfine,a\nalone,\n", "line 3: the column label is empty"),
        ("aspirin,drug\n", "term,label"),
        ("term,label\n", "no terms"),
        ('{"term": "aspirin", "label": "drug"}\n', "holds JSON.* CSV file"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(teach, tmp_path, content, message):
    (tmp_path / "terms.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        teach("from_terms", {"terms": tmp_path / "terms.csv"})


def test_a_list_is_read_as_people_save_it(tmp_path):
    (tmp_path / "terms.csv").write_bytes(
        '\ufeffDrugs\r\nLabel;Term\r\nDrug; NA\r\n;\r\ndrug;"a;b"\r\n'.encode()
    )
    assert [term[:2] for term in read_terms(tmp_path / "terms.csv")] == [("NA", "Drug"), ("a;b", "Drug")]


def test_a_student_learns_the_list_and_keeps_its_matches_when_it_relabels(teach, monkeypatch, tmp_path):
    matched_words, label_block = [], Relabeller._label_block

    def recording(self, block, network):
        targets = label_block(self, block, network)
        rows = self._context.batches.sources[1].take(list(targets))["probs"].values.reshape(-1, 3)
        learned = [word for row in targets.values() for word in row.view(-1, 3).tolist()]
        matched_words.extend(
            (block, new, old) for new, old in zip(learned, rows.tolist(), strict=True) if not old[0]
        )
        return targets

    monkeypatch.setattr(Relabeller, "_label_block", recording)
    other = {"data.test": tmp_path / "spans.jsonl", "method.student_steps": 90}
    teacher, student = teach(
        "from_terms", {"terms": tmp_path / "terms.csv", "overlay": False}, other
    ).iterations
    assert teacher["test"]["score"] == 1 and student["test"]["score"] > 0.8
    assert {block for block, _, _ in matched_words} == {0, 1, 2}
    assert all(new == pytest.approx(old, abs=1e-4) for _, new, old in matched_words)


def test_the_list_is_a_model_that_tags_without_its_file(teach, tmp_path):
    result = teach("from_terms", {"terms": tmp_path / "terms.csv"}, {"data.pool": None})
    (tmp_path / "terms.csv").unlink()
    propray.tag(tmp_path / "spans.jsonl", tmp_path / "tagged.jsonl", model=result.model)
    assert propray.evaluate(tmp_path / "tagged.jsonl", tmp_path / "spans.jsonl", metric="exact")["score"] == 1
    student = teach("from_terms", result.model, output="again").iterations[1]
    assert student["silver"]["labels"].keys() == set(toy.INSULTS.values()) and student["agreement"]


def test_gold_without_types_needs_a_run_without_types(teach, tmp_path):
    test = toy.write_jsonl(tmp_path / "untyped.jsonl", toy.documents(10, 2))
    teacher, other = {"terms": tmp_path / "terms.csv"}, {"data.test": test, "data.pool": None}
    with pytest.raises(DataError, match=r"model\.typed=false"):
        teach("from_terms", teacher, other)
    assert (
        teach("from_terms", teacher, {**other, "model.typed": False, "metric": "overlap"}).test["score"] == 1
    )


def test_two_classes_without_gold_are_scored_as_evaluate_scores_them(teach, tmp_path):
    (tmp_path / "terms.csv").write_text("term,label\nscam,fraud\nhello,legit\n")
    rows = [("a scam", "fraud"), ("a con", "fraud"), *[(f"hello {n}", "legit") for n in range(4)]]
    test = toy.write_jsonl(tmp_path / "test.jsonl", [{"text": text, "label": label} for text, label in rows])
    scores = teach(
        "labels_from_terms", {"terms": tmp_path / "terms.csv"}, {"data.test": test, "data.pool": None}
    ).test
    assert (scores["positive"], scores["score"], scores["auc"]) == ("fraud", pytest.approx(2 / 3), 0.75)


def test_texts_without_a_match_are_set_aside_unless_they_have_a_label(teach, tmp_path):
    terms = tmp_path / "terms.csv"
    terms.write_text("term,label\nvile crooks,toxic\ndisaster,toxic\n")
    with pytest.raises(DataError, match=r"method\.teacher\.unmatched"):
        teach("labels_from_terms", {"terms": terms})
    test = {"data.test": tmp_path / "comments.jsonl"}
    assert (
        teach("labels_from_terms", {"terms": terms, "unmatched": "not toxic"}, test).iterations[0]["test"][
            "score"
        ]
        == 1
    )

    terms.write_text("term,label\nvile crooks,toxic\ndisaster,toxic\nschool road,not toxic\n")
    teacher, student = teach("labels_from_terms", {"terms": terms}, test).iterations
    silver = student["silver"]
    assert 0 < silver["unlabelled"] == silver["rows"] - student["training"]["examples"]["silver"]
    totals = propray.tag(tmp_path / "comments.jsonl", tmp_path / "tagged.csv", model=teacher["model"])
    scores = propray.evaluate(tmp_path / "tagged.csv", tmp_path / "comments.jsonl", metric="accuracy")
    assert scores["score"] == teacher["test"]["accuracy"] == 1 - totals["unlabelled"] / 20 < 1


def test_check_shows_coverage_the_commonest_terms_and_conflicts(keys, tmp_path):
    (tmp_path / "terms.csv").write_text("term,label\ndisaster,bad\nDisaster,sad\nunicorn,rare\n")
    figures = api.check_recipe("cpu/from_terms", {**keys, "method.teacher.terms": tmp_path / "terms.csv"})
    teacher, disasters = figures["teacher"], sum("disaster" in row.text for row in toy.comments(120, 1))
    assert (
        teacher["coverage"]["bad"] == {"terms": 1, "units": disasters}
        and not teacher["coverage"]["rare"]["units"]
    )
    assert teacher["commonest"][0] == {"term": "disaster", "label": "bad", "matches": disasters}
    assert "disaster: bad (line 2), sad (line 3)" in display.recipe(figures)


def test_auto_keeps_the_case_of_abbreviations_unless_capitals_mean_nothing():
    def matched(terms, text):
        return [word for word, _ in found([(term, "x", False) for term in terms], text, "auto")]

    terms = ["WHO", "Ca", "Flu", "COX2", "red cross"]
    text = "Who told the WHO and the Red Cross of flu, cox2, Ca and ca?"
    assert matched(terms, text) == ["WHO", "Red Cross", "flu", "cox2", "Ca"]
    assert matched(terms, "ask the who") == ["who"]
    assert matched(["US", "IT"], "Tell us about IT") == ["IT"]
    assert matched(["PAIN", "HEART ATTACK"], "A sharp pain") == ["pain"]
