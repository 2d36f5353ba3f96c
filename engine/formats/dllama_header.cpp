#include "formats/dllama_header.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/limits.h"
#include "base/reader.h"
#include "formats/sniff.h"

namespace plumb::dllama {
namespace {

constexpr int32_t keyed_magic = 0x0A00ABCD;
constexpr auto first_keyed_magic = static_cast<int32_t>(0xABABCDAB);
constexpr int32_t pair_bytes = 8;

// As distributed-llama's converter calls them.
// clang-format off
constexpr std::string_view key_names[key_count] = {
  "version", "arch_type", "dim", "hidden_dim", "n_layers", "n_heads", "n_kv_heads", "n_experts",
  "n_active_experts", "vocab_size", "max_seq_len", "hidden_act", "rope_theta", "weights_float_type",
  "rope_scaling_factor", "rope_scaling_low_freq_factor", "rope_scaling_high_freq_factor",
  "rope_scaling_orig_max_seq_len", "rope_type", "head_dim", "norm_epsilon", "moe_hidden_dim",
};
// clang-format on

constexpr Key bare_keys[] = {Key::width,    Key::hidden,     Key::layers, Key::heads,
                             Key::kv_heads, Key::vocabulary, Key::context};
constexpr Key fixed_keys[] = {Key::architecture, Key::width,    Key::hidden,  Key::layers,
                              Key::heads,        Key::kv_heads, Key::experts, Key::used_experts,
                              Key::vocabulary,   Key::context};

// A fixed header starts with its architecture. A file may end inside its magic.
std::optional<Form> form_by_magic(std::string_view head) {
  const auto starts = [&](int32_t magic) {
    return !head.empty() &&
           std::memcmp(head.data(), &magic, std::min(head.size(), sizeof(magic))) == 0;
  };
  if (starts(keyed_magic)) return Form::keyed;
  if (head.size() < sizeof(int32_t)) return std::nullopt;
  if (starts(first_keyed_magic)) return Form::keyed;
  if (starts(llama) || starts(qwen3)) return Form::fixed;
  return std::nullopt;
}

Status read_listed(Reader& in, std::span<const Key> keys, Header& header) {
  TRY(in.expect(keys.size(), keys.size(), sizeof(int32_t), "the header"));
  for (const Key key : keys) header[key] = TRY(in.number<int32_t>("the header"));
  return {};
}

Status read_pairs(Reader& in, Header& header, std::string_view file) {
  TRY(in.number<int32_t>("the header"));
  const auto bytes = TRY(in.number<int32_t>("the header"));
  if (bytes < pair_bytes || bytes % pair_bytes != 0) {
    return failure(Code::bad_metadata, "the header's size is not a positive multiple of 8",
                   {{"file", file}, {"header_bytes", bytes}});
  }
  const uint64_t pairs = bytes / pair_bytes - 1;
  TRY(in.expect(pairs, limits::metadata_keys, pair_bytes, "the header"));
  for (uint64_t i = 0; i < pairs; ++i) {
    const auto key = TRY(in.number<uint32_t>("the header"));
    const auto value = TRY(in.number<int32_t>("the header"));
    // It cannot be skipped: tensors have no offsets, and any key may move them.
    if (key >= key_count) {
      return failure(Code::bad_metadata, "the header has a key that we do not know",
                     {{"file", file}, {"key", key}, {"value", value}},
                     "download the file again; if a newer converter wrote it, update Plumbline");
    }
    header.values[key] = value;
  }
  return {};
}

// Two ids were reassigned in 2025. Files with the new meaning have one of the three newest keys.
Status check_architecture(const Header& header, std::string_view file) {
  if (!header[Key::architecture]) return bad_key(header, Key::architecture, "is missing", file);
  const auto id = static_cast<int32_t>(header.count(Key::architecture));
  const bool recent =
      header[Key::head_size] || header[Key::norm_epsilon] || header[Key::expert_hidden];
  if (id == llama || (recent && (id == qwen3 || id == qwen3_moe))) return {};
  std::string name = fmt::format("{:#x}", static_cast<uint32_t>(id));
  if (id == qwen3) name = "Grok-1";
  if (id == qwen3_moe) name = "Mixtral";
  return failure(Code::unknown_architecture,
                 fmt::format("Plumbline does not read .m files of the architecture {}", name),
                 {{"file", file}, {"architecture", name}, {"supported", "llama, qwen3, qwen3moe"}},
                 id == qwen3_moe ? "use a GGUF or safetensors copy of the model" : "");
}

Status check_counts(const Header& header, std::string_view file) {
  const bool mixture = header[Key::architecture] == qwen3_moe;
  const struct {
    Key key;
    bool needed;
    uint64_t limit;
  } counts[] = {
      {Key::width, true, limits::width},
      {Key::hidden, !mixture, limits::width},
      {Key::layers, true, limits::layers},
      {Key::heads, true, limits::width},
      {Key::kv_heads, true, limits::width},
      {Key::vocabulary, true, limits::vocabulary},
      {Key::context, true, limits::context},
      {Key::head_size, false, limits::width},
      {Key::experts, mixture, limits::experts},
      {Key::used_experts, mixture, limits::experts},
      {Key::expert_hidden, mixture, limits::width},
  };
  for (const auto& [key, needed, limit] : counts) {
    if (needed && !header[key]) return bad_key(header, key, "is missing", file);
    if (header[key].value_or(0) < (needed ? 1 : 0))
      return bad_key(header, key, "is not positive", file);
    if (header.count(key) <= limit) continue;
    return failure(
        Code::limit_exceeded, fmt::format("{} is beyond the limit", key_name(key)),
        {{"file", file}, {"key", key_name(key)}, {"value", header.count(key)}, {"limit", limit}});
  }
  if (!mixture && header.count(Key::experts) != 0) {
    return bad_key(header, Key::experts, "does not suit the architecture", file);
  }
  const uint64_t most_heads = std::max(header.count(Key::heads), header.count(Key::kv_heads));
  if (most_heads * header.head_size() <= limits::width &&
      header.count(Key::experts) * header.count(Key::layers) <= limits::experts) {
    return {};
  }
  return failure(Code::limit_exceeded, "the heads or the experts together are beyond the limit",
                 {{"file", file},
                  {"heads", most_heads},
                  {"head_size", header.head_size()},
                  {"experts", header.count(Key::experts)}});
}

Result<Header> read_form(const ByteSource& source, Form form) {
  Header header{form};
  Reader in(source, limits::header_bytes);
  if (form == Form::keyed) {
    TRY(read_pairs(in, header, source.name()));
  } else if (form == Form::fixed) {
    TRY(read_listed(in, fixed_keys, header));
  } else {
    TRY(read_listed(in, bare_keys, header));
    header[Key::architecture] = llama;
    // The sign is a flag of llama2.c, from which this form descends.
    header[Key::vocabulary] = std::abs(std::max(header[Key::vocabulary].value_or(0), -INT32_MAX));
  }
  header.bytes = in.offset();
  TRY(check_architecture(header, source.name()));
  TRY(check_counts(header, source.name()));
  return header;
}

}  // namespace

std::string_view key_name(Key key) { return key_names[static_cast<size_t>(key)]; }

uint64_t Header::head_size() const {
  return count(Key::head_size) != 0 ? count(Key::head_size) : count(Key::width) / count(Key::heads);
}

bool starts_model(std::string_view first_bytes) {
  if (form_by_magic(first_bytes)) return true;
  const Result<Header> bare = read_form(*memory_source("", std::string(first_bytes)), Form::bare);
  // Many files start with small integers, so these must also make heads of a real size.
  constexpr uint64_t smallest_head = 4;
  return bare.ok() && bare->head_size() >= smallest_head &&
         bare->count(Key::width) % bare->count(Key::heads) == 0 &&
         bare->count(Key::heads) % bare->count(Key::kv_heads) == 0;
}

Result<Header> read_header(const ByteSource& source) {
  const std::string head = TRY(first_bytes(source));
  if (!starts_model(head)) return not_a_model(source);
  return read_form(source, form_by_magic(head).value_or(Form::bare));
}

std::string header_bytes(const Header& header) {
  std::vector<int32_t> words = {keyed_magic, 0};
  for (size_t key = 0; key < key_count; ++key) {
    if (const auto value = header.values[key]) {
      words.insert(words.end(), {static_cast<int32_t>(key), *value});
    }
  }
  const size_t bytes = words.size() * sizeof(int32_t);
  words[1] = static_cast<int32_t>(bytes);
  return {reinterpret_cast<const char*>(words.data()), bytes};
}

Finding bad_key(const Header& header, Key key, std::string_view problem, std::string_view file) {
  const std::optional<int32_t>& value = header[key];
  return failure(
      Code::bad_metadata, fmt::format("{} {}", key_name(key), problem),
      {{"file", file}, {"key", key_name(key)}, {"value", value ? Json(*value) : Json()}});
}

}  // namespace plumb::dllama
