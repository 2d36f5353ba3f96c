#pragma once

#include <set>

#include "compute/vulkan/operands.h"
#include "platform/thread_pool.h"

namespace plumb::vulkan {

// A product's epilogue; the numbers are those of product.glsl.
enum class Ending : uint8_t { store, add, times_silu, times_gelu };

struct Product {
  std::string_view name;
  const Operands& in;
  uint64_t tokens;
  const GpuBuffer& out;
  Ending ending = Ending::store;
  bool from_column_zero = false;  // Rather than in the columns of the matrix's rows.

  const GpuRoutes* routes = nullptr;  // For experts: an output row for each token and expert.
  bool in_by_slots = false;
};

// Loads matrices, and multiplies by them.
class Products {
 public:
  Products(Context& context, Arena& arena, Stream& stream, ThreadPool& pool)
      : context_(context), arena_(arena), stream_(stream), pool_(pool) {}

  Result<std::unique_ptr<GpuMatrix>> load(const Tensor& weights, const Tensor* bias, Range rows);

  void multiply(const GpuMatrix& matrix, const Product& product);
  void multiply(std::span<const Expert> experts, std::unique_ptr<Matrix> Expert::* role,
                const Product& product);

 private:
  // A piece of a matrix, or several experts that lie one after another.
  struct Bound {
    const GpuMatrix& matrix;
    Range rows;
    Span span;
    uint64_t first_expert = 0;
    uint64_t experts = 1;
  };

  Status fill(const GpuMatrix::Piece& piece, const GpuMatrix& matrix, const Tensor& weights,
              std::span<const float> biases);
  bool extend(Bound& bound, const GpuMatrix& next) const;
  void dispatch(const Bound& bound, const Product& product);

  Context& context_;
  Arena& arena_;
  Stream& stream_;
  ThreadPool& pool_;
  std::set<std::string> names_;  // Findings may name a matrix that is gone.
};

}  // namespace plumb::vulkan
