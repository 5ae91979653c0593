import pytest

import propray
from tests import toy
from tests.chat_server import chat_server


@pytest.mark.parametrize("is_from_output", [False, True])
def test_a_filtered_folder_holds_no_reply_of_a_language_model_and_none_is_paid_for_again(
    encoders, tmp_path, is_from_output
):
    (tmp_path / "classes.txt").write_text("toxic\nnot toxic\n")
    source = toy.write_jsonl(tmp_path / "in.jsonl", [{"text": row.text} for row in toy.comments(6, 9)])
    with chat_server() as server:
        teacher = {"classes": tmp_path / "classes.txt", "llm": {"url": server.url, "model": "stub-1"}}
        keys = {"method.teacher": teacher, "method.iterations": 0, "model.encoder": encoders["bert"]}
        keys |= {
            "model.max_tokens": 32,
            "backend": "local",
            "store": tmp_path / "store",
            "tracking.enabled": False,
        }
        model = propray.run("cpu/from_llm", keys, output=tmp_path / "run").model

        def tag(output, **options):
            propray.tag(source, tmp_path / output, model=model, llm={"url": server.url}, **options)

        tag("out")
        if is_from_output:
            tag("all")
        replies, asked = len(list(tmp_path.glob("out/_answers/*/*.json"))), len(server.bodies)
        if is_from_output:
            propray.tag(tmp_path / "all", tmp_path / "out", keep="label=toxic", overwrite=True)
            assert not (tmp_path / "out/_answers").exists()
        tag("out", keep="label=toxic", overwrite=True)
        assert replies and not (tmp_path / "out/_answers").exists() and len(server.bodies) == asked
