import pytest

from propray.store.events import EventLog, read_events
from propray.store.files import read_json, write_json
from propray.store.stages import Stage


def test_the_first_attempt_to_finish_wins(tmp_path):
    stage = Stage.at(tmp_path, "train", 1, "arguments")

    def slow(folder):
        stage.ensure(lambda other: write_json(other / "who", "quick") or "quick")
        write_json(folder / "who", "slow")
        return "slow"

    assert stage.ensure(slow).summary == read_json(stage.output / "who") == "quick"
    assert list(stage.folder.glob("attempt-*")) == [stage.output]


def test_a_failed_attempt_is_not_done_and_keeps_its_scratch(tmp_path):
    stage = Stage.at(tmp_path, "train", 1, "arguments")
    with pytest.raises(ZeroDivisionError):
        stage.ensure(lambda folder: stage.scratch.mkdir(parents=True) or 1 / 0)
    assert not stage.done and stage.scratch.exists()


def test_an_event_cut_short_by_a_kill_costs_no_other(tmp_path):
    path = tmp_path / "events.jsonl"
    EventLog(path).append(1, {})
    with path.open("a") as file:
        file.write('\n{"step": 2, "ti')
    before, position = read_events(path)
    EventLog(path).append(3, {})
    assert [event["step"] for event in before + read_events(path, position)[0]] == [1, 3]
