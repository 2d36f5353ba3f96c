// The libFuzzer program. PLUMB_FUZZ_TARGET names the target, and PLUMB_FUZZ_SEEDS, if set, a folder
// to put its starting inputs in.
#include <fmt/core.h>

#include <cstdlib>

#include "base/strings.h"
#include "fuzz/mutate.h"
#include "fuzz/seeds.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/process.h"

namespace {

const plumb::fuzz::Target* chosen = nullptr;

void write_seeds(const std::string& folder) {
  using namespace plumb;
  size_t count = 0;
  for (const auto& [target, files] : fuzz::starting_inputs(parent_path(folder))) {
    const std::string path = join_path(folder, fmt::format("seed-{}", count++));
    if (target == chosen->name && !write_file(path, fuzz::pack(files)).ok()) std::exit(1);
  }
}

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace plumb;
  chosen = fuzz::find_target(environment_variable("PLUMB_FUZZ_TARGET").value_or(""));
  if (chosen == nullptr) {
    fmt::print("{}\n", comma_list(fuzz::targets(), [](const auto& target) { return target.name; }));
    std::exit(2);
  }
  if (const auto folder = environment_variable("PLUMB_FUZZ_SEEDS")) write_seeds(*folder);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const plumb::fuzz::Files files = plumb::fuzz::unpack({reinterpret_cast<const char*>(data), size});
  if (files.empty()) return -1;
  chosen->run(files);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  plumb::fuzz::Files files = plumb::fuzz::unpack({reinterpret_cast<const char*>(data), size});
  if (files.empty() || seed % 2 == 0) return LLVMFuzzerMutate(data, size, most);
  plumb::fuzz::aim_at_a_boundary(files, seed);
  return plumb::fuzz::pack(files).copy(reinterpret_cast<char*>(data), most);
}
