"""Chats with `plumb serve` through Open WebUI, in Chromium. ci/open-webui calls this.

Usage: webui_chat.py PLUMB MODEL FOLDER. MODEL is a trained one; FOLDER gets logs and screenshots.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, expect, sync_playwright

PORT = 3000  # Free, in a network namespace of its own.
URL = f"http://127.0.0.1:{PORT}"
PATIENCE_S = 300

# Open WebUI offers this tool by default, and runs it itself.
TOOL = "get_current_timestamp"
THOUGHT = "The clock will know."
CALL = (
    f"<think>\n{THOUGHT}\n</think>\n\n"
    f'<tool_call>\n{{"name": "{TOOL}", "arguments": {{}}}}\n</tool_call>'
)
ANSWER = "It is time for tea in Köln."


@contextmanager
def running(command: list[Any], **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def serve(stack: ExitStack, plumb: str, model: list[Any], name: str, folder: Path) -> str:
    log = stack.enter_context((folder / f"{name}.log").open("w"))
    command = [plumb, "serve", *model, "--port", "0", "--alias", name, "--seed", "1"]
    server = stack.enter_context(running(command, stdout=subprocess.PIPE, stderr=log))
    assert server.stdout is not None
    line = server.stdout.readline()
    assert line, f"plumb serve did not start; see {log.name}"
    return line.split()[-1] + "/v1"


def start_webui(stack: ExitStack, endpoints: list[str], scratch: Path, folder: Path) -> None:
    """Only where it connects is set. How it chats is left at the defaults."""
    settings = {
        "PATH": os.environ["PATH"],
        "HOME": str(scratch),
        "DATA_DIR": str(scratch),
        "OFFLINE_MODE": "true",
        "ENABLE_OLLAMA_API": "false",
        "OPENAI_API_BASE_URLS": ";".join(endpoints),
        "OPENAI_API_KEYS": ";".join("none" for _ in endpoints),
    }
    log = stack.enter_context((folder / "open-webui.log").open("w"))
    program = Path(sys.executable).with_name("open-webui")
    command = [program, "serve", "--host", "127.0.0.1", "--port", str(PORT)]
    webui = stack.enter_context(running(command, cwd=scratch, env=settings, stdout=log, stderr=log))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + PATIENCE_S
    while webui.poll() is None and time.monotonic() < deadline:
        try:
            direct.open(f"{URL}/health", timeout=5).close()
            return
        except OSError:
            time.sleep(0.5)
    raise AssertionError(f"Open WebUI did not start; see {log.name}")


def sign_up(page: Page) -> None:
    page.goto(URL)
    page.get_by_role("button", name="Get started").first.click()
    page.locator("#name").fill("Ada")
    page.locator("#email").fill("ada@example.com")
    page.locator("#password").fill("plumb-line-1")
    page.get_by_role("button", name="Create Admin Account").click()
    page.get_by_role("dialog").get_by_role("button", name="Close").click()  # The release notes.


def ask(page: Page, question: str, answer: str) -> None:
    replies = page.locator("#response-content-container")
    earlier = replies.count()
    page.locator("#chat-input").click()
    page.keyboard.insert_text(question)
    page.keyboard.press("Enter")
    reply = page.get_by_role("log").get_by_role("listitem").filter(has=replies).nth(earlier)
    expect(reply.get_by_role("button", name="Regenerate")).to_be_visible()
    expect(reply).to_contain_text(answer, timeout=5000)


def open_chat(page: Page, model: str) -> None:
    page.goto(f"{URL}/?model={model}")
    expect(page.get_by_role("button", name=f"Selected model: {model}")).to_be_visible()


def chat_with_script(page: Page) -> None:
    open_chat(page, "scripted")
    ask(page, "What time is it?", ANSWER)  # It says that only after a tool's result.
    log = page.get_by_role("log")
    while not log.get_by_text(THOUGHT).is_visible():
        log.locator("[aria-expanded=false]").filter(
            has_text=re.compile("Explored|Thought")
        ).first.click()
    expect(log).to_contain_text(TOOL)
    expect(log).not_to_contain_text(re.compile("<tool_call>|<think>"))
    ask(page, "And now?", ANSWER)


def chat_with_trained(page: Page) -> None:
    open_chat(page, "trained")
    ask(page, "What is the capital of France?", "Paris")
    ask(page, "And of Italy?", "Rome")


def main(plumb: str, trained: Path, folder: Path) -> None:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        scripted = scratch / "scripted.gguf"
        script = ["--script", CALL, "--script-after-result", ANSWER]
        subprocess.run([plumb, "synth", *script, "--type", "f16", "--out", scripted], check=True)
        # In its tiny vocabulary, Open WebUI's tools take 19,000 tokens.
        models: dict[str, list[Any]] = {
            "scripted": [scripted, "--ctx", "32768"],
            "trained": [trained],
        }
        endpoints = [serve(stack, plumb, model, name, folder) for name, model in models.items()]
        start_webui(stack, endpoints, scratch, folder)

        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        page = browser.new_page()
        page.set_default_timeout(60_000)
        expect.set_options(timeout=PATIENCE_S * 1000)
        for step in (sign_up, chat_with_script, chat_with_trained):
            try:
                step(page)
            finally:
                page.screenshot(path=folder / f"{step.__name__}.png")
    # The page hides the failure of a request for a title, tags or further questions.
    for name in models:
        log = (folder / f"{name}.log").read_text()
        assert set(re.findall(r"^POST \S+ (\d+)", log, re.MULTILINE)) == {"200"}, log
    print(f"Open WebUI chats with both models. The screenshots are in {folder}.")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
