# For find_package(Plumbline): Plumbline::plumbline, Plumbline::plumb and plumbline_add_tests().
include(${CMAKE_CURRENT_LIST_DIR}/PlumblineTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/PlumblineTests.cmake)
