import json
import threading
import time

import pytest

import propray
from propray.backends.local import LocalBackend
from propray.controller.stages.locks import StageLocks
from propray.recipe.loading import at_iteration, built_in_recipes, load_recipe
from propray.recipe.sweep_cells import cells_of, parse_grid
from tests import toy

SHORT = {"method.iterations": 1, "train.steps": 6}


@pytest.fixture
def sweep(toy_recipe, tmp_path):
    def sweep(grid, overrides=(), **options):
        overrides = {"store": tmp_path / "store", **SHORT, **dict(overrides)}
        return propray.sweep(toy_recipe, grid, overrides, output=tmp_path / "out", **options)

    return sweep


def left(plan):
    return plan["trainings"], plan["tagging_passes"]


def test_four_ratios_by_two_seeds_share_two_teachers_and_two_passes(sweep, work, tmp_path):
    grid = {"method.ratio": ["1:1", "1:2", "1:4", "1:9"], "seed": [0, 1]}
    planned = sweep(grid, dry_run=True)
    assert len(planned["cells"]) == 8 and not list(tmp_path.iterdir())
    result = sweep(grid)

    jobs = work["trainings"]
    students = sorted((job.seed, job.steps) for job in jobs if job.sources[1].files)
    gold_only = sorted((job.seed, job.steps) for job in jobs if not job.sources[1].files)
    assert len(students) == 8 and gold_only == sorted([(0, 6), (1, 6), *students])
    assert sum(len(shard.rows) for shard in work["shards"]) == 2 * 100
    assert left(planned) == (len(jobs), 2) == (18, 2)
    assert result["verdict"]["answer"] == "cannot tell" and "two seeds" in result["verdict"]["sentence"]

    work["trainings"].clear()
    work["shards"].clear()
    assert left(sweep(grid, dry_run=True)) == (0, 0)
    assert sweep(grid) == result and work == {"trainings": [], "shards": []}


def test_a_cell_is_the_run_of_its_recipe_and_a_control_of_equal_length_is_the_teacher(
    sweep, run, work, tmp_path
):
    sweep({"seed": [3]}, {"method.student_steps": "same"})
    assert len(work["trainings"]) == 2
    alone = run("alone", store=tmp_path / "other", seed=3, method__student_steps="same", **SHORT)
    assert toy.same_weights(alone.model, tmp_path / "out/cells/seed=3/model")


def test_a_failed_cell_stops_no_other_and_is_the_only_one_retried(command, toy_recipe, work, monkeypatch):
    arguments = [
        "sweep",
        toy_recipe,
        "--set=store=.propray",
        "--set=method.iterations=0",
        "--set=train.steps=4",
    ]
    arguments += ["--grid", "seed=0,1,2", "--json"]
    train = LocalBackend.train
    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "train", lambda self, job: 1 / 0 if job.seed == 1 else train(self, job))
        code, out, error = command(*arguments)
    assert code == 1 and "1 of 3 cells failed" in error
    assert [bool(cell["error"]) for cell in json.loads(out)["cells"]] == [False, True, False]
    assert "seed=1: ZeroDivisionError" in command("status")[1]
    assert command(*arguments)[0] == 0 and [job.seed for job in work["trainings"]] == [0, 2, 1]
    assert "3/3 cells" in command("status")[1]


def test_a_sweep_in_which_every_cell_fails_still_says_why(sweep, tmp_path):
    result = sweep({"method.min_confidence": [1.0]})
    assert "no cell finished" in result["verdict"]["sentence"]
    assert "method.min_confidence" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grid method.ratoi=1:1,1:2", "Did you mean method.ratio?"),
        ("--grid method.ratio=1:1,1-4", "1-4"),
        ("--grid seed=0,0", "twice"),
        ("--grid seed=1,1.0", "same recipe"),
        ("--grid method.ratio=[1:1,1:4]", "one ratio per iteration"),
        ("--grid seed", "KEY=V1,V2"),
        ("--grid backend=ray,local", "same for a whole sweep"),
        ("--grid seed=0,1 --set seed=2", "Keep one"),
        ("--grid model.max_tokens=32,100", "at most 64 tokens"),
        ("--grid seed=0,1 --parallel 2", "room for 1"),
        ("", "nothing to sweep"),
    ],
)
def test_a_bad_grid_exits_with_2_before_anything_trains(command, toy_recipe, work, arguments, message):
    code, out, error = command("sweep", toy_recipe, "--set", "store=store", *arguments.split())
    assert (code, out, work["trainings"]) == (2, "", []) and message in error


def test_commas_inside_brackets_separate_nothing():
    assert parse_grid(['method.ratio=1:4, ["1:1", "1:2"]', "train.lr=5e-4"]) == {
        "method.ratio": ["1:4", ["1:1", "1:2"]],
        "train.lr": [0.0005],
    }


def test_a_larger_share_of_the_gold_holds_the_smaller_and_moves_no_other_split(toy_recipe):
    from propray.gold.gold import read_gold

    small, large = (read_gold(load_recipe(toy_recipe, {"data.train_share": s})) for s in (0.25, 0.5))
    ids = [{record.id for record in gold.train.records} for gold in (small, large)]
    assert ids[0] < ids[1] and (len(ids[0]), len(ids[1])) == (10, 20) and small.dev == large.dev


def test_every_study_has_valid_cells_and_table_4_changes_what_it_names():
    overrides = {"train.augment.synonyms": "wordnet"}
    studies = {
        name: cells_of(load_recipe(name, overrides), {}, [])
        for name in built_in_recipes()
        if "studies/" in name
    }
    assert [len(studies[f"studies/{name}"]) for name in ("crf", "batch_and_dropout", "gold_share")] == [
        20,
        120,
        80,
    ]
    last = {
        cell.setting["variant"]: at_iteration(cell.recipe, cell.recipe.method.iterations).train
        for cell in studies["studies/batch_and_dropout"]
    }
    assert [(train.batch_size, train.dropout) for train in last.values()] == [
        *[(8, 0.1), (16, 0.1), (16, 0)],
        *[(16, 0), (8, 0), (8, 0.1)],
    ]


def test_turns_keep_to_the_room_and_give_a_key_to_one_thread_at_a_time():
    locks, inside, seen = StageLocks(2), [], []

    def work(key):
        with locks.take(key):
            inside.append(key)
            seen.append(list(inside))
            time.sleep(0.05)
            inside.remove(key)

    threads = [threading.Thread(target=work, args=(key,)) for key in "aaabbbccc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) == 9 and max(map(len, seen)) == 2 and all(len(set(keys)) == len(keys) for keys in seen)


def test_a_failed_tagging_pass_fails_no_cell_with_another_pool(sweep, tmp_path, monkeypatch):
    pools = [toy.write_jsonl(tmp_path / f"{seed}.jsonl", toy.documents(40, seed)) for seed in (5, 6)]
    passes = iter([lambda *_: 1 / 0, LocalBackend.tag])
    monkeypatch.setattr(LocalBackend, "tag", lambda *arguments: next(passes)(*arguments))
    assert [bool(cell["error"]) for cell in sweep({"data.pool": pools})["cells"]] == [True, False]


def test_an_interrupted_rerun_leaves_no_report_that_mixes_two_sweeps(sweep, tmp_path, monkeypatch):
    def interrupt(self, job):
        raise KeyboardInterrupt

    sweep({"seed": [0]}, {"method.iterations": 0})
    monkeypatch.setattr(LocalBackend, "train", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep({"seed": [0]}, {"method.iterations": 0, "train.steps": 7})
    with pytest.raises(propray.DataError, match="stopped"):
        propray.api.report(tmp_path / "out")


def test_a_control_with_another_batch_size_is_as_long_as_its_student(sweep, run, work):
    epoch = {"train.steps": None, "train.epochs": 1}
    steps = run("alone", **epoch, method__iterations=0).iterations[0]["training"]["steps"]
    sweep({"seed": [0]}, {**epoch, "method.student_steps": steps, "method.overrides.1.train.batch_size": 64})
    assert [job.steps for job in work["trainings"]] == [steps] * 3
