// The suite is worth something only if it fails when it should.
#include <gtest/gtest.h>

#include "conformance/accuracy.h"
#include "conformance/same_bits.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

Golden golden_named(const std::string& name) {
  return must(read_golden(must(open_embedded("goldens/" + name + ".golden"))));
}

Verdict verdict_on(const Model& model, Precision precision) {
  const Golden golden = golden_named("llama3-q4_0");
  return must(judge_against_golden({model, golden.tokens}, precision, golden)).verdict;
}

TEST(Verdicts, TheUsualMistakesOfEnginesFailInBothPrecisions) {
  const Model sound = embedded_model("llama3-q4_0.gguf");
  const std::pair<const char*, void (*)(Model&)> mistakes[] = {
      {"no rope scaling", [](Model& m) { m.config.rope.divisors.clear(); }},
      {"default rope base", [](Model& m) { m.config.rope.base = 10000; }},
      {"other rope pairing",
       [](Model& m) {
         for (auto& [key, tensor] : m.tensors) tensor.order = {};
       }},
      {"gate for up",
       [](Model& m) { std::swap(m.tensors[{1, Role::gate}], m.tensors[{1, Role::up}]); }},
  };
  for (const Precision precision : {Precision::exact, Precision::fast}) {
    EXPECT_EQ(verdict_on(sound, precision), Verdict::pass);
    for (const auto& [name, make] : mistakes) {
      Model model = sound;
      make(model);
      EXPECT_EQ(verdict_on(model, precision), Verdict::fail) << name;
    }
  }
}

TEST(Verdicts, ExactNoticesAPartInAThousand) {
  Model model = embedded_model("llama3-q4_0.gguf");
  tamper(model, {0, Role::key}, [](auto& values) {
    for (float& value : values) value *= 1.001F;
  });
  EXPECT_EQ(verdict_on(model, Precision::exact), Verdict::fail);
}

TEST(Verdicts, AnotherMachinesHashFails) {
  const auto subject =
      std::make_shared<Subject>(Subject{embedded_model("llama-f32.gguf"), {1, 2, 3}});
  Findings findings;
  for (const Case& each : same_bits_cases("", subject, {Precision::fast, "0123456789abcdef"})) {
    EXPECT_EQ(must(run_case(each, findings)).verdict == Verdict::fail,
              each.name == "other-machines")
        << each.name;
  }
}

TEST(Verdicts, AGoldenKnowsItsModel) {
  const Golden golden = golden_named("llama-q8_0");
  Model model = embedded_model("llama-q8_0.gguf");
  EXPECT_TRUE(must(is_golden_of(golden, model)));
  tamper(model, {0, Role::down}, [](auto& values) { values[0] += 1; });
  EXPECT_FALSE(must(is_golden_of(golden, model)));
}

TEST(Verdicts, AGoldenOfALaterVersionIsRefused) {
  std::string bytes = must(read_all(*must(open_embedded("goldens/llama-f32.golden")), 1 << 20));
  const std::string version = R"("version":"1")";
  bytes.replace(bytes.find(version), version.size(), R"("version":"2")");
  must_fail(read_golden(memory_source("later.golden", bytes)), Code::unsupported_version);
}

}  // namespace
}  // namespace plumb
