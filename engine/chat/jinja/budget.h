#pragma once

#include <cstdint>
#include <functional>
#include <utility>

namespace plumb::jinja {

// docs/chat-templates.md states these.
namespace limits {

constexpr uint64_t source_bytes = 1 << 20;
constexpr uint64_t syntax_nesting = 100;  // Brackets and blocks.
constexpr uint64_t syntax_height = 400;   // Chains such as a + b + c count too.
constexpr uint64_t value_nesting = 160;
constexpr uint64_t evaluation_depth = 1000;
constexpr uint64_t range_items = 100'000;  // As in Jinja's sandbox.
constexpr uint64_t text_bytes = 128 << 20;

// Steps and bytes of memory: a base, more for each byte that the input takes, and a ceiling.
constexpr uint64_t base_steps = 1 << 23;
constexpr uint64_t most_steps = 1 << 28;
constexpr uint64_t base_memory = 64 << 20;
constexpr uint64_t most_memory = 1 << 30;
constexpr uint64_t allowance_per_input_byte = 256;

}  // namespace limits

// The step and memory limits of one rendering. It is thread-local while it lives, so no operation
// can forget to charge it. It must outlive the values made under it.
class Budget {
 public:
  // Work fails as at a limit soon after `is_cancelled`, which may be empty, says so.
  explicit Budget(std::function<bool()> is_cancelled = {});
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // Lowers the limits from their ceilings to suit the input: all the memory charged so far.
  void fit_to_input();

 private:
  friend class Charge;
  friend class RecursionGuard;
  friend void spend(uint64_t steps);

  Budget* outer_;
  std::function<bool()> is_cancelled_;
  uint64_t steps_ = 0;
  uint64_t memory_ = 0;
  uint64_t depth_ = 0;
  uint64_t step_limit_ = limits::most_steps;
  uint64_t memory_limit_ = limits::most_memory;
};

// A step takes about as long as evaluating one name or operator.
void spend(uint64_t steps);
inline void spend_on_copy(uint64_t bytes) { spend(1 + bytes / 256); }  // Or memchr, or memcmp.
inline void spend_on_scan(uint64_t bytes) { spend(1 + bytes / 16); }

// Memory that counts against the budget until its owner is destroyed.
class Charge {
 public:
  Charge() = default;
  explicit Charge(uint64_t bytes) { add(bytes); }
  Charge(const Charge& other) : Charge(other.bytes_) {}
  Charge(Charge&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge other) noexcept;
  ~Charge();

  void add(uint64_t bytes);  // Call it before allocating.

 private:
  Budget* budget_ = nullptr;  // None for the constants of a parsed template.
  uint64_t bytes_ = 0;
};

// Charges one step, and one level of recursion depth for as long as it lives.
class RecursionGuard {
 public:
  RecursionGuard();
  ~RecursionGuard();
  RecursionGuard(const RecursionGuard&) = delete;
  RecursionGuard& operator=(const RecursionGuard&) = delete;
};

}  // namespace plumb::jinja
