#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Figures as people read them.
namespace plumb {

std::string counted(uint64_t count, std::string_view noun);  // "1 node", "4 nodes"
std::string figure(double value);                            // Three digits, and no exponent.
std::string percent(double part);
std::string ratio_text(double ratio);  // "1.60", "0.0042"
std::string network_title(std::string_view network);

}  // namespace plumb
