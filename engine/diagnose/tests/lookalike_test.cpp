#include <filesystem>
#include <fstream>
#include <random>

#include "conformance/test_support/program.h"
#include "formats/gguf_reader.h"
#include "formats/safetensors.h"
#include "formats/sniff.h"

namespace plumb {
namespace {

using namespace std::string_literals;

const std::string lfs_pointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 5000000000\n";
const std::string gguf_start = "GGUF\3"s + std::string(19, '\0');

std::string noise(size_t count) {
  std::mt19937 random(1);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string replaced(std::string_view bytes, std::string_view from, std::string_view to) {
  std::string changed;
  for (size_t at = bytes.find(from); at != bytes.npos; at = bytes.find(from)) {
    changed.append(bytes.substr(0, at)).append(to);
    bytes.remove_prefix(at + from.size());
  }
  return changed.append(bytes);
}

std::string as_utf16(std::string_view bytes) {
  std::string wide = "\xff\xfe";
  for (const char byte : bytes) wide += {byte, '\0'};
  return wide;
}

std::string safetensors_of(const std::string& data) {
  const std::string size = std::to_string(data.size());
  std::string header =
      R"({"t":{"dtype":"U8","shape":[)" + size + R"(],"data_offsets":[0,)" + size + "]}}";
  header.resize(256, ' ');
  return "\0\1\0\0\0\0\0\0"s + header + data;
}

TEST(Lookalike, IsNamedWithItsEvidence) {
  struct Case {
    std::string bytes;
    const char* kind;
    const char* fact = "kind";
    const char* value = kind;
    const char* name = "model.gguf";
  };
  const std::string junk = noise(9000);
  const Case cases[] = {
      {"", "empty"},
      {std::string(5000, '\0') + junk, "blank"},
      {lfs_pointer, "git-lfs-pointer", "expected_bytes", "5000000000"},
      {as_utf16(replaced(lfs_pointer, "\n", "\r\n")), "git-lfs-pointer", "sha256", "4d7a"},
      {lfs_pointer, "git-lfs-pointer", "sha256", "4d7a", "model.gguf.part2of3"},
      {"# xet version 0\nfilesize = 77\nhash = 'ab'\n", "xet-pointer", "expected_bytes", "77"},
      {"/annex/objects/SHA256E-s99--ab.gguf\n", "git-annex-pointer", "expected_bytes", "99"},
      {"\xef\xbb\xbf<!-- x -->\n<HTML><Title id=a> Sign in </Title>", "html", "title", "Sign in"},
      {"<?xml version='1.0'?><feed/>", "xml"},
      {"<?xml?><Error><Code>A</Code><Message>B</Message></Error>", "error-reply", "reply", "A: B"},
      {"Entry not found", "error-reply", "reply", "Entry not found"},
      {"Access to model a/b is restricted. You must have access to it.", "error-reply"},
      {"Redirecting to https://a/b?key=secret", "error-reply", "reply",
       "Redirecting to https://a/b"},
      {R"({"error":"Invalid username"})", "error-reply", "reply", "Invalid username"},
      {"HTTP/2 302\r\na: b\r\n\r\nHTTP/2 200\r\n\r\n" + gguf_start, "http-headers", "header_bytes",
       "34"},
      {"lmgg" + junk, "ggml", "version", "null"},
      {"fmgg\1\0\0\0"s, "ggmf", "version", "1"},
      {"tjgg\3\0\0\0"s, "ggjt", "version", "3"},
      {"algg\1\0\0\0"s, "ggla"},
      {"nsgg\11\0\0\0"s, "ggsn"},
      {"qsgg\2\0\0\0"s, "ggsq"},
      {"PK\3\4" + junk, "zip"},
      {"PK\3\4" + junk.substr(0, 26) + "archive/data.pkl", "pytorch"},
      {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.", "pytorch"},
      {"\x80\x04\x95" + junk, "pickle"},
      {"\x1f\x8b\x08" + junk, "gzip"},
      {"\x28\xb5\x2f\xfd" + junk, "zstd"},
      {"\3757zXZ\0"s + junk, "xz"},
      {"BZh91AY&SY" + junk, "bzip2"},
      {"7z\xbc\xaf\x27\x1c" + junk, "7z"},
      {"Rar!\x1a\x07\x01" + junk, "rar"},
      {"a" + std::string(256, '\0') + "ustar" + std::string(250, '\0') + gguf_start, "tar"},
      {"\x08\x08\x12\x07pytorch", "onnx"},
      {"\x89HDF\r\n\x1a\n", "hdf5"},
      {"\x93NUMPY\1", "numpy"},
      {"MZqFpD='\n" + junk, "llamafile"},
      {"\177ELF\2" + junk, "executable"},
      {"MZ" + std::string(58, '\0') + "\x40\0\0\0PE\0\0"s, "executable"},
      {"d8:announce3:url", "torrent"},
      {R"({"layers":[{"mediaType":"application/vnd.ollama.image.model","digest":"sha256:ab"}]})",
       "ollama-manifest", "digest", "sha256:ab"},
      {"# made by hand\nFROM ./a.gguf\n", "ollama-modelfile", "from", "./a.gguf"},
      {"\0\5\26\7\0\2\0\0Mac OS X"s, "apple-double"},
      {"L\0\0\0\1\24\2\0"s + junk, "shortcut"},
      {as_utf16(gguf_start), "utf16-reencoded"},
      {"\xef\xbb\xbf" + gguf_start, "utf8-reencoded"},
      {junk, "later-slice", "file", "a.gguf.part2of3", "a.gguf.part2of3"},
      {junk, "later-slice", "file", "a.gguf-split-b", "a.gguf-split-b"},
      {junk, "later-slice", "file", "a.gguf.002", "a.gguf.002"},
      {junk, "unknown", "file", "a.gguf.001", "a.gguf.001"},
      {junk, "unknown", "file", "a.gguf.part", "a.gguf.part"},
      {junk + gguf_start + junk, "misordered-slices", "header_offset", "9000"},
      {"done\n" + gguf_start, "leading-data", "header_offset", "5"},
      {R"({"error":5,"message":6})", "json"},
      {"Some notes.\n", "text"},
      {junk + "GGUF" + junk, "unknown"},
  };
  for (const Case& given : cases) {
    SCOPED_TRACE(given.kind);
    const SourcePtr source = memory_source(given.name, given.bytes);
    EXPECT_TRUE(must(sniff(*source)) == FileKind::other);
    const Json facts = must_fail(read_gguf(source), Code::not_a_model).evidence;
    EXPECT_EQ(text_of(facts["kind"]), given.kind);
    EXPECT_EQ(text_of(facts[given.fact]), given.value);
  }
}

using Mishandled = ProgramTest;

TEST_F(Mishandled, ZerosAnywhereInTheTextOfAHeaderAreFound) {
  make_tiny_model();
  const std::string sound = file_bytes(folder.path("tiny.gguf"));
  const size_t tokens = sound.find("tokenizer.ggml.tokens");
  const size_t tensors = sound.find("blk.0.");
  for (const size_t start : {size_t{24}, tokens + 1000, tensors}) {
    for (size_t at = start; at < start + 60; ++at) {
      SCOPED_TRACE(at);
      const std::string holed = std::string(sound).replace(at, 512, 512, '\0');
      const Json facts =
          must_fail(read_gguf(memory_source("m", holed)), Code::zeroed_region).evidence;
      EXPECT_EQ(facts["offset"].count(), holed.find_last_not_of('\0', at) + 1);
      EXPECT_EQ(facts["end_offset"].count(), holed.find_first_not_of('\0', at));
    }
  }
  const std::string holed = safetensors_of("data").replace(20, 100, 100, '\0');
  EXPECT_EQ(must_fail(read_safetensors(memory_source("m", holed)), Code::zeroed_region)
                .evidence["zero_bytes"]
                .count(),
            100U);
}

TEST_F(Mishandled, TextModeIsNamedButAPlainCutIsNot) {
  make_tiny_model();
  const std::string gguf = file_bytes(folder.path("tiny.gguf"));
  std::string decoded;
  for (const char byte : gguf)
    decoded += (byte & 0x80) != 0 ? "\xef\xbf\xbd" : std::string(1, byte);
  const std::string weights = safetensors_of(noise(4 << 20));
  const std::pair<Status, const char*> cases[] = {
      {read_gguf(memory_source("m", replaced(gguf, "\n", "\r\n"))).status(), "lf-to-crlf"},
      {read_gguf(memory_source("m", decoded)).status(), "utf8-reencoded"},
      {read_safetensors(memory_source("m", replaced(weights, "\n", "\r\n"))).status(),
       "lf-to-crlf"},
      {read_safetensors(memory_source("m", replaced(weights, "\r\n", "\n"))).status(),
       "crlf-to-lf"},
      {read_safetensors(memory_source("m", replaced(weights, "\r", ""))).status(), "crlf-to-lf"},
  };
  for (const auto& [outcome, kind] : cases) {
    EXPECT_EQ(text_of(must_fail(outcome, Code::not_a_model).evidence["kind"]), kind);
  }
  must_fail(read_safetensors(memory_source("m", weights.substr(0, weights.size() - 64))),
            Code::truncated_file);
}

TEST_F(Mishandled, SlicesOfGigabytesInTheWrongOrder) {
  const std::string path = folder.write("big.gguf", noise(100));
  std::filesystem::resize_file(path, 1234567890);
  std::ofstream(path, std::ios::app) << gguf_start;
  std::filesystem::resize_file(path, 1234567890 + (uint64_t{4} << 30));
  const Json facts = plumb_json("inspect big.gguf").failure("not-a-model")["evidence"];
  EXPECT_EQ(facts["header_offset"].count(), 1234567890U);
}

TEST_F(Mishandled, EveryFileOfAModelIsRecognised) {
  make_tiny_model();
  const std::pair<const char*, const char*> cases[] = {
      {"a/config.json", "inspect a"},
      {"b/model.safetensors", "inspect b"},
      {"c/model.safetensors.index.json", "inspect c"},
      {"d/tokenizer.json", "tokenize d --prompt a"},
      {"e/tokenizer.model", "tokenize e --prompt a"},
      {"f.t", "tokenize tiny.gguf --tokenizer f.t --prompt a"},
  };
  folder.write("a/model.safetensors", safetensors_of("data"));
  const std::pair<std::string, const char*> contents[] = {
      {lfs_pointer, "git-lfs-pointer"},
      {R"({"error":"Entry not found"})", "error-reply"},
      {"", "empty"}};
  for (const auto& [file, command] : cases) {
    for (const auto& [bytes, kind] : contents) {
      SCOPED_TRACE(file);
      folder.write(file, bytes);
      EXPECT_EQ(text_of(plumb_json(command).failure("not-a-model")["evidence"]["kind"]), kind);
    }
  }
}

}  // namespace
}  // namespace plumb
