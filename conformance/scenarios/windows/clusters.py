"""Roots and workers on Windows, with each other and with Linux's."""

import os
import socket
import subprocess
import unittest

from running import (
    FOREIGN,
    MODELS,
    PATIENCE,
    UNDER_WINE,
    InFolder,
    command,
    error,
    linux_command,
    report,
)

MODEL = MODELS / "llama3-q4_0.gguf"


class WithKey(InFolder):
    def setUp(self):
        super().setUp()
        self.key = self.folder / "cluster.key"
        report("keygen", "--out", self.key)

    def worker(self, *flags, on=command):
        return self.listening("worker", "--cluster-key", self.key, "--threads", "1", *flags, on=on)

    def over(self, addresses, split):
        nodes = ("--nodes", len(addresses) + 1, "--split", split, "--threads", "1")
        return ("--cluster-key", self.key, *nodes, "--workers", *addresses)


class Clusters(WithKey):
    def test_local_nodes_change_no_bit(self):
        alone = self.logits_hash(MODEL)
        for split in ("rows", "layers"):
            result = self.logits(MODEL, "--nodes", "2", "--split", split)
            self.assertEqual((result["placement"]["nodes"], result["logits_hash"]), (2, alone))

    def test_a_linux_root_takes_a_windows_worker(self):
        flags = self.over([self.worker()[1]], "rows")
        self.assertEqual(self.logits_hash(MODEL, *flags, on=linux_command), self.logits_hash(MODEL))

    def test_another_key_is_turned_away(self):
        flags = self.over([self.worker()[1]], "rows")
        self.key.unlink()
        report("keygen", "--out", self.key)
        self.assertIn("another default key", error("plan", MODEL, *flags)["message"])

    def test_a_key_replaces_no_file(self):
        before = self.key.read_bytes()
        self.assertEqual(error("keygen", "--out", self.key)["code"], "write-failed")
        self.assertEqual(self.key.read_bytes(), before)

    def test_a_worker_keeps_weights_in_a_cache_of_its_own(self):
        cache = self.folder / FOREIGN
        flags = self.over([self.worker("--cache", cache)[1]], "rows")
        self.assertEqual(self.logits_hash(MODEL, *flags), self.logits_hash(MODEL))
        self.assertGreater(len(list((cache / "chunks-v1").iterdir())), 1)
        second = error("worker", "--cache", cache, "--host", "127.0.0.1", "--port", "0")
        self.assertIn("another worker", second["message"])

    def test_a_port_is_not_shared(self):
        port = self.worker()[1].rpartition(":")[2]
        second = error("worker", "--host", "127.0.0.1", "--port", port)
        self.assertEqual(second["code"], "cannot-listen")

    def test_a_lost_worker_is_named(self):
        report("synth", "--shape", "tiny", "--type", "q4_0", "--out", self.model)
        worker, address = self.worker()
        job = ("--tokens", "1", "--ctx", "100000", "--steps", "99999", "--ignore-eos")
        line = command("run", self.model, *job, *self.over([address], "rows"))
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as root:
            try:
                root.stdout.read(4)
                worker.kill()
                errors = root.communicate(timeout=PATIENCE)[1].decode()
            finally:
                root.kill()
        self.assertEqual(root.returncode, 1)
        self.assertIn(f"worker {address} was lost", errors)

    @unittest.skipUnless(UNDER_WINE, "Windows refuses what does not fit a port's queue")
    def test_a_dropped_port_comes_with_the_command_that_opens_it(self):
        # Linux drops what comes for a port whose queue is full.
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0), backlog=0))
        self.enterContext(socket.create_connection(listener.getsockname()))
        port = listener.getsockname()[1]
        finding = error("plan", MODEL, "--timeout", "2", *self.over([f"127.0.0.1:{port}"], "rows"))
        self.assertEqual(finding["code"], "worker-unreachable")
        self.assertRegex(finding["fix"], f"netsh advfirewall .* localport={port} ")


class Report1(WithKey):
    """A Windows root with Windows and Linux workers, and distributed-llama's files."""

    def test_gives_linuxs_bits(self):
        self.model = self.folder / "model.m"
        report("synth", "--shape", "smollm2-135m", "--type", "q4_0", "--out", self.model)
        expected = self.logits_hash(self.model, on=linux_command)
        for split in ("rows", "layers"):
            addresses = [self.worker(on=on)[1] for on in (command, linux_command)]
            result = self.logits(self.model, *self.over(addresses, split))
            self.assertEqual((result["placement"]["nodes"], result["logits_hash"]), (3, expected))

    def test_a_file_above_2_gib_is_sound_and_is_planned_at_its_size(self):
        self.model = self.folder / "3b.m"
        shape = ("--shape", "llama-3.2-3b", "--type", "q4_0")
        report("synth", *shape, "--out", self.model, on=linux_command)
        size = self.model.stat().st_size
        self.assertGreater(size, 2**31)
        report("check", self.model)
        addresses = [self.worker(on=on)[1] for on in (command, linux_command, command)]
        nodes = report("plan", self.model, "--ctx", "256", *self.over(addresses, "rows"))["nodes"]
        self.assertEqual(len(nodes), 4)
        self.assertGreater(sum(each["weight_bytes"] for each in nodes), 2**31)
        os.truncate(self.model, size - 1000)
        self.assertEqual(error("check", self.model)["evidence"]["missing_bytes"], 1000)
