#include "compute/vulkan/stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/random.h"
#include "compute/vulkan/checksum.h"

namespace plumb::vulkan {
namespace {

constexpr uint64_t status_words = 1024;
constexpr uint64_t box_words = 1 << 20;
constexpr uint64_t words_in_a_group = 2048;  // Of transfer.comp.
constexpr uint64_t most_rows = 65535;

// Calls `take(piece, first_word)` for pieces that each fit a staging buffer, in the order of their
// words.
template <class Take>
void cut_to_fit(const Words& whole, const Take& take) {
  if (whole.columns == 0) return;
  const uint64_t rows = std::clamp<uint64_t>(box_words / whole.columns, 1, most_rows);
  for (uint64_t row = 0; row < whole.rows; row += rows) {
    for (uint64_t column = 0; column < whole.columns; column += box_words) {
      take(Words{whole.span, whole.first + row * whole.stride + column,
                 std::min(box_words, whole.columns - column), std::min(rows, whole.rows - row),
                 whole.stride},
           row * whole.columns + column);
    }
  }
}

Words packed_like(const Words& shape, const Span& span, uint64_t first) {
  return {span, first, shape.columns, shape.rows, shape.columns};
}

Groups groups_for(const Words& words) {
  return {divide_up(words.columns, words_in_a_group), words.rows, 1};
}

}  // namespace

Status Stream::start() {
  TRY(commands_.start());
  status_ = TRY(arena_.take(4 * status_words));
  outbox_ = TRY(arena_.take_from_host(4 * box_words, false));
  inbox_ = TRY(arena_.take_from_host(4 * (status_words + box_words), true));
  return {};
}

void Stream::fail(const Status& status) {
  if (failure_.ok()) failure_ = status;
}

bool Stream::ready() {
  if (failure_.ok() && !commands_.recording()) {
    fail(commands_.begin());
    if (failure_.ok()) commands_.fill_with_zeros(status_);
  }
  return failure_.ok();
}

void Stream::dispatch(Operation operation, const Kernel& kernel,
                      std::initializer_list<Span> buffers,
                      std::initializer_list<Parameter> parameters, Groups groups) {
  if (std::ranges::count(groups, 0U) != 0 || !ready()) return;
  Bindings bindings = {status_};
  std::ranges::copy(buffers, bindings.begin() + 1);
  uint32_t words[parameter_words] = {static_cast<uint32_t>(steps_.size())};
  std::ranges::transform(parameters, words + 1, &Parameter::bits);
  steps_.push_back({operation, layer_});
  fail(commands_.dispatch(kernel, bindings, words, groups));
}

Result<Span> Stream::take_zeros(uint64_t bytes) {
  const Span span = TRY(arena_.take(bytes));
  if (!ready()) return failure_;
  commands_.fill_with_zeros(span);
  return span;
}

void Stream::copy_by_shader(const Words& from, const Words& to) {
  dispatch({"copy"}, {Shader::transfer, {1}}, {from.span, to.span},
           {from.columns, from.first, from.stride, to.first, to.stride}, groups_for(from));
}

void Stream::copy(const Words& from, const Words& to) {
  if (path_ == CopyPath::mapped) {
    copy_by_shader(from, to);
    return;
  }
  if (!ready()) return;
  const bool is_one_piece = from.stride == from.columns && to.stride == to.columns;
  std::vector<VkBufferCopy> regions(is_one_piece ? 1 : from.rows);
  for (size_t row = 0; row < regions.size(); ++row) {
    regions[row] = {from.span.offset + 4 * (from.first + row * from.stride),
                    to.span.offset + 4 * (to.first + row * to.stride),
                    4 * from.columns * (is_one_piece ? from.rows : 1)};
  }
  commands_.copy(from.span.buffer, to.span.buffer, regions);
}

uint32_t Stream::next_salt() { return static_cast<uint32_t>(random_bits(0, ++transfers_)); }

void Stream::add_sum(const Words& words, std::optional<uint32_t> expected, uint32_t salt,
                     bool to_device) {
  sums_.push_back({salt, 4 * words.columns * words.rows, expected, to_device});
  dispatch({"checksum"}, {Shader::transfer, {0}}, {words.span, status_},
           {words.columns, words.first, words.stride, sums_.size(), 0U, salt}, groups_for(words));
}

void Stream::upload(const Words& to, std::span<const uint32_t> words) {
  cut_to_fit(to, [&](const Words& piece, uint64_t first) {
    const std::span<const uint32_t> own = words.subspan(first, piece.rows * piece.columns);
    if (outbox_used_ + own.size() > box_words || sums_.size() + 4 > status_words) submit();
    if (!ready()) return;
    std::ranges::copy(own, outbox_.words + outbox_used_);
    copy(packed_like(piece, outbox_.span, outbox_used_), piece);
    outbox_used_ += own.size();
    const uint32_t salt = next_salt();
    add_sum(piece, checksum(own, salt), salt, true);
  });
}

Status Stream::download(const Words& from, std::span<uint32_t> words) {
  cut_to_fit(from, [&](const Words& piece, uint64_t first) {
    if (!ready()) return;
    add_sum(piece, std::nullopt, next_salt(), false);
    copy(piece, packed_like(piece, inbox_.span, status_words));
    submit(words.subspan(first, piece.rows * piece.columns));
  });
  return failure_;
}

Status Stream::finish() {
  submit();
  context_.save_pipelines();
  return failure_;
}

void Stream::submit(std::span<uint32_t> downloaded) {
  if (!failure_.ok() || !commands_.recording()) return;
  // The status word is copied to the host too, so checksum it.
  add_sum({status_, 0, 1}, std::nullopt, next_salt(), false);
  const Words all_status{status_, 0, sums_.size() + 1};
  copy(all_status, packed_like(all_status, inbox_.span, 0));
  if (failure_.ok()) fail(commands_.run());
  if (!failure_.ok()) return;

  const std::vector<uint32_t> status(inbox_.words, inbox_.words + sums_.size() + 1);
  std::copy_n(inbox_.words + status_words, downloaded.size(), downloaded.begin());
  sums_.back().expected = checksum({status.data(), 1}, sums_.back().salt);
  for (Sum& sum : sums_) {
    if (!sum.expected) sum.expected = checksum(downloaded, sum.salt);
  }
  fail(verify(status));
  sums_.clear();
  steps_.clear();
  outbox_used_ = 0;
}

// Check the status word's checksum, the last, first: if that copy is corrupt, the others mean
// nothing.
Status Stream::verify(std::span<const uint32_t> status) const {
  for (size_t turn = 0; turn < sums_.size(); ++turn) {
    const size_t i = (turn + sums_.size() - 1) % sums_.size();
    const Sum& sum = sums_[i];
    if (status[i + 1] == sum.expected) continue;
    const std::string_view direction = sum.to_device ? "to" : "from";
    return context_.fault(
        Code::device_transfer_corrupt,
        fmt::format("a copy {} it on the {} path arrived changed", direction, path_name(path_)),
        {{"direction", fmt::format("{} the device", direction)},
         {"copy_path", path_name(path_)},
         {"bytes", sum.bytes}});
  }
  if (status[0] == 0) return {};
  if (~status[0] < steps_.size()) return non_finite(steps_[~status[0]]);
  return context_.fault(Code::device_wrong_result, "it returned an invalid status word");
}

Finding Stream::non_finite(const Step& step) const {
  Evidence evidence = {{"layer", step.layer ? Json(*step.layer) : Json()},
                       {"op", step.operation.name}};
  if (!step.operation.tensor.empty()) evidence.emplace_back("tensor", step.operation.tensor);
  return context_.fault(
      Code::non_finite_activation,
      fmt::format("{} gave NaN or infinity {}", step.operation.name,
                  step.layer ? fmt::format("in layer {}", *step.layer) : "outside the layers"),
      std::move(evidence),
      "try --cache-type f32; if it stays, run plumb check --deep and plumb devices --test");
}

}  // namespace plumb::vulkan
