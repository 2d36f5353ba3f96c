plumb_tests(quant
  SOURCES quant_test.cpp
  USES plumb_quant)
