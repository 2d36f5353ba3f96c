#include "compute/vulkan/probe.h"

#include <cmath>

#include "base/random.h"
#include "compute/vulkan/ops/objects.h"

namespace plumb::vulkan {
namespace {

constexpr uint64_t probe_cases = 256;

// Groups of a, b, c and fma(a, b, c). Random operands show an fma that rounds its product, but not
// one that rounds a wide sum twice. So every other product is a tie, which only a tiny c can break.
std::vector<uint32_t> fma_cases() {
  std::vector<uint32_t> words;
  for (uint64_t i = 0; i < probe_cases; ++i) {
    const auto random = [&](uint64_t seed) {
      return static_cast<float>(2 * random_fraction(seed, i) - 1);
    };
    const bool is_tie = i % 2 == 0;
    const float a = is_tie ? static_cast<float>(4097 + 2 * i + i % 4) : random(1);
    const float b = is_tie ? 4099 : random(2);
    const float c = random(3) * (is_tie ? 0x1p-40F : 1);
    for (const float value : {a, b, c, std::fma(a, b, c)})
      words.push_back(std::bit_cast<uint32_t>(value));
  }
  return words;
}

Result<bool> is_exact(Fma form, Span memory, Stream& stream) {
  const std::vector<uint32_t> expected = fma_cases();
  std::vector<uint32_t> words = expected;
  for (size_t result = 3; result < words.size(); result += 4) words[result] = 0;
  const Words all{memory, 0, words.size()};
  stream.upload(all, words);
  stream.dispatch({"probe"}, {Shader::fma_probe, {}, Forms{form}.variant()}, {memory}, {},
                  {probe_cases / group_threads, 1, 1});
  TRY(stream.download(all, words));
  return words == expected;
}

}  // namespace

Result<Forms> probe_forms(const PhysicalGpu& gpu, Arena& arena, Stream& stream) {
  Forms forms{.packed_dots = gpu.has_packed_dots, .matrices = gpu.matrix_shape};
  if (plain_forms_asked()) return forms;
  const Span memory = TRY(arena.take(16 * probe_cases));
  if (TRY(is_exact(Fma::native, memory, stream))) {
    forms.fma = Fma::native;
  } else if (gpu.has_f64 && TRY(is_exact(Fma::through_f64, memory, stream))) {
    forms.fma = Fma::through_f64;
  }
  return forms;
}

}  // namespace plumb::vulkan
