#include "model/formats/quantized_checkpoint.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "formats/key_patterns.h"
#include "model/stored_views.h"
#include "model/tensor_views.h"

namespace plumb {
namespace {

constexpr std::string_view quantization_key = "quantization_config";

// For engines that round activations or the KV cache to small floats. A reference does not.
constexpr std::string_view calibrations =
    "*.input_scale *.input_global_scale *.activation_scale *_activation_scale *.qscale_act "
    "*.k_scale *.v_scale *.kv_scale";

// What the name of a matrix's scales has in place of `.weight`: for transformers' FP8; for
// compressed-tensors and ModelOpt; for DeepSeek V4; for Mistral.
constexpr std::string_view scale_endings[] = {".weight_scale_inv", ".weight_scale", ".scale",
                                              ".qscale_weight"};

struct Tile {
  uint64_t rows;
  uint64_t columns;
};

struct Scheme {
  std::string_view scale_ending;  // Empty unless the checkpoint is known to be quantized.
  std::vector<Tile> tiles;        // Those that the config states.
};

Status add_tile(const Settings& settings, const Json& sizes, Scheme& scheme) {
  if (sizes.is_null()) return {};
  const auto is_size = [](const Json& size) {
    return size.count().value_or(0) >= 1 && size.count() <= limits::width;
  };
  if (sizes.items().size() != 2 || !std::ranges::all_of(sizes.items(), is_size))
    return settings.bad(quantization_key, "has a block size that is not two positive integers");
  scheme.tiles.push_back({sizes.items()[0].count().value(), sizes.items()[1].count().value()});
  return {};
}

Status read_compressed_tensors(const Settings& settings, const Json& config, Scheme& scheme) {
  if (!config["transform_config"].members().empty())
    return settings.unsupported(quantization_key, "weights with a transform folded in");
  if (config["sparsity_config"]["format"].text().value_or("dense") != "dense")
    return settings.unsupported(quantization_key, "sparse weights");
  for (const auto& [name, group] : config["config_groups"].members()) {
    const Json& weights = group["weights"];
    if (weights.is_null()) continue;
    const uint64_t bits = weights["num_bits"].count().value_or(8);
    if (weights["type"].text() != "float" || weights["symmetric"].boolean() == false ||
        (bits != 4 && bits != 8)) {
      return settings.unsupported(quantization_key,
                                  "compressed-tensors weights other than FP8, NVFP4 and MXFP4");
    }
    TRY(add_tile(settings, weights["block_structure"], scheme));
  }
  return {};
}

Result<Scheme> read_scheme(const Settings& settings, const Json& config) {
  Scheme scheme;
  if (config.members().empty()) return scheme;
  const std::string_view method = config["quant_method"].text().value_or(
      config["quant_algo"].is_null() ? "an unnamed method" : "modelopt");
  scheme.scale_ending = scale_endings[matches_any("fp8 mxfp8", method) ? 0 : 1];
  if (method == "compressed-tensors") {
    TRY(read_compressed_tensors(settings, config, scheme));
  } else if (matches_any("modelopt modelopt_mixed", method)) {
    const std::string_view algorithm = config["quant_algo"].text().value_or("");
    if (matches_any("*INT* *AWQ*", algorithm)) {
      return settings.unsupported(quantization_key,
                                  fmt::format("weights quantized by ModelOpt's {}", algorithm));
    }
  } else if (!matches_any("fp8 mxfp8 fbgemm_fp8", method)) {
    return settings.unsupported(quantization_key, fmt::format("weights quantized by {}", method));
  }
  TRY(add_tile(settings, config["weight_block_size"], scheme));
  settings.skip({quantization_key});
  return scheme;
}

// Stacked experts have no `.weight`, and so append the rest of the ending.
std::string name_beside(std::string_view matrix, std::string_view ending) {
  constexpr std::string_view weight = ".weight";
  if (!matrix.ends_with("_proj")) {
    matrix = matrix.substr(0, matrix.rfind('.'));
  } else if (ending.starts_with(weight)) {
    ending.remove_prefix(weight.size());
  }
  return fmt::format("{}{}", matrix, ending);
}

bool is_e4m3(const StoredTensor& tensor) { return tensor.type_name == "F8_E4M3"; }
bool has_exponents(const StoredTensor& tensor) {
  return matches_any("F8_E8M0 U8", tensor.type_name);
}

// Other sizes are no matrix's, which binding reports.
bool needs_scales(std::string_view name, const StoredTensor& tensor) {
  const auto is_size = [](uint64_t size) { return size >= 1 && size <= limits::vocabulary; };
  return matches_any("F8_E4M3 U8 I8", tensor.type_name) &&
         matches_any("*.weight *.weight_packed *_proj", name) && tensor.sizes.size() >= 2 &&
         tensor.sizes.size() <= 3 && std::ranges::all_of(tensor.sizes, is_size) &&
         tensor.bytes.size() <= uint64_t{1} << 48;
}

Result<Tensor> scale_values(const StoredTensor& scales) {
  return has_exponents(scales) ? from_exponents(TRY(as_bytes_matrix(scales))) : as_matrix(scales);
}

// Columns, rows and, in a stack, matrices. Scales may lack their fastest axes, where they have one.
std::vector<uint64_t> grid_sizes(std::vector<uint64_t> sizes, size_t axes) {
  // ModelOpt's have an axis of 1 for each of a tile's.
  if (axes == 2 && sizes.size() == 4 && sizes[0] == 1 && sizes[2] == 1) return {sizes[1], sizes[3]};
  sizes.insert(sizes.begin(), axes - std::min(axes, sizes.size()), 1);
  return sizes;
}

// The tiles that a matrix may have, the likeliest first. Edge tiles can be smaller only if the
// config states their size.
std::vector<Tile> possible_tiles(const Scheme& scheme, Tile matrix, Tile grid) {
  std::vector<Tile> tiles = scheme.tiles;
  tiles.insert(tiles.end(), {{1, matrix.columns}, matrix, {1, 32}});
  if (scheme.tiles.empty() && grid.rows != 0 && grid.columns != 0 && matrix.rows % grid.rows == 0 &&
      matrix.columns % grid.columns == 0) {
    tiles.push_back({matrix.rows / grid.rows, matrix.columns / grid.columns});
  }
  return tiles;
}

Result<Tensor> fp8_matrix(const StoredTensor& codes, const StoredTensor& scales,
                          const Scheme& scheme) {
  const Tensor all = TRY(as_matrix(codes));
  if (element_count(scales.sizes) == 1) return with_scale(all, TRY(scale_values(scales)));
  const Tile matrix{codes.sizes[1], codes.sizes[0]};
  const auto grid_for = [&](Tile tile) {
    std::vector<uint64_t> sizes = codes.sizes;
    sizes[0] = divide_up(matrix.columns, tile.columns);
    sizes[1] = divide_up(matrix.rows, tile.rows);
    return sizes;
  };
  const std::vector<uint64_t> grid = grid_sizes(scales.sizes, codes.sizes.size());
  const std::vector<Tile> tiles = possible_tiles(scheme, matrix, {grid[1], grid[0]});
  const auto tile = std::ranges::find(tiles, grid, grid_for);
  if (tile == tiles.end()) return wrong_shape(scales, grid_for(tiles.front()));
  StoredTensor in_rows = scales;
  in_rows.sizes = grid;
  return with_scales(all, {TRY(scale_values(in_rows)), tile->rows, tile->columns, matrix.rows});
}

Result<Tensor> fp4_matrix(const StoredTensor& codes, const StoredTensor& scales) {
  const uint64_t group_bytes = is_e4m3(scales) ? 8 : 16;
  std::vector<uint64_t> grid = codes.sizes;
  grid[0] = divide_up(grid[0], group_bytes);
  if (!same_shape(scales.sizes, grid)) return wrong_shape(scales, grid);
  grid[0] *= group_bytes;
  if (codes.sizes != grid) return wrong_shape(codes, grid);
  return from_fp4(TRY(as_bytes_matrix(codes)), TRY(as_bytes_matrix(scales)),
                  tensor_type(is_e4m3(scales) ? TypeId::nvfp4 : TypeId::mxfp4));
}

// NVFP4 has a second scale for each matrix. ModelOpt's multiplies, and compressed-tensors' divides.
Result<Tensor> with_second_scale(const Tensor& all, const std::string& name,
                                 const StoredTensor& codes, TensorBinder& binder) {
  const bool divides = name.ends_with("_packed");
  const std::string_view ending = divides ? ".weight_global_scale" : ".weight_scale_2";
  const StoredTensor* second = binder.find(name_beside(name, ending));
  if (second == nullptr) return binder.missing(name_beside(codes.name, ending));
  binder.discard(name_beside(name, ending));
  const uint64_t matrices = all.rows / codes.sizes[1];
  const uint64_t count = element_count(second->sizes).value_or(0);
  if (count != 1 && count != matrices) return wrong_shape(*second, std::vector{matrices});
  StoredTensor in_rows = *second;
  in_rows.sizes = {1, count};
  Tensor scales = TRY(as_matrix(in_rows));
  if (divides) scales = mapped(scales, [](float scale) { return 1 / scale; });
  return with_scales(all, {scales, all.rows / count, all.columns, all.rows});
}

std::string_view ending_of_scales(const TensorBinder& binder, std::string_view name) {
  for (const std::string_view ending : scale_endings) {
    if (binder.find(name_beside(name, ending)) != nullptr) return ending;
  }
  return {};
}

Status present_matrix(const std::string& name, const Scheme& scheme, TensorBinder& binder) {
  const StoredTensor& codes = *binder.find(name);
  const std::string_view ending = ending_of_scales(binder, name);
  if (ending.empty()) return binder.missing(name_beside(codes.name, scheme.scale_ending));
  const StoredTensor& scales = *binder.find(name_beside(name, ending));
  // Bytes with scales in a wider float are integer weights.
  if (!is_e4m3(codes) && !is_e4m3(scales) && !has_exponents(scales)) return unrunnable_type(codes);
  Tensor view = TRY(is_e4m3(codes) ? fp8_matrix(codes, scales, scheme) : fp4_matrix(codes, scales));
  if (!is_e4m3(codes) && is_e4m3(scales)) view = TRY(with_second_scale(view, name, codes, binder));
  std::vector<uint64_t> sizes = codes.sizes;
  sizes[0] = view.columns;
  binder.discard(name_beside(name, ending));
  binder.discard(name);
  binder.provide(name_beside(name, ".weight"), as_stored(view, std::move(sizes)));
  return {};
}

// The shards of an n-gram table have one scale, under the table's name.
void share_scale_among_shards(TensorBinder& binder) {
  for (const std::string& name : binder.names()) {
    if (!name.ends_with(".ngram_embedding.weight_scale")) continue;
    const StoredTensor& scale = *binder.find(name);
    for (uint64_t part = 0;; ++part) {
      const std::string shard = name_beside(name, fmt::format(".shard_{}.weight", part));
      if (binder.find(shard) == nullptr) break;
      binder.provide(shard + "_scale", scale);
      binder.discard(name);
    }
  }
}

}  // namespace

Status present_quantized_matrices(const Json& config, const Settings& settings,
                                  TensorBinder& binder) {
  const Json& inner = config["text_config"][quantization_key];
  const Json& quantization = inner.is_null() ? config[quantization_key] : inner;
  // That is gpt-oss's own layout. It stays unread, so that other families refuse it.
  if (quantization["quant_method"].text() == "mxfp4") return {};
  Scheme scheme = TRY(read_scheme(settings, quantization));
  share_scale_among_shards(binder);

  const std::vector<std::string> names = binder.names();
  std::vector<std::string> matrices;
  for (const std::string& name : names) {
    if (!needs_scales(name, *binder.find(name))) continue;
    matrices.push_back(name);
    if (const std::string_view own = ending_of_scales(binder, name); !own.empty())
      scheme.scale_ending = own;
  }
  // With no sign of scales anywhere, FP8 values stand for themselves.
  if (scheme.scale_ending.empty()) return {};
  for (const std::string& name : matrices) TRY(present_matrix(name, scheme, binder));
  for (const std::string& name : names) {
    if (matches_any(calibrations, name)) binder.discard(name);
  }
  return {};
}

}  // namespace plumb
