#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"

namespace plumb {

// The one secret that all nodes of a cluster share: a Curve25519 secret key.
using ClusterKey = std::array<uint8_t, 32>;

Result<ClusterKey> parse_cluster_key(std::string file_bytes, const std::string& file);
Result<ClusterKey> read_cluster_key(const std::string& path);

// ~/.plumbline/cluster.key, or nothing for a user with no home.
std::optional<std::string> default_cluster_key_path();

// From `path` if that is given, or else the default key if there is one.
Result<std::optional<ClusterKey>> find_cluster_key(const std::optional<std::string>& path);

// Shell commands that copy the default key to the same place on another machine, and from it.
std::string send_key_command(const std::string& host);
std::string fetch_key_command(const std::string& host);

// Only its owner can read the file, and one that is there already is never replaced.
Status write_new_cluster_key(const std::string& path);

}  // namespace plumb
