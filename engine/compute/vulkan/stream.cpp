#include "compute/vulkan/stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/random.h"
#include "compute/vulkan/checksum.h"

namespace plumb::vulkan {
namespace {

constexpr uint64_t status_words = 1023;  // And one more, which is SUBMISSIONS of transfer.comp.
constexpr uint32_t numbers_for_an_operation = 4;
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

Binding binding_of(const Words& words) { return {words.span, 4 * words.columns * words.rows}; }

uint32_t own_salt(size_t sum) { return static_cast<uint32_t>(random_bits(0, sum)); }

Groups groups_for(const Words& words) {
  return {divide_up(words.columns, words_in_a_group), words.rows, 1};
}

}  // namespace

Status Stream::start() {
  const Span never_read = TRY(arena_.take(1));
  const Span never_written = TRY(arena_.take(1));
  TRY(commands_.start({never_read, never_written}));
  status_ = TRY(arena_.take(4 * (status_words + 1)));
  outbox_ = TRY(arena_.take_from_host(4 * box_words, false));
  inbox_ = TRY(arena_.take_from_host(4 * (status_words + box_words), true));
  return {};
}

void Stream::fail(const Status& status) {
  if (failure_.ok()) failure_ = status;
}

bool Stream::ready() {
  if (failure_.ok() && pending_.empty()) {
    pending_.emplace_back(FillWithZeros{
        {status_.buffer, status_.offset, submissions_ == 0 ? status_.bytes : 4 * status_words}});
  }
  return failure_.ok();
}

void Stream::dispatch(const Operation& operation, Kernel kernel,
                      std::initializer_list<Binding> buffers,
                      const std::vector<Parameter>& parameters, Groups groups) {
  if (std::ranges::count(groups, 0U) != 0 || !ready()) return;
  const auto number = static_cast<uint32_t>(numbers_for_an_operation * steps_.size());
  Dispatch made{std::move(kernel), {status_}, {number}, groups, disjoint_set_};
  std::ranges::copy(buffers, made.bindings.begin() + 1);
  std::ranges::transform(parameters, made.parameters.begin() + 1, &Parameter::bits);
  steps_.push_back({operation, layer_});
  pending_.emplace_back(std::move(made));
}

Result<Span> Stream::take_zeros(uint64_t bytes) {
  const Span span = TRY(arena_.take(bytes));
  if (!ready()) return failure_;
  pending_.emplace_back(FillWithZeros{span});
  return span;
}

void Stream::copy_by_shader(const Words& from, const Words& to) {
  dispatch({"copy"}, {Shader::transfer, {1}}, {binding_of(from), to.span},
           {from.columns, from.first, from.stride, to.first, to.stride}, groups_for(from));
}

void Stream::copy(const Words& from, const Words& to) {
  if (path_ == CopyPath::mapped) {
    copy_by_shader(from, to);
  } else if (ready()) {
    pending_.emplace_back(Copy{from, to});
  }
}

// The shader adds the submission's part itself, so that a replay has new salts too.
uint32_t Stream::salt_of(size_t sum) const { return own_salt(sum) + submissions_ * 0x632BE5ABU; }

// The last of a submission is bound to write the status, so that it follows all else.
void Stream::add_sum(const Words& words, std::optional<uint32_t> expected, bool is_last) {
  const uint32_t salt = own_salt(sums_.size());
  sums_.push_back({4 * words.columns * words.rows, expected, expected.has_value()});
  dispatch({"checksum"}, {Shader::transfer, {0}}, {binding_of(words), is_last ? status_ : Span()},
           {words.columns, words.first, words.stride, sums_.size(), 0U, salt, is_last ? 1U : 0U},
           groups_for(words));
}

void Stream::upload(const Words& to, std::span<const uint32_t> words) {
  cut_to_fit(to, [&](const Words& piece, uint64_t first) {
    const std::span<const uint32_t> own = words.subspan(first, piece.rows * piece.columns);
    if (outbox_used_ + own.size() > box_words || sums_.size() + 4 > status_words) submit();
    if (!ready()) return;
    std::ranges::copy(own, outbox_.words + outbox_used_);
    copy(packed_like(piece, outbox_.span, outbox_used_), piece);
    outbox_used_ += own.size();
    add_sum(piece, checksum(own, salt_of(sums_.size())));
  });
}

Status Stream::download(const Words& from, std::span<uint32_t> words) {
  cut_to_fit(from, [&](const Words& piece, uint64_t first) {
    if (!ready()) return;
    add_sum(piece, std::nullopt);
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
  if (!failure_.ok() || pending_.empty()) return;
  // The status word is copied to the host too, so checksum it.
  add_sum({status_, 0, 1}, std::nullopt, true);
  const Words all_status{status_, 0, sums_.size() + 1};
  copy(all_status, packed_like(all_status, inbox_.span, 0));
  fail(commands_.run(pending_));
  if (!failure_.ok()) return;

  const std::vector<uint32_t> status(inbox_.words, inbox_.words + sums_.size() + 1);
  std::copy_n(inbox_.words + status_words, downloaded.size(), downloaded.begin());
  sums_.back().expected = checksum({status.data(), 1}, salt_of(sums_.size() - 1));
  for (size_t i = 0; i < sums_.size(); ++i) {
    if (!sums_[i].expected) sums_[i].expected = checksum(downloaded, salt_of(i));
  }
  fail(verify(status));
  ++submissions_;
  pending_.clear();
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
  const uint32_t step = ~status[0] / numbers_for_an_operation;
  const uint32_t tensor = ~status[0] % numbers_for_an_operation;
  if (step < steps_.size() && tensor < steps_[step].operation.tensors.size())
    return non_finite(steps_[step], tensor);
  return wrong_result("checksum", "it returned an invalid status word");
}

Finding Stream::wrong_result(std::string_view operation, std::string_view what) const {
  return context_.fault(Code::device_wrong_result, what, {{"op", operation}});
}

Finding Stream::non_finite(const Step& step, size_t tensor) const {
  Evidence evidence = {{"layer", step.layer ? Json(*step.layer) : Json()},
                       {"op", step.operation.name}};
  if (const std::string_view name = step.operation.tensors[tensor]; !name.empty())
    evidence.emplace_back("tensor", name);
  return context_.fault(
      Code::non_finite_activation,
      fmt::format("{} gave NaN or infinity {}", step.operation.name,
                  step.layer ? fmt::format("in layer {}", *step.layer) : "outside the layers"),
      std::move(evidence),
      "try --cache-type f32; if it stays, run plumb check --deep and plumb devices --test");
}

}  // namespace plumb::vulkan
