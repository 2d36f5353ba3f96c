include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

set(fixtures ${PROJECT_SOURCE_DIR}/fixtures)
file(GLOB_RECURSE embedded RELATIVE ${fixtures} CONFIGURE_DEPENDS
  ${fixtures}/suite.json ${fixtures}/models/* ${fixtures}/goldens/*)
plumb_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp ${fixtures} ${embedded})

plumb_library(conformance
  SOURCES accuracy.cpp case.cpp device_cases.cpp embedded.cpp golden.cpp same_bits.cpp suite.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp
  USES load runtime)
