# Compiler settings, and the function that every library and program is declared through.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else()
  # The build type is the other project's to choose, but with none the kernels would crawl.
  add_compile_options($<$<CONFIG:>:-O3>)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# Same bits everywhere: the compiler may neither fuse nor reorder float operations.
add_compile_options(-ffp-contract=off -fno-fast-math -fno-math-errno)
if(CMAKE_SIZEOF_VOID_P EQUAL 4 AND CMAKE_SYSTEM_PROCESSOR MATCHES "86")
  add_compile_options(-msse2 -mfpmath=sse)  # The x87 unit keeps extra bits.
endif()
add_compile_definitions(_FILE_OFFSET_BITS=64)
if(MINGW)
  add_compile_definitions(_WIN32_WINNT=0x0A00 NOMINMAX)
  # g++ cannot align Windows' stack beyond 16 bytes, but spills wide vectors as if it could.
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  add_link_options(LINKER:--stack,8388608)  # As on Linux, for which the limits on nesting are set.
endif()

if(PLUMB_SANITIZE)
  add_compile_options(-fsanitize=${PLUMB_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PLUMB_SANITIZE})
  add_compile_definitions(_GLIBCXX_ASSERTIONS PLUMB_SANITIZED)
endif()

function(plumb_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor
    -Wno-missing-field-initializers
    # g++ 12 reports overlaps that cannot happen inside std::string's operator+.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-psabi>
    # With a 32-bit size_t it names every bounded count. The others go through base/buffer.h.
    $<$<EQUAL:${CMAKE_SIZEOF_VOID_P},4>:-Wno-conversion>
    # In a unity build it takes every source file for a header.
    $<$<AND:$<CXX_COMPILER_ID:GNU>,$<BOOL:${CMAKE_UNITY_BUILD}>>:-Wno-subobject-linkage>
    $<$<BOOL:${PLUMB_WERROR}>:-Werror>)
endfunction()

# These libraries spend no time worth tuning, and optimizing them is much of a build's. The
# linker may take their copies of std::string's templates for a whole release, so -O0 is too little there.
function(plumb_optimize_less target)
  if(PLUMB_SANITIZE AND target MATCHES "^plumb_(bench|cases|cli|conformance|conversion|engines|logs|report|results)$")
    target_compile_options(${target} PRIVATE -O0)
  elseif(PLUMB_SANITIZE STREQUAL thread AND target MATCHES "^plumb_(chat|diagnose|formats|hub|jinja|load|model|tokenizer|vulkan)$")
    target_compile_options(${target} PRIVATE -O0)
  elseif(target MATCHES "^plumb_(cases|cli|conformance|constraints|engines|fuzz|logs|report|results)$")
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# plumb_library(NAME SOURCES ... [USES layers above] [PRIVATE outside libraries])
function(plumb_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATE")
  add_library(plumb_${name} STATIC ${arg_SOURCES})
  target_include_directories(plumb_${name} PUBLIC ${PROJECT_SOURCE_DIR}/engine ${PROJECT_SOURCE_DIR})
  # They also go into libplumbline, which shows nothing but its one header.
  set_target_properties(plumb_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  list(TRANSFORM arg_USES PREPEND plumb_)
  target_link_libraries(plumb_${name} PUBLIC ${arg_USES} fmt::fmt PRIVATE ${arg_PRIVATE})
  plumb_warnings(plumb_${name})
  plumb_optimize_less(plumb_${name})
endfunction()
