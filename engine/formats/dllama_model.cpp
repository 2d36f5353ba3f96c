#include "formats/dllama_model.h"

#include <fmt/core.h>

#include <algorithm>
#include "formats/surplus.h"

namespace plumb::dllama {
namespace {

class LayoutBuilder {
 public:
  LayoutBuilder(const Header& header, const TensorType& type)
      : header_(header), type_(type), width_(header.count(Key::width)) {}

  Layout build() && {
    layout_.file_bytes = header_.bytes;
    const uint64_t vocabulary = header_.count(Key::vocabulary);
    add("token_embd", f32_, {width_, vocabulary});
    for (uint64_t layer = 0; layer < header_.count(Key::layers); ++layer) {
      add_layer(fmt::format("blk.{}.", layer));
    }
    add("output_norm", f32_, {width_});
    if (header_.form == Form::bare) {  // Room for rope tables that were never read.
      advance(header_.count(Key::context) * header_.head_size() * sizeof(float));
    }
    add("output", type_, {width_, vocabulary});
    return std::move(layout_);
  }

 private:
  void add_layer(const std::string& layer) {
    const uint64_t head_size = header_.head_size();
    const uint64_t queries = header_.count(Key::heads) * head_size;
    const uint64_t keys = header_.count(Key::kv_heads) * head_size;
    const uint64_t experts = header_.count(Key::experts);
    if (header_.form == Form::bare) add_norms(layer);
    add(layer + "attn_q", type_, {width_, queries});
    add(layer + "attn_k", type_, {width_, keys});
    add(layer + "attn_v", type_, {width_, keys});
    add(layer + "attn_output", type_, {queries, width_});
    if (experts == 0) {
      add_feed_forward(layer, "", header_.count(Key::hidden));
    } else {
      add(layer + "ffn_gate_inp", f32_, {width_, experts});
    }
    for (uint64_t expert = 0; expert < experts; ++expert) {
      add_feed_forward(layer, fmt::format(".{}", expert), header_.count(Key::expert_hidden));
    }
    if (header_[Key::architecture] != llama) {
      add(layer + "attn_q_norm", f32_, {head_size});
      add(layer + "attn_k_norm", f32_, {head_size});
    }
    if (header_.form != Form::bare) add_norms(layer);
  }

  void add_feed_forward(const std::string& layer, const std::string& expert, uint64_t hidden) {
    add(layer + "ffn_gate" + expert, type_, {width_, hidden});
    add(layer + "ffn_down" + expert, type_, {hidden, width_});
    add(layer + "ffn_up" + expert, type_, {width_, hidden});
  }

  void add_norms(const std::string& layer) {
    add(layer + "attn_norm", f32_, {width_});
    add(layer + "ffn_norm", f32_, {width_});
  }

  void add(const std::string& stem, const TensorType& type, std::vector<uint64_t> sizes) {
    const uint64_t begin = layout_.file_bytes;
    advance(stored_bytes(type, sizes).value_or(UINT64_MAX));
    layout_.tensors.push_back({stem + ".weight",
                               std::string(type.name),
                               &type,
                               std::move(sizes),
                               nullptr,
                               {begin, layout_.file_bytes}});
  }

  void advance(uint64_t bytes) {
    layout_.file_bytes = checked_add(layout_.file_bytes, bytes).value_or(UINT64_MAX);
  }

  const Header& header_;
  const TensorType& type_;
  const TensorType& f32_ = tensor_type(TypeId::f32);
  uint64_t width_;
  Layout layout_;
};

// llama2.c has the bare header too, and the same tensors in another order. With a tied output its
// file lacks one matrix. With its own, the sizes agree and only the content can tell: the third
// vector after the embedding is a norm there, nearly all positive, and a row of a matrix here.
Result<bool> is_llama2c_checkpoint(const ByteSource& source, const Header& header) {
  if (header.form != Form::bare) return false;
  const Layout layout = LayoutBuilder(header, tensor_type(TypeId::f32)).build();
  if (source.size() == layout.tensors.back().bytes.begin) return true;
  if (source.size() != layout.file_bytes || header.count(Key::layers) < 3) return false;
  std::vector<float> row(header.count(Key::width));
  TRY(source.read_at(layout.tensors[3].bytes.begin, std::as_writable_bytes(std::span(row))));
  const size_t positive = std::ranges::count_if(row, [](float value) { return value > 0; });
  return positive > row.size() - row.size() / 16;
}

// Null if neither the header nor the user says.
Result<const TensorType*> declared_type(const Header& header, const TensorType* stated,
                                        std::string_view file) {
  if (!header[Key::weight_type]) return stated;
  const uint64_t index = header.count(Key::weight_type);
  if (index >= std::size(weight_types)) {
    return failure(Code::unsupported_tensor_type, "the weights have an unknown type",
                   {{"file", file}, {"type", static_cast<int64_t>(index)}});
  }
  const TensorType& type = tensor_type(weight_types[index]);
  if (stated == nullptr || stated == &type) return &type;
  return failure(Code::bad_usage, "--weights-float-type is not the type that the file gives",
                 {{"file", file}, {"type", type.name}, {"stated_type", stated->name}},
                 "leave the flag out");
}

// The type whose file is the shortest that is no shorter than this one; failing that, the longest.
const TensorType& likeliest_type(const Header& header, uint64_t file_bytes) {
  for (const TypeId id : {TypeId::q4_0, TypeId::q8_0, TypeId::f16}) {
    const Result<Layout> layout = layout_of(header, tensor_type(id), "");
    if (layout.ok() && layout->file_bytes >= file_bytes) return tensor_type(id);
  }
  return tensor_type(TypeId::f32);
}

Finding wrong_size(const ByteSource& source, const Layout& layout) {
  if (source.size() > layout.file_bytes) {
    // With no offsets to go by, a size that does not fit leaves every tensor in doubt.
    Finding finding = surplus_finding(source, layout.file_bytes, 0).value();
    if (finding.evidence["second_copy_offset"].is_null()) {
      finding = failure(Code::bad_metadata, "the file is longer than its header calls for",
                        finding.evidence.members());
    }
    finding.severity = Severity::error;
    return finding;
  }
  const auto cut = std::ranges::find_if(
      layout.tensors, [&](const StoredTensor& tensor) { return tensor.bytes.end > source.size(); });
  Finding finding =
      truncated_file(source.name(), source.size(), layout.file_bytes, "tensor " + cut->name);
  finding.add_evidence("tensor", cut->name);
  return finding;
}

std::optional<Finding> contradicted_type(const ByteSource& source, const Header& header,
                                         const TensorType& type) {
  for (const TypeId id : weight_types) {
    const TensorType& other = tensor_type(id);
    const Result<Layout> layout = layout_of(header, other, "");
    if (!layout.ok() || layout->file_bytes != source.size()) continue;
    return failure(Code::bad_metadata,
                   fmt::format("the header says that the weights are {}, but the file has, to the "
                               "byte, the size for {}",
                               type.name, other.name),
                   {{"file", source.name()},
                    {"key", key_name(Key::weight_type)},
                    {"value", type.name},
                    {"implied_value", other.name},
                    {"file_bytes", source.size()}});
  }
  return std::nullopt;
}

// If the file does not state its weight type, adds that the type may be what is wrong.
Finding with_doubt_of_type(Finding finding, const Header& header, const TensorType& type,
                           uint64_t file_bytes) {
  Evidence evidence = finding.evidence.members();
  Json::Object sizes;
  for (const TypeId id : weight_types) {
    const TensorType& other = tensor_type(id);
    const Result<Layout> layout = layout_of(header, other, "");
    if (!layout.ok()) continue;
    sizes.emplace_back(other.name, layout->file_bytes);
    if (layout->file_bytes == file_bytes) {
      finding.fix = fmt::format("leave --weights-float-type out: the size fits {}", other.name);
    }
  }
  evidence.emplace_back("assumed_type", type.name);
  evidence.emplace_back("bytes_by_type", std::move(sizes));
  finding.evidence = std::move(evidence);
  finding.message += fmt::format(", if its weights are {}; the header does not say", type.name);
  return finding;
}

}  // namespace

Result<Layout> layout_of(const Header& header, const TensorType& type, std::string_view file) {
  Layout layout = LayoutBuilder(header, type).build();
  for (const StoredTensor& tensor : layout.tensors) {
    if (tensor.sizes[0] % tensor.type->block_elements == 0) continue;
    return failure(Code::shape_mismatch,
                   fmt::format("a tensor's rows are not whole {} blocks", type.name),
                   {{"file", file}, {"tensor", tensor.name}, {"shape", Json::list(tensor.sizes)}});
  }
  if (layout.file_bytes <= INT64_MAX) return layout;
  return failure(Code::limit_exceeded, "the model is larger than any file", {{"file", file}});
}

Result<ModelFile> read_model(const SourcePtr& source, const TensorType* stated_type) {
  ModelFile file{source->name()};
  file.header = TRY(read_header(*source));
  const Header& header = file.header;
  if (TRY(is_llama2c_checkpoint(*source, header))) {
    return failure(Code::not_a_model, "the file looks like a llama2.c checkpoint",
                   {{"file", file.name}, {"file_bytes", source->size()}},
                   "get a GGUF or safetensors copy of the model");
  }
  const TensorType* declared = TRY(declared_type(header, stated_type, file.name));
  const TensorType& type = declared != nullptr ? *declared : likeliest_type(header, source->size());
  Layout layout = TRY(layout_of(header, type, file.name));
  if (layout.file_bytes != source->size()) {
    Finding finding = wrong_size(*source, layout);
    finding = header[Key::weight_type]
                  ? contradicted_type(*source, header, type).value_or(finding)
                  : with_doubt_of_type(std::move(finding), header, type, source->size());
    file.faults.push_back(std::move(finding));
  }
  for (StoredTensor& tensor : layout.tensors) tensor.source = source;
  file.weight_type = &type;
  file.tensors = std::move(layout.tensors);
  return file;
}

}  // namespace plumb::dllama
