#pragma once

#include <functional>

#include "compute/cpu/cpu_device.h"
#include "compute/cpu/host_buffer.h"
#include "platform/thread_pool.h"
#include "runtime/encoders/audio/projector.h"

namespace plumb::audio_encoder {

struct Processor {
  cpu::Isa isa;
  size_t threads = 1;
  Precision precision = Precision::fast;
};

// Rows go through a matrix this many at a time, so that they stay in the cache.
constexpr uint64_t batch_rows = 256;

// Calls `work` for each batch of `rows`, until it fails or the user interrupts.
Status for_each_batch(uint64_t rows, const std::function<Status(Range batch)>& work);

// One step of the encoder, with the memory for it. A device keeps its matrices for as long as it
// lives, so each step has its own, and only one layer is held at a time.
class Stage {
 public:
  static Result<Stage> open(const Processor& processor);

  Device& device() { return *device_; }

  Result<const Matrix*> load(const Linear& linear);
  Result<cpu::HostBuffer*> make_buffer(uint64_t columns, uint64_t rows = batch_rows);

  // out = matrix * in, for the first `rows`.
  void project(Buffer& out, const Matrix& matrix, const Buffer& in, uint64_t rows);

 private:
  std::unique_ptr<Device> device_;
  std::vector<std::unique_ptr<Matrix>> matrices_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

// Fails on NaN or infinity. The finding names `step`, and the file that `weights` is in.
Status check_finite(std::span<const float> values, const Tensor& weights, std::string_view step);

}  // namespace plumb::audio_encoder
