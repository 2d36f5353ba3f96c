#include "transport/cluster_key.h"

#include <fmt/core.h>

#include <charconv>

#include "base/strings.h"
#include "base/utf8.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/secret_bytes.h"

namespace plumb {
namespace {

constexpr std::string_view key_label = "plumbline-cluster-key-1:";
// Not under ~/.config, which people publish, and which scp would not make on a new machine.
constexpr std::string_view key_folder = ".plumbline";

std::string scp_host(const std::string& host) {
  return shell_word(host.find(':') == std::string::npos ? host : "[" + host + "]");
}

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

std::optional<std::string> default_cluster_key_path() {
  const std::optional<std::string> home = environment_variable("HOME");
  if (!home) return std::nullopt;
  return join_path(join_path(*home, key_folder), "cluster.key");
}

Result<std::optional<ClusterKey>> find_cluster_key(const std::optional<std::string>& path) {
  const std::optional<std::string> file = path ? path : default_cluster_key_path();
  if (!file || (!path && !path_exists(*file))) return std::nullopt;
  return std::optional(TRY(read_cluster_key(*file)));
}

std::string send_key_command(const std::string& host) {
  return fmt::format("scp -pr ~/{} {}:", key_folder, scp_host(host));
}

std::string fetch_key_command(const std::string& host) {
  return fmt::format("scp -pr {}:{} ~", scp_host(host), key_folder);
}

Status write_new_cluster_key(const std::string& path) {
  if (path_exists(path)) {
    return failure(Code::write_failed, "the file exists, and a key never replaces one",
                   {{"file", path}},
                   "go on using that key; for a new one, remove it first, or give --out FILE");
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
