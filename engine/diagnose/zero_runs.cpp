#include "diagnose/zero_runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace plumb {
namespace {

constexpr uint64_t sector_bytes = 512;  // The shortest run that counts.
constexpr uint64_t disk_page_bytes = 4096;
constexpr uint64_t transfer_bytes = 64 << 10;
constexpr size_t most_regions_listed = 16;

bool zero_word_at(const std::byte* at) {
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof(word));
  return word == 0;
}

size_t end_of_zeros(std::span<const std::byte> bytes, size_t at) {
  static constexpr std::array<std::byte, 1024> zeros{};
  while (at + zeros.size() <= bytes.size() &&
         std::memcmp(&bytes[at], zeros.data(), zeros.size()) == 0) {
    at += zeros.size();
  }
  while (at + 8 <= bytes.size() && zero_word_at(&bytes[at])) at += 8;
  while (at < bytes.size() && bytes[at] == std::byte{0}) ++at;
  return at;
}

size_t start_of_zeros(std::span<const std::byte> bytes, size_t at) {
  while (at > 0 && bytes[at - 1] == std::byte{0}) --at;
  return at;
}

// A run takes in the few bytes beside it that are zero by chance.
constexpr uint64_t chance_zeros = 3;
bool starts_on(Range run, uint64_t step) {
  return round_up(run.begin, step) - run.begin <= chance_zeros;
}
bool lies_on(Range run, uint64_t step) {
  return run.size() >= step && starts_on(run, step) && run.end % step <= chance_zeros;
}

// Whether the row before or after has zeros where `part` of a row has, as with pruned columns.
bool columns_are_zero(const ByteSource& file, const MappedTensor& tensor, Range part, Range run) {
  std::array<std::byte, 16> buffer{};
  const std::span sample(buffer.data(), std::min<uint64_t>(buffer.size(), part.size() / 2));
  const uint64_t middle = part.begin + part.size() / 2;
  const auto is_zero_at = [&](uint64_t at) {
    return tensor.bytes.contains(at) && !run.contains(at) && file.read_at(at, sample).ok() &&
           end_of_zeros(sample, 0) == sample.size();
  };
  return (middle >= tensor.row_bytes && is_zero_at(middle - tensor.row_bytes)) ||
         is_zero_at(middle + tensor.row_bytes);
}

// In a row whose weights have all but vanished, a quantizer writes zeros for some blocks and only a
// scale of zero for others. `part` is what a run has of the row.
bool row_is_dead(const ByteSource& file, const MappedTensor& tensor, Range part) {
  const uint64_t row = tensor.row_bytes;
  if (!tensor.floats || !tensor.floats->scales || row > transfer_bytes) return false;
  if (row - part.size() < tensor.floats->stride) return false;  // No block is left to tell.
  std::vector<std::byte> bytes(row);
  return file.read_at(part.begin - (part.begin - tensor.bytes.begin) % row, bytes).ok() &&
         tensor.floats->largest_magnitude(bytes) == 0;
}

// Whether the run starts or ends in the middle of a row for no reason that the tensor shows.
bool cuts_a_row(const ByteSource& file, const MappedTensor& tensor, Range inside, Range run) {
  const uint64_t row = tensor.row_bytes;
  const uint64_t base = tensor.bytes.begin;
  const Range head{inside.begin, std::min(inside.end, base + round_up(inside.begin - base, row))};
  const Range tail{std::max(head.end, inside.end - (inside.end - base) % row), inside.end};
  // Sparse rows have some zeros at their ends.
  const uint64_t slack = std::clamp<uint64_t>(row / 8, 8, 64);
  return std::ranges::any_of(std::array{head, tail}, [&](Range part) {
    return part.size() > slack && !columns_are_zero(file, tensor, part, run) &&
           !row_is_dead(file, tensor, part);
  });
}

// Whole rows of zeros may be pruned, padding or untrained. This picks those that merit a warning.
bool odd_rows(const MappedTensor& tensor, Range inside, Range run) {
  if (inside.size() > tensor.bytes.size() / 2) return true;
  if (inside.end == tensor.bytes.end)
    return run.size() >= transfer_bytes && starts_on(run, transfer_bytes);
  if (tensor.role == WeightRole::token_table) return lies_on(run, transfer_bytes);
  // A convolution has so few taps that every gap is whole rows.
  constexpr uint64_t tiny_row_bytes = 32;
  if (tensor.row_bytes <= tiny_row_bytes && lies_on(run, sector_bytes)) return true;
  return lies_on(run, disk_page_bytes) || inside.size() >= transfer_bytes;
}

// Unused tokens at the end of a table are a few percent of it.
bool is_more_than_padding(const MappedTensor& tensor, Range inside) {
  return inside.size() >= transfer_bytes && inside.size() > tensor.bytes.size() / 8;
}

// Zeros that ruin the model, even if they align with rows. A file often ends in its last norm.
bool ruins_the_model(const WeightMap& map, Range run, bool is_tail) {
  const std::span<const MappedTensor> tensors = map.touching(run);
  const auto is_lost = [&](const MappedTensor& tensor) {
    return tensor.is_essential && run.begin <= tensor.bytes.begin && run.end >= tensor.bytes.end;
  };
  if (std::ranges::any_of(tensors, is_lost)) return true;
  if (!is_tail || !tensors.back().is_norm) return false;
  const auto loses_weights = [&](const MappedTensor& tensor) {
    return tensor.role == WeightRole::matrix && tensor.bytes.end >= run.begin + sector_bytes;
  };
  return tensors.back().is_essential || std::ranges::any_of(tensors, loses_weights);
}

enum class ZeroVerdict : uint8_t { sound, doubtful, damaged };

ZeroVerdict verdict_on_zeros(const WeightMap& map, Range run) {
  const bool is_tail = run.end >= map.tensors.back().bytes.end;
  if (ruins_the_model(map, run, is_tail)) return ZeroVerdict::damaged;
  const bool on_pages =
      lies_on(run, disk_page_bytes) ||
      (is_tail && run.size() >= disk_page_bytes && starts_on(run, disk_page_bytes));
  size_t matrices = 0;
  bool cut = false;
  bool odd = false;
  for (const MappedTensor& tensor : map.touching(run)) {
    const Range inside{std::max(run.begin, tensor.bytes.begin),
                       std::min(run.end, tensor.bytes.end)};
    if (tensor.role == WeightRole::other || inside.size() <= 2 * chance_zeros) continue;
    if (tensor.role == WeightRole::may_be_zero) {
      odd = odd || (on_pages && inside != tensor.bytes);
      continue;
    }
    matrices += inside.size() >= std::min(tensor.row_bytes, sector_bytes) ? 1 : 0;
    cut = cut || cuts_a_row(*map.file, tensor, inside, run);
    odd = odd || odd_rows(tensor, inside, run) || (is_tail && is_more_than_padding(tensor, inside));
  }
  const bool everything = is_tail && run.begin == map.tensors.front().bytes.begin;
  // A block that starts as the identity has two matrices of zeros, but no more.
  const size_t most_matrices = is_tail || on_pages ? 1 : 2;
  if ((everything && matrices > 0) || (odd && matrices > most_matrices))
    return ZeroVerdict::damaged;
  if (cut && (run.size() >= disk_page_bytes || lies_on(run, sector_bytes))) {
    return ZeroVerdict::damaged;
  }
  return cut || odd ? ZeroVerdict::doubtful : ZeroVerdict::sound;
}

Finding zeros_finding(const WeightMap& map, Range run, bool certain) {
  const std::span<const MappedTensor> tensors = map.touching(run);
  Json::Array names;
  for (const MappedTensor& tensor : tensors.first(std::min(tensors.size(), most_tensors_named))) {
    names.emplace_back(tensor.stored->name);
  }
  const std::string where = fmt::format(
      "{}{}", tensors[0].stored->name,
      tensors.size() > 1 ? fmt::format(" and {} more of the tensors", tensors.size() - 1) : "");
  Evidence evidence{{"file", map.file->name()},      {"tensor", tensors[0].stored->name},
                    {"offset", run.begin},           {"end_offset", run.end},
                    {"zero_bytes", run.size()},      {"tensors", std::move(names)},
                    {"tensor_count", tensors.size()}};
  if (!certain) {
    return warning(
        Code::zeroed_region,
        fmt::format("{} bytes in a row are zero, in {}; this may be damage, or weights "
                    "that were pruned or never trained",
                    run.size(), where),
        std::move(evidence),
        "compare the file's SHA-256 with the published one; if they differ, download it again");
  }
  std::string message = fmt::format(
      "{} bytes in a row are zero, in {}; a crash or a gap in a download is the likely cause",
      run.size(), where);
  if (run.end >= map.tensors.back().bytes.end) {
    message = fmt::format(
        "{}; most likely a download or copy reserved the file's full size and did not finish",
        run.begin == map.tensors.front().bytes.begin
            ? "every weight in the file is zero"
            : fmt::format("the last {} bytes are zero, in {}", run.size(), where));
  }
  return failure(Code::zeroed_region, std::move(message), std::move(evidence));
}

}  // namespace

void ZeroRuns::scan(std::span<const std::byte> bytes) {
  const uint64_t base = seen_.end;
  seen_.end += bytes.size();
  size_t at = end_of_zeros(bytes, 0);
  if (at == bytes.size()) return;
  close_run(base + at);
  // Every run that is long enough covers one of these words.
  constexpr size_t probe_step = sector_bytes - 8;
  for (; at + 8 <= bytes.size(); at += probe_step) {
    if (!zero_word_at(&bytes[at])) continue;
    const size_t begin = start_of_zeros(bytes, at);
    at = end_of_zeros(bytes, at);
    if (at < bytes.size()) judge({base + begin, base + at});
  }
  open_ = base + start_of_zeros(bytes, bytes.size());
}

void ZeroRuns::append(const ZeroRuns& next) {
  seen_.end = next.seen_.end;
  if (!next.first_end_) return;
  close_run(*next.first_end_);
  open_ = next.open_;
  for (const Suspect& suspect : next.worst_) keep(suspect);
  suspects_ += next.suspects_;
  suspect_bytes_ += next.suspect_bytes_;
}

void ZeroRuns::skip_to(uint64_t end) {
  close_run(seen_.end);
  open_ = seen_.end = end;
}

// The first run may have begun in the stretch before, so it waits.
void ZeroRuns::close_run(uint64_t end) {
  if (first_end_) {
    judge({open_, end});
  } else {
    first_end_ = end;
  }
}

void ZeroRuns::judge(Range run) {
  if (run.size() < sector_bytes) return;
  const std::span<const MappedTensor> tensors = map_->touching(run);
  if (tensors.empty()) return;
  run = {std::max(run.begin, tensors.front().bytes.begin),
         std::min(run.end, tensors.back().bytes.end)};  // Padding is zero anyway.
  if (run.size() < sector_bytes) return;
  const ZeroVerdict verdict = verdict_on_zeros(*map_, run);
  if (verdict == ZeroVerdict::sound) return;
  keep({run, verdict == ZeroVerdict::damaged});
  ++suspects_;
  suspect_bytes_ += run.size();
}

void ZeroRuns::keep(const Suspect& suspect) {
  const auto rank = [](const Suspect& one) {
    return std::tuple(!one.certain, ~one.bytes.size(), one.bytes.begin);
  };
  worst_.insert(std::ranges::upper_bound(worst_, rank(suspect), {}, rank), suspect);
  if (worst_.size() > most_regions_listed) worst_.pop_back();
}

// A download in several streams leaves many gaps for one reason, so a file gets one finding.
Findings ZeroRuns::finish() {
  if (first_end_) judge({seen_.begin, *first_end_});
  judge({open_, seen_.end});
  if (worst_.empty()) return {};
  Finding finding = zeros_finding(*map_, worst_[0].bytes, worst_[0].certain);
  if (suspects_ > 1) {
    Json::Array regions;
    for (const Suspect& suspect : worst_) {
      regions.emplace_back(Json::Object{{"tensor", map_->touching(suspect.bytes)[0].stored->name},
                                        {"offset", suspect.bytes.begin},
                                        {"zero_bytes", suspect.bytes.size()}});
    }
    finding.message += fmt::format(" (the worst of {} such regions)", suspects_);
    finding.add_evidence("regions", std::move(regions));
    finding.add_evidence("region_count", suspects_);
    finding.add_evidence("total_zero_bytes", suspect_bytes_);
  }
  return {finding};
}

}  // namespace plumb
