// distributed-llama's files and command lines.

#include <filesystem>

#include "conformance/scenarios/files/spelling.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "load/synth.h"

namespace plumb {
namespace {

using Keys = std::map<int32_t, int32_t>;

// The tiny shape in the keys of April 2024, with `changes`.
std::string keyed_header(Keys changes = {}, int32_t magic = 0x0A00ABCD) {
  changes.merge(Keys{{0, 0},
                     {1, 0xABCD00},
                     {2, 256},
                     {3, 768},
                     {4, 4},
                     {5, 8},
                     {6, 2},
                     {7, 0},
                     {8, 0},
                     {9, 1024},
                     {10, 2048}});
  std::string header = spell_ints({magic, static_cast<int32_t>(8 + 8 * changes.size())});
  for (const auto& [key, value] : changes) header += spell_ints({key, value});
  return header;
}

class Dllama : public FilesTest {
 protected:
  uint64_t write(const std::string& name, const std::string& header,
                 std::optional<uint64_t> unused_bytes = {}) const {
    const std::string bytes =
        joined(spell_dllama(header, gguf("loose.gguf").tensors, unused_bytes));
    folder.write(name, bytes);
    return bytes.size();
  }

  Result<uint64_t> write_model(const Model& model, TypeId type, const std::string& name) {
    const Conversion conversion{&tensor_type(type), nullptr, folder.path(name)};
    if (name.ends_with(".m")) {
      return convert_to_dllama(model, nullptr, conversion, ignore_progress, warnings);
    }
    return convert_to_gguf(model, must(describe_for_gguf(model, nullptr, warnings)), conversion,
                           ignore_progress, warnings);
  }

  static NamedShape small(std::string_view architecture) {
    return {"small", architecture, {64, 96, 2, 4, 2, 32, 256, 128, 1e-6F, {500000}}};
  }

  Findings warnings;
};

TEST_F(Dllama, EveryFormGivesTheBitsOfGguf) {
  int32_t type_number = 0;
  for (const std::string type : {"f32", "f16", "q40", "q80"}) {
    SCOPED_TRACE(type);
    make_tiny_dllama(type);
    write("current", keyed_header({{11, 1}, {12, 10000}, {13, type_number++}, {19, 32}, {20, 5}}));
    EXPECT_TRUE(file_bytes(folder.path("current")) == file_bytes(folder.path("tiny.m")));
    write("untyped", keyed_header());
    write("first-keyed", keyed_header({}, static_cast<int32_t>(0xABABCDAB)));
    write("fixed", spell_ints({0xABCD00, 256, 768, 4, 8, 2, 0, 0, 1024, 2048}));
    write("bare", spell_ints({256, 768, 4, 8, 2, -1024, 2048}), 2048 * 32 * 4);
    const std::string expected = logits_hash("loose.gguf");
    for (const char* form : {"current", "untyped", "first-keyed", "fixed", "bare"}) {
      EXPECT_EQ(logits_hash(form), expected) << form;
    }
    EXPECT_EQ(logits_hash("untyped --weights-float-type " + type), expected);
  }
}

TEST_F(Dllama, ArchitecturesAndRopeSurviveTheWayThereAndBack) {
  NamedShape llama3 = small("llama");
  llama3.tied = true;
  llama3.keys.rope.divisors = llama3_divisors(500000, 16, {8, 1, 4, 64});
  NamedShape mixture = small("qwen3moe");
  mixture.keys.experts = {4, 2};
  for (const NamedShape& named : {llama3, small("qwen3"), mixture}) {
    SCOPED_TRACE(named.architecture);
    must(write_model(synthetic_model(named, 1), TypeId::q4_0, "first.gguf"));
    succeed("convert first.gguf --type q40 --out second.m");
    succeed("convert second.m --type q40 --out third.gguf");
    EXPECT_EQ(logits_hash("second.m"), logits_hash("first.gguf"));
    EXPECT_EQ(logits_hash("third.gguf"), logits_hash("first.gguf"));
  }
  succeed("synth --shape tiny --type q40 --out own.m");  // Its embedding was never quantized.
  succeed("convert own.m --type q40 --out own.gguf");
  EXPECT_EQ(logits_hash("own.gguf"), logits_hash("own.m"));
}

TEST_F(Dllama, RopeOfHalvesTakesRowsAsStored) {
  make_tiny_dllama();
  write("halves", keyed_header({{18, 1}, {14, 1}}));
  const Model model = must(must(open_model(folder.path("halves")))->model(warnings));
  EXPECT_TRUE(model.tensors.at({.role = Role::query}).order.is_plain());
  EXPECT_TRUE(model.config.rope.divisors.empty());
  write("scaled", keyed_header({{18, 1}, {14, 8}}));
  must_fail(must(open_model(folder.path("scaled")))->model(warnings), Code::unsupported_feature);
}

TEST_F(Dllama, WhatTheFormatCannotHoldIsRefused) {
  const std::pair<const char*, void (*)(Hyperparameters&)> cases[] = {
      {"qwen2", [](Hyperparameters&) {}},
      {"llama", [](Hyperparameters& s) { s.experts = {4, 2}; }},
      {"qwen3moe", [](Hyperparameters& s) { s.experts = {4, 2, false}; }},
      {"llama", [](Hyperparameters& s) { s.norm_epsilon = 1e-4F; }},
      {"llama", [](Hyperparameters& s) { s.rope.base = 10000.5; }},
      {"llama", [](Hyperparameters& s) { s.rope.factor = 2; }},
      {"llama", [](Hyperparameters& s) { s.rope.divisors.assign(16, 1.5F); }},
      {"llama", [](Hyperparameters& s) { s.logit_cap = 30; }},
      {"llama", [](Hyperparameters& s) { s.own_score_scale = 1; }},
  };
  for (const auto& [architecture, change] : cases) {
    NamedShape named = small(architecture);
    change(named.keys);
    must_fail(write_model(synthetic_model(named, 1), TypeId::f32, "x.m"),
              Code::unsupported_feature);
  }
  refusal("convert " PLUMB_FIXTURES "/models/llama-odd-f16 --type f32 --out x.m",
          "unsupported-feature");
  refusal("convert tiny.gguf --type bf16 --out x.m", "unsupported-tensor-type");
  refusal("convert tiny.gguf --type q40 --output-type q80 --out x.m", "unsupported-feature");
  launch.file_size_limit = 1 << 20;
  refusal("convert tiny.gguf --type q40 --out x.m", "disk-full");
  EXPECT_EQ(files(), Words{"tiny.gguf"});

  NamedShape sliding = small("llama");
  sliding.keys.window = {16, {true, true}};
  must(write_model(synthetic_model(sliding, 1), TypeId::f32, "x.m"));
  EXPECT_EQ(succeed("inspect x.m")["metadata"]["max_seq_len"].count(), 16U);
}

TEST_F(Dllama, BadHeadersAreNamed) {
  make_tiny_dllama();
  const std::tuple<std::string, const char*, const char*> cases[] = {
      {keyed_header({{1, 0xABCD01}, {7, 8}, {8, 2}}), "unknown-architecture", "Grok-1"},
      {spell_ints({0xABCD01, 256, 768, 4, 8, 2, 8, 2, 1024, 2048}), "unknown-architecture",
       "Grok-1"},
      {keyed_header({{1, 0xABCD02}, {7, 8}, {8, 2}}), "unknown-architecture", "Mixtral"},
      {keyed_header({{1, 7}}), "unknown-architecture", "0x7"},
      {keyed_header({{22, 1}}), "bad-metadata", "22"},
      {keyed_header({{5, 0}}), "bad-metadata", "n_heads"},
      {keyed_header({{9, -1}}), "bad-metadata", "vocab_size"},
      {keyed_header({{7, 8}}), "bad-metadata", "n_experts"},
      {keyed_header({{12, 0}}), "bad-metadata", "rope_theta"},
      {keyed_header({{14, 8}}), "bad-metadata", "low_freq"},
      {keyed_header({{18, 3}}), "bad-metadata", "rope_type"},
      {keyed_header({{20, 7}}), "bad-metadata", "norm_epsilon"},
      {keyed_header({{4, 3}, {13, 2}}), "bad-metadata", "surplus_bytes"},
      {keyed_header({{4, INT32_MAX}}), "limit-exceeded", "n_layers"},
      {keyed_header({{13, -1}}), "unsupported-tensor-type", "-1"},
      {keyed_header({{3, 770}, {13, 2}}), "shape-mismatch", "ffn_down"},
      {spell_ints({0x0A00ABCD, -8}), "bad-metadata", "header_bytes"},
  };
  for (const auto& [header, code, mentions] : cases) {
    write("bad", header);
    const std::string evidence = text_of(refusal("run bad --tokens 1", code));
    EXPECT_TRUE(contains(evidence, mentions)) << evidence;
  }
}

TEST_F(Dllama, ACutFileGetsItsExactShortfall) {
  make_tiny_dllama();
  for (const std::string& header : {keyed_header({{13, 2}}), keyed_header()}) {
    const uint64_t size = write("cut", header);
    for (const uint64_t kept : {size - 1, size / 2, header.size()}) {
      std::filesystem::resize_file(folder.path("cut"), kept);
      EXPECT_EQ(refusal("inspect cut", "truncated-file")["missing_bytes"].count(), size - kept);
    }
    for (uint64_t kept = header.size() - 1; kept > 0; --kept) {
      std::filesystem::resize_file(folder.path("cut"), kept);
      must_fail(open_model(folder.path("cut")), Code::truncated_file);
    }
  }
}

TEST_F(Dllama, ALlama2cCheckpointIsNotTakenForTheOldestForm) {
  make_tiny_dllama("f32");
  Pieces pieces = spell_dllama(spell_ints({256, 768, 4, 8, 2, -1024, 2048}),
                               gguf("loose.gguf").tensors, 2048 * 32 * 4);
  const std::string ones = spell_ints(std::vector<int32_t>(4 * 256, 0x3F800000));
  folder.write("own-output", joined(pieces).replace(28 + 1024 * 256 * 4, ones.size(), ones));
  pieces.rbegin()->second.clear();
  folder.write("tied", joined(pieces));
  refusal("inspect own-output", "not-a-model");
  refusal("inspect tied", "not-a-model");
}

TEST_F(Dllama, TokenizersAreFoundGivenOrRefused) {
  make_tiny_dllama();
  const auto ids = [&](const std::string& model) {
    return text_of(succeed("tokenize --prompt plumb " + model)["ids"]);
  };
  for (const char* copy : {"alone.m", "dllama_model_x.m"})
    copy_fixture(folder.path("tiny.m"), copy);
  copy_fixture(folder.path("tiny.t"), "dllama_tokenizer_x.t");
  succeed("convert tiny.m --type q40 --out back.gguf");
  for (const char* model : {"tiny.t", "tiny.m", "dllama_model_x.m", "alone.m --tokenizer tiny.t",
                            "alone.m --tokenizer tiny.gguf", "back.gguf"}) {
    EXPECT_EQ(ids(model), ids("tiny.gguf")) << model;
  }
  EXPECT_EQ(succeed("inspect tiny.t")["metadata"]["n_tokens"].count(), 1024U);
  refusal("run alone.m --prompt a", "bad-tokenizer");
  refusal("run tiny.t --prompt a", "wrong-file-role");
  refusal("run tiny.m --tokenizer absent.t --prompt a", "file-not-found");
  refusal("convert alone.m --tokenizer tiny.t --type f32 --out tiny.m", "bad-usage");

  for (const uint64_t rows : {512, 2048}) {
    NamedShape other = small("llama");
    other.keys.vocabulary = rows;
    must(write_model(synthetic_model(other, 1), TypeId::f32, "other.m"));
    refusal("run other.m --tokenizer tiny.t --prompt a", "tokenizer-mismatch");
  }
}

TEST_F(Dllama, ItsCommandLinesCarryOver) {
  make_tiny_dllama();
  const std::string line =
      "inference --model tiny.m --tokenizer tiny.t --tokens 1,2,3 --nthreads 2 --max-seq-len 64 "
      "--weights-float-type q40 --temperature 0.8 --topp 0.9 --seed 5 --net-turbo 0 ";
  const Json theirs = succeed(line + "--buffer-float-type q80 --steps 8");
  const Json ours = succeed(
      "run tiny.m --tokens 1,2,3 --temperature 0.8 --top-p 0.9 --seed 5 --steps 6 --ignore-eos");
  EXPECT_EQ(text_of(theirs["ids"]), text_of(ours["ids"]));
  const Json placement = succeed(
      line +
      "--buffer-float-type f32 --steps 3 --nodes 1 --split layers --devices cpu")["placement"];
  EXPECT_EQ(placement["precision"].text(), "exact");
  EXPECT_EQ(placement["split"].text(), "layers");

  const std::pair<const char*, const char*> refused[] = {
      {"--steps 2", "bad-usage"},
      {"--weights-float-type f32", "bad-usage"},
      {"--model tiny.gguf --weights-float-type f32", "bad-usage"},
      {"--buffer-float-type f32 --precision fast", "bad-usage"},
      {"--nodes 0", "bad-usage"},
      {"--workers 127.0.0.1:0", "bad-usage"},
      {"--devices cuda:0", "device-unavailable"},
      {"--gpu-index 99", "device-unavailable"},
  };
  for (const auto& [flags, code] : refused) refusal(line + flags, code);
}

TEST_F(Dllama, AStatedTypeIsCheckedWhenTheFirstLayerHasNoAttention) {
  folder.write("lfm2.gguf", file_bytes(PLUMB_FIXTURES "/models/lfm2-q8_0.gguf"));
  const std::string line = "logits --model lfm2.gguf --tokens 1,2 --weights-float-type ";
  refusal(line + "f32", "bad-usage");
  succeed(line + "q80 --out logits.npy");
}

}  // namespace
}  // namespace plumb
