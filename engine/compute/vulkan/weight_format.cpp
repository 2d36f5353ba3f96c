#include "compute/vulkan/weight_format.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/sizes.h"
#include "compute/vulkan/gpu.h"
#include "quant/code_books.h"
#include "quant/code_tables.h"
#include "quant/half.h"

namespace plumb::vulkan {
namespace {

using enum Scaling;

constexpr int8_t signs[16] = {-1, 1};

WeightFormat format_by_id(TypeId id) {
  switch (id) {
    case TypeId::f32: return {32, unscaled};
    case TypeId::f16: return {16, unscaled};
    case TypeId::bf16: return {16, brain_floats};
    case TypeId::f8_e4m3: return {8, unscaled};
    case TypeId::q4_0: return {4, half_by_run, 8};
    case TypeId::q5_0: return {5, half_by_run, 16};
    case TypeId::q8_0: return {8, half_by_run, 128};
    case TypeId::iq4_nl: return {4, half_by_run, 0, codings::nonlinear_values};
    case TypeId::mxfp4: return {4, power_by_run, 0, codings::doubled_fp4_values};
    case TypeId::nvfp4: return {4, byte_by_half, 0, codings::doubled_fp4_values};
    case TypeId::q4_1: return {4, by_block};
    case TypeId::q5_1: return {5, by_block};
    case TypeId::q1_0: return {1, by_block, 0, signs};
    case TypeId::q2_0:
    case TypeId::tq1_0:
    case TypeId::tq2_0: return {2, by_block, 1};
    case TypeId::q2_k: return {2, two_steps_and_mins};
    case TypeId::q3_k: return {3, two_steps, 4};
    case TypeId::q4_k: return {4, step_and_min};
    case TypeId::q5_k: return {5, step_and_min};
    case TypeId::q6_k: return {6, two_steps, 32};
    case TypeId::iq4_xs: return {4, two_steps, 0, codings::nonlinear_values};
    case TypeId::iq1_s:
    case TypeId::iq1_m: return {2, indexed_trits, 0, codings::iq1_values};
    case TypeId::iq2_xxs:
    case TypeId::iq2_xs:
    case TypeId::iq2_s: return {2, indexed_eights, 0, codings::iq2_values};
    case TypeId::iq3_xxs: return {3, indexed_fours, 0, codings::iq3_xxs_values};
    case TypeId::iq3_s: return {3, indexed_fours, 0, codings::iq3_s_values};
  }
  return {};
}

bool has_short(Scaling scaling) {
  return scaling >= half_by_run && scaling != by_block && scaling != indexed_trits;
}

uint64_t record_words(const WeightFormat& format) {
  return panel_rows * format.bits + (has_short(format.scaling) ? panel_rows / 2 : 0);
}

uint64_t row_scales(const WeightFormat& format, uint64_t columns) {
  return format.runs_in_scale == 0 ? 0 : divide_up(columns, run_columns * format.runs_in_scale);
}

uint32_t byte_for(float scale) { return uint32_t{to_f16(scale / 128)} >> 7 & 255; }

class PanelPacker {
 public:
  PanelPacker(const WeightFormat& format, uint64_t columns, std::span<uint32_t> panel)
      : format_(format), type_(*format.type), columns_(columns), panel_(panel) {
    for (size_t value = 0; value < code_of_.size(); ++value) {
      code_of_[value] = static_cast<uint8_t>(value + format.zero_code);
    }
    for (uint8_t code = 0; format.table != nullptr && code < 16; ++code) {
      code_of_[static_cast<uint8_t>(format.table[code])] = code;
    }
  }

  void pack_floats(const std::byte* row, uint64_t lane) const {
    for (uint64_t first = 0; first < columns_; first += run_columns) {
      uint32_t words[run_columns] = {};
      std::memcpy(words, row + type_.bytes_for(first),
                  type_.bytes_for(std::min(run_columns, columns_ - first)));
      put_codes(words, first / run_columns, lane);
    }
  }

  void pack_blocks(const std::byte* row, uint64_t lane) const {
    const uint64_t runs_in_block = type_.block_elements / run_columns;
    const uint64_t first_scale = columns_ / run_columns * record_words(format_);
    for (uint64_t index = 0; index < columns_ / type_.block_elements; ++index) {
      IntegerBlock block;
      type_.coding->unpack(row + index * type_.block_bytes, block);
      for (uint64_t own = 0; own < runs_in_block; ++own) {
        pack_run(block, own, index * runs_in_block + own, lane);
      }
      if (format_.scaling < by_block) continue;
      panel_[first_scale + index * panel_rows + lane] =
          to_f16(block.scale) | uint32_t{to_f16(block.min_scale)} << 16;
    }
  }

  void pack_indices(const std::byte* row, uint64_t lane) const {
    const CodeBook& book = *type_.coding->book;
    const uint64_t first_scale = columns_ / run_columns * record_words(format_);
    for (uint64_t index = 0; index < columns_ / type_.block_elements; ++index) {
      IndexedBlock block;
      book.read(row + index * type_.block_bytes, block);
      for (uint64_t own = 0; own < 8; ++own) pack_indexed_run(block, own, 8 * index + own, lane);
      panel_[first_scale + index * panel_rows + lane] = block.scale | uint32_t{to_f16(book.unit)}
                                                                          << 16;
    }
  }

 private:
  void put_short(uint32_t value, uint64_t run, uint64_t lane) const {
    panel_[run * record_words(format_) + format_.bits * panel_rows + lane / 2] |=
        value << 16 * (lane % 2);
  }

  void pack_indexed_run(const IndexedBlock& block, uint64_t own, uint64_t run,
                        uint64_t lane) const {
    const bool has_trits = format_.scaling == indexed_trits;
    const uint32_t count = format_.scaling == indexed_fours ? 8 : 4;
    uint32_t words[3] = {};
    uint32_t high = 0;
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t index = block.indices[own * count + i];
      words[i / 4] |= (index & 255) << 8 * (i % 4);
      high |= has_trits ? (index >> 8 | (block.signs[4 * own + i] & 8U)) << 4 * i
                        : index >> 8 << 8 / count * i;
    }
    const uint32_t steps = block.steps[2 * own] | uint32_t{block.steps[2 * own + 1]} << 4;
    std::memcpy(&words[count / 4], &block.signs[4 * own], 4);
    if (has_trits) {
      words[1] = high | steps << 16;
    } else {
      put_short(high | steps << 8, run, lane);
    }
    put_codes(words, run, lane);
  }

  void put_codes(const uint32_t* words, uint64_t run, uint64_t lane) const {
    uint32_t* record = &panel_[run * record_words(format_)];
    const uint32_t in_quads = format_.bits / 4 * 4;
    for (uint32_t i = 0; i < format_.bits; ++i) {
      record[i < in_quads ? i / 4 * 4 * panel_rows + 4 * lane + i % 4 : i * panel_rows + lane] =
          words[i];
    }
  }

  uint32_t short_of(const IntegerBlock& block, uint64_t own) const {
    const auto at = [&](const int8_t* groups, uint64_t half) {
      return uint32_t{static_cast<uint8_t>(groups[2 * own + half])};
    };
    switch (format_.scaling) {
      case half_by_run: return to_f16(block.scale);
      case power_by_run: return to_bf16(block.scale);
      case byte_by_half:
        return byte_for(block.group_scales[2 * own]) | byte_for(block.group_scales[2 * own + 1])
                                                           << 8;
      case two_steps: return at(block.steps, 0) | at(block.steps, 1) << 8;
      case step_and_min: return at(block.steps, 0) | at(block.mins, 0) << 8;
      default:
        return at(block.steps, 0) | at(block.mins, 0) << 4 | at(block.steps, 1) << 8 |
               at(block.mins, 1) << 12;
    }
  }

  void pack_run(const IntegerBlock& block, uint64_t own, uint64_t run, uint64_t lane) const {
    uint8_t codes[run_columns];
    for (size_t i = 0; i < run_columns; ++i) {
      codes[i] = code_of_[static_cast<uint8_t>(block.codes[own * run_columns + i])];
    }
    uint32_t fours[8];
    std::memcpy(fours, codes, sizeof(codes));
    uint32_t words[8] = {};
    uint32_t done = 0;  // Bits of a code, and words of a run.
    for (const uint32_t plane : {8, 4, 2, 1}) {
      if ((format_.bits & plane) == 0) continue;
      const uint32_t mask = ((1U << plane) - 1) * 0x01010101U;
      for (uint32_t j = 0; j < 8; ++j) {
        words[done + j * plane / 8] |= (fours[j] >> done & mask) << j * plane % 8;
      }
      done += plane;
    }
    put_codes(words, run, lane);
    if (has_short(format_.scaling)) put_short(short_of(block, own), run, lane);
  }

  const WeightFormat& format_;
  const TensorType& type_;
  uint64_t columns_;
  std::span<uint32_t> panel_;
  std::array<uint8_t, 256> code_of_{};
};

}  // namespace

WeightFormat WeightFormat::of(const TensorType& type) {
  WeightFormat format = format_by_id(static_cast<TypeId>(type.id));
  format.type = &type;
  return format;
}

WeightFormat WeightFormat::of(const Tensor& weights) {
  constexpr uint32_t any_row = 1 << 20;  // So that matrices of all widths share their shaders.
  WeightFormat format = of(*weights.type);
  format.runs_in_scale = weights.row_scales() == 1
                             ? any_row
                             : static_cast<uint32_t>(weights.scale_columns / run_columns);
  return format;
}

std::vector<uint32_t> WeightFormat::shader_constants() const {
  const auto runs_in_block = static_cast<uint32_t>(divide_up(type->block_elements, run_columns));
  std::vector<uint32_t> constants = {bits, static_cast<uint32_t>(scaling), zero_code,
                                     runs_in_block | runs_in_scale << 8};
  constants.resize(8);
  if (table != nullptr) std::memcpy(&constants[4], table, 16);
  return constants;
}

uint64_t WeightFormat::panel_words(uint64_t columns) const {
  const uint64_t blocks = scaling >= by_block ? columns / type->block_elements : 0;
  return divide_up(columns, run_columns) * record_words(*this) +
         (blocks + row_scales(*this, columns) + 1) * panel_rows;
}

std::vector<uint32_t> WeightFormat::code_book() const {
  if (type->coding->book == nullptr) return {};
  const std::span<const uint16_t> entries = type->coding->book->entries;
  std::vector<uint32_t> words(entries.size() / 2);
  std::memcpy(words.data(), entries.data(), entries.size_bytes());
  return words;
}

void WeightFormat::pack_panel(const std::byte* rows, const float* scales,
                              std::span<const float> biases, uint64_t columns,
                              std::span<uint32_t> panel) const {
  const PanelPacker packer(*this, columns, panel);
  for (uint64_t lane = 0; lane < biases.size(); ++lane) {
    const std::byte* row = rows + lane * type->bytes_for(columns);
    if (type->coding->book != nullptr) {
      packer.pack_indices(row, lane);
    } else if (type->quantized()) {
      packer.pack_blocks(row, lane);
    } else {
      packer.pack_floats(row, lane);
    }
    panel[panel.size() - panel_rows + lane] = std::bit_cast<uint32_t>(biases[lane]);
    for (uint64_t i = 0; i < row_scales(*this, columns); ++i)
      panel[panel.size() - (i + 2) * panel_rows + lane] = std::bit_cast<uint32_t>(*scales++);
  }
}

double growth_on_gpu(const TensorType& type, uint64_t columns) {
  if (columns < run_columns) return 1;  // A bias, which its matrix has room for.
  return static_cast<double>(4 * WeightFormat::of(type).panel_words(columns)) /
         static_cast<double>(panel_rows * type.bytes_for(columns));
}

}  // namespace plumb::vulkan
