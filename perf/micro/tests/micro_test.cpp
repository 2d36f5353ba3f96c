#include <fmt/core.h>

#include <set>

#include "base/json_text.h"
#include "base/strings.h"
#include "compute/cpu/kernel_sets.h"
#include "conformance/test_support/program.h"

namespace plumb {
namespace {

using Names = std::set<std::string>;

// Runs each chosen case once.
Ending run_micro(const Words& arguments) {
  Launch launch;
  // A launcher is given the path of plumb first, and this one drops it.
  launch.launcher = {"/bin/sh", "-c", R"(shift; exec "$0" "$@")", PLUMB_MICRO_PROGRAM};
  const Words once = words("--smoke --benchmark_min_time=0 --benchmark_format=json");
  return Program(once + arguments, launch).finish();
}

double limit_of(const Json& report, const std::string& key) {
  return std::stod(text_of(report["context"][key]));
}

void expect_share(const Json& row, const char* rate, const char* share, double limit) {
  const double expected = row[rate].number().value_or(0) / limit;
  EXPECT_GT(expected, 0) << to_json_text(row);
  // The context rounds limits to whole numbers.
  EXPECT_NEAR(row[share].number().value_or(0), expected, expected * (1 / limit + 1e-12))
      << to_json_text(row);
}

void expect_shown_against_limits(const Json& report, const Json& row) {
  const std::string name = text_of(row["name"]);
  expect_share(row, "bytes_per_s", "of_bandwidth", limit_of(report, "limit_bytes_per_s"));
  if (!name.starts_with("matmul/") && !name.starts_with("attention/")) return;
  const size_t isa = name.find('/');
  const std::string key =
      fmt::format("limit_{}_products_per_s{}", contains(name, "/blocks/") ? "int8" : "float",
                  name.substr(isa, name.find('/', isa + 1) - isa));
  expect_share(row, "products_per_s", "of_peak", limit_of(report, key));
}

void add_kernel_names(Names& names, std::string_view isa) {
  for (const TensorType& type : tensor_types()) {
    if (!type.runnable()) continue;
    for (const int tokens : {1, 64}) {
      names.insert(
          fmt::format("matmul/{}/{}/floats/tokens:{}", isa, lower_case(type.name), tokens));
      if (!type.quantized()) continue;
      names.insert(
          fmt::format("matmul/{}/{}/blocks/tokens:{}", isa, lower_case(type.name), tokens));
    }
  }
  for (const std::string& kernel :
       words("sum_of_squares quantize quantize_wide swiglu geglu floor sigmoid_gate narrow")) {
    names.insert(fmt::format("elementwise/{}/{}", isa, kernel));
  }
  for (const std::string& kernel : words("convolve delta_rule/tokens:1 delta_rule/tokens:12"))
    names.insert(fmt::format("recurrent/{}/{}", isa, kernel));
  for (const std::string& cache : words("f32 f16 q8_0")) {
    names.insert(fmt::format("attention/{}/{}/tokens:1/depth:2048", isa, cache));
    names.insert(fmt::format("attention/{}/{}/tokens:64/depth:512", isa, cache));
  }
}

Names required_names() {
  Names names{
      "tokenizer/full_size/encode",      "tokenizer/llama3/encode",
      "tokenizer/spm_model/decode",      "exchange/all_gather/in_process/nodes:4/bytes:16384",
      "exchange/round/block:32",         "exchange/widen/block:256",
      "exchange/parse_frame/bytes:65536"};
#if PLUMB_HAS_ZEROMQ
  names.insert("exchange/all_gather/zeromq/nodes:4/bytes:16384");
#endif
  for (const cpu::Isa& isa : cpu::usable_isas()) add_kernel_names(names, isa.name);
  return names;
}

TEST(Micro, EveryRowOfTheTablesRunsAndIsShownAgainstItsLimit) {
  const Ending ending = run_micro({});
  EXPECT_EQ(ending.status, 0) << ending.err;
  const Json report = must(parse_json(ending.out, "the report"));
  EXPECT_GT(limit_of(report, "limit_int8_products_per_s"), 0);
  EXPECT_GT(limit_of(report, "limit_float_products_per_s"), 0);
  Names ran;
  for (const Json& row : report["benchmarks"].items()) {
    EXPECT_TRUE(row["error_occurred"].is_null()) << to_json_text(row);
    EXPECT_TRUE(ran.insert(text_of(row["name"])).second) << to_json_text(row);
    expect_shown_against_limits(report, row);
  }
  for (const std::string& name : required_names()) EXPECT_TRUE(ran.contains(name)) << name;
}

TEST(Micro, ACaseThatFailsFailsTheRunAndTheOthersGoOn) {
  const ScratchFolder empty;
  const Ending ending = run_micro(
      {"--fixtures=" + empty.path(), "--benchmark_filter=full_size/encode|round/block:32"});
  EXPECT_EQ(ending.status, 1);
  const Json report = must(parse_json(ending.out, "the report"));
  const Json::Array& rows = report["benchmarks"].items();
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_TRUE(contains(text_of(rows[0]["error_message"]), "golden_text.txt")) << ending.out;
  EXPECT_TRUE(rows[1]["error_occurred"].is_null()) << ending.out;
}

TEST(Micro, TimingNothingIsNoSuccess) {
  EXPECT_EQ(run_micro({"--benchmark_filter=no_such_case"}).status, 1);
  const Ending ending = run_micro({"--no-such-flag"});
  EXPECT_EQ(ending.status, 1);
  EXPECT_TRUE(contains(ending.err, "bad-usage")) << ending.err;
}

}  // namespace
}  // namespace plumb
