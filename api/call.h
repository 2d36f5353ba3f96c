#pragma once

#include <exception>
#include <functional>

#include "load/read_watch.h"
#include "plumbline/plumbline.h"

namespace plumb::api {

// What one call into the library gathers on its way.
struct Call {
  Findings findings;
  ReadWatch reads;
};

// What a callback of the caller threw. It is no std::exception, so nothing of ours catches it.
struct CallersException {
  std::exception_ptr thrown;
};

// Runs `work`, and puts how it ended into `report`, the standard library's exceptions too.
void run_call(plumbline::Report& report, const std::function<Status(Call&)>& work);

inline std::optional<std::string> if_given(const std::string& option) {
  return option.empty() ? std::nullopt : std::optional(option);
}

}  // namespace plumb::api
