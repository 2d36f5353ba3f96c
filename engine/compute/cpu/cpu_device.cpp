#include "compute/cpu/cpu_device.h"

#include <algorithm>

#include "compute/cpu/attention.h"
#include "compute/cpu/matmul.h"

namespace plumb::cpu {
namespace {

void rotate_head(float* head, const float* cos, const float* sin, size_t pairs) {
  for (size_t j = 0; j < pairs; ++j) {
    const float a = head[j];
    const float b = head[pairs + j];
    head[j] = a * cos[j] - b * sin[j];
    head[pairs + j] = a * sin[j] + b * cos[j];
  }
}

class CpuDevice final : public Device {
 public:
  CpuDevice(const DeviceOptions& options, std::unique_ptr<ThreadPool> pool)
      : kernels_(*options.isa.kernels),
        pool_(std::move(pool)),
        matmul_(kernels_, *pool_, options.precision, options.batch),
        attention_(kernels_, *pool_) {}

  std::string name() const override { return "cpu"; }

  Result<std::unique_ptr<Buffer>> make_buffer(uint64_t tokens, uint64_t columns) override {
    Pages memory = TRY(Pages::allocate(tokens * padded_stride(columns) * sizeof(float)));
    return std::make_unique<HostBuffer>(std::move(memory), columns);
  }

  Result<std::unique_ptr<KvCache>> make_cache(const CacheShape& shape) override {
    return attention_.make_cache(shape);
  }

  Result<std::unique_ptr<Matrix>> load_matrix(const Tensor& weights, const Tensor* bias,
                                              Range rows) override {
    auto matrix = TRY(pack_matrix(weights, bias, rows, kernels_, *pool_));
    TRY(matmul_.reserve_for(*matrix));
    return matrix;
  }

  void write(Buffer& out, Range tokens, Range columns, std::span<const float> values) override {
    for (size_t i = 0; i < tokens.size(); ++i) {
      std::ranges::copy(values.subspan(i * columns.size(), columns.size()),
                        host(out).row(tokens.begin + i) + columns.begin);
    }
  }

  Status read(const Buffer& x, Range tokens, Range columns, std::span<float> values) override {
    for (size_t i = 0; i < tokens.size(); ++i) {
      std::copy_n(host(x).row(tokens.begin + i) + columns.begin, columns.size(),
                  values.data() + i * columns.size());
    }
    return {};
  }

  void look_up(Buffer& out, const Matrix& table, std::span<const TokenId> ids) override {
    const PackedMatrix& matrix = packed(table);
    pool_->run(ids.size(), [&](size_t token, size_t) {
      if (!matrix.rows.contains(ids[token])) return;
      matrix.decode_row(ids[token], {host(out).row(token), matrix.columns});
    });
  }

  void keep_tokens(Buffer& x, std::span<const uint32_t> tokens) override {
    HostBuffer& buffer = host(x);
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i] != i) std::copy_n(buffer.row(tokens[i]), buffer.columns(), buffer.row(i));
    }
  }

  void project(std::span<const Projection> projections, const Input& input) override {
    matmul_.project(projections, input);
  }

  void project_add(Buffer& out, const Matrix& matrix, const Input& input) override {
    matmul_.project_add(out, packed(matrix), input);
  }

  void swiglu(Buffer& out, const Matrix& gate, const Matrix& up, const Input& input) override {
    matmul_.swiglu(out, packed(gate), packed(up), input);
  }

  void rotate(Buffer& x, Range heads, uint64_t head_size, const Buffer& angles,
              uint64_t tokens) override {
    const size_t pairs = host(angles).columns() / 2;
    pool_->run(tokens, [&](size_t token, size_t) {
      const float* cos = host(angles).row(token);
      for (size_t head = heads.begin; head < heads.end; ++head) {
        rotate_head(host(x).row(token) + head * head_size, cos, cos + pairs, pairs);
      }
    });
  }

  void store(KvCache& cache, const Buffer& keys, const Buffer& values,
             std::span<const uint32_t> positions) override {
    attention_.store(cache, host(keys), host(values), positions);
  }

  void attend(Buffer& out, const Buffer& queries, QueryHeads heads, const KvCache& cache,
              std::span<const uint32_t> positions) override {
    attention_.attend(host(out), host(queries), heads, cache, positions);
  }

 private:
  const KernelSet& kernels_;
  std::unique_ptr<ThreadPool> pool_;
  Matmul matmul_;
  Attention attention_;
};

}  // namespace

Result<std::unique_ptr<Device>> open_device(const DeviceOptions& options) {
  auto pool = TRY(ThreadPool::create(options.threads));
  return std::make_unique<CpuDevice>(options, std::move(pool));
}

}  // namespace plumb::cpu
