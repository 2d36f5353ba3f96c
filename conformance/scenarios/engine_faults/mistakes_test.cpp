#include "conformance/replay/mistakes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "conformance/cases/diagnosis.h"
#include "conformance/cases/seeded_files.h"
#include "conformance/catalogue.h"
#include "conformance/replay/reference.h"
#include "conformance/replay/reordering.h"
#include "conformance/scenarios/engine_faults/faulty_test.h"

namespace plumb {
namespace {

Reference reference_of(const Model& model) {
  return {model, {.threads = 1}, Arithmetic(), ignore_progress};
}

TEST(Mistakes, AllCanBeReplayedOnEverySeededModel) {
  const std::vector<TokenId> ids = {62, 5, 30, 7};
  const uint64_t last[] = {3};
  for (const Json& entry : Catalogue::embedded().data["models"].items()) {
    SCOPED_TRACE(text_of(entry["name"]));
    Json::Object fields = entry.members();
    fields.insert(fields.end(), {{"width", 32}, {"ffn", 24}, {"vocabulary", 64}});
    if (!entry["window"].is_null()) fields.emplace_back("window", 2);
    const Model model = seeded_model(fields, 1);
    Reference reference = reference_of(model);
    const LogProbabilities plain = must(reference.exact(ids, last));
    for (const Mistake& mistake : usual_mistakes(model.config, {62, ids, {1, 2}})) {
      const Variation variation = mistake.variation(mistake.guesses.back());
      const std::vector<float> row = must(reference.varied(ids, last, variation)).front();
      EXPECT_TRUE(std::ranges::all_of(row, [](float x) { return std::isfinite(x); }))
          << mistake.name;
    }
    EXPECT_TRUE(must(reference.exact(ids, last)) == plain);
  }
}

// Of eight heads in two groups, these four read the same group in runs as in turn.
TEST(Mistakes, RegroupingChangesOnlyTheHeadsThatGetAnotherGroup) {
  const Model model = small_model(R"({"architecture": "nemotron_h", "attention_interval": 3})");
  Reference reference = reference_of(model);
  const auto scan_under = [&](Variation variation) {
    std::vector<float> row;
    variation.tap = [&row, own = variation.tap](const Tapped& at) -> Status {
      if (own) TRY(own(at));
      if (at.point == TapPoint::scan)
        row.assign(at.values.end() - static_cast<ptrdiff_t>(at.width), at.values.end());
      return {};
    };
    const uint64_t last[] = {2};
    must(reference.varied(std::vector<TokenId>{1, 2, 3}, last, variation));
    return row;
  };
  const std::vector<float> plain = scan_under({});
  const std::vector<float> wrong =
      scan_under(regrouping_heads(model.config, SharedHeads::recurrent, HeadOrder::modulo).value());
  const size_t size = plain.size() / 8;
  std::vector<size_t> unchanged;
  for (size_t head = 0; head < 8; ++head) {
    if (std::ranges::equal(std::span(plain).subspan(head * size, size),
                           std::span(wrong).subspan(head * size, size)))
      unchanged.push_back(head);
  }
  EXPECT_EQ(unchanged, (std::vector<size_t>{0, 2, 5, 7}));
}

TEST(Mistakes, TippedRoutersExcuseRoundingButNoMistake) {
  const Model model = small_model(R"({"architecture": "lfm2moe", "ffn": 96, "layers": 4,
      "attention_interval": 3, "experts": 8, "expert_scale": 2})");
  Reference reference(model, {.threads = 1}, {FloatFormat::bf16}, ignore_progress);
  const std::vector<TokenId> ids = passage_tokens(nullptr, 1024, 1, 24);
  std::vector<uint64_t> positions(ids.size());
  std::iota(positions.begin(), positions.end(), 0);
  Observation like;
  for (const uint64_t position : positions) like.push_back({position, {{1, 0}, {2, 0}, {3, 0}}, 1});
  const Noise noise = Noise::nominal({FloatFormat::f32}, ids.size());
  const auto is_excused = [&](const Variation& variation) {
    const Observation seen = narrowed(must(reference.varied(ids, positions, variation)), like);
    const Comparison plain(seen, narrowed(must(reference.exact(ids, positions)), seen), noise);
    EXPECT_FALSE(plain.within_limits);
    return must(with_tipped_routers(reference, ids, seen, noise, plain)).within_limits;
  };
  EXPECT_TRUE(is_excused(reference.shaken(5)));
  Hyperparameters other = model.keys;
  other.routing.weight_scale = 1.9F;
  EXPECT_FALSE(is_excused({.config = model.architecture->configure(other)}));
}

TEST(Mistakes, RotatingAsTheModelDoesChangesNothing) {
  const Model model = small_model(
      R"({"architecture": "gemma4", "layers": 4, "ffn": 96, "window": 2, "global_interval": 2})");
  Reference reference = reference_of(model);
  const std::vector<TokenId> ids = {1022, 5, 300, 7};
  const uint64_t last[] = {3};
  const Variation same =
      rotating(model.config, [](uint64_t i, uint64_t) { return i; }, std::identity());
  const std::vector<float> plain = must(reference.exact(ids, last)).front();
  const std::vector<float> rotated = must(reference.varied(ids, last, same)).front();
  for (size_t id = 0; id < plain.size(); ++id) ASSERT_NEAR(rotated[id], plain[id], 1e-4);
}

}  // namespace
}  // namespace plumb
