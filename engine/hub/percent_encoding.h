#pragma once

#include <string>
#include <string_view>

namespace plumb {

std::string percent_encoded(std::string_view text, std::string_view also_plain = {});
std::string percent_decoded(std::string_view text);

}  // namespace plumb
