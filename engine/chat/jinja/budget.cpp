#include "chat/jinja/budget.h"

#include <algorithm>

#include "chat/jinja/error.h"

namespace plumb::jinja {
namespace {

constexpr uint64_t steps_between_polls = 1 << 14;

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(std::function<bool()> is_cancelled)
    : outer_(std::exchange(current_budget, this)), is_cancelled_(std::move(is_cancelled)) {}
Budget::~Budget() { current_budget = outer_; }

void Budget::fit_to_input() {
  const uint64_t allowance = memory_ * limits::allowance_per_input_byte;
  steps_ = 0;
  step_limit_ = std::min(limits::base_steps + allowance, limits::most_steps);
  memory_limit_ = std::min(limits::base_memory + allowance, limits::most_memory);
}

void spend(uint64_t steps) {
  Budget* budget = current_budget;
  if (budget == nullptr) return;
  if (steps > budget->step_limit_ - budget->steps_) fail_limit("steps", budget->step_limit_);
  budget->steps_ += steps;
  const bool is_time_to_ask = budget->steps_ % steps_between_polls < steps;
  if (is_time_to_ask && budget->is_cancelled_ && budget->is_cancelled_())
    fail_limit("steps", budget->steps_);
}

Charge& Charge::operator=(Charge other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Charge::~Charge() {
  if (budget_ != nullptr) budget_->memory_ -= bytes_;
}

void Charge::add(uint64_t bytes) {
  if (bytes_ == 0) budget_ = current_budget;
  if (budget_ != nullptr) {
    if (bytes > budget_->memory_limit_ - budget_->memory_) {
      fail_limit("bytes of memory", budget_->memory_limit_);
    }
    spend_on_copy(bytes);
    budget_->memory_ += bytes;
  }
  bytes_ += bytes;
}

RecursionGuard::RecursionGuard() {
  spend(1);
  if (current_budget->depth_ == limits::evaluation_depth) {
    fail_limit("levels of recursion", limits::evaluation_depth);
  }
  ++current_budget->depth_;
}

RecursionGuard::~RecursionGuard() { --current_budget->depth_; }

}  // namespace plumb::jinja
