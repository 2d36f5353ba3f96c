#include "fuzz/trace_target.h"

#include "conformance/trace/diff.h"
#include "formats/safetensors_writer.h"
#include "fuzz/promises.h"

namespace plumb::fuzz {
namespace {

VirtualFile sample_trace(const char* arithmetic, TokenId last_token, float last_value) {
  const ListedTensor listed[] = {{"tokens", {2}, "I32"},
                                 {"embedding", {2, 2}},
                                 {"layers.0.q_rope", {2, 2}},
                                 {"logits", {2, 1}}};
  const Json::Object metadata = {{"format", "plumbline-trace"},
                                 {"version", "1"},
                                 {"maker", "m"},
                                 {"arithmetic", arithmetic},
                                 {"bits", arithmetic}};
  const TokenId tokens[] = {1, last_token};
  const float values[] = {1, 2, 3, 4, -1, 0, 0.5F, last_value, 7, 8};
  std::string bytes = safetensors_header(metadata, listed);
  bytes.append(reinterpret_cast<const char*>(tokens), sizeof(tokens));
  bytes.append(reinterpret_cast<const char*>(values), sizeof(values));
  return {"trace", bytes};
}

}  // namespace

bool compare_traces(const Files& files) {
  const Result<Trace> first = Trace::read(source_of(files.front()));
  const Result<Trace> second = Trace::read(source_of(files.back()));
  if (!accepted(first) || !accepted(second)) return false;
  // Comparing takes as long as the traces are.
  constexpr uint64_t longest = 16 << 20;
  if (files.front().length() > longest || files.back().length() > longest) return true;

  const auto own = diff_traces(*first, *first, 0);
  promise(!accepted(own) || !own->divergence, "a trace agrees with itself");
  const auto forth = diff_traces(*first, *second, std::nullopt);
  const auto back = diff_traces(*second, *first, std::nullopt);
  if (!accepted(forth) || !accepted(back)) return false;
  promise(forth->divergence.has_value() == back->divergence.has_value(),
          "the order does not matter");
  if (forth->divergence) check_finding(traces_differ(*forth->divergence));
  return true;
}

void add_trace_seeds(Seeds& seeds) {
  const VirtualFile sound = sample_trace("f32", 2, 1);
  for (const VirtualFile& other : {sound, sample_trace("f16", 2, 1.001F), sample_trace("f32", 2, 9),
                                   sample_trace("f32", 3, 1)})
    seeds.insert({"trace", {sound, other}});
}

}  // namespace plumb::fuzz
