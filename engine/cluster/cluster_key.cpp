#include "cluster/cluster_key.h"

#include <fmt/core.h>

#include <charconv>

#include "base/strings.h"
#include "base/utf8.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/secret_bytes.h"

namespace plumb {
namespace {

constexpr std::string_view key_label = "plumbline-cluster-key-1:";

}  // namespace

// The content is a secret, so no finding quotes it.
Result<ClusterKey> parse_cluster_key(std::string file_bytes, const std::string& file) {
  const std::string decoded = decode_text_file(std::move(file_bytes));
  const std::string_view text = trimmed(decoded);
  ClusterKey key{};
  bool sound = text.starts_with(key_label) && text.size() == key_label.size() + 2 * key.size();
  for (size_t i = 0; sound && i < key.size(); ++i) {
    const char* digits = &text[key_label.size() + 2 * i];
    sound = std::from_chars(digits, digits + 2, key[i], 16).ptr == digits + 2;
  }
  if (sound) return key;
  return failure(Code::bad_cluster_key, "the file is no cluster key, or only part of one",
                 {{"file", file}});
}

Result<ClusterKey> read_cluster_key(const std::string& path) {
  Result<std::string> bytes = read_stream(path, 4096);
  if (!bytes.ok() && bytes.finding().code != Code::limit_exceeded) return bytes.status();
  return parse_cluster_key(bytes.ok() ? bytes.take() : "", path);
}

Status write_new_cluster_key(const std::string& path) {
  if (path_exists(path)) {
    return failure(Code::write_failed, "the file exists, and a key never replaces one",
                   {{"file", path}}, "remove it first, or give another --out");
  }
  ClusterKey key{};
  if (!draw_secret_bytes(key)) {
    return failure(Code::internal_error, "the system has no random numbers for a key");
  }
  std::string text(key_label);
  for (const uint8_t byte : key) text += fmt::format("{:02x}", byte);
  return write_secret_file(path, text + "\n");
}

}  // namespace plumb
