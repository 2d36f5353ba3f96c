plumb_library(vulkan SOURCES names.cpp strict_spirv.cpp weight_format.cpp USES compute)
if(NOT PLUMB_VULKAN)
  target_sources(plumb_vulkan PRIVATE absent.cpp)
  return()
endif()

# Each shader of list.inc becomes an array of SPIR-V in spirv.h.
file(STRINGS shaders/list.inc shaders REGEX "^SHADER")
list(TRANSFORM shaders REPLACE "SHADER\\((.*)\\)" "\\1")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shaders/list.inc)
file(GLOB shared_source CONFIGURE_DEPENDS shaders/*.glsl)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(arrays "")
set(rows "")
foreach(name IN LISTS shaders)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${name}.comp)
  add_custom_command(OUTPUT ${generated}/${name}.spirv.inc
    COMMAND ${GLSLC_PROGRAM} --target-env=vulkan1.1 -O -Werror -mfmt=c ${source}
            -o ${generated}/${name}.spirv.inc
    DEPENDS ${source} ${shared_source} VERBATIM)
  list(APPEND compiled ${generated}/${name}.spirv.inc)
  string(APPEND arrays "constexpr uint32_t ${name}_spirv[] =\n#include \"${name}.spirv.inc\"\n;\n")
  string(APPEND rows "${name}_spirv, ")
endforeach()
file(CONFIGURE OUTPUT ${generated}/compute/vulkan/spirv.h @ONLY CONTENT [[
#pragma once
#include <cstdint>
#include <span>
namespace plumb::vulkan {
@arrays@
constexpr std::span<const uint32_t> spirv_by_shader[] = {@rows@};
}
]])
add_custom_target(plumb_shaders DEPENDS ${compiled})
add_dependencies(plumb_vulkan plumb_shaders)

target_sources(plumb_vulkan PRIVATE
  api.cpp arena.cpp attention.cpp commands.cpp context.cpp pipelines.cpp products.cpp stream.cpp
  vulkan_device.cpp)
target_include_directories(plumb_vulkan SYSTEM PRIVATE ${generated} ${VULKAN_INCLUDE_FOLDER})
