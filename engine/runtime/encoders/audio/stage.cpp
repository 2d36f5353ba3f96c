#include "runtime/encoders/audio/stage.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "platform/process.h"

namespace plumb::audio_encoder {

Status for_each_batch(uint64_t rows, const std::function<Status(Range batch)>& work) {
  for (uint64_t first = 0; first < rows; first += batch_rows) {
    TRY(check_interrupt());
    TRY(work({first, std::min(first + batch_rows, rows)}));
  }
  return {};
}

Result<Stage> Stage::open(const Processor& processor) {
  Stage stage;
  stage.device_ =
      TRY(cpu::open_device({processor.isa, processor.threads, processor.precision, batch_rows}));
  return stage;
}

Result<const Matrix*> Stage::load(const Linear& linear) {
  const Tensor* bias = linear.bias ? &*linear.bias : nullptr;
  matrices_.push_back(TRY(device_->load_matrix(linear.weight, bias, {0, linear.weight.rows})));
  return matrices_.back().get();
}

Result<cpu::HostBuffer*> Stage::make_buffer(uint64_t columns, uint64_t rows) {
  buffers_.push_back(TRY(device_->make_buffer(rows, columns)));
  return &cpu::host(*buffers_.back());
}

void Stage::project(Buffer& out, const Matrix& matrix, const Buffer& in, uint64_t rows) {
  const Projection one[] = {{out, matrix}};
  device_->project(one, {in, {0, rows}});
}

Status check_finite(std::span<const float> values, const Tensor& weights, std::string_view step) {
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return {};
  return failure(Code::non_finite_activation,
                 fmt::format("the projector gave a value that is not finite, in {}", step),
                 {{"file", weights.source->name()}, {"step", step}});
}

}  // namespace plumb::audio_encoder
