"""OpenAI's own client against `plumb serve` with a trained model, on one node and on three.

Usage: openai_client.py PLUMB. Status 77 says that the model cannot be downloaded.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openai

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "sesame"
QUESTION: dict[str, Any] = {
    "model": "smol",
    "messages": [{"role": "user", "content": "What is the capital of France? Answer in one word."}],
    "max_completion_tokens": 40,
    "temperature": 0,
    "logprobs": True,
    "top_logprobs": 3,
}


def pull(plumb: str, model: str) -> None:
    script = Path(__file__).parents[2] / "test_support" / "pull"
    if status := subprocess.run([script, plumb, model], check=False).returncode:
        sys.exit(status)


@contextmanager
def served(plumb: str, model: Path, flags: str) -> Iterator[openai.OpenAI]:
    flags += f" --port 0 --quiet --alias smol --api-key {KEY}"
    command = [plumb, "serve", str(model), *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            url = server.stdout.readline().split()[-1]
            direct = openai.DefaultHttpxClient(trust_env=False)  # Through no proxy.
            yield openai.OpenAI(
                base_url=f"{url}/v1", api_key=KEY, max_retries=0, http_client=direct
            )
        finally:
            server.terminate()


def checked_chat(client: openai.OpenAI) -> Any:
    reply = client.chat.completions.create(**QUESTION)
    type(reply).model_validate(reply.to_dict())  # The client itself lets wrong shapes pass.
    choice = reply.choices[0]
    assert "Paris" in choice.message.content, choice
    assert choice.finish_reason == "stop", choice
    tokens = choice.logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == choice.message.content
    assert all(token.logprob == token.top_logprobs[0].logprob <= 0 for token in tokens), tokens

    with client.chat.completions.stream(
        **QUESTION, stream_options={"include_usage": True}
    ) as stream:
        gathered = stream.get_final_completion()
    assert gathered.choices[0].message.role == "assistant", gathered
    assert gathered.choices[0].message.content == choice.message.content, gathered
    assert gathered.choices[0].logprobs.content == tokens, gathered
    assert gathered.usage.prompt_tokens_details.cached_tokens == reply.usage.prompt_tokens - 1
    return choice.to_dict()


def checked_completions(client: openai.OpenAI) -> Any:
    def sampled(seed: int, **more: Any) -> Any:
        return client.completions.create(
            model="smol", prompt="Once upon a time", max_tokens=8, seed=seed, logprobs=2, **more
        )

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(sampled, range(4)))
    type(replies[0]).model_validate(replies[0].to_dict())
    choices = [reply.choices[0] for reply in replies]
    assert len({choice.text for choice in choices}) > 1, choices
    assert "".join(part.choices[0].text for part in sampled(3, stream=True)) == choices[3].text
    return [choice.to_dict() for choice in choices]


def refusal_of(client: openai.OpenAI, **changes: Any) -> tuple[type, str | None, str | None]:
    try:
        client.chat.completions.create(**(QUESTION | changes))
    except openai.APIStatusError as error:
        return type(error), error.code, error.param
    raise AssertionError(f"not refused: {changes}")


def check_refusals(client: openai.OpenAI) -> None:
    bad = openai.BadRequestError
    assert refusal_of(client, top_p=2) == (bad, "bad-request", "top_p")
    long = [{"role": "user", "content": "word " * 300}]
    assert refusal_of(client, messages=long) == (bad, "context_length_exceeded", "messages")
    stranger = client.with_options(api_key="wrong")
    assert refusal_of(stranger) == (openai.AuthenticationError, "invalid_api_key", None)


def main(plumb: str) -> None:
    pull(plumb, MODEL)
    answers = []
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "smol.gguf"
        subprocess.run([plumb, "convert", MODEL, "--type", "q8_0", "--out", model], check=True)
        for flags in ("", "--nodes 3 --split rows --threads 1"):
            with served(plumb, model, f"{flags} --ctx 256") as client:
                assert [each.id for each in client.models.list()] == ["smol"]
                answers.append((checked_chat(client), checked_completions(client)))
                check_refusals(client)
    assert answers[0] == answers[1], answers
    print("One node and three give OpenAI's client the same answers.")


if __name__ == "__main__":
    main(sys.argv[1])
