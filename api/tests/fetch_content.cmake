# Configures the example against the last commit, and looks for settings of ours that reach it.
# ci/package builds it too.
include(${CMAKE_CURRENT_LIST_DIR}/consumer.cmake)

execute_process(COMMAND git -C ${SOURCE} rev-parse HEAD OUTPUT_VARIABLE commit
                OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed AND EXISTS ${SOURCE}/.git AND "$ENV{CI}" STREQUAL "true")
  message(FATAL_ERROR "CI=true, and git cannot name the last commit")
elseif(failed OR NOT EXISTS ${SOURCE}/.git)
  message("Skipped: git is missing, or the source is no repository")
  return()
endif()
unset(ENV{CMAKE_BUILD_TYPE})
configure_consumer(-DPLUMBLINE_URL=file://${SOURCE} -DPLUMBLINE_TAG=${commit} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)

function(expect_none file pattern)
  file(STRINGS ${SCRATCH}/build/${file} found REGEX "${pattern}")
  if(found)
    message(FATAL_ERROR "${file} has ${found}")
  endif()
endfunction()
expect_none(CMakeCache.txt "^CMAKE_BUILD_TYPE:STRING=.|^CPACK_|^GTest_DIR")
expect_none(compile_commands.json "( -f| -O| -W|\\+\\+20|/engine).* -c .*/complete\\.cpp")
expect_none(compile_commands.json "plumbline-src/([a-z/]+/tests|conformance/(scenarios|test_support)|perf/micro)/")
expect_none(_deps/plumbline-build/cmake_install.cmake "file\\(INSTALL")
file(REMOVE_RECURSE ${SCRATCH})
