#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/sizes.h"
#include "base/token_id.h"
#include "compute/logit_blocks.h"
#include "compute/page_tables.h"
#include "model/blocks/layer.h"
#include "model/tensor.h"

namespace plumb {

// Fast rounds the activations of quantized matrices to 8 bits; exact keeps everything in f32.
enum class Precision : uint8_t { fast, exact };
enum class CacheType : uint8_t { f32, f16, q8_0 };

std::string_view precision_name(Precision precision);
std::string_view cache_type_name(CacheType type);
const TensorType& stored_as(CacheType type);

// The block size in which a device quantizes the input of a matrix of `type`; 0 if it stays in f32.
uint64_t input_block_of(const TensorType& type, Precision precision);

// Memory on a device. Each may be given only to the device that made it, which must outlive it.
class Buffer {  // Floats, with a row for each token. Starts as zeros.
 public:
  virtual ~Buffer() = default;
};
class Matrix {  // Some of the rows of a weight matrix, with their biases.
 public:
  virtual ~Matrix() = default;
};
class KvCache {  // Pages of keys and values, for some of the KV heads of one layer.
 public:
  virtual ~KvCache() = default;
};

class Routes {  // The experts that each token of a batch goes to, and their weights.
 public:
  virtual ~Routes() = default;
};

struct Expert {
  std::unique_ptr<Matrix> gate;  // Null if the activation has none.
  std::unique_ptr<Matrix> up;
  std::unique_ptr<Matrix> down;
};

struct Router {
  const Matrix& matrix;  // With all its rows. It is applied in f32 at either precision.
  Routing routing = {};
  // Each has a number for each expert, or is null.
  const Buffer* choice_bias = nullptr;  // Experts are chosen with it, but weighed without.
  const Buffer* expert_scales = nullptr;
  // If not null: for each token, how often each expert is named for it. That ranks them, and
  // multiplies their scores.
  const Buffer* assigned = nullptr;
};

struct MatrixRows {
  const Tensor& weights;
  Range rows;
};

struct CacheShape {
  Range kv_heads;
  uint64_t head_size = 0;
  uint64_t positions = 0;  // The most in one sequence.
  CacheType type = CacheType::f16;
  uint64_t pages = pages_for(positions);  // For all sequences together.
  uint64_t values_in_keys = 0;  // If not 0, a value is the first so many elements of its key.
  Sparsity sparsity = {};
  uint64_t most_seen = 0;  // With sparsity, the most keys that a token attends to.
  uint64_t entry_pages =
      0;  // Their compressed entries lie after the positions. Values are in keys.

  uint64_t value_size() const { return values_in_keys != 0 ? values_in_keys : head_size; }
  uint64_t stored_heads() const { return values_in_keys != 0 ? 1 : 2; }  // For a KV head.
  EntryLayout entries() const { return {sparsity.block}; }
  uint64_t first_entry() const { return pages * page_positions; }
  uint64_t capacity() const;  // Places for positions and entries, in whole pages.
  uint64_t bytes_per_position() const;
};

// An indexer's keys: a buffer with a row for each place of an EntryLayout.
struct IndexShape {
  // A block's number has to be exact as a float.
  static constexpr uint64_t most_blocks = 1 << 24;
  // The most tokens whose scores a device holds.
  static constexpr uint64_t tokens_at_once = 16;

  uint64_t heads = 0;  // Of the queries.
  uint64_t size = 0;
  Sparsity sparsity = {};
  uint64_t positions = 0;  // The most in one sequence.
  uint64_t pages = 0;      // For all sequences together.

  EntryLayout entries() const { return {sparsity.block}; }
  uint64_t rows() const { return pages * entries().slots(); }
  uint64_t blocks() const { return divide_up(positions, sparsity.block); }
};

// A block's score is the sum over heads of weight * relu(query . key).
struct BlockScores {
  const IndexShape& shape;
  const Buffer& keys;
  const Buffer& queries;
  const Buffer* weights = nullptr;  // Null if all are 1.
};

// The blocks that the tokens of a batch see in a cache with sparsity.
struct Selection {
  const Buffer* chosen;            // From choose_blocks(). Null if no token leaves any out.
  const PageTables& entry_tables;  // Of the same tokens, for compressed entries.
};

struct RowCopy {
  uint32_t from = 0;
  uint32_t to = 0;
};

// Consecutive tokens of a batch that belong to one sequence. They take its recurrent state from one
// row of a buffer to another, or to the same, so that keeping a snapshot costs no copy.
struct StateRun {
  Range tokens;
  std::optional<uint32_t> from;  // None at the start of a sequence, where the state is zeros.
  uint32_t to = 0;
};

struct Convolution {
  Buffer& x;
  Range channels;
  const Buffer& filter;  // A row for each tap, the oldest input's first.
  Buffer& history;       // Each row is a state: the last inputs of every channel, oldest first.
  const Buffer* bias = nullptr;
  bool has_silu = true;
};

struct DeltaRule {
  const DeltaNetConfig& config;
  Range key_heads;
  const Buffer& queries;
  const Buffer& keys;
  const Buffer& values;
  const Buffer& gates;
  const Buffer& beta;
  const Buffer& alpha;
  const Buffer& decay_rate;
  const Buffer& decay_bias;
  const Buffer& norm_weight;
  float norm_epsilon;
  Buffer& states;  // Each row has those of the value heads of `key_heads`.
};

struct SelectiveScan {
  const MambaConfig& config;
  Range heads;
  const Buffer& x;
  const Buffer& b;
  const Buffer& c;
  const Buffer& steps;
  const Buffer& decay_rate;
  const Buffer& step_bias;
  const Buffer& skip;
  Buffer& states;  // Each row has those of `heads`.
};

struct Pooling {
  const PoolConfig& config;
  const Buffer& keys;
  const Buffer* gates;          // These two are null for a plain mean.
  const Buffer* position_bias;  // Of the gates, for each position of a block in turn.
  Buffer& states;
};

// Stream j of `out` becomes the sum over i of scale * weights[first_weight + i * outputs + j] times
// stream i of `x`, in that order. The two buffers may be the same.
struct StreamMix {
  Buffer& out;
  uint64_t outputs;
  const Buffer& x;
  uint64_t inputs;
  const Buffer* weights = nullptr;  // Null if all are 1.
  uint64_t first_weight = 0;
  float scale = 1;
  bool adds = false;  // The sum starts from `out`.
};

// What a matrix is applied to: the rows `tokens` of `x`, RMS-normed if there is a weight. Results
// start at row 0.
struct Input {
  const Buffer& x;
  Range tokens;
  const Buffer* norm_weight = nullptr;
  float norm_epsilon = 0;
  // If not empty, `x` already has a norm's weight in it, and these are 1 / rms for each token. Only
  // for the CPU, and matrices that quantize their input.
  std::span<const float> factors = {};

  float factor_of(size_t token) const { return factors.empty() ? 1 : factors[token]; }
};

struct Projection {
  Buffer& out;
  const Matrix& matrix;
};

// The query heads of a shard. Head h reads KV head h / per_kv_head.
struct QueryHeads {
  Range heads;
  uint64_t per_kv_head = 1;
  float score_scale = 1;
  uint64_t window = 0;            // The most positions that a token sees; 0 is all.
  const Buffer* sinks = nullptr;  // For each head a further logit, unscaled and with no value.
  // If not empty, each token sees on up to this position, which never falls from one token
  // of a sequence to the next. Its window still ends at its own.
  std::span<const uint32_t> last_seen = {};
};

enum class RopePairs : uint8_t {
  leading_halves,           // Element j with j + pairs.
  trailing_neighbours,      // The last 2 * pairs elements, each with the one beside it.
  trailing_neighbours_back  // The same, the other way round.
};

// A layer's projections, before rope. The buffers' rows belong to the positions of a batch.
struct Qkv {
  Buffer& queries;
  Buffer& keys;
  const Buffer& values;
  const Buffer* angles;  // Null in a layer without rope.
  Range kv_heads;
  uint64_t head_size = 0;
};

// An operation from each head's columns in one buffer to its columns in another.
struct HeadMapping {
  struct Columns {
    uint64_t first = 0;
    uint64_t stride = 0;

    uint64_t of(uint64_t head) const { return first + head * stride; }
  };

  Buffer& out;
  Columns to;
  const Buffer& x;
  Columns from;
  Range heads;
  uint64_t tokens = 0;
};

// Of x and y; the first and the last two are of y alone. The numbers are those of combine.comp.
enum class Combination : uint8_t {
  copy,
  add,
  multiply,
  times_sigmoid,
  times_silu,
  gelu_times,
  sigmoid,
  silu
};

// The y of a Combination. If the buffer has one column, that serves all.
struct SecondOperand {
  const Buffer& buffer;
  float scale = 1;
  uint64_t column_offset = 0;
  bool is_table = false;  // Its first row serves all tokens.
};

// The operations of a forward pass. Buffers have all columns, even on one shard of many; an
// operation writes only the columns that belong to the rows or heads it is given. Every output
// depends on its own token and row alone, so neither batches nor shares can change a bit.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;

  virtual Result<std::unique_ptr<Buffer>> make_buffer(uint64_t tokens, uint64_t columns) = 0;
  virtual Result<std::unique_ptr<KvCache>> make_cache(const CacheShape& shape) = 0;
  virtual Result<std::unique_ptr<Buffer>> make_index(const IndexShape& shape) = 0;
  virtual Result<std::unique_ptr<Routes>> make_routes(uint64_t tokens, const Experts& experts) = 0;
  // Call it once before the operations of that mixer.
  virtual Status prepare(const Mixer& mixer) = 0;
  // Announces the matrices that are loaded next, in order, so that they can lie together.
  virtual Status expect_matrices(std::span<const MatrixRows> /*matrices*/) { return {}; }
  // Reads the bias first. Remote weights are streamed, so it reads their rows once, in order.
  virtual Result<std::unique_ptr<Matrix>> load_matrix(const Tensor& weights, const Tensor* bias,
                                                      Range rows) = 0;

  // If `matrix` quantizes its input as in rounded_blocks.h, the size of those blocks; else 0.
  virtual uint64_t input_block(const Matrix& matrix) const = 0;

  // enter() says which layer the next operations belong to, for findings; finish() waits for all of
  // them. An asynchronous device reports its errors from these two and from read().
  virtual Status enter(std::optional<uint64_t> /*layer*/, uint64_t /*tokens*/) { return {}; }
  virtual Status finish() { return {}; }

  // For idle microseconds: brings a little more of the weights that follow the last used into
  // cache.
  virtual void prefetch_weights() {}

  // `values` holds the block of `tokens` by `columns`, row after row.
  virtual void write(Buffer& out, Range tokens, Range columns, std::span<const float> values) = 0;
  virtual Status read(const Buffer& x, Range tokens, Range columns, std::span<float> values) = 0;

  // Row i of `out` becomes row ids[i] of `table` times `scale`, for the ids that `table` holds.
  virtual void look_up(Buffer& out, const Matrix& table, std::span<const TokenId> ids,
                       float scale) = 0;

  // Row i of `x` becomes its row tokens[i]; `tokens` ascends.
  virtual void keep_tokens(Buffer& x, std::span<const uint32_t> tokens) = 0;

  // Values below the smallest operand become 0. No copy writes a row that another reads.
  virtual void copy_rows(Buffer& out, const Buffer& x, std::span<const RowCopy> copies) = 0;

  // out = matrix * input, for each of several matrices.
  virtual void project(std::span<const Projection> projections, const Input& input) = 0;

  // out += matrix * input
  virtual void project_add(Buffer& out, const Matrix& matrix, const Input& input) = 0;

  // Each head has a matrix of its own.
  virtual void project_heads(const HeadMapping& mapping,
                             std::span<const std::unique_ptr<Matrix>> matrices) = 0;
  virtual void copy_heads(const HeadMapping& mapping, uint64_t size) = 0;

  // out = activation(gate * input) * (up * input), or activation(up * input) without a gate.
  virtual void glu(Buffer& out, const Matrix* gate, const Matrix& up, const Input& input,
                   Gating gating) = 0;
  // out += input, in all columns. The input has a norm.
  virtual void add_normed(Buffer& out, const Input& input) = 0;

  // LayerNorm: out = (x - mean) / sqrt(variance + epsilon) * weight + bias. It may be in place.
  virtual void layer_norm(Buffer& out, const Input& input, const Buffer& bias) = 0;
  // The two buffers are equally wide, and may be the same.
  virtual void clamp(Buffer& out, const Buffer& x, Clamp range, uint64_t tokens) = 0;

  virtual void route(Routes& routes, const Router& router, const Input& input) = 0;
  // glu() with a row of `out` for each token and each of its experts, by expert and then by token.
  virtual void expert_glu(Buffer& out, std::span<const Expert> experts, const Routes& routes,
                          const Input& input, Gating gating) = 0;
  // The sum of weight * (down * hidden) over a token's experts, in the order of their ids. It
  // starts from `out` if `adds`, and else from zero.
  virtual void expert_project(Buffer& out, std::span<const Expert> experts, const Routes& routes,
                              const Buffer& hidden, bool adds) = 0;

  // RMS-norms each of `heads` in place, in the first `tokens` rows. `weight` is as wide as a head
  // or as the row, or null.
  virtual void norm_heads(Buffer& x, Range heads, uint64_t head_size, const Buffer* weight,
                          float epsilon, uint64_t tokens) = 0;

  // Rope: rotates the first `tokens` rows of `x` by those of `angles`, which come from RopeAngles.
  virtual void rotate(Buffer& x, Range heads, uint64_t head_size, RopePairs pairs,
                      const Buffer& angles, uint64_t tokens) = 0;

  // Stores keys and values in the KV cache. Row i of the buffers belongs to positions[i].
  virtual void store(KvCache& cache, const PageTables& tables, const Buffer& keys,
                     const Buffer& values, std::span<const uint32_t> positions) = 0;
  virtual void copy_page(KvCache& cache, PageCopy copy) = 0;
  virtual void copy_entry_page(KvCache& cache, PageCopy copy) = 0;

  // out = softmax(scale q K^T) V, over its sequence up to and including each token's position.
  virtual void attend(Buffer& out, const Buffer& queries, QueryHeads heads, const KvCache& cache,
                      const PageTables& tables, std::span<const uint32_t> positions) = 0;

  // rotate(), store() and attend(), which a device may fuse: queries and keys are then unchanged.
  virtual void rotate_store_attend(Buffer& out, const Qkv& qkv, QueryHeads heads, KvCache& cache,
                                   const PageTables& tables, std::span<const uint32_t> positions);

  // Each token's row of `chosen` gets the numbers of its best whole blocks, ascending. Ties go to
  // the lower. A product is one fma for each element, and a score one for each head, in order.
  virtual void choose_blocks(Buffer& chosen, const BlockScores& scores, const PageTables& tables,
                             std::span<const uint32_t> positions) = 0;

  // attend(), as if each token's sequence were only the keys that the cache's Sparsity lists.
  virtual void attend_sparsely(Buffer& out, const Buffer& queries, QueryHeads heads,
                               const KvCache& cache, const PageTables& tables,
                               std::span<const uint32_t> positions, const Selection& selection) = 0;

  // An online softmax in each channel, token by token. The row of a token that ends a block gets
  // the block's mean; other rows stay. Runs are taken in order.
  virtual void pool_keys(Buffer& out, const Pooling& pooling, std::span<const StateRun> runs,
                         std::span<const uint32_t> positions) = 0;

  virtual void mix_streams(const StreamMix& mix, uint64_t tokens) = 0;

  // Turns a projection into the weights of streams with Sinkhorn steps. `scales` has a factor for
  // each of the three parts of a row, or for the first alone, and `biases` a number for each
  // weight.
  virtual void weigh_streams(Buffer& weights, const StreamsConfig& streams, const Buffer& scales,
                             const Buffer& biases, uint64_t tokens) = 0;

  // Column i of `gates` becomes sigmoid(sign(s) sqrt(|s|)), where s is the product of stream i of
  // the two over the root of its width. It is summed by column modulo 16, then by tree_sum.
  virtual void match_streams(Buffer& gates, const Buffer& keys, const Buffer& queries,
                             uint64_t tokens) = 0;

  // x = how(x, scale * y), in `columns` of the first `tokens` rows.
  virtual void combine(Buffer& x, Range columns, Combination how, const SecondOperand& y,
                       uint64_t tokens) = 0;

  // x = silu(filter * x + bias), causally and channel by channel. Runs are taken in order.
  virtual void convolve(std::span<const Convolution> convolutions,
                        std::span<const StateRun> runs) = 0;

  // The gated delta rule, token by token: out = norm(S q) * silu(gates), or their sigmoid, with the
  // heads in the config's output order. Runs are taken in order.
  virtual void delta_rule(Buffer& out, const DeltaRule& rule, std::span<const StateRun> runs) = 0;

  // Mamba-2, token by token: with t = softplus(step + bias), S = exp(rate t) S + t x B^T, and
  // out = S C + skip x. Runs are taken in order.
  virtual void selective_scan(Buffer& out, const SelectiveScan& scan,
                              std::span<const StateRun> runs) = 0;

  // logits = cap * tanh(logits / cap), in the first `tokens` rows.
  virtual void cap_logits(Buffer& logits, uint64_t tokens, uint64_t vocabulary, float cap) = 0;

  // Answers each query about the first `vocabulary` columns of row `token`. It waits as read()
  // does.
  virtual Result<std::vector<RowSummary>> summarize_logits(
      const Buffer& logits, uint64_t token, uint64_t vocabulary,
      std::span<const LogitsQuery> queries) = 0;
};

}  // namespace plumb
