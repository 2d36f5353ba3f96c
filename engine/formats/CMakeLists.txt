plumb_library(formats
  SOURCES gguf_reader.cpp gguf_writer.cpp key_patterns.cpp metadata.cpp npy.cpp safetensors.cpp safetensors_writer.cpp sniff.cpp
          stored_tensor.cpp
          big_endian.cpp dllama_header.cpp dllama_model.cpp gguf_layout.cpp gguf_parts.cpp surplus.cpp
  USES base quant)
target_sources(plumb_formats PRIVATE dllama_tokenizer.cpp)
target_sources(plumb_formats PRIVATE
  header_damage.cpp lookalike_binary.cpp lookalike_slices.cpp lookalike_text.cpp)
