# What the tests of examples/consumer share. They run with cmake -P.
cmake_minimum_required(VERSION 3.22)
file(REMOVE_RECURSE ${SCRATCH})

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Its configuration fails unless plumbline_add_tests() is there, and finds the program.
function(configure_consumer)
  file(WRITE ${SCRATCH}/also.cmake
    "cmake_language(DEFER CALL plumbline_add_tests own ENGINE command=none FILTER no-case)")
  run(${CMAKE_COMMAND} -S ${SOURCE}/examples/consumer -B ${SCRATCH}/build -G ${GENERATOR}
      -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_PROJECT_Consumer_INCLUDE=${SCRATCH}/also.cmake ${ARGN})
endfunction()
