#pragma once

namespace plumb {

// A function of a library that the system may lack; null if it does. The library stays loaded.
void* find_library_function(const char* library, const char* function);

}  // namespace plumb
