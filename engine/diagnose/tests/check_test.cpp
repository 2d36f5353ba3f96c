#include <functional>
#include <map>

#include "diagnose/tests/checking.h"
#include "platform/file.h"

namespace plumb {
namespace {

using Check = CheckTest;

void drop_tensor(GgufFile& file, std::string_view name) {
  std::erase_if(file.tensors, [&](const StoredTensor& tensor) { return tensor.name == name; });
}

void drop_key(GgufFile& file, std::string_view key) {
  file.metadata.erase_if([&](const Metadata::Entry& entry) { return entry.key == key; });
}

TEST_F(Check, SoundModelsAreClean) {
  make_tiny_dllama();
  succeed("synth --shape tiny --type q4_k_m --out mix.gguf");
  Words models = {"tiny.gguf", "tiny.m", "mix.gguf"};
  for (const std::string& name : list_directory(PLUMB_FIXTURES "/models")) {
    models.push_back(PLUMB_FIXTURES "/models/" + name);
  }
  for (const std::string& model : models) {
    const Json document = plumb_json(Words{"check", model}).success();
    EXPECT_EQ(codes(document, "warning"), "") << model;
    EXPECT_EQ(document["runnable"].boolean(), true) << model;
  }
}

TEST_F(Check, EachFaultIsOneFindingWithItsCause) {
  struct Damage {
    std::function<void(GgufFile&)> make;
    const char* errors;
    const char* evidence;
  };
  const auto set = [](const char* key, auto value) {
    return [=](GgufFile& file) { file.metadata.set(key, Value::of(value)); };
  };
  const auto relabel = [](const TensorType& label) {
    return [&label](GgufFile& file) { tensor_in(file, "blk.1.ffn_up.weight").type = &label; };
  };
  static constexpr TensorType as_q8_0{8, "", 32, 18};
  static constexpr TensorType as_q2_k{10, "", 32, 18};
  static constexpr TensorType retired{31, "", 32, 18};
  static constexpr TensorType unknown{77, "", 32, 18};
  const Damage damages[] = {
      {set("llama.embedding_length", 512U), "shape-mismatch",
       "key=llama.embedding_length value=512 implied_value=256"},
      {set("llama.feed_forward_length", 800U), "shape-mismatch",
       "key=llama.feed_forward_length implied_value=768 count=12"},
      {set("llama.attention.head_count", 16U), "shape-mismatch",
       "key=llama.attention.head_count implied_value=8"},
      {[](GgufFile& f) { drop_key(f, "llama.attention.head_count_kv"); }, "shape-mismatch",
       "key=llama.attention.head_count_kv value=8 implied_value=2 tensor=blk.0.attn_k.weight"},
      {set("llama.block_count", 40U), "missing-tensor",
       "key=llama.block_count implied_value=4 tensor=blk.4.attn_norm.weight"},
      {set("llama.block_count", 3U), "bad-metadata",
       "key=llama.block_count value=3 implied_value=4"},
      {set("llama.rope.freq_base", -1.F), "bad-metadata", "key=llama.rope.freq_base"},
      {set("general.architecture", "llamma"), "unknown-architecture",
       "architecture=llamma implied_value=llama"},
      {set("tokenizer.ggml.pre", "no name"), "bad-tokenizer", "similar=null"},
      {[](GgufFile& f) {
         for (const char* name : {"token_embd.weight", "output.weight"}) {
           tensor_in(f, name) = hole(name, tensor_type(TypeId::q4_0), {256, 1023});
         }
       },
       "shape-mismatch", "key=tokenizer.ggml.tokens value=1024 implied_value=1023"},
      {[](GgufFile& f) { tensor_in(f, "blk.2.ffn_down.weight").sizes = {256, 768}; },
       "shape-mismatch", "tensor=blk.2.ffn_down.weight expected_shape=[768,256]"},
      {[](GgufFile& f) { drop_tensor(f, "blk.2.attn_v.weight"); }, "missing-tensor",
       "tensor=blk.2.attn_v.weight count=1"},
      {[](GgufFile& f) { f.tensors.push_back(f.tensors[3]); }, "duplicate-tensor",
       "tensor=blk.0.attn_k.weight"},
      {set("general.architecture", "qwen2"), "bad-metadata",
       "key=general.architecture value=qwen2 implied_value=llama"},
      {set("llama.attention.key_length", 64U), "shape-mismatch",
       "key=llama.attention.key_length implied_value=32"},
      {set("llama.attention.value_length", 64U), "bad-metadata",
       "key=llama.attention.value_length implied_value=32"},
      {[](GgufFile& f) {
         drop_key(f, "llama.attention.key_length");
         drop_key(f, "llama.attention.value_length");
         f.metadata.set("llama.attention.head_count", Value::of(16U));
       },
       "shape-mismatch", "key=llama.attention.head_count implied_value=8"},
      {[](GgufFile& f) {
         f.metadata.set("llama.expert_count", Value::of(8U));
         f.metadata.set("llama.expert_used_count", Value::of(2U));
       },
       "bad-metadata", "key=llama.expert_count"},
      {[](GgufFile& f) { drop_key(f, "tokenizer.ggml.tokens"); }, "bad-tokenizer",
       "key=tokenizer.ggml.tokens"},
      {[](GgufFile& f) { f.tensors.back().type = &as_q2_k; }, "block-layout-mismatch",
       "tensor=output.weight type=Q2_K bits_per_weight=4.5"},
      {relabel(as_q8_0), "block-layout-mismatch",
       "tensor=blk.1.ffn_up.weight type=Q8_0 bits_per_weight=4.5 stored_bytes=110592"},
      {relabel(as_q2_k), "block-layout-mismatch",
       "tensor=blk.1.ffn_up.weight type=Q2_K block_elements=32 block_bytes=18"},
      {relabel(retired), "unsupported-tensor-type", "type=Q4_0_4_4"},
      {relabel(unknown), "unsupported-tensor-type", "type_id=77 bits_per_weight=4.5"},
  };
  for (const auto& [make, errors, evidence] : damages) {
    SCOPED_TRACE(evidence);
    GgufFile file = gguf("tiny.gguf");
    make(file);
    write("bad.gguf", file);
    const Json document = check("bad.gguf");
    EXPECT_EQ(codes(document, "error"), errors) << text_of(document);
    EXPECT_EQ(codes(document, "warning"), "");
    expect_evidence(document["findings"].items().at(0), evidence);
    plumb_json("run bad.gguf --prompt a").failure(errors);
  }
}

TEST_F(Check, IndependentFaultsComeInOneRunWithTheFileFirst) {
  GgufFile file = gguf("tiny.gguf");
  drop_key(file, "llama.attention.layer_norm_rms_epsilon");
  drop_tensor(file, "blk.0.ffn_gate.weight");
  file.metadata.set("llama.feed_forward_length", Value::of(1024U));
  file.metadata.set("tokenizer.ggml.merges", Value::of(1U));
  file.tensors.insert(file.tensors.begin(), hole("extra", tensor_type(TypeId::f32), {8}));
  write("bad.gguf", file);
  resize("bad.gguf", size_of("bad.gguf") - 1000);
  const Json document = check("bad.gguf");
  EXPECT_EQ(codes(document, "error"),
            "truncated-file bad-metadata shape-mismatch missing-tensor bad-tokenizer");
  EXPECT_EQ(codes(document, "warning"), "unused-tensor");
  expect_evidence(finding_in(document, "truncated-file"),
                  "missing_bytes=1000 tensor=output.weight");
}

TEST_F(Check, AStrayOffsetIsBlamedOnItsOwnTensor) {
  const GgufFile file = gguf("tiny.gguf");
  const std::string sound = file_bytes(folder.path("tiny.gguf"));
  for (const StoredTensor* tensor : {&file.tensors[0], &file.tensors[9], &file.tensors.back()}) {
    const uint64_t offset = tensor->bytes.begin - file.data_start;
    const size_t entry = sound.find(raw(uint64_t{tensor->name.size()}) + tensor->name);
    const size_t field = entry + 8 + tensor->name.size() + 4 + 8 * tensor->sizes.size() + 4;
    for (const uint64_t shift : {uint64_t{1}, uint64_t{64}, uint64_t{1} << 32}) {
      folder.write("bad.gguf", std::string(sound).replace(field, 8, raw(offset + shift)));
      const Json document = check("bad.gguf");
      EXPECT_EQ(codes(document, "error"), "bad-offset") << tensor->name << " " << shift;
      expect_evidence(finding_in(document, "bad-offset"),
                      "tensor=" + tensor->name + " expected_offset=" + std::to_string(offset));
    }
  }
}

TEST_F(Check, AnUnknownForkIsSolvedForItsGeometry) {
  for (const TensorType& fork : {TensorType{2, "", 64, 34}, TensorType{2, "", 32, 20}}) {
    GgufFile file = gguf("tiny.gguf");
    for (StoredTensor& tensor : file.tensors) {
      if (tensor.type->quantized()) tensor = hole(tensor.name, fork, tensor.sizes);
    }
    write("fork.gguf", file);
    const Json document = check("fork.gguf");
    EXPECT_EQ(codes(document, "error"), "block-layout-mismatch");
    const Json evidence = finding_in(document, "block-layout-mismatch")["evidence"];
    EXPECT_EQ(evidence["block_bytes"].count().value() * fork.block_elements,
              evidence["block_elements"].count().value() * fork.block_bytes);
    plumb_json("repair fork.gguf --out out.gguf").failure("block-layout-mismatch");
  }
}

TEST_F(Check, WhatWasDoneToTheEndOfAFileIsNamed) {
  make_tiny_dllama();
  copy_fixture(PLUMB_FIXTURES "/models/llama-odd-f16", "folder");
  for (const std::string name : {"tiny.gguf", "tiny.m", "folder/model.safetensors"}) {
    SCOPED_TRACE(name);
    const std::string sound = file_bytes(folder.path(name));
    folder.write(name, sound.substr(0, sound.size() - 777));
    EXPECT_EQ(codes(check(name), "error"), "truncated-file");
    expect_evidence(finding_in(check(name), "truncated-file"), "missing_bytes=777");

    folder.write(name, sound.substr(0, 40000) + sound);
    const Json restarted = check(name);
    EXPECT_EQ(codes(restarted, "error"), "trailing-data");
    expect_evidence(finding_in(restarted, "trailing-data"), "second_copy_offset=40000");

    folder.write(name, sound + sound);
    expect_evidence(finding_in(check(name), "trailing-data"),
                    "surplus_bytes=" + std::to_string(sound.size()));
    folder.write(name, sound);
  }
}

TEST_F(Check, ACutAtAFileSystemsLimitSaysSo) {
  GgufFile file = gguf("tiny.gguf");
  file.tensors.push_back(hole("large", tensor_type(TypeId::f32), {3ULL << 29}));
  for (const auto& [size, limit] : {std::pair{0xFFFFFFFFULL, "4294967296"},
                                    {0x7FFFFFFFULL, "2147483648"},
                                    {0x90000000ULL, "null"}}) {
    write("cut.gguf", file);
    resize("cut.gguf", size);
    expect_evidence(finding_in(check("cut.gguf"), "truncated-file"),
                    std::string("limit_bytes=") + limit);
  }
}

TEST_F(Check, AMissingShardHidesNoOtherShardsFaultAndCausesNone) {
  copy_fixture(PLUMB_FIXTURES "/models/llama3-bf16", "folder");
  std::filesystem::remove(folder.path("folder/model-00001-of-00003.safetensors"));
  resize("folder/model-00002-of-00003.safetensors", 5000);
  EXPECT_EQ(codes(check("folder"), "error"), "missing-shard truncated-file");

  const GgufFile whole = gguf("tiny.gguf");
  for (const uint32_t part : {0, 2}) {
    GgufFile file{.metadata = part == 0 ? whole.metadata : Metadata()};
    file.metadata.set("split.no", Value::of(part));
    file.metadata.set("split.count", Value::of(3U));
    file.tensors.assign(whole.tensors.begin() + 13 * part, whole.tensors.begin() + 13 * part + 13);
    write("m-0000" + std::to_string(part + 1) + "-of-00003.gguf", file);
  }
  EXPECT_EQ(codes(check("m-00003-of-00003.gguf"), "error"), "missing-shard");
  resize("m-00003-of-00003.gguf", 9000);
  EXPECT_EQ(codes(check("m-00001-of-00003.gguf"), "error"), "missing-shard truncated-file");
  std::filesystem::remove(folder.path("m-00001-of-00003.gguf"));
  const Json headless = check("m-00003-of-00003.gguf");
  EXPECT_EQ(codes(headless, "error"), "missing-shard truncated-file");
  EXPECT_EQ(codes(headless, "note"), "");
}

TEST_F(Check, PartsJoinedWithCatCanBeCutApartAsTheFindingsSay) {
  const GgufFile whole = gguf("tiny.gguf");
  std::string rest;
  for (const uint32_t part : {0, 1, 2}) {
    GgufFile file{.metadata = part == 0 ? whole.metadata : Metadata()};
    file.metadata.set("split.no", Value::of(part));
    file.metadata.set("split.count", Value::of(3U));
    file.tensors.assign(whole.tensors.begin() + 13 * part, whole.tensors.begin() + 13 * part + 13);
    write("part", file);
    rest += file_bytes(folder.path("part"));
  }
  for (const auto& [joined, first] : {std::pair{"all.gguf", "m-00001-of-00003.gguf"},
                                      {"m-00002-of-00003.gguf", "m-00002-of-00003.gguf"}}) {
    folder.write(joined, rest);
    const Json document = check(joined);
    ASSERT_EQ(codes(document, "error"), "trailing-data");
    const uint64_t length =
        finding_in(document, "trailing-data")["evidence"]["second_copy_offset"].count().value();
    folder.write(first, rest.substr(0, length));
    rest.erase(0, length);
  }
  folder.write("m-00003-of-00003.gguf", rest);
  EXPECT_EQ(codes(check("m-00001-of-00003.gguf"), "error"), "");
}

TEST_F(Check, AShardSavedUnderAnothersNameIsOneFault) {
  copy_fixture(PLUMB_FIXTURES "/models/qwen2-bf16", "folder");
  folder.write("folder/model-00002-of-00002.safetensors",
               file_bytes(folder.path("folder/model-00001-of-00002.safetensors")));
  const Json document = check("folder");
  EXPECT_EQ(codes(document, "error"), "duplicate-tensor");
  expect_evidence(finding_in(document, "duplicate-tensor"),
                  "expected_file=model-00001-of-00002.safetensors");
}

TEST_F(Check, AFolderThatTransformersReadsIsSound) {
  copy_fixture(PLUMB_FIXTURES "/models/qwen2-bf16", "folder");
  for (const auto& [type, warnings] :
       {std::pair{"whisper", ""}, {"llava", ""}, {"made-up", "unknown-architecture"}}) {
    folder.write("folder/config.json", std::string(R"({"model_type": ")") + type + "\"}");
    const Json document = check("folder");
    EXPECT_EQ(codes(document, "error"), "") << type;
    EXPECT_EQ(codes(document, "warning"), warnings) << type;
  }
}

TEST_F(Check, AWrongWeightTypeInADllamaHeaderIsNoCut) {
  make_tiny_dllama();
  std::string bytes = file_bytes(folder.path("tiny.m"));
  const std::string key = raw(uint32_t{13});
  folder.write("bad.m",
               bytes.replace(bytes.find(key + raw(uint32_t{2})), 8, key + raw(uint32_t{3})));
  expect_evidence(finding_in(check("bad.m"), "bad-metadata"), "value=Q8_0 implied_value=Q4_0");
}

TEST_F(Check, AnArchitectureThatWeDoNotRunIsStillChecked) {
  const auto errors = [&](const std::map<std::string, uint32_t>& keys, uint32_t type_id = 2) {
    GgufFile file = gguf("tiny.gguf");
    file.metadata.set("general.architecture", Value::of("olmoe"));
    for (const std::string key : {"context_length", "embedding_length", "block_count"}) {
      file.metadata.set("olmoe." + key, *file.metadata.find("llama." + key));
    }
    for (const auto& [key, value] : keys) file.metadata.set("olmoe." + key, Value::of(value));
    tensor_in(file, "blk.1.ffn_up.weight").type = find_tensor_type(type_id);
    write("other.gguf", file);
    return codes(check("other.gguf"), "error");
  };
  EXPECT_EQ(errors({}), "");
  EXPECT_EQ(errors({{"block_count", 5}}), "missing-tensor");
  EXPECT_EQ(errors({{"block_count", 5}, {"nextn_predict_layers", 1}}), "");
  EXPECT_EQ(errors({{"embedding_length", 512}}), "shape-mismatch");
  EXPECT_EQ(errors({}, 31), "unsupported-tensor-type");
}

TEST_F(Check, WhatOnlyPlumblineLacksIsANoteUnlessTheModelIsToRun) {
  GgufFile mamba = gguf("tiny.gguf");
  mamba.metadata.set("general.architecture", Value::of("mamba"));
  for (const std::string key : {"context_length", "embedding_length", "block_count"}) {
    mamba.metadata.set("mamba." + key, *mamba.metadata.find("llama." + key));
  }
  write("mamba.gguf", mamba);
  GgufFile tiny = gguf("tiny.gguf");
  tensor_in(tiny, "output.weight") = hole("output.weight", *find_tensor_type("Q8_K"), {256, 1024});
  write("q8_k.gguf", tiny);
  for (const auto& [name, code] : {std::pair{"mamba.gguf", "unknown-architecture"},
                                   {"q8_k.gguf", "unsupported-tensor-type"}}) {
    const Json document = check(name);
    EXPECT_EQ(codes(document, "error"), "");
    EXPECT_EQ(finding_in(document, code)["severity"].text(), "note");
    EXPECT_EQ(document["runnable"].boolean(), false);
    EXPECT_EQ(codes(check(std::string(name) + " --ctx 64"), "error"), code);
  }
  EXPECT_EQ(codes(check("tiny.gguf --memory-limit 1M"), "error"), "insufficient-memory");

  drop_key(mamba, "mamba.block_count");
  tensor_in(mamba, "token_embd.weight") =
      hole("token_embd.weight", tensor_type(TypeId::f16), {256, 1000});
  write("mamba.gguf", mamba);
  resize("mamba.gguf", size_of("mamba.gguf") - 1);
  EXPECT_EQ(codes(check("mamba.gguf"), "error"), "truncated-file bad-metadata shape-mismatch");
}

}  // namespace
}  // namespace plumb
