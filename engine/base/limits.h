#pragma once

#include <cstdint>

// Bounds on what a file may ask of us, all far above any real model. docs/limits.md states them.
namespace plumb::limits {

constexpr uint64_t header_bytes = 512 << 20;
constexpr uint64_t metadata_keys = 1 << 16;
constexpr uint64_t array_items = 1 << 24;
// In all arrays of a header together. An empty one takes 8 bytes in the file, but 32 in memory.
constexpr uint64_t header_strings = 1 << 24;
constexpr uint64_t array_depth = 64;
constexpr uint64_t string_bytes = 128 << 20;
constexpr uint64_t name_bytes = 1 << 16;  // Of a key or a tensor.
constexpr uint64_t tensors = 1 << 20;
constexpr uint64_t all_tensor_names_bytes = 128 << 20;
constexpr uint64_t tensor_dimensions = 8;

constexpr uint64_t json_bytes = 256 << 20;
constexpr uint64_t json_values = 1 << 23;  // Keys count too.
constexpr uint64_t vocabulary_json_bytes = 512 << 20;
constexpr uint64_t vocabulary_json_values = 1 << 25;
constexpr uint64_t config_bytes = 16 << 20;  // Its values are copied as settings are looked up.
constexpr uint64_t json_depth = 128;

constexpr uint64_t layers = 1 << 12;
constexpr uint64_t width = 1 << 22;    // Of the residual, the feed-forward block, or all heads.
constexpr uint64_t experts = 1 << 17;  // In all layers together.
constexpr uint64_t expert_groups = 1 << 8;
constexpr uint64_t state_size = 1 << 12;  // Of a recurrent key or value head.
constexpr uint64_t conv_kernel = 1 << 8;
constexpr uint64_t vocabulary = 1 << 24;
constexpr uint64_t added_tokens = 1 << 20;
constexpr uint64_t context = 1 << 30;

constexpr uint64_t text_bytes = 1 << 30;  // A prompt or a list of tokens.
constexpr uint64_t threads = 1 << 10;
constexpr uint64_t nodes = 128;
constexpr uint64_t devices = 32;              // In one process.
constexpr uint64_t benchmark_runs = 1 << 12;  // In a sweep or a report.

}  // namespace plumb::limits
