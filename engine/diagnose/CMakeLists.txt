plumb_library(diagnose
  SOURCES key_types.cpp other_engines.cpp upstream.cpp verdict.cpp
  USES hub model text)
