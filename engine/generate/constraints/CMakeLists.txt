plumb_library(constraints
  SOURCES ebnf.cpp number_grammar.cpp regex_syntax.cpp schema_format.cpp schema_grammar.cpp
          schema_reader.cpp string_formats.cpp text_automaton.cpp value_syntax.cpp
  USES generate)

if(TARGET plumb_xgrammar)
  target_sources(plumb_constraints PRIVATE compiled_grammar.cpp grammar_compiler.cpp)
  target_link_libraries(plumb_constraints PRIVATE plumb_xgrammar)
else()
  target_sources(plumb_constraints PRIVATE no_grammar_compiler.cpp)
endif()
