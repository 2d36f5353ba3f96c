#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/result.h"
#include "perf/micro/cold_memory.h"

namespace plumb::micro {

// The sizes are those of Llama 3 8B.
constexpr size_t model_width = 4096;
constexpr size_t hidden_width = 14336;
constexpr size_t vocabulary_size = 128256;
constexpr size_t prompt_tokens = 64;

// Work that is done again and again, and how much of it there is each time.
struct Step {
  std::function<Status()> run;
  uint64_t bytes = 0;
  uint64_t int8_products = 0;  // At most one kind of product.
  uint64_t float_products = 0;
  bool from_memory = false;  // Otherwise its bytes stay in the cache, and may outrun memory.
  std::function<Status()> check = [] { return Status(); };  // Of what a run has left.
};

struct Case {
  std::string name;
  std::function<Result<Step>()> prepare;  // Only if the case is chosen, and not timed.
  std::string_view isa = "scalar";        // Whose peaks its products are shown against.
};
using Cases = std::vector<Case>;

// `memory` must outlive the cases.
void add_kernel_cases(Cases& cases, ColdMemory& memory);
void add_attention_cases(Cases& cases, ColdMemory& memory);
void add_tokenizer_cases(Cases& cases, const std::string& fixtures);
void add_exchange_cases(Cases& cases);

}  // namespace plumb::micro
