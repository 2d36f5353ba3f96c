plumb_library(jinja
  SOURCES access.cpp budget.cpp builtins.cpp characters.cpp error.cpp evaluator.cpp
          expression_parser.cpp formatting.cpp globals.cpp lexer.cpp loop.cpp methods.cpp
          operators.cpp parser.cpp predicates.cpp printing.cpp scalar_filters.cpp
          sequence_filters.cpp strings.cpp text.cpp value.cpp
  USES base
  PRIVATE PkgConfig::utf8proc)
