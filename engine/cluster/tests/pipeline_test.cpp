// Passes in flight in the layers split change no token, and fail as single passes do.
#include <algorithm>
#include <deque>
#include <numeric>

#include "base/hash.h"
#include "cluster/start.h"
#include "fuzz/thread_cluster.h"
#include "generate/tests/engines.h"
#include "load/open_model.h"
#include "transport/frame.h"

namespace plumb {
namespace {

// Knows the text to come, except at every `period`th position.
class ScriptedDrafter final : public Drafter {
 public:
  ScriptedDrafter(Tokens text, uint64_t period) : text_(std::move(text)), period_(period) {}

  void start(const SlotStart& /*start*/) override {}
  bool guesses_for_free() const override { return true; }
  Status guess(std::vector<DraftRequest> requests) override {
    for (const DraftRequest& request : requests) {
      Tokens& tokens = request.seq->tokens;
      const uint64_t end = std::min<uint64_t>(text_.size(), tokens.size() + request.count);
      while (tokens.size() < end)
        tokens.push_back(text_[tokens.size()] ^ (tokens.size() % period_ == 0 ? 1 : 0));
    }
    return {};
  }

 private:
  Tokens text_;
  uint64_t period_;
};

class Pipeline : public testing::Test {
 protected:
  void use_fixture(const std::string& name) {
    Findings warnings;
    model = must(must(open_model(PLUMB_FIXTURES "/models/" + name))->model(warnings));
  }

  std::unique_ptr<Engine> split_over(const fuzz::ThreadCluster& nodes, uint64_t sequences) {
    const PlacementRequest request{.threads = 1,
                                   .batch = 16,
                                   .context = 96,
                                   .split = Split::layers,
                                   .cluster = nodes.cluster,
                                   .tensor_split = shares,
                                   .sequences = sequences};
    return must(start_engine(model, request, {}, [this](const Finding& finding) {
      losses += finding.code == Code::worker_lost || finding.code == Code::bad_message ? 1 : 0;
    }));
  }

  Generation job(size_t prompt_tokens, uint64_t steps) const {
    return {.prompt = std::span(text).first(prompt_tokens),
            .steps = steps,
            .sampling = {.temperature = 1, .seed = prompt_tokens},
            .alternatives = 2};
  }

  Sequence alone(const Generation& job) const {
    const auto engine = engine_of(model, {.context = 96});
    Batcher batcher(*engine);
    Sequence seq(job);
    run_out(batcher, seq);
    return seq;
  }

  static void expect_alike(const Sequence& found, const Sequence& expected) {
    must(Status(found.fault));
    EXPECT_EQ(found.tokens, expected.tokens);
    EXPECT_EQ(found.stop, expected.stop);
    EXPECT_EQ(all_logprobs(found), all_logprobs(expected));
  }

  std::vector<Generation> crowd() const {
    std::vector<Generation> jobs = {job(2, 12), job(3, 9), job(1, 10), job(20, 3), job(5, 4)};
    jobs[3].scores_prompt = true;
    jobs[4].reuses_cache = true;
    return jobs;
  }

  // Each joins as soon as there is room, one in a step.
  static Status run_crowd(Engine& engine, const std::vector<Generation>& jobs,
                          std::deque<Sequence>& all, Drafter* drafter = nullptr) {
    Batcher batcher(engine, {drafter, 3, stopped_clock}, 6);
    while (all.size() < jobs.size() || !std::ranges::all_of(all, &Sequence::is_over)) {
      if (all.size() < jobs.size() && batcher.has_room())
        batcher.add(all.emplace_back(jobs[all.size()]));
      TRY(batcher.step());
    }
    return {};
  }

  // Spoils the `nth` frame of `kind` between the root and a, counted from the first pass.
  static void spoil(fuzz::ThreadCluster& nodes, Kind kind, int nth, bool damages) {
    nodes.network.set_hook([=, running = false](fuzz::Passage& passage) mutable {
      running |= Frame::kind_of(passage.frame) == Kind::run;
      if (!running || Frame::kind_of(passage.frame) != kind || --nth != 0) return;
      if (damages) {
        passage.frame.back() ^= 1;
      } else {
        passage.fate = fuzz::Passage::Fate::cuts_the_link;
      }
    });
  }

  Model model = fuzz::tiny_model("llama", TypeId::q4_0, 64);
  const Tokens text = seeded_tokens(64, 61, 3);
  std::vector<double> shares;
  uint64_t losses = 0;
};

// A step of one pass would give every sequence a token.
TEST_F(Pipeline, SequencesTakeTurnsInGroupsAndOneMayLeaveInFlight) {
  const fuzz::ThreadCluster nodes(1);
  const auto engine = split_over(nodes, 4);
  ASSERT_EQ(engine->stages(), 2U);
  Batcher batcher(*engine, {.seconds = stopped_clock});
  std::deque<Sequence> all;
  for (size_t i = 1; i <= 4; ++i) batcher.add(all.emplace_back(job(i, 8)));
  double total_ms = 0;
  for (int step = 0; step < 4; ++step) {
    must(batcher.step());
    const Timing& timing = engine->last_timing();
    for (const NodeTiming& node : timing.nodes)
      EXPECT_NEAR(node.eval_ms + node.sync_ms() + timing.other_ms, timing.total_ms, 1e-6);
    total_ms += timing.total_ms;
  }
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_EQ(all[i].generated(), i < 2 ? 3U : 2U);
    EXPECT_NEAR(all[i].prompt_timing.total_ms + all[i].generation_timing.total_ms, total_ms, 1e-6);
  }
  batcher.remove(all.back());
  all.pop_back();
  batcher.add(all.emplace_back(job(9, 3)));
  while (!std::ranges::all_of(all, &Sequence::is_over)) must(batcher.step());
  for (const Sequence& each : all) expect_alike(each, alone(each.job));
}

TEST_F(Pipeline, EveryKindOfStateKeepsItsBitsOverThreeNodes) {
  const fuzz::ThreadCluster nodes(2);
  for (const char* name : {"gemma3-bf16", "qwen35moe-q8_0.gguf", "lfm2-bf16"}) {
    SCOPED_TRACE(name);
    use_fixture(name);
    const auto engine = split_over(nodes, 4);
    EXPECT_GT(engine->stages(), 1U);
    const auto right = model_drafter(engine_of(model, {.context = 96, .sequences = 4}));
    ScriptedDrafter wrong(text, 2);
    for (Drafter* drafter : std::vector<Drafter*>{nullptr, right.get(), &wrong}) {
      std::deque<Sequence> all;
      must(run_crowd(*engine, crowd(), all, drafter));
      for (const Sequence& each : all) expect_alike(each, alone(each.job));
    }
  }
}

TEST_F(Pipeline, AWorkerMayHaveSeveralDevices) {
  const fuzz::ThreadCluster nodes(1, {.devices = {.names = {"cpu", "cpu"}}});
  shares = {0, 1, 1};
  const auto engine = split_over(nodes, 4);
  ASSERT_EQ(engine->stages(), 2U);
  std::deque<Sequence> all;
  must(run_crowd(*engine, crowd(), all));
  for (const Sequence& each : all) expect_alike(each, alone(each.job));
}

TEST_F(Pipeline, GuessesGoAheadAndAreTakenBack) {
  const fuzz::ThreadCluster nodes(1);
  for (const std::string name : {"llama-f32.gguf", "gemma3-bf16", "lfm2-bf16"}) {
    use_fixture(name);
    const auto engine = split_over(nodes, 1);
    const Sequence expected = alone(job(3, 60));
    for (const uint64_t period : {1000, 19, 20, 21, 22}) {
      SCOPED_TRACE(name + " " + std::to_string(period));
      ScriptedDrafter drafter(expected.tokens, period);
      Batcher batcher(*engine, {&drafter, 3, stopped_clock});
      Sequence seq(expected.job);
      uint64_t most_unchecked = 0;
      for (batcher.add(seq); !seq.is_over();) {
        must(batcher.step());
        const uint64_t sent = engine->tokens_of(0).size();
        if (sent > seq.tokens.size())
          most_unchecked = std::max<uint64_t>(most_unchecked, sent - seq.tokens.size());
      }
      expect_alike(seq, expected);
      EXPECT_EQ(seq.draft.accepted == seq.draft.drafted, period == 1000);
      if (period == 1000) {
        EXPECT_EQ(most_unchecked, engine->has_recurrent_state() ? 0U : 3U);
      }
    }
  }
}

TEST_F(Pipeline, PassesThatWereLeftInFlightDisturbNoLaterCall) {
  const fuzz::ThreadCluster nodes(1);
  const auto engine = split_over(nodes, 2);
  const auto leave_passes = [&] {
    Batcher batcher(*engine, {.seconds = stopped_clock});
    std::deque<Sequence> all;
    for (size_t i = 1; i <= 2; ++i) batcher.add(all.emplace_back(job(i, 8)));
    for (int step = 0; step < 2; ++step) must(batcher.step());
  };
  const auto hash_of = [&](Engine& each) {
    uint64_t hash = 0;
    must(each.evaluate_last(text, 0, [&](uint64_t, std::span<const float> logits) {
      hash = hash_bytes(std::as_bytes(logits), 0);
      return Status();
    }));
    return hash;
  };
  leave_passes();
  EXPECT_EQ(must(engine->peak_memory_by_node()).size(), 2U);
  leave_passes();
  EXPECT_EQ(hash_of(*engine), hash_of(*engine_of(model, {.context = 96})));
  leave_passes();
  Batcher batcher(*engine);
  Sequence seq(job(4, 3));
  run_out(batcher, seq);
  expect_alike(seq, alone(seq.job));
}

TEST_F(Pipeline, ALossOrDamageEndsEverySequenceOrIsRecoveredFrom) {
  std::deque<Sequence> expected;
  for (const Generation& each : crowd()) expected.push_back(alone(each));
  const std::tuple<Kind, int, bool> places[] = {{Kind::run, 5, false},
                                                {Kind::reply, 6, false},
                                                {Kind::data, 14, true},
                                                {Kind::reply, 9, true}};
  fuzz::ThreadCluster nodes(1);
  for (const auto& [kind, nth, damages] : places) {
    for (const bool recovers : {false, true}) {
      SCOPED_TRACE(testing::Message() << "frame " << nth << (recovers ? ", recovering" : ""));
      nodes.cluster->recover = recovers;
      spoil(nodes, kind, nth, damages);
      losses = 0;
      std::deque<Sequence> all;
      Status status = run_crowd(*split_over(nodes, 4), crowd(), all);
      if (recovers) {
        must(std::move(status));
        EXPECT_EQ(losses, 1U);
        for (size_t i = 0; i < all.size(); ++i) expect_alike(all[i], expected[i]);
        continue;
      }
      const Code code = damages ? Code::bad_message : Code::worker_lost;
      EXPECT_EQ(must_fail(status, code).evidence["worker"].text(), "a");
      EXPECT_TRUE(std::ranges::all_of(all, &Sequence::is_over));
    }
  }
}

// The worker that is left takes the passes up again, one of which follows another.
TEST_F(Pipeline, GuessesInFlightOutliveAWorker) {
  use_fixture("gemma3-bf16");
  const Sequence expected = alone(job(3, 60));
  fuzz::ThreadCluster nodes(2);
  nodes.cluster->recover = true;
  for (const int nth : {11, 16, 19}) {
    spoil(nodes, Kind::reply, nth, false);
    losses = 0;
    const auto engine = split_over(nodes, 1);
    ScriptedDrafter drafter(expected.tokens, 43);
    Batcher batcher(*engine, {&drafter, 3, stopped_clock});
    Sequence seq(expected.job);
    run_out(batcher, seq);
    expect_alike(seq, expected);
    EXPECT_EQ(losses, 1U) << nth;
    EXPECT_EQ(engine->stages(), 2U);
  }
}

struct SizeRecorder final : Runner {
  explicit SizeRecorder(std::vector<size_t>& seen) : sizes(seen) {}

  Result<std::vector<PassRecord>> run(std::span<const Batch> batches,
                                      const LogitsSink& /*sink*/) override {
    for (const Batch& batch : batches) sizes.push_back(batch.ids.size());
    return std::vector<PassRecord>(2);
  }
  Result<std::vector<uint64_t>> peak_memory_by_node() override { return std::vector<uint64_t>(); }

  std::vector<size_t>& sizes;
};

TEST_F(Pipeline, APromptsBatchesShrinkTowardsItsEnd) {
  const auto sizes_for = [&](size_t tokens, uint64_t batch) {
    std::vector<size_t> sizes;
    LoadedModel loaded{{.batch = batch, .context = 512, .shares = {1, 1}, .split = Split::layers}};
    loaded.runner = std::make_unique<SizeRecorder>(sizes);
    must(Engine(std::move(loaded), model.config).evaluate(Tokens(tokens, 1), 0, {}, nullptr));
    return sizes;
  };
  using Sizes = std::vector<size_t>;
  EXPECT_EQ(sizes_for(48, 512), Sizes{48});
  EXPECT_EQ(sizes_for(50, 20), (Sizes{20, 20, 10}));
  EXPECT_EQ(sizes_for(512, 512), (Sizes{40, 80, 72, 64, 56, 48, 44, 40, 36, 32}));
  for (size_t tokens = 49; tokens <= 512; tokens += 7) {
    const Sizes sizes = sizes_for(tokens, 50);
    EXPECT_LE(std::ranges::max(sizes), 50U);
    EXPECT_EQ(std::accumulate(sizes.begin(), sizes.end(), size_t{0}), tokens);
  }
}

// Each stage takes its share of `fixed + per_token * tokens`.
PipelineCosts measured(const std::vector<double>& shares, double fixed, double per_token,
                       WireCost wire = {}) {
  PipelineCosts costs(shares.size(), wire);
  for (uint64_t round = 0; round < 2; ++round) {
    for (uint64_t tokens = 1; tokens <= 16; ++tokens) {
      std::vector<double> seconds = shares;
      for (double& each : seconds) each *= fixed + per_token * static_cast<double>(tokens);
      costs.measure(tokens, seconds);
    }
  }
  return costs;
}

TEST(PipelineCosts, GroupsAreMadeOnlyWhileTheyFillIdleTime) {
  EXPECT_EQ(PipelineCosts(1, {}).groups(16, 1), 1U);
  EXPECT_EQ(PipelineCosts(4, {}).groups(3, 1), 3U);
  EXPECT_EQ(measured({0.5, 0.5}, 3, 1).groups(16, 1), 2U);
  EXPECT_EQ(measured({0.5, 0.5}, 0, 1, {0, 0.5}).groups(15, 1), 3U);  // One is on the wire.
  EXPECT_EQ(measured({0.5, 0.5}, 1, 0).groups(16, 1), 1U);            // Reading weights is all.
  EXPECT_EQ(measured({0.9, 0.1}, 8, 1).groups(16, 1), 1U);
}

TEST(PipelineCosts, GuessesGoAheadOnlyIfTheSlowestStageIdles) {
  EXPECT_EQ(measured({0.6, 0.4}, 3, 1).depth(8), 2U);
  EXPECT_EQ(measured({0.9, 0.1}, 3, 1).depth(8), 1U);
  EXPECT_EQ(measured({0.9, 0.1}, 3, 1, {100, 0}).depth(8), 2U);
}

}  // namespace
}  // namespace plumb
