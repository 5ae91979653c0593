import json
import math
import subprocess
import sys
from collections import Counter

import pytest

import propray
from propray import api
from propray.errors import ConfigError, DataError, ProprayError
from propray.recipe.loading import load_recipe, to_yaml
from tests import servers, toy
from tests.chat_server import chat_server, good_answer, refusal, text_of

KEY = "sk-test-0123456789abcdef"
TEXTS = [row.text for row in toy.comments(12, 9)]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("propray.models.teachers.client._FIRST_PAUSE_SECONDS", 0.001)
    with chat_server(seconds=0.005) as state:
        yield state


@pytest.fixture
def teacher(server, tmp_path):
    def teacher(classes="classes.txt", **llm):
        return {"classes": tmp_path / classes, "llm": {"url": server.url, "model": "stub-1", **llm}}

    return teacher


@pytest.fixture
def folder(teach, teacher):
    return teach("from_llm", teacher(), {"method.iterations": 0}, output="teacher").model


@pytest.fixture
def labels(folder, server):
    def labels(**llm):
        return [row.label for row in propray.load(folder, llm={"url": server.url, **llm}).predict(TEXTS)]

    return labels


def test_a_student_learns_the_answers_and_the_key_reaches_no_file(teach, teacher, server, tmp_path):
    other = {"data.test": tmp_path / "comments.jsonl", "method.student_steps": 60, "tracking.enabled": True}
    first, student = teach("from_llm", teacher(concurrency=3), other).iterations
    assert first["test"]["score"] == 1 and student["test"]["score"] > 0.8
    assert len(server.bodies) == 20 + student["silver"]["rows"] and server.most_in_flight in (2, 3)
    assert server.keys == {f"Bearer {KEY}"}
    assert server.bodies[0]["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"]
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


def test_quoted_spans_teach_a_tagger_and_invented_quotes_are_counted(teach, teacher, server, tmp_path):
    server.answer = lambda body: good_answer(body).replace("[{", '[{"text": "absent", "label": "Loaded"}, {')
    first, student = teach(
        "spans_from_llm", teacher("types.txt"), {"data.test": tmp_path / "spans.jsonl"}
    ).iterations
    assert (
        first["test"]["score"] == 1 and student["silver"]["dropped_quotes"] == student["silver"]["spans"] > 0
    )


def test_instructions_and_examples_are_in_the_prompt_that_check_shows(keys, teacher, server, tmp_path):
    overrides = {**keys, "method.teacher": teacher(instructions="Mind sarcasm.", examples=2)}
    figures = api.check_recipe("cpu/from_llm", {**overrides, "data.train": tmp_path / "comments.jsonl"})[
        "teacher"
    ]
    system, *examples = (message["content"] for message in figures["prompt"])
    assert "Mind sarcasm." in system and {json.loads(one)["label"] for one in examples[1::2]} == {
        "toxic",
        "not toxic",
    }
    assert figures["requests"] == 120 and figures["input_tokens"] > 120 * 50 and not server.bodies


def test_a_row_that_hijacks_the_model_is_asked_three_times_and_set_aside(teach, teacher, server):
    server.answer = lambda body: '{"label": "owned"}' if "disaster" in text_of(body) else good_answer(body)
    student = teach("from_llm", teacher()).iterations[1]
    asked, silver = Counter(map(text_of, server.bodies)), student["silver"]
    assert all(count == (3 if "disaster" in text else 1) for text, count in asked.items())
    assert (
        silver["unlabelled"] == sum("disaster" in text for text in asked) and "owned" not in silver["labels"]
    )
    assert student["training"]["examples"]["silver"] == silver["rows"] - silver["unlabelled"]


def test_silver_without_any_answer_is_refused(teach, teacher, server):
    server.answer = lambda body: "Hm."
    with pytest.raises(DataError, match="no usable answer"):
        teach("from_llm", teacher(), {"method.silver_size": 3})


def test_the_cap_holds_over_runs_and_raising_it_pays_for_nothing_twice(teach, teacher, server):
    size = {"method.silver_size": 20}
    with pytest.raises(ConfigError, match="cap of 19"):
        teach("from_llm", teacher(max_requests=19), size)
    assert not server.bodies
    server.answer = lambda body: good_answer(body) if body["temperature"] else "Hm."
    for _ in range(2):
        with pytest.raises(ConfigError, match="cap of 25"):
            teach("from_llm", teacher(max_requests=25), size)
        assert len(server.bodies) == 25
    teach("from_llm", teacher(max_requests=40), size)
    assert len(server.bodies) == 40


@pytest.mark.parametrize(
    "reply, message",
    [
        (refusal(401, f"Incorrect key {KEY}"), "Check the key in OPENAI_API_KEY"),
        (refusal(400, "API key not valid"), "Check the key in OPENAI_API_KEY"),
        (refusal(404, "no such model"), "Check the model's name, stub-1"),
        (refusal(400, "stub-1 is not a model"), "Check the model's name, stub-1"),
        (refusal(307, Location="/elsewhere"), "status 307"),
        ((200, {"hello": 1}, {}), "did not answer with a chat completion"),
        (refusal(429, Retry_After="86400"), "running again resumes"),
    ],
)
def test_a_wrong_key_model_or_url_fails_at_the_first_request(labels, server, reply, message):
    server.answer = lambda body: reply
    with pytest.raises(ProprayError, match=message) as caught:
        labels()
    assert len(server.bodies) == 1 and KEY not in str(caught.value)


def test_a_server_that_is_not_running_is_named(labels):
    with pytest.raises(ConfigError, match="server is running"):
        labels(url=f"http://127.0.0.1:{servers.free_port()}/v1")


def test_passing_faults_are_waited_out_for_as_long_as_the_server_asks(labels, server):
    faults = {3: refusal(429, Retry_After="0.4"), 5: refusal(503), 6: refusal(500)}
    server.answer = lambda body: faults.get(len(server.bodies)) or good_answer(body)
    assert labels(concurrency=1) == [row.label for row in toy.comments(12, 9)]
    assert server.times[3] - server.times[2] >= 0.4 and len(server.bodies) == 15


def test_a_server_that_stays_down_ends_the_job(labels, server):
    server.answer = lambda body: refusal(500) if len(server.bodies) > 1 else good_answer(body)
    with pytest.raises(ProprayError, match="status 500"):
        labels(concurrency=1)
    assert len(server.bodies) == 9


def test_options_that_a_server_lacks_are_given_up(labels, server):
    def answer(body):
        if "logprobs" in body or "response_format" in body:
            return refusal(403, "no logprobs for you") if "logprobs" in body else refusal(400, "bad request")
        return refusal(400, "too long") if text_of(body) == TEXTS[5] else good_answer(body)

    server.answer = answer
    assert [label is None for label in labels(concurrency=1)] == [text == TEXTS[5] for text in TEXTS]
    assert server.bodies[-1]["temperature"] == 0


def test_a_refused_first_text_is_set_aside_but_refusing_all_ends_the_job(labels, server):
    server.answer = lambda body: refusal(400, "too long") if text_of(body) == TEXTS[0] else good_answer(body)
    assert [label is None for label in labels(concurrency=1)] == [text == TEXTS[0] for text in TEXTS]
    assert "response_format" in server.bodies[-1]
    server.bodies.clear()
    server.answer = lambda body: refusal(400, "no credit") if len(server.bodies) > 1 else good_answer(body)
    with pytest.raises(ProprayError, match="no credit"):
        labels()


def test_rows_that_were_refused_for_want_of_credit_are_asked_about_again(teach, teacher, server):
    server.answer = lambda body: refusal(400, "no credit") if len(server.bodies) > 10 else good_answer(body)
    with pytest.raises(ProprayError, match="no credit"):
        teach("from_llm", teacher())
    server.answer = good_answer
    assert not teach("from_llm", teacher()).iterations[1]["silver"]["unlabelled"]


def test_a_second_pool_that_does_not_fit_under_the_cap_costs_nothing(teach, teacher, server, tmp_path):
    teach("from_llm", teacher(max_requests=50), {"method.silver_size": 20})
    with pytest.raises(ConfigError, match="has had 20 requests"):
        teach(
            "from_llm",
            teacher(max_requests=50),
            {"method.silver_size": 40, "data.test": tmp_path / "comments.jsonl"},
        )
    assert len(server.bodies) == 20


def test_log_probabilities_become_soft_labels(folder, server):
    rivals = [{"token": "not", "logprob": math.log(0.25)}]
    tokens = [{"token": token, "logprob": 0} for token in ('{"label": "', "toxic", '"}', "<|im_end|>")]
    tokens[1].update(logprob=math.log(0.75), top_logprobs=rivals)
    choice = {"message": {"content": '{"label": "toxic"}'}, "logprobs": {"content": tokens}}
    server.answer = lambda body: (200, {"choices": [choice]}, {})
    (record,) = propray.load(folder, llm={"url": server.url}).predict(["a text"])
    assert record.probs == pytest.approx({"toxic": 0.75, "not toxic": 0.25})


def test_a_model_folder_sends_nothing_unless_the_user_names_the_server(
    folder, server, teach, command, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert server.url not in "".join(file.read_text() for file in (tmp_path / "teacher/model").iterdir())
    code, _, error = command("tag", "comments.jsonl", "out.csv", "--model", folder)
    assert code == 2 and "--llm-url" in error and not list(tmp_path.glob("*out.csv*"))
    with pytest.raises(ConfigError, match="--llm-url"):
        propray.load({"named": folder})
    with pytest.raises(ConfigError, match="never says where"):
        teach("classification", folder, {"data.train": tmp_path / "comments.jsonl"})
    assert not server.bodies
    assert command("tag", "comments.jsonl", "out.csv", "--model", folder, "--llm-url", server.url)[0] == 0
    assert propray.evaluate(tmp_path / "out.csv", tmp_path / "comments.jsonl")["score"] == 1


def test_an_output_of_one_server_does_not_pass_for_that_of_another(folder, server, command):
    tag = ("tag", "comments.jsonl", "out.csv", "--model", folder, "--llm-url")
    assert command(*tag, server.url)[0] == 0
    with chat_server() as other:
        code, _, error = command(*tag, other.url)
        assert code == 2 and "another model" in error
        assert command(*tag, other.url, "--llm-moved-from", server.url)[0] == 0 and not other.bodies


def test_a_run_notices_that_llama_cpp_has_loaded_another_file(teach, teacher, server, tmp_path):
    other = {"method.iterations": 0, "data.test": tmp_path / "comments.jsonl"}
    server.models = [{"id": "small.gguf", "owned_by": "llamacpp"}]
    teach("from_llm", teacher(), other)
    server.models = [{"id": "large.gguf", "owned_by": "llamacpp"}]
    with pytest.raises(ConfigError, match="has loaded large"):
        teach("from_llm", teacher(), other)


def test_a_secret_in_the_url_is_refused_and_not_repeated(teach, teacher):
    with pytest.raises(ConfigError, match="OPENAI_API_KEY") as caught:
        teach("from_llm", teacher(url="http://me:hunter2@127.0.0.1:1/v1"))
    assert "hunter2" not in str(caught.value)


def test_a_killed_run_repeats_only_the_requests_in_flight(keys, teach, teacher, server, tmp_path):
    recipe = load_recipe("cpu/from_llm", {**keys, "method.teacher": teacher()})
    (tmp_path / "recipe.yaml").write_text(to_yaml(recipe.model_dump()))
    process = subprocess.Popen([sys.executable, "-m", "propray", "run", "recipe.yaml"], cwd=tmp_path)
    server.answer = lambda body: (len(server.bodies) == 60 and process.kill()) or good_answer(body)
    assert process.wait(240) < 0
    rows = teach("from_llm", teacher()).iterations[1]["silver"]["rows"]
    assert rows < len(server.bodies) <= rows + 4
