add_library(plumb_test_mock_engines STATIC mock_engines.cpp)
target_link_libraries(plumb_test_mock_engines PUBLIC plumb_test_hub plumb_engines)

add_executable(mock_engine mock_engine_main.cpp)
target_link_libraries(mock_engine PRIVATE plumb_test_mock_engines)
foreach(target plumb_test_mock_engines mock_engine)
  target_compile_options(${target} PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
endforeach()

plumb_tests(adapters
  SOURCES goldens_test.cpp $<$<BOOL:${PLUMB_IMAGES}>:images_test.cpp> keys_test.cpp outputs_test.cpp programs_test.cpp requests_test.cpp
          servers_test.cpp state_test.cpp verdicts_test.cpp
  USES plumb_cases plumb_test_mock_engines plumb_test_program)
target_compile_definitions(adapters_tests PRIVATE
  PLUMB_MOCK_ENGINE="$<TARGET_FILE:mock_engine>" PLUMB_UNDER_TEST="$<TARGET_FILE:plumb>"
  PLUMB_CMAKE="${CMAKE_COMMAND}" PLUMB_CTEST="${CMAKE_CTEST_COMMAND}"
  PLUMB_GENERATOR="${CMAKE_GENERATOR}" PLUMB_CMAKE_FILES="${PROJECT_SOURCE_DIR}/cmake")
add_dependencies(adapters_tests mock_engine)
