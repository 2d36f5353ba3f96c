#include "compute/cpu/panel_tasks.h"

#include <algorithm>

namespace plumb::cpu {

size_t PanelTasks::cut(size_t tokens) {
  size_t panels = 0;
  for (const PackedMatrix* matrix : matrices_) panels += matrix->panel_count();
  // Small tasks end together, but many tokens pass more slowly over them.
  constexpr size_t few_tokens = 16;
  const size_t wanted = (threads_ - 1) * (tokens <= few_tokens ? 4 : 1) + 1;
  panels_each_ = task_panels;
  while (panels_each_ > 1 && divide_up(panels, panels_each_) < wanted) panels_each_ /= 2;

  runs_.clear();
  size_t tasks = 0;
  for (size_t node = 0; !matrices_.empty() && node < matrices_.front()->parts.size(); ++node) {
    for (size_t matrix = 0; matrix < matrices_.size(); ++matrix) {
      const Range own = matrices_[matrix]->parts[node].panels;
      tasks += divide_up(own.size(), panels_each_);
      runs_.push_back({tasks, matrix, own});
    }
  }
  return tasks;
}

PanelTasks::Task PanelTasks::operator[](size_t index) const {
  const auto run = std::ranges::upper_bound(runs_, index, {}, &Run::end);
  const size_t before = run == runs_.begin() ? 0 : std::prev(run)->end;
  const uint64_t first = run->panels.begin + (index - before) * panels_each_;
  return {run->matrix, {first, std::min(first + panels_each_, run->panels.end)}};
}

}  // namespace plumb::cpu
