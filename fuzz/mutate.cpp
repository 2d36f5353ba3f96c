#include "fuzz/mutate.h"

#include <cstring>

#include "base/random.h"
#include "base/strings.h"

namespace plumb::fuzz {
namespace {

class Aim {
 public:
  explicit Aim(uint64_t seed) : seed_(seed) {}

  uint64_t below(uint64_t count) { return random_bits(seed_, draws_++) % count; }

  // Adding a boundary keeps the low bits sound, which is what a truncation would see.
  uint64_t moved(uint64_t value) {
    constexpr int powers[] = {31, 32, 32, 33, 62, 63};
    const uint64_t boundary = uint64_t{1} << powers[below(std::size(powers))];
    const uint64_t choices[] = {value + boundary, value + boundary, boundary,  boundary - 1,
                                boundary - value, ~uint64_t{0},     0,         1,
                                value + 1,        value - 1,        value * 2, value / 2};
    return choices[below(std::size(choices))];
  }

  // Counts, sizes and offsets are small, so they show by their zeros.
  size_t binary_field(const std::string& bytes, size_t width) {
    size_t at = below(bytes.size() - width + 1);
    const std::string zeros(width / 2, '\0');
    while (at + width < bytes.size() &&
           (bytes[at] == 0 || bytes.compare(at + width / 2, width / 2, zeros) != 0))
      ++at;
    return at;
  }

  void binary_number(std::string& bytes) {
    const size_t width = below(2) == 0 ? 4 : 8;
    const size_t at = below(4) == 0 ? below(bytes.size() - width + 1) : binary_field(bytes, width);
    uint64_t value = 0;
    std::memcpy(&value, &bytes[at], width);
    value = moved(value);
    std::memcpy(&bytes[at], &value, width);
  }

  void decimal_number(VirtualFile& file) {
    constexpr const char* digits = "0123456789";
    std::string& bytes = file.bytes;
    const size_t at = bytes.find_first_of(digits, below(bytes.size()));
    if (at == std::string::npos) return;
    const size_t length = std::min(bytes.find_first_not_of(digits, at), bytes.size()) - at;
    const std::string number =
        std::to_string(moved(parse_count(bytes.substr(at, length)).value_or(0)));
    bytes.replace(at, length, number);
    if (!file.name.ends_with(".safetensors") || bytes.size() < sizeof(uint64_t)) return;
    uint64_t header_bytes = 0;
    std::memcpy(&header_bytes, bytes.data(), sizeof(header_bytes));
    header_bytes += number.size() - length;
    std::memcpy(bytes.data(), &header_bytes, sizeof(header_bytes));
    if (file.size != 0) file.size += number.size() - length;
  }

 private:
  uint64_t seed_;
  uint64_t draws_ = 0;
};

}  // namespace

void aim_at_a_boundary(Files& files, uint64_t seed) {
  Aim aim(seed);
  VirtualFile& file = files[aim.below(files.size())];
  if (file.bytes.size() < sizeof(uint64_t)) return;
  switch (aim.below(8)) {
    case 0: file.size = aim.moved(file.length()); break;
    case 1: file.size = aim.binary_field(file.bytes, 4) + 4 * aim.below(3); break;
    case 2:
    case 3: aim.decimal_number(file); break;
    default: aim.binary_number(file.bytes);
  }
}

}  // namespace plumb::fuzz
