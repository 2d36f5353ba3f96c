#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "formats/gguf_reader.h"
#include "formats/gguf_writer.h"

namespace plumb {
namespace {

// Files are spelled out here field by field, so that the reader is not judged by the writer alone.
std::string u32(uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof(value)}; }
std::string u64(uint64_t value) { return {reinterpret_cast<const char*>(&value), sizeof(value)}; }
std::string counted(const std::string& text) { return u64(text.size()) + text; }

std::string key_field(const std::string& name, uint32_t type, const std::string& value) {
  return counted(name) + u32(type) + value;
}

std::string tensor_field(const std::string& name, const std::vector<uint64_t>& sizes, uint32_t type,
                         uint64_t offset) {
  std::string field = counted(name) + u32(sizes.size());
  for (const uint64_t size : sizes) field += u64(size);
  return field + u32(type) + u64(offset);
}

std::string gguf_header(uint64_t tensors, uint64_t keys, const std::string& fields) {
  return "GGUF" + u32(3) + u64(tensors) + u64(keys) + fields;
}

std::string zero_padded(std::string bytes, uint64_t alignment = 32) {
  bytes.resize(round_up(bytes.size(), alignment));
  return bytes;
}

Result<GgufFile> parse_gguf(std::string bytes) {
  return read_gguf(memory_source("test.gguf", std::move(bytes)));
}

const std::string matrix_data(2 * 18, 'm');
const std::string vector_data(3 * 4, 'v');

std::string sample_header() {
  return gguf_header(2, 3,
                     key_field("count", 4, u32(7)) + key_field("name", 8, counted("é")) +
                         key_field("words", 9, u32(8) + u64(2) + counted("") + counted("word")) +
                         tensor_field("matrix", {32, 2}, 2, 0) +
                         tensor_field("vector", {3}, 0, 64));
}

std::string sample_file() {
  return zero_padded(sample_header()) + zero_padded(matrix_data) + zero_padded(vector_data);
}

TEST(Gguf, IsWrittenAsSpecifiedAndReadBack) {
  Metadata metadata;
  metadata.set("count", Value::of(false));
  metadata.set("name", Value::of("é"));
  metadata.set("words", Value::array_of(std::vector<std::string>{"", "word"}));
  metadata.set("count", Value::of(uint32_t{7}));
  const OutgoingTensor tensors[] = {
      {"matrix",
       &tensor_type(TypeId::q4_0),
       {32, 2},
       [](ByteSink& out) { return out.write(bytes_of(matrix_data)); }},
      {"vector",
       &tensor_type(TypeId::f32),
       {3},
       [](ByteSink& out) { return out.write(bytes_of(vector_data)); }},
  };
  StringSink sink;
  must(write_gguf(sink, metadata, tensors));
  EXPECT_EQ(sink.bytes, sample_file());
  EXPECT_EQ(gguf_bytes(metadata, tensors), sink.bytes.size());

  const GgufFile file = must(parse_gguf(sink.bytes));
  ASSERT_EQ(file.metadata.entries().size(), 3U);
  EXPECT_EQ(file.metadata.find("count")->integer(), 7);
  EXPECT_EQ(file.metadata.find("name")->text(), "é");
  EXPECT_EQ(file.metadata.find("words")->text(1), "word");
  ASSERT_EQ(file.tensors.size(), 2U);
  for (size_t i = 0; i < 2; ++i) {
    const StoredTensor& read = file.tensors[i];
    EXPECT_TRUE(read.name == tensors[i].name && read.type == tensors[i].type &&
                read.sizes == tensors[i].sizes);
    EXPECT_EQ(sink.bytes.substr(read.bytes.begin, read.bytes.size()),
              i == 0 ? matrix_data : vector_data);
  }
}

TEST(Gguf, ReadsEveryKindOfNumber) {
  struct Number {
    uint32_t type;
    std::string bytes;
    std::optional<int64_t> integer;
    std::optional<double> real;
  };
  const Number numbers[] = {
      {0, "\xFF", 255, 255},
      {1, "\xFF", -1, -1},
      {2, "\xFE\xFF", 65534, 65534},
      {3, "\xFE\xFF", -2, -2},
      {4, u32(UINT32_MAX), UINT32_MAX, UINT32_MAX},
      {5, u32(UINT32_MAX), -1, -1},
      {6, u32(0x3FC00000), {}, 1.5},
      {7, "\x02", {}, {}},
      {10, u64(1ULL << 63), {}, 0x1p63},
      {11, u64(UINT64_MAX), -1, -1},
      {12, u64(0x3FF8ULL << 48), {}, 1.5},
  };
  for (const auto& [type, bytes, integer, real] : numbers) {
    SCOPED_TRACE(type);
    const std::string list = u32(type) + u64(2) + std::string(bytes.size(), '\0') + bytes;
    const GgufFile file = must(
        parse_gguf(gguf_header(0, 2, key_field("one", type, bytes) + key_field("list", 9, list))));
    for (const auto& [name, value] : file.metadata.entries()) {
      const size_t last = value.is_array ? 1 : 0;
      EXPECT_EQ(value.integer(last), integer);
      EXPECT_EQ(value.real(last), real);
      EXPECT_EQ(value.boolean(last).value_or(false), type == 7);
      EXPECT_FALSE(value.real(last + 1) || value.text(last));
    }
  }
}

TEST(Gguf, AlignmentIsReadFromTheFileAndResetInACopy) {
  const std::string header = gguf_header(
      3, 1,
      key_field("general.alignment", 10, u64(256)) + tensor_field("scalar", {}, 0, 256) +
          tensor_field("empty", {0, 5}, 0, 0) + tensor_field("not run", {256}, 16, 0));
  const GgufFile file = must(parse_gguf(zero_padded(header, 256) + std::string(260, 'x')));
  EXPECT_TRUE((file.tensors.at(0).bytes == Range{512, 516}));
  EXPECT_TRUE(file.tensors.at(1).bytes.empty());
  EXPECT_TRUE((file.tensors.at(2).bytes == Range{256, 256 + 66}));

  StringSink copy;
  must(write_gguf(copy, file.metadata, {}));
  EXPECT_EQ(must(parse_gguf(copy.bytes)).metadata.find("general.alignment")->integer(), 32);
}

TEST(Gguf, BytesBesideTheBlocksOfEachRowCount) {
  constexpr uint32_t iq4_ks = 144;  // 136 bytes for 256 elements, and 4 more for the row.
  const std::string header = gguf_header(1, 0, tensor_field("t", {512, 3, 2}, iq4_ks, 0));
  const GgufFile file = must(parse_gguf(zero_padded(header) + std::string(2000, 'x')));
  EXPECT_EQ(file.tensors.at(0).bytes.size(), 6U * (2 * 136 + 4));
}

TEST(Gguf, EveryCutThatLosesDataIsRefused) {
  const std::string whole = sample_file();
  const uint64_t data_end = whole.size() - 32 + vector_data.size();
  for (uint64_t size = 1; size < data_end; ++size) {
    SCOPED_TRACE(size);
    const Json facts = must_fail(parse_gguf(whole.substr(0, size)), Code::truncated_file).evidence;
    const uint64_t missing = facts["missing_bytes"].count().value();
    EXPECT_EQ(facts["file_bytes"].count(), size);
    // Until the header is whole, only a lower bound can be known.
    if (size >= sample_header().size()) {
      EXPECT_EQ(missing, data_end - size);
    } else {
      EXPECT_TRUE(missing > 0 && size + missing <= sample_header().size()) << missing;
    }
  }
  must(parse_gguf(whole.substr(0, data_end)));
}

TEST(Gguf, MalformedFieldsAreRefused) {
  const auto keys = [](uint64_t count, const std::string& fields) {
    return gguf_header(0, count, fields);
  };
  const auto tensors = [](uint64_t count, const std::string& fields) {
    return zero_padded(gguf_header(count, 0, fields)) + std::string(256, '\0');
  };
  const std::string key = key_field("k", 4, u32(1));
  const std::string tensor = tensor_field("t", {16}, 0, 0);
  std::string endless;
  for (int depth = 0; depth < 100000; ++depth) endless += u32(9) + u64(1);
  struct Malformed {
    const char* what;
    std::string bytes;
    Code code;
  };
  using enum Code;
  const Malformed cases[] = {
      {"empty", "", not_a_model},
      {"magic", "GGUX" + sample_file().substr(4), not_a_model},
      {"version 0", "GGUF" + u32(0) + u64(0) + u64(0), unsupported_version},
      {"version 99", "GGUF" + u32(99) + u64(0) + u64(0), unsupported_version},
      {"tensor count", tensors(UINT64_MAX, tensor), limit_exceeded},
      {"key count", keys(1ULL << 32, key), limit_exceeded},
      {"name length", keys(1, u64(UINT64_MAX)), limit_exceeded},
      {"array length", keys(1, key_field("k", 9, u32(10) + u64(1ULL << 61))), limit_exceeded},
      {"absent strings", keys(1, key_field("k", 9, u32(8) + u64(1 << 24))), truncated_file},
      {"absent arrays", keys(1, key_field("k", 9, u32(9) + u64(1 << 24))), truncated_file},
      {"endless nesting", keys(1, key_field("k", 9, endless)), limit_exceeded},
      {"value type", keys(1, key_field("k", 13, u64(0))), bad_metadata},
      {"value type 256 + 4", keys(1, key_field("k", 260, u32(0))), bad_metadata},
      {"empty key", keys(1, key_field("", 4, u32(1))), bad_metadata},
      {"repeated key", keys(2, key + key), bad_metadata},
      {"alignment 0", keys(1, key_field("general.alignment", 4, u32(0))), bad_metadata},
      {"alignment 2^40", keys(1, key_field("general.alignment", 10, u64(1ULL << 40))),
       bad_metadata},
      {"alignment text", keys(1, key_field("general.alignment", 8, counted("32"))), bad_metadata},
      {"dimensions", tensors(1, counted("t") + u32(UINT32_MAX)), limit_exceeded},
      {"tensor type", tensors(1, tensor_field("t", {32}, 9999, 0)), unsupported_tensor_type},
      {"part of a block", tensors(1, tensor_field("t", {16, 2}, 2, 0)), shape_mismatch},
      {"elements wrap", tensors(1, tensor_field("t", {1ULL << 32, 1ULL << 32}, 0, 0)),
       limit_exceeded},
      {"bytes wrap", tensors(1, tensor_field("t", {1ULL << 62}, 0, 0)), limit_exceeded},
      {"offset wraps", tensors(1, tensor_field("t", {16}, 0, UINT64_MAX - 31)), bad_offset},
      {"misaligned", tensors(1, tensor_field("t", {16}, 0, 4)), bad_offset},
      {"past 4 GiB", tensors(1, tensor_field("t", {16}, 0, 1ULL << 32)), truncated_file},
      {"overlap", tensors(2, tensor_field("u", {16}, 0, 32) + tensor), bad_offset},
      {"repeated tensor", tensors(2, tensor + tensor_field("t", {16}, 0, 64)), duplicate_tensor},
  };
  must(parse_gguf(keys(1, key)));
  must(parse_gguf(tensors(1, tensor)));
  for (const auto& [what, bytes, code] : cases) {
    SCOPED_TRACE(what);
    EXPECT_EQ(must_fail(parse_gguf(bytes), code).evidence["file"].text(), "test.gguf");
  }
}

TEST(Gguf, NoChangedByteYieldsATensorOutsideTheFile) {
  const std::string whole = sample_file();
  for (size_t at = 0; at < sample_header().size(); ++at) {
    for (const char byte : {'\x00', '\x01', '\x09', '\x80', '\xFF'}) {
      std::string changed = whole;
      changed[at] = byte;
      const Result<GgufFile> file = parse_gguf(changed);
      if (!file.ok()) continue;
      for (const StoredTensor& tensor : file->tensors) {
        EXPECT_TRUE(tensor.bytes.empty() || tensor.bytes.end <= whole.size()) << at;
      }
    }
  }
}

}  // namespace
}  // namespace plumb
