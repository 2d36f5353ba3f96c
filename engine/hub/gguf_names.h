#pragma once

#include <string>
#include <string_view>
#include <vector>

// What the name of a GGUF file in a repository says about it.
namespace plumb {

// Every part of PREFIX-00002-of-00003.gguf, in order. Any other path is its own only part.
std::vector<std::string> split_gguf_parts(const std::string& path);
std::string first_gguf_part(const std::string& path);

// The GGUF files that are models, and not drafts, projectors or importance matrices. A split model
// counts once, by its first part.
std::vector<std::string> gguf_models(const std::vector<std::string>& paths);

// The quantization that a path names, in its own spelling, such as Q4_K_M or UD-IQ2_XXS; or empty.
std::string quantization_tag(const std::string& path);

// Those of `models` that fit the tag best, in any letter case.
std::vector<std::string> models_with_tag(const std::vector<std::string>& models,
                                         std::string_view tag);

}  // namespace plumb
