#include "runtime/exchange.h"

#include "platform/process.h"

namespace plumb {

Status Exchange::gather(Buffer& x, uint64_t tokens, Range Share::* owned, uint64_t unit) {
  if (group_.size() == 1) return {};
  std::vector<Block> blocks(group_.size());
  for (size_t rank = 0; rank < group_.size(); ++rank) {
    blocks[rank] = {rank, {0, tokens}, (shares_[rank].*owned).scaled(unit)};
  }
  return gather_blocks(x, blocks);
}

Status Exchange::gather_embeddings(Buffer& x, std::span<const TokenId> ids, uint64_t width) {
  if (group_.size() == 1) return {};
  std::vector<Block> blocks;
  for (size_t rank = 0; rank < group_.size(); ++rank) {
    for (size_t token = 0; token < ids.size(); ++token) {
      if (shares_[rank].vocabulary.contains(ids[token])) {
        blocks.push_back({rank, {token, token + 1}, {0, width}});
      }
    }
  }
  return gather_blocks(x, blocks);
}

// `blocks` are in order of their owners.
Status Exchange::gather_blocks(Buffer& x, std::span<const Block> blocks) {
  std::vector<size_t> starts = {0};
  std::vector<Range> parts(group_.size());
  for (const Block& block : blocks) {
    const size_t begin = starts.back();
    starts.push_back(begin + block.tokens.size() * block.columns.size());
    Range& part = parts[block.owner];
    if (part.empty()) part.begin = begin * sizeof(float);
    part.end = starts.back() * sizeof(float);
  }
  staging_.resize(starts.back());
  const auto values = [&](size_t i) {
    return std::span(staging_).subspan(starts[i], starts[i + 1] - starts[i]);
  };

  const size_t me = group_.rank();
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].owner == me) TRY(device_.read(x, blocks[i].tokens, blocks[i].columns, values(i)));
  }
  const double start = monotonic_seconds();
  TRY(group_.all_gather(std::as_writable_bytes(std::span(staging_)), parts));
  traffic_.seconds += monotonic_seconds() - start;
  traffic_.sent_bytes += parts[me].size() * (group_.size() - 1);
  traffic_.received_bytes += staging_.size() * sizeof(float) - parts[me].size();
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].owner != me) device_.write(x, blocks[i].tokens, blocks[i].columns, values(i));
  }
  return {};
}

}  // namespace plumb
