// plumb_micro: the engine's parts, each timed alone against the limits of the machine.

#include <cstdio>
#include <exception>

#include "perf/micro/timer.h"

namespace plumb::micro {
namespace {

struct Options {
  uint64_t memory_bytes = 1 << 30;  // Far more than any cache that one core can use.
  double limit_seconds = 1;
  std::string fixtures = PLUMB_FIXTURES;
};

void print_help() {
  std::puts(
      "plumb_micro [--smoke] [--fixtures=FOLDER] [Google Benchmark's flags]\n"
      "  --smoke     little memory and rough limits: shows that the cases run, not how fast\n"
      "  --fixtures  the source tree's fixtures, if they have moved since the build\n");
  benchmark::PrintDefaultHelp();
}

Result<Options> parse_options(std::span<char*> arguments) {
  constexpr std::string_view fixtures_flag = "--fixtures=";
  Options options;
  for (const std::string_view argument : arguments) {
    if (argument == "--smoke") {
      options.memory_bytes = ColdMemory::least_bytes;
      options.limit_seconds = 0.001;
      benchmark::AddCustomContext("smoke", "these speeds mean nothing");
    } else if (argument.starts_with(fixtures_flag)) {
      options.fixtures = argument.substr(fixtures_flag.size());
    } else {
      return failure(Code::bad_usage, "an argument is not known", {{"argument", argument}},
                     "see plumb_micro --help");
    }
  }
  return options;
}

// Whether every chosen case ran.
Result<bool> run_cases(std::span<char*> arguments) {
  const Options options = TRY(parse_options(arguments));
  Timer timer;
  TRY(timer.measure_machine(options.memory_bytes, options.limit_seconds));
  ColdMemory memory = TRY(ColdMemory::create(options.memory_bytes));

  Cases cases;
  add_kernel_cases(cases, memory);
  add_attention_cases(cases, memory);
  add_tokenizer_cases(cases, options.fixtures);
  add_exchange_cases(cases);
  for (const Case& one : cases) {
    benchmark::RegisterBenchmark(one.name.c_str(),
                                 [&](benchmark::State& state) { timer.time(one, state); });
  }
  const size_t chosen = benchmark::RunSpecifiedBenchmarks();
  return chosen != 0 && !timer.any_failed();
}

}  // namespace
}  // namespace plumb::micro

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv, plumb::micro::print_help);
  plumb::Result<bool> passed = plumb::micro::run_cases(std::span(argv, argc).subspan(1));
  benchmark::Shutdown();
  if (!passed.ok()) std::fputs(to_text(passed.finding()).c_str(), stderr);
  return passed.ok() && *passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
