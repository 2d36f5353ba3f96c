#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/logit_blocks.h"
#include "quant/tensor_type.h"

// What a kernel set provides. definitions.h says which bits each kernel has to produce.
//
// The SIMD sets are compiled for instructions that the host may lack, so they must not use any
// inline function that other files use too: the linker could pick their copy. Hence plain structs
// and pointers here.
namespace plumb::cpu {

// Matrices are cut into panels of 16 rows. In a SIMD kernel each row has a lane of its own, which
// is why vector width cannot change a result.
constexpr size_t panel_rows = 16;
constexpr size_t task_panels = 4;
constexpr size_t task_rows = task_panels * panel_rows;

// 32 activations in 8 bits: element i is scale * codes[i].
struct ActivationBlock {
  static constexpr size_t size = 32;
  float scale;
  int32_t bias;  // -128 times the sum of the codes, for kernels that make their weights unsigned.
  float negated_total;  // -scale times that sum, for weights with a minimum.
  int32_t low_bias;     // The part of `bias` that is from the first 16 codes.
  int8_t codes[size];
};

// The same for the types with 256 weights to a block.
struct WideActivationBlock {
  static constexpr size_t size = 256;
  float scale;
  int16_t sums_of_16[16];  // Of the codes.
  int16_t sums_of_32[8];
  int8_t codes[size];
};

// Up to task_panels panels times every token.
struct MatmulTask {
  const TensorType* type;
  const std::byte* panels;
  size_t panel_count;
  size_t panel_bytes;
  size_t columns;
  const std::byte* input;  // For each token, floats or the blocks that suit the type.
  size_t input_stride;     // In bytes.
  size_t tokens;
  float* out;          // task_rows floats for each token.
  std::byte* scratch;  // matmul_scratch_bytes, aligned to 64.
  // For times_floats, or null: for each panel and each `scale_columns` columns, 16 rows' scales.
  const float* scales = nullptr;
  size_t scale_columns = 0;
};

constexpr size_t matmul_scratch_bytes = 256 << 10;

// A panel interleaves its 16 rows: it holds one quantization block of each, then the next block.
// Within a block it holds one field of each row, then the next field. The fields are the file's
// own, so a panel is no larger.
struct FieldRun {
  uint8_t bytes;
  uint8_t count;
};
struct PanelLayout {
  FieldRun runs[4];  // If empty, the rows are not interleaved.
  // The 4-byte fields hold 2-bit codes, and are transposed as 4 by 4 of them, so that one shift
  // brings four consecutive codes to the four bytes.
  bool transposes_pairs = false;
};

struct MatrixKernels {
  PanelLayout layout;
  void (*times_floats)(const MatmulTask& task);
  void (*times_blocks)(const MatmulTask& task);  // Only for quantized types.
};

// Keys are cached in tiles of 16 positions, as [tile][element][position], so that a position has a
// lane. Values are cached as [position][element], padded to a multiple of 16 elements.
// In Q8_0 a head is padded to whole blocks: a block of a key tile is 16 scales and then its codes,
// and a block of a value is as in a file.
constexpr size_t key_tile = 16;
constexpr size_t cache_block_bytes = 34;
constexpr size_t kernel_page_positions = 256;
constexpr size_t attention_stretch = 128;  // Positions in a cache-blocking tile; it divides a page.
constexpr size_t attention_queries = 12;
// Each page is a span: it gets a softmax of its own, and the spans are merged in order.
constexpr size_t attention_span = kernel_page_positions;
// An odd number of cache lines, so that the score rows of a task fall into different cache sets.
constexpr size_t score_stride = attention_span + key_tile;

struct Softmax {
  float largest;  // Of the scores.
  float total;    // Of the weights, which are relative to that.
};

// Up to attention_queries queries that share a KV head.
struct AttentionTask {
  struct Query {
    const float* in;
    float* out;
    size_t begin;  // The positions that it sees.
    size_t end;
    Softmax start = {-__builtin_inff(), 0};  // With a sink, that is the first score.
    // If not null, this gets the softmax, and `out` the sums that are not yet divided by it.
    Softmax* unfinished = nullptr;
  };
  Query queries[attention_queries];
  size_t query_count;
  const std::byte* keys;
  const std::byte* values;
  const uint32_t* pages;  // The sequence's page table.
  TypeId cache_type;
  size_t head_size;
  size_t padded_head_size;
  float score_scale;
  float* scratch;         // For each query, three padded heads and `score_stride` scores.
  float* widened;         // Dequantized keys or values: twice attention_stretch padded heads.
  size_t values_in_keys;  // As in CacheShape.
};

// One token of a causal convolution, for whole groups of 16 channels.
struct ConvolutionTask {
  float* x;
  size_t channels;
  size_t taps;
  const float* filter;
  size_t filter_stride;  // From tap to tap.
  float* history;        // The last taps - 1 inputs, oldest first. It moves on by a token.
  size_t history_stride;
  const float* bias = nullptr;
  bool has_silu = true;
};

// A state is kept as [tile][key element][value element in the tile], so that each value element has
// a lane, and a tile stays in the first-level cache while tokens pass over it.
constexpr size_t delta_tile = 32;

// Some tokens of the delta rule, for one value head.
struct DeltaTask {
  const float* from;  // The state before; it may be `to`.
  float* to;
  size_t key_size;
  size_t value_size;  // Whole tiles.
  size_t tokens;
  const float* queries;  // These two have key_size for each token, normed.
  const float* keys;
  const float* decays;  // These two have one for each token.
  const float* betas;
  float* values;         // value_size for each token; the outputs replace them.
  bool corrects = true;  // Each value loses what the state already holds for its key.
};

// One block of the vocabulary, for a LogitsQuery.
struct LogitBlockTask {
  const float* logits;
  size_t count;
  const float* changes;  // An amount for each logit, or null.
  bool weighs;
  float scale;
  const float* fractions;  // Two, or null.
  bool hashes;
};

// All four rows are padded with zeros to whole blocks of 32. `out` may be `x`.
struct LayerNormTask {
  const float* x;
  const float* weight;
  const float* bias;
  size_t count;
  float epsilon;
  float* out;
};

struct KernelSet {
  MatrixKernels (*matrix)(TypeId type);
  void (*attend)(const AttentionTask& task);

  // These take whole blocks of 32 elements.
  float (*sum_of_squares)(const float* x, size_t count);
  void (*quantize)(const float* x, const float* weight, float factor, size_t count,
                   ActivationBlock* out);  // `weight` may be null.

  void (*quantize_wide)(const float* x, const float* weight, float factor, size_t count,
                        WideActivationBlock* out);  // Whole blocks of 256.
  // These take whole groups of 16 elements.
  void (*floor)(const float* x, size_t count, float* out);
  void (*swiglu)(const float* gate, const float* up, size_t count, float* out);
  void (*geglu)(const float* gate, const float* up, size_t count, float* out);
  void (*gpt_oss_glu)(const float* gate, const float* up, size_t count, float* out);
  void (*narrow)(const float* x, size_t count, uint16_t* out);
  void (*sigmoid_gate)(const float* gate, const float* x, size_t count, float* out);

  void (*convolve)(const ConvolutionTask& task);
  void (*delta_rule)(const DeltaTask& task);

  void (*soft_cap)(float* logits, size_t count, float cap);     // Whole groups of 16.
  BlockSummary (*summarize_block)(const LogitBlockTask& task);  // Only whole blocks.

  void (*gelu)(float* x, size_t count);  // These two take whole groups of 16.
  void (*erf_gelu)(float* x, size_t count);
  void (*layer_norm)(const LayerNormTask& task);

  // As attend() does after each span. `count` is a multiple of 16.
  void (*merge_span)(Softmax& whole, float* sums, size_t count, Softmax span,
                     const float* span_sums, float scale);
};

extern const KernelSet scalar_kernels;
extern const KernelSet avx2_kernels;
extern const KernelSet avx_vnni_kernels;
extern const KernelSet avx512_kernels;
extern const KernelSet neon_plain_kernels;
extern const KernelSet neon_kernels;

}  // namespace plumb::cpu
