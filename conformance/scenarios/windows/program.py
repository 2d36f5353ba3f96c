"""The commands that need only local files."""

import hashlib
import json
import os
import pty
import select
import shutil
import signal
import struct
import subprocess
import tempfile
import termios
import time
from pathlib import Path

from running import EXE, FOREIGN, MODELS, PATIENCE, InFolder, command, error, report, spelled

SCRATCH = tempfile.TemporaryDirectory()
SMALL = Path(SCRATCH.name) / "small.gguf"
GAP = 2**32 + 2**20


def output(*words: str | Path, given: bytes = b"") -> bytes:
    return subprocess.run(command(*words), input=given, stdout=subprocess.PIPE, check=True).stdout


def setUpModule() -> None:
    report("synth", "--shape", "tiny", "--type", "q4_0", "--out", SMALL)


def tearDownModule() -> None:
    SCRATCH.cleanup()


def write_stretched(path: Path) -> None:
    """The small model, with a hole of more than 4 GiB after its first tensor."""
    content = bytearray(SMALL.read_bytes())
    later = sorted(report("inspect", SMALL)["tensors"], key=lambda each: each["offset"])[1:]
    for tensor in later:
        name = struct.pack("<Q", len(tensor["name"])) + tensor["name"].encode()
        field = content.index(name) + len(name) + 4 + 8 * len(tensor["shape"]) + 4
        struct.pack_into("<Q", content, field, struct.unpack_from("<Q", content, field)[0] + GAP)
    with path.open("wb") as file:
        file.write(content[: later[0]["offset"]])
        file.seek(GAP, os.SEEK_CUR)
        file.write(content[later[0]["offset"] :])


class Past4GiB(InFolder):
    def setUp(self) -> None:
        super().setUp()
        write_stretched(self.model)

    def test_is_checked_and_listed(self) -> None:
        self.assertEqual(report("check", self.model)["model"], self.model.name)
        last = max(report("inspect", self.model)["tensors"], key=lambda each: each["offset"])
        self.assertEqual(last["offset"] + last["bytes"], SMALL.stat().st_size + GAP)

    def test_runs_like_the_small_model(self) -> None:
        job = ("--prompt", FOREIGN, "--steps", "8", "--ignore-eos")
        self.assertEqual(report("run", self.model, *job)["ids"], report("run", SMALL, *job)["ids"])
        report("conform", self.model, "--filter", "threads")

    def test_is_repaired(self) -> None:
        out = self.folder / "réparé.gguf"
        self.assertLess(report("repair", self.model, "--out", out)["bytes"], GAP)
        self.assertEqual(self.logits_hash(out), self.logits_hash(SMALL))

    def test_a_cut_copy_is_refused_with_its_shortfall(self) -> None:
        whole = self.model.stat().st_size
        for missing in (1, 2**31, 2**32 + 1):
            os.truncate(self.model, whole - missing)
            for words in (["check"], ["run", "--prompt", "a"]):
                finding = error(*words, self.model)
                self.assertEqual(finding["code"], "truncated-file")
                self.assertEqual(finding["evidence"]["missing_bytes"], missing)
                self.assertEqual(finding["evidence"]["file"], spelled(self.model))


class Commands(InFolder):
    def test_conforms(self) -> None:
        cases = report("conform")["cases"]
        verdicts = {each["verdict"] for each in cases if "other-machines" in each["name"]}
        self.assertEqual(verdicts, {"pass"})

    def test_takes_forward_slashes(self) -> None:
        self.assertEqual(report("check", str(SMALL))["model"], SMALL.name)

    def test_explains(self) -> None:
        self.assertEqual(report("explain", "truncated_file")["code"], "truncated-file")

    def test_arguments_and_input_are_utf8(self) -> None:
        text = FOREIGN + ' "*" \\'
        self.assertIn(text, report("tokenize", SMALL, "--prompt", text)["text"])
        self.assertIn(text, report("tokenize", SMALL, "--file", "-", given=text.encode())["text"])

    def test_standard_output_is_binary(self) -> None:
        synth = ("synth", "--shape", "tiny", "--type", "q4_0", "--out")
        report(*synth, self.model)
        self.assertEqual(output(*synth, "-"), self.model.read_bytes())

    def test_converts_and_plans(self) -> None:
        report("convert", MODELS / "llama3-bf16", "--type", "q8_0", "--out", self.model)
        report("check", self.model, "--deep")
        self.assertEqual(len(report("plan", self.model)["nodes"]), 1)

    def test_chats_through_a_pipe(self) -> None:
        chat = ("chat", SMALL, "--chat-template", "chatml", "--steps", "4")
        messages = report(*chat, given=f"{FOREIGN}\r\nagain".encode())["messages"]
        self.assertEqual([each["content"] for each in messages[::2]], [FOREIGN, "again"])

    def test_finds_the_ollama_store_in_the_profile(self) -> None:
        store = self.folder / ".ollama/models"
        digest = hashlib.sha256(SMALL.read_bytes()).hexdigest()
        manifest = store / "manifests/registry.ollama.ai/library/small/latest"
        manifest.parent.mkdir(parents=True)
        (store / "blobs").mkdir()
        shutil.copy(SMALL, store / f"blobs/sha256-{digest}")
        layer = {
            "mediaType": "application/vnd.ollama.image.model",
            "digest": f"sha256:{digest}",
            "size": SMALL.stat().st_size,
        }
        manifest.write_text(json.dumps({"schemaVersion": 2, "layers": [layer]}))
        # Wine sets USERPROFILE itself, so it is changed from inside.
        script = ["set", "HOME=&set", "OLLAMA_MODELS=&set", "USERPROFILE=%PLACE%&%PLUMB%"]
        subprocess.run(
            ["wine", "cmd", "/c", *script, "tokenize", "ollama:small", "--prompt", "a"],
            env=os.environ | {"PLACE": spelled(self.folder), "PLUMB": f'"{spelled(EXE)}"'},
            stdout=subprocess.PIPE,
            check=True,
        )


class Interaction(InFolder):
    def test_ctrl_c_removes_an_unfinished_output(self) -> None:
        synth = ("synth", "--shape", "llama-3.2-1b", "--type", "q4_k", "--threads", "1", "--json")
        with subprocess.Popen(command(*synth, "-o", self.model), stdout=subprocess.PIPE) as child:
            while not any(self.folder.iterdir()) and child.poll() is None:
                time.sleep(0.02)
            child.send_signal(signal.SIGINT)
            findings = json.loads(child.communicate()[0])["findings"]
        self.assertEqual(findings[-1]["code"], "interrupted")
        self.assertEqual(list(self.folder.iterdir()), [])

    def await_text(self, terminal: int, text: str) -> None:
        shown = b""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in shown:
            self.assertLess(time.monotonic(), deadline, shown[-500:])
            if select.select([terminal], [], [], 0.1)[0]:
                shown += os.read(terminal, 4096)

    def await_raw_keys(self, terminal: int) -> None:
        """Until Wine takes the terminal over, Linux turns Enter into a key that ends no line."""
        deadline = time.monotonic() + PATIENCE
        while termios.tcgetattr(terminal)[0] & termios.ICRNL:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def test_chats_on_a_console(self) -> None:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        chat = command("chat", SMALL, "--chat-template", "chatml", "--steps", "4", "--timing")
        with subprocess.Popen(
            ["setsid", "--ctty", *chat, "--json"],
            stdin=theirs,
            stdout=subprocess.PIPE,
            stderr=theirs,
        ) as child:
            try:
                self.await_text(ours, ">")
                self.await_raw_keys(theirs)
                os.write(ours, "é модель\r".encode())
                self.await_text(ours, "cached")
                os.write(ours, b"\x04")
                messages = json.loads(child.communicate(timeout=PATIENCE)[0])["messages"]
            finally:
                child.kill()
        self.assertEqual(messages[0]["content"], "é модель")
