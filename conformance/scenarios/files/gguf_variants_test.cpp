// Every way to store a GGUF model gives the bits of the plain file.

#include <filesystem>

#include "conformance/scenarios/files/spelling.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

class GgufVariants : public FilesTest {
 protected:
  static std::string part_name(int number, int count = 3) {
    return "m-0000" + std::to_string(number) + "-of-0000" + std::to_string(count) + ".gguf";
  }

  // The first of the three parts has the keys and no tensors.
  GgufFile part(int number) const {
    GgufFile file = gguf("tiny.gguf");
    const auto total = static_cast<int32_t>(file.tensors.size());
    if (number != 1) file.metadata = {};
    file.metadata.set("split.no", {ValueType::u16, false, raw<uint16_t>(number - 1)});
    file.metadata.set("split.count", {ValueType::u16, false, raw<uint16_t>(3)});
    file.metadata.set("split.tensors.count", {ValueType::i32, false, raw(total)});
    const int32_t starts[] = {0, 0, 20, total};
    file.tensors = {file.tensors.begin() + starts[number - 1],
                    file.tensors.begin() + starts[number]};
    return file;
  }

  void write(const std::string& name, const GgufFile& file, const GgufStyle& style = {}) const {
    folder.write(name, joined(spell_gguf(file, style)));
  }

  void write_parts(const std::string& into) const {
    for (int number = 1; number <= 3; ++number) write(into + "/" + part_name(number), part(number));
  }
};

TEST_F(GgufVariants, VersionsByteOrdersAndLayouts) {
  const std::pair<const char*, GgufStyle> styles[] = {
      {"v1", {.version = 1, .nested_key = true}},
      {"v2", {.version = 2}},
      {"big-endian", {.big_endian = true, .nested_key = true}},
      {"unaligned", {.alignment = 1}},
      {"aligned-to-24", {.alignment = 24}},
      {"aligned-to-pages", {.alignment = 65536}},
      {"scattered", {.gaps = {{0, 64}, {7, 1000}}, .reversed = true}},
  };
  const std::string plain = logits_hash("tiny.gguf");
  for (const auto& [name, style] : styles) {
    SCOPED_TRACE(name);
    write(name, gguf("tiny.gguf"), style);
    EXPECT_EQ(logits_hash(name), plain);
    succeed("convert --type q4_0 --out copy.gguf " + std::string(name));
    const GgufFile copy = gguf("copy.gguf");
    EXPECT_EQ(copy.metadata.find("nested"), nullptr);
    EXPECT_TRUE(joined(spell_gguf(copy)) == joined(spell_gguf(gguf("tiny.gguf"))));
  }
}

TEST_F(GgufVariants, BigEndianTensorsReadRightlyFromAnyByte) {
  for (const std::string type : {"f16", "bf16", "q8_0"}) {
    succeed("convert tiny.gguf --out little --type " + type);
    write("big", gguf("little"), {.big_endian = true});
    StoredTensor tensor = gguf("big").tensors.at(0);
    const std::string expected = content_of(gguf("little").tensors.at(0));
    const uint64_t start = tensor.bytes.begin;
    for (const Range within : {Range{0, expected.size()}, {1, 2}, {1, 69}, {34, 35}, {33, 200}}) {
      tensor.bytes = {start + within.begin, start + within.end};
      EXPECT_TRUE(content_of(tensor) == expected.substr(within.begin, within.size())) << type;
    }
  }
}

TEST_F(GgufVariants, IntegerWidthsAndTextThatIsNotUtf8) {
  const std::string plain = logits_hash("tiny.gguf");
  for (const ValueType type : {ValueType::u16, ValueType::i32, ValueType::u64, ValueType::i64}) {
    GgufFile file = gguf("tiny.gguf");
    for (const auto& [key, value] : std::vector(file.metadata.entries())) {
      if (value.type != ValueType::u32) continue;
      file.metadata.set(key,
                        {type, false, raw(*value.integer()).substr(0, value_type_bytes(type))});
    }
    file.metadata.set("general.name", Value::of("caf\xE9"));
    file.metadata.set("\xFF\xFE", Value::of(true));
    file.metadata.set("split.count", Value::of(uint32_t{0}));
    write("\xE9.bin", file);
    EXPECT_EQ(logits_hash("\xE9.bin"), plain);
    EXPECT_EQ(text_of(succeed("tokenize \xE9.bin --prompt abc")["ids"]),
              text_of(succeed("tokenize tiny.gguf --prompt abc")["ids"]));
    EXPECT_EQ(text_of(succeed("inspect \xE9.bin")["findings"]), "[]");
  }
}

TEST_F(GgufVariants, AnyPartOrTheirFolderStandsForTheModel) {
  write_parts("parts");
  fs::create_directories(folder.path("snapshot"));
  for (int number = 1; number <= 3; ++number) {
    const std::string blob = "blobs/" + std::to_string(number * 111);
    write(blob, part(number));
    fs::create_symlink("../" + blob, folder.path("snapshot/" + part_name(number)));
  }
  fs::create_symlink("snapshot/" + part_name(2), folder.path("link"));
  const std::string plain = logits_hash("tiny.gguf");
  for (const std::string& name : Words{"parts/" + part_name(1), "parts/" + part_name(3), "parts",
                                       "snapshot/" + part_name(2), "snapshot", "link"}) {
    EXPECT_EQ(logits_hash(name), plain) << name;
  }
  succeed("convert link --type q4_0 --out whole.gguf");
  EXPECT_EQ(gguf("whole.gguf").metadata.find("split.count"), nullptr);
  EXPECT_EQ(logits_hash("whole.gguf"), plain);
  refusal("convert parts --type q4_0 --out parts/" + part_name(1), "bad-usage");
  EXPECT_EQ(refusal("inspect blobs/222", "missing-shard")["part"].count(), 2U);
}

TEST_F(GgufVariants, PartsThatAreAbsentOrDoNotBelong) {
  const auto second_with = [&](const char* key, uint32_t value) {
    GgufFile file = part(2);
    file.metadata.set(key, Value::of(value));
    return joined(spell_gguf(file));
  };
  GgufFile short_of_one = part(2);
  short_of_one.tensors.pop_back();
  GgufFile repeating = part(2);
  repeating.tensors.back() = part(3).tensors.back();
  const std::pair<std::string, const char*> seconds[] = {
      {joined(spell_gguf(part(3))), "shard-mismatch"},
      {file_bytes(folder.path("tiny.gguf")), "shard-mismatch"},
      {second_with("split.count", 4), "shard-mismatch"},
      {second_with("split.tensors.count", 100), "shard-mismatch"},
      {second_with("split.no", 3), "bad-metadata"},
      {joined(spell_gguf(short_of_one)), "shard-mismatch"},
      {joined(spell_gguf(repeating)), "duplicate-tensor"},
      {joined(spell_gguf(part(2))).substr(0, 50000), "truncated-file"},
      {"<html>", "not-a-model"},
  };
  write_parts("parts");
  for (const auto& [bytes, code] : seconds) {
    folder.write("parts/" + part_name(2), bytes);
    refusal("run parts --tokens 1", code);
  }
  fs::remove(folder.path("parts/" + part_name(1)));
  EXPECT_EQ(text_of(refusal("run --tokens 1 parts/" + part_name(3), "missing-shard")["missing"]),
            "[\"" + part_name(1) + "\"]");
}

}  // namespace
}  // namespace plumb
