"""Each stub here behaves as a real kind of server is documented to."""

import json
import math
from dataclasses import asdict

import pytest

from propray.errors import ConfigError, ProprayError
from propray.inference.model import Model
from propray.models import folder as model_folder
from propray.models.base import LlmAccess
from propray.models.teachers.prompts import Prompt
from propray.recipe.teacher import Endpoint
from propray.store.files import digest, read_json, write_json
from tests import toy
from tests.chat_server import chat_server, completion, good_answer, refusal, text_of

TEXTS, LABELS = zip(*((row.text, row.label) for row in toy.comments(8, 9)), strict=True)
PROMPT = Prompt.of("label", {"toxic": "", "not toxic": ""}, "", [])
THOUGHT = '<think>Could it be {"label": "toxic"}? No, since'


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("propray.models.teachers.client._FIRST_PAUSE_SECONDS", 0.001)
    with chat_server() as state:
        yield state


@pytest.fixture
def predict(server, tmp_path):
    """Asks as a new process would, with the answers in `tmp_path`."""
    settings = {"labels": PROMPT.labels, "unit": "row", "metric": "accuracy", "independent": False}
    settings |= {"positive": None, "operating_point": {}}
    description = {"format": 1, "kind": "llm", "task": "text_classification", "settings": settings}
    write_json(
        tmp_path / model_folder.SETTINGS, {**description, "model": "qwen-thinking", "prompt": asdict(PROMPT)}
    )

    def predict(texts=TEXTS, **llm):
        endpoint = Endpoint(**{"url": server.url, "concurrency": 1, **llm})
        return Model(tmp_path, "fp32", llm=LlmAccess(endpoint, tmp_path / "answers")).predict(list(texts))

    return predict


@pytest.fixture
def labels(predict):
    return lambda *texts, **llm: tuple(row.label for row in predict(*texts, **llm))


def stored(tmp_path):
    return [read_json(path)["content"] for path in tmp_path.glob("answers/*/*.json")]


def thinks(body):
    """The thought takes 600 tokens of the cap."""
    cap = body.get("max_tokens") or body["max_completion_tokens"]
    return completion(good_answer(body)) if cap > 600 else completion("", "length")


def ollama(body):
    return good_answer(body) if body.get("reasoning_effort") == "none" else completion("", "length")


def gemini(body):
    if "logprobs" in body:
        return 400, [{"error": {"message": 'Unknown name "logprobs": Cannot find field.'}}], {}
    if body.get("reasoning_effort") in ("none", "minimal"):
        return refusal(400, "This model only works in thinking mode.")
    return thinks(body)


def openai_reasoning(body):
    if "max_tokens" in body:
        return refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if body["reasoning_effort"] == "none":
        return refusal(400, "Unsupported value: 'reasoning_effort' does not support 'none'.")
    return thinks(body)


def openai_plain(body):
    if "reasoning_effort" in body:
        return refusal(400, "Unrecognized request argument supplied: reasoning_effort")
    return good_answer(body)


def azure(body):
    if body["top_logprobs"] > 5:
        return refusal(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
    return good_answer(body)


def vllm(body):
    if body["max_tokens"] > 500:
        return refusal(400, "This model's maximum context length is 600 tokens. Reduce the messages.")
    return good_answer(body)


def low_cap(body):
    return refusal(400, "max_tokens must be at most 1024") if body["max_tokens"] > 1024 else good_answer(body)


def anthropic(body):
    return f"Here you are:\n```json\n{good_answer(body)}\n```"


def gpt_oss(body):
    return f'Perhaps {{"label": "toxic"}} or {{"label": "not toxic"}}. Final: {good_answer(body)}'


def silent_about_schemas(body):
    return refusal(400, "bad request") if "response_format" in body else good_answer(body)


@pytest.mark.parametrize(
    "kind, kept",
    [
        (ollama, {"reasoning_effort", "max_tokens", "logprobs", "response_format"}),
        (thinks, {"max_tokens"}),
        (gemini, {"reasoning_effort", "max_tokens", "response_format"}),
        (openai_reasoning, {"reasoning_effort", "max_completion_tokens", "response_format"}),
        (openai_plain, {"max_tokens", "logprobs", "response_format"}),
        (azure, {"max_tokens", "logprobs", "response_format"}),
        (vllm, {"reasoning_effort", "max_tokens", "logprobs", "response_format"}),
        (low_cap, {"reasoning_effort", "max_tokens", "logprobs", "response_format"}),
        (anthropic, {"max_tokens"}),
        (gpt_oss, {"max_tokens"}),
        (silent_about_schemas, {"reasoning_effort", "max_tokens", "logprobs"}),
    ],
)
def test_a_row_costs_one_request_at_temperature_0_under_a_cap(labels, server, kind, kept):
    server.answer = kind
    assert labels(max_requests=len(TEXTS)) == LABELS
    assert all(body["temperature"] == 0 for body in server.bodies) and kept <= server.bodies[-1].keys()


def test_a_url_keeps_its_api_version_and_no_other_query(labels, server):
    assert labels(url=f"{server.url}/chat/completions?api-version=2024-10-21") == LABELS
    assert server.paths == {"/v1/chat/completions?api-version=2024-10-21"}
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        labels(url=f"{server.url}?api-version=1&key=secret")


@pytest.mark.parametrize(
    "fault",
    [
        (200, {"error": {"message": "Provider returned error", "code": 502}}, {}),
        (200, {"error": {"message": "Rate limit exceeded", "code": 429}}, {}),
        (200, {"error": "overloaded"}, {}),
        (200, {"choices": []}, {}),
        completion('{"label": "toxic"}', "error", error={"message": "Provider disconnected"}),
        completion('{"label": "toxic"}', "length"),
        completion(THOUGHT, "length"),
        completion(THOUGHT),
        completion(None),
    ],
)
def test_a_fault_is_never_stored_and_its_rows_are_asked_about_again(labels, server, fault, tmp_path):
    server.answer = lambda body: fault if len(server.bodies) == 2 else good_answer(body)
    assert labels(TEXTS[:2]) == LABELS[:2] and len(server.bodies) == 3
    server.answer = lambda body: fault if len(server.bodies) > 4 else good_answer(body)
    with pytest.raises(ProprayError, match="running again resumes"):
        labels()
    assert sorted(json.loads(content)["label"] for content in stored(tmp_path)) == sorted(LABELS[:3])
    server.answer, server.bodies[:] = good_answer, []
    assert labels() == LABELS and tuple(map(text_of, server.bodies)) == TEXTS[3:]


def test_a_long_thought_gets_more_room_and_an_endless_answer_is_sampled(labels, server):
    def answer(body):
        if text_of(body) == TEXTS[0] and body["max_tokens"] < 5000:
            return completion(THOUGHT, "length")
        if text_of(body) == TEXTS[1] and not body["temperature"]:
            return completion('{"label": ' + "\n" * 100, "length")
        return completion(THOUGHT, "length") if text_of(body) == TEXTS[2] else good_answer(body)

    server.answer = answer
    assert labels(TEXTS[:3]) == (*LABELS[:2], None)
    assert [bool(body["temperature"]) for body in server.bodies] == [False, False, False, True, False, False]
    with pytest.raises(ConfigError, match="has had 6 requests"):
        labels(max_requests=6)


@pytest.mark.parametrize(
    "status, code",
    [
        (429, "insufficient_quota"),
        (429, "credit_balance_exhausted"),
        (400, "billing_not_active"),
        (429, "project_spend_limit_exceeded"),
        (200, 402),
    ],
)
def test_running_out_of_money_ends_the_job_at_once(labels, server, status, code):
    server.answer = lambda body: (status, {"error": {"message": "Sorry", "code": code}}, {})
    with pytest.raises(ProprayError, match="Add credit"):
        labels()
    assert len(server.bodies) == 1


@pytest.mark.parametrize("complaint", ["The prompt is too long", "No"])
def test_refused_texts_cost_no_option_and_never_block_a_resumed_job(labels, server, complaint, tmp_path):
    server.answer = lambda body: refusal(400, complaint) if text_of(body) in TEXTS[:7] else good_answer(body)
    for _ in range(2):
        assert labels() == (None,) * 7 + LABELS[7:] and len(stored(tmp_path)) == 1
        assert {"reasoning_effort", "max_tokens", "logprobs", "response_format"} <= server.bodies[-1].keys()


def test_half_a_character_in_the_log_probabilities_does_no_harm(predict, server):
    tokens = [{"token": token, "logprob": 0} for token in ('{"label": "', "toxic", '"}', "\ud83d")]
    rivals = [{"token": "not", "logprob": math.log(0.25)}, {"token": "\ud83d", "logprob": -9}]
    tokens[1].update(logprob=math.log(0.75), top_logprobs=rivals)
    server.answer = lambda body: completion('{"label": "toxic"}\ud83d', logprobs={"content": tokens})
    for _ in range(2):
        assert predict(["a text"])[0].probs == pytest.approx({"toxic": 0.75, "not toxic": 0.25})
    assert len(server.bodies) == 1


def test_another_server_is_asked_unless_it_is_the_same_one_moved(labels, server, capsys):
    assert labels() == labels(url=server.url.replace("127.0.0.1", "localhost") + "/") == LABELS
    assert len(server.bodies) == len(TEXTS)
    with chat_server(lambda body: '{"label": "toxic"}') as other:
        assert labels(url=other.url, moved_from=server.url) == LABELS and not other.bodies
        assert set(labels(url=other.url)) == {"toxic"} and "moved_from" in capsys.readouterr().err


def test_answers_of_the_file_that_llama_cpp_had_loaded_are_not_taken_for_the_next(labels, server):
    server.models = [{"id": "/models/small.gguf", "owned_by": "llamacpp"}]
    assert labels() == LABELS
    server.models = [{"id": "./small.gguf", "owned_by": "llamacpp"}]
    assert labels() == LABELS and len(server.bodies) == len(TEXTS)
    server.models = [{"id": "/models/large.gguf", "owned_by": "llamacpp"}]
    with pytest.raises(ConfigError, match=r"has loaded large\.gguf.* came from small\.gguf"):
        labels()


def test_answers_of_format_1_go_to_the_first_server_and_its_faults_are_asked_again(labels, server, tmp_path):
    paid = '{"label": "toxic"}'
    for text, replies in zip(TEXTS, [[paid], ["", paid], [THOUGHT, paid], [""] * 3, [THOUGHT]], strict=False):
        for attempt, content in enumerate(replies):
            name = f"answers/{digest('qwen-thinking', asdict(PROMPT))}/{digest(text)}-{attempt}.json"
            write_json(tmp_path / name, {"content": content, "tokens": []})
    with pytest.raises(ConfigError, match="has had 9 requests with this prompt, and 2 more"):
        labels(TEXTS[:5], max_requests=10)
    with chat_server(lambda body: refusal(404)) as mistyped, pytest.raises(ConfigError, match="404"):
        labels(url=mistyped.url)
    for _ in range(2):
        assert labels(TEXTS[:5], max_requests=11) == ("toxic",) * 3 + LABELS[3:5]
        assert [(text_of(body), body["temperature"]) for body in server.bodies] == [
            (t, 0) for t in TEXTS[3:5]
        ]
    with chat_server() as other:
        assert labels(url=other.url) == LABELS and len(other.bodies) == len(TEXTS)
