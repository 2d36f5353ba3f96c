#include "conformance/device_cases.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "platform/cpu.h"
#include "runtime/devices/self_test.h"

namespace plumb {
namespace {

// From one value to more than a single transfer holds.
constexpr CopySize tried_sizes[] = {{1, 1},      {1, 2048},   {7, 333},
                                    {1, 151936}, {512, 2100}, {1, 1100000}};

Result<Judgement> failed_with(const Finding& fault, const Notify& notify) {
  if (fault.code == Code::interrupted) return fault;
  notify(fault);
  return pass_if(false, fault.message);
}

Case copy_case(std::string name, const Backend& from, const Backend& to, const Notify& notify) {
  return {std::move(name), [=]() -> Result<Judgement> {
            const Status status = check_copies(from, to, tried_sizes);
            if (!status.ok()) return failed_with(status.finding(), notify);
            return pass_if(true, fmt::format("{} sizes arrived whole", std::size(tried_sizes)));
          }};
}

// On a path that works, if there is one, so that a bad copy is not taken for a wrong kernel.
Backend with_a_sound_path(Backend backend, std::optional<vulkan::CopyPath> only) {
  Findings told_elsewhere;
  if (backend.gpu)
    static_cast<void>(choose_copy_path(backend, {.path = only}, tried_sizes, told_elsewhere));
  return backend;
}

Case tilings_case(const Backend& backend, const Notify& notify) {
  return {backend.label + "/tilings", [=]() -> Result<Judgement> {
            Findings wrong;
            const Status status = backend.gpu->tune_all_again(
                {.threads = usable_cores(), .path = backend.path}, wrong);
            if (!status.ok()) return failed_with(status.finding(), notify);
            for (Finding& each : wrong) {
              each.severity = Severity::error;
              notify(each);
            }
            if (!wrong.empty()) return pass_if(false, wrong.front().message);
            return pass_if(true, "the same bits; the fastest are " +
                                     to_json_text(backend.gpu->tuned_tilings()));
          }};
}

void add_operation_cases(const std::string& prefix, const SelfTestRunner& bench,
                         const Notify& notify, std::vector<Case>& cases) {
  const SelfTestScope scope = full_scope();
  for (const OperationTest& test : operation_tests(scope)) {
    cases.push_back({prefix + test.name(), [=]() -> Result<Judgement> {
                       for (const Precision precision : {Precision::exact, Precision::fast}) {
                         if (precision == Precision::fast && !test.has_quantized_matrix) continue;
                         const Status status = bench.judge(test, scope.batches, precision);
                         if (!status.ok()) return failed_with(status.finding(), notify);
                       }
                       return pass_if(true, test.has_quantized_matrix
                                                ? "the same bits, in both precisions"
                                                : "the same bits");
                     }});
  }
}

}  // namespace

std::vector<Case> device_cases(const std::vector<Backend>& backends,
                               std::optional<vulkan::CopyPath> only, const Notify& notify) {
  std::vector<Case> cases;
  const std::vector<cpu::Isa> isas = cpu::usable_isas();
  for (const Backend& backend : backends) {
    for (size_t i = 0; !backend.gpu && i + 1 < isas.size(); ++i) {  // The last is the definition.
      add_operation_cases(fmt::format("{}/{}/", backend.label, isas[i].name), {backend, isas[i]},
                          notify, cases);
    }
    if (!backend.gpu) continue;
    for (const vulkan::CopyPath path : vulkan::copy_paths) {
      if (path != only.value_or(path)) continue;
      Backend from = backend;
      from.path = path;
      const std::string name = fmt::format("{}/copies/{}", backend.label, path_name(path));
      cases.push_back(copy_case(name, from, from, notify));
      for (Backend to : backends) {
        to.path = path;
        if (to.gpu && to.label != from.label) {
          cases.push_back(copy_case(name + "/to " + to.label, from, to, notify));
        }
      }
    }
    const Backend sound = with_a_sound_path(backend, only);
    // First, so that the operations are tested with the winners. Software takes long to compile
    // all.
    if (backend.gpu->info().kind != vulkan::GpuKind::software)
      cases.push_back(tilings_case(sound, notify));
    add_operation_cases(backend.label + "/", {sound, isas.front()}, notify, cases);
  }
  return cases;
}

}  // namespace plumb
