#include "conformance/scenarios/portable/huge_model.h"

#include <fmt/core.h>

#include "conformance/test_support/expect.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr uint32_t huge_width = 128;
constexpr uint64_t huge_row_bytes = huge_width * sizeof(float);

struct PlannedTensor {
  Role role;
  std::string gguf_stem;
  std::string hugging_face_stem;
  uint64_t rows;

  float first_mark() const { return 1 + static_cast<float>(role) / 64; }
  float last_mark() const { return rows == 1 ? first_mark() : -first_mark(); }
};
using Plan = std::span<const PlannedTensor>;

// In the order of a .m file, which the other formats allow too.
std::vector<PlannedTensor> planned_tensors(uint64_t vocabulary) {
  const std::string layer = "model.layers.0.";
  return {
      {Role::embedding, "token_embd", "model.embed_tokens", vocabulary},
      {Role::query, "blk.0.attn_q", layer + "self_attn.q_proj", huge_width},
      {Role::key, "blk.0.attn_k", layer + "self_attn.k_proj", huge_width},
      {Role::value, "blk.0.attn_v", layer + "self_attn.v_proj", huge_width},
      {Role::attention_output, "blk.0.attn_output", layer + "self_attn.o_proj", huge_width},
      {Role::gate, "blk.0.ffn_gate", layer + "mlp.gate_proj", huge_width},
      {Role::down, "blk.0.ffn_down", layer + "mlp.down_proj", huge_width},
      {Role::up, "blk.0.ffn_up", layer + "mlp.up_proj", huge_width},
      {Role::attention_norm, "blk.0.attn_norm", layer + "input_layernorm", 1},
      {Role::ffn_norm, "blk.0.ffn_norm", layer + "post_attention_layernorm", 1},
      {Role::output_norm, "output_norm", "model.norm", 1},
      {Role::output, "output", "lm_head", vocabulary},
  };
}

std::string marked_row(float mark) {
  std::string bytes;
  while (bytes.size() < huge_row_bytes) bytes += raw(mark);
  return bytes;
}

Pieces with_rows(const std::string& header, Plan plan) {
  Pieces pieces = {{0, header}};
  uint64_t end = header.size();
  for (const PlannedTensor& tensor : plan) {
    pieces[end] = marked_row(tensor.first_mark());
    end += tensor.rows * huge_row_bytes;
    pieces[end - huge_row_bytes] = marked_row(tensor.last_mark());
  }
  return pieces;
}

Pieces huge_gguf(Plan plan, uint32_t part, uint32_t parts, uint32_t all_tensors) {
  GgufFile file;
  Metadata& keys = file.metadata;
  if (part == 0) {
    keys.set("general.architecture", Value::of("llama"));
    keys.set("llama.block_count", Value::of(1U));
    keys.set("llama.context_length", Value::of(64U));
    keys.set("llama.embedding_length", Value::of(huge_width));
    keys.set("llama.feed_forward_length", Value::of(huge_width));
    keys.set("llama.attention.head_count", Value::of(2U));
    keys.set("llama.attention.layer_norm_rms_epsilon", Value::of(1e-5F));
  }
  if (parts > 1) {
    keys.set("split.no", Value::of(part));
    keys.set("split.count", Value::of(parts));
    keys.set("split.tensors.count", Value::of(all_tensors));
  }
  for (const PlannedTensor& tensor : plan) {
    std::vector<uint64_t> sizes = {huge_width};
    if (tensor.rows > 1) sizes.push_back(tensor.rows);
    file.tensors.push_back({tensor.gguf_stem + ".weight", "", &tensor_type(TypeId::f32), sizes,
                            memory_source("", "")});
  }
  std::string header = spell_gguf(file).at(0);
  header.resize(round_up(header.size(), GgufStyle().alignment));
  return with_rows(header, plan);
}

Pieces huge_dllama(Plan plan) {
  const auto vocabulary = static_cast<int32_t>(plan.front().rows);
  // Magic number and header length; then pairs of a key and its value.
  return with_rows(spell_ints({0x0A00ABCD, 80, 1, 0xABCD00, 2, huge_width, 3,  huge_width, 4,  1,
                               5,          2,  6, 2,        9, vocabulary, 10, 64,         13, 0}),
                   plan);
}

Pieces huge_safetensors(Plan plan) {
  std::string entries;
  uint64_t end = 0;
  for (const PlannedTensor& tensor : plan) {
    const uint64_t begin = std::exchange(end, end + tensor.rows * huge_row_bytes);
    entries +=
        fmt::format(R"({}"{}.weight":{{"dtype":"F32","shape":[{}{}],"data_offsets":[{},{}]}})",
                    begin == 0 ? "{" : ",", tensor.hugging_face_stem,
                    tensor.rows > 1 ? fmt::format("{},", tensor.rows) : "", huge_width, begin, end);
  }
  entries += "}";
  entries.resize(round_up(entries.size(), 8), ' ');
  return with_rows(raw<uint64_t>(entries.size()) + entries, plan);
}

std::string huge_config(uint64_t vocabulary) {
  return fmt::format(
      R"({{"model_type":"llama","hidden_size":{0},"intermediate_size":{0},"vocab_size":{1},)"
      R"("num_hidden_layers":1,"num_attention_heads":2,"max_position_embeddings":64,)"
      R"("rms_norm_eps":1e-5,"tie_word_embeddings":false}})",
      huge_width, vocabulary);
}

Pieces cut_at(Pieces pieces, uint64_t size) {
  pieces.erase(pieces.lower_bound(size), pieces.end());
  auto& [offset, bytes] = *pieces.rbegin();
  if (offset + bytes.size() >= size) {
    bytes.resize(size - offset);
  } else {
    pieces[size - 1] = std::string(1, '\0');
  }
  return pieces;
}

}  // namespace

HugeModel::HugeModel(HugeFormat format, uint64_t boundary)
    : vocabulary_(boundary / huge_row_bytes - huge_width / 2) {
  const std::vector<PlannedTensor> tensors = planned_tensors(vocabulary_);
  const Plan plan = tensors;
  const auto count = static_cast<uint32_t>(plan.size());
  switch (format) {
    case HugeFormat::gguf: files_ = {{"模型.gguf", huge_gguf(plan, 0, 1, count)}}; break;
    case HugeFormat::gguf_parts:
      files_ = {{"模型-00001-of-00002.gguf", huge_gguf(plan.first(4), 0, 2, count)},
                {"模型-00002-of-00002.gguf", huge_gguf(plan.subspan(4), 1, 2, count)}};
      break;
    case HugeFormat::dllama: files_ = {{"模型.m", huge_dllama(plan)}}; break;
    case HugeFormat::safetensors:
      files_ = {{"config.json", {{0, huge_config(vocabulary_)}}},
                {"model.safetensors", huge_safetensors(plan)}};
      break;
  }
}

std::string HugeModel::write(const std::string& folder, uint64_t missing_bytes) const {
  for (const File& file : files_) {
    const bool is_last = &file == &files_.back();
    write_sparse(join_path(folder, file.name),
                 is_last ? cut_at(file.pieces, last_file_bytes() - missing_bytes) : file.pieces);
  }
  return join_path(folder, files_.front().name);
}

uint64_t HugeModel::last_file_bytes() const {
  return files_.back().pieces.rbegin()->first + huge_row_bytes;
}

void HugeModel::expect_same_rows(const Model& model) const {
  for (const PlannedTensor& planned : planned_tensors(vocabulary_)) {
    SCOPED_TRACE(planned.gguf_stem);
    const Tensor& tensor = model.tensors.at({.role = planned.role});
    ASSERT_EQ(tensor.rows, planned.rows);
    EXPECT_EQ(must(tensor.read_floats({0, 1})), std::vector(huge_width, planned.first_mark()));
    EXPECT_EQ(must(tensor.read_floats({tensor.rows - 1, tensor.rows})),
              std::vector(huge_width, planned.last_mark()));
  }
}

}  // namespace plumb
