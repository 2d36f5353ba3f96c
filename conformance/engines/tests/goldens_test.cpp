#include "conformance/golden.h"

#include "conformance/engines/tests/conform_fixture.h"
#include "platform/file.h"

namespace plumb {
namespace {

class Goldens : public ConformTest {
 protected:
  void record(const std::string& flags) const {
    plumb_json(Words{"golden", model} + words("--threads 1 --ctx 48 --out own.golden " + flags))
        .success();
  }

  void edit_golden(const std::function<void(Golden&)>& edit) const {
    Golden golden = must(read_golden(must(open_file(folder.path("own.golden")))));
    edit(golden);
    folder.write("own.golden", golden_bytes(golden));
  }

  // An engine that holds `path`, whatever MODEL is.
  static Words engine_with(const std::string& path) {
    return {"--golden",     "own.golden",
            "--arithmetic", "f32",
            "--engine",     "command=" + mocked("command " + shell_word(path) + " {model}")};
  }

  const Words own = words("--golden own.golden");
};

TEST_F(Goldens, AreJudgedByTheArithmeticThatTheyWereRecordedWith) {
  for (const char* name : {"llama3-q4_0.gguf", "llama3-f16.gguf"}) {
    model = std::string(PLUMB_FIXTURES "/models/") + name;
    for (const char* flags : {"--precision fast", "--cache-type f16", "--cache-type q8_0",
                              "--precision fast --cache-type f32"}) {
      SCOPED_TRACE(std::string(name) + " " + flags);
      record(flags);
      EXPECT_EQ(cases_that("pass", conform(own, "*/golden").success()), "exact/golden fast/golden");
      conform(engine_with(model), "logits/golden").success();
    }
  }
}

TEST_F(Goldens, AFastOneOfThisBuildStillShowsASmallError) {
  model = PLUMB_FIXTURES "/models/llama3-q4_0.gguf";
  record("--precision fast --cache-type q8_0");
  conform(own, "fast/golden").success();
  edit_golden([](Golden& golden) { golden.logits[100] += 0.05F; });
  failed_run(own, "fast/golden");
}

TEST_F(Goldens, AFastOneStillFailsOtherWeights) {
  plumb_json("synth --shape tiny --type q8_0 --seed 2 --out other.gguf").success();
  model = folder.path("other.gguf");
  record("--precision fast");
  plumb_json("convert tiny.gguf --type q8_0 --out ours.gguf").success();
  model = folder.path("ours.gguf");
  EXPECT_EQ(cases_that("pass", failed_run(own, "*/golden")), "");
  failed_run(engine_with(model), "logits/golden");
}

TEST_F(Goldens, ThoseOfTheFirstReleaseSayEnoughInTheirProvenance) {
  model = PLUMB_FIXTURES "/models/llama3-q4_0.gguf";
  record("--precision fast");
  edit_golden([](Golden& golden) {
    golden.provenance =
        R"({"model":"m","plumbline":"0.1.0","precision":"fast","cache_type":"f16"})";
  });
  conform(own, "*/golden").success();
  conform(engine_with(model), "logits/golden").success();
  edit_golden([](Golden& golden) { golden.provenance = "Another program, in f32."; });
  EXPECT_EQ(cases_that("fail", failed_run(own, "*/golden")), "exact/golden");
  edit_golden([](Golden& golden) { golden.provenance = R"({"plumbline":"9","precision":"fp4"})"; });
  conform(own, "*/golden").failure("unsupported-version");
}

TEST_F(Goldens, AFolderThatWeDoNotRunHasAVocabulary) {
  const std::string original = PLUMB_FIXTURES "/models/qwen3-bf16";
  model = original;
  record("");
  const uint64_t rows = must(read_golden(must(open_file(folder.path("own.golden"))))).vocabulary;
  std::filesystem::copy(original, folder.path("unknown"));
  model = folder.path("unknown");
  const auto sized = [](uint64_t size) { return "\"vocab_size\": " + std::to_string(size); };
  for (const std::string& keys :
       {sized(rows), sized(rows - 3), "\"padded_" + sized(rows + 53).substr(1),
        std::string("\"a\": 1"), sized(7) + ", \"text_config\": {" + sized(rows) + "}"}) {
    SCOPED_TRACE(keys);
    folder.write("unknown/config.json", R"({"model_type": "unheard_of", )" + keys + "}");
    EXPECT_EQ(cases_that("pass", conform(engine_with(original), "logits/*").success()),
              "logits/golden");
  }
  edit_golden([](Golden& golden) { golden.vocabulary *= 2; });
  EXPECT_TRUE(holds(detail_of("logits/golden", failed_run(engine_with(original), "logits/golden")),
                    "another vocabulary"));
}

TEST_F(Goldens, TransformersIsAskedForOneOfAModelThatWeDoNotRun) {
  const std::string original = model;
  record("");
  plumb_json("synth --shape tiny --type f32 --seed 2 --out other.gguf").success();
  const auto python = [&](const std::string& text) {
    const std::string path = folder.write("python", "#!/bin/sh\n" + text);
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    launch.variables["PLUMB_PYTHON"] = path;
  };
  const auto engine = [](const std::string& path) {
    const Words flags = engine_with(path);
    return Words(flags.begin() + 2, flags.end());
  };
  python(R"(grep -q AutoModel "$1" && test -s "$3" && test -f "$7" && cp own.golden "$5")");
  conform(engine(original), "logits/golden").failure("bad-usage", 2);  // This one we run.

  rename_architecture();
  const Json judged = conform(engine(original), "logits/*").success();
  EXPECT_EQ(cases_that("pass", judged), "logits/golden");
  EXPECT_TRUE(holds(detail_of("logits/golden", judged), "the reference is transformers"));
  EXPECT_EQ(cases_that("fail", failed_run(engine("other.gguf"), "logits/*")), "logits/golden");

  const auto reason = [&] {
    const Ending ending = conform(engine(original), "logits/*");
    EXPECT_EQ(ending.status, 3);
    return detail_of("logits/golden", ending.json());
  };
  python("echo \"ModuleNotFoundError: No module named 'torch'\" >&2; exit 1");
  EXPECT_TRUE(holds(reason(), "'torch'; install the wheel with [transformers]"));
  launch.variables["PLUMB_PYTHON"] = "absent";
  EXPECT_TRUE(holds(reason(), "absent cannot be started"));
}

TEST_F(Goldens, OneWithOtherRopeFactorsThanTheEnginesFailsNoEngine) {
  model = PLUMB_FIXTURES "/models/phi3-bf16";  // Its short factors end at a context of 128.
  const std::string engine =
      script(mocked("command \"$1\"") + R"( | sed -u '2s/"context":128/"context":256/')");
  const Words flags = own + Words{"--engine", "command=" + engine};
  record("");
  const Ending ending = conform(flags, "logits/golden");
  EXPECT_EQ(ending.status, 3);
  EXPECT_TRUE(holds(detail_of("logits/golden", ending.json()), "other rope factors"));
  plumb_json(Words{"golden", model} + words("--ctx 256 --tokens 1,2,3,4,5,6,7,8 --out own.golden"))
      .success();
  conform(flags, "logits/golden").success();
}

TEST_F(Goldens, TokensThatCannotBeToldByTheirTextAreNotCompared) {
  record("");
  const MockEngineServer server(model, MockKind::legacy_shape);
  rename_architecture();
  std::string bytes = file_bytes(model);
  folder.write("unknown.gguf", bytes.replace(bytes.find("gpt2"), 4, "what"));
  const Ending ending = conform(own + server.flag(), "logits/golden");
  EXPECT_EQ(ending.status, 3);
  EXPECT_TRUE(holds(detail_of("logits/golden", ending.json()), "by their text"));
}

}  // namespace
}  // namespace plumb
