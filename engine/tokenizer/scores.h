#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "tokenizer/merges.h"
#include "tokenizer/vocabulary.h"

// Some formats order merges by a list of pairs, and others by the score of the token that a pair
// makes. These functions translate.
namespace plumb {

// Every pair of `tokens` that makes another, best score first. Equal scores share a rank. Empty
// tokens take no part, and those beyond the end of `scores` are never made.
Result<std::vector<MergeTable::Merge>> merges_by_score(std::span<const std::string> tokens,
                                                       std::span<const float> scores);

// The same as "left right".
Result<std::vector<std::string>> merge_list_by_score(std::span<const std::string> tokens,
                                                     std::span<const float> scores);

// The vocabulary's own scores, or else ones that order tokens by their earliest merge.
std::vector<float> scores_of(const Vocabulary& vocabulary);

}  // namespace plumb
