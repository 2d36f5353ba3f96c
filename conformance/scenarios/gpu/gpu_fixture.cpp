#include "conformance/scenarios/gpu/gpu_fixture.h"

#include "base/random.h"
#include "platform/file.h"

namespace plumb {

std::string shader_cache_folder() { return PLUMB_SHADER_CACHE; }

std::optional<std::string> why_no_gpu() {
  const Result<std::vector<vulkan::GpuInfo>> gpus = vulkan::list_gpus();
  if (!gpus.ok()) return gpus.finding().message;
  if (!gpus->front().unusable.empty()) return "vulkan:0 is not usable: " + gpus->front().unusable;
  return std::nullopt;
}

PlacementRequest GpuTest::on_gpus(const std::vector<double>& shares, Split split) const {
  PlacementRequest request{.threads = 1,
                           .precision = Precision::exact,
                           .split = split,
                           .devices = devices_,
                           .tensor_split = shares};
  request.devices.names.assign(shares.size(), "vulkan:0");
  return request;
}

std::vector<std::string> gpu_fixtures() { return list_directory(PLUMB_FIXTURES "/models"); }

std::vector<TokenId> some_tokens(const Model& model, size_t count) {
  std::vector<TokenId> ids(count);
  for (size_t i = 0; i < count; ++i) {
    ids[i] = static_cast<TokenId>(random_bits(1, i) % model.config.vocabulary);
  }
  return ids;
}

Result<std::vector<float>> all_logits(const Model& model, PlacementRequest request, size_t tokens) {
  request.context = request.context.value_or(tokens);
  const auto engine = TRY(start_engine(model, request, {tokens}, [](const Finding& finding) {
    EXPECT_NE(finding.code, Code::device_wrong_result) << to_text(finding);
    EXPECT_NE(finding.code, Code::device_transfer_corrupt) << to_text(finding);
  }));
  // A run that fell back to other devices would prove nothing.
  Words used;
  used.reserve(engine->placement().backends.size());
  for (const Backend& backend : engine->placement().backends) used.push_back(backend.id());
  EXPECT_EQ(used, request.devices.names);
  EXPECT_EQ(engine->placement().cpu_moe, request.cpu_moe);

  std::vector<float> all;
  TRY(engine->evaluate_all(some_tokens(model, tokens), 0,
                           [&](uint64_t, std::span<const float> logits) -> Status {
                             all.insert(all.end(), logits.begin(), logits.end());
                             return {};
                           }));
  EXPECT_EQ(all.size(), tokens * model.config.vocabulary);
  return all;
}

}  // namespace plumb
