#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/result.h"

namespace plumb {

// The one secret that all nodes of a cluster share: a Curve25519 secret key.
using ClusterKey = std::array<uint8_t, 32>;

Result<ClusterKey> parse_cluster_key(std::string file_bytes, const std::string& file);
Result<ClusterKey> read_cluster_key(const std::string& path);

// Only its owner can read the file, and one that is there already is never replaced.
Status write_new_cluster_key(const std::string& path);

}  // namespace plumb
