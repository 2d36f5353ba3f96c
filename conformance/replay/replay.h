#pragma once

#include <functional>
#include <optional>

#include "runtime/engine.h"

namespace plumb {

// What an engine does to a prompt before the model sees it.
struct TokenEdit {
  std::optional<TokenId> prepended;
  std::optional<uint64_t> dropped;  // An index.
  bool drops_last = false;

  std::vector<TokenId> applied_to(std::span<const TokenId> ids) const;
  uint64_t moved(uint64_t position) const;  // Maps a position in the prompt to the edited prompt.
};

// The recurrent state that an earlier prompt left, which an engine fails to clear or to take back.
struct LeftoverState {
  enum class Parts : uint8_t { all, convolutions, matrices };

  std::vector<TokenId> earlier;
  uint64_t reused = 0;       // The tokens of the new prompt that are not run again.
  Parts parts = Parts::all;  // The others are as they should be.
};

// A way to run a model other than as its file says.
struct Variation {
  std::optional<ModelConfig> config;  // With other settings, but the same sizes.
  Tap tap;
  TokenEdit edit;
  // For what is fixed once a model is loaded. The caller applies it, and loads another Replay.
  std::function<void(Model&)> before_loading;
  std::optional<LeftoverState> leftover;  // Not together with `edit`.
  std::vector<PlacedMedia> media;         // Likewise.
};

// A model on one device of this process, to be run again and again under variations. It hands on
// logits that are not finite. A model that does not fit goes layer by layer.
class Replay {
 public:
  static Result<std::unique_ptr<Replay>> load(const Model& model, PlacementRequest request,
                                              uint64_t context, const Progress& progress);

  // `wanted` ascends. With no variation, the prefix shared with the last such run is reused.
  Status run(std::span<const TokenId> ids, std::span<const uint64_t> wanted, const RowSink& sink,
             const Variation* variation = nullptr);

  const Placement& placement() const { return engine_->placement(); }

 private:
  struct OneDevice;

  Status run_after(const LeftoverState& leftover, std::span<const TokenId> ids,
                   std::span<const uint64_t> wanted, const RowSink& sink) const;
  Status run_with_copy_of(const LeftoverState& leftover, std::span<const TokenId> ids,
                          std::span<const uint64_t> wanted, const RowSink& sink) const;
  Status run_from(uint64_t start, std::span<const TokenId> ids, std::span<const uint64_t> wanted,
                  const RowSink& sink) const;

  ModelConfig config_;
  std::unique_ptr<Engine> engine_;
  OneDevice* runner_ = nullptr;  // The engine's.
  bool holds_plain_run_ = false;
};

// Fails for several nodes or devices.
Status check_one_device(const PlacementRequest& request);

}  // namespace plumb
