#include "model/formats/ngram_settings.h"

#include <fmt/core.h>

#include <algorithm>

namespace plumb {
namespace {

constexpr DialectKey ngram_layers_key{"ple.layers", "ple_layer_ids"};
constexpr DialectKey ngram_length_key{"ple.ngram_size", "ngram_size"};
constexpr DialectKey ngram_heads_key{"ple.heads_per_ngram", "heads_per_ngram"};
constexpr DialectKey ngram_kernel_key{"ple.conv_kernel", "ple_conv_kernel_size"};
constexpr DialectKey ngram_eos_key{"ple.eos_token_id", "eos_token_id"};
constexpr DialectKey ngram_width_key{"embedding_length_per_layer_input", "ple_embed_dim"};
// In a checkpoint these are tensors.
constexpr DialectKey multipliers_key{"ple.layer_multipliers", "layer_multipliers"};
constexpr DialectKey head_offsets_key{"ple.head_offsets", "ngram_heads_offsets"};
constexpr DialectKey head_sizes_key{"ple.head_vocab_sizes", "ngram_heads_vocab_sizes"};

// The bytes of some tensors, one after another.
class JoinedShards final : public ByteSource {
 public:
  explicit JoinedShards(std::vector<StoredTensor> shards) : shards_(std::move(shards)) {
    for (const StoredTensor& shard : shards_)
      starts_.push_back(starts_.back() + shard.bytes.size());
  }

  std::string name() const override { return shards_.front().source->name(); }
  uint64_t size() const override { return starts_.back(); }
  bool is_remote() const override { return shards_.front().source->is_remote(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    if (offset + out.size() > size())
      return truncated_file(name(), size(), offset + out.size(), "the n-gram table");
    while (!out.empty()) {
      const size_t index = std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1;
      const StoredTensor& shard = shards_[index];
      const size_t count = std::min<uint64_t>(out.size(), starts_[index + 1] - offset);
      TRY(shard.source->read_at(shard.bytes.begin + offset - starts_[index], out.first(count)));
      out = out.subspan(count);
      offset += count;
    }
    return {};
  }

 private:
  std::vector<StoredTensor> shards_;
  std::vector<uint64_t> starts_ = {0};
};

// A list whose items are alike reads as one of them.
Result<std::vector<uint64_t>> constants_in_key(const Settings& settings, std::string_view key,
                                               uint64_t count) {
  const Json given = settings.get(key);
  if (given.is_null()) return settings.bad(key, "is missing");
  std::vector<uint64_t> all;
  for (const Json& item : given.is_array() ? given.items() : Json::Array(count, given)) {
    if (!item.count()) return settings.bad(key, "lists what is not a count");
    all.push_back(*item.count());
  }
  if (all.size() != count) return settings.bad(key, fmt::format("does not list {} numbers", count));
  return all;
}

Result<std::vector<uint64_t>> constants_in_tensor(TensorBinder& binder, const std::string& name,
                                                  uint64_t count) {
  const StoredTensor* stored = binder.find(name);
  if (stored == nullptr) return binder.missing(name);
  binder.discard(name);
  if (!same_shape(stored->sizes, {&count, 1})) return wrong_shape(*stored, {&count, 1});
  if (stored->faulty || stored->type_name != "I64") return unrunnable_type(*stored);
  std::vector<uint64_t> all(count);
  TRY(stored->source->read_at(stored->bytes.begin, std::as_writable_bytes(std::span(all))));
  return all;
}

// Also the fewest rows that the table may have. `prefix` is that of a checkpoint's tensors.
Status read_hash(const Settings& settings, TensorBinder& binder, const std::string& prefix,
                 NgramConfig& ngrams) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  const uint64_t length = TRY(settings.count(ngram_length_key.in(settings), NgramConfig::longest));
  if (length < 2) return settings.bad(ngram_length_key.in(settings), "is less than 2");
  const uint64_t heads = (length - 1) * TRY(settings.count(ngram_heads_key.in(settings),
                                                           NgramConfig::most_heads / (length - 1)));
  const auto constants = [&](const DialectKey& key, uint64_t count, uint64_t least,
                             uint64_t most) -> Result<std::vector<uint64_t>> {
    const std::string name = prefix + std::string(key.hugging_face);
    std::vector<uint64_t> all = TRY(gguf ? constants_in_key(settings, key.gguf, count)
                                         : constants_in_tensor(binder, name, count));
    if (std::ranges::min(all) >= least && std::ranges::max(all) <= most) return all;
    const std::string problem = fmt::format("has numbers that are not from {} to {}", least, most);
    if (gguf) return settings.bad(key.gguf, problem);
    return failure(Code::bad_metadata, fmt::format("{} {}", name, problem),
                   {{"file", settings.file()}, {"tensor", name}});
  };
  ngrams.multipliers = TRY(constants(multipliers_key, length, 0, INT64_MAX));
  ngrams.offsets = TRY(constants(head_offsets_key, heads, 0, NgramConfig::most_rows));
  ngrams.sizes = TRY(constants(head_sizes_key, heads, 1, NgramConfig::most_rows));
  for (uint64_t head = 0; head < heads; ++head)
    ngrams.table_rows = std::max(ngrams.table_rows, ngrams.offsets[head] + ngrams.sizes[head]);
  return {};
}

Status join_shards(const Settings& settings, TensorBinder& binder, const std::string& stem,
                   const NgramConfig& ngrams) {
  const uint64_t parts = TRY(settings.count("split_ngram_parts", limits::tensors));
  if (binder.find(stem + ".weight") != nullptr) return {};
  const std::vector<uint64_t> usual = {ngrams.head_size, divide_up(ngrams.table_rows, parts)};
  std::vector<StoredTensor> shards;
  uint64_t rows = 0;
  for (uint64_t part = 0; part < parts; ++part) {
    const std::string name = fmt::format("{}.shard_{}.weight", stem, part);
    const StoredTensor* shard = binder.find(name);
    if (shard == nullptr) return binder.missing(name);
    binder.discard(name);
    if (shard->sizes.size() != 2 || shard->sizes[0] != usual[0] ||
        shard->sizes[1] > ngrams.table_rows) {
      return wrong_shape(*shard, usual);
    }
    shards.push_back(*shard);
    if (shard->faulty || shard->type_name != shards.front().type_name)
      return unrunnable_type(*shard);
    rows += shard->sizes[1];
  }
  if (binder.has_prefix(stem + ".shard_"))
    return settings.bad("split_ngram_parts", "is not the number of the table's shards");
  if (rows != ngrams.table_rows) {
    const auto odd = std::ranges::find_if(shards.begin(), shards.end() - 1,
                                          [&](const auto& shard) { return shard.sizes != usual; });
    return wrong_shape(*odd, usual);
  }
  StoredTensor joined = shards.front();
  joined.sizes[1] = rows;
  joined.source = std::make_shared<JoinedShards>(std::move(shards));
  joined.bytes = {0, joined.source->size()};
  binder.provide(stem + ".weight", std::move(joined));
  return {};
}

// Writers pad the table.
Status read_ngram_table(const Settings& settings, TensorBinder& binder, const std::string& prefix,
                        NgramConfig& ngrams) {
  const std::string_view width_key = ngram_width_key.in(settings);
  if (settings.dialect() == Dialect::gguf) {
    ngrams.head_size = TRY(settings.count(width_key, limits::width));
    const StoredTensor* table = binder.find("per_layer_token_embd.weight");
    const bool is_whole = table != nullptr && table->type != nullptr && table->sizes.size() == 2 &&
                          stored_bytes(*table->type, table->sizes) == table->bytes.size();
    if (is_whole && table->sizes[1] <= NgramConfig::most_rows)
      ngrams.table_rows = std::max(ngrams.table_rows, table->sizes[1]);
    return {};
  }
  const uint64_t d_model = TRY(settings.count("hidden_size", limits::width));
  const uint64_t width = TRY(settings.count(width_key, limits::width, d_model));
  if (width % ngrams.heads() != 0)
    return settings.bad(width_key, "is not a multiple of the n-grams' head count");
  ngrams.head_size = width / ngrams.heads();
  ngrams.table_rows =
      round_up(ngrams.table_rows,
               TRY(settings.count("make_ngram_vocab_size_divisible_by", NgramConfig::most_rows)));
  return join_shards(settings, binder, prefix + "ngram_embedding", ngrams);
}

Result<std::optional<uint64_t>> read_ngram_layer(const Settings& settings,
                                                 const std::vector<bool>& recurrent) {
  const std::string_view key = ngram_layers_key.in(settings);
  const Json given = settings.get(key);
  if (given.is_null() || (given.is_array() && given.items().empty()))
    return std::optional<uint64_t>();
  if (given.items().size() > 1) return settings.unsupported(key, "n-grams in several layers");
  const uint64_t first = settings.dialect() == Dialect::gguf ? 0 : 1;
  const uint64_t layer =
      (given.is_array() ? given.items().front() : given).count().value_or(UINT64_MAX) - first;
  if (!is_set(recurrent, layer)) return settings.bad(key, "does not name a recurrent layer");
  return std::optional(layer);
}

}  // namespace

Status read_ngrams(const Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  for (const DialectKey& key :
       {ngram_length_key, ngram_heads_key, ngram_kernel_key, ngram_width_key})
    settings.skip({key.in(settings)});
  // The hash's constants were made from some of these.
  settings.skip({"seed", "ngram_vocab_size_base", "make_ngram_vocab_size_divisible_by",
                 "split_ngram_parts", "number_of_conv_states", "ple.image_token_id"});
  keys.ngram_layer = TRY(read_ngram_layer(settings, keys.ssm.layers));
  if (!keys.ngram_layer) return {};

  NgramConfig& ngrams = keys.ngrams;
  ngrams.conv_kernel = TRY(settings.count(ngram_kernel_key.in(settings), limits::conv_kernel));
  const Json eos = settings.get(ngram_eos_key.in(settings));
  ngrams.eos = (eos.items().empty() ? eos : eos.items().front()).count().value_or(UINT64_MAX);
  if (ngrams.eos >= limits::vocabulary)
    return settings.bad(ngram_eos_key.in(settings), "is not the id of a token");
  const std::string prefix =
      layer_prefix(*keys.ngram_layer, Dialect::hugging_face) + "ple.ple_embedding.";
  TRY(read_hash(settings, binder, prefix, ngrams));
  return read_ngram_table(settings, binder, prefix, ngrams);
}

void write_ngrams(const Hyperparameters& keys, const SettingsWriter& set) {
  if (!keys.ngram_layer) return;
  const NgramConfig& ngrams = keys.ngrams;
  const int32_t layers[] = {static_cast<int32_t>(*keys.ngram_layer)};
  set(ngram_layers_key.gguf, Value::array_of(layers));
  set(ngram_length_key.gguf, ngrams.length());
  set(ngram_heads_key.gguf, ngrams.heads() / (ngrams.length() - 1));
  set(ngram_kernel_key.gguf, ngrams.conv_kernel);
  set(ngram_eos_key.gguf, ngrams.eos);
  set(ngram_width_key.gguf, ngrams.head_size);
  const auto set_constants = [&](const DialectKey& key, const std::vector<uint64_t>& all) {
    const auto* bytes = reinterpret_cast<const char*>(all.data());
    set(key.gguf, Value{ValueType::u64, true, std::string(bytes, 8 * all.size())});
  };
  set_constants(multipliers_key, ngrams.multipliers);
  set_constants(head_offsets_key, ngrams.offsets);
  set_constants(head_sizes_key, ngrams.sizes);
}

}  // namespace plumb
