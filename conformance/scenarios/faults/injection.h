#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Makes the system fail under the product, inside the test's own process.
namespace plumb {

enum class Call : uint8_t { open, read, write, sync, rename, close, allocate, map, start_thread };

enum class Harm : uint8_t {
  error,
  interruption,  // EINTR.
  short_count,   // Half of the bytes.
  cut_file,      // The call goes through, but another file has just lost its end.
};

struct Fault {
  Call call = Call::read;
  Harm harm = Harm::error;
  uint64_t at = UINT64_MAX;   // Counts calls of this kind, from 0.
  bool lasting = false;       // All the later ones suffer too.
  bool other_threads = true;  // False spares them, for a mock server's sake.
  bool keeps_output = true;   // False lets it through to the standard streams.
  std::string cut_path;
  uint64_t cut_size = 0;
};

// What became of the calls.
struct CallTrace {
  uint64_t calls = 0;  // Of the fault's kind.
  bool struck = false;
  bool struck_output = false;  // A write to standard output.
  int open_files = 0;          // Opened, and not closed.
  std::string out;
  std::string err;
};

// Between these two, `fault` is in force, and what goes to the standard streams is kept.
void start_injecting(const Fault& fault);
CallTrace stop_injecting();

// The rest is for the replaced calls.

// Counts a call, and says what harm it suffers, if any.
const Harm* harm_to(Call call);
void count_open_files(int change);
void note_struck_output();
bool keep_output(int descriptor, std::string_view bytes);  // False if it is to be written.

}  // namespace plumb
