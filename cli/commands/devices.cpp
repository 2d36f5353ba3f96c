#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "base/version.h"
#include "cli/case_runner.h"
#include "cli/commands/commands.h"
#include "conformance/device_cases.h"
#include "platform/cpu.h"
#include "platform/memory.h"

namespace plumb {
namespace {

constexpr std::string_view scope_of_the_test =
    "This tested Vulkan, not another engine's CUDA or ROCm path; hold that engine against the "
    "reference with plumb conform.";

Json cpu_json() {
  Json::Array isas;
  for (const cpu::Isa& isa : cpu::usable_isas()) isas.emplace_back(isa.name);
  const std::optional<uint64_t> free = available_memory();
  return Json::Object{{"id", "cpu"},
                      {"name", cpu_name()},
                      {"kind", "cpu"},
                      {"cores", usable_cores()},
                      {"isas", std::move(isas)},
                      {"free_bytes", free ? Json(*free) : Json()}};
}

Json gpu_json(const vulkan::GpuInfo& gpu) {
  return Json::Object{{"id", gpu.id()},
                      {"name", gpu.name},
                      {"kind", kind_name(gpu.kind)},
                      {"driver", gpu.driver},
                      {"api", gpu.api},
                      {"subgroup_size", gpu.subgroup_size},
                      {"memory_bytes", gpu.memory_bytes},
                      {"free_bytes", gpu.free_bytes},
                      {"unusable", gpu.unusable.empty() ? Json() : Json(gpu.unusable)}};
}

Result<std::vector<vulkan::GpuInfo>> list_devices(Console& console) {
  Result<std::vector<vulkan::GpuInfo>> found = vulkan::list_gpus();
  std::vector<vulkan::GpuInfo> gpus = found.ok() ? found.take() : std::vector<vulkan::GpuInfo>();
  Json::Array devices = {cpu_json()};
  std::string text =
      fmt::format("{:10} {}: cores {}, {} free; {}\n", "cpu", printable(cpu_name()), usable_cores(),
                  format_byte_size(available_memory().value_or(0)),
                  comma_list(cpu::usable_isas(), [](const cpu::Isa& isa) { return isa.name; }));
  for (const vulkan::GpuInfo& gpu : gpus) {
    devices.push_back(gpu_json(gpu));
    text += fmt::format("{:10} {}: {}, {} free of {}; {}, Vulkan {}{}\n", gpu.id(),
                        printable(gpu.name), kind_name(gpu.kind), format_byte_size(gpu.free_bytes),
                        format_byte_size(gpu.memory_bytes), printable(gpu.driver), gpu.api,
                        gpu.unusable.empty() ? "" : "; not usable, since " + gpu.unusable);
  }
  console.set("devices", std::move(devices));
  TRY(console.print(text));
  if (!found.ok()) console.findings().emplace_back(found.finding()).severity = Severity::note;
  return gpus;
}

}  // namespace

Status devices_command(const Options& options, Console& console) {
  console.set("version", version());
  const std::vector<vulkan::GpuInfo> gpus = TRY(list_devices(console));
  if (!options.test) return {};
  DeviceRequest request = options.placement.devices;
  if (request.names.empty() || request.is_auto()) {
    request.names = {"cpu"};
    for (const vulkan::GpuInfo& gpu : gpus) {
      if (gpu.unusable.empty()) request.names.push_back(gpu.id());
    }
  }
  const std::vector<Backend> backends = TRY(open_backends(request, console.findings()));
  TRY(run_cases(device_cases(backends, request.path, console.notifier()), options.cases, console));
  const bool any_gpu =
      std::ranges::any_of(backends, [](const Backend& backend) { return bool{backend.gpu}; });
  const std::string_view scope = any_gpu ? scope_of_the_test : "No Vulkan device was tested.";
  console.set("scope", scope);
  return console.print(fmt::format("{}\n", scope));
}

}  // namespace plumb
