#include "runtime/exchange.h"

#include <algorithm>
#include <utility>

#include "compute/cpu/norms.h"
#include "compute/rounded_blocks.h"
#include "platform/host.h"
#include "platform/process.h"
#include "runtime/rounded_residual.h"

namespace plumb {

Exchange::Exchange(Device& device, Group& group, Layout layout, const ModelConfig& config)
    : device_(device),
      group_(group),
      layout_(std::move(layout)),
      width_(config.residual_width()),
      input_width_(config.layer_input_width()),
      vocabulary_(config.vocabulary_split()) {
  for (size_t rank = 1; layout_.split == Split::layers && rank < group.size(); ++rank) {
    if (!layout_.shares[rank].layers.empty()) stages_.push_back(rank);
  }
  if (splits_rows()) group.while_waiting([&device] { device.prefetch_weights(); });
}

Status Exchange::gather_on(Device& device, Buffer& x, uint64_t tokens, const RowSplit& split,
                           uint64_t block, uint64_t tiles) {
  if (!splits_rows()) return {};
  std::vector<Block> blocks;
  blocks.reserve(group_.size() * tiles);
  for (size_t rank = 0; rank < group_.size(); ++rank) {
    const Range owned = layout_.shares[rank].rows_of(split);
    for (uint64_t tile = 0; tile < tiles; ++tile) {
      const uint64_t first = tile * split.count * split.head_rows;
      blocks.push_back({rank, {0, tokens}, {first + owned.begin, first + owned.end}});
    }
  }
  return gather_blocks(device, x, blocks, block != 0 && keeps_whole(split, block) ? block : 0);
}

bool Exchange::keeps_whole(const RowSplit& split, uint64_t block) const {
  return std::ranges::all_of(
      layout_.shares, [&](const Share& share) { return share.rows_of(split).end % block == 0; });
}

Result<Input> Exchange::gather_normed(const Input& input, const RowSplit& split, uint64_t block,
                                      Buffer& out) {
  const uint64_t tokens = input.tokens.size();
  const auto bytes_for = [&](uint64_t columns) { return rounded_residual_bytes(columns, block); };
  std::vector<Range> parts;
  parts.reserve(group_.size());
  for (const Share& share : layout_.shares) {
    const Range columns = share.rows_of(split);
    parts.push_back({tokens * bytes_for(columns.begin), tokens * bytes_for(columns.end)});
  }
  rounded_.resize(std::max<size_t>(rounded_.size(), parts.back().end));
  const auto place_of = [&](size_t rank, uint64_t token) {
    return rounded_.data() + parts[rank].begin + token * (parts[rank].size() / tokens);
  };

  const Range columns = own().rows_of(split);
  const std::span<float> row = floats(2 * width_).first(width_);
  const std::span<float> weight = floats(2 * width_).last(columns.size());
  TRY(device_.read(*input.norm_weight, {0, 1}, columns, weight));
  for (uint64_t token = 0; token < tokens; ++token) {
    TRY(device_.read(input.x, {token, token + 1}, columns, row.first(columns.size())));
    round_residual(row.first(columns.size()), weight, block, place_of(group_.rank(), token));
  }
  TRY(outside_stretch(
      [&] { return group_.all_gather(std::span(rounded_).first(parts.back().end), parts); }));
  factors_.resize(tokens);
  for (uint64_t token = 0; token < tokens; ++token) {
    float squares = 0;
    for (size_t rank = 0; rank < group_.size(); ++rank) {
      const Range theirs = layout_.shares[rank].rows_of(split);
      widen_residual(place_of(rank, token), block, row.subspan(theirs.begin, theirs.size()),
                     squares);
    }
    device_.write(out, {token, token + 1}, {0, width_}, row);
    factors_[token] = cpu::inverse_rms(squares, width_, input.norm_epsilon);
  }
  return Input{.x = out, .tokens = input.tokens, .factors = factors_};
}

Status Exchange::gather_looked_up(Device& device, Buffer& x, uint64_t width,
                                  std::span<const TokenId> ids, const RowSplit& split) {
  if (!splits_rows()) return {};
  std::vector<Block> blocks;
  for (size_t rank = 0; rank < group_.size(); ++rank) {
    const Range owned = layout_.shares[rank].rows_of(split);
    for (size_t token = 0; token < ids.size(); ++token) {
      if (owned.contains(ids[token])) blocks.push_back({rank, {token, token + 1}, {0, width}});
    }
  }
  return gather_blocks(device, x, blocks, 0);
}

// `blocks` are in order of their owners.
Status Exchange::gather_blocks(Device& device, Buffer& x, std::span<const Block> blocks,
                               uint64_t rounding) {
  const auto bytes_for = [&](uint64_t values) {
    return rounding != 0 ? rounded_bytes(values, rounding) : values * sizeof(float);
  };
  std::vector<uint64_t> starts = {0};
  std::vector<Range> parts(group_.size());
  for (const Block& block : blocks) {
    Range& part = parts[block.owner];
    if (part.empty()) part.begin = bytes_for(starts.back());
    starts.push_back(starts.back() + block.values());
    part.end = bytes_for(starts.back());
  }
  // When quantizing, the float buffer holds only one shard's part at a time.
  const auto values_before = [&](uint64_t bytes) { return bytes / bytes_for(rounding) * rounding; };
  const std::span<float> all =
      floats(rounding != 0 ? values_before(std::ranges::max(parts, {}, &Range::size).size())
                           : starts.back());
  const auto values = [&](size_t i) {
    const uint64_t skipped = rounding != 0 ? values_before(parts[blocks[i].owner].begin) : 0;
    return all.subspan(starts[i] - skipped, blocks[i].values());
  };
  if (rounding != 0) rounded_.resize(std::max<size_t>(rounded_.size(), bytes_for(starts.back())));
  const std::span<std::byte> bytes = rounding != 0
                                         ? std::span(rounded_).first(bytes_for(starts.back()))
                                         : std::as_writable_bytes(all);

  const size_t me = group_.rank();
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].owner == me) TRY(device.read(x, blocks[i].tokens, blocks[i].columns, values(i)));
  }
  end_stretch();
  if (rounding != 0)
    round_blocks(all.first(values_before(parts[me].size())), rounding,
                 bytes.data() + parts[me].begin);
  TRY(group_.all_gather(bytes, parts));
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].owner == me) continue;
    if (rounding != 0) widen_blocks(bytes.data() + bytes_for(starts[i]), rounding, values(i));
    device.write(x, blocks[i].tokens, blocks[i].columns, values(i));
  }
  return begin_stretch({});
}

Status Exchange::send_request(std::span<const std::byte> bytes) {
  for (size_t rank = 1; rank < group_.size(); ++rank) TRY(group_.send(rank, bytes));
  return {};
}

// The first shard has no such wait, so it does not end a stretch.
Status Exchange::await_request(std::span<std::byte> bytes) {
  const double began = monotonic_seconds();
  TRY(group_.receive(0, bytes));
  stretch_began_ += monotonic_seconds() - began;
  return {};
}

Status Exchange::send_answer(std::span<const std::byte> bytes) {
  return outside_stretch([&] { return group_.send(0, bytes); });
}

Status Exchange::collect_logits(Buffer& logits, Range tokens) {
  if (group_.rank() != 0) {
    const Range columns = logit_columns(group_.rank());
    const std::span<float> values = floats(tokens.size() * columns.size());
    TRY(device_.read(logits, tokens, columns, values));
    return send_answer(std::as_bytes(values));
  }
  end_stretch();
  for (size_t rank = 1; rank < group_.size(); ++rank) {
    const Range columns = logit_columns(rank);
    const std::span<float> values = floats(tokens.size() * columns.size());
    TRY(group_.receive(rank, std::as_writable_bytes(values)));
    device_.write(logits, tokens, columns, values);
  }
  return begin_stretch({});
}

Status Exchange::receive_residual(Buffer& x, Buffer* layer_inputs, uint64_t tokens) {
  if (stages_.size() == 1) return {};
  const uint64_t carried = group_.rank() != 0 ? input_width_ : 0;
  const std::span<float> values = floats(tokens * (width_ + carried));
  end_stretch();
  TRY(group_.receive(neighbour(stages_.size() - 1), std::as_writable_bytes(values)));
  device_.write(x, {0, tokens}, {0, width_}, values.first(tokens * width_));
  if (carried != 0)
    device_.write(*layer_inputs, {0, tokens}, {0, carried}, values.subspan(tokens * width_));
  return begin_stretch({});
}

Status Exchange::send_residual(const Buffer& x, const Buffer* layer_inputs, uint64_t tokens) {
  if (stages_.size() == 1) return {};
  const uint64_t carried = neighbour(1) != 0 ? input_width_ : 0;
  const std::span<float> values = floats(tokens * (width_ + carried));
  TRY(device_.read(x, {0, tokens}, {0, width_}, values.first(tokens * width_)));
  if (carried != 0)
    TRY(device_.read(*layer_inputs, {0, tokens}, {0, carried}, values.subspan(tokens * width_)));
  end_stretch();
  return begin_stretch(group_.send(neighbour(1), std::as_bytes(values)));
}

Status Exchange::report_residual(const Buffer& x, uint64_t tokens, std::span<float> values) {
  if (group_.rank() == 0) return device_.read(x, {0, tokens}, {0, width_}, values);
  if (layout_.split == Split::rows) return {};
  values = floats(tokens * width_);
  TRY(device_.read(x, {0, tokens}, {0, width_}, values));
  end_stretch();
  return begin_stretch(group_.send(0, std::as_bytes(values)));
}

Status Exchange::fetch_residual(uint64_t layer, std::span<float> values) {
  const auto owner = std::ranges::find_if(
      stages_, [&](size_t rank) { return layout_.shares[rank].layers.contains(layer); });
  if (*owner == 0) return {};
  end_stretch();
  return begin_stretch(group_.receive(*owner, std::as_writable_bytes(values)));
}

size_t Exchange::neighbour(size_t steps_on) const {
  const size_t stage = std::ranges::find(stages_, group_.rank()) - stages_.begin();
  return stages_[(stage + steps_on) % stages_.size()];
}

std::span<float> Exchange::floats(uint64_t count) {
  if (floats_.size() < count) {
    floats_ = {};  // Rather than hold the old and the new at once.
    floats_.shrink_to_fit();
    floats_.resize(count);
  }
  return std::span(floats_).first(count);
}

void Exchange::start_record() {
  record_ = {.traffic = group_.traffic()};
  if (group_.size() > 1) record_.starved = seconds_without_a_core();
  stretch_began_ = monotonic_seconds();
}

void Exchange::end_stretch() {
  record_.stretches.push_back(static_cast<float>(monotonic_seconds() - stretch_began_));
}

Status Exchange::begin_stretch(Status exchanged) {
  stretch_began_ = monotonic_seconds();
  return exchanged;
}

void Exchange::leave_out(double seconds) {
  record_.left_out += seconds;
  stretch_began_ += seconds;
}

PassRecord Exchange::finish_record() {
  end_stretch();
  const Traffic now = group_.traffic();
  record_.traffic = {now.sent_bytes - record_.traffic.sent_bytes,
                     now.received_bytes - record_.traffic.received_bytes};
  if (group_.size() > 1)
    record_.starved = std::max(0.0, seconds_without_a_core() - record_.starved);
  return std::exchange(record_, {});
}

}  // namespace plumb
