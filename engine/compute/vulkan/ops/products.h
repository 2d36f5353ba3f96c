#pragma once

#include "compute/vulkan/ops/operands.h"

namespace plumb::vulkan {

// A product's epilogue; the numbers are those of product.glsl.
enum class Ending : uint8_t { store, add, times_silu, times_gelu, times_gpt_oss, relu_squared };

struct Product {
  std::string_view name;
  Operands& in;
  uint64_t tokens;
  Ending ending = Ending::store;

  const GpuRoutes* routes = nullptr;  // For experts: an output row for each token and expert.
  bool in_by_slots = false;
  // If not 0, each head has a matrix, and a row for each token in the input and the output.
  uint64_t heads = 0;
  float limit = 0;  // As in Gating.

  bool is_routed() const { return routes != nullptr || heads != 0; }
  Experts experts() const {
    const uint64_t all = std::max<uint64_t>(heads, 1);
    return routes != nullptr ? routes->experts : Experts{all, all};
  }
  uint64_t slots() const { return tokens * experts().used; }
  bool has_many_tokens() const { return slots() > few_tokens * experts().count; }
};

// A piece of a matrix, or of several experts that lie one after another, and where its results go.
struct Factor {
  const GpuMatrix* matrix;
  uint64_t rows;
  Span span;
  const GpuBuffer* out;
  uint64_t first_column;
  uint64_t first_expert = 0;
  uint64_t experts = 1;
};
using Factors = std::vector<Factor>;

// Multiplies by matrices, in as few dispatches as their types and places allow.
class Products {
 public:
  Products(Context& context, Stream& stream, Tilings tilings)
      : context_(context), stream_(stream), tilings_(std::move(tilings)) {}

  // Results go to the columns of the matrix's rows, less `skipped_columns`.
  static Factors factors_of(const GpuMatrix& matrix, const GpuBuffer& out,
                            uint64_t skipped_columns = 0);
  // Of experts or heads. Each one's results start at `first_column`.
  Factors factors_of(std::span<const GpuMatrix* const> matrices, const GpuBuffer& out,
                     uint64_t first_column) const;

  void look_up(const GpuBuffer& out, const GpuMatrix& table, Span ids, uint64_t tokens,
               float scale);

  void multiply(std::span<const Factor> factors, const Product& product);
  // The product's ending applies the gates, if there are any.
  void multiply_gated(const Factors& gates, const Factors& ups, Product product);

 private:
  std::optional<Span> binding_for(std::span<const Factor> factors) const;
  Kernel kernel_for(const GpuMatrix& matrix, const Product& product, Tiling& tiling,
                    bool quantizes_input) const;
  void dispatch(std::span<const Factor> factors, const Product& product, bool is_gated = false);

  Context& context_;
  Stream& stream_;
  Tilings tilings_;
};

}  // namespace plumb::vulkan
