plumb_library(quant
  SOURCES blocks.cpp code_books.cpp encoders.cpp floats.cpp grouped_blocks.cpp indexed_blocks.cpp
          seeded_blocks.cpp tensor_type.cpp
  USES base)
