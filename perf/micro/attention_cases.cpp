#include <fmt/core.h>

#include <numeric>

#include <memory>

#include "compute/cpu/kernel_sets.h"
#include "compute/device.h"
#include "perf/micro/cases.h"

namespace plumb::micro {
namespace {

constexpr size_t head_size = 128;
constexpr size_t queries_per_kv_head = 4;

struct AttentionLoad {
  size_t tokens;
  size_t depth;  // The positions that the last token sees.
};
constexpr size_t deepest = 16384;
constexpr AttentionLoad attention_loads[] = {
    {1, 256}, {1, 2048}, {1, deepest}, {prompt_tokens, 512}};
static_assert(2 * deepest * head_size * sizeof(float) <= ColdMemory::least_bytes);

struct AttentionWork {
  std::vector<float> queries;
  std::vector<float> out;
  Pages scratch;
  Pages widened;
  std::vector<uint32_t> pages;
  std::vector<cpu::AttentionTask> tasks;
};

// A step is all the queries of one KV head, cut into tasks as the engine cuts them.
Result<Step> attention_step(const cpu::KernelSet& kernels, CacheType type, AttentionLoad load,
                            ColdMemory& memory) {
  const size_t queries = load.tokens * queries_per_kv_head;
  const auto work = std::make_shared<AttentionWork>();
  work->queries = activations(queries * head_size);
  work->out.resize(queries * head_size);
  work->scratch = TRY(Pages::allocate(cpu::attention_queries * (3 * head_size + cpu::score_stride) *
                                      sizeof(float)));
  work->widened = TRY(Pages::allocate(cpu::attention_stretch * head_size * sizeof(float)));
  work->pages.resize(pages_for(load.depth));
  std::iota(work->pages.begin(), work->pages.end(), 0);
  work->tasks.assign(divide_up(queries, cpu::attention_queries),
                     {.pages = work->pages.data(),
                      .cache_type = static_cast<TypeId>(stored_as(type).id),
                      .head_size = head_size,
                      .padded_head_size = head_size,
                      .score_scale = 1.F / 1024,  // Small, since Q8_0 keys here come near 100.
                      .scratch = work->scratch.as<float>(),
                      .widened = work->widened.as<float>()});

  Step step{
      .bytes = CacheShape{{0, 1}, head_size, load.depth, type}.bytes_per_position() * load.depth,
      .from_memory = true};
  for (size_t i = 0; i < queries; ++i) {
    const size_t end = load.depth - load.tokens + i / queries_per_kv_head + 1;
    cpu::AttentionTask& task = work->tasks[i / cpu::attention_queries];
    task.queries[task.query_count++] = {&work->queries[i * head_size], &work->out[i * head_size], 0,
                                        end};
    step.float_products += 2 * end * head_size;
  }
  step.run = [work, &kernels, &memory, bytes = step.bytes] {
    const std::byte* cache = memory.next(bytes);
    for (cpu::AttentionTask& task : work->tasks) {
      task.keys = cache;
      task.values = cache + bytes / 2;
      kernels.attend(task);
    }
    return Status();
  };
  step.check = [work] { return check_ordinary(work->out); };
  return step;
}

}  // namespace

void add_attention_cases(Cases& cases, ColdMemory& memory) {
  for (const cpu::Isa& isa : cpu::usable_isas()) {
    for (const CacheType type : {CacheType::f32, CacheType::f16, CacheType::q8_0}) {
      for (const AttentionLoad load : attention_loads) {
        cases.push_back({fmt::format("attention/{}/{}/tokens:{}/depth:{}", isa.name,
                                     cache_type_name(type), load.tokens, load.depth),
                         [=, &memory] { return attention_step(*isa.kernels, type, load, memory); },
                         isa.name});
      }
    }
  }
}

}  // namespace plumb::micro
