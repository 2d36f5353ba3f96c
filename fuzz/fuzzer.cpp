// The libFuzzer program. PLUMB_FUZZ_TARGET names the target. If set, PLUMB_FUZZ_SEEDS is a folder
// to put its starting inputs in, and PLUMB_FUZZ_WORDS a JSON list of byte lists for the mutators.
#include <fmt/core.h>

#include <cstdlib>

#include "base/json_text.h"
#include "base/strings.h"
#include "fuzz/mutate.h"
#include "fuzz/seeds.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/process.h"

namespace {

const plumb::fuzz::Target* chosen = nullptr;
std::vector<std::string> words;

void read_words(const std::string& path) {
  const plumb::Json list = plumb::read_json(*plumb::open_file(path).take()).take();
  for (const plumb::Json& bytes : list.items()) {
    std::string& word = words.emplace_back();
    for (const plumb::Json& byte : bytes.items()) word += static_cast<char>(byte.count().value());
  }
}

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
  if (const auto path = environment_variable("PLUMB_FUZZ_WORDS")) read_words(*path);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const plumb::fuzz::Files files = plumb::fuzz::unpack({reinterpret_cast<const char*>(data), size});
  if (files.empty()) return -1;
  chosen->run(files);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  using namespace plumb::fuzz;
  Files files = unpack({reinterpret_cast<const char*>(data), size});
  if (files.empty()) return LLVMFuzzerMutate(data, size, most);
  Dice dice(seed, words);
  if (dice.below(100) < chosen->structured_percent) {
    mutate(files, dice);
  } else {
    // libFuzzer's own changes, on one file at a time, so that the archive stays whole.
    std::string& bytes = dice.pick(files).bytes;
    const size_t length = bytes.size();
    bytes.resize(length + 256);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), length, bytes.size()));
    if (!dice.one_in(8)) files[0].thorough = false;
  }
  return pack(files).copy(reinterpret_cast<char*>(data), most);
}
