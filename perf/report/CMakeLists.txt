file(READ style.css style)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS style.css)
file(CONFIGURE OUTPUT style.inc CONTENT "R\"css(@style@)css\"\n" @ONLY)

plumb_library(report
  SOURCES axis.cpp bar_charts.cpp csv.cpp html.cpp line_chart.cpp engine_section.cpp nodes_section.cpp
          outcome_sections.cpp plain_text.cpp quality_sections.cpp report.cpp run_charts.cpp run_sections.cpp scatter_chart.cpp
  USES results)
target_include_directories(plumb_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
