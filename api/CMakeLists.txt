# The sanitizers' run time belongs in a program, not in a shared library.
set(kind SHARED)
if(PLUMB_SANITIZE)
  set(kind STATIC)
endif()
add_library(plumbline ${kind} call.cpp check.cpp conform.cpp hardware.cpp model.cpp session.cpp version.cpp)
add_library(Plumbline::plumbline ALIAS plumbline)
target_include_directories(plumbline PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_compile_features(plumbline INTERFACE cxx_std_17)
target_link_libraries(plumbline PRIVATE plumb_conformance)
target_link_options(plumbline PRIVATE
  LINKER:--no-undefined LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
plumb_warnings(plumbline)
# A minor version may add fields to structs, which keeps sources working but not binaries.
set_target_properties(plumbline PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
