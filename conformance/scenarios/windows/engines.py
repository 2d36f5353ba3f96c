"""`conform --engine` with programs that plumb.exe starts."""

from running import EXE, InFolder, report, spelled


class Engines(InFolder):
    def setUp(self):
        super().setUp()
        self.original = self.folder / "original.gguf"
        report("synth", "--shape", "tiny", "--type", "f16", "--out", self.original)

    def cases(self, launch, status):
        flags = ("--engine", "openai", "--launch", launch, "--exclude", "load/past-*")
        cases = report("conform", self.original, *flags, "--threads", "1", status=status)["cases"]
        return {each["name"]: each for each in cases}

    def serving(self, model):
        return f'"{spelled(EXE)}" serve {model} --port {{port}} --threads 1'

    def test_a_sound_engine_passes(self):
        cases = self.cases("UNUSED=1 " + self.serving("{model}"), status=0)
        self.assertEqual(cases["logits/early"]["verdict"], "pass")

    def test_one_with_other_weights_fails(self):
        content = bytearray(self.original.read_bytes())
        tensors = report("inspect", self.original)["tensors"]
        down = next(each for each in tensors if each["name"] == "blk.0.ffn_down.weight")
        for at in range(down["offset"] + 1, down["offset"] + down["bytes"], 2):
            content[at] ^= 0x80
        self.model.write_bytes(content)
        cases = self.cases(self.serving(f'"{spelled(self.model)}"'), status=1)
        self.assertEqual(cases["logits/early"]["verdict"], "fail")

    def test_one_that_dies_without_a_word_is_named_with_its_exception(self):
        crashing = EXE.parent / "conformance/scenarios/portable/child_program.exe"
        if not crashing.exists():
            self.skipTest("the tests' programs are not built")
        cases = self.cases(f'"{spelled(crashing)}" crash {{model}} {{port}}', status=1)
        self.assertIn(
            "(access violation) while loading, without a word", cases["load/model"]["detail"]
        )
