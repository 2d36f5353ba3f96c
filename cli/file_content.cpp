#include "cli/file_content.h"

#include <algorithm>

#include "base/strings.h"
#include "base/utf8.h"
#include "diagnose/file_role.h"
#include "formats/dllama_tokenizer.h"
#include "formats/gguf_parts.h"
#include "formats/lookalike.h"
#include "formats/safetensors.h"
#include "formats/sniff.h"
#include "platform/file.h"

namespace plumb {
namespace {

// Settings and tokenizers have no magic number, so they are known by their names.
bool is_named_as_side_file(std::string_view name) {
  constexpr std::string_view names =
      " adapter_config.json added_tokens.json chat_template.jinja chat_template.json config.json"
      " generation_config.json hadamard_packing.json merges.txt params.json"
      " preprocessor_config.json processor_config.json quantize_config.json"
      " special_tokens_map.json tekken.json tiktoken.model tokenizer.model tokenizer.json"
      " tokenizer_config.json vocab.json vocab.txt ";
  return names.find(" " + std::string(name) + " ") != names.npos || name.ends_with(".index.json");
}

bool is_side_file(const std::string& path) {
  const std::string name = file_name(path);
  if (name == "tokenizer.json" || name.ends_with(".jinja")) return true;
  // The other names may be another program's, unless more of a model lies beside them.
  if (!is_named_as_side_file(name)) return false;
  return std::ranges::any_of(list_directory(parent_path(path)), [&](const std::string& other) {
    return other != name && (is_named_as_side_file(other) || other.ends_with(".safetensors") ||
                             other.ends_with(".gguf") || other.ends_with(".bin"));
  });
}

// In the stores of ollama and Hugging Face, where a file is named after its content.
bool is_blob(const std::string& path) {
  const std::string name = file_name(path);
  const std::string_view hash = std::string_view(name).substr(name.starts_with("sha256-") ? 7 : 0);
  return file_name(parent_path(path)) == "blobs" && (hash.size() == 40 || hash.size() == 64) &&
         hash.find_first_not_of("0123456789abcdef") == hash.npos;
}

bool is_named_as_part(const std::string& path) {
  std::optional<std::string> step = path;
  for (int links = 0; step && links <= most_links; ++links, step = follow_link(*step)) {
    if (is_side_file(*step) || is_blob(*step)) return true;
  }
  return false;
}

Result<FileContent> content_of_gguf(const SourcePtr& source) {
  const Result<GgufFile> file = examine_gguf(source);
  TRY(check_was_readable(file.status()));
  if (!file.ok()) return FileContent::gguf_model;
  if (const auto parts = part_count(*file); !parts.ok() || *parts > 1)
    return FileContent::model_part;
  InspectedModel inspected{source->name(), &*file};
  inspected.tensors = file->tensors;
  const FileRole role = role_of(inspected);
  return role == FileRole::model ? FileContent::gguf_model : FileContent::gguf_companion;
}

Result<FileContent> content_of_safetensors(const SourcePtr& source) {
  const Result<SafetensorsFile> file = examine_safetensors(source);
  TRY(check_was_readable(file.status()));
  const bool is_golden_or_trace =
      file.ok() && file->metadata["format"].text().value_or("").starts_with("plumbline-");
  return is_golden_or_trace ? FileContent::other : FileContent::other_model;
}

FileContent content_by_start(const std::string& head) {
  if (is_dllama_tokenizer(head)) return FileContent::dllama_tokenizer;
  if (starts_sentence_piece(head) && !is_plain_text(head)) return FileContent::model_part;
  constexpr std::string_view model_kinds[] = {"ggml",   "ggmf", "ggjt",   "ggla", "pytorch",
                                              "pickle", "hdf5", "tflite", "onnx", "llamafile"};
  const MaybeLookalike found = binary_lookalike(head);
  if (found && std::ranges::count(model_kinds, found->kind) != 0) return FileContent::other_model;
  const std::string decoded = decode_text_file(head);
  const std::string_view text = trimmed(decoded);
  const bool is_pem_key = text.starts_with("-----BEGIN ") && text.find("PRIVATE KEY") != text.npos;
  return is_pem_key || text.starts_with("plumbline-cluster-key-") ? FileContent::key
                                                                  : FileContent::other;
}

}  // namespace

Result<FileContent> content_of(const std::string& path) {
  if (is_named_as_part(path)) return FileContent::model_part;
  const SourcePtr source = TRY(open_unguarded(path));
  switch (TRY(sniff(*source))) {
    case FileKind::gguf: return content_of_gguf(source);
    case FileKind::safetensors: return content_of_safetensors(source);
    case FileKind::dllama_model: return FileContent::dllama_model;
    case FileKind::other: break;
  }
  std::string head(std::min<uint64_t>(source->size(), 1024), '\0');
  TRY(source->read_at(0, std::as_writable_bytes(std::span(head))));
  return content_by_start(head);
}

std::string_view description_of(FileContent content) {
  constexpr std::string_view descriptions[] = {"a file",
                                               "a GGUF model",
                                               "a GGUF file that goes with a model",
                                               "a .m model",
                                               "a model's tokenizer",
                                               "a model's weights",
                                               "a part of a model",
                                               "a key"};
  return descriptions[static_cast<size_t>(content)];
}

Status check_was_readable(const Status& parsed) {
  return !parsed.ok() && parsed.finding().code == Code::read_failed ? parsed : Status();
}

}  // namespace plumb
