#pragma once

#include <vector>

#include "compute/cpu/host_buffer.h"
#include "platform/thread_pool.h"

namespace plumb::cpu {

class HostRoutes final : public Routes {
 public:
  struct Choice {
    uint32_t expert;
    uint32_t token;
    float weight;
  };
  struct Load {
    uint32_t expert;
    Range choices;
  };

  // `scores` has two columns for each expert: first their scores, then what they are ranked by.
  HostRoutes(HostBuffer scores, size_t most_tokens, const Experts& experts);

  size_t used() const { return experts_.used; }
  HostBuffer& scores() { return scores_; }
  // From the scores of the first `tokens` tokens.
  void choose(const Router& router, size_t tokens, ThreadPool& pool);

  std::span<const Choice> choices() const { return choices_; }  // By expert, then by token.
  std::span<const Load> loads() const { return loads_; }        // Of the experts that have any.

 private:
  void choose_for(const Router& router, uint32_t token);

  HostBuffer scores_;
  Experts experts_;
  std::vector<Choice> choices_;
  std::vector<Load> loads_;
};

}  // namespace plumb::cpu
