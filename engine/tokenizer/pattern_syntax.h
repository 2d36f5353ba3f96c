#pragma once

#include <optional>
#include <string_view>

namespace plumb {

// The offset of the first construct that PCRE2 might read otherwise than Oniguruma, for which the
// pattern was written. Whether the pattern is well formed is left to PCRE2.
std::optional<size_t> first_unportable_construct(std::string_view pattern);

}  // namespace plumb
