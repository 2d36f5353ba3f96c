// The formats of the Python world, and telling formats apart.

#include "formats/safetensors.h"

#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "formats/npy.h"
#include "formats/sniff.h"
#include "platform/file.h"

namespace plumb {
namespace {

std::string safetensors_bytes(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header +
         std::string(data_bytes, 'x');
}

std::string entry_text(const std::string& name, const std::string& shape,
                       const std::string& offsets, const std::string& dtype = "F32") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" +
         offsets + "}";
}

std::string file_with_tensor(const std::string& name) {
  return safetensors_bytes("{" + entry_text(name, "[2]", "[0,8]") + "}", 8);
}

Result<SafetensorsFile> parse_safetensors(std::string bytes) {
  return read_safetensors(memory_source("test.safetensors", std::move(bytes)));
}

TEST(Safetensors, ListsTensorsFastestAxisFirst) {
  const std::string header = R"({"__metadata__":{"format":"pt"},)" +
                             entry_text("matrix", "[2,3]", "[4,16]", "BF16") + "," +
                             entry_text("mask", "[4]", "[0,4]", "BOOL") + "}   ";
  const SafetensorsFile file = must(parse_safetensors(safetensors_bytes(header, 16)));
  EXPECT_EQ(file.metadata["format"].text(), "pt");
  ASSERT_EQ(file.tensors.size(), 2U);
  const StoredTensor& matrix = file.tensors[0];
  EXPECT_EQ(matrix.type, &tensor_type(TypeId::bf16));
  EXPECT_EQ(matrix.sizes, (std::vector<uint64_t>{3, 2}));
  EXPECT_TRUE((matrix.bytes == Range{8 + header.size() + 4, 8 + header.size() + 16}));
  EXPECT_EQ(file.tensors[1].type, nullptr);
  EXPECT_EQ(file.tensors[1].type_name, "BOOL");
}

TEST(Safetensors, EveryCutIsRefused) {
  const std::string whole = file_with_tensor("t");
  const uint64_t header_end = whole.size() - 8;
  for (uint64_t size = 1; size < whole.size(); ++size) {
    const Finding cut = must_fail(parse_safetensors(whole.substr(0, size)), Code::truncated_file);
    const uint64_t known_end = size < 8 ? 8 : size < header_end ? header_end : whole.size();
    EXPECT_EQ(cut.evidence["missing_bytes"].count(), known_end - size) << size;
  }
}

TEST(Safetensors, MalformedHeadersAreRefused) {
  using enum Code;
  const std::string sound = entry_text("t", "[2]", "[0,8]");
  const std::pair<std::string, Code> cases[] = {
      {sound + ",", bad_metadata},
      {R"("t":7)", bad_metadata},
      {R"("t":{"shape":[2],"data_offsets":[0,8]})", bad_metadata},
      {entry_text("t", "[-2]", "[0,8]"), bad_metadata},
      {entry_text("t", "[2.5]", "[0,8]"), bad_metadata},
      {entry_text("t", "[2]", "[8]"), bad_metadata},
      {entry_text("t", "[2]", "[0,8,16]"), bad_metadata},
      {entry_text("t", "[2]", "[8,0]"), bad_offset},
      {entry_text("t", "[2]", "[18446744073709551607,18446744073709551615]"), bad_offset},
      {entry_text("t", "[3]", "[0,8]"), shape_mismatch},
      {entry_text("t", "[4611686018427387906]", "[0,8]"),
       shape_mismatch},  // 4 times it wraps to 8.
      {entry_text("t", "[4294967296,4294967296]", "[0,0]"), limit_exceeded},
      {sound + "," + entry_text("u", "[2]", "[4,12]"), bad_offset},
      {sound + "," + entry_text("t", "[2]", "[8,16]"), duplicate_tensor},
  };
  for (const auto& [entries, code] : cases) {
    SCOPED_TRACE(entries);
    must_fail(parse_safetensors(safetensors_bytes("{" + entries + "}", 16)), code);
  }
  must_fail(parse_safetensors(safetensors_bytes("[]", 16)), not_a_model);
  must_fail(parse_safetensors(file_with_tensor("t").replace(3, 1, "\x7F")), limit_exceeded);
}

Result<std::vector<StoredTensor>> read_safetensors_folder(const Folder& folder) {
  SafetensorsFile all = TRY(examine_safetensors_folder(folder));
  TRY(first_error(all.faults));
  return std::move(all.tensors);
}

class Shards : public testing::Test {
 protected:
  Result<std::vector<StoredTensor>> read_with_index(const Json::Object& weight_map) {
    scratch.write("model/model.safetensors.index.json",
                  to_json_text(Json::Object{{"weight_map", weight_map}}));
    return read_safetensors_folder(*disk_folder(scratch.path("model")));
  }

  ScratchFolder scratch;
};

TEST_F(Shards, AreReadTogether) {
  scratch.write("model/one", file_with_tensor("a"));
  const std::string second = scratch.write("model/below/two", file_with_tensor("b"));
  const auto tensors = must(read_with_index({{"a", "one"}, {"b", "below/two"}}));
  ASSERT_EQ(tensors.size(), 2U);
  EXPECT_EQ(tensors[tensors[0].name == "b" ? 0 : 1].source->name(), second);

  scratch.write("model/below/two", file_with_tensor("a"));
  must_fail(read_with_index({{"a", "one"}, {"b", "below/two"}}), Code::duplicate_tensor);
}

TEST_F(Shards, ThatAreMissingAreAllNamed) {
  must_fail(read_safetensors_folder(*disk_folder(scratch.path())), Code::not_a_model);
  must_fail(read_with_index({}), Code::bad_metadata);
  scratch.write("model/2", file_with_tensor("b"));
  const Finding finding =
      must_fail(read_with_index({{"a", "1"}, {"b", "2"}, {"c", "3"}}), Code::missing_shard);
  EXPECT_EQ(to_json_text(finding.evidence["missing"]), R"(["1","3"])");
}

TEST_F(Shards, CannotLieOutsideTheFolder) {
  const std::string outside = scratch.write("outside", file_with_tensor("a"));
  scratch.write("model/below/one", file_with_tensor("a"));
  for (const Json& name : Json::Array{"../outside", "below/../../outside", outside, "..", "", 7,
                                      std::string("below/one\0x", 11), R"(..\outside)",
                                      R"(\\host\share)", "C:outside"}) {
    SCOPED_TRACE(to_json_text(name));
    must_fail(read_with_index({{"a", name}}), Code::bad_metadata);
  }
}

TEST(Sniff, GoesByContent) {
  const std::pair<std::string, FileKind> cases[] = {
      {"GGUF and more", FileKind::gguf},
      {"GG", FileKind::gguf},
      {file_with_tensor("t"), FileKind::safetensors},
      {"", FileKind::other},
      {R"({"json":{}})", FileKind::other},
  };
  for (const auto& [bytes, kind] : cases) {
    EXPECT_TRUE(must(sniff(*memory_source("model.gguf", bytes))) == kind) << bytes;
  }
}

TEST(Sniff, LookalikesGetAFixOfTheirOwn) {
  const auto fix_for = [](const std::string& bytes) {
    return must_fail(Status(not_a_model(*memory_source("m", bytes))), Code::not_a_model).fix;
  };
  const std::string lookalikes[] = {"version https://git-lfs.github.com/spec/v1",
                                    "\n<!DOCTYPE html>",
                                    "PK\3\4",
                                    "\x1F\x8B\x08",
                                    "tjgg\3",
                                    std::string(100, '\0'),
                                    ""};
  for (const std::string& bytes : lookalikes) EXPECT_NE(fix_for(bytes), fix_for("other")) << bytes;
}

TEST(Npy, HeaderIsAsNumPyWritesIt) {
  std::string expected("\x93NUMPY\x01\x00\x76\x00", 10);
  expected += "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 49152), }";
  expected.resize(127, ' ');
  EXPECT_EQ(npy_header(3, 49152), expected + "\n");
  EXPECT_EQ(npy_header(UINT64_MAX, UINT64_MAX).size(), 128U);
}

}  // namespace
}  // namespace plumb
