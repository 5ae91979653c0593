import pytest

from propray.store.events import append_event, read_events
from propray.store.stages import Stage


def test_the_first_attempt_to_finish_wins(tmp_path):
    stage = Stage.at(tmp_path, "train", 1, "arguments")

    def slow(folder):
        stage.ensure(lambda other: (other / "who").write_text("quick") and "quick")
        (folder / "who").write_text("slow")
        return "slow"

    assert stage.ensure(slow).summary == (stage.output / "who").read_text() == "quick"
    assert list(stage.folder.glob("attempt-*")) == [stage.output]


def test_a_failed_attempt_is_not_done_and_keeps_its_scratch(tmp_path):
    stage = Stage.at(tmp_path, "train", 1, "arguments")
    with pytest.raises(ZeroDivisionError):
        stage.ensure(lambda folder: stage.scratch.mkdir() or 1 / 0)
    assert not stage.done and stage.scratch.exists()


def test_an_event_cut_short_by_a_kill_costs_no_other(tmp_path):
    path = tmp_path / "events.jsonl"
    append_event(path, 1, {})
    with path.open("a") as file:
        file.write('\n{"step": 2, "ti')
    before, position = read_events(path)
    append_event(path, 3, {})
    assert [event["step"] for event in before + read_events(path, position)[0]] == [1, 3]
