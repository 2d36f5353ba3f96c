#pragma once

#include <optional>
#include <string>
#include <string_view>

// Byte-level vocabularies write each byte as one visible character: a space is "Ġ".
namespace plumb {

void append_spelled(std::string& spelling, std::string_view bytes);
std::string spelled(std::string_view bytes);

// Nothing if a character is not of the alphabet.
std::optional<std::string> unspelled(std::string_view spelling);

}  // namespace plumb
