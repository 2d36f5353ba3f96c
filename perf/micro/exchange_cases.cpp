#include <fmt/core.h>

#include "compute/rounded_blocks.h"
#include "perf/micro/cases.h"
#include "perf/micro/gathering.h"
#include "transport/frame.h"

namespace plumb::micro {
namespace {

constexpr uint64_t gathered_sizes[] = {
    rounded_bytes(model_width, 32),              // A token's heads.
    model_width * sizeof(float),                 // Its residual.
    vocabulary_size * sizeof(float),             // Its logits.
    prompt_tokens* model_width * sizeof(float),  // A prompt's residual.
};

Result<Step> gather_step(Gathering::Medium medium, size_t shards, uint64_t bytes) {
  const std::shared_ptr<Gathering> all = TRY(Gathering::start(medium, shards, bytes));
  return Step{.run = [all] { return all->gather(); },
              .bytes = bytes,
              .check = [all] { return all->check(); }};
}

void add_gathers(Cases& cases, std::string_view name, Gathering::Medium medium) {
  for (const size_t shards : {2, 4}) {
    for (const uint64_t bytes : gathered_sizes) {
      cases.push_back({fmt::format("exchange/all_gather/{}/nodes:{}/bytes:{}", name, shards, bytes),
                       [=] { return gather_step(medium, shards, bytes); }});
    }
  }
}

Step rounding_step(size_t block, bool widening) {
  std::vector<float> values = activations(hidden_width);
  std::vector<std::byte> rounded(rounded_bytes(hidden_width, block));
  round_blocks(values, block, rounded.data());
  const auto run = [=]() mutable {
    widening ? widen_blocks(rounded.data(), block, values)
             : round_blocks(values, block, rounded.data());
    return Status();
  };
  return {.run = run, .bytes = hidden_width * sizeof(float)};
}

// Both ways compute the checksum.
Step frame_step(size_t bytes, bool parsing) {
  const std::string payload(bytes, 'x');
  const auto write = [payload] { return Frame{1, Kind::data, false, payload}.bytes(); };
  const auto run = [write, parsing, frame = write()]() -> Status {
    if (parsing ? Frame::parse(frame).has_value() : write().size() == frame.size()) return {};
    return failure(Code::internal_error, "a frame did not come out as it went in");
  };
  return {.run = run, .bytes = bytes};
}

}  // namespace

void add_exchange_cases(Cases& cases) {
  add_gathers(cases, "in_process", Gathering::Medium::in_process);
#if PLUMB_HAS_ZEROMQ
  add_gathers(cases, "zeromq", Gathering::Medium::zeromq);
#endif
  for (const size_t block : {32, 256}) {
    cases.push_back({fmt::format("exchange/round/block:{}", block),
                     [=] { return rounding_step(block, false); }});
    cases.push_back({fmt::format("exchange/widen/block:{}", block),
                     [=] { return rounding_step(block, true); }});
  }
  for (const size_t bytes : {size_t{4096}, Frame::most_payload}) {
    cases.push_back({fmt::format("exchange/write_frame/bytes:{}", bytes),
                     [=] { return frame_step(bytes, false); }});
    cases.push_back({fmt::format("exchange/parse_frame/bytes:{}", bytes),
                     [=] { return frame_step(bytes, true); }});
  }
}

}  // namespace plumb::micro
