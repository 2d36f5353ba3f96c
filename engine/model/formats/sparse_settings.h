#pragma once

#include "model/architecture.h"

// The keys of residual streams and sparse attention. A config's have Qwen4-Exp's names, or are
// renamed to those.
namespace plumb {

constexpr DialectKey stream_count_key{"hyper_connection.count", "hc_count"};
constexpr DialectKey top_k_key{"attention.indexer.top_k", "indexer_budget"};
constexpr DialectKey compress_ratios_key{"attention.compress_ratios", "compress_ratios"};

// All but the sizes of the blocks, which configs give in ways of their own.
Status read_streams_and_indexer(const Settings& settings, Hyperparameters& keys);
// Notes a fault if rope turns more than an indexer's head has.
void check_indexer_rope(const Settings& settings, const Hyperparameters& keys);
void write_streams_and_indexer(const Hyperparameters& keys, const SettingsWriter& set);

}  // namespace plumb
