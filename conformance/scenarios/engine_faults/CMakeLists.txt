add_library(plumb_test_fault_table STATIC fault_table.cpp)
target_link_libraries(plumb_test_fault_table PUBLIC plumb_replay)
target_compile_options(plumb_test_fault_table PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers)

add_executable(plumb_faulty_engine faulty_cache.cpp faulty_engine.cpp)
target_link_libraries(plumb_faulty_engine PRIVATE plumb_test_fault_table)
target_compile_options(plumb_faulty_engine PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers)

add_library(plumb_test_faulty STATIC faulty_test.cpp)
target_link_libraries(plumb_test_faulty PUBLIC plumb_test_program plumb_test_fault_table plumb_cases)
target_compile_definitions(plumb_test_faulty PRIVATE PLUMB_FAULTY_ENGINE="$<TARGET_FILE:plumb_faulty_engine>")
target_compile_options(plumb_test_faulty PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
add_dependencies(plumb_test_faulty plumb_faulty_engine)

plumb_tests(engine_faults SOURCES behaviour_test.cpp long_context_test.cpp mistakes_test.cpp numbers_test.cpp
  state_test.cpp USES plumb_test_faulty LABEL faults)
plumb_tests(traces SOURCES conversion_test.cpp row_cache_test.cpp trace_test.cpp USES plumb_test_faulty)

if(PLUMB_SERVER)
  plumb_tests(chat_faults SOURCES chat_test.cpp
    USES plumb_test_program plumb_test_hub plumb_cases plumb_constraints LABEL faults)
  target_compile_definitions(chat_faults_tests PRIVATE PLUMB_PROGRAM="$<TARGET_FILE:plumb>")
endif()
