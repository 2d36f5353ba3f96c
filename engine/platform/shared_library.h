#pragma once

namespace plumb {

#ifdef _WIN32
constexpr const char* vulkan_loader = "vulkan-1.dll";
#else
constexpr const char* vulkan_loader = "libvulkan.so.1";
#endif

// A function of a library that the system may lack; null if it does. The library stays loaded.
void* find_library_function(const char* library, const char* function);

}  // namespace plumb
