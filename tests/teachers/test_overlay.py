"""A term list that is laid over its student."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import propray
from propray.deploy import predict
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


def test_the_saved_student_finds_every_term_and_transformers_is_refused_for_an_export_that_does(
    teach, tmp_path
):
    (tmp_path / "terms.csv").write_text("term,label\ndisaster,Loaded\nunicorn,Rare\n")
    result = teach("from_terms", {"terms": tmp_path / "terms.csv"})
    (tmp_path / "terms.csv").unlink()
    (record,) = propray.load(result.model).predict(["the town met a Unicorn"])
    assert result.best_iteration == 1 and ("Unicorn", "Rare", 1) in [
        (s.text, s.label, s.score) for s in record.spans
    ]
    with pytest.raises(propray.ConfigError, match=r"list of terms.*--to onnx"):
        propray.export_model(result.model, tmp_path / "plain")
    propray.export_model(result.model, tmp_path / "small", "onnx", int8=True)
    (answer,) = predict.Model(tmp_path / "small").predict([record.text])
    assert {"start": 15, "end": 22, "text": "Unicorn", "label": "Rare", "score": 1} in answer["spans"]
    assert "google-re2==" in (tmp_path / "small/requirements.txt").read_text()
