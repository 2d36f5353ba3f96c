if(NOT PLUMB_MICRO)
  return()
endif()

add_executable(plumb_micro
  attention_cases.cpp cold_memory.cpp exchange_cases.cpp gathering.cpp kernel_cases.cpp main.cpp
  timer.cpp tokenizer_cases.cpp)
target_link_libraries(plumb_micro PRIVATE plumb_limits plumb_load plumb_transport PkgConfig::benchmark)
target_compile_definitions(plumb_micro PRIVATE
  PLUMB_FIXTURES="${PROJECT_SOURCE_DIR}/fixtures" PLUMB_HAS_ZEROMQ=$<BOOL:${PLUMB_ZEROMQ}>)
set_target_properties(plumb_micro PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
plumb_warnings(plumb_micro)
