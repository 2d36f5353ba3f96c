"""Vulkan, audio and images give Linux's bits."""

from running import FIXTURES, MODELS, InFolder, linux_command, report

SOUNDS = FIXTURES / "audio"


class Vulkan(InFolder):
    def test_passes_its_self_test(self):
        report("devices", "--test", "--devices", "vulkan:0")

    def test_gives_the_cpus_bits(self):
        for name in ("llama3-q4_0.gguf", "qwen35moe-q8_0.gguf"):
            expected = self.logits_hash(MODELS / name)
            for devices in ("vulkan:0", "vulkan:0,vulkan:0"):
                result = self.logits(MODELS / name, "--devices", devices)
                self.assertIn("vulkan:0", str(result["placement"]["devices"]))
                self.assertEqual(result["logits_hash"], expected)


class Media(InFolder):
    def assert_as_on_linux(self, model, *flags):
        found = self.logits_hash(model, *flags)
        self.assertEqual(found, self.logits_hash(model, *flags, on=linux_command))
        self.assertNotEqual(found, self.logits_hash(model))

    def test_hears(self):
        for clip in ("clip.wav", "clip.flac"):
            flags = ("--mmproj", SOUNDS / "ultravox.gguf", "--audio", SOUNDS / clip)
            self.assert_as_on_linux(MODELS / "llama-f32.gguf", *flags)

    def test_sees(self):
        for image in ("vision/wide.png", "images/rgb.jpg", "images/progressive.jpg"):
            self.assert_as_on_linux(FIXTURES / "vision/gemma3", "--image", FIXTURES / image)
