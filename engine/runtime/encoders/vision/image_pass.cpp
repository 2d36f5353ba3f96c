#include "runtime/encoders/vision/image_pass.h"

#include <algorithm>
#include <cmath>

#include "base/buffer.h"
#include "runtime/encoders/stage.h"
#include "runtime/encoders/vision/patches.h"

namespace plumb {
namespace {

struct LoadedMerger {
  Range layers;  // That run before it, since the last merger.
  LoadedNorm norm = {};
  const Buffer* rms_weight = nullptr;
  bool has_rms_norm = false;
  const Matrix* hidden = nullptr;
  const Matrix* output = nullptr;
};

class ImagePass final : public ImageEncoder {
 public:
  ImagePass(std::shared_ptr<const VisionDescription> tower, Sight sight, uint64_t most_tokens,
            Stage stage)
      : tower_(std::move(tower)),
        d_model_(tower_->keys.config.d_model),
        output_width_(tower_->weights.merger.output.weight.rows),
        epsilon_(tower_->keys.config.norm_epsilon),
        sight_(sight),
        most_tokens_(most_tokens),
        stage_(std::move(stage)) {}

  Status load(const VisionWeights& weights, const Progress& progress) {
    const uint64_t layers = weights.layers.config.layers.size();
    TRY(stage_.load_layers(weights.layers, {0, layers}, progress));
    const Tensor kernel = TRY(summed_frames(weights.patch_kernels, tower_->patch_values()));
    patch_kernel_ = TRY(stage_.load(Linear{kernel, weights.patch_bias}));
    positions_ =
        TRY(PositionTable::read(tower_->kind(), weights, most_tokens_ * tower_->keys.image.merge));
    for (const DeepMerger& deep : weights.deepstack) TRY(add_merger(deep.merger, deep.layer + 1));
    TRY(add_merger(weights.merger, layers));
    if (weights.final_norm) final_norm_ = TRY(stage_.load(*weights.final_norm));
    if (weights.standard) {
      standard_scale_ = TRY(weights.standard->weight.read_floats());
      standard_bias_ = TRY(weights.standard->bias.read_floats());
    }
    patches_ = TRY(
        stage_.make_buffer(most_tokens_ * tower_->patches_in_a_token(), tower_->patch_values()));
    merged_ = TRY(stage_.make_buffer(most_tokens_, tower_->merged_width()));
    if (weights.merger.hidden)
      hidden_ = TRY(stage_.make_buffer(most_tokens_, tower_->merged_width()));
    vectors_ = TRY(stage_.make_buffer(most_tokens_, output_width_));
    return stage_.device().finish();
  }

  Result<Media> encode(const Tile& tile, const GoOn& go_on) override {
    const ImageSettings& image = tower_->keys.image;
    TRY(check_tile(tile));
    const std::vector<RopePosition> places = patch_places(tile, image);
    Media media{.tokens = places.size() / tower_->patches_in_a_token(),
                .deep_layers = mergers_.size() - 1,
                .sight = sight_};
    if (image.kind == TowerKind::qwen3vl)
      media.grid_columns = tile.width / image.patch / image.merge;
    TRY(resize_buffer(media.vectors, media.tokens * mergers_.size() * output_width_));

    TRY(embed(tile, places));
    for (size_t i = 0; i < mergers_.size(); ++i) {
      TRY(run_layers(mergers_[i].layers, places, go_on));
      if (i + 1 == mergers_.size() && final_norm_.weight != nullptr)
        norm_in_place(stage_.residual(), final_norm_, places.size());
      const std::vector<float> vectors = TRY(merge(mergers_[i], media.tokens));
      const size_t slot = (i + 1) % mergers_.size();  // The last gives the embedding.
      for (uint64_t token = 0; token < media.tokens; ++token) {
        std::copy_n(&vectors[token * output_width_], output_width_,
                    &media.vectors[(token * mergers_.size() + slot) * output_width_]);
      }
    }
    TRY(check_finite(media.vectors, tower_->weights.positions, "the vision tower"));
    return media;
  }

 private:
  Status add_merger(const PatchMerger& merger, uint64_t end_layer) {
    LoadedMerger loaded{{mergers_.empty() ? 0 : mergers_.back().layers.end, end_layer}};
    if (merger.norm) loaded.norm = TRY(stage_.load(*merger.norm));
    if (merger.rms_weight) loaded.rms_weight = TRY(stage_.load_row(*merger.rms_weight));
    loaded.has_rms_norm = merger.has_rms_norm;
    if (merger.hidden) loaded.hidden = TRY(stage_.load(*merger.hidden));
    loaded.output = TRY(stage_.load(merger.output));
    mergers_.push_back(loaded);
    return {};
  }

  Status run_layers(Range layers, const std::vector<RopePosition>& places, const GoOn& go_on) {
    if (!go_on) return stage_.run_layers(layers, places.size(), places);
    for (uint64_t layer = layers.begin; layer < layers.end; ++layer) {
      TRY(go_on());
      TRY(stage_.run_layers({layer, layer + 1}, places.size(), places));
    }
    return {};
  }

  Status check_tile(const Tile& tile) const {
    const ImageSettings& image = tower_->keys.image;
    const uint64_t side = image.patch * image.merge;
    const auto fits = [&](uint64_t pixels) {
      return pixels >= side && pixels / side <= most_tokens_ &&
             (image.tile == 0 ? pixels % side == 0 : pixels == image.tile);
    };
    if (fits(tile.width) && fits(tile.height) &&
        tile.width / side * (tile.height / side) <= most_tokens_ &&
        tile.values.size() == 3 * tile.width * tile.height) {
      return {};
    }
    return failure(Code::limit_exceeded, "the vision tower was not loaded for a tile of this size",
                   {{"width", tile.width}, {"height", tile.height}, {"most_tokens", most_tokens_}});
  }

  // x = positions + kernel * patch
  Status embed(const Tile& tile, std::span<const RopePosition> places) {
    const Range rows{0, places.size()};
    Device& device = stage_.device();
    device.write(stage_.residual(), rows, {0, d_model_}, TRY(positions_.embeddings(places)));
    device.write(*patches_, rows, {0, tower_->patch_values()},
                 TRY(cut_patches(tile, tower_->keys.image, places)));
    device.project_add(stage_.residual(), *patch_kernel_, {*patches_, rows});
    return {};
  }

  void norm_in_place(Buffer& x, LoadedNorm norm, uint64_t rows) {
    stage_.device().layer_norm(x, {x, {0, rows}, norm.weight, epsilon_}, *norm.bias);
  }

  // A row for each token, from the residual of its patches.
  Result<std::vector<float>> join_patches(uint64_t tokens) {
    const uint64_t each = tower_->patches_in_a_token();
    std::vector<float> rows = TRY(stage_.read(stage_.residual(), tokens * each, d_model_));
    if (tower_->pools()) pool_rows(rows, d_model_, each);
    if (tower_->kind() != TowerKind::gemma4) return rows;
    const float gain = std::sqrt(static_cast<float>(d_model_));
    for (float& value : rows) value *= gain;
    for (size_t i = 0; !standard_scale_.empty() && i < rows.size(); ++i)
      rows[i] = (rows[i] - standard_bias_[i % d_model_]) * standard_scale_[i % d_model_];
    return rows;
  }

  Result<std::vector<float>> merge(const LoadedMerger& merger, uint64_t tokens) {
    const Range rows{0, tokens};
    const uint64_t width = tower_->merged_width();
    Device& device = stage_.device();
    device.write(*merged_, rows, {0, width}, TRY(join_patches(tokens)));
    if (merger.norm.weight != nullptr) norm_in_place(*merged_, merger.norm, tokens);
    if (merger.has_rms_norm)
      device.norm_heads(*merged_, {0, 1}, width, merger.rms_weight, epsilon_, tokens);
    if (merger.hidden != nullptr)
      device.glu(*hidden_, nullptr, *merger.hidden, {*merged_, rows}, {Activation::plain_erf_gelu});
    stage_.project(*vectors_, *merger.output,
                   {merger.hidden != nullptr ? *hidden_ : *merged_, rows});
    return stage_.read(*vectors_, tokens, output_width_);
  }

  std::shared_ptr<const VisionDescription> tower_;
  uint64_t d_model_;
  uint64_t output_width_;
  float epsilon_;
  Sight sight_;
  uint64_t most_tokens_;
  Stage stage_;

  const Matrix* patch_kernel_ = nullptr;
  PositionTable positions_;
  LoadedNorm final_norm_;
  std::vector<float> standard_scale_;
  std::vector<float> standard_bias_;
  std::vector<LoadedMerger> mergers_;  // Deepstack's, and then the one after the last layer.

  Buffer* patches_ = nullptr;
  Buffer* merged_ = nullptr;
  Buffer* hidden_ = nullptr;
  Buffer* vectors_ = nullptr;
};

}  // namespace

Result<std::unique_ptr<ImageEncoder>> load_image_pass(
    std::shared_ptr<const VisionDescription> tower, const VisionWeights& weights, Sight sight,
    uint64_t most_tokens, const Processor& processor, const Progress& progress) {
  Stage stage = TRY(Stage::open(processor, most_tokens * tower->patches_in_a_token()));
  auto pass = std::make_unique<ImagePass>(std::move(tower), sight, most_tokens, std::move(stage));
  TRY(pass->load(weights, progress));
  return pass;
}

uint64_t image_pass_bytes(const VisionDescription& tower, uint64_t most_tokens,
                          const Processor& processor) {
  const VisionWeights& weights = tower.weights;
  const ModelConfig& config = weights.layers.config;
  const uint64_t patches = most_tokens * tower.patches_in_a_token();
  const uint64_t outputs = most_tokens * weights.merger.output.weight.rows;
  const uint64_t kernel = config.d_model * tower.patch_values();
  const uint64_t table =
      config.d_model *
      PositionTable::rows_for(tower.kind(), weights, most_tokens * tower.keys.image.merge);
  // Tensors that the host decodes or transposes are there twice for a while.
  const uint64_t host_floats = 2 * (table + tower.keys.frames * kernel + kernel) +
                               patches * (tower.patch_values() + 2 * config.d_model) +
                               (2 + weights.deepstack.size()) * outputs;
  const uint64_t widest = std::max(tower.merged_width(), config.first<DenseConfig>()->d_ffn);
  const uint64_t on_host = host_floats * sizeof(float) + 2 * weights.merger.output.weight.bytes() +
                           stage_overhead(patches, widest, processor.threads);
  const auto& gpu = processor.backend.gpu;
  if (gpu && gpu->info().kind == vulkan::GpuKind::discrete) return on_host;

  const uint64_t device_floats = kernel + 2 * patches * (tower.patch_values() + 48) +
                                 4 * most_tokens * (tower.merged_width() + 48) + 2 * outputs;
  uint64_t on_device = device_floats * sizeof(float) +
                       layers_bytes(weights.layers, {0, config.layers.size()}, patches);
  for (const Tensor& matrix : weights.outer_matrices()) on_device += loaded_bytes(matrix);
  return on_host + on_device;
}

}  // namespace plumb
