#pragma once

#include <cstdint>
#include <optional>
#include <vector>

// The reference's results, in the user's cache folder. A file that is damaged, or of another
// version, is a miss; a folder that cannot be written to is no error.
namespace plumb {

using LogProbabilities = std::vector<std::vector<float>>;  // By wanted position, then by id.

std::optional<LogProbabilities> cached_rows(uint64_t key, uint64_t rows, uint64_t columns);
void cache_rows(uint64_t key, const LogProbabilities& rows);

}  // namespace plumb
