"""The checks of /v1/responses that openai_client.py makes."""

from typing import Any

import openai
import pydantic

QUESTION: dict[str, Any] = {
    "model": "smol",
    "instructions": "Be brief.",
    "input": "What is the capital of France?",
    "max_output_tokens": 60,
    "temperature": 0,
}


class Capital(pydantic.BaseModel):
    city: str


def validated(value: Any) -> Any:
    """The client itself lets wrong shapes pass."""
    type(value).model_validate(value.to_dict())
    return value


def check_text(client: openai.OpenAI) -> None:
    reply = validated(client.responses.create(**QUESTION))
    assert reply.status == "completed", reply
    assert "Paris" in reply.output_text, reply

    events = [validated(event) for event in client.responses.create(**QUESTION, stream=True)]
    assert [event.sequence_number for event in events] == list(range(len(events))), events
    with client.responses.stream(**QUESTION) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert "".join(deltas) == stream.get_final_response().output_text == reply.output_text

    history = [
        {"role": "user", "content": QUESTION["input"]},
        *reply.output,
        {"role": "user", "content": [{"type": "input_text", "text": "And of Italy?"}]},
    ]
    later = client.responses.create(**(QUESTION | {"input": history}))
    assert "Rome" in later.output_text, later
    assert later.usage.input_tokens_details.cached_tokens >= reply.usage.input_tokens, later

    cut = validated(client.responses.create(**(QUESTION | {"max_output_tokens": 1})))
    assert cut.incomplete_details.reason == "max_output_tokens", cut
    try:
        client.responses.create(**QUESTION, previous_response_id=reply.id)
    except openai.BadRequestError as error:
        refused = error.param
    assert refused == "previous_response_id"


def check_responses(client: openai.OpenAI) -> None:
    assert client.models.retrieve("smol").id == "smol"
    check_text(client)
    parsed = client.responses.parse(**QUESTION, text_format=Capital).output_parsed
    assert isinstance(parsed, Capital), parsed
