#include <gtest/gtest.h>

#include <cmath>

#include "cluster/local_placement.h"
#include "generate/generate.h"
#include "generate/perplexity.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

const std::vector<TokenId> some_ids = {5, 202, 0, 77, 77, 130, 9, 41, 160, 3, 99};

Result<Placement> place(const Model& model, const PlacementRequest& request, JobSize job = {}) {
  Findings warnings;
  return choose_placement(model, request, job, warnings);
}

std::unique_ptr<Engine> engine_for(const Model& model, const PlacementRequest& request = {}) {
  return must(Engine::create(model, must(place(model, request))));
}

TEST(Engine, AnyNumberOfShardsGivesTheSameBits) {
  for (const char* name : {"llama3-q4_0.gguf", "llama-odd-f16"}) {
    const Model model = embedded_model(name);
    const uint64_t alone = must(logits_hash(*engine_for(model), some_ids));
    const std::vector<double> splits[] = {{1, 1}, {0, 1, 0}, {9, 1}, std::vector<double>(7, 1)};
    for (const auto& shares : splits) {
      const auto engine = engine_for(model, {.threads = 2, .batch = 4, .shares = shares});
      EXPECT_EQ(must(logits_hash(*engine, some_ids)), alone) << name << " " << shares.size();
      EXPECT_GT(engine->last_timing().nodes[0].received_bytes, 0U);
    }
  }
}

TEST(Engine, TheBlocksAreThoseOfTheCappedRowOnAnyShards) {
  const Model model = embedded_model("gemma3-bf16");
  ASSERT_NE(model.config.logit_cap, 0);
  const TokenId ids[] = {5, 60, 0, 41, 9};
  const uint64_t wanted[] = {1, 2, 4};
  const Feed feed[] = {{0, 0, ids, wanted}};
  uint64_t of_rows = 0;
  must(engine_for(model)->evaluate(ids, 0, wanted, [&](uint64_t, auto row) {
    of_rows = hash_logits(row, of_rows);
    return Status();
  }));
  uint64_t of_blocks = 0;
  must(engine_for(model, {.shares = {1, 2}})->evaluate_together(feed, [&](size_t, Logits& logits) {
    const LogitsQuery query{.hashes = true};
    of_blocks = hash_logits(must(logits.summarize({&query, 1})).front(), of_blocks);
    return Status();
  }));
  EXPECT_EQ(of_blocks, of_rows);
}

TEST(Engine, BadInputIsRefusedAndLeavesItUsable) {
  const auto engine = engine_for(embedded_model("llama-f32.gguf"), {.context = 11});
  const uint64_t before = must(logits_hash(*engine, some_ids));

  const std::vector<TokenId> beyond = {1, 203};
  EXPECT_EQ(
      must_fail(logits_hash(*engine, beyond), Code::token_out_of_range).evidence["index"].count(),
      1U);
  const RowSink ignore = [](uint64_t, auto) { return Status(); };
  const auto unused = engine_for(embedded_model("llama-f32.gguf"));
  must_fail(unused->evaluate_all(some_ids, 1, ignore), Code::internal_error);  // Leaves a gap.
  const std::vector<TokenId> twelve(12, 1);
  EXPECT_EQ(
      must_fail(logits_hash(*engine, twelve), Code::context_overflow).evidence["tokens"].count(),
      12U);
  EXPECT_EQ(must(logits_hash(*engine, some_ids)), before);
}

void expect_nan_is_found(const Model& sound, const TensorKey& key) {
  Model model = sound;
  tamper(model, key, [](auto& values) { values[values.size() / 2] = NAN; });
  for (const cpu::Isa& isa : cpu::usable_isas()) {
    for (const CacheType cache : {CacheType::f16, CacheType::q8_0}) {
      SCOPED_TRACE(model.find(key)->name + " " + std::string(isa.name));
      const auto engine = engine_for(model, {.cache_type = cache, .isa = std::string(isa.name)});
      const std::vector<TokenId> ids = {5, 60, 0, 7, 7, 13, 9, 41, 16, 3, 22, 31, 50, 44, 1, 2};
      must_fail(logits_hash(*engine, ids), Code::non_finite_activation);
    }
  }
}

TEST(Engine, ANanAnywhereInTheWeightsIsAFinding) {
  for (const char* name :
       {"llama-q8_0.gguf", "type-q4_k.gguf", "mixtral-q8_0.gguf", "gemma3-bf16"}) {
    const Model sound = embedded_model(name);
    for (const auto& [key, tensor] : sound.tensors) {
      // Of these, only the parts that the tokens call for are used.
      if (key.role != Role::embedding && key.role < Role::expert_gate)
        expect_nan_is_found(sound, key);
    }
  }
}

TEST(Engine, ASinkThatFailsStopsEveryShard) {
  const auto engine =
      engine_for(embedded_model("llama-f32.gguf"), {.batch = 2, .shares = {1, 1, 1}});
  const RowSink full = [](uint64_t, auto) -> Status { return failure(Code::disk_full, "full"); };
  must_fail(engine->evaluate_all(some_ids, 0, full), Code::disk_full);
}

TEST(Placement, TheContextGrowsToTheJobButNotPastTheModel) {
  Model model = embedded_model("llama-f32.gguf");
  EXPECT_EQ(must(place(model, {}, {10})).context, 1024U);
  must_fail(place(model, {}, {1025}), Code::context_overflow);
  must_fail(place(model, {.context = 9}, {10}), Code::context_overflow);

  model.config.context = 100000;
  EXPECT_EQ(must(place(model, {}, {10, 10})).context, 4096U);
  EXPECT_EQ(must(place(model, {}, {5000, 10})).context, 5010U);
  EXPECT_EQ(must(place(model, {}, {5000, UINT64_MAX})).context, 100000U);
}

TEST(Placement, WhatCannotBeHadIsRefusedWithFigures) {
  const Model model = embedded_model("llama-f32.gguf");
  const Finding refusal =
      must_fail(place(model, {.memory_limit = 1000}), Code::insufficient_memory);
  const uint64_t needed = refusal.evidence["needed_bytes"].count().value();
  EXPECT_EQ(refusal.evidence["weight_bytes"].count(), model.weight_bytes());
  EXPECT_TRUE(place(model, {.memory_limit = needed}).ok());
  must_fail(place(model, {.memory_limit = needed - 1}), Code::insufficient_memory);
  must_fail(place(model, {.isa = "z80"}), Code::device_unavailable);
}

TEST(Perplexity, ScoresTheSecondHalfOfEachWholeWindow) {
  const auto engine = engine_for(embedded_model("llama-f32.gguf"), {.context = 5});
  double surprise = 0;
  for (const size_t start : {0, 5}) {
    std::vector<TokenId> window(some_ids.begin() + start, some_ids.begin() + start + 5);
    window[0] = 1;
    must(engine->evaluate_all(window, 0, [&](uint64_t position, auto logits) -> Status {
      double total = 0;
      for (const double logit : logits) total += std::exp(logit);
      if (position == 2 || position == 3)
        surprise += std::log(total) - logits[window[position + 1]];
      return {};
    }));
  }
  const auto result = must(measure_perplexity(*engine, {some_ids, engine->placement().context, 1},
                                              [](auto&) { return Status(); }));
  EXPECT_EQ(result.windows, 2U);
  EXPECT_EQ(result.scored_tokens, 4U);
  EXPECT_NEAR(std::log(result.value), surprise / 4, 1e-12);
}

TEST(Generate, StopsForStepsAStopTokenOrAFullContext) {
  const auto engine = engine_for(embedded_model("llama-f32.gguf"), {.context = 20});
  std::vector<TokenId> made;
  const auto run = [&](const Generation& job) {
    made.clear();
    return must(generate(*engine, job, [&](TokenId id) -> Status {
      made.push_back(id);
      return {};
    }));
  };
  EXPECT_EQ(run({some_ids, 4}), StopReason::steps);
  ASSERT_EQ(made.size(), 4U);
  const std::vector<TokenId> first = {made[0]};
  EXPECT_EQ(run({some_ids, 4, {}, first}), StopReason::stop_token);
  EXPECT_EQ(made, first);
  EXPECT_EQ(run({some_ids, 100}), StopReason::context_full);
  EXPECT_EQ(made.size(), 20 - some_ids.size() + 1);
}

TEST(Generate, ASampledTextCanBeResumedFromAnyPoint) {
  const auto engine = engine_for(embedded_model("llama3-q4_0.gguf"));
  const auto continued = [&](const std::vector<TokenId>& prompt, uint64_t steps) {
    std::vector<TokenId> ids = prompt;
    must(generate(*engine, {prompt, steps, {.temperature = 1, .seed = 7}},
                  [&](TokenId id) -> Status {
                    ids.push_back(id);
                    return {};
                  }));
    return ids;
  };
  EXPECT_EQ(continued(continued(some_ids, 5), 15), continued(some_ids, 20));
}

}  // namespace
}  // namespace plumb
