#include "diagnose/tests/checking.h"
#include "platform/file.h"

namespace plumb {
namespace {

using Repairs = CheckTest;

TEST_F(Repairs, EveryOddSpellingIsNotedAndBecomesTheStandardFile) {
  GgufFile standard = gguf("tiny.gguf");
  write("standard.gguf", standard);
  GgufFile wide_keys = standard;
  wide_keys.metadata.set("llama.block_count", {ValueType::u64, false, raw(uint64_t{4})});
  wide_keys.metadata.set("llama.rope.freq_base", {ValueType::f64, false, raw(10000.0)});
  const std::tuple<const char*, const GgufFile&, GgufStyle> spellings[] = {
      {"version", standard, {.version = 1}},      {"byte-order", standard, {.big_endian = true}},
      {"alignment", standard, {.alignment = 24}}, {"gaps", standard, {.gaps = {{5, 4096}}}},
      {"gaps", standard, {.reversed = true}},     {"key-type", wide_keys, {}}};
  for (const auto& [reason, file, style] : spellings) {
    SCOPED_TRACE(reason);
    write("odd.gguf", file, style);
    const std::string before = file_bytes(folder.path("odd.gguf"));
    const Json document = check("odd.gguf");
    EXPECT_EQ(codes(document, "error") + codes(document, "warning"), "");
    const Json note = finding_in(document, "refused-elsewhere");
    expect_evidence(note, std::string("engine=llama.cpp reason=") + reason);

    const Json repaired =
        plumb_json(words(text_of(note["fix"]).substr(std::string_view("plumb ").size()))).success();
    EXPECT_FALSE(repaired["changes"].items().empty());
    EXPECT_TRUE(file_bytes(folder.path("repaired.gguf")) ==
                file_bytes(folder.path("standard.gguf")));
    EXPECT_TRUE(file_bytes(folder.path("odd.gguf")) == before);
  }
  EXPECT_TRUE(succeed("repair repaired.gguf --out again.gguf")["changes"].items().empty());
  EXPECT_TRUE(file_bytes(folder.path("again.gguf")) == file_bytes(folder.path("standard.gguf")));
}

TEST_F(Repairs, PrismsBlocksGiveTheLogitsOfTheSameWeightsStoredTheStandardWay) {
  // Q2_0 whose blocks share their scale in pairs can be written either way.
  GgufFile standard = gguf("tiny.gguf");
  GgufFile fork = standard;
  for (size_t i = 0; i < fork.tensors.size(); ++i) {
    StoredTensor& tensor = fork.tensors[i];
    if (!tensor.type->quantized()) continue;
    const std::string source = content_of(tensor);
    std::string ours;
    std::string theirs;
    for (size_t at = 0; at < source.size(); at += size_t{4} * 18) {
      const std::string scale = source.substr(at, 2);
      ours += scale + source.substr(at + 2, 16) + scale + source.substr(at + 20, 16);
      theirs += scale + source.substr(at + 2, 16) + source.substr(at + 20, 16);
    }
    standard.tensors[i] = {
        tensor.name,     "", &tensor_type(TypeId::q2_0), tensor.sizes, memory_source("", ours),
        {0, ours.size()}};
    tensor = {tensor.name,       "", &prism_as_42, tensor.sizes, memory_source("", theirs),
              {0, theirs.size()}};
  }
  write("standard.gguf", standard);
  write("it's a fork.gguf", fork);

  const Json refused = plumb_json(Words{"run", "it's a fork.gguf", "--tokens", "1"})
                           .failure("block-layout-mismatch");
  EXPECT_EQ(refused["fix"].text(), R"(plumb repair 'it'\''s a fork.gguf' --out repaired.gguf)");
  plumb_json(Words{"repair", "it's a fork.gguf", "--out", "repaired.gguf"}).success();
  EXPECT_EQ(logits_hash("repaired.gguf"), logits_hash("standard.gguf"));

  write("cut.gguf", fork);
  resize("cut.gguf", size_of("cut.gguf") - 5);
  const Json document = check("cut.gguf");
  EXPECT_EQ(codes(document, "error"), "block-layout-mismatch truncated-file");
  expect_evidence(finding_in(document, "truncated-file"), "missing_bytes=5");
  EXPECT_FALSE(contains(text_of(finding_in(document, "block-layout-mismatch")["fix"]), "repair"));
}

TEST_F(Repairs, ShardsAreMerged) {
  const GgufFile whole = gguf("tiny.gguf");
  for (const uint32_t part : {0, 1, 2}) {
    GgufFile file{.metadata = part == 0 ? whole.metadata : Metadata()};
    file.metadata.set("split.no", Value::of(part));
    file.metadata.set("split.count", Value::of(3U));
    file.tensors.assign(whole.tensors.begin() + 13 * part, whole.tensors.begin() + 13 * part + 13);
    write("m-0000" + std::to_string(part + 1) + "-of-00003.gguf", file);
  }
  expect_evidence(finding_in(check("m-00002-of-00003.gguf"), "refused-elsewhere"),
                  "reason=part part=2");
  refusal("repair m-00002-of-00003.gguf --out m-00003-of-00003.gguf", "bad-usage");
  succeed("repair m-00002-of-00003.gguf --out merged.gguf");
  write("standard.gguf", whole);
  EXPECT_TRUE(file_bytes(folder.path("merged.gguf")) == file_bytes(folder.path("standard.gguf")));
}

TEST_F(Repairs, WhatWouldLoseDataIsRefusedAndLeavesNoFile) {
  make_tiny_dllama();
  write("nested.gguf", gguf("tiny.gguf"), {.nested_key = true});
  write("cut.gguf", gguf("tiny.gguf"), {.version = 1});
  resize("cut.gguf", size_of("cut.gguf") - 1);
  static constexpr TensorType unknown{77, "", 32, 18};
  GgufFile odd = gguf("tiny.gguf");
  odd.tensors.insert(odd.tensors.begin(), hole("empty", unknown, {32, 0}));
  write("odd.gguf", odd);
  folder.write("long.gguf", file_bytes(folder.path("tiny.gguf")) + std::string(5000, 'x'));
  const Words before = files();
  refusal("repair long.gguf --out out.gguf", "cannot-repair");
  refusal("repair odd.gguf --out out.gguf", "cannot-repair");
  refusal("repair nested.gguf --out out.gguf", "cannot-repair");
  refusal("repair tiny.m --out out.gguf", "cannot-repair");
  refusal("repair tiny.gguf --out tiny.gguf", "bad-usage");
  EXPECT_EQ(codes(plumb_json("repair cut.gguf --out out.gguf").json(), "error"),
            "truncated-file cannot-repair");
  EXPECT_EQ(files(), before);
}

}  // namespace
}  // namespace plumb
