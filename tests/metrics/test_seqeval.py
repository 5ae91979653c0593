import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report

import propray
from propray.formats.annotations.token_tags import tagged

TAG = st.sampled_from(["O", "O", "B-PER", "I-PER", "B-a-b", "I-a-b", "E-PER", "S-PER"])


def records(sentences, prefix):
    found = [tagged(["word"] * len(tags), tags) for tags in sentences]
    return [
        propray.Record(f"{prefix}{n}", one["text"], spans=[propray.Span(**span) for span in one["spans"]])
        for n, one in enumerate(found)
    ]


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=8), min_size=1, max_size=4))
def test_exact_f1_equals_seqevals_overall_and_per_label(drawn):
    gold, predicted = ([["B-PER"], *([pair[side] for pair in pairs] for pairs in drawn)] for side in (0, 1))
    ours = propray.evaluate(records(predicted, "p"), records(gold, "g"), metric="exact")
    theirs = classification_report(gold, predicted, output_dict=True, zero_division=0)
    scores = {**ours["labels"], "micro avg": {**ours, "support": ours["gold_spans"]}}
    assert set(scores) == set(theirs) - {"macro avg", "weighted avg"}
    for name, label_scores in scores.items():
        assert [label_scores[key] for key in ("precision", "recall", "f1", "support")] == pytest.approx(
            list(theirs[name].values())
        )
