#pragma once

#include <cstdint>

namespace plumb {

// Why a sequence may come back to a position. Later kinds are kept longer.
enum class SnapshotKind : uint8_t {
  page,        // The end of a page of a prompt.
  message,     // The end of a message, or of an earlier prompt.
  branch,      // A prompt has branched off here, or is likely to: the end of the first message.
  prompt_end,  // Of the latest prompt, with or without its last token.
  next_turn,   // Where a conversation's next prompt will leave the latest.
  guesses,     // Before the latest draft tokens, which may be rejected.
};

struct WantedSnapshot {
  uint64_t position = 0;
  SnapshotKind kind = SnapshotKind::branch;
};

}  // namespace plumb
