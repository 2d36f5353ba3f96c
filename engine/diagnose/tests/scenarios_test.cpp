// Failures that users reported, at their real sizes. The weights are holes.
#include "diagnose/tests/checking.h"

namespace plumb {
namespace {

using Scenario = CheckTest;

TEST_F(Scenario, ASoundFileAbove2GiBThatDistributedLlamaRefusesOnWindows) {
  // Llama 3.2 3B in q40.
  const std::string header =
      spell_ints({0x0A00ABCD, 80, 1, 0xABCD00, 2, 3072,   3,  8192,   4,  28,
                  5,          24, 6, 8,        9, 128256, 10, 131072, 13, 2});
  folder.write("3b.m", header);
  resize("3b.m", header.size() + 3'383'783'424);
  const Json sound = check("3b.m");
  EXPECT_EQ(sound["ok"].boolean(), true);
  const Json note = finding_in(sound, "refused-elsewhere");
  expect_evidence(
      note, "engine=distributed-llama reason=32-bit-size misreported_missing_bytes=4294967296");
  EXPECT_TRUE(contains(text_of(note["fix"]), "WSL"));
  expect_evidence(finding_in(check("3b.m --memory-limit 125M"), "insufficient-memory"),
                  "weight_bytes=3383783424");

  resize("3b.m", uint64_t{1} << 31);
  const Json cut = check("3b.m");
  EXPECT_EQ(codes(cut, "error"), "truncated-file");
  expect_evidence(finding_in(cut, "truncated-file"),
                  "missing_bytes=1236299856 limit_bytes=2147483648");
}

TEST_F(Scenario, ADraftModelInAForksLayoutAndArchitecture) {
  const TensorType& q4_1 = tensor_type(TypeId::q4_1);
  GgufFile file;
  file.metadata.set("general.architecture", Value::of("dspark"));
  file.tensors = {hole("dspark.confidence_head.weight", q4_1, {5376, 1}),
                  hole("dspark.confidence_head.bias", tensor_type(TypeId::f32), {1}),
                  hole("token_embd.weight", prism_as_42, {5120, 248320}),
                  hole("dspark.fc.weight", q4_1, {25600, 64})};
  // Zeros alone would be damage, so the embedding gets a first row and the last matrix all of them.
  for (const auto& [index, size] : {std::pair(2, 5120 / 128 * 34), {3, 25600 * 64 / 32 * 20}}) {
    file.tensors[index].source = memory_source("weights", std::string(size, '\x11'));
    file.tensors[index].bytes = {0, static_cast<uint64_t>(size)};
  }
  write("draft.gguf", file);

  const Json document = check("draft.gguf");
  EXPECT_EQ(codes(document, "error"), "block-layout-mismatch unknown-architecture");
  const Json layout = finding_in(document, "block-layout-mismatch");
  expect_evidence(
      layout,
      "tensor=token_embd.weight block_elements=128 block_bytes=34 fork=Prism "
      "next_tensor=dspark.fc.weight next_offset=337718592 expected_next_offset=357584192");
  expect_evidence(finding_in(document, "unknown-architecture"), "architecture=dspark");
  // Repair would not make it load, so the way forward is the fork.
  EXPECT_FALSE(contains(text_of(layout["fix"]), "repair"));
  EXPECT_TRUE(contains(text_of(layout["fix"]), "PrismML-Eng/llama.cpp"));

  EXPECT_EQ(codes(succeed("repair draft.gguf --out repaired.gguf"), "warning"),
            "unknown-architecture zeroed-region");
  EXPECT_EQ(codes(check("repaired.gguf"), "error"), "unknown-architecture");
  const GgufFile repaired = gguf("repaired.gguf");
  EXPECT_EQ(repaired.tensors[3].bytes.begin - repaired.data_start, 357584192U);
}

}  // namespace
}  // namespace plumb
