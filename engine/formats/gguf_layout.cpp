#include "formats/gguf_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"
#include "formats/gguf.h"
#include "formats/surplus.h"

namespace plumb {
namespace {

// A fork that uses one of upstream's type ids for another block layout.
struct ForkLayout {
  uint32_t id;
  std::string_view fork;
  TensorType geometry;
  uint64_t tensor_extra_bytes = 0;
  std::string_view fix;
};
constexpr ForkLayout fork_layouts[] = {
    {42,
     "Prism",
     {prism_q2_0_id, "PQ2_0", 128, 34},
     0,
     "run it with Prism's fork of llama.cpp (PrismML-Eng/llama.cpp), or get a copy in another "
     "type"},
    {36,
     "BitNet",
     {36, "I2_S", 4, 1},
     32,
     "run it with bitnet.cpp or ik_llama.cpp, or get a TQ2_0 copy"},
};

// A tensor, and the bytes from its start to the next tensor or the end of the file.
struct Placed {
  StoredTensor* tensor;
  const StoredTensor* next;  // Null for the last.
  uint64_t room;

  uint64_t elements() const { return element_count(tensor->sizes).value_or(UINT64_MAX); }
};
using PlacedList = std::vector<Placed>;

class LayoutExaminer {
 public:
  LayoutExaminer(GgufFile& file, const ByteSource& source) : file_(file), source_(source) {}

  void run() {
    drop_twins();
    for (const auto& [id, of_type] : by_type()) {
      for (const ForkLayout& layout : fork_layouts) {
        if (layout.id == id) match_fork(of_type, layout);
      }
      if (find_tensor_type(id) == nullptr) report_unknown_type(of_type);
    }
    if (!correct_stray_offsets()) {
      const std::map<uint32_t, PlacedList> placed = by_type();
      count_tight(placed);
      for (const auto& [id, of_type] : placed) infer_geometry(of_type);
    }
    report_mislabelled_last();
    report_misaligned();
    std::ranges::move(layout_faults(file_.tensors), std::back_inserter(file_.faults));
    report_surplus();
  }

 private:
  uint64_t padded(uint64_t bytes) const { return round_up(bytes, file_.alignment); }

  bool fills(const Placed& placed, uint64_t bytes) const {
    return bytes <= placed.room && placed.room <= padded(bytes);
  }
  bool is_tight(const Placed& placed) const { return fills(placed, placed.tensor->bytes.size()); }

  static std::optional<uint64_t> bytes_as(const Placed& placed, const TensorType& type) {
    const auto& sizes = placed.tensor->sizes;
    if ((sizes.empty() ? 1 : sizes[0]) % type.block_elements != 0) return std::nullopt;
    const auto bytes = stored_bytes(type, sizes);
    return bytes <= gguf::largest_size ? bytes : std::nullopt;
  }
  bool fits(const Placed& placed, const TensorType& type, uint64_t extra = 0) const {
    const auto bytes = bytes_as(placed, type);
    return bytes && fills(placed, *bytes + extra);
  }

  // An entry that was written twice is one fault, and no overlap.
  void drop_twins() {
    const Status unique = check_unique_names(file_.tensors);
    if (unique.ok()) return;
    file_.faults.push_back(unique.finding());
    std::set<std::string> seen;
    std::erase_if(file_.tensors,
                  [&](const StoredTensor& tensor) { return !seen.insert(tensor.name).second; });
    had_twins_ = true;
  }

  std::map<uint32_t, PlacedList> by_type() const {
    std::vector<StoredTensor*> order;
    for (StoredTensor& tensor : file_.tensors) {
      if (element_count(tensor.sizes) != 0) order.push_back(&tensor);
    }
    std::ranges::sort(order, {},
                      [](auto* tensor) { return std::pair(tensor->bytes.begin, tensor); });
    std::map<uint32_t, PlacedList> placed;
    for (size_t i = 0; i < order.size(); ++i) {
      const StoredTensor* next = i + 1 < order.size() ? order[i + 1] : nullptr;
      const uint64_t begin = order[i]->bytes.begin;
      const uint64_t end = next != nullptr ? next->bytes.begin : std::max(begin, source_.size());
      placed[order[i]->type_id].push_back({order[i], next, end - begin});
    }
    return placed;
  }

  Finding about(Code code, std::string message, const Placed& placed, size_t count) const {
    const StoredTensor& tensor = *placed.tensor;
    Evidence evidence = {
        {"file", file_.name},
        {"tensor", tensor.name},
        {"shape", Json::list(tensor.sizes)},
        {"type", tensor.type != nullptr ? Json(tensor.type_name) : Json(tensor.type_id)},
        {"type_id", tensor.type_id},
        {"count", count},
        {"stored_bytes", placed.room},
        {"bits_per_weight",
         8 * static_cast<double>(placed.room) / static_cast<double>(placed.elements())}};
    if (tensor.type != nullptr) evidence.emplace_back("expected_bytes", tensor.bytes.size());
    if (tensor.type != nullptr && placed.next != nullptr) {  // As llama.cpp's message has them.
      const uint64_t offset = tensor.bytes.begin - file_.data_start;
      evidence.insert(evidence.end(),
                      {{"next_tensor", placed.next->name},
                       {"next_offset", offset + placed.room},
                       {"expected_next_offset", offset + padded(tensor.bytes.size())}});
    }
    return failure(code, std::move(message), std::move(evidence));
  }

  static void add_geometry(Finding& finding, const TensorType& geometry) {
    finding.add_evidence("block_elements", geometry.block_elements);
    finding.add_evidence("block_bytes", geometry.block_bytes);
  }

  static void set_aside(const Placed& placed, uint64_t bytes, const TensorType* type = nullptr) {
    placed.tensor->bytes.end = placed.tensor->bytes.begin + bytes;
    placed.tensor->type = type;
    placed.tensor->faulty = true;
  }

  void match_fork(const PlacedList& of_type, const ForkLayout& layout) {
    const auto as_fork = [&](const Placed& p) {
      return fits(p, layout.geometry, layout.tensor_extra_bytes);
    };
    const auto telling =
        std::ranges::find_if(of_type, [&](const Placed& p) { return as_fork(p) && !is_tight(p); });
    const auto agrees = [&](const Placed& p) {
      return p.next != nullptr ? as_fork(p) : bytes_as(p, layout.geometry).has_value();
    };
    if (telling == of_type.end() || !std::ranges::all_of(of_type, agrees)) return;

    const TensorType& geometry = layout.geometry;
    Finding finding = about(Code::block_layout_mismatch,
                            fmt::format("{} is not stored as upstream's type {}: its size fits the "
                                        "{} of {}'s fork, with {} weights in {} bytes",
                                        telling->tensor->name, layout.id, geometry.name,
                                        layout.fork, geometry.block_elements, geometry.block_bytes),
                            *telling, of_type.size());
    add_geometry(finding, geometry);
    finding.add_evidence("fork", layout.fork);
    finding.fix = layout.fix;
    const bool regroupable = geometry.id == prism_q2_0_id;
    if (regroupable) finding.add_evidence("repairable", true);
    file_.faults.push_back(std::move(finding));
    for (const Placed& placed : of_type) {
      set_aside(placed, bytes_as(placed, geometry).value() + layout.tensor_extra_bytes,
                regroupable ? find_tensor_type(geometry.id) : nullptr);
    }
  }

  // The names of the types that would fill the room of all of these.
  std::string lookalikes(const PlacedList& list) const {
    std::vector<std::string_view> names;
    for (const TensorType& type : tensor_types()) {
      if (type.runnable() &&
          std::ranges::all_of(list, [&](const Placed& p) { return fits(p, type); })) {
        names.push_back(type.name);
      }
    }
    return comma_list(names, [](std::string_view name) { return name; });
  }

  // The smallest block of a whole number of bytes that explains the room of all of these.
  std::optional<TensorType> solve(const PlacedList& list) const {
    const Placed& largest = *std::ranges::max_element(list, {}, &Placed::elements);
    for (const uint32_t elements : {32, 64, 128, 256}) {
      const uint64_t bytes = largest.room / std::max<uint64_t>(1, largest.elements() / elements);
      if (bytes == 0 || bytes > 8 * uint64_t{elements}) continue;
      const TensorType geometry{0, "", elements, static_cast<uint32_t>(bytes)};
      if (std::ranges::all_of(list, [&](const Placed& p) { return fits(p, geometry); }))
        return geometry;
    }
    return std::nullopt;
  }

  void add_guess(Finding& finding, const PlacedList& list) const {
    const std::string types = lookalikes(list);
    if (const auto geometry = solve(list)) add_geometry(finding, *geometry);
    if (types.empty()) return;
    finding.message += fmt::format("; a guess is that it is really {}", types);
    finding.add_evidence("same_size_as", types);
  }

  void report_unknown_type(const PlacedList& of_type) {
    const Placed& first = of_type.front();
    Finding finding =
        about(Code::unsupported_tensor_type,
              fmt::format("{} has type {}, which neither upstream nor a known fork defines",
                          first.tensor->name, first.tensor->type_id),
              first, of_type.size());
    add_guess(finding, of_type);
    finding.fix = "use the engine that the model's publisher names, or a copy in another type";
    file_.faults.push_back(std::move(finding));
    for (const Placed& placed : of_type) set_aside(placed, placed.room);
  }

  // Writers put tensors back to back. If the layout is impossible, and either the file has just the
  // size for that or the tensors around each stray one are in place, the offsets are what is wrong.
  bool correct_stray_offsets() {
    std::vector<std::pair<StoredTensor*, uint64_t>> strays;
    uint64_t end = file_.data_start;
    bool isolated = true;
    for (StoredTensor& tensor : file_.tensors) {
      const uint64_t place = file_.data_start + padded(end - file_.data_start);
      if (tensor.bytes.begin != place) {
        isolated &= &tensor != &file_.tensors.back() &&
                    (strays.empty() || strays.back().first + 1 != &tensor);
        strays.emplace_back(&tensor, place);
      }
      end = std::min(place + tensor.bytes.size(), gguf::largest_size);
    }
    file_.back_to_back = strays.empty();
    if (strays.empty()) return true;
    const bool size_fits = end <= source_.size() && source_.size() <= padded(end);
    if (!(isolated || size_fits) ||
        (check_layout(file_.tensors).ok() && first_misaligned() == nullptr))
      return false;

    const auto [first, place] = strays.front();
    file_.faults.push_back(failure(Code::bad_offset,
                                   fmt::format("the offset of {} is wrong", first->name),
                                   {{"file", file_.name},
                                    {"tensor", first->name},
                                    {"offset", first->bytes.begin - file_.data_start},
                                    {"expected_offset", place - file_.data_start},
                                    {"count", strays.size()}}));
    for (const auto& [tensor, begin] : strays)
      tensor->bytes = {begin, begin + tensor->bytes.size()};
    return true;
  }

  void count_tight(const std::map<uint32_t, PlacedList>& placed) {
    for (const auto& [id, of_type] : placed) {
      for (const Placed& each : of_type) {
        if (each.next != nullptr) ++(is_tight(each) ? tight_ : not_tight_);
      }
    }
  }

  void report_room(const PlacedList& odd) {
    const StoredTensor& first = *odd.front().tensor;
    // A type that we do not run would be refused whatever its room.
    Finding finding =
        about(first.type->runnable() ? Code::block_layout_mismatch : Code::unsupported_tensor_type,
              fmt::format("{} takes {} bytes in the file, where its shape and type {} call for {}",
                          first.name, odd.front().room, first.type_name, first.bytes.size()),
              odd.front(), odd.size());
    add_guess(finding, odd);
    file_.faults.push_back(std::move(finding));
    for (const Placed& placed : odd) set_aside(placed, placed.room);
  }

  // "Room" is the bytes up to the next tensor. Too little is a layout mismatch if some block size
  // explains it, and else an overlap. GGUF allows gaps, so too much counts only if the file is
  // otherwise packed, and the room exactly fits another type, or one block size for all of them.
  void infer_geometry(const PlacedList& of_type) {
    PlacedList inner = of_type;
    std::erase_if(inner, [](const Placed& p) {
      return p.next == nullptr || p.tensor->faulty || p.room == 0;
    });
    PlacedList odd = inner;
    std::erase_if(odd, [&](const Placed& p) { return is_tight(p); });
    const auto common =
        odd.size() == inner.size() && odd.size() > 1 && tight_ != 0 ? solve(odd) : std::nullopt;
    std::erase_if(odd, [&](const Placed& p) {
      if (common) return false;
      if (p.room < p.tensor->bytes.size()) return tight_ == 0 || !solve({p});
      return had_twins_ || not_tight_ > tight_ / 4 || lookalikes({p}).empty();
    });
    if (odd.empty()) return;

    report_room(odd);
    if (!common) return;
    file_.faults.back().fix =
        "probably a fork wrote it: use the engine that its publisher names, or a copy in another "
        "type";
    const Placed& last = of_type.back();
    if (last.next == nullptr) set_aside(last, bytes_as(last, *common).value_or(last.room));
  }

  // No offset follows the last tensor, so there a wrong type looks like truncation or extra bytes.
  // We spot it by a size that exactly fits another type in the file. Truncation at a round fraction
  // of the tensor could fit too, so a short file is still reported as truncated.
  void report_mislabelled_last() {
    constexpr uint64_t fewest_telling_weights = 1 << 16;
    if (!file_.back_to_back || file_.tensors.empty() || !file_.faults.empty()) return;
    StoredTensor& tensor = file_.tensors.back();
    if (tensor.type == nullptr || source_.size() <= tensor.bytes.end) return;
    const Placed last{&tensor, nullptr, source_.size() - tensor.bytes.begin};
    const auto explains = [&](const StoredTensor& other) {
      return other.type != nullptr && bytes_as(last, *other.type) == last.room;
    };
    if (last.elements() < fewest_telling_weights || is_tight(last) ||
        std::ranges::none_of(file_.tensors, explains)) {
      return;
    }
    report_room({last});
  }

  const StoredTensor* first_misaligned() const {
    const auto found = std::ranges::find_if(file_.tensors, [&](const StoredTensor& tensor) {
      return (tensor.bytes.begin - file_.data_start) % file_.alignment != 0;
    });
    return found == file_.tensors.end() ? nullptr : &*found;
  }

  void report_misaligned() {
    const StoredTensor* tensor = first_misaligned();
    if (tensor == nullptr) return;
    file_.faults.push_back(failure(
        Code::bad_offset, fmt::format("a tensor's offset is not a multiple of {}", file_.alignment),
        {{"file", file_.name},
         {"tensor", tensor->name},
         {"offset", tensor->bytes.begin - file_.data_start},
         {"alignment", file_.alignment}}));
  }

  void report_surplus() {
    if (!first_error(file_.faults).ok()) return;
    uint64_t end = file_.data_start;
    for (const StoredTensor& tensor : file_.tensors) end = std::max(end, tensor.bytes.end);
    if (auto finding = surplus_finding(source_, end, padded(end) - end))
      file_.faults.push_back(std::move(*finding));
  }

  GgufFile& file_;
  const ByteSource& source_;
  bool had_twins_ = false;
  size_t tight_ = 0;
  size_t not_tight_ = 0;
};

}  // namespace

void examine_layout(GgufFile& file, const ByteSource& source) {
  LayoutExaminer(file, source).run();
}

}  // namespace plumb
