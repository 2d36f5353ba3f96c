plumb_library(vulkan SOURCES names.cpp weight_format.cpp
  spirv/buffer_access.cpp spirv/khr_matrices.cpp spirv/strict_arithmetic.cpp USES compute)
if(NOT PLUMB_VULKAN)
  target_sources(plumb_vulkan PRIVATE absent.cpp)
  return()
endif()

# Each variant of each shader of list.inc becomes an array of SPIR-V in shader_code.h. They are left for the
# driver to optimize, since glslc's optimizer fuses and regroups float operations.
file(STRINGS shaders/list.inc shaders REGEX "^SHADER")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shaders/list.inc)
file(GLOB shared_source CONFIGURE_DEPENDS shaders/*.glsl ../*.inc)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(arrays "")
set(rows "")
foreach(shader IN LISTS shaders)
  string(REGEX MATCH "SHADER\\((.*), (.*)\\)" matched ${shader})
  set(name ${CMAKE_MATCH_1})
  math(EXPR last_variant "${CMAKE_MATCH_2} - 1")
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${name}.comp)
  string(APPEND rows "{")
  foreach(variant RANGE ${last_variant})
    set(spirv ${name}_${variant}_spirv)
    add_custom_command(OUTPUT ${generated}/${spirv}.inc
      COMMAND ${GLSLC_PROGRAM} --target-env=vulkan1.1 -O0 -Werror -mfmt=c -DVARIANT=${variant}
              -I${PROJECT_SOURCE_DIR}/engine ${source} -o ${generated}/${spirv}.inc
      DEPENDS ${source} ${shared_source} VERBATIM)
    list(APPEND compiled ${generated}/${spirv}.inc)
    string(APPEND arrays "constexpr uint32_t ${spirv}[] =\n#include \"${spirv}.inc\"\n;\n")
    string(APPEND rows "${spirv}, ")
  endforeach()
  string(APPEND rows "}, ")
endforeach()
file(CONFIGURE OUTPUT ${generated}/compute/vulkan/shader_code.h @ONLY CONTENT [[
#pragma once
#include <cstdint>
#include <span>
namespace plumb::vulkan {
@arrays@
constexpr std::span<const uint32_t> spirv_by_shader[][6] = {@rows@};
}
]])
add_custom_target(plumb_shaders DEPENDS ${compiled})
add_dependencies(plumb_vulkan plumb_shaders)

target_sources(plumb_vulkan PRIVATE
  api.cpp arena.cpp commands.cpp context.cpp matrix_units.cpp pipelines.cpp probe.cpp stream.cpp
  tuning.cpp vulkan_device.cpp
  ops/attention.cpp ops/logits.cpp ops/matrices.cpp ops/operands.cpp ops/products.cpp
  ops/indexer.cpp ops/recurrence.cpp ops/tilings.cpp)
target_include_directories(plumb_vulkan SYSTEM PRIVATE ${generated} ${VULKAN_INCLUDE_FOLDER})
