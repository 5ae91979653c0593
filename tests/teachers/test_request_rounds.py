"""Requests to a language model that are spent in rounds."""

import numpy as np
import pytest

from propray import Record
from propray.controller.plan.request_rounds import next_rows
from propray.errors import ConfigError
from tests.chat_server import chat_server, text_of


def test_the_next_rows_lie_near_the_border_between_the_classes():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(400, 4))
    records = [Record(str(row), "text") for row in range(400)]
    labels = {row: "ab"[int(vectors[row, 0] > 0)] for row in range(60)} | {60: None}
    chosen = next_rows(records, vectors, labels, 20)
    assert len(set(chosen) - set(labels)) == 20
    assert abs(vectors[chosen, 0]).mean() < abs(vectors[:, 0]).mean() / 3
    assert next_rows(records, vectors, {0: "a", 1: "a", 2: None}, 2) == [3, 4]


def test_no_row_is_paid_for_twice_and_the_cap_is_checked_first(teach, tmp_path):
    with chat_server() as server:

        def run(rows, **llm):
            teacher = {
                "classes": tmp_path / "classes.txt",
                "llm": {"url": server.url, "model": "stub-1", **llm},
            }
            return teach("from_llm", teacher, {"method.silver_size": rows, "method.select": "all"})

        with pytest.raises(ConfigError, match="cap of 15"):
            run(16, max_requests=15)
        assert not server.bodies
        for rows in (16, 16, 24):
            assert run(rows, max_requests=rows).iterations[1]["silver"]["rows"] == rows
            assert len(server.bodies) == len(set(map(text_of, server.bodies))) == rows
