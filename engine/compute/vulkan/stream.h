#pragma once

#include <bit>

#include "compute/vulkan/commands.h"

namespace plumb::vulkan {

// A push constant.
struct Parameter {
  Parameter(uint64_t count) : bits(static_cast<uint32_t>(count)) {}
  template <std::same_as<float> Float>
  Parameter(Float value) : bits(std::bit_cast<uint32_t>(value)) {}

  uint32_t bits;
};

struct Operation {
  std::string_view name;  // These must last as long as the stream.
  // A shader names one of them by adding its index to the operation's number.
  std::array<std::string_view, 3> tensors = {};
};

// The command stream of one Device, with its uploads and downloads. It is asynchronous, so failures
// show at the next download() or finish(). Host and device both checksum every transfer, in the
// memory that it is used from, and every shader reports NaN and infinity.
class Stream {
 public:
  Stream(Context& context, Arena& arena, CopyPath path)
      : context_(context), arena_(arena), path_(path), commands_(context) {}

  Status start();

  void set_layer(std::optional<uint64_t> layer) { layer_ = layer; }

  // `buffers` are the bindings after the status, and `parameters` follow the operation's number.
  void dispatch(const Operation& operation, Kernel kernel, std::initializer_list<Binding> buffers,
                const std::vector<Parameter>& parameters, Groups groups);

  // The dispatches of `work` may write the same buffer, but not the same words of it.
  template <class Work>
  void writing_disjointly(const Work& work) {
    if (!ready()) return;
    disjoint_set_ = static_cast<uint32_t>(pending_.size());
    work();
    disjoint_set_ = 0;
  }

  Result<Span> take_zeros(uint64_t bytes);
  void upload(const Words& to, std::span<const uint32_t> words);
  Status download(const Words& from, std::span<uint32_t> words);
  void copy_by_shader(const Words& from, const Words& to);
  Status finish();

  const Status& health() const { return failure_; }  // As far as it is known.
  void fail(const Status& status);
  Finding wrong_result(std::string_view operation, std::string_view what) const;

 private:
  struct Sum {
    uint64_t bytes;
    std::optional<uint32_t> expected;  // For a download, only once it has arrived.
    bool to_device;
  };
  struct Step {
    Operation operation;
    std::optional<uint64_t> layer;
  };

  bool ready();
  void copy(const Words& from, const Words& to);
  void add_sum(const Words& words, std::optional<uint32_t> expected, bool is_last = false);
  uint32_t salt_of(size_t sum) const;
  void submit(std::span<uint32_t> downloaded = {});
  Status verify(std::span<const uint32_t> status) const;
  Finding non_finite(const Step& step, size_t tensor) const;

  Context& context_;
  Arena& arena_;
  CopyPath path_;
  Commands commands_;

  Span status_;      // The first fault, the checksums, and the number of submissions.
  HostSpan outbox_;  // Staging for uploads.
  HostSpan inbox_;   // Staging for downloads: the status, and then one download.
  uint64_t outbox_used_ = 0;
  uint32_t submissions_ = 0;
  uint32_t disjoint_set_ = 0;
  std::vector<Command> pending_;
  std::vector<Sum> sums_;
  std::vector<Step> steps_;
  std::optional<uint64_t> layer_;
  Status failure_;
};

}  // namespace plumb::vulkan
