#pragma once

#include <bit>

#include "compute/vulkan/commands.h"

namespace plumb::vulkan {

// Rows of 32-bit words in a span.
struct Words {
  Span span;
  uint64_t first = 0;
  uint64_t columns = 0;
  uint64_t rows = 1;
  uint64_t stride = 0;
};

// A push constant.
struct Parameter {
  Parameter(uint64_t count) : bits(static_cast<uint32_t>(count)) {}
  template <std::same_as<float> Float>
  Parameter(Float value) : bits(std::bit_cast<uint32_t>(value)) {}

  uint32_t bits;
};

struct Operation {
  std::string_view name;  // These two must last as long as the stream.
  std::string_view tensor = {};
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
  void dispatch(Operation operation, const Kernel& kernel, std::initializer_list<Span> buffers,
                std::initializer_list<Parameter> parameters, Groups groups);

  // The dispatches of `work` touch nothing that another of them writes.
  template <class Work>
  void side_by_side(const Work& work) {
    if (!ready()) return;  // So that the group waits for the start of its submission.
    commands_.begin_group();
    work();
    commands_.end_group();
  }

  Result<Span> take_zeros(uint64_t bytes);
  void upload(const Words& to, std::span<const uint32_t> words);
  Status download(const Words& from, std::span<uint32_t> words);
  void copy_by_shader(const Words& from, const Words& to);
  Status finish();

  const Status& health() const { return failure_; }  // As far as it is known.
  void fail(const Status& status);

 private:
  struct Sum {
    uint32_t salt;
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
  void add_sum(const Words& words, std::optional<uint32_t> expected, uint32_t salt, bool to_device);
  uint32_t next_salt();
  void submit(std::span<uint32_t> downloaded = {});
  Status verify(std::span<const uint32_t> status) const;
  Finding non_finite(const Step& step) const;

  Context& context_;
  Arena& arena_;
  CopyPath path_;
  Commands commands_;

  Span status_;      // The first fault, and then the checksums.
  HostSpan outbox_;  // Staging for uploads.
  HostSpan inbox_;   // Staging for downloads: the status, and then one download.
  uint64_t outbox_used_ = 0;
  uint32_t transfers_ = 0;
  std::vector<Sum> sums_;
  std::vector<Step> steps_;
  std::optional<uint64_t> layer_;
  Status failure_;
};

}  // namespace plumb::vulkan
