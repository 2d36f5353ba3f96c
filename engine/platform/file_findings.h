#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

// The findings about files that Linux and Windows share. For use inside platform/ only.
namespace plumb {

// `reason` is in the system's own words.
Finding cannot_read(const std::string& path, std::string_view reason, bool absent);
Finding cannot_write(const std::string& path, std::string_view reason, bool disk_full);

Finding not_a_regular_file(const std::string& path);
Finding cut_while_read(const std::string& path, uint64_t bytes_now, uint64_t needed_bytes);
Finding changed_while_read(const std::string& path);
Finding stream_too_long(const std::string& path, uint64_t limit);

Status check_room(const std::string& folder, uint64_t needed_bytes, uint64_t free_bytes);

Finding unreadable_input(std::string reason);

}  // namespace plumb
