#pragma once

#include <set>
#include <string>
#include <string_view>

// The findings that a test has been given, so that `ci/test` can tell if some code is never raised.
namespace plumb {

void record_raised(std::string code);

// Those in a program's output or a server's reply, as text or as JSON.
void record_raised_in(std::string_view output);

std::set<std::string> take_raised_codes();

}  // namespace plumb
