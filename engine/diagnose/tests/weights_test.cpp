#include "diagnose/weights.h"

#include <filesystem>

#include "base/random.h"
#include "conformance/test_support/program.h"
#include "hub/checksum.h"

namespace plumb {
namespace {

// A file of tensors back to back, whose bytes are small and finite in every format.
struct Weights {
  uint64_t add(const std::string& name, const std::string& type_name, std::vector<uint64_t> sizes) {
    const TensorType* type = find_tensor_type(type_name);
    const uint64_t begin = bytes.size();
    bytes.resize(begin + *(type != nullptr ? stored_bytes(*type, sizes) : element_count(sizes)));
    std::string pattern(251, '\0');
    for (size_t i = 0; i < pattern.size(); ++i) {
      pattern[i] = static_cast<char>(0x21 + random_bits(1, i) % 7);
    }
    for (uint64_t at = begin; at < bytes.size(); at += pattern.size()) {
      put(at, pattern.substr(0, bytes.size() - at));
    }
    StoredTensor& tensor = inspected.tensors.emplace_back();
    tensor.name = name;
    tensor.type_name = type_name;
    tensor.type = type;
    tensor.sizes = std::move(sizes);
    tensor.bytes = {begin, bytes.size()};
    return begin;
  }

  void put(uint64_t at, const std::string& text) { bytes.replace(at, text.size(), text); }
  void zero(Range range) { put(range.begin, std::string(range.size(), '\0')); }

  Findings check(size_t threads = 1, const Findings& earlier = {}) {
    const SourcePtr source = memory_source("weights", bytes);
    for (StoredTensor& tensor : inspected.tensors) tensor.source = source;
    return must(check_weights(inspected, {}, earlier, threads, ignore_progress)).findings;
  }

  Finding only_finding(Code code) {
    const Findings found = check();
    if (found.size() != 1) throw std::runtime_error(std::to_string(found.size()) + " findings");
    EXPECT_EQ(code_name(found[0].code), code_name(code));
    record_raised(code_name(code));
    EXPECT_EQ(to_text(check(3).at(0)), to_text(found[0]));
    return found[0];
  }

  std::string bytes = std::string(96, 'h');
  InspectedModel inspected;
};

const std::string f16_nan = "\x01\x7E";

TEST(Deep, FindsANonFiniteFloatInEveryType) {
  const struct {
    std::string type;
    uint64_t at;  // In a row.
    std::string bytes;
  } cases[] = {
      {"F32", 8, "\x01\x01\xC0\xFF"}, {"F16", 6, f16_nan},     {"BF16", 2, "\x80\x7F"},
      {"F64", 14, "\xF0\x7F"},        {"F8_E4M3", 5, "\xFF"},  {"F8_E5M2", 5, "\x7C"},
      {"Q4_0", 18, f16_nan},          {"Q5_1", 26, f16_nan},   {"Q8_0", 34, f16_nan},
      {"Q2_K", 82, f16_nan},          {"Q3_K", 108, f16_nan},  {"Q4_K", 146, f16_nan},
      {"Q6_K", 208, f16_nan},         {"IQ3_S", 110, f16_nan}, {"TQ1_0", 52, f16_nan},
      {"MXFP4", 17, "\xFF"},          {"IQ2_KS", 0, f16_nan},  {"IQ1_M", 53, "\xE0\x01\x70"},
      {"NVFP4", 39, "\x7F"},
  };
  for (const auto& one : cases) {
    SCOPED_TRACE(one.type);
    Weights weights;
    const uint64_t begin = weights.add("blk.0.ffn_up_exps.weight", one.type, {512, 101, 4});
    EXPECT_TRUE(weights.check().empty());
    const uint64_t row_bytes = (weights.bytes.size() - begin) / 404;
    for (const uint64_t row : {209, 403}) weights.put(begin + row * row_bytes + one.at, one.bytes);
    const Json evidence = weights.only_finding(Code::non_finite_weights).evidence;
    EXPECT_EQ(evidence["expert"].count(), 2);
    EXPECT_EQ(evidence["row"].count(), 7);
    EXPECT_EQ(evidence["count"].count(), 2);
  }
}

TEST(Deep, CodesMasksAndPackedNibblesAreNotValues) {
  Weights weights;
  weights.put(weights.add("a.weight", "Q4_0", {64, 64}) + 2, std::string(16, '\xFF'));
  weights.put(weights.add("attention.masked_bias", "F16", {1}), std::string("\0\xFC", 2));
  weights.put(weights.add("rope_freqs.weight", "BF16", {64}), "\x49\x71");
  weights.put(weights.add("b.weight", "F16", {1, 64}), f16_nan);
  weights.add("b.weight.absmax", "F32", {4});
  EXPECT_TRUE(weights.check().empty());
}

TEST(Deep, AStretchOfNoiseIsOneFindingAndManyFaultsAreBounded) {
  Weights weights;
  for (int i = 0; i < 20; ++i) weights.add(std::to_string(i) + ".weight", "F16", {64, 64});
  Weights noisy = weights;
  for (uint64_t at = 9000; at < 40000; ++at)
    noisy.bytes[at] = static_cast<char>(random_bits(2, at));
  EXPECT_EQ(noisy.only_finding(Code::non_finite_weights).evidence["tensor_count"].count(), 4);
  EXPECT_TRUE(noisy.check(1, {failure(Code::bad_offset, "", {{"file", "weights"}})}).empty());

  for (const StoredTensor& tensor : weights.inspected.tensors)
    weights.put(tensor.bytes.begin, f16_nan);
  const Findings found = weights.check();
  ASSERT_EQ(found.size(), 8);
  EXPECT_EQ(found.back().evidence["more_findings"].count(), 12);
}

TEST(Deep, OnlyAnExtremeValueIsAnOutlier) {
  Weights weights;
  const uint64_t begin = weights.add("a.weight", "F16", {64, 64});
  weights.put(begin + 128, "\x40\x56");  // 100
  EXPECT_TRUE(weights.check().empty());
  weights.put(begin + 5 * 128, "\x53\xFB");  // -60000
  const Finding finding = weights.only_finding(Code::outlier_weights);
  EXPECT_EQ(finding.severity, Severity::warning);
  EXPECT_EQ(finding.evidence["row"].count(), 5);
  EXPECT_EQ(finding.evidence["magnitude"].number(), 60000);
}

TEST(Deep, ALostSectorOfAConvolutionIsNoPrunedHead) {
  Weights pruned;
  const uint64_t begin = pruned.add("blk.0.ssm_conv1d.weight", "F32", {4, 2048});
  Weights damaged = pruned;
  pruned.zero({begin + 2048, begin + 4096});
  EXPECT_TRUE(pruned.check().empty());
  damaged.zero({2048, 2560});
  EXPECT_EQ(damaged.only_finding(Code::zeroed_region).severity, Severity::warning);
}

TEST(Deep, TellsDamageFromAModelsOwnZeros) {
  constexpr uint64_t row = 2560;
  Weights sound;
  const uint64_t table = sound.add("token_embd.weight", "F16", {row / 2, 2000});
  const uint64_t norm = sound.add("norm.weight", "F32", {2048});
  sound.add("up.bias", "F32", {2048});
  sound.add("up.weight.lora_b", "F32", {16, 256});
  const uint64_t up = sound.add("up.weight", "F16", {row / 2, 2000});
  const uint64_t down = sound.add("down.weight", "F16", {row / 2, 100});
  const uint64_t end = sound.bytes.size();
  const struct {
    const char* what;
    Range zeros;
    std::optional<Severity> severity;
    uint64_t tensors = 1;
  } cases[] = {
      {"unused tokens", {table + 10 * row, table + 300 * row}},
      {"padding, norm, bias and LoRA", {norm - 200 * row, up}},
      {"pruned rows", {up + 3 * row, up + 9 * row}},
      {"a matrix", {down, end}, Severity::warning},
      {"a sector", {10240, 10752}, Severity::error},
      {"a page across reads", {129024, 133120}, Severity::error},
      {"across stripes and tensors", {3 << 20, 9 << 20}, Severity::error, 5},
      {"the tail", {8 << 20, end}, Severity::error, 2},
      {"everything", {table, end}, Severity::error, 6},
  };
  for (const auto& one : cases) {
    SCOPED_TRACE(one.what);
    Weights weights = sound;
    weights.zero(one.zeros);
    if (!one.severity) {
      EXPECT_TRUE(weights.check().empty());
      continue;
    }
    const Finding finding = weights.only_finding(Code::zeroed_region);
    EXPECT_EQ(finding.severity, one.severity);
    EXPECT_EQ(finding.evidence["offset"].count(), one.zeros.begin);
    EXPECT_EQ(finding.evidence["zero_bytes"].count(), one.zeros.size());
    EXPECT_EQ(finding.evidence["tensor_count"].count(), one.tensors);
  }

  for (uint64_t at = down + 600; at < end; at += row) sound.zero({at, at + 1024});
  EXPECT_TRUE(sound.check().empty()) << "pruned columns";
  for (uint64_t i = 1; i <= 30; ++i) sound.zero({i << 17, (i << 17) + 4096});
  EXPECT_EQ(sound.only_finding(Code::zeroed_region).evidence["region_count"].count(), 30);
}

using DeepCommand = ProgramTest;

TEST_F(DeepCommand, VerifiesChecksumsWhereverTheyAreKept) {
  make_tiny_model();
  std::string model = file_bytes(folder.path("tiny.gguf"));
  const std::string sum = sha256_of(model);
  EXPECT_TRUE(plumb_json("check tiny.gguf --deep").success()["checksums"].items().empty());

  folder.write("a/m.gguf.sha256", "\xEF\xBB\xBF" + sum + "\n");
  folder.write("b/SHA256SUMS", sha256_of("") + "  other.gguf\r\n" + sum + " *m.gguf\r\n");
  folder.write("c/SHA256SUMS", "SHA256 (m.gguf) = " + sum + "\n");
  folder.write("d/.cache/huggingface/download/q4/m.gguf.metadata", "commit\n" + sum + "\n1.5\n");
  std::filesystem::create_symlink("hub/blobs/" + sum, folder.path("link.gguf"));
  for (const bool damaged : {false, true}) {
    if (damaged) model[model.size() - 40] ^= 1;
    for (const std::string& path : Words{"a/m.gguf", "b/m.gguf", "c/m.gguf", "d/q4/m.gguf",
                                         "sha256-" + sum, "hub/blobs/" + sum}) {
      SCOPED_TRACE(path);
      folder.write(path, model);
      const Ending ending =
          plumb_json(Words{"check", path.starts_with("hub") ? "link.gguf" : path, "--deep"});
      EXPECT_EQ(ending.json()["checksums"].items().at(0)["ok"].boolean(), !damaged);
      EXPECT_EQ(ending.status, damaged ? 1 : 0);
      EXPECT_EQ(contains(ending.out, "checksum-mismatch"), damaged);
    }
  }
}

}  // namespace
}  // namespace plumb
