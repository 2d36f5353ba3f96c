#pragma once

#include "conformance/cases/state/dialogue.h"

namespace plumb {

// In tokens.
struct HistorySizes {
  uint64_t prefix = 0;  // Longer than the window.
  uint64_t window = 0;
  uint64_t steps = 0;
  uint64_t room = 0;  // For any prompt with its reply.

  uint64_t distant() const { return std::max<uint64_t>(window, 64) + 16; }
};

// A way in which a prompt may follow others.
struct History {
  std::string_view kind;   // Of its case.
  std::string_view words;  // They end "wrong numbers for ...".
  void (*play)(Dialogue& dialogue, const HistorySizes& sizes);
  bool in_quick_runs = false;
};

std::vector<History> histories_of(std::string_view kind, bool quick);

// These tell causes apart.
extern const History first_prompt;
extern const History after_unrelated_prompts;
extern const History edited_end;
extern const History edited_within_the_window;

}  // namespace plumb
