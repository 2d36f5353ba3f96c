#include "conformance/replay/replay.h"

#include <algorithm>
#include <numeric>

#include "cluster/start.h"
#include "transport/in_process.h"

namespace plumb {

std::vector<TokenId> TokenEdit::applied_to(std::span<const TokenId> ids) const {
  std::vector<TokenId> edited(ids.begin(), ids.end());
  if (dropped && *dropped < edited.size() && edited.size() > 1)
    edited.erase(edited.begin() + static_cast<ptrdiff_t>(*dropped));
  if (prepended) edited.insert(edited.begin(), *prepended);
  return edited;
}

uint64_t TokenEdit::moved(uint64_t position) const {
  if (position != 0 && (drops_last || (dropped && *dropped <= position))) --position;
  return position + (prepended ? 1 : 0);
}

Status check_one_device(const PlacementRequest& request) {
  if (!request.cluster && request.devices.names.size() <= 1 && !request.devices.is_auto())
    return {};
  return failure(Code::bad_usage, "this job runs Plumbline on one device of this machine", {},
                 "leave out --nodes and --workers, and name at most one device");
}

Result<std::unique_ptr<Replay>> Replay::load(const Model& model, PlacementRequest request,
                                             uint64_t context, const Progress& progress) {
  TRY(check_one_device(request));
  if (!request.context) request.context = fitted_context(model.config, context);
  Findings ignored;
  auto replay = std::make_unique<Replay>();
  replay->config_ = model.config;
  replay->placement_ = TRY(plan_placement(model, request, {context}, ignored));
  const Placement& placement = replay->placement_;
  replay->shard_ =
      TRY(Shard::load(model, std::move(in_process_group(1).front()),
                      lay_out(model.config, Split::rows, std::vector{1.0}), placement.settings(),
                      placement.isa, placement.threads, progress, placement.backend(0)));
  TRY(model.check_weights(ignored));
  return replay;
}

Status Replay::run(std::span<const TokenId> ids, std::span<const uint64_t> wanted,
                   const LogitsSink& sink, const Variation* variation) {
  TRY(check_token_ids(ids, config_.vocabulary));
  if (wanted.empty()) return {};
  const std::vector<TokenId> before = std::exchange(cached_, {});
  shard_.pass->vary(variation != nullptr && variation->config ? *variation->config : config_,
                    variation != nullptr ? variation->tap : Tap());
  if (variation == nullptr) {
    ids = ids.first(wanted.back() + 1);
    const uint64_t shared = std::ranges::mismatch(ids, before).in1 - ids.begin();
    TRY(run_from(std::min(shared, wanted.front()), ids, wanted, sink));
    cached_.assign(ids.begin(), ids.end());
    return {};
  }
  const TokenEdit& edit = variation->edit;
  std::vector<uint64_t> moved;
  for (const uint64_t position : wanted) {
    if (moved.empty() || moved.back() != edit.moved(position))
      moved.push_back(edit.moved(position));
  }
  return run_from(0, edit.applied_to(ids), moved, [&](uint64_t position, auto logits) -> Status {
    for (; !wanted.empty() && edit.moved(wanted[0]) == position; wanted = wanted.subspan(1)) {
      TRY(sink(wanted[0], logits));
    }
    return {};
  });
}

Status Replay::run_from(uint64_t start, std::span<const TokenId> ids,
                        std::span<const uint64_t> wanted, const LogitsSink& sink) const {
  ids = ids.first(wanted.back() + 1);
  if (ids.size() > placement_.context) {
    return failure(Code::context_overflow, "the input is longer than the context",
                   {{"tokens", ids.size()}, {"context", placement_.context}});
  }
  while (start < ids.size()) {
    const uint64_t count = std::min(placement_.batch, ids.size() - start);
    Batch batch[1];
    batch[0].add(0, start, ids.subspan(start, count), wanted);
    TRY(shard_.run(batch, sink));
    start += count;
  }
  return {};
}

}  // namespace plumb
