// Files past 2, 4 and 8 GiB, which a size or an offset of 32 bits anywhere would misjudge.

#include "conformance/scenarios/portable/huge_model.h"

#include <algorithm>
#include <fstream>
#include <limits>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "diagnose/weights.h"
#include "load/check.h"
#include "load/open_model.h"
#include "load/repair.h"
#include "platform/file.h"
#include "platform/process.h"

namespace plumb {
namespace {

constexpr uint64_t gibibyte = uint64_t{1} << 30;

class HugeFiles : public testing::Test {
 protected:
  HugeFiles() { std::filesystem::create_directory(standard_path(folder)); }

  static Model sound_model_at(const std::string& path) {
    Findings warnings;
    return must(checked_model(*must(open_model(path)), warnings));
  }

  static Findings findings_at(const std::string& path) {
    return examine(*must(open_model(path, {.keep_damaged = true})), true).findings;
  }

  ScratchFolder scratch;
  std::string folder = scratch.path("Modèle модель 🦙");  // No code page has all of these.
};

using HugeCase = std::tuple<HugeFormat, uint64_t>;

class EveryHugeFile : public HugeFiles, public testing::WithParamInterface<HugeCase> {
 protected:
  HugeFormat format = std::get<0>(GetParam());
  uint64_t boundary = std::get<1>(GetParam()) * gibibyte;
  HugeModel huge{format, boundary};
};

TEST_P(EveryHugeFile, IsSoundAndGivesItsOwnRows) {
  const std::string path = huge.write(folder);
  for (const Finding& finding : findings_at(path)) {
    EXPECT_EQ(finding.severity, Severity::note) << to_text(finding);
  }
  const Model model = sound_model_at(path);
  const Tensor& query = model.tensors.at({.role = Role::query});
  EXPECT_TRUE(query.offset < boundary && boundary < query.offset + query.bytes());
  constexpr uint64_t layer_bytes = (7 * 128 + 3) * 512;
  EXPECT_EQ(model.weight_bytes(), 2 * (boundary - 64 * 512) + layer_bytes);
  huge.expect_same_rows(model);
}

TEST_P(EveryHugeFile, IsRefusedWithItsExactShortfallWhenCut) {
  for (const uint64_t missing :
       {uint64_t{1}, 2 * gibibyte, 4 * gibibyte, 4 * gibibyte + 1, 8 * gibibyte}) {
    if (missing >= huge.last_file_bytes()) continue;
    SCOPED_TRACE(missing);
    const Finding finding =
        must_fail(first_error(findings_at(huge.write(folder, missing))), Code::truncated_file);
    EXPECT_EQ(finding.evidence["missing_bytes"].count(), missing);
    EXPECT_EQ(finding.evidence["file_bytes"].count(), huge.last_file_bytes() - missing);
    EXPECT_TRUE(finding.evidence["file"].text().value().starts_with(folder));
  }
}

std::string huge_case_name(const testing::TestParamInfo<HugeCase>& info) {
  const char* const formats[] = {"Gguf", "GgufParts", "Dllama", "Safetensors"};
  const auto& [format, gibibytes] = info.param;
  return formats[static_cast<size_t>(format)] + std::to_string(gibibytes) + "GiB";
}

INSTANTIATE_TEST_SUITE_P(Across, EveryHugeFile,
                         testing::Combine(testing::Values(HugeFormat::gguf, HugeFormat::gguf_parts,
                                                          HugeFormat::dllama,
                                                          HugeFormat::safetensors),
                                          testing::Values(2, 4, 8)),
                         huge_case_name);

TEST_F(HugeFiles, ReadersWithA32BitLongAreNoted) {
  const HugeModel huge(HugeFormat::dllama, 2 * gibibyte);
  const Findings findings = findings_at(huge.write(folder));
  const auto found = std::ranges::find_if(findings, [](const Finding& finding) {
    return finding.evidence["reason"].text() == "32-bit-size";
  });
  ASSERT_NE(found, findings.end());
  EXPECT_EQ(found->evidence["file_bytes"].count(), huge.last_file_bytes());
  EXPECT_EQ(found->evidence["misreported_missing_bytes"].count(), 4 * gibibyte);
}

#ifndef _WIN32  // There nobody can write to a file that we have open.
TEST_F(HugeFiles, OneThatIsCutWhileOpenGetsItsExactShortfall) {
  const HugeModel huge(HugeFormat::gguf, 8 * gibibyte);
  const Tensor output = sound_model_at(huge.write(folder)).tensors.at({.role = Role::output});
  huge.write(folder, 4 * gibibyte);
  const Finding finding =
      must_fail(output.read_floats({output.rows - 1, output.rows}), Code::truncated_file);
  EXPECT_EQ(finding.evidence["missing_bytes"].count(), 4 * gibibyte);
}
#endif

// These go through every byte, and no hole saves them the time or the disk.
class HeavyFiles : public HugeFiles {
 protected:
  void SetUp() override {
    if (!environment_variable("PLUMB_HEAVY_TESTS")) {
      SKIP_EVEN_IN_CI() << "it reads or writes 4 GiB; set PLUMB_HEAVY_TESTS=1";
    }
  }

  HugeModel huge{HugeFormat::gguf, 2 * gibibyte};
};

TEST_F(HeavyFiles, TheDeepCheckPlacesANanPast4GiB) {
  const std::string path = huge.write(folder);
  const uint64_t place = huge.last_file_bytes() - sizeof(float);
  ASSERT_GT(place, 4 * gibibyte);
  std::fstream(standard_path(path), std::ios::binary | std::ios::in | std::ios::out).seekp(place)
      << raw(std::numeric_limits<float>::quiet_NaN());

  const auto files = must(open_model(path));
  const Findings findings =
      must(check_weights(inspect_model(*files), {}, {}, 2, ignore_progress)).findings;
  const auto found = std::ranges::find(findings, Code::non_finite_weights, &Finding::code);
  ASSERT_NE(found, findings.end());
  EXPECT_EQ(found->evidence["offset"].count(), place);
}

TEST_F(HeavyFiles, RepairJoinsPartsIntoAFilePast4GiB) {
  const HugeModel parts(HugeFormat::gguf_parts, 2 * gibibyte);
  const std::string joined_path = join_path(folder, "entière.gguf");
  Findings findings;
  const Repair repair = must(
      repair_gguf(*must(open_model(parts.write(folder))), joined_path, ignore_progress, findings));
  EXPECT_GT(repair.bytes, 4 * gibibyte);
  EXPECT_EQ(must(open_file(joined_path))->size(), repair.bytes);
  parts.expect_same_rows(sound_model_at(joined_path));
}

}  // namespace
}  // namespace plumb
