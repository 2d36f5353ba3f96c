#include "runtime/encoders/audio/encode_audio.h"

#include <algorithm>

#include "base/buffer.h"
#include "runtime/encoders/audio/encoder.h"

namespace plumb::audio_encoder {
namespace {

Result<const Buffer*> load_rms_weight(Stage& stage, const Tensor& weight) {
  cpu::HostBuffer* buffer = TRY(stage.make_buffer(weight.columns, 1));
  const std::vector<float> values = TRY(weight.read_floats());
  std::ranges::copy(values, buffer->row(0));
  return buffer;
}

// out = down Norm(SwiGLU(Norm(x))), where consecutive rows of `x` are stacked into one.
Status project_stacks(const Projector& projector, std::vector<float> x, const Processor& processor,
                      std::span<float> out) {
  constexpr float epsilon = 1e-6F;
  const uint64_t inputs = projector.stack_norm.columns;
  const uint64_t outputs = projector.output_width();
  TRY(resize_buffer(x, projector.piece_vectors() * inputs));  // Zeros fill the last stack.

  Stage stage = TRY(Stage::open(processor));
  const Buffer* stack_norm = TRY(load_rms_weight(stage, projector.stack_norm));
  const Buffer* hidden_norm = TRY(load_rms_weight(stage, projector.hidden_norm));
  const Matrix& gate = *TRY(stage.load(projector.gate));
  const Matrix& up = *TRY(stage.load(projector.up));
  const Matrix& down = *TRY(stage.load(projector.down));
  Buffer& stacks = *TRY(stage.make_buffer(inputs));
  Buffer& hidden = *TRY(stage.make_buffer(projector.hidden_norm.columns));
  Buffer& vectors = *TRY(stage.make_buffer(outputs));
  Device& device = stage.device();
  TRY(for_each_batch(projector.piece_vectors(), [&](Range batch) {
    const Range rows{0, batch.size()};
    device.write(stacks, rows, {0, inputs}, std::span(x).subspan(batch.begin * inputs));
    device.glu(hidden, &gate, up, {stacks, rows, stack_norm, epsilon}, {Activation::silu});
    const Projection last[] = {{vectors, down}};
    device.project(last, {hidden, rows, hidden_norm, epsilon});
    return device.read(vectors, rows, {0, outputs}, out.subspan(batch.begin * outputs));
  }));
  return check_finite(out, projector.down.weight, "the layers after the encoder");
}

}  // namespace

Result<std::vector<float>> encode_audio(const Projector& projector, std::span<const float> samples,
                                        const Processor& processor, const Progress& progress) {
  const Encoder& encoder = projector.encoder;
  const uint64_t pieces = divide_up(samples.size(), audio::piece_samples);
  const uint64_t piece_values = projector.piece_vectors() * projector.output_width();
  std::vector<float> vectors;
  TRY(resize_buffer(vectors, pieces * piece_values));

  uint64_t total = 0;
  for (const EncoderLayer& layer : encoder.layers) total += pieces * layer.matrix_bytes();
  uint64_t done = 0;
  const auto layer_done = [&](const EncoderLayer& layer) {
    progress("encoding audio", done += layer.matrix_bytes(), total);
  };
  for (uint64_t piece = 0; piece < pieces; ++piece) {
    const auto rest = samples.subspan(piece * audio::piece_samples);
    const std::vector<float> mel =
        audio::log_mel(rest.first(std::min(rest.size(), audio::piece_samples)), encoder.mel_bins);
    std::vector<float> states = TRY(encode_piece(encoder, mel, processor, layer_done));
    TRY(project_stacks(projector, std::move(states), processor,
                       std::span(vectors).subspan(piece * piece_values, piece_values)));
  }
  return vectors;
}

uint64_t encoding_memory(const Projector& projector, uint64_t samples, uint64_t threads) {
  const Encoder& encoder = projector.encoder;
  // A batch's inputs and outputs, and its inputs again as normed and as rounded.
  const auto with_buffers = [](std::initializer_list<const Linear*> parts) {
    uint64_t bytes = 0;
    uint64_t widest = 0;
    for (const Linear* part : parts) {
      const Tensor& weight = part->weight;
      bytes += round_up(weight.rows, cpu::panel_rows) * weight.row_bytes();
      widest = std::max(widest, 3 * weight.columns + 2 * weight.rows);
    }
    return bytes + batch_rows * widest * sizeof(float);
  };
  uint64_t stage = std::max(with_buffers({&encoder.convolutions[0], &encoder.convolutions[1]}),
                            with_buffers({&projector.up, &projector.gate, &projector.down}));
  const uint64_t padded_width = encoder.heads * round_up(encoder.width / encoder.heads, 16);
  const uint64_t cache = 2 * round_up(piece_positions, 64) * padded_width * sizeof(float);
  for (const EncoderLayer& layer : encoder.layers) {
    stage = std::max({stage, with_buffers({&layer.up, &layer.down}),
                      cache + with_buffers({&layer.query, &layer.key, &layer.value, &layer.out})});
  }
  const uint64_t vectors = divide_up(samples, audio::piece_samples) * projector.piece_vectors();
  const uint64_t floats = samples + vectors * projector.output_width() +
                          audio::piece_frames * (encoder.mel_bins + 2 * encoder.width);
  // Each allocation of a stage may be rounded up to a huge page, and each thread has scratch and
  // stacks.
  constexpr uint64_t huge_pages = 24 << 20;
  const uint64_t per_thread =
      (1 << 20) +
      cpu::panel_rows * sizeof(float) * std::max(projector.stack_norm.columns, encoder.hidden);
  return stage + floats * sizeof(float) + huge_pages + threads * per_thread;
}

}  // namespace plumb::audio_encoder
