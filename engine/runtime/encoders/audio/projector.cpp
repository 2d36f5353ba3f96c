#include "runtime/encoders/audio/projector.h"

#include <fmt/core.h>

#include <map>

#include "base/limits.h"
#include "base/strings.h"
#include "formats/key_patterns.h"
#include "model/binding.h"
#include "model/settings.h"

namespace plumb::audio_encoder {
namespace {

constexpr uint64_t most_mel_bins = 1024;

// Hands out the audio tensors of a file, each once. After a fault they are empty, and status() has
// the first fault.
class ProjectorTensors {
 public:
  explicit ProjectorTensors(const GgufFile& file) : file_(file.name) {
    for (const StoredTensor& tensor : file.tensors) {
      if (tensor.name.starts_with("a.") || tensor.name.starts_with("mm.a."))
        left_.emplace(tensor.name, &tensor);
    }
  }

  const Status& status() const { return status_; }

  // For matrices whose row count is not in the metadata.
  uint64_t rows_of(const std::string& stem) {
    const StoredTensor* stored = find(stem + ".weight");
    const uint64_t rows = stored != nullptr && stored->sizes.size() > 1 ? stored->sizes[1] : 1;
    if (rows != 0 && rows <= limits::width) return rows;
    fail(failure(rows == 0 ? Code::shape_mismatch : Code::limit_exceeded,
                 fmt::format("{}.weight has {} rows", stem, rows),
                 {{"file", file_}, {"tensor", stem + ".weight"}, {"limit", limits::width}}));
    return 1;
  }

  Tensor weight(const std::string& stem, uint64_t columns, uint64_t rows = 1) {
    return take(stem + ".weight", {columns, rows}, columns, rows);
  }

  Linear linear(const std::string& stem, uint64_t inputs, uint64_t outputs) {
    return {weight(stem, inputs, outputs), take(stem + ".bias", {outputs}, 1, outputs)};
  }

  Linear convolution(const std::string& stem, uint64_t inputs, uint64_t outputs) {
    return {take(stem + ".weight", {convolution_taps, inputs, outputs}, convolution_taps * inputs,
                 outputs),
            take(stem + ".bias", {1, outputs}, 1, outputs)};
  }

  LayerNorm norm(const std::string& stem, uint64_t width) {
    return {weight(stem, width), take(stem + ".bias", {width}, width, 1)};
  }

  // One more layer or bias would change the result, so ignoring it is no option.
  Status check_all_taken() const {
    if (left_.empty()) return {};
    return failure(Code::unused_tensor, "the projector has tensors that its settings leave out",
                   {{"file", file_}, {"tensor", left_.begin()->first}, {"count", left_.size()}},
                   "download or convert the projector again");
  }

 private:
  void fail(Finding finding) {
    if (status_.ok()) status_ = std::move(finding);
  }

  const StoredTensor* find(const std::string& name) {
    if (const auto found = left_.find(name); found != left_.end()) return found->second;
    fail(failure(Code::missing_tensor, "the projector lacks the tensor " + name,
                 {{"file", file_}, {"tensor", name}}, "download or convert the projector again"));
    return nullptr;
  }

  Tensor take(const std::string& name, const std::vector<uint64_t>& sizes, uint64_t columns,
              uint64_t rows) {
    const StoredTensor* stored = find(name);
    if (stored == nullptr) return {};
    left_.erase(name);
    const TensorType* type = stored->type;
    if (!same_shape(stored->sizes, sizes)) fail(wrong_shape(*stored, sizes));
    if (type == nullptr || !type->runnable() || columns % type->block_elements != 0)
      fail(unrunnable_type(*stored));
    if (!status_.ok()) return {};
    return {name, type, columns, rows, stored->source, stored->bytes.begin};
  }

  std::string file_;
  std::map<std::string_view, const StoredTensor*> left_;
  Status status_;
};

Status check_is_ultravox(const GgufFile& file) {
  const auto text = [&](std::string_view key) {
    const Value* value = file.metadata.find(key);
    return value != nullptr ? value->text().value_or("") : "";
  };
  std::string_view type = text("clip.projector_type");
  if (type.empty()) type = text("clip.audio.projector_type");
  if (type.empty()) type = text("clip.vision.projector_type");
  if (text("general.architecture") == "clip" && type == "ultravox") return {};
  return failure(Code::unsupported_feature, "of the projectors, Plumbline runs only ultravox",
                 {{"file", file.name}, {"projector_type", shortened(type, 80)}},
                 "give the mmproj file of an ultravox model");
}

Result<Encoder> describe_encoder(const Settings& settings, ProjectorTensors& shelf) {
  Encoder encoder;
  const uint64_t width = encoder.width = TRY(settings.count("embedding_length", limits::width));
  encoder.mel_bins = TRY(settings.count("num_mel_bins", most_mel_bins));
  encoder.hidden = TRY(settings.count("feed_forward_length", limits::width));
  encoder.heads = TRY(settings.count("attention.head_count", limits::width));
  encoder.epsilon = TRY(settings.real("attention.layer_norm_epsilon", 0));
  const uint64_t layers = TRY(settings.count("block_count", limits::layers));
  if (width % encoder.heads != 0) {
    return settings.bad("attention.head_count", "does not divide the width");
  }

  encoder.convolutions[0] = shelf.convolution("a.conv1d.1", encoder.mel_bins, width);
  encoder.convolutions[1] = shelf.convolution("a.conv1d.2", width, width);
  encoder.positions = shelf.weight("a.position_embd", width, piece_positions);
  while (encoder.layers.size() < layers && shelf.status().ok()) {
    const std::string block = fmt::format("a.blk.{}.", encoder.layers.size());
    EncoderLayer& layer = encoder.layers.emplace_back();
    layer.attention_norm = shelf.norm(block + "ln1", width);
    layer.query = shelf.linear(block + "attn_q", width, width);
    layer.key.weight = shelf.weight(block + "attn_k", width, width);
    layer.value = shelf.linear(block + "attn_v", width, width);
    layer.out = shelf.linear(block + "attn_out", width, width);
    layer.feed_forward_norm = shelf.norm(block + "ln2", width);
    layer.up = shelf.linear(block + "ffn_up", width, encoder.hidden);
    layer.down = shelf.linear(block + "ffn_down", encoder.hidden, width);
  }
  encoder.final_norm = shelf.norm("a.post_ln", width);
  TRY(shelf.status());
  return encoder;
}

}  // namespace

uint64_t EncoderLayer::matrix_bytes() const {
  uint64_t bytes = 0;
  for (const Linear* part : {&query, &key, &value, &out, &up, &down}) bytes += part->weight.bytes();
  return bytes;
}

Result<Projector> describe_projector(const GgufFile& file) {
  TRY(first_error(file.faults));
  TRY(check_is_ultravox(file));
  Findings unused;
  const Settings settings(file.metadata, "clip.audio", file.name, unused);
  ProjectorTensors shelf(file);
  Projector projector;
  projector.encoder = TRY(describe_encoder(settings, shelf));
  projector.stack = TRY(settings.count("projector.stack_factor", piece_positions));

  const uint64_t stacked = projector.encoder.width * projector.stack;
  const uint64_t hidden = divide_up(shelf.rows_of("mm.a.mlp.1"), 2);
  projector.stack_norm = shelf.weight("mm.a.norm_pre", stacked);
  Tensor half = shelf.weight("mm.a.mlp.1", stacked, 2 * hidden);
  projector.hidden_norm = shelf.weight("mm.a.norm_mid", hidden);
  // Published files have a stale projection_dim, so the tensor alone says how wide the output is.
  projector.down.weight = shelf.weight("mm.a.mlp.2", hidden, shelf.rows_of("mm.a.mlp.2"));
  TRY(shelf.status());
  TRY(shelf.check_all_taken());
  settings.skip({"projection_dim", "projector_type"});
  std::vector<std::string> unknown = settings.unread();
  for (std::string& key : unknown) key = settings.full_name(key);
  if (!unknown.empty()) projector.warnings.push_back(unknown_keys(file.name, unknown));

  half.rows = hidden;
  projector.up.weight = half;
  half.offset += half.bytes();
  projector.gate.weight = half;
  return projector;
}

}  // namespace plumb::audio_encoder
