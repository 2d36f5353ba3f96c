# Installs, moves the installation, and builds and runs the example against it.
include(${CMAKE_CURRENT_LIST_DIR}/consumer.cmake)

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/first OUTPUT_QUIET)
file(RENAME ${SCRATCH}/first ${SCRATCH}/moved)
foreach(file man/man1/plumb.1 bash-completion/completions/plumb zsh/site-functions/_plumb
             fish/vendor_completions.d/plumb.fish doc/plumbline/LICENSE doc/plumbline/docs/library.md)
  file(SIZE ${SCRATCH}/moved/share/${file} size)
  if(size EQUAL 0)
    message(FATAL_ERROR "${file} is empty")
  endif()
endforeach()

configure_consumer(-DCMAKE_PREFIX_PATH=${SCRATCH}/moved "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror")
run(${CMAKE_COMMAND} --build ${SCRATCH}/build)
run(${CMAKE_CTEST_COMMAND} --test-dir ${SCRATCH}/build -R "^complete$" --no-tests=error --output-on-failure)
file(REMOVE_RECURSE ${SCRATCH})
