#include "compute/cpu/packed_matrix.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "compute/cpu/weight_definitions.h"
#include "compute/weight_floor.h"

namespace plumb::cpu {
namespace {

bool keeps_rows_whole(const PanelLayout& layout) { return layout.runs[0].count == 0; }

// Calls visit(offset, bytes) for each field of the first `row_bytes` of a row. In a panel, that
// field of row r lies at offset * panel_rows + r * bytes.
template <class Visit>
void for_each_field(const PanelLayout& layout, size_t row_bytes, const Visit& visit) {
  for (size_t offset = 0; offset < row_bytes;) {
    for (const FieldRun& run : layout.runs) {
      for (size_t i = 0; i < run.count; ++i, offset += run.bytes) visit(offset, run.bytes);
    }
  }
}

template <size_t Bytes>
void gather_field(const std::byte* from, size_t row_bytes, std::byte* to) {
  for (size_t row = 0; row < panel_rows; ++row) {
    std::memcpy(to + row * Bytes, from + row * row_bytes, Bytes);
  }
}

// See PanelLayout::transposes_pairs. Done twice, it changes nothing.
void transpose_pairs(std::byte* words, size_t count) {
  for (size_t i = 0; i < count; ++i, words += sizeof(uint32_t)) {
    uint32_t word = 0;
    std::memcpy(&word, words, sizeof(word));
    for (const auto& [mask, distance] : {std::pair(0x00CC00CCU, 6), std::pair(0x0000F0F0U, 12)}) {
      const uint32_t differing = (word ^ word >> distance) & mask;
      word ^= differing | differing << distance;
    }
    std::memcpy(words, &word, sizeof(word));
  }
}

void pack_panel(const PanelLayout& layout, const std::byte* rows, size_t row_bytes,
                std::byte* panel) {
  if (keeps_rows_whole(layout)) {
    std::copy_n(rows, panel_rows * row_bytes, panel);
    return;
  }
  for_each_field(layout, row_bytes, [&](size_t offset, size_t bytes) {
    std::byte* to = panel + offset * panel_rows;
    switch (bytes) {
      case 4: gather_field<4>(rows + offset, row_bytes, to); break;
      case 2: gather_field<2>(rows + offset, row_bytes, to); break;
      default: gather_field<1>(rows + offset, row_bytes, to); break;
    }
    if (layout.transposes_pairs && bytes == 4) transpose_pairs(to, panel_rows);
  });
}

void decode_lane(const PackedMatrix& matrix, const std::byte* panel, size_t lane,
                 std::span<float> out) {
  const TensorType& type = *matrix.type;
  const PanelLayout& layout = matrix.kernels.layout;
  if (keeps_rows_whole(layout)) {
    decode(type, panel + lane * type.bytes_for(out.size()), out);
    return;
  }
  constexpr size_t stretch = 256;  // A whole number of blocks of every type.
  std::array<std::byte, stretch * sizeof(float)> stored{};
  for (size_t column = 0; column < out.size(); column += stretch) {
    const size_t count = std::min(stretch, out.size() - column);
    const std::byte* start = panel + type.bytes_for(column) * panel_rows;
    for_each_field(layout, type.bytes_for(count), [&](size_t offset, size_t bytes) {
      std::copy_n(start + offset * panel_rows + lane * bytes, bytes, &stored[offset]);
      if (layout.transposes_pairs && bytes == 4) transpose_pairs(&stored[offset], 1);
    });
    decode(type, stored.data(), out.subspan(column, count));
  }
}

// `scales` has `each` for every row.
void pack_scales(std::span<const float> scales, size_t each, float* panels) {
  for (size_t i = 0; i < scales.size(); ++i) {
    const size_t row = i / each;
    panels[(row / panel_rows * each + i % each) * panel_rows + row % panel_rows] = scales[i];
  }
}

}  // namespace

std::byte* PackedMatrix::panel(size_t index) const {
  const Part* part = parts.data();
  while (index >= part->panels.end) ++part;
  return part->data + (index - part->panels.begin) * panel_bytes();
}

void PackedMatrix::decode_row(size_t row, std::span<float> out) const {
  const size_t lane = (row - rows.begin) % panel_rows;
  const size_t index = (row - rows.begin) / panel_rows;
  decode_lane(*this, panel(index), lane, out);
  const float* own = scales_of(index);
  for (size_t i = 0; own != nullptr && i < out.size(); ++i)
    out[i] = definition::scaled(out[i], own[i / scale_columns * panel_rows + lane]);
  if (transform) transform->unfold(out);
}

std::span<const std::byte> WeightArena::from(const std::byte* place) const {
  for (const auto& [chunk, numa_node, used] : chunks_) {
    const std::byte* end = chunk.data() + used;
    if (std::less_equal<>()(chunk.data(), place) && std::less<>()(place, end)) return {place, end};
  }
  return {};
}

Result<std::byte*> WeightArena::take(uint64_t bytes, std::optional<unsigned> numa_node) {
  bytes = round_up(bytes, 64);
  auto chunk = std::ranges::find(chunks_.rbegin(), chunks_.rend(), numa_node, &Chunk::numa_node);
  if (chunk == chunks_.rend() || chunk->pages.size() - chunk->used < bytes) {
    // What is left of a chunk is never touched, so it costs only address space.
    const uint64_t usual = std::clamp<uint64_t>(total_, 1 << 20, 256 << 20);
    chunks_.push_back({TRY(Pages::allocate(std::max(bytes, usual))), numa_node});
    chunk = chunks_.rbegin();
    if (numa_node) prefer_numa_node({chunk->pages.data(), chunk->pages.size()}, *numa_node);
  }
  total_ += bytes;
  chunk->used += bytes;
  return chunk->pages.data() + chunk->used - bytes;
}

Result<std::unique_ptr<PackedMatrix>> pack_matrix(const Tensor& weights, const Tensor* bias,
                                                  Range rows, const KernelSet& kernels,
                                                  WeightArena& arena, ThreadPool& pool) {
  auto matrix = std::make_unique<PackedMatrix>();
  matrix->type = weights.type;
  matrix->kernels = kernels.matrix(static_cast<TypeId>(weights.type->id));
  matrix->columns = weights.columns;
  matrix->rows = rows;
  if (bias != nullptr) matrix->bias = TRY(bias->read_floats(rows));
  floor_weights(tensor_type(TypeId::f32), std::as_writable_bytes(std::span(matrix->bias)));
  const size_t panel_bytes = matrix->panel_bytes();
  const ThreadPlaces& places = pool.places();
  for (size_t node = 0; node < places.nodes.size(); ++node) {
    const Range own = places.part_of(node, matrix->panel_count());
    std::byte* data = TRY(arena.take(own.size() * panel_bytes, places.nodes[node].numa_node));
    matrix->parts.push_back({own, data});
  }
  matrix->transform = weights.transform;
  const size_t row_scales = weights.row_scales();
  float* scales = nullptr;
  if (row_scales != 0) {
    const uint64_t count = matrix->panel_count() * panel_rows * row_scales;
    scales = reinterpret_cast<float*>(TRY(arena.take(count * sizeof(float))));
    matrix->scales = scales;
    matrix->scale_columns = weights.scale_columns;
  }

  constexpr size_t read_bytes = 256 << 10;  // Stays in cache between reading and packing.
  const size_t step = std::max<size_t>(1, read_bytes / panel_bytes) * panel_rows;
  std::vector<FlooredRows> staging(pool.threads());
  const auto pack = [&](size_t task, size_t thread) -> Status {
    const uint64_t first = rows.begin + task * step;
    const Range part{first, std::min(first + step, rows.end)};
    FlooredRows& stored = staging[thread];
    TRY(stored.read(weights, part));
    stored.blocks.resize(divide_up(part.size(), panel_rows) * panel_bytes);
    const size_t row_bytes = panel_bytes / panel_rows;
    for (size_t i = 0; i < stored.blocks.size() / panel_bytes; ++i) {
      pack_panel(matrix->kernels.layout, &stored.blocks[i * panel_bytes], row_bytes,
                 matrix->panel(task * step / panel_rows + i));
    }
    if (scales != nullptr)
      pack_scales(stored.scales, row_scales, scales + task * step * row_scales);
    return {};
  };
  const size_t tasks = divide_up(rows.size(), step);
  if (!weights.source->is_remote()) {
    TRY(pool.try_run(tasks, pack));
    return matrix;
  }
  for (size_t task = 0; task < tasks; ++task) TRY(pack(task, 0));
  return matrix;
}

}  // namespace plumb::cpu
