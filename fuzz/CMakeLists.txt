plumb_library(fuzz
  SOURCES mutate.cpp seeds.cpp targets.cpp virtual_files.cpp
  USES conformance)
target_compile_definitions(plumb_fuzz PRIVATE PLUMB_FIXTURES="${PROJECT_SOURCE_DIR}/fixtures")

if(PLUMB_FUZZ)
  add_executable(plumb_fuzzer fuzzer.cpp)
  target_link_libraries(plumb_fuzzer PRIVATE plumb_fuzz)
  target_link_options(plumb_fuzzer PRIVATE -fsanitize=fuzzer)
  plumb_warnings(plumb_fuzzer)

  # Coverage is of the code that reads files. In kernels it would only slow the tests down.
  foreach(layer base quant formats text jinja model diagnose load conformance)
    target_compile_options(plumb_${layer} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  # Sizes from files must neither wrap nor lose bits. The standard library does both on purpose.
  foreach(layer formats model diagnose)
    target_compile_options(plumb_${layer} PRIVATE
      -fsanitize=unsigned-integer-overflow,implicit-integer-truncation
      -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/unchecked.txt)
  endforeach()
endif()
