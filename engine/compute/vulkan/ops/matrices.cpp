#include "compute/vulkan/ops/matrices.h"

#include <algorithm>

#include "compute/weight_floor.h"
#include "platform/process.h"

namespace plumb::vulkan {

std::vector<MatrixLoader::PlannedPiece> MatrixLoader::pieces_of(const MatrixRows& matrix) const {
  constexpr uint64_t most_panels = 1 << 15;  // That one dispatch can start.
  const WeightFormat format = WeightFormat::of(matrix.weights);
  const uint64_t panel_bytes = 4 * format.panel_words(matrix.weights.columns);
  const uint64_t book_bytes = 4 * format.code_book().size();
  const uint64_t most_rows =
      panel_rows *
      std::clamp<uint64_t>((context_.largest_binding() - book_bytes) / panel_bytes, 1, most_panels);
  std::vector<PlannedPiece> pieces;
  for (uint64_t first = matrix.rows.begin; first < matrix.rows.end; first += most_rows) {
    const Range own{first, std::min(matrix.rows.end, first + most_rows)};
    pieces.push_back({own, round_up(divide_up(own.size(), panel_rows) * panel_bytes + book_bytes,
                                    Arena::alignment)});
  }
  return pieces;
}

Status MatrixLoader::expect(std::span<const MatrixRows> matrices) {
  std::vector<uint64_t> sizes;
  for (const MatrixRows& matrix : matrices) {
    for (const PlannedPiece& piece : pieces_of(matrix)) sizes.push_back(piece.bytes);
  }
  for (size_t first = 0, end = 0; first < sizes.size();) {
    uint64_t bytes = sizes[end++];
    while (end < sizes.size() && bytes + sizes[end] <= context_.largest_binding())
      bytes += sizes[end++];
    Span rest = TRY(arena_.take(bytes));
    for (; first < end; rest.offset += sizes[first++])
      reserved_.push_back({rest.buffer, rest.offset, sizes[first]});
  }
  return {};
}

Result<std::unique_ptr<GpuMatrix>> MatrixLoader::load(const Tensor& weights, const Tensor* bias,
                                                      Range rows) {
  auto matrix = std::make_unique<GpuMatrix>();
  matrix->name = *names_.insert(weights.name).first;
  matrix->format = WeightFormat::of(weights);
  if (weights.transform) matrix->transform = TRY(uploaded(weights.transform));
  matrix->columns = weights.columns;
  matrix->rows = rows;
  std::vector<float> biases(rows.size());
  if (bias != nullptr) biases = TRY(bias->read_floats(rows));
  floor_weights(tensor_type(TypeId::f32), std::as_writable_bytes(std::span(biases)));
  for (const PlannedPiece& piece : pieces_of({weights, rows})) {
    if (reserved_.empty() || reserved_.front().bytes != piece.bytes)
      reserved_.push_front(TRY(arena_.take(piece.bytes)));
    matrix->pieces.push_back({reserved_.front(), piece.rows});
    reserved_.pop_front();
    TRY(fill(matrix->pieces.back(), *matrix, weights, biases));
  }
  return matrix;
}

Result<const GpuHadamard*> MatrixLoader::uploaded(
    const std::shared_ptr<const Hadamard>& transform) {
  if (const auto known = transforms_.find(transform); known != transforms_.end())
    return &known->second;
  std::vector<uint32_t> sources(transform->signs.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    sources[i] =
        static_cast<uint32_t>(transform->order.place(i)) | (transform->signs[i] < 0 ? 1U << 31 : 0);
  }
  const Span span = TRY(arena_.take(4 * sources.size()));
  stream_.upload({span, 0, sources.size()}, sources);
  return &(transforms_[transform] = {transform->block, transform->norm(), span});
}

Status MatrixLoader::fill(const GpuMatrix::Piece& piece, const GpuMatrix& matrix,
                          const Tensor& weights, std::span<const float> biases) {
  constexpr uint64_t words_at_once = 1 << 20;
  const uint64_t panel_words = matrix.format.panel_words(matrix.columns);
  const uint64_t rows_at_once = panel_rows * std::max<uint64_t>(1, words_at_once / panel_words);
  FlooredRows stored;
  std::vector<uint32_t> packed;
  for (uint64_t first = piece.rows.begin; first < piece.rows.end; first += rows_at_once) {
    TRY(check_interrupt());
    const Range rows{first, std::min(piece.rows.end, first + rows_at_once)};
    const uint64_t panels = divide_up(rows.size(), panel_rows);
    TRY(stored.read(weights, rows));
    packed.assign(panels * panel_words, 0);
    pool_.run(panels, [&](size_t panel, size_t) {
      const uint64_t row = panel * panel_rows;
      matrix.format.pack_panel(
          &stored.blocks[row * weights.type->bytes_for(weights.columns)],
          stored.scales.data() + row * weights.row_scales(),
          biases.subspan(first - matrix.rows.begin + row, std::min(panel_rows, rows.size() - row)),
          matrix.columns, std::span(packed).subspan(panel * panel_words, panel_words));
    });
    stream_.upload(
        {piece.span, (first - piece.rows.begin) / panel_rows * panel_words, packed.size()}, packed);
    TRY(stream_.health());
  }
  const std::vector<uint32_t> book = matrix.format.code_book();
  stream_.upload({piece.span, divide_up(piece.rows.size(), panel_rows) * panel_words, book.size()},
                 book);
  return {};
}

}  // namespace plumb::vulkan
