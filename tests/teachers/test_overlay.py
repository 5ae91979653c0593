"""A term list that is laid over its student."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import propray
from propray.formats.files.teacher_files import Term
from propray.models.teachers.terms import write_terms
from propray.models.term_overlay import TermOverlay
from propray.records import SPANS

TEXTS = ["aa bb cc aa", "cc dd", "bb cc"]
MATCHES = [[(0, 2, "x"), (3, 8, "y"), (9, 11, "x")], [], [(0, 5, "y")]]


def test_matches_replace_exactly_the_spans_that_they_overlap(tmp_path):
    write_terms([Term("aa", "x", False, 2), Term("bb cc", "y", False, 3)], tmp_path)
    overlay = TermOverlay(
        tmp_path, {"overlay": {"case_sensitive": False}, "settings": {"labels": ["x", "y"]}}
    )

    def spans_in(text):
        edges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
        return st.lists(
            st.tuples(edges, st.sampled_from("xy")).map(lambda one: (*one[0], one[1])), max_size=3
        )

    @given(st.tuples(*map(spans_in, TEXTS)))
    def check(predicted):
        rows = [
            [{"start": start, "end": end, "label": label, "score": 0.5} for start, end, label in row]
            for row in predicted
        ]
        laid = overlay.laid_over(pa.array(rows, SPANS), pa.chunked_array([TEXTS])).to_pylist()
        for row, spans, matches in zip(laid, predicted, MATCHES, strict=True):
            free = [
                one for one in spans if not any(one[0] < end and start < one[1] for start, end, _ in matches)
            ]
            assert sorted((one["start"], one["end"], one["label"]) for one in row) == sorted(matches + free)

    check()


def test_the_saved_student_finds_every_term_and_an_export_says_that_it_lacks_the_list(teach, tmp_path):
    (tmp_path / "terms.csv").write_text("term,label\ndisaster,Loaded\nunicorn,Rare\n")
    result = teach("from_terms", {"terms": tmp_path / "terms.csv"})
    (tmp_path / "terms.csv").unlink()
    (record,) = propray.load(result.model).predict(["the town met a Unicorn"])
    assert result.best_iteration == 1 and ("Unicorn", "Rare", 1) in [
        (s.text, s.label, s.score) for s in record.spans
    ]
    for format in ("transformers", "onnx"):
        notes = propray.export_model(result.model, tmp_path / format, format)["notes"]
        for text in (" ".join(notes), (tmp_path / format / "README.md").read_text()):
            assert "The term list is not in this export" in text
    assert propray.load(result.model).predict(["unicorn"])[0].spans
