"""Tools and schemas through OpenAI's client and LangChain, against `plumb serve`.

Usage: tool_clients.py PLUMB scripted|trained. Status 77 says that the model cannot be downloaded.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Literal

import openai
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langsmith import tracing_context
from openai_client import KEY, pull, served
from pydantic import BaseModel

TRAINED = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"


class Period(BaseModel):
    days: int


class Weather(BaseModel):
    """Gives the weather in a city."""

    city: str
    period: Period


class Report(BaseModel):
    """The weather in a city."""

    city: str
    sky: Literal["clear", "cloudy"]


class FairReport(BaseModel):
    city: str
    sky: Literal["clear"]


QUESTION = "What is the weather in Köln for the next 2 days?"
ASKED = [{"role": "user", "content": QUESTION}]
STRICT_TOOL = openai.pydantic_function_tool(Weather)
TOOL = STRICT_TOOL | {"function": STRICT_TOOL["function"] | {"strict": False}}

# What every scripted model says: first a call, and after its result a report.
THOUGHT = "Look it up."
CALL = Weather(city="Köln", period=Period(days=2))
ARGUMENTS = json.dumps(CALL.model_dump(), ensure_ascii=False)
REPORT = Report(city="Köln", sky="cloudy")
ANSWER = json.dumps(REPORT.model_dump(), ensure_ascii=False)

# A family's reasoning, its call, and what comes before its answer.
SCRIPTS = {
    "qwen3": (
        f"<think>\n{THOUGHT}\n</think>\n\n",
        f'<tool_call>\n{{"name": "Weather", "arguments": {ARGUMENTS}}}\n</tool_call>',
        "",
    ),
    "qwen3.5": (
        f"{THOUGHT}\n</think>\n\n",
        "<tool_call>\n<function=Weather>\n<parameter=city>\nKöln\n</parameter>\n"
        '<parameter=period>\n{"days": 2}\n</parameter>\n</function>\n</tool_call>',
        "Done.\n</think>\n\n",
    ),
    "gpt-oss": (
        # Without the split, the model would take the end of the prompt for this place.
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assis¦tant",
        "<|channel|>commentary to=functions.Weather <|constrain|>json"
        f"<|message|>{ARGUMENTS}<|call|>",
        "<|channel|>final<|message|>",
    ),
    "gemma4": (
        "",
        '<|tool_call>call:Weather{city:<|"|>Köln<|"|>,period:{days:2}}<tool_call|><|tool_response>',
        "",
    ),
    "mistral3": (f"[THINK]{THOUGHT}[/THINK]", f"[TOOL_CALLS]Weather[ARGS]{ARGUMENTS}", ""),
    "llama3.1": ("", f'{{"name": "Weather", "parameters": {ARGUMENTS}}}', ""),
    "deepseek-v3.1": (
        "",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>Weather<｜tool▁sep｜>{ARGUMENTS}"
        "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
        "",
    ),
    "glm4": (
        f"\n<think>{THOUGHT}</think>\n",
        "<tool_call>Weather\n<arg_key>city</arg_key>\n<arg_value>Köln</arg_value>\n"
        '<arg_key>period</arg_key>\n<arg_value>{"days": 2}</arg_value>\n</tool_call>'
        "<|observation|>",
        "\n<think></think>\n",
    ),
}


def replies(client: openai.OpenAI, messages: list[Any], **request: Any) -> list[Any]:
    """The same request through `parse` and through the `stream` helper."""
    request |= {"model": "smol", "messages": messages, "temperature": 0, "max_tokens": 200}
    chat = client.chat.completions
    with chat.stream(**request) as stream:
        return [chat.parse(**request), stream.get_final_completion()]


def created(client: openai.OpenAI, messages: list[Any], **request: Any) -> Any:
    reply = client.chat.completions.create(
        model="smol", messages=messages, temperature=0, max_tokens=200, **request
    )
    type(reply).model_validate(reply.to_dict())  # The client itself lets wrong shapes pass.
    return reply


def only_call(reply: Any) -> Weather:
    choice = reply.choices[0]
    assert choice.finish_reason == "tool_calls" and not choice.message.content, choice
    (call,) = choice.message.tool_calls
    assert call.id and call.type == "function" and call.function.name == "Weather", call
    return Weather.model_validate_json(call.function.arguments, strict=True)


def with_result(reply: Any) -> list[Any]:
    """The client's own object goes back, with all the fields that it has added."""
    message = reply.choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "cloudy"}
    return [*ASKED, message, result]


def langchain_model(client: openai.OpenAI) -> ChatOpenAI:
    return ChatOpenAI(
        base_url=str(client.base_url),
        api_key=KEY,
        model="smol",
        temperature=0,
        max_tokens=200,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    )


def whole_and_streamed(model: Any) -> list[Any]:
    first, *rest = model.stream(QUESTION)
    return [model.invoke(QUESTION), sum(rest, first)]


def check_scripted_openai(client: openai.OpenAI, thought: str | None) -> None:
    parsed = replies(client, ASKED, tools=[STRICT_TOOL])
    for reply in parsed:
        assert reply.choices[0].message.tool_calls[0].function.parsed_arguments == CALL, reply
    for reply in [created(client, ASKED, tools=[TOOL]), *parsed]:
        assert only_call(reply) == CALL, reply
        assert reply.choices[0].message.to_dict().get("reasoning_content") == thought, reply
        history = with_result(reply)
        answer = created(client, history, tools=[TOOL]).choices[0]
        assert answer.message.content == ANSWER and not answer.message.tool_calls, answer
        assert answer.finish_reason == "stop", answer
    for reply in replies(client, history, response_format=Report):
        assert reply.choices[0].message.parsed == REPORT, reply
    # Here the script says something else, so only the grammar can make the reply fit.
    for reply in replies(client, history, response_format=FairReport):
        assert reply.choices[0].message.parsed == FairReport(city="Köln", sky="clear"), reply


def check_scripted_langchain(model: ChatOpenAI) -> None:
    bound = model.bind_tools([Weather])
    for message in whole_and_streamed(bound):
        (call,) = message.tool_calls
        assert (call["name"], call["args"]) == ("Weather", CALL.model_dump()), message
        history = [HumanMessage(QUESTION), message, ToolMessage("cloudy", tool_call_id=call["id"])]
        assert bound.invoke(history).content == ANSWER
    assert model.with_structured_output(Weather, method="function_calling").invoke(QUESTION) == CALL
    for method in ("json_schema", "json_mode"):
        assert model.with_structured_output(Report, method=method).invoke(history) == REPORT


def check_scripted(plumb: str, model: Path) -> None:
    for family, (reasoning, call, preface) in SCRIPTS.items():
        print(family, flush=True)
        script = ["--script", reasoning + call, "--script-after-result", preface + ANSWER]
        command = [plumb, "synth", "--chat-template", family, *script, "--type", "f16"]
        path = model.with_stem(family)
        subprocess.run([*command, "--out", path], check=True, stdout=subprocess.DEVNULL)
        with served(plumb, path, "--threads 1") as client:
            check_scripted_openai(client, THOUGHT if reasoning else None)
            check_scripted_langchain(langchain_model(client))


def check_trained_openai(client: openai.OpenAI) -> None:
    capital = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]
    offered = created(client, capital, tools=[TOOL])
    assert "Paris" in offered.choices[0].message.content, offered
    assert not offered.choices[0].message.tool_calls, offered
    assert [finding["code"] for finding in offered.findings] == ["tools-ignored"], offered

    named = {"type": "function", "function": {"name": "Weather"}}
    for choice in ("required", named):
        whole, streamed = replies(client, ASKED, tools=[STRICT_TOOL], tool_choice=choice)
        assert only_call(whole) == only_call(streamed)
    assert created(client, with_result(whole), tools=[TOOL]).choices[0].message.content

    whole, streamed = (r.choices[0].message for r in replies(client, ASKED, response_format=Report))
    assert isinstance(whole.parsed, Report) and whole.parsed == streamed.parsed, (whole, streamed)


def check_trained_langchain(model: ChatOpenAI) -> None:
    for message in whole_and_streamed(model.bind_tools([Weather])):
        assert message.content and not message.tool_calls, message
    for message in whole_and_streamed(model.bind_tools([Weather], tool_choice="any")):
        (call,) = message.tool_calls
        Weather.model_validate(call["args"], strict=True)
    for method in ("json_schema", "function_calling"):
        report = model.with_structured_output(Report, method=method).invoke(QUESTION)
        assert isinstance(report, Report), report
    anything = model.with_structured_output(None, method="json_mode")
    assert "Paris" in json.dumps(anything.invoke("Give the capital of France as JSON."))


def check_trained(plumb: str, model: Path) -> None:
    pull(plumb, TRAINED)
    subprocess.run([plumb, "convert", TRAINED, "--type", "q8_0", "--out", model], check=True)
    with served(plumb, model, "--ctx 1024") as client:
        check_trained_openai(client)
        check_trained_langchain(langchain_model(client))


def main(plumb: str, part: str) -> None:
    check = {"scripted": check_scripted, "trained": check_trained}[part]
    with tempfile.TemporaryDirectory() as folder, tracing_context(enabled=False):
        check(plumb, Path(folder) / "model.gguf")
    print("OpenAI's client and LangChain get their calls and schemas.")


if __name__ == "__main__":
    main(*sys.argv[1:])
