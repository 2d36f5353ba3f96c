#include "runtime/devices/backend.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "base/strings.h"

namespace plumb {
namespace {

constexpr std::string_view vulkan_prefix = "vulkan:";

std::optional<uint32_t> index_in(std::string_view name) {
  if (!name.starts_with(vulkan_prefix)) return std::nullopt;
  const std::optional<uint64_t> index = parse_count(name.substr(vulkan_prefix.size()));
  return index && *index < UINT32_MAX ? std::optional<uint32_t>(*index) : std::nullopt;
}

Result<std::string> parse_device(std::string name) {
  if (name == "vulkan") return "vulkan:0";
  if (name == "cpu") return name;
  if (const auto index = index_in(name)) return fmt::format("vulkan:{}", *index);
  constexpr std::string_view foreign[] = {"cuda", "rocm", "hip", "metal", "sycl", "opencl"};
  const bool is_foreign =
      std::ranges::any_of(foreign, [&](std::string_view each) { return name.starts_with(each); });
  return failure(is_foreign ? Code::device_unavailable : Code::bad_usage,
                 is_foreign ? "Plumbline reaches GPUs through Vulkan"
                            : "--devices takes auto, or a list such as vulkan:0,vulkan:1,cpu",
                 {{"device", shortened(name, 80)}}, "see plumb devices for their names");
}

std::vector<std::string> every_real_device() {
  Result<std::vector<vulkan::GpuInfo>> gpus = vulkan::list_gpus();
  std::vector<std::string> names;
  for (const auto kind : {vulkan::GpuKind::discrete, vulkan::GpuKind::integrated}) {
    for (size_t i = 0; gpus.ok() && i < gpus->size(); ++i) {
      const vulkan::GpuInfo& gpu = (*gpus)[i];
      if (gpu.kind == kind && gpu.unusable.empty()) names.push_back(gpu.id());
    }
  }
  names.emplace_back("cpu");
  return names;
}

Result<Backend> open_backend(const DeviceRequest& request, std::span<const std::string> names,
                             size_t i) {
  Backend backend{.label = names[i], .path = request.path.value_or(vulkan::CopyPath::staged)};
  if (const auto earlier = std::ranges::count(names.first(i), names[i]); earlier != 0) {
    backend.label += fmt::format(" #{}", earlier + 1);
  }
  const std::optional<uint32_t> index = index_in(names[i]);
  if (request.memory.size() > 1) backend.budget_bytes = request.memory[i];
  if (!index) return backend;
  if (request.memory.size() == 1) backend.budget_bytes = request.memory.front();
  std::shared_ptr<vulkan::Gpu>& gpu = request.open->by_label[backend.label];
  if (!gpu) gpu = TRY(vulkan::open_gpu(*index, backend.label));
  backend.gpu = gpu;
  return backend;
}

}  // namespace

Result<std::unique_ptr<Device>> Backend::open(const cpu::DeviceOptions& options) const {
  if (!gpu) return cpu::open_device(options);
  return gpu->open_device(
      {options.threads, options.batch, budget_bytes.value_or(UINT64_MAX), path, options.precision});
}

Result<std::vector<std::string>> parse_devices(std::string_view list) {
  if (lower_case(trimmed(list)) == "auto") return std::vector<std::string>{"auto"};
  std::vector<std::string> names;
  for (size_t at = 0; at <= list.size();) {
    const std::string_view word = list.substr(at, list.find(',', at) - at);
    names.push_back(TRY(parse_device(lower_case(trimmed(word)))));
    at += word.size() + 1;
  }
  if (names.size() <= limits::devices) return names;
  return failure(Code::bad_usage, "--devices names more devices than the limit",
                 {{"devices", names.size()}, {"limit", limits::devices}});
}

Result<std::vector<Backend>> open_backends(const DeviceRequest& request, Findings& warnings) {
  if (request.memory.size() > 1 && request.memory.size() != request.names.size()) {
    return failure(Code::bad_usage, "--device-memory takes one size, or one for each of --devices");
  }
  if (request.names.empty()) return std::vector<Backend>(1);
  const std::vector<std::string> names = request.is_auto() ? every_real_device() : request.names;
  std::vector<Backend> backends;
  for (size_t i = 0; i < names.size(); ++i) {
    Result<Backend> backend = open_backend(request, names, i);
    if (backend.ok()) {
      backends.push_back(backend.take());
      continue;
    }
    if (!request.is_auto()) return backend.status();
    warnings.push_back(left_out(backend.finding(), names[i]));
  }
  return backends;
}

Finding left_out(Finding fault, std::string_view label) {
  fault.severity = Severity::warning;
  fault.message += fmt::format("; going on without {}", label);
  return fault;
}

}  // namespace plumb
