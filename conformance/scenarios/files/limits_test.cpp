// Each limit of docs/limits.md is refused by a program that has no memory for what the file asks.

#include "base/limits.h"

#include <filesystem>

#include "conformance/scenarios/files/spelling.h"

namespace plumb {
namespace {

constexpr uint64_t mib = 1 << 20;

std::string gguf_start(uint64_t tensors, uint64_t keys) {
  return "GGUF" + raw<uint32_t>(3) + raw(tensors) + raw(keys);
}
std::string with_length(const std::string& text) { return raw<uint64_t>(text.size()) + text; }
std::string id_of(ValueType type) { return raw(static_cast<uint32_t>(type)); }
std::string array_key(const std::string& name, ValueType type, uint64_t count) {
  return with_length(name) + id_of(ValueType::array) + id_of(type) + raw(count);
}
std::string times(uint64_t count, const std::string& unit) {
  std::string text = unit;
  while (text.size() < count * unit.size()) text += text;
  text.resize(count * unit.size());
  return text;
}

class Limits : public FilesTest {
 protected:
  void SetUp() override {
#ifdef PLUMB_SANITIZED
    SKIP_EVEN_IN_CI() << "sanitizers reserve more address space than any cap allows";
#endif
    launch.address_space_limit = 192 * mib;
  }

  // Zeros follow, so that nothing is refused for being cut short.
  void write_endless(const std::string& name, const Pieces& pieces) const {
    write_sparse(folder.path(name), pieces);
    std::filesystem::resize_file(folder.path(name), 4096 * mib);
  }

  void write_long(const std::string& name, uint64_t bytes) const {
    std::filesystem::resize_file(folder.write(name, "{" + std::string(mib, ' ')), bytes);
  }

  void expect_refusal(const std::string& line, uint64_t limit) const {
    EXPECT_EQ(refusal(line, "limit-exceeded")["limit"].count(), limit) << line;
  }

  void write_tiny_with(const std::map<std::string, uint64_t>& keys,
                       const std::string& model = "tiny.gguf") const {
    GgufFile file = gguf(model);
    file.metadata.erase_if([](const auto& entry) { return entry.key.starts_with("tokenizer."); });
    for (const auto& [key, value] : keys) {
      file.metadata.set(key, Value::of(static_cast<uint32_t>(value)));
    }
    folder.write("m", joined(spell_gguf(file)));
  }
};

TEST_F(Limits, TheCapLeavesRoomForASoundModel) { succeed("check tiny.gguf"); }

TEST_F(Limits, CountsInAGgufHeader) {
  using enum ValueType;
  const std::string one_key = gguf_start(0, 1);
  const std::pair<std::string, uint64_t> headers[] = {
      {gguf_start(limits::tensors + 1, 0), limits::tensors},
      {gguf_start(0, limits::metadata_keys + 1), limits::metadata_keys},
      {one_key + raw(limits::name_bytes + 1), limits::name_bytes},
      {gguf_start(1, 0) + raw(limits::name_bytes + 1), limits::name_bytes},
      {one_key + with_length("k") + id_of(string) + raw(limits::string_bytes + 1),
       limits::string_bytes},
      {one_key + array_key("k", f64, limits::array_items + 1), limits::array_items},
      {one_key + array_key("k", array, 1) +
           times(limits::array_depth, id_of(array) + raw<uint64_t>(1)),
       limits::array_depth},
      {gguf_start(0, 2) + array_key("a", string, 1) + with_length("x") +
           array_key("b", string, limits::header_strings),
       limits::header_strings},
      {one_key + array_key("k", array, 1) + id_of(string) + raw(limits::header_strings),
       limits::header_strings},
      {gguf_start(1, 0) + with_length("t") + raw<uint32_t>(limits::tensor_dimensions + 1),
       limits::tensor_dimensions},
  };
  for (const auto& [header, limit] : headers) {
    write_endless("m", {{0, header}});
    expect_refusal("check m", limit);
  }
}

// Inner arrays are not kept, so they fill the header and not the memory.
TEST_F(Limits, TheLengthOfAGgufHeader) {
  constexpr uint64_t array_bytes = 16 * mib;
  constexpr uint64_t arrays = limits::header_bytes / array_bytes;
  Pieces pieces = {{0, gguf_start(0, 1) + array_key("k", ValueType::array, arrays)}};
  const std::string start = id_of(ValueType::u8) + raw(array_bytes);
  for (uint64_t i = 0; i < arrays; ++i) {
    pieces[pieces[0].size() + i * (start.size() + array_bytes)] = start;
  }
  write_endless("m", pieces);
  expect_refusal("check m", limits::header_bytes);
}

// A header that was nothing but these once took 2 GiB.
TEST_F(Limits, ArraysOfEmptyStrings) {
  Pieces pieces = {{0, gguf_start(0, 4)}};
  uint64_t end = pieces[0].size();
  for (const char* name : {"a", "b", "c", "d"}) {
    constexpr uint64_t count = limits::header_strings / 2 + 1;
    pieces[end] = array_key(name, ValueType::string, count);
    end += pieces[end].size() + count * sizeof(uint64_t);
  }
  write_endless("m", pieces);
  launch.address_space_limit = 448 * mib;
  EXPECT_FALSE(refusal("check m", "zeroed-region")["symptom"].is_null());
}

TEST_F(Limits, FindingsQuoteOnlyTheStartOfALongValue) {
  folder.write("m", gguf_start(0, 1) + with_length("general.architecture") +
                        id_of(ValueType::string) + with_length(std::string(4 * mib, 'a')));
  copy_fixture(PLUMB_FIXTURES "/models/llama-odd-f16", "folder");
  folder.write("folder/config.json",
               R"({"model_type": "llama", "hidden_size": [)" + times(mib / 4, "123456,") + "0]}");
  for (const char* line : {"check m", "check folder"}) {
    const Ending ending = plumb_json(line);
    EXPECT_EQ(ending.status, 1) << line;
    EXPECT_FALSE(contains(ending.out, "insufficient-memory")) << line;
    EXPECT_LT(ending.out.size(), mib) << line;
  }
}

TEST_F(Limits, TensorNamesOfAllParts) {
  constexpr uint32_t parts = 9;
  constexpr uint64_t tensors = limits::all_tensor_names_bytes / limits::name_bytes / (parts - 1);
  for (uint32_t part = 0; part < parts; ++part) {
    const std::string u32 = id_of(ValueType::u32);
    Pieces pieces = {{0, gguf_start(tensors, 2) + with_length("split.no") + u32 + raw(part) +
                             with_length("split.count") + u32 + raw(parts)}};
    uint64_t end = pieces[0].size();
    for (uint64_t i = 0; i < tensors; ++i) {
      pieces[end] = raw(limits::name_bytes) + std::to_string(part * tensors + i);
      end += sizeof(uint64_t) + limits::name_bytes;
      pieces[end] = raw<uint32_t>(1);  // Dimensions. The size, the type and the offset are 0.
      end += 24;
    }
    pieces[round_up(end, 32) - 1] = std::string(1, '\0');
    write_sparse(folder.path("m-0000" + std::to_string(part + 1) + "-of-00009.gguf"), pieces);
  }
  launch.address_space_limit = 320 * mib;
  expect_refusal("check m-00001-of-00009.gguf", limits::all_tensor_names_bytes);
}

TEST_F(Limits, TheShapeOfAModel) {
  const std::pair<const char*, uint64_t> keys[] = {
      {"llama.block_count", limits::layers},        {"llama.embedding_length", limits::width},
      {"llama.feed_forward_length", limits::width}, {"llama.expert_count", limits::experts},
      {"llama.vocab_size", limits::vocabulary},     {"llama.context_length", limits::context}};
  for (const auto& [key, limit] : keys) {
    write_tiny_with({{key, limit + 1}});
    expect_refusal("check m", limit);
  }
  write_tiny_with({{"llama.attention.head_count", limits::width / 16}});
  EXPECT_EQ(refusal("check m", "limit-exceeded")["heads"].count(), limits::width / 16);
  copy_fixture(PLUMB_FIXTURES "/models/qwen35moe-q8_0.gguf", "mixture.gguf");
  write_tiny_with({{"qwen35moe.expert_count", limits::experts / 2}}, "mixture.gguf");
  EXPECT_EQ(refusal("check m", "limit-exceeded")["experts"].count(), limits::experts / 2);
  write_tiny_with({{"split.count", 100000}});
  EXPECT_EQ(text_of(refusal("check m", "bad-metadata")["key"]), "split.count");
}

TEST_F(Limits, DistributedLlamaFiles) {
  write_endless("m.m", {{0, spell_ints({0x0A00ABCD, INT32_MAX - 7})}});
  expect_refusal("check m.m", limits::metadata_keys);
  write_endless("m.t", {{0, spell_ints({0x567124, 24, 0, 1, 1, limits::vocabulary + 1})}});
  expect_refusal("check m.t", limits::vocabulary);
}

TEST_F(Limits, JsonFiles) {
  copy_fixture(PLUMB_FIXTURES "/models/llama-odd-f16", "m");
  const auto list_of = [](uint64_t items) { return "[" + times(items - 1, "0,") + "0]"; };
  write_long("m/tokenizer.json", limits::vocabulary_json_bytes + 1);
  expect_refusal("check m", limits::vocabulary_json_bytes);
  folder.write("m/tokenizer.json", list_of(limits::vocabulary_json_values));
  expect_refusal("check m", limits::vocabulary_json_values);
  std::filesystem::remove(folder.path("m/tokenizer.json"));

  folder.write("m/model.safetensors", with_length("{\"a\":" + list_of(limits::json_values) + "}"));
  expect_refusal("check m", limits::json_values);
  copy_fixture(PLUMB_FIXTURES "/models/llama-odd-f16/model.safetensors", "sound");
  std::filesystem::rename(folder.path("sound"), folder.path("m/model.safetensors"));

  write_long("m/config.json", limits::config_bytes + 1);
  expect_refusal("check m", limits::config_bytes);
  folder.write("m/config.json", times(limits::json_depth + 1, "["));
  expect_refusal("check m", limits::json_depth);
}

TEST_F(Limits, AddedTokens) {
  launch.address_space_limit = 448 * mib;  // The list is parsed before it is counted.
  folder.write("m/vocab.json", R"({"a": 0})");
  folder.write("m/merges.txt", "");
  folder.write("m/added_tokens.json", "{" + times(limits::added_tokens, R"("b":1,)") + R"("b":1})");
  expect_refusal("tokenize m --prompt a", limits::added_tokens);
}

TEST_F(Limits, ASafetensorsHeader) {
  copy_fixture(PLUMB_FIXTURES "/models/llama-odd-f16", "m");
  write_endless("m/model.safetensors", {{0, raw(limits::json_bytes + 1) + "{\""}});
  expect_refusal("check m", limits::json_bytes);
  folder.write("m/model.safetensors",
               with_length("{\"" + times(limits::name_bytes + 1, "t") + "\":0}"));
  expect_refusal("check m", limits::name_bytes);
}

TEST_F(Limits, InputsAndThreads) {
  write_long("long", limits::text_bytes + 1);
  expect_refusal("tokenize tiny.gguf --file long", limits::text_bytes);
  expect_refusal("run tiny.gguf --tokens-file long", limits::text_bytes);
  refusal("run tiny.gguf --tokens 1 --threads " + std::to_string(limits::threads + 1), "bad-usage");
}

TEST(LimitsOfShards, TensorsAreCountedTogether) {
  const std::vector<StoredTensor> shard(1024, {.source = memory_source("shard", "")});
  TensorTally tally;
  for (uint64_t i = 0; i < limits::tensors / shard.size(); ++i) must(tally.add(shard));
  must_fail(tally.add(std::span(shard).first(1)), Code::limit_exceeded);
}

// The largest real vocabularies have 262,144 tokens and 850,000 merges. In JSON a token is a key
// and an id, and a merge a list of two strings.
static_assert(10 * (262144 + 850000) < limits::header_strings);
static_assert(10 * (2 * 262144 + 3 * 850000) < limits::vocabulary_json_values);

}  // namespace
}  // namespace plumb
