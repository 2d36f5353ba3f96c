#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compute/device.h"

// All of the Vulkan back end that the rest of the engine sees.
namespace plumb::vulkan {

enum class GpuKind : uint8_t { discrete, integrated, software };
std::string_view kind_name(GpuKind kind);

struct GpuInfo {
  uint32_t index = 0;
  std::string name;
  std::string driver;  // With its version.
  std::string api;
  GpuKind kind = GpuKind::discrete;
  uint64_t memory_bytes = 0;
  uint64_t free_bytes = 0;  // All of it, if the driver does not say.
  uint32_t subgroup_size = 0;
  std::string unusable = {};  // Why, if it is.

  std::string id() const { return "vulkan:" + std::to_string(index); }
};

// Fails with the reason if there is no Vulkan here, or no device.
Result<std::vector<GpuInfo>> list_gpus();

// How bytes get between the host's memory and the device's own: by the driver's copy commands, or
// by a shader that reads and writes the host's.
enum class CopyPath : uint8_t { staged, mapped };
constexpr CopyPath copy_paths[] = {CopyPath::staged, CopyPath::mapped};
std::string_view path_name(CopyPath path);

struct GpuOptions {
  size_t threads = 1;  // For packing weights.
  size_t batch = 1;    // The most tokens that an operation will be given.
  uint64_t budget_bytes = UINT64_MAX;
  CopyPath path = CopyPath::staged;
  Precision precision = Precision::fast;
};

// What a GPU has been given to do: the counts that are known to cost time on hardware.
struct GpuWork {
  uint64_t dispatches = 0;
  uint64_t barriers = 0;
  uint64_t submissions = 0;  // Each is waited for.
  uint64_t recordings = 0;   // The submissions that were not replays.
  uint64_t bytes_read = 0;   // What the workgroups of one dispatch all read counts once.

  GpuWork& operator+=(const GpuWork& more) {
    for (const auto& [name, field] : fields()) this->*field += more.*field;
    return *this;
  }

  static constexpr std::array<std::pair<std::string_view, uint64_t GpuWork::*>, 5> fields() {
    return {{{"dispatches", &GpuWork::dispatches},
             {"barriers", &GpuWork::barriers},
             {"submissions", &GpuWork::submissions},
             {"recordings", &GpuWork::recordings},
             {"bytes_read", &GpuWork::bytes_read}}};
  }
};

// A logical device, with the shaders that it has compiled. One GPU may be opened several times.
class Gpu {
 public:
  virtual ~Gpu() = default;
  virtual const GpuInfo& info() const = 0;
  // The forms of fma and of integer products that its shaders use, in words. They are probed when
  // the first Device is opened.
  virtual std::string arithmetic() const = 0;

  // Times the tilings of the products that a job of `options` has with matrices of `types`, unless
  // this driver has done so before, and uses the fastest from then on. One that does not give the
  // CPU's bits is a warning.
  virtual Status tune(std::span<const TensorType* const> types, const GpuOptions& options,
                      Findings& warnings) = 0;
  virtual Status tune_all_again(const GpuOptions& options,
                                Findings& warnings) = 0;  // However long.
  virtual Json tuned_tilings() const = 0;

  virtual GpuWork work() const = 0;  // Of all its Devices so far.

  // Whether it could hold these, however much memory it has.
  virtual Status check_cache(const CacheShape& shape) const = 0;
  virtual Status check_buffer(uint64_t bytes) const = 0;

  // The Device keeps this Gpu alive, and frees all its own memory when it is destroyed.
  virtual Result<std::unique_ptr<Device>> open_device(const GpuOptions& options) = 0;
};

// `label` names it in findings.
Result<std::shared_ptr<Gpu>> open_gpu(uint32_t index, std::string label);

// For the planner: what rows of `type` take on a GPU, as a multiple of their size in the file.
double growth_on_gpu(const TensorType& type, uint64_t columns);

}  // namespace plumb::vulkan
