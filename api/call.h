#pragma once

#include <exception>
#include <functional>

#include "load/read_watch.h"
#include "plumbline/plumbline.h"

namespace plumb::api {

// The state of one call into the library.
struct Call {
  Findings findings;
  ReadWatch reads;
};

// Wraps what the user's callback threw. It is no std::exception, so our handlers let it through.
struct CallersException {
  std::exception_ptr thrown;
};

// Runs `work`, and records its outcome in `report`. Standard exceptions become findings too.
void run_call(plumbline::Report& report, const std::function<Status(Call&)>& work);

inline std::optional<std::string> if_given(const std::string& option) {
  return option.empty() ? std::nullopt : std::optional(option);
}

}  // namespace plumb::api
