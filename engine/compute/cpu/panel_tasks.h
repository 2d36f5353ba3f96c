#pragma once

#include <span>
#include <vector>

#include "compute/cpu/packed_matrix.h"

namespace plumb::cpu {

// Cuts the matrices of one operation into tasks for a ThreadPool. They are ordered by NUMA node, so
// that the range that a thread starts on lies in its own node's memory.
class PanelTasks {
 public:
  struct Task {
    size_t matrix;  // In the order of add().
    Range panels;   // At most task_panels, side by side in memory.
  };

  explicit PanelTasks(size_t threads) : threads_(threads) {}

  void clear() { matrices_.clear(); }
  void add(const PackedMatrix& matrix) { matrices_.push_back(&matrix); }
  size_t cut(size_t tokens);  // Returns the number of tasks.

  Task operator[](size_t index) const;

 private:
  struct Run {  // The tasks of one part of a matrix.
    size_t end;
    size_t matrix;
    Range panels;
  };

  size_t threads_;
  std::vector<const PackedMatrix*> matrices_;
  std::vector<Run> runs_;
  size_t panels_each_ = task_panels;
};

}  // namespace plumb::cpu
