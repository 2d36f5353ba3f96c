"""`plumb.exe serve` and OpenAI's client."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import openai
from running import FIXTURES, InFolder, command, error, linux_command

MODEL = FIXTURES / "vision/gemma3"
SOUNDS = FIXTURES / "audio"
KEY = "sesame"


class Served(InFolder):
    def client(self, *flags, on=command):
        self.url = self.listening("serve", MODEL, "--api-key", KEY, *flags, on=on)[1]
        direct = openai.DefaultHttpxClient(trust_env=False)  # Through no proxy.
        client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=KEY, max_retries=0, http_client=direct
        )
        return self.enterContext(client)

    def question(self, content):
        messages = [{"role": "user", "content": content}]
        return {"model": "any", "messages": messages, "max_tokens": 12, "temperature": 0}

    def tokens(self, client, content):
        reply = client.chat.completions.create(**self.question(content), logprobs=True)
        return [(each.bytes, each.logprob) for each in reply.choices[0].logprobs.content]


class Serving(Served):
    def test_replies_as_linux_does_to_clients_at_once(self):
        expected = self.tokens(self.client(on=linux_command), "Hello")
        client = self.client("--parallel", "2")
        with ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(self.tokens, [client] * 4, ["Hello"] * 4))
        self.assertEqual(replies, [expected] * 4)

    def test_streams_what_it_gives_whole(self):
        create = self.client().chat.completions.create
        chunks = create(**self.question("Hello"), stream=True)
        streamed = "".join(each.choices[0].delta.content or "" for each in chunks)
        self.assertEqual(streamed, create(**self.question("Hello")).choices[0].message.content)

    def test_enforces_a_schema(self):
        schema = {"name": "answer", "schema": {"enum": ["yes", "no"]}}
        reply = self.client().chat.completions.create(
            **self.question("Well?"), response_format={"type": "json_schema", "json_schema": schema}
        )
        self.assertIn(json.loads(reply.choices[0].message.content), ("yes", "no"))

    def test_wants_its_key_and_its_port_to_itself(self):
        with self.assertRaises(openai.AuthenticationError):
            self.tokens(self.client().with_options(api_key="wrong"), "Hello")
        second = error("serve", MODEL, "--port", self.url.rpartition(":")[2])
        self.assertEqual(second["code"], "cannot-listen")


class Report3(Served):
    """A Windows server with a GPU, and an ultravox projector whose projection_dim is stale."""

    def test_hears_on_the_gpu_as_linux_does_on_the_cpu(self):
        clip = {
            "format": "wav",
            "data": base64.b64encode((SOUNDS / "clip.wav").read_bytes()).decode(),
        }
        text = {"type": "text", "text": "What is said?"}
        content = [{"type": "input_audio", "input_audio": clip}, text]
        projector = ("--mmproj", SOUNDS / "ultravox.gguf")
        expected = self.tokens(self.client(*projector, on=linux_command), content)
        client = self.client(*projector, "--devices", "vulkan:0")
        self.assertEqual(self.tokens(client, content), expected)
        self.assertNotEqual(self.tokens(client, [text]), expected)
