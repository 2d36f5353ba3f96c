#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "tokenizer/pattern.h"
#include "tokenizer/text_rules.h"

namespace plumb {

// Cuts text into the pieces that merges may not cross.
class PreTokenizer {
 public:
  using Sink = std::function<Status(std::string_view piece)>;

  static Result<PreTokenizer> create(std::span<const SplitStep> steps);

  // Hands over the pieces in order, as plain bytes. None is empty.
  Status split(std::string_view text, Pattern::Search& search, const Sink& sink) const;

 private:
  struct Stage {
    SplitStep step;
    std::optional<Pattern> pattern;
  };
  class Run;

  std::vector<Stage> stages_;
  bool spells_bytes_ = false;
};

}  // namespace plumb
