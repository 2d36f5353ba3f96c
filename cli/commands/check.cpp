#include "load/check.h"
#include "generate/images/image_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <utility>

#include "base/strings.h"
#include "base/version.h"
#include "cli/commands/commands.h"
#include "cli/estimate.h"
#include "cli/inputs.h"
#include "cluster/start.h"
#include "conformance/conversion/reading.h"
#include "diagnose/file_role.h"
#include "diagnose/model_traits.h"
#include "diagnose/plausibility/fixes.h"
#include "diagnose/weights.h"
#include "load/companion_check.h"
#include "platform/cpu.h"
#include "platform/file.h"

namespace plumb {
namespace {

std::string architecture_named_by(const InspectedModel& inspected) {
  if (inspected.model) return std::string(inspected.model->architecture->name);
  if (inspected.gguf != nullptr) return std::string(architecture_name(*inspected.gguf));
  return std::string(inspected.config["model_type"].text().value_or(""));
}

// The lines that a bug report needs.
Status introduce(const ModelFiles& files, const InspectedModel& inspected, Console& console) {
  const std::string architecture = architecture_named_by(inspected);
  uint64_t bytes = 0;
  for (const StoredTensor& tensor : inspected.tensors) bytes += tensor.bytes.size();
  console.set("model", file_name(files.name()));
  console.set("format", files.format());
  console.set("architecture", shortened(architecture, 80));
  console.set("tensor_count", inspected.tensors.size());
  console.set("tensor_bytes", bytes);
  console.set("runnable", inspected.model.has_value());
  return console.print(fmt::format(
      "{}: {}, {}{}{} tensors, {} (plumb {})\n", printable(files.name()), files.format(),
      printable(shortened(architecture, 80)), architecture.empty() ? "" : ", ",
      inspected.tensors.size(), format_byte_size(bytes), version()));
}

using Scan = std::future<Result<WeightsReport>>;

// In the background, since checking the tokenizer meanwhile takes as long as reading a gigabyte.
Scan start_scan(const ModelFiles& files, const Options& options, const Progress& progress) {
  if (!options.deep) return {};
  const size_t threads = options.placement.threads.value_or(usable_cores());
  return std::async(
      [inspected = inspect_model(files), paths = files.paths(), faults = files.faults(), threads,
       &progress] { return check_weights(inspected, paths, faults, threads, progress); });
}

Status finish_scan(Scan scan, Json::Array& checksums, Console& console) {
  if (!scan.valid()) return {};
  WeightsReport report = TRY(scan.get());
  std::ranges::move(report.findings, std::back_inserter(console.findings()));
  std::ranges::move(report.checksums, std::back_inserter(checksums));
  return {};
}

Status report_checksums(const Json::Array& checksums, Console& console) {
  console.set("checksums", checksums);
  for (const Json& checksum : checksums) {
    if (checksum["ok"].boolean() != true) continue;
    TRY(console.print(
        fmt::format("checksum verified: {}\n", printable(checksum["file"].text().value_or("")))));
  }
  return checksums.empty() ? console.print("no checksum was compared\n") : Status();
}

// Damaged weights are not run, and a companion file cannot be.
Status report_reading(const InspectedModel& inspected, const Options& options, Console& console) {
  if (role_of(inspected) != FileRole::model || !first_error(console.findings()).ok()) return {};
  Reading reading = TRY(test_reading(inspected, options.placement, console.progress()));
  std::ranges::move(reading.findings, std::back_inserter(console.findings()));
  if (!reading.perplexity) {
    console.set("reading", Json::Object{{"skipped", reading.skipped}});
    return console.print(fmt::format("the model read no text: {}\n", reading.skipped));
  }
  console.set("reading",
              Json::Object{{"perplexity", *reading.perplexity}, {"tokens", reading.tokens}});
  return console.print(
      fmt::format("the model repeats a passage with perplexity {:.3g}\n", *reading.perplexity));
}

Status conclude(const std::vector<Unchecked>& unchecked, Console& console) {
  Json::Array names;
  for (const Unchecked& part : unchecked) {
    names.emplace_back(part.name);
    TRY(console.print(fmt::format("could not check {}\n", part.text)));
  }
  console.set("unchecked", std::move(names));
  const auto count = [&](Severity severity) {
    return std::ranges::count(console.findings(), severity, &Finding::severity);
  };
  std::string verdict = Console::coloured("OK.", Console::Colour::green);
  if (!unchecked.empty()) verdict = Console::coloured("PARTLY CHECKED.", Console::Colour::yellow);
  if (count(Severity::error) != 0) verdict = Console::coloured("NOT OK.", Console::Colour::red);
  return console.print(fmt::format("{} errors: {}, warnings: {}, notes: {}\n", verdict,
                                   count(Severity::error), count(Severity::warning),
                                   count(Severity::note)));
}

// What would stop a run with an image. The text of a folder runs without its own tower.
Findings faults_of_tower(const ModelFiles& tower, bool is_own, const InspectedModel& inspected,
                         const Options& options) {
  const bool has_tower =
      tower.gguf() != nullptr ? VisionTower::is_in(*tower.gguf()) && !is_own : has_own_tower(tower);
  if (!has_tower || !inspected.model) return {};
  Findings ignored;
  const auto reader = ImageReader::open(tower, inspected.model->config, options.placement, ignored);
  if (reader.ok()) return {};
  Finding fault = reader.finding();
  if (is_own) fault.severity = Severity::warning;
  if (fault.code == Code::unsupported_feature) fault.severity = Severity::note;
  return {fault};
}

}  // namespace

Status check_command(const Options& options, Console& console) {
  console.treat_findings_as_output();
  console.set("version", version());
  console.count_traffic();
  const auto files = TRY(open_files(options, console, wanted_by_check(options)));
  Scan scan = start_scan(*files, options, console.progress());
  Examination result = examine(*files, options.placement_given);
  if (scan.valid()) scan.wait();  // Its progress bar has the console until then.
  // Printing shows the findings so far, and they are yet to be put in order.
  const Findings of_opening = std::exchange(console.findings(), {});
  TRY(introduce(*files, result.inspected, console));
  console.findings() = of_opening;
  const bool estimates = options.placement_given && can_estimate(result.inspected, result.findings);
  Findings& findings = console.findings();
  std::ranges::move(result.findings, std::back_inserter(findings));
  Json::Array checksums;
  TRY(finish_scan(std::move(scan), checksums, console));
  const auto deeply = [&](const ModelFiles& companion) {
    return finish_scan(start_scan(companion, options, console.progress()), checksums, console);
  };
  const auto as_tower = [&](const ModelFiles& projector) {
    return faults_of_tower(projector, false, result.inspected, options);
  };
  const auto open = [&](const std::string& name) {
    return open_files(options_for_companion(options, name), console, wanted_by_check(options));
  };
  check_companions(result.inspected,
                   {options.model, options.mmproj, options.draft, options.lora,
                    options.placement_given, open, deeply, as_tower},
                   findings);
  if (!options.mmproj && first_error(findings).ok()) {
    std::ranges::move(faults_of_tower(*files, true, result.inspected, options),
                      std::back_inserter(findings));
  }
  order_by_severity(findings);
  rule_out_downloads(findings, checksums);
  if (options.deep) {
    TRY(report_checksums(checksums, console));
    TRY(report_reading(result.inspected, options, console));
  }

  if (options.placement_given && result.inspected.model) {
    console.set("placement",
                to_json(TRY(plan_placement(*result.inspected.model, as_of_now(options.placement),
                                           {0, options.steps}, findings))));
  }
  if (estimates)
    TRY(show_estimate(result.inspected, options.placement, {0, options.steps}, console));
  return conclude(result.unchecked, console);
}

}  // namespace plumb
