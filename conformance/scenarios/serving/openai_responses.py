"""/v1/responses through OpenAI's client, against `plumb serve` with a scripted model.

Usage: openai_responses.py PLUMB.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import openai
from openai_client import served
from pydantic import BaseModel


class City(BaseModel):
    city: str


THOUGHT = "Look it up."
ANSWER = '{"city": "Köln"}'
CALL = f'<tool_call>\n{{"name": "City", "arguments": {ANSWER}}}\n</tool_call>'
ASKED: list[Any] = [{"role": "user", "content": [{"type": "input_text", "text": "Where?"}]}]
SETTINGS: dict[str, Any] = {
    "model": "smol",
    "instructions": "Be brief.",
    "tools": [{"type": "function", "name": "City", "parameters": City.model_json_schema()}],
    "max_output_tokens": 200,
    "temperature": 0,
}


def validated(value: Any) -> Any:
    """The client itself lets wrong shapes pass."""
    type(value).model_validate(value.to_dict())
    return value


def whole_and_streamed(client: openai.OpenAI, items: list[Any]) -> list[Any]:
    stream = client.responses.create(**SETTINGS, input=items, stream=True)
    events = [validated(event) for event in stream]
    assert [event.sequence_number for event in events] == list(range(len(events))), events
    with client.responses.stream(**SETTINGS, input=items) as helper:
        deltas = [event.delta for event in helper if event.type == "response.output_text.delta"]
        gathered = helper.get_final_response()
    assert "".join(deltas) == gathered.output_text, gathered
    whole = validated(client.responses.create(**SETTINGS, input=items))
    return [whole, events[-1].response, gathered]


def history_after_a_call(client: openai.OpenAI) -> list[Any]:
    for reply in whole_and_streamed(client, ASKED):
        reasoning, call = reply.output
        assert reply.status == "completed" and reasoning.content[0].text == THOUGHT, reply
        assert 0 < reply.usage.output_tokens_details.reasoning_tokens < reply.usage.output_tokens
        assert (call.name, json.loads(call.arguments)) == ("City", json.loads(ANSWER)), call
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "here"}
    return [*ASKED, *reply.output, result]


def refused_field(client: openai.OpenAI, **changes: Any) -> str | None:
    try:
        client.responses.create(**(SETTINGS | changes), input="Where?")
    except openai.BadRequestError as error:
        return error.param
    raise AssertionError(f"not refused: {changes}")


def check_responses(client: openai.OpenAI) -> None:
    assert client.models.retrieve("smol").id == "smol"
    history = history_after_a_call(client)
    for reply in whole_and_streamed(client, history):
        assert reply.output_text == ANSWER, reply

    cut = validated(client.responses.create(**(SETTINGS | {"max_output_tokens": 2}), input=ASKED))
    assert cut.incomplete_details.reason == "max_output_tokens", cut
    assert refused_field(client, previous_response_id=cut.id) == "previous_response_id"
    assert refused_field(client, tools=[{"type": "function", "name": "a b"}]) == "tools[0].name"
    allowed = {"type": "allowed_tools", "mode": "auto", "tools": SETTINGS["tools"]}
    assert client.responses.create(**SETTINGS, input=ASKED, tool_choice=allowed).output[1].name

    strict = SETTINGS | {"tools": [openai.pydantic_function_tool(City)]}
    call = client.responses.parse(**strict, input=ASKED).output[-1]
    assert call.parsed_arguments == City(city="Köln"), call
    parsed = client.responses.parse(**SETTINGS, input=history, text_format=City).output_parsed
    assert parsed == City(city="Köln"), parsed


def main(plumb: str) -> None:
    script = ["--script", f"<think>\n{THOUGHT}\n</think>\n\n{CALL}"]
    script += ["--script-after-result", ANSWER]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.gguf"
        command = [plumb, "synth", "--chat-template", "qwen3", *script, "--type", "f16"]
        subprocess.run([*command, "--out", model], check=True, stdout=subprocess.DEVNULL)
        with served(plumb, model, "--threads 1") as client:
            check_responses(client)
    print("OpenAI's client gets its responses.")


if __name__ == "__main__":
    main(sys.argv[1])
