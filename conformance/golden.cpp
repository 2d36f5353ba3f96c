#include "conformance/golden.h"

#include <algorithm>
#include <cmath>

#include "base/json_text.h"
#include "base/limits.h"
#include "base/strings.h"
#include "formats/safetensors.h"
#include "formats/safetensors_writer.h"
#include "generate/sampling.h"
#include "runtime/engine.h"
#include "transport/frame.h"

namespace plumb {
namespace {

constexpr std::string_view format_name = "plumbline-golden";
constexpr std::string_view format_version = "1";
constexpr std::string_view probe_prefix = "probe.";

Finding malformed(const ByteSource& source, std::string_view part) {
  return failure(Code::bad_metadata, "the golden lacks a tensor or key, or their sizes disagree",
                 {{"file", source.name()}, {"part", part}}, "make the golden again");
}

template <class T>
Result<std::vector<T>> read_values(const SafetensorsFile& file, const ByteSource& source,
                                   std::string_view name) {
  const auto tensor = std::ranges::find(file.tensors, name, &StoredTensor::name);
  if (tensor == file.tensors.end() || tensor->bytes.size() > limits::header_bytes ||
      tensor->type_name != (std::is_same_v<T, float> ? "F32" : "I32")) {
    return malformed(source, name);
  }
  std::vector<T> values(tensor->bytes.size() / sizeof(T));
  TRY(source.read_at(tensor->bytes.begin, std::as_writable_bytes(std::span(values))));
  return values;
}

// Only our own provenance has a known form.
Result<GoldenArithmetic> arithmetic_in(const std::string& provenance, const ByteSource& source) {
  const Result<Json> facts = parse_json(provenance, source.name());
  if (!facts.ok() || (*facts)["plumbline"].is_null()) return GoldenArithmetic();
  for (const Precision precision : {Precision::exact, Precision::fast}) {
    for (const CacheType cache_type : {CacheType::f32, CacheType::f16, CacheType::q8_0}) {
      if ((*facts)["precision"].text() != precision_name(precision) ||
          (*facts)["cache_type"].text() != cache_type_name(cache_type))
        continue;
      return GoldenArithmetic{precision,
                              cache_type,
                              (*facts)["quantized"].boolean(),
                              (*facts)["build"].text() == build_name(),
                              true,
                              (*facts)["context"].count()};
    }
  }
  return failure(
      Code::unsupported_version, "the golden was recorded in an arithmetic that we do not know",
      {{"file", source.name()}, {"provenance", shortened(provenance, 200)}}, "update Plumbline");
}

}  // namespace

bool has_quantized_weights(const Model& model) {
  return std::ranges::any_of(model.tensors,
                             [](const auto& entry) { return entry.second.type->quantized(); });
}

LogitSummary summarize(std::span<const float> logits) {
  double sum = 0;
  double squares = 0;
  for (const double logit : logits) {
    sum += logit;
    squares += logit * logit;
  }
  const auto count = static_cast<double>(logits.size());
  return {sum / count, std::sqrt(squares / count), log_sum_exp(logits)};
}

Result<Golden> read_golden(const SourcePtr& source) {
  const SafetensorsFile file = TRY(read_safetensors(source));
  if (file.metadata["format"].text() != format_name) return malformed(*source, "format");
  if (file.metadata["version"].text() != format_version) {
    return failure(Code::unsupported_version, "the golden is of a version that we do not know",
                   {{"file", source->name()}, {"version", file.metadata["version"]}},
                   "update Plumbline");
  }
  Golden golden;
  golden.provenance = file.metadata["provenance"].text().value_or("");
  golden.arithmetic = TRY(arithmetic_in(golden.provenance, *source));
  golden.vocabulary = parse_count(file.metadata["vocabulary"].text().value_or("")).value_or(0);
  golden.tokens = TRY(read_values<TokenId>(file, *source, "tokens"));
  golden.ids = TRY(read_values<TokenId>(file, *source, "ids"));
  golden.logits = TRY(read_values<float>(file, *source, "logits"));
  const std::vector<float> summaries = TRY(read_values<float>(file, *source, "summaries"));

  const size_t positions = golden.tokens.size();
  if (positions == 0 || summaries.size() != 3 * positions) return malformed(*source, "summaries");
  golden.kept = golden.ids.size() / positions;
  if (golden.kept == 0 || golden.ids.size() != golden.kept * positions ||
      golden.logits.size() != golden.ids.size() ||
      !check_token_ids(golden.ids, golden.vocabulary).ok()) {
    return malformed(*source, "ids");
  }
  for (size_t i = 0; i < summaries.size(); i += 3) {
    golden.summaries.push_back({summaries[i], summaries[i + 1], summaries[i + 2]});
  }
  for (const StoredTensor& tensor : file.tensors) {
    if (!tensor.name.starts_with(probe_prefix)) continue;
    std::vector<float> row = TRY(read_values<float>(file, *source, tensor.name));
    golden.probes.emplace(tensor.name.substr(probe_prefix.size()), std::move(row));
  }
  return golden;
}

std::string golden_bytes(const Golden& golden) {
  std::vector<ListedTensor> listed;
  std::string data;
  const auto add = [&](ListedTensor tensor, const auto& values) {
    listed.push_back(std::move(tensor));
    data.append(reinterpret_cast<const char*>(values.data()), 4 * values.size());
  };
  std::vector<float> summaries;
  for (const LogitSummary& each : golden.summaries) {
    for (const double value : {each.mean, each.rms, each.log_sum_exp})
      summaries.push_back(static_cast<float>(value));
  }
  const uint64_t positions = golden.tokens.size();
  add({"tokens", {positions}, "I32"}, golden.tokens);
  add({"ids", {positions, golden.kept}, "I32"}, golden.ids);
  add({"logits", {positions, golden.kept}}, golden.logits);
  add({"summaries", {positions, 3}}, summaries);
  for (const auto& [name, row] : golden.probes)
    add({std::string(probe_prefix) + name, {row.size()}}, row);
  const Json::Object metadata = {{"format", format_name},
                                 {"version", format_version},
                                 {"vocabulary", std::to_string(golden.vocabulary)},
                                 {"provenance", golden.provenance}};
  return safetensors_header(metadata, listed) + data;
}

Result<bool> is_golden_of(const Golden& golden, const Model& model) {
  if (golden.vocabulary != model.config.vocabulary || golden.probes.empty()) return false;
  size_t matched = 0;
  for (const TensorSpec& spec : model.stored_specs()) {
    const auto probe = golden.probes.find(spec.name(Dialect::gguf));
    const Tensor* tensor = model.find(spec.key);
    if (probe == golden.probes.end() || tensor == nullptr) continue;
    if (TRY(tensor->read_floats({0, 1})) == probe->second) ++matched;
  }
  return matched == golden.probes.size();
}

}  // namespace plumb
