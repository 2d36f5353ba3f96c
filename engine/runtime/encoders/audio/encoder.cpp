#include "runtime/encoders/audio/encoder.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "base/buffer.h"
#include "runtime/encoders/audio/gelu.h"

namespace plumb::audio_encoder {
namespace {

using cpu::HostBuffer;

struct LoadedNorm {
  std::vector<float> weight;
  std::vector<float> bias;
  double epsilon = 0;

  // `out` may be `x`.
  void apply(const float* x, float* out) const {
    const size_t width = weight.size();
    const double mean = std::accumulate(x, x + width, 0.0) / static_cast<double>(width);
    double squares = 0;
    for (size_t i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const double factor = 1 / std::sqrt(squares / static_cast<double>(width) + epsilon);
    for (size_t i = 0; i < width; ++i)
      out[i] = static_cast<float>((x[i] - mean) * factor * weight[i] + bias[i]);
  }
};

// The encoder's forward pass on 30 s of audio. One thread computes each row, in a fixed order.
class EncoderPass {
 public:
  EncoderPass(const Encoder& encoder, const Processor& processor, ThreadPool& pool)
      : encoder_(encoder), processor_(processor), pool_(pool), width_(encoder.width) {}

  // x = GELU(Conv(GELU(Conv(mel)))) + positions
  Status embed(std::span<const float> mel) {
    const std::vector<float> frames = TRY(convolve(encoder_.convolutions[0], mel, 1));
    x_ = TRY(convolve(encoder_.convolutions[1], frames, 2));
    TRY(for_each_batch(piece_positions, [&](Range batch) -> Status {
      const std::vector<float> table = TRY(encoder_.positions.read_floats(batch));
      for (size_t i = 0; i < table.size(); ++i) row(batch.begin)[i] += table[i];
      return {};
    }));
    return check("the convolutions");
  }

  // x += Attention(Norm(x)), where every position sees all.
  Status attend(const EncoderLayer& layer) {
    Stage stage = TRY(Stage::open(processor_));
    const LoadedNorm norm = TRY(load(layer.attention_norm));
    const uint64_t head_size = width_ / encoder_.heads;
    const Range heads{0, encoder_.heads};
    const auto cache =
        TRY(stage.device().make_cache({heads, head_size, piece_positions, CacheType::f32}));
    HostBuffer& normed = *TRY(stage.make_buffer(width_));
    HostBuffer& first = *TRY(stage.make_buffer(width_));
    HostBuffer& second = *TRY(stage.make_buffer(width_));

    const Matrix& key = *TRY(stage.load(layer.key));
    const Matrix& value = *TRY(stage.load(layer.value));
    TRY(for_each_batch(piece_positions, [&](Range batch) -> Status {
      normalize(normed, norm, batch);
      stage.project(first, key, normed, batch.size());
      stage.project(second, value, normed, batch.size());
      std::vector<uint32_t> positions(batch.size());
      std::iota(positions.begin(), positions.end(), static_cast<uint32_t>(batch.begin));
      stage.device().store(*cache, PageTables::of_one_sequence(positions), first, second,
                           positions);
      return {};
    }));

    const Matrix& query = *TRY(stage.load(layer.query));
    const Matrix& out = *TRY(stage.load(layer.out));
    const float scale = 1 / std::sqrt(static_cast<float>(head_size));
    return for_each_batch(piece_positions, [&](Range batch) -> Status {
      normalize(normed, norm, batch);
      stage.project(first, query, normed, batch.size());
      // The kernels are causal, so give every query the last position, which masks nothing.
      const std::vector<uint32_t> last(batch.size(), piece_positions - 1);
      stage.device().attend(second, first, {heads, 1, scale}, *cache,
                            PageTables::of_one_sequence(last), last);
      stage.project(first, out, second, batch.size());
      add(first, batch);
      return {};
    });
  }

  // x += down GELU(up Norm(x))
  Status feed_forward(const EncoderLayer& layer) {
    Stage stage = TRY(Stage::open(processor_));
    const LoadedNorm norm = TRY(load(layer.feed_forward_norm));
    const Matrix& up = *TRY(stage.load(layer.up));
    const Matrix& down = *TRY(stage.load(layer.down));
    HostBuffer& narrow = *TRY(stage.make_buffer(width_));
    HostBuffer& hidden = *TRY(stage.make_buffer(encoder_.hidden));
    return for_each_batch(piece_positions, [&](Range batch) -> Status {
      normalize(narrow, norm, batch);
      stage.project(hidden, up, narrow, batch.size());
      activate(hidden, batch.size());
      stage.project(narrow, down, hidden, batch.size());
      add(narrow, batch);
      return {};
    });
  }

  Status check(std::string_view step) const { return check_finite(x_, encoder_.positions, step); }

  Result<std::vector<float>> finish() {
    const LoadedNorm norm = TRY(load(encoder_.final_norm));
    pool_.run(piece_positions, [&](size_t i, size_t) { norm.apply(row(i), row(i)); });
    TRY(check("the encoder's last norm"));
    return std::move(x_);
  }

 private:
  float* row(uint64_t position) { return &x_[position * width_]; }

  Result<LoadedNorm> load(const LayerNorm& stored) const {
    LoadedNorm norm{.epsilon = encoder_.epsilon};
    norm.weight = TRY(stored.weight.read_floats());
    norm.bias = TRY(stored.bias.read_floats());
    return norm;
  }

  void normalize(HostBuffer& out, const LoadedNorm& norm, Range batch) {
    pool_.run(batch.size(),
              [&](size_t i, size_t) { norm.apply(row(batch.begin + i), out.row(i)); });
  }

  void activate(HostBuffer& x, uint64_t rows) {
    pool_.run(rows, [&](size_t i, size_t) { apply_gelu({x.row(i), x.columns()}); });
  }

  void add(const HostBuffer& change, Range batch) {
    for (size_t i = 0; i < batch.size(); ++i) {
      float* to = row(batch.begin + i);
      std::transform(to, to + width_, change.row(i), to, std::plus());
    }
  }

  // GELU(Conv(in)) by im2col and a matrix product, with zero padding.
  Result<std::vector<float>> convolve(const Linear& kernel, std::span<const float> in,
                                      uint64_t stride) {
    Stage stage = TRY(Stage::open(processor_));
    const Matrix& matrix = *TRY(stage.load(kernel));
    HostBuffer& around = *TRY(stage.make_buffer(kernel.weight.columns));
    HostBuffer& product = *TRY(stage.make_buffer(width_));
    const uint64_t channels = kernel.weight.columns / convolution_taps;
    const auto gather = [&](uint64_t centre, float* to) {
      for (uint64_t tap = 0; tap < convolution_taps; ++tap) {
        const bool inside = Range{1, audio::piece_frames + 1}.contains(centre + tap);
        for (uint64_t c = 0; c < channels; ++c)
          to[c * convolution_taps + tap] = inside ? in[(centre + tap - 1) * channels + c] : 0;
      }
    };
    std::vector<float> out;
    TRY(resize_buffer(out, audio::piece_frames / stride * width_));
    TRY(for_each_batch(audio::piece_frames / stride, [&](Range batch) {
      pool_.run(batch.size(),
                [&](size_t i, size_t) { gather((batch.begin + i) * stride, around.row(i)); });
      stage.project(product, matrix, around, batch.size());
      activate(product, batch.size());
      return stage.device().read(product, {0, batch.size()}, {0, width_},
                                 std::span(out).subspan(batch.begin * width_));
    }));
    return out;
  }

  const Encoder& encoder_;
  const Processor& processor_;
  ThreadPool& pool_;
  uint64_t width_;
  std::vector<float> x_;
};

}  // namespace

Result<std::vector<float>> encode_piece(
    const Encoder& encoder, std::span<const float> mel, const Processor& processor,
    const std::function<void(const EncoderLayer&)>& layer_done) {
  const auto pool = TRY(ThreadPool::create(processor.threads));
  EncoderPass pass(encoder, processor, *pool);
  TRY(pass.embed(mel));
  for (size_t i = 0; i < encoder.layers.size(); ++i) {
    TRY(pass.attend(encoder.layers[i]));
    TRY(pass.feed_forward(encoder.layers[i]));
    TRY(pass.check(fmt::format("layer {} of the encoder", i)));
    layer_done(encoder.layers[i]);
  }
  return pass.finish();
}

}  // namespace plumb::audio_encoder
