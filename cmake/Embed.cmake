# plumb_embed(OUTPUT ROOT FILES...) writes a source file that defines embedded_files(). The
# assembler includes the bytes, which is instant where an array literal would take minutes.
function(plumb_embed output root)
  set(blobs "")
  set(entries "")
  set(paths "")
  set(index 0)
  set(enter ".pushsection .rodata")
  set(leave ".popsection")
  if(WIN32)  # Its object format has no stack of sections.
    set(enter ".section .rdata,\"dr\"")
    set(leave ".text")
  endif()
  foreach(name IN LISTS ARGN)
    set(path ${root}/${name})
    list(APPEND paths ${path})
    file(SIZE ${path} size)
    # With the hash in the text, the source changes whenever the file does.
    file(SHA256 ${path} hash)
    set(symbol plumb_embedded_${index})
    string(APPEND blobs
      "// ${hash}\n"
      "asm(R\"(${enter}\n${symbol}: .incbin \"${path}\"\n${leave})\");\n"
      "extern \"C\" __attribute__((visibility(\"hidden\"))) const char ${symbol}[];\n")
    string(APPEND entries "      {\"${name}\", {${symbol}, ${size}}},\n")
    math(EXPR index "${index} + 1")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "conformance/embedded.h"

@blobs@
std::span<const plumb::EmbeddedFile> plumb::embedded_files() {
  static const EmbeddedFile files[] = {
@entries@  };
  return files;
}
]])
endfunction()
