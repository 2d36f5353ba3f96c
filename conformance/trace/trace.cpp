#include "conformance/trace/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/hash.h"
#include "base/json_text.h"
#include "base/limits.h"
#include "base/strings.h"
#include "conformance/trace/weight_types.h"
#include "formats/safetensors.h"
#include "formats/safetensors_writer.h"
#include "platform/output_file.h"
#include "transport/frame.h"

namespace plumb {
namespace {

constexpr std::string_view trace_format = "plumbline-trace";
constexpr std::string_view trace_version = "1";
constexpr std::string_view layers_prefix = "layers.";
constexpr std::string_view op_names[] = {"embedding",
                                         "attention_norm",
                                         "q",
                                         "k",
                                         "v",
                                         "q_norm",
                                         "k_norm",
                                         "q_rope",
                                         "k_rope",
                                         "delta_conv",
                                         "scan",
                                         "attention",
                                         "attention_residual",
                                         "ffn_norm",
                                         "ffn_hidden",
                                         "ffn_residual",
                                         "output_norm",
                                         "logits"};
static_assert(std::size(op_names) == static_cast<size_t>(TapPoint::logits) + 1);

// Runs one token to find out which activations there are, and how wide.
Result<std::vector<ListedTensor>> list_activations(Replay& replay, std::span<const TokenId> ids) {
  std::vector<ListedTensor> listed = {{"tokens", {ids.size()}, "I32"}};
  const Variation listing{.tap = [&](const Tapped& at) -> Status {
    listed.push_back({TracePoint{at.point, at.layer}.name(), {ids.size(), at.width}});
    return {};
  }};
  const uint64_t first[] = {0};
  const RowSink logits = [&](uint64_t, std::span<const float> row) -> Status {
    listed.push_back({"logits", {ids.size(), row.size()}});
    return {};
  };
  TRY(replay.run(ids.first(1), first, logits, &listing));
  return listed;
}

Finding unsound_trace(const ByteSource& source, std::string message, std::string_view part) {
  return failure(Code::bad_metadata, std::move(message), {{"file", source.name()}, {"part", part}},
                 "make it with plumb trace, or as docs/traces.md says");
}

Result<std::vector<TokenId>> traced_tokens(const SafetensorsFile& file, const ByteSource& source) {
  const auto tensor = std::ranges::find(file.tensors, "tokens", &StoredTensor::name);
  if (tensor == file.tensors.end() || tensor->type_name != "I32" || tensor->bytes.empty() ||
      tensor->bytes.size() > limits::header_bytes) {
    return unsound_trace(source, "the trace has no list of 32-bit tokens", "tokens");
  }
  std::vector<TokenId> tokens(tensor->bytes.size() / sizeof(TokenId));
  TRY(source.read_at(tensor->bytes.begin, std::as_writable_bytes(std::span(tokens))));
  return tokens;
}

Result<WeightTypes> stated_weights(const Json& keys, const ByteSource& source) {
  const Result<Json> stated = parse_json(keys["weights"].text().value_or("{}"), source.name());
  if (!stated.ok() || !stated->is_object())
    return unsound_trace(source, "the trace's weight types are not a JSON object", "weights");
  WeightTypes types;
  for (const auto& [name, value] : stated->members()) {
    const auto point = TracePoint::named(name);
    if (!point) continue;
    const TensorType* type = find_tensor_type(value.text().value_or(""));
    if (type == nullptr) return unsound_trace(source, "a weight type is unknown", "weights");
    types.emplace(*point, type);
  }
  return types;
}

Result<std::set<uint64_t>> stated_indexed_layers(const Json& keys, const ByteSource& source) {
  const Result<Json> stated = parse_json(keys["indexed"].text().value_or("[]"), source.name());
  const auto is_layer = [](const Json& item) { return item.count().has_value(); };
  if (!stated.ok() || !stated->is_array() || !std::ranges::all_of(stated->items(), is_layer))
    return unsound_trace(source, "the trace's indexed layers are not a JSON list", "indexed");
  std::set<uint64_t> layers;
  for (const Json& item : stated->items()) layers.insert(item.count().value_or(0));
  return layers;
}

std::set<uint64_t> indexed_layers_of(const ModelConfig& config) {
  const auto indexes = [](const auto* block) { return block != nullptr && block->indexer; };
  std::set<uint64_t> layers;
  for (uint64_t i = 0; i < config.layers.size(); ++i) {
    const LayerConfig& layer = config.layers[i];
    if (indexes(layer.block<AttentionConfig>()) ||
        indexes(layer.block<CompressedAttentionConfig>()))
      layers.insert(i);
  }
  return layers;
}

// What else may move the last bits between sound files of one model: the type that a matrix is
// stored in, and rope factors, which each converter computes for itself.
uint64_t hash_storage(const Model& model) {
  std::vector<uint32_t> types;
  for (const auto& [key, tensor] : model.tensors) {
    if (tensor.rows > 1 && tensor.columns > 1) types.push_back(tensor.type->id);
  }
  return hash_bytes(std::as_bytes(std::span(types)),
                    hash_bytes(std::as_bytes(std::span(model.config.rope.divisors))));
}

}  // namespace

std::string_view TracePoint::op() const { return op_names[static_cast<size_t>(point)]; }

std::string TracePoint::name() const {
  return is_in_layer(point) ? fmt::format("{}{}.{}", layers_prefix, layer, op())
                            : std::string(op());
}

std::optional<TracePoint> TracePoint::named(std::string_view name) {
  std::optional<uint64_t> layer;
  if (name.starts_with(layers_prefix)) {
    name.remove_prefix(layers_prefix.size());
    const size_t dot = name.find('.');
    layer = parse_count(name.substr(0, dot));
    if (!layer || dot == std::string_view::npos) return std::nullopt;
    name.remove_prefix(dot + 1);
  }
  const auto* found = std::ranges::find(op_names, name);
  const auto point = static_cast<TapPoint>(found - op_names);
  if (found == std::end(op_names) || is_in_layer(point) != layer.has_value()) return std::nullopt;
  return TracePoint{point, layer.value_or(0)};
}

bool TracePoint::operator<(const TracePoint& other) const {
  const auto rank = [](const TracePoint& of) {
    return std::tuple(of.point >= TapPoint::output_norm, of.layer, of.point);
  };
  return rank(*this) < rank(other);
}

Result<TraceMaker> own_maker(const Model& model, const Placement& placement) {
  const bool is_fast = placement.precision == Precision::fast;
  const Arithmetic arithmetic{
      placement.cache_type == CacheType::f32 ? FloatFormat::f32 : FloatFormat::f16,
      placement.cache_type == CacheType::q8_0 ||
          (is_fast && arithmetic_for(model, std::nullopt).eight_bits)};
  return TraceMaker{
      std::string(own_maker_name), arithmetic,
      fmt::format("{} {} {} {}", build_name(), precision_name(placement.precision),
                  cache_type_name(placement.cache_type), format_hash(hash_storage(model))),
      TRY(weight_types_of(model)), indexed_layers_of(model.config)};
}

Result<size_t> write_trace(const std::string& path, Replay& replay, std::span<const TokenId> ids,
                           const TraceMaker& maker, const Variation& variation) {
  const std::vector<TokenId> tokens = variation.edit.applied_to(ids);
  const std::vector<ListedTensor> listed = TRY(list_activations(replay, tokens));
  uint64_t bytes = 0;
  for (const ListedTensor& tensor : listed) bytes += 4 * element_count(tensor.shape).value();
  const auto file = TRY(create_output(path, bytes));
  Json::Object weights;
  for (const auto& [point, type] : maker.weights)
    weights.emplace_back(point.name(), lower_case(type->name));
  const Json::Array indexed(maker.indexed_layers.begin(), maker.indexed_layers.end());
  const Json::Object metadata = {{"format", trace_format},
                                 {"version", trace_version},
                                 {"maker", maker.name},
                                 {"arithmetic", maker.arithmetic.name()},
                                 {"bits", maker.bits},
                                 {"weights", to_json_text(weights)},
                                 {"indexed", to_json_text(indexed)}};
  TRY(file->write(bytes_of(safetensors_header(metadata, listed))));
  TRY(file->write(std::as_bytes(std::span(tokens))));

  const Variation recording{variation.config, [&](const Tapped& at) -> Status {
                              if (variation.tap) TRY(variation.tap(at));
                              return file->write(std::as_bytes(at.values));
                            }};
  std::vector<uint64_t> positions(tokens.size());
  std::iota(positions.begin(), positions.end(), 0);
  const RowSink logits = [&](uint64_t, auto row) { return file->write(std::as_bytes(row)); };
  TRY(replay.run(tokens, positions, logits, &recording));
  TRY(file->commit());
  return listed.size() - 1;
}

Result<std::vector<float>> traced_row(const StoredTensor& tensor, uint64_t position) {
  const Tensor rows{tensor.name,     tensor.type,   tensor.sizes[0],
                    tensor.sizes[1], tensor.source, tensor.bytes.begin};
  return rows.read_floats({position, position + 1});
}

Result<Trace> Trace::read(const SourcePtr& source) {
  const SafetensorsFile file = TRY(read_safetensors(source));
  const Json& keys = file.metadata;
  if (keys["format"].text() != trace_format)
    return unsound_trace(*source, "the file is not a trace", "format");
  if (keys["version"].text() != trace_version) {
    return failure(Code::unsupported_version, "the trace is of a version that we do not know",
                   {{"file", source->name()}, {"version", keys["version"]}}, "update Plumbline");
  }
  const auto arithmetic = Arithmetic::named(keys["arithmetic"].text().value_or("f32"));
  if (!arithmetic) return unsound_trace(*source, "the trace's arithmetic is unknown", "arithmetic");
  Trace trace{source->name(),
              {std::string(keys["maker"].text().value_or("")), *arithmetic,
               std::string(keys["bits"].text().value_or(""))}};
  trace.maker.weights = TRY(stated_weights(keys, *source));
  trace.maker.indexed_layers = TRY(stated_indexed_layers(keys, *source));
  trace.tokens = TRY(traced_tokens(file, *source));
  for (const StoredTensor& tensor : file.tensors) {
    const auto point = TracePoint::named(tensor.name);
    if (!point) continue;
    if (tensor.type == nullptr || !tensor.type->runnable() || tensor.sizes.size() != 2 ||
        tensor.sizes[1] != trace.tokens.size() || tensor.sizes[0] == 0 ||
        tensor.sizes[0] > limits::vocabulary) {
      return unsound_trace(*source, "an activation is not a row of floats for each token",
                           tensor.name);
    }
    trace.tensors.emplace(*point, tensor);
  }
  return trace;
}

}  // namespace plumb
