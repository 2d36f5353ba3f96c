#include "model/formats/sparse_settings.h"

namespace plumb {
namespace {

constexpr DialectKey index_heads_key{"attention.indexer.head_count", "indexer_n_heads"};
constexpr DialectKey index_size_key{"attention.indexer.key_length", "indexer_head_dim"};

}  // namespace

Status read_streams_and_indexer(const Settings& settings, Hyperparameters& keys) {
  SparseSizes& sparse = keys.sparse;
  keys.streams.count = TRY(settings.count(stream_count_key.in(settings), StreamsConfig::most));
  sparse.index_heads = TRY(settings.count(index_heads_key.in(settings), IndexerConfig::widest));
  sparse.index_size = TRY(settings.count(index_size_key.in(settings), limits::state_size));
  sparse.top_k = TRY(settings.count(top_k_key.in(settings), limits::width));
  return {};
}

void check_indexer_rope(const Settings& settings, const Hyperparameters& keys) {
  if (keys.sparse.index_size < 2 * keys.rope_pairs())
    settings.note(
        settings.bad(index_size_key.in(settings), "is less than the part that rope turns"));
}

void write_streams_and_indexer(const Hyperparameters& keys, const SettingsWriter& set) {
  const SparseSizes& sparse = keys.sparse;
  set(stream_count_key.gguf, keys.streams.count);
  set(index_heads_key.gguf, sparse.index_heads);
  set(index_size_key.gguf, sparse.index_size);
  set(top_k_key.gguf, sparse.top_k);
  // llama.cpp takes only a list, even if all are alike.
  const std::vector<int32_t> blocks(sparse.blocks.begin(), sparse.blocks.end());
  set(compress_ratios_key.gguf, Value::array_of(blocks));
}

}  // namespace plumb
